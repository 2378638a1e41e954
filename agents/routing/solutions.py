"""Solutions in rows of arrays: how they are finished, judged and written out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.routing.instance_arrays import InstanceArrays
from ...problems.routing.local_search import polish
from ...problems.routing.problem import KINDS, SPLIT_DELIVERY, Routing


@dataclass(frozen=True)
class Drafts:
    """Each row lists places, with a 0 after each route. A row that is infeasible costs infinity."""

    places: Ints
    amounts: Floats
    costs: Floats
    workers: Ints | None = None  # at each place, the type of worker that serves it

    def solution(self, row: int, problem: Routing) -> dict[str, Any]:
        ends = np.flatnonzero(self.places[row] == 0)
        spans = [slice(start, end) for start, end in zip([0, *ends[:-1] + 1], ends, strict=True) if end > start]
        solution: dict[str, Any] = {"routes": [self.places[row, span].tolist() for span in spans]}
        if problem.rules == SPLIT_DELIVERY or problem.rules not in KINDS:
            solution["amounts"] = [self.amounts[row, span].tolist() for span in spans]
        if problem.rules == SPLIT_DELIVERY:
            # Local search moves each part of a demand by itself. Parts that end up side by side are one stop.
            for number, span in enumerate(spans):
                stops = np.flatnonzero(np.diff(self.places[row, span], prepend=0))
                solution["routes"][number] = self.places[row, span][stops].tolist()
                solution["amounts"][number] = np.add.reduceat(self.amounts[row, span], stops).tolist()
        if self.workers is not None and problem.rules not in KINDS:
            solution["workers"] = [int(self.workers[row, span.start]) for span in spans]
        return solution

    def route_counts(self) -> Ints:
        return np.asarray(((self.places[:, :-1] > 0) & (self.places[:, 1:] == 0)).sum(axis=1))


def polished(drafts: Drafts, instance: InstanceArrays, rng: np.random.Generator) -> Drafts:
    """After local search. Every row must be complete."""
    rows, width = len(drafts.places), 2 * instance.most_visits
    places, amounts = np.zeros((rows, width), np.int64), np.zeros((rows, width))
    if instance.one_route:
        tours = drafts.places[:, : len(instance.distances)]
        after_first_city = tours.argmin(axis=1)[:, None] + np.arange(1, tours.shape[1])
        places[:, : tours.shape[1] - 1] = np.take_along_axis(tours, after_first_city % tours.shape[1], 1) - 1
    else:
        used = min(width, drafts.places.shape[1])
        places[:, :used], amounts[:, :used] = drafts.places[:, :used], drafts.amounts[:, :used]
    orders = rng.permuted(np.tile(np.arange(1, instance.most_visits), (rows, 1)), axis=1)
    costs = polish(instance, places, amounts, orders)
    return Drafts(with_first_city(places, instance), amounts, costs)


def with_first_city(places: Ints, instance: InstanceArrays) -> Ints:
    """From an instance's numbers to the problem's. They differ for a TSP, whose first city plays the depot."""
    if instance.one_route:
        places[:, : len(instance.distances)] += 1
    return places
