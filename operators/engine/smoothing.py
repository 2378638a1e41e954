"""Which evaluated points are good once the noise is averaged out over their neighbours.

It works on the ranks of the costs, so that neither outliers nor noise that grows with the cost mislead it.
"""

from typing import NamedTuple

import numpy as np

from ...problems.arrays import Floats, Ints
from .evaluations import Entries

_CENTRES, _FITTED = 256, 128
_LENGTHS = (0.1, 0.4, 1.6, 6)  # in median distances from the centre
_NOISES = np.logspace(-4, 1.5, 12)  # variances, against the signal's
_OTHER_OPTION = 0.25  # the squared distance between two options of a choice
_ALIKE = 0.98  # Of two points that correlate more, one is candidate enough.


class Candidates(NamedTuple):
    """Best first, each with its estimated cost and that estimate's standard error."""

    ids: Ints
    points: Floats
    costs: Floats
    errors: Floats


def promising(entries: Entries, choices: Ints, count: int) -> Candidates:
    """Up to `count` of the entries. Nearest neighbours find the best region, and a Gaussian process looks closer."""
    from scipy.stats import rankdata

    x, costs = entries.x, entries.values[:, 0]
    order, neighbours = np.argsort(costs, kind="stable"), round(len(x) ** 0.5)
    centres = order[np.unique(np.linspace(0, len(x) // 2, _CENTRES).astype(int))]
    distances = _distances(x[centres], x, choices)
    near = np.argpartition(distances, neighbours - 1, axis=1)[:, :neighbours]
    rows = np.argsort(distances[rankdata(costs)[near].mean(axis=1).argmin()], kind="stable")[:_FITTED]

    levels = (rankdata(costs[rows]) - 0.5) / len(rows)
    mean, deviation, correlation = _posterior(_distances(x[rows], x[rows], choices), levels - 0.5)
    chosen: list[int] = []
    for place in np.argsort(mean + deviation, kind="stable"):
        if len(chosen) < max(count - 1, 1) and (correlation[place, chosen] < _ALIKE).all():
            chosen.append(place)
    bands = (0.5 + mean[chosen] + np.outer([0, -1, 1], deviation[chosen])).clip(0, 1)
    estimates, low, high = np.quantile(costs[rows], bands, method="hazen")
    rows, errors = rows[chosen], np.where(high > low, high / 2 - low / 2, np.nan)
    if count > 1 and order[0] not in rows:  # The luckiest point may lie alone in a better region.
        rows, estimates, errors = (
            np.append(rows, order[0]),
            np.append(estimates, estimates.max()),
            np.append(errors, np.nan),
        )
    return Candidates(entries.ids[rows], entries.points[rows], estimates, errors)


def _distances(a: Floats, b: Floats, choices: Ints) -> Floats:
    from scipy.spatial.distance import cdist

    squares, options = cdist(a[:, choices == 0], b[:, choices == 0], "sqeuclidean"), choices[choices > 0]
    if len(options):
        places = [np.minimum(np.floor(x[:, choices > 0] * options), options - 1) for x in (a, b)]
        squares += _OTHER_OPTION * len(options) * cdist(places[0], places[1], "hamming")
    return np.asarray(np.sqrt(squares))


def _posterior(distances: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """Mean, deviation and prior correlation at the points, under the likeliest Matern 3/2 kernel and noise.

    These are equations 2.25, 2.26 and 2.30 of Rasmussen and Williams (2006), in the kernel's eigenvectors.
    """
    apart, fits = distances[0][distances[0] > 0], []
    for length in np.multiply(_LENGTHS, np.median(apart) if len(apart) else 1):
        r = 3**0.5 * distances / length
        correlation = (1 + r) * np.exp(-r)
        eigenvalues, V = np.linalg.eigh(correlation + 1)
        signal, u = eigenvalues.clip(0), V.T @ y
        totals = signal + _NOISES[:, None]
        variances = np.mean(u**2 / totals, axis=1) + 1e-300
        misfits = len(y) * np.log(variances) + np.log(totals).sum(axis=1)
        best = misfits.argmin()
        kept = signal / totals[best]
        fits.append(
            (misfits[best], V @ (kept * u), np.sqrt(variances[best] * _NOISES[best] * V**2 @ kept), correlation)
        )
    return min(fits, key=lambda fit: fit[0])[1:]
