"""The finishing step: descent by moving, swapping and reversing pieces of routes, between near neighbours.

It works on visits, so that a task may be served in parts. Visit `t` is task `t`'s first, and 0 is the depot. A move
is screened by its four or fewer new edges and by load. Its routes are then written out and judged in full, which
covers time windows and distances that differ by direction.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..compiling import bare_kernel, kernel
from .terrain import Terrain

_LONGEST_PIECE = 3


class _Plan(NamedTuple):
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


@bare_kernel
def _cost(terrain: Terrain, plan: _Plan, route: int) -> float:
    """Infinite if the route breaks a rule."""
    cost, load, time, origin = 0.0, 0.0, terrain.ready[0], 0
    for position in range(1, plan.ends[route] + 1):
        visit = plan.visits[route, position]
        place = plan.place[visit]
        cost += terrain.distances[origin, place]
        load += plan.amount[visit]
        if terrain.timed:
            time = max(time + terrain.service[origin] + terrain.distances[origin, place], terrain.ready[place])
            if time > terrain.due[place]:
                return np.inf
        origin = place
    return cost if load <= terrain.capacity + terrain.slack else np.inf


@bare_kernel
def _adopt(plan: _Plan, route: int, draft: int, cost: float) -> None:
    plan.ends[route], plan.costs[route], plan.changed[route] = plan.ends[draft], cost, plan.changed[-2]
    load = 0.0
    for position in range(1, plan.ends[draft] + 1):
        visit = plan.visits[route, position] = plan.visits[draft, position]
        if visit:
            load += plan.amount[visit]
            plan.route[visit], plan.position[visit], plan.load[visit] = route, position, load


@bare_kernel
def _attempt(terrain: Terrain, plan: _Plan, a: int, b: int, pieces: Ints) -> bool:
    """Rewrite routes `a` and `b` if that is shorter. A piece is (draft 0 or 1, route, start, stop, backwards)."""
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
    before = plan.costs[a] + (plan.costs[b] if a != b else 0.0) - terrain.least_gain
    cost_a = _cost(terrain, plan, first)
    if not cost_a < before:
        return False
    cost_b = _cost(terrain, plan, second)
    if not cost_a + cost_b < before:
        return False
    plan.changed[first] += 1
    _adopt(plan, b, second, cost_b)
    _adopt(plan, a, first, cost_a)
    return True


@bare_kernel
def _improve_pair(terrain: Terrain, plan: _Plan, u: int, b: int, j: int) -> bool:
    """Make the first good move that brings visit `u` to, or beside, position `j` of route `b`."""
    a, i, distances, visits, place, load = (
        plan.route[u],
        plan.position[u],
        terrain.distances,
        plan.visits,
        plan.place,
        plan.load,
    )
    end_a, end_b, good = plan.ends[a], plan.ends[b], -terrain.least_gain
    load_a, load_b = load[visits[a, end_a - 1]], load[visits[b, end_b - 1]]
    capacity = terrain.capacity + terrain.slack

    def edge(route: int, position: int, other: int, other_position: int) -> float:
        return distances[place[visits[route, position]], place[visits[other, other_position]]]  # type: ignore[no-any-return]

    # Exchange a[i:stop_a], maybe backwards, for b[start_b:stop_b], which may be empty.
    for stop_a in range(i + 1, min(i + _LONGEST_PIECE, end_a) + 1):
        cut_a = edge(a, i - 1, a, i) + edge(a, stop_a - 1, a, stop_a)
        moved_a = load[visits[a, stop_a - 1]] - load[visits[a, i - 1]]
        for start_b, stop_b, backwards in (
            (j + 1, j + 1, 0),
            (j, j, 1),
            (j, j + 1, 0),
            (j + 1, j + 2, 0),
            (j + 1, j + 3, 0),
            (j - 1, j, 1),
        ):
            if start_b < 1 or stop_b > end_b or (a == b and stop_b >= i and start_b <= stop_a):
                continue
            shift = moved_a - (load[visits[b, stop_b - 1]] - load[visits[b, start_b - 1]])
            if a != b and max(load_b + shift, load_a - shift) > capacity:
                continue
            head, tail = (stop_a - 1, i) if backwards else (i, stop_a - 1)
            change = edge(b, start_b - 1, a, head) + edge(a, tail, b, stop_b) - cut_a - edge(b, start_b - 1, b, start_b)
            if start_b == stop_b:
                change += edge(a, i - 1, a, stop_a)
            else:
                change += edge(a, i - 1, b, start_b) + edge(b, stop_b - 1, a, stop_a) - edge(b, stop_b - 1, b, stop_b)
            if change >= good:
                continue
            piece_a, piece_b, none = (int(a != b), a, i, stop_a, backwards), (0, b, start_b, stop_b, 0), (0, 0, 0, 0, 0)
            if a != b:
                pieces = (
                    (0, a, 1, i, 0),
                    piece_b,
                    (0, a, stop_a, end_a, 0),
                    (1, b, 1, start_b, 0),
                    piece_a,
                    (1, b, stop_b, end_b, 0),
                )
            elif i < start_b:
                pieces = ((0, a, 1, i, 0), piece_b, (0, a, stop_a, start_b, 0), piece_a, (0, a, stop_b, end_a, 0), none)
            else:
                pieces = ((0, a, 1, start_b, 0), piece_a, (0, a, stop_b, i, 0), piece_b, (0, a, stop_a, end_a, 0), none)
            if _attempt(terrain, plan, a, b, pieces):
                return True

    # Cut after positions p and q, and reconnect the four ends in the other ways: 2-opt and 2-opt*.
    for p, q in ((i, j), (i - 1, j - 1), (i, j - 1), (i - 1, j)):
        if q < 0:
            continue
        cut = edge(a, p, a, p + 1) + edge(b, q, b, q + 1)
        head_a, head_b, none = load[visits[a, p]], load[visits[b, q]], (0, 0, 0, 0, 0)
        if i - p != j - q:
            if a == b or edge(a, p, b, q + 1) + edge(b, q, a, p + 1) - cut >= good:
                continue
            heaviest = max(head_a + load_b - head_b, head_b + load_a - head_a)
            four = ((0, a, 1, p + 1, 0), (0, b, q + 1, end_b, 0), (1, b, 1, q + 1, 0), (1, a, p + 1, end_a, 0))
        elif edge(a, p, b, q) + edge(a, p + 1, b, q + 1) - cut >= good:
            continue
        elif a == b:
            low, high, heaviest = min(p, q) + 1, max(p, q) + 1, 0.0
            four = ((0, a, 1, low, 0), (0, a, low, high, 1), (0, a, high, end_a, 0), none)
        else:
            heaviest = max(head_a + head_b, load_a + load_b - head_a - head_b)
            four = ((0, a, 1, p + 1, 0), (0, b, 1, q + 1, 1), (1, a, p + 1, end_a, 1), (1, b, q + 1, end_b, 0))
        if heaviest <= capacity and _attempt(terrain, plan, a, b, four + (none, none)):  # noqa: RUF005
            return True
    return False


@bare_kernel
def _descend(terrain: Terrain, plan: _Plan, order: Ints, count: int) -> None:
    """Until no move helps. Only pairs in routes that changed since they were last tried are tried again."""
    distances, visits, place, began = terrain.distances, plan.visits, plan.place, -1

    def longer_edge(visit: int) -> float:
        route, position, here = plan.route[visit], plan.position[visit], place[visit]
        return max(
            distances[place[visits[route, position - 1]], here], distances[here, place[visits[route, position + 1]]]
        )  # type: ignore[no-any-return]

    while began < plan.changed[-2]:
        began = plan.changed[-2]
        for u in order:
            if u >= count:
                continue
            tried, plan.tried[u] = plan.tried[u], plan.changed[-2]
            for v in terrain.neighbours[place[u]]:
                a, b = plan.route[u], plan.route[v]
                if max(plan.changed[a], plan.changed[b]) <= tried:
                    continue
                # Within a route, a good move nearly always makes one of these edges shorter.
                if a != b or distances[place[u], v] <= max(longer_edge(u), longer_edge(v)):
                    _improve_pair(terrain, plan, u, b, plan.position[v])
            if plan.changed[plan.route[u]] > tried and not terrain.one_route:
                empty = 0
                while plan.ends[empty] > 1:
                    empty += 1
                _improve_pair(terrain, plan, u, empty, 0)


@kernel
def polish(terrain: Terrain, places: Ints, amounts: Floats, orders: Ints) -> Floats:
    """Improve each row of `places` and `amounts` in place, and return the costs.

    A row lists feasible routes with a 0 after each, and has room for twice `most_visits`. Each row of `orders` is a
    permutation of 1 to `most_visits - 1`.
    """
    size, tasks = terrain.most_visits, len(terrain.distances) - 1
    routes = (1 if terrain.one_route else size) + 2
    plan = _Plan(
        np.zeros((routes, size + 1), np.int64),
        np.ones(routes, np.int64),
        np.zeros(routes),
        np.zeros(routes, np.int64),
        np.arange(size),
        np.zeros(size),
        np.zeros(size, np.int64),
        np.zeros(size, np.int64),
        np.zeros(size),
        np.zeros(size, np.int64),
    )
    costs = np.zeros(len(places))
    for row in range(len(places)):
        count = _read(terrain, plan, places[row], amounts[row], tasks)
        _descend(terrain, plan, orders[row], count)
        costs[row] = _write(plan, places[row], amounts[row])
    return costs


@bare_kernel
def _read(terrain: Terrain, plan: _Plan, places: Ints, amounts: Floats, tasks: int) -> int:
    """Returns the number of visits, the depot's included."""
    for route in range(len(plan.ends)):
        plan.ends[route], plan.costs[route], plan.changed[route], plan.visits[route, 1] = 1, 0.0, 1, 0
    for visit in range(len(plan.tried)):
        plan.tried[visit] = -1
    route, count = 0, tasks + 1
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
            _adopt(plan, route, route, _cost(terrain, plan, route))
            route += 1
    return count


@bare_kernel
def _write(plan: _Plan, places: Ints, amounts: Floats) -> float:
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
