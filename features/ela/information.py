"""Information content of the slopes along a nearest-neighbour tour (Muñoz, Kirley and Halgamuge, 2015)."""

from bisect import bisect_left

import numpy as np

from .distances import as_columns, walk_nearest
from .moments import Floats

INFORMATION_CONTENT = ("ic.h_max", "ic.eps_s", "ic.eps_max", "ic.eps_ratio", "ic.m0")
TOLERANCES = np.append(0, 10 ** np.linspace(-5, 15, 1000))
SETTLED_ENTROPY = 0.05


def information_content(x: Floats, y: Floats, seed: int) -> list[float]:
    x, y = _merge_duplicates(x, y)
    if len(y) < 3:
        return [np.nan] * len(INFORMATION_CONTENT)
    # A private legacy generator, because it starts the tour where pflacco does for the same seed.
    slopes = tour_slopes(x, y, np.random.RandomState(seed % 2**32).randint(len(y)))
    entropy = _entropies(slopes)
    settled = TOLERANCES[entropy < SETTLED_ENTROPY]
    turns = turn_rate(slopes)
    # Dropping slopes never adds a turn, so the tolerance that halves the turns can be bisected.
    halved = bisect_left(TOLERANCES, True, key=lambda least: turn_rate(slopes, least) <= turns / 2)
    return [
        entropy.max(),
        np.log10(settled[0]) if len(settled) else np.nan,
        float(np.median(TOLERANCES[entropy == entropy.max()])),
        np.log10(TOLERANCES[halved - 1]) if halved else np.nan,
        turns,
    ]


def tour_slopes(x: Floats, y: Floats, start: int) -> Floats:
    slopes = np.empty(len(y) - 1)
    walk_nearest(as_columns(x), y.copy(), start, slopes)
    return slopes


def turn_rate(slopes: Floats, tolerance: float = 0.0) -> float:
    """Changes of sign per step, among the slopes that reach the tolerance."""
    size = np.abs(slopes)
    rising = slopes[(size >= tolerance) & (size > 0)] > 0
    return float(np.count_nonzero(rising[1:] != rising[:-1]) / (len(slopes) - 1))


def _entropies(slopes: Floats) -> Floats:
    """At each tolerance, the entropy of unequal neighbours among the symbols down, flat and up."""
    size = len(TOLERANCES) + 1
    flat_from = TOLERANCES.searchsorted(np.abs(slopes), side="right") * (slopes != 0)
    up = slopes > 0
    first, second = flat_from[:-1], flat_from[1:]
    one_flat, both_flat = np.minimum(first, second), np.maximum(first, second)
    # A pair is one kind of event until its smaller slope goes flat, and another until its larger one does.
    turning = up[:-1] != up[1:]
    turn_rows = (size * up[:-1])[turning]
    flat_rows = size * np.where(first > second, 2 + up[:-1], 4 + up[1:])
    begun = np.bincount(np.concatenate([turn_rows, flat_rows + one_flat]), minlength=6 * size)
    ended = np.bincount(np.concatenate([turn_rows + one_flat[turning], flat_rows + both_flat]), minlength=6 * size)
    shares = (begun - ended).reshape(6, size).cumsum(axis=1)[:, :-1] / len(first)
    return np.asarray(0.0 - (shares * np.log(shares + (shares == 0))).sum(axis=0) / np.log(6))


def _merge_duplicates(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A repeated point appears once, with the mean of its distinct costs."""
    if len(np.unique(x[:, 0])) == len(x):
        return x, y
    rows = np.column_stack([x, y])
    rows = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
    _, first, group, sizes = np.unique(rows[:, :-1], axis=0, return_index=True, return_inverse=True, return_counts=True)
    order = np.lexsort([first, sizes > 1])
    return rows[first[order], :-1], (np.bincount(group.ravel(), rows[:, -1]) / sizes)[order]
