"""Which search improves the routes of each built-in kind."""

from typing import Any, Protocol

import numpy as np

from ..arrays import Floats, Ints
from .problem import CVRP, LIMITS, TSP, Routing, tsp
from .ruin_recreate import RuinRecreate
from .tour_search import TourSearch


class Search(Protocol):
    steps_per_construction: int
    longest_stretch: int  # steps that take a few milliseconds

    def begin(self, places: Ints, amounts: Floats) -> None:
        """Start anew from places with a 0 after each route. They may break limits, or need too many vehicles."""

    def advance(self, steps: int, progress: float) -> None:
        """`progress` rises from 0 to 1, and the temperature falls with it."""

    @property
    def best_cost(self) -> float:
        """Infinite until a solution is feasible."""

    def best(self) -> dict[str, Any]: ...


class _RoundTrip(TourSearch):
    """One vehicle that nothing limits makes a tour, in which the depot is the first city."""

    def __init__(self, problem: Routing, rng: np.random.Generator) -> None:
        super().__init__(tsp(problem.name, problem.coordinates, distances=problem.distances), rng)

    def begin(self, places: Ints, amounts: Floats) -> None:
        super().begin(np.append(0, places[places > 0]) + 1, amounts)

    def best(self) -> dict[str, Any]:
        return {"routes": [[city - 1 for city in super().best()["routes"][0][1:]]]}


def search_for(problem: Routing, rng: np.random.Generator) -> Search:
    if problem.rules == TSP:
        return TourSearch(problem, rng)
    is_free = problem.rules == CVRP and problem.data["vehicles"] == 1 and not problem.data.keys() & set(LIMITS)
    return _RoundTrip(problem, rng) if is_free else RuinRecreate(problem, rng)
