"""Nearest-better clustering (Kerschke et al., 2015) and dispersion (Lunacek and Whitley, 2006).

Both take points sorted by cost.
"""

import math

import numpy as np

from .distances import as_columns, find_neighbours, sift_pairs, squared_distances
from .moments import Floats, correlation, deviation

NEAREST_BETTER = (
    "nbc.nn_nb.sd_ratio",
    "nbc.nn_nb.mean_ratio",
    "nbc.nn_nb.cor",
    "nbc.dist_ratio.coeff_var",
    "nbc.nb_fitness.cor",
)
BEST_PERCENTS = (2, 5, 10, 25)
DISPERSION = tuple(
    f"disp.{relation}_{average}_{percent:02}"
    for relation in ("ratio", "diff")
    for average in ("mean", "median")
    for percent in BEST_PERCENTS
)
NEIGHBOURHOOD = 0.05
ALL_PAIRS_KEPT = 20_000
PROBES_PER_POINT = 4


def nearest_better(x: Floats, y: Floats) -> list[float]:
    columns, count = as_columns(x), len(y)
    nearest, to_better, leader = np.full(count, np.inf), np.full(count, np.inf), np.empty(count, np.int64)
    find_neighbours(columns, y.searchsorted(y), nearest, to_better, leader)

    # As in pflacco, a best point that has equals follows the nearest of them outside its own neighbourhood.
    tied = y.searchsorted(y[0], side="right")
    row, edge = np.empty(count), math.ceil(NEIGHBOURHOOD * count) - 1
    for point in range(tied if tied > 1 else 0):
        squared_distances(columns, point, count, row)
        outside = np.where(row[:tied] > np.partition(row, edge)[edge], row[:tied], np.inf)
        leader[point] = outside.argmin()
        to_better[point] = outside[leader[point]]

    led = to_better < np.inf
    nearest, to_better = np.sqrt(nearest), np.sqrt(np.where(led, to_better, nearest))
    ratios = (nearest / to_better)[to_better > 0]
    followers = np.bincount(leader[led], minlength=count).astype(np.float64)
    return [
        deviation(nearest) / deviation(to_better),
        nearest.sum() / to_better.sum(),
        correlation(nearest, to_better),
        deviation(ratios) * len(ratios) / ratios.sum(),
        correlation(followers, (y - y[0]) / (y[-1] - y[0])),
    ]


def dispersion(x: Floats, y: Floats) -> list[float]:
    counts = [int(np.count_nonzero(y <= edge)) for edge in np.quantile(y, np.array(BEST_PERCENTS) / 100)]
    averages = {count: mean_and_median_distance(x[:count]) for count in {*counts, len(y)}}
    best, whole = np.array([averages[count] for count in counts]), np.array(averages[len(y)])
    return [*(best / whole).T.ravel(), *(best - whole).T.ravel()]


def mean_and_median_distance(x: Floats, margin: float = 2.0) -> tuple[float, float]:
    """Over the pairs of distinct points; exact.

    A few random pairs bracket the median, and one pass keeps only what falls inside (Floyd and Rivest, 1975). The
    margin is in units of 1 / sqrt(probes), so 2 is four standard errors; the rare miss is repeated with a wider one.
    """
    columns, pairs = as_columns(x), len(x) * (len(x) - 1) // 2
    while True:
        low, high, share = _bracket(x, margin) if pairs > ALL_PAIRS_KEPT else (0.0, np.inf, 1.0)
        kept = np.empty(int(min(2 * share, 1) * pairs) + 1)
        total, zeros, to_low, between, to_high = sift_pairs(columns, low, high, kept)
        if zeros == pairs or not np.isfinite(total):
            return np.nan, np.nan
        middle = [zeros + (pairs - zeros - 1) // 2, zeros + (pairs - zeros) // 2]
        # The bracket's ends stand for any number of ties. A rank below `to_low` is safe only if it is such a tie.
        below_low = to_low if middle[0] >= to_low else sift_pairs(columns, np.nextafter(low, 0), 0.0, kept[-1:])[2]
        if between < len(kept) and below_low <= middle[0] and middle[1] < to_high:
            ranked = np.concatenate([[low], np.sort(kept[:between]), [high]])
            chosen = ranked[np.clip(np.array(middle) - to_low + 1, 0, between + 1)]
            return total / (pairs - zeros), float(np.sqrt(chosen).mean())
        margin *= 4


def _bracket(x: Floats, margin: float) -> tuple[float, float, float]:
    """Squared distances on either side of the median, and the share of pairs expected between them."""
    first, second = np.random.default_rng(0).integers(len(x), size=(2, PROBES_PER_POINT * len(x)))
    steps = x[first] - x[second]
    probes = np.sort(np.einsum("ij,ij->i", steps, steps))
    probes = probes[probes > 0]
    reach = margin / math.sqrt(len(probes) + 1)
    if reach >= 0.5 or len(probes) < 2:
        return 0.0, np.inf, 1.0
    return probes[int((0.5 - reach) * len(probes))], probes[int((0.5 + reach) * len(probes))], 2 * reach
