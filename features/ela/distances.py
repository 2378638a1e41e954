"""Compiled passes over all pairs of points, in memory that grows with the points and not with the pairs.

Points come as `columns`, a writable C array of shape (D, n), so that the loops over points vectorise.
"""

import numpy as np

from ...jit.kernels import summing_kernel
from .moments import Floats, Ints


def as_columns(points: Floats) -> Floats:
    return np.array(points.T, order="C")


@summing_kernel
def squared_distances(columns: Floats, origin: int, count: int, out: Floats) -> None:
    """Overwrite `out[:count]` with the squared distances from point `origin` to the first `count` points."""
    for j in range(count):
        out[j] = 0.0
    grouped = len(columns) // 4 * 4
    for k in range(0, grouped, 4):  # Four variables for each store.
        a, b, c, d = columns[k], columns[k + 1], columns[k + 2], columns[k + 3]
        a0, b0, c0, d0 = a[origin], b[origin], c[origin], d[origin]
        for j in range(count):
            out[j] += (a[j] - a0) ** 2 + (b[j] - b0) ** 2 + (c[j] - c0) ** 2 + (d[j] - d0) ** 2
    for k in range(grouped, len(columns)):
        a = columns[k]
        a0 = a[origin]
        for j in range(count):
            out[j] += (a[j] - a0) ** 2


@summing_kernel
def find_neighbours(columns: Floats, better: Ints, nearest: Floats, nearest_better: Floats, leader: Ints) -> None:
    """For points sorted by cost, of which the first `better[i]` beat point i, lower three arrays in place.

    `nearest` and `nearest_better` start infinite and end as squared distances; `leader` names the nearest better point.
    """
    row = np.empty(len(better))
    for i in range(len(better)):
        squared_distances(columns, i, i, row)
        for j in range(i):
            nearest[j] = row[j] if row[j] < nearest[j] else nearest[j]
        least, where = np.inf, -1
        for j in range(better[i]):
            if row[j] < least:
                least, where = row[j], j
        nearest_better[i], leader[i] = least, where
        for j in range(better[i], i):
            least = min(least, row[j])
        nearest[i] = least


@summing_kernel
def walk_nearest(columns: Floats, costs: Floats, start: int, slopes: Floats) -> None:
    """Fill `slopes` along the tour that always moves to the nearest unvisited point. Shuffles the other arrays."""
    row = np.empty(len(costs))
    here = start
    for left in range(len(costs) - 1, 0, -1):  # The first `left` points are unvisited.
        costs[here], costs[left] = costs[left], costs[here]
        for k in range(len(columns)):
            columns[k, here], columns[k, left] = columns[k, left], columns[k, here]
        squared_distances(columns, left, left, row)
        least, here = np.inf, 0
        for j in range(left):
            if row[j] < least:
                least, here = row[j], j
        slopes[len(slopes) - left] = (costs[here] - costs[left]) / np.sqrt(least)


@summing_kernel
def sift_pairs(columns: Floats, low: float, high: float, kept: Floats) -> tuple[float, int, int, int, int]:
    """Write to `kept`, as far as they fit, the squared distances that lie strictly between `low` and `high`.

    Returns the sum of distances, and how many squared ones are 0, at most `low`, strictly between, and at most `high`.
    """
    row = np.empty(columns.shape[1])
    total, zeros, to_low, between, to_high = 0.0, 0, 0, 0, 0
    last = len(kept) - 1
    for i in range(len(row)):
        squared_distances(columns, i, i, row)
        for j in range(i):
            total += np.sqrt(row[j])
            zeros += row[j] == 0
            to_low += row[j] <= low
            to_high += row[j] <= high
        for j in range(i):  # Without a branch, which would be mispredicted.
            kept[np.uint64(min(between, last))] = row[j]
            between += (row[j] > low) & (row[j] < high)
    return total, zeros, to_low, between, to_high
