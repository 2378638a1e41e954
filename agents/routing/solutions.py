"""Constructions in rows of arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.routing.problem import KINDS, SPLIT_DELIVERY, TSP, Routing


@dataclass(frozen=True)
class Drafts:
    """Each row lists places, with a 0 or more after each route. A row that is infeasible costs infinity."""

    places: Ints
    amounts: Floats
    costs: Floats
    workers: Ints | None = None  # at each place, the type of worker that serves it

    @classmethod
    def of(cls, problem: Routing, places: Ints, amounts: Floats) -> "Drafts":
        """For a built-in kind. The routes of a TSP are joined into one."""
        if problem.rules == TSP:
            tours = places[places > 0].reshape(len(places), -1)
            costs = problem.distances[tours, np.roll(tours, -1, axis=1)].sum(axis=1)
            return cls(np.pad(tours, ((0, 0), (0, 1))), np.zeros((len(tours), problem.dim + 1)), costs)
        return cls(places, amounts, problem.distances[np.roll(places, 1, axis=1), places].sum(axis=1))

    def solution(self, row: int, problem: Routing) -> dict[str, Any]:
        ends = np.flatnonzero(self.places[row] == 0)
        spans = [slice(start, end) for start, end in zip([0, *ends[:-1] + 1], ends, strict=True) if end > start]
        solution: dict[str, Any] = {"routes": [self.places[row, span].tolist() for span in spans]}
        if problem.rules == SPLIT_DELIVERY or problem.rules not in KINDS:
            solution["amounts"] = [self.amounts[row, span].tolist() for span in spans]
        if self.workers is not None and problem.rules not in KINDS:
            solution["workers"] = [int(self.workers[row, span.start]) for span in spans]
        return solution

    def route_counts(self) -> Ints:
        return np.asarray(((self.places[:, :-1] > 0) & (self.places[:, 1:] == 0)).sum(axis=1))
