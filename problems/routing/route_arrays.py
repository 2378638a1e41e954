"""Routes in a form that is quick to change.

They consist of visits, so that a task may be served in parts. Visit `t` is task `t`'s first, and 0 is the depot.
"""

from typing import NamedTuple

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ..arrays import Floats, Ints
from .instance_arrays import InstanceArrays

# Which new route it joins (0 or 1), the route that it comes from, its start and stop there, and 1 to go backwards.
Piece = tuple[int, int, int, int, int]
NOTHING = (0, 0, 0, 0, 0)


class Plan(NamedTuple):
    """Each route runs from the depot, at position 0, to the depot, at `ends[route]`. The last two rows are drafts."""

    visits: Ints  # (routes + 2, positions)
    ends: Ints
    costs: Floats
    changed: Ints  # when, in moves; the first draft's entry is the present
    place: Ints  # this and the rest have an entry for each visit
    amount: Floats
    route: Ints
    position: Ints
    load: Floats  # up to and including the visit
    tried: Ints


@kernel
def empty_plan(instance: InstanceArrays) -> Plan:
    size = instance.most_visits
    routes = (1 if instance.one_route else size) + 2
    by_route, by_visit = np.zeros((2, routes), np.int64), np.zeros((3, size), np.int64)
    visits, costs, amount, load = (
        np.zeros((routes, size + 1), np.int64),
        np.zeros(routes),
        np.zeros(size),
        np.zeros(size),
    )
    return Plan(
        visits, by_route[0], costs, by_route[1], np.arange(size), amount, by_visit[0], by_visit[1], load, by_visit[2]
    )


@bare_kernel
def _cost(instance: InstanceArrays, plan: Plan, route: int) -> float:
    """Infinite if the route breaks a rule."""
    cost, load, time, origin = 0.0, 0.0, instance.ready[0], 0
    for position in range(1, plan.ends[route] + 1):
        visit = plan.visits[route, position]
        place = plan.place[visit]
        cost += instance.distances[origin, place]
        load += plan.amount[visit]
        if instance.timed:
            time = max(time + instance.service[origin] + instance.distances[origin, place], instance.ready[place])
            if time > instance.due[place]:
                return np.inf
        origin = place
    return cost if load <= instance.capacity + instance.slack else np.inf


@bare_kernel
def _adopt(plan: Plan, route: int, draft: int, cost: float) -> None:
    plan.ends[route], plan.costs[route], plan.changed[route] = plan.ends[draft], cost, plan.changed[-2]
    load = 0.0
    for position in range(1, plan.ends[draft] + 1):
        visit = plan.visits[route, position] = plan.visits[draft, position]
        if visit:
            load += plan.amount[visit]
            plan.route[visit], plan.position[visit], plan.load[visit] = route, position, load


@bare_kernel
def attempt(instance: InstanceArrays, plan: Plan, a: int, b: int, pieces: tuple[Piece, ...]) -> bool:
    """Rewrite routes `a` and `b` if that is shorter."""
    first, second = len(plan.ends) - 2, len(plan.ends) - 1
    plan.ends[first] = plan.ends[second] = 1
    for draft, route, start, stop, backwards in pieces:
        end = plan.ends[first + draft]
        for offset in range(stop - start):
            plan.visits[first + draft, end + offset] = plan.visits[
                route, stop - 1 - offset if backwards else start + offset
            ]
        plan.ends[first + draft] = end + stop - start
    plan.visits[first, plan.ends[first]] = plan.visits[second, plan.ends[second]] = 0
    before = plan.costs[a] + (plan.costs[b] if a != b else 0.0) - instance.least_gain
    cost_a = _cost(instance, plan, first)
    if not cost_a < before:
        return False
    cost_b = _cost(instance, plan, second)
    if not cost_a + cost_b < before:
        return False
    plan.changed[first] += 1
    _adopt(plan, b, second, cost_b)
    _adopt(plan, a, first, cost_a)
    return True


@bare_kernel
def read_plan(instance: InstanceArrays, plan: Plan, places: Ints, amounts: Floats) -> int:
    """Returns the number of visits, the depot's included."""
    for route in range(len(plan.ends)):
        plan.ends[route], plan.costs[route], plan.changed[route], plan.visits[route, 1] = 1, 0.0, 1, 0
    for visit in range(len(plan.tried)):
        plan.tried[visit] = -1
    route, count = 0, len(instance.distances)
    for index in range(len(places)):
        visit = place = places[index]
        if place:
            if plan.tried[place] == 0:
                visit, count = count, count + 1
            plan.place[visit], plan.amount[visit], plan.tried[visit] = place, amounts[index], 0
            plan.visits[route, plan.ends[route]] = visit
            plan.ends[route] += 1
        elif plan.ends[route] > 1:
            plan.visits[route, plan.ends[route]] = 0
            _adopt(plan, route, route, _cost(instance, plan, route))
            route += 1
    return count


@bare_kernel
def write_plan(plan: Plan, places: Ints, amounts: Floats) -> float:
    index, cost = 0, 0.0
    for route in range(len(plan.ends) - 2):
        cost += plan.costs[route]
        for position in range(1, plan.ends[route] + (plan.ends[route] > 1)):
            visit = plan.visits[route, position]
            places[index], amounts[index] = plan.place[visit], plan.amount[visit]
            index += 1
    for rest in range(index, len(places)):
        places[rest], amounts[rest] = 0, 0.0
    return cost
