"""A shipped problem as the arrays that compiled code reads."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from .problem import SPLIT_DELIVERY, TIME_WINDOWS, TOLERANCE, TSP, Routing

NEIGHBOURS = 20


class InstanceArrays(NamedTuple):
    """In a TSP the first city plays the depot, so the tour is one route and each place is its task's number less 1."""

    distances: Floats
    neighbours: Ints  # (places, few): the tasks that are worth trying next to each place, the closest first
    demand: Floats
    ready: Floats
    due: Floats  # with its tolerance
    service: Floats
    capacity: float
    slack: float  # the capacity's tolerance
    timed: bool
    split: bool
    one_route: bool
    most_visits: int
    least_gain: float  # less than this may be rounding


def instance_arrays(problem: Routing) -> InstanceArrays:
    one_route, timed, split = (problem.rules == kind for kind in (TSP, TIME_WINDOWS, SPLIT_DELIVERY))
    distances = np.array(problem.distances[one_route:, one_route:], order="C")
    places = len(distances)
    demand, ready, due, service = (
        np.array(problem.data.get(name, np.zeros(places))) for name in ("demand", "ready", "due", "service")
    )
    capacity = float(problem.data.get("capacity", 1))
    apart = distances.copy()
    if timed:  # Vidal et al. (2013), eq. 4: waiting and lateness that cannot be avoided count as distance.
        apart += 0.2 * np.maximum(ready - (due + service)[:, None] - distances, 0)
        apart += np.maximum((ready + service)[:, None] + distances - due, 0)
    apart = np.minimum(apart, apart.T)
    np.fill_diagonal(apart, np.inf)
    neighbours = 1 + np.argsort(apart[:, 1:], kind="stable")[:, : max(min(NEIGHBOURS, places - 2), 0)]
    # A task is split only where a vehicle becomes full.
    most_visits = places + split * int(demand.sum() / capacity + 1)
    limits = due + due[0] * TOLERANCE, service, capacity, capacity * TOLERANCE
    return InstanceArrays(
        distances, neighbours, demand, ready, *limits, timed, split, one_route, most_visits, 1e-11 * distances.max()
    )
