"""`result.history`: the evaluations as columns."""

from typing import Any, Self

import numpy as np

from ...operators.engine.evaluations import Entries, Evaluations
from ...operators.engine.log import TOLD
from ...problems.arrays import Ints
from ...problems.constraints import is_failure
from ...problems.space import Space

LONGEST = 2**16  # evaluations


class History:
    """Of the evaluations that the log holds now, but the `known` and `pending` ones. It reads them only on need."""

    def __init__(self, log: Evaluations, space: Space, known: int, pending: Ints) -> None:
        self._source: Evaluations | Entries = log
        self._space, self._known, self._pending, self._end = space, known, pending, log.next_id

    def taken(self) -> Self:
        """With its own copy, so that the log can go."""
        if isinstance(log := self._source, Evaluations):
            self._source = log.span(max(self._known, self._end - LONGEST), self._end)
        return self

    def columns(self) -> dict[str, Any]:
        kept, space = self.taken()._source, self._space
        assert isinstance(kept, Entries)
        told = (kept.status >= TOLD) & ~np.isin(kept.ids, self._pending)
        points, values = kept.points[told], kept.values[told]
        named = space.variables.named(points) if space.variables else {f"x{i}": x for i, x in enumerate(points.T)}
        own = {"evaluation": kept.ids[told] - self._known + 1, "cost": values[:, 0]}
        if values.shape[1] > 1:
            own["violation"] = np.where(is_failure(values), np.nan, np.maximum(-values[:, 1:], 0).sum(axis=1))
            own |= {f"constraint{i}": margins for i, margins in enumerate(values.T[1:])}
        own["island"] = kept.island[told]
        return {_beside(named, name): column for name, column in own.items()} | named


def _beside(named: dict[str, Any], name: str) -> str:
    """A variable keeps its name, and the column that would share it gets underscores."""
    while name in named:
        name += "_"
    return name
