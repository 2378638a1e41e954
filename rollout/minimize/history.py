"""`result.history`: the evaluations as columns."""

from typing import Any, Self

import numpy as np

from ...operators.engine.evaluations import Evaluations
from ...operators.engine.log import TOLD
from ...problems.arrays import Ints
from ...problems.constraints import is_failure
from ...problems.space import Space

LONGEST = 2**15  # evaluations


class History:
    """Of the evaluations that the log holds now, but the `known` and `pending` ones. It reads them only on need."""

    def __init__(self, log: Evaluations, space: Space, known: int, pending: Ints) -> None:
        self._log: Evaluations | None = log
        self._space, self._known, self._pending, self._end = space, known, pending, log.next_id

    def detached(self) -> Self:
        """Let the rest of the log go, once nothing more enters it."""
        if self._log:
            (self._oldest, self._ring), self._log = self._log.ring(), None
        return self

    def columns(self) -> dict[str, Any]:
        space, (oldest, ring) = self._space, self._log.ring() if self._log else (self._oldest, self._ring)
        ids = np.arange(max(oldest, self._known, self._end - LONGEST), self._end)
        ids = ids[(ring.status[ids % len(ring.keys)] >= TOLD) & ~np.isin(ids, self._pending)]
        rows = ids % len(ring.keys)
        points, values = ring.points[rows], ring.values[rows]
        named = space.variables.named(points) if space.variables else {f"x{i}": x for i, x in enumerate(points.T)}
        own = {"evaluation": ids - self._known + 1, "cost": values[:, 0]}
        if values.shape[1] > 1:
            own["violation"] = np.where(is_failure(values), np.nan, np.maximum(-values[:, 1:], 0).sum(axis=1))
            own |= {f"constraint{i}": margins for i, margins in enumerate(values.T[1:])}
        own["island"] = ring.island[rows]
        return {_beside(named, name): column for name, column in own.items()} | named


def _beside(named: dict[str, Any], name: str) -> str:
    """A variable keeps its name, and the column that would share it gets underscores."""
    while name in named:
        name += "_"
    return name
