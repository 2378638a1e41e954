"""When a route reaches and leaves its places."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .problem import Routing


class Times(NamedTuple):
    arrival: float
    start: float  # of the service
    departure: float


def timetable(problem: Routing, places: Sequence[int]) -> list[Times]:
    """For places that begin and end with the depot. The vehicle sets out just late enough to wait least."""
    ready, due, service = (
        problem.data[name][list(places)] if name in problem.data else np.full(len(places), default)
        for name, default in (("ready", 0.0), ("due", np.inf), ("service", 0.0))
    )
    travel = [0.0, *problem.travel_times(np.array(places[:-1]), np.array(places[1:]))]
    busy = np.cumsum(travel) + np.cumsum(service) - service  # until each arrival, if there is no waiting
    time, times = max(min((ready - busy).max(), (due - busy).min()), ready[0]), []
    for leg, opening, lasting in zip(travel, ready, service, strict=True):
        start = max(time + leg, opening)
        times.append(Times(float(time + leg), float(start), float(start + lasting)))
        time = start + lasting
    return times
