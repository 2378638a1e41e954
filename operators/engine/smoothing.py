"""Which evaluated points are good once the noise is averaged out over their neighbours."""

from typing import NamedTuple

import numpy as np

from ...problems.arrays import Floats, Ints
from .evaluations import Entries


class Candidates(NamedTuple):
    ids: Ints
    points: Floats
    costs: Floats
    errors: Floats


def promising(entries: Entries, count: int) -> Candidates:
    """The best `count` points, best first."""
    x, costs, total = entries.x, entries.values[:, 0], len(entries.ids)
    order = np.argsort(costs, kind="stable")
    rows = order[np.unique(np.linspace(0, total // 2, 256).astype(int))]
    size = min(max(round(total**0.5), 2), total)
    squares = (x**2).sum(axis=1) - 2 * x[rows] @ x.T
    near = np.argpartition(squares, size - 1, axis=1)[:, :size]
    best = np.argsort(np.argsort(order)[near].mean(axis=1), kind="stable")[:count]
    rows, around = rows[best], costs[near[best]]
    return Candidates(entries.ids[rows], entries.points[rows], around.mean(axis=1), around.std(axis=1) / size**0.5)
