"""Feasibility and cost of a solution, in plain Python that shares nothing with what builds or improves routes."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import InputError
from .problem import KINDS, SPLIT_DELIVERY, TIME_WINDOWS, TOLERANCE, TSP, Routing
from .timetable import timetable

_SLACK = 100 * TOLERANCE


def check(problem: Routing, solution: Mapping[str, Any]) -> float:
    """The cost of `solution["routes"]`, lists of tasks. Raises `InputError` with the first rule that they break.

    Split deliveries also need `solution["amounts"]`, in the same shape. Rules of your own are checked by replay.
    """
    routes = [list(route) for route in solution["routes"]]
    visits = [task for route in routes for task in route]
    if strangers := [task for task in visits if task not in range(1, problem.dim + 1)]:
        raise InputError(f"there is no task {strangers[0]!r}: they are numbered 1 to {problem.dim}")
    if problem.rules not in KINDS:
        from .environment import replay

        return replay(problem, routes, solution.get("workers"))
    if missing := set(range(1, problem.dim + 1)) - set(visits):
        raise InputError(f"task {min(missing)} is not served")
    if problem.rules != SPLIT_DELIVERY and len(visits) > problem.dim:
        raise InputError(f"task {next(a for a, b in pairwise(sorted(visits)) if a == b)} is served more than once")
    used = [route for route in routes if route]
    if len(used) > (fleet := 1 if problem.rules == TSP else problem.data["vehicles"]):
        raise InputError(f"{len(used)} routes are more than the {fleet:g} allowed")
    if problem.rules == TSP:
        return _length(problem, [*visits, visits[0]])
    _check_loads(problem, routes, solution.get("amounts") if problem.rules == SPLIT_DELIVERY else None)
    for number, route in enumerate(routes, 1):
        _check_limits(problem, [0, *route, 0], number)
    return _length(problem, [0, *(place for route in routes for place in (*route, 0))])


def _length(problem: Routing, places: list[int]) -> float:
    return math.fsum(problem.distances[np.array(places[:-1]), np.array(places[1:])])


def _check_loads(problem: Routing, routes: list[list[int]], amounts: Sequence[Sequence[float]] | None) -> None:
    demand, capacity = problem.data["demand"], float(problem.data["capacity"])
    amounts = amounts or [[demand[task] for task in route] for route in routes]
    if [*map(len, amounts)] != [*map(len, routes)] or not all(amount >= 0 for loads in amounts for amount in loads):
        raise InputError("each visit needs one amount, of 0 or more")
    received = [0.0] * len(demand)
    for number, (route, loads) in enumerate(zip(routes, amounts, strict=True), 1):
        if sum(loads) > capacity * (1 + _SLACK):
            raise InputError(f"route {number} carries {sum(loads):g}, above the capacity of {capacity:g}")
        for task, amount in zip(route, loads, strict=True):
            received[task] += amount
    for task, amount in enumerate(received):
        if not math.isclose(amount, demand[task], rel_tol=_SLACK):
            raise InputError(f"task {task} gets {amount:g} of its demand of {demand[task]:g}")


def _check_limits(problem: Routing, places: list[int], number: int) -> None:
    times = timetable(problem, places)
    if problem.rules == TIME_WINDOWS:
        due = problem.data["due"]
        for place, (_, start, _) in zip(places, times, strict=True):
            if start > due[place] * (1 + _SLACK):
                raise InputError(f"route {number} reaches place {place} at {start:g}, after {due[place]:g}")
    for what, value in (("distance", _length(problem, places)), ("duration", times[-1].arrival - times[0].departure)):
        if value > (limit := problem.data.get(f"max_{what}", math.inf)) * (1 + _SLACK):
            raise InputError(f"route {number} has a {what} of {value:g}, above the limit of {limit:g}")
