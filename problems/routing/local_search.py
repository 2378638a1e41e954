"""The finishing step: descent by moving, swapping and reversing pieces of routes, between near neighbours.

A move is screened by its four or fewer new edges and by load. Its routes are then written out and judged in full,
which covers time windows, and distances that differ by direction.
"""

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ..arrays import Floats, Ints
from .instance_arrays import InstanceArrays
from .route_arrays import NOTHING, Plan, attempt, empty_plan, read_plan, write_plan

_LONGEST_PIECE = 3
# What a piece may replace beside a neighbour at position 0: start, stop, and whether the piece goes backwards.
_GAPS = ((1, 1, 0), (0, 0, 1), (0, 1, 0), (1, 2, 0), (1, 3, 0), (-1, 0, 1))


@bare_kernel
def _edge(distances: Floats, place: Ints, visits: Ints, a: int, i: int, b: int, j: int) -> float:
    return float(distances[place[visits[a, i]], place[visits[b, j]]])


@bare_kernel
def _exchange(instance: InstanceArrays, plan: Plan, a: int, i: int, b: int, j: int) -> bool:
    """Move a piece from position `i` of route `a` next to position `j` of route `b`, or swap it for one there."""
    visits, load, end_a, end_b = plan.visits, plan.load, plan.ends[a], plan.ends[b]
    load_a, load_b = load[visits[a, end_a - 1]], load[visits[b, end_b - 1]]
    on = instance.distances, plan.place, visits
    for stop_a in range(i + 1, min(i + _LONGEST_PIECE, end_a) + 1):
        cut_a = _edge(*on, a, i - 1, a, i) + _edge(*on, a, stop_a - 1, a, stop_a)
        moved_a = load[visits[a, stop_a - 1]] - load[visits[a, i - 1]]
        for start, stop, backwards in _GAPS:
            start_b, stop_b = j + start, j + stop
            if start_b < 1 or stop_b > end_b or (a == b and stop_b >= i and start_b <= stop_a):
                continue
            shift = moved_a - (load[visits[b, stop_b - 1]] - load[visits[b, start_b - 1]])
            if a != b and max(load_b + shift, load_a - shift) > instance.capacity + instance.slack:
                continue
            head, tail = (stop_a - 1, i) if backwards else (i, stop_a - 1)
            added = _edge(*on, b, start_b - 1, a, head) + _edge(*on, a, tail, b, stop_b)
            cut = cut_a + _edge(*on, b, start_b - 1, b, start_b)
            if start_b == stop_b:
                added += _edge(*on, a, i - 1, a, stop_a)
            else:
                added += _edge(*on, a, i - 1, b, start_b) + _edge(*on, b, stop_b - 1, a, stop_a)
                cut += _edge(*on, b, stop_b - 1, b, stop_b)
            if cut - added <= instance.least_gain:
                continue
            piece_a, piece_b = (int(a != b), a, i, stop_a, backwards), (0, b, start_b, stop_b, 0)
            if a != b:
                first = (0, a, 1, i, 0), piece_b, (0, a, stop_a, end_a, 0)
                second = (1, b, 1, start_b, 0), piece_a, (1, b, stop_b, end_b, 0)
            elif i < start_b:
                first = (0, a, 1, i, 0), piece_b, (0, a, stop_a, start_b, 0)
                second = piece_a, (0, a, stop_b, end_a, 0), NOTHING
            else:
                first = (0, a, 1, start_b, 0), piece_a, (0, a, stop_b, i, 0)
                second = piece_b, (0, a, stop_a, end_a, 0), NOTHING
            if attempt(instance, plan, a, b, first + second):
                return True
    return False


@bare_kernel
def _reconnect(instance: InstanceArrays, plan: Plan, a: int, i: int, b: int, j: int) -> bool:
    """Cut an edge at each of the two positions, and join the four ends so that the two meet: 2-opt and 2-opt*."""
    visits, load, end_a, end_b = plan.visits, plan.load, plan.ends[a], plan.ends[b]
    load_a, load_b = load[visits[a, end_a - 1]], load[visits[b, end_b - 1]]
    on = instance.distances, plan.place, visits
    for p, q in ((i, j), (i - 1, j - 1), (i, j - 1), (i - 1, j)):
        swaps_tails = i - p != j - q
        if q < 0 or (swaps_tails and a == b):
            continue
        added = _edge(*on, a, p, b, q + swaps_tails) + _edge(*on, b, q + 1 - swaps_tails, a, p + 1)
        if _edge(*on, a, p, a, p + 1) + _edge(*on, b, q, b, q + 1) - added <= instance.least_gain:
            continue
        if a == b:
            low, high, first_load = min(p, q) + 1, max(p, q) + 1, load_a
            first, second = ((0, a, 1, low, 0), (0, a, low, high, 1)), ((0, a, high, end_a, 0), NOTHING)
        elif swaps_tails:
            first_load = load[visits[a, p]] + load_b - load[visits[b, q]]
            first = (0, a, 1, p + 1, 0), (0, b, q + 1, end_b, 0)
            second = (1, b, 1, q + 1, 0), (1, a, p + 1, end_a, 0)
        else:
            first_load = load[visits[a, p]] + load[visits[b, q]]
            first = (0, a, 1, p + 1, 0), (0, b, 1, q + 1, 1)
            second = (1, a, p + 1, end_a, 1), (1, b, q + 1, end_b, 0)
        fits = max(first_load, load_a + load_b - first_load) <= instance.capacity + instance.slack
        if fits and attempt(instance, plan, a, b, (*first, *second, NOTHING, NOTHING)):
            return True
    return False


@bare_kernel
def _empty_route(ends: Ints) -> int:
    route = 0
    while ends[route] > 1:
        route += 1
    return route


@bare_kernel
def _descend(instance: InstanceArrays, plan: Plan, order: Ints, count: int) -> None:
    """Until no move helps. A pair is tried again only if one of its routes has changed."""
    on, began = (instance.distances, plan.place, plan.visits), -1
    while began < plan.changed[-2]:
        began = plan.changed[-2]
        for u in order:
            if u >= count:
                continue
            tried, plan.tried[u] = plan.tried[u], plan.changed[-2]
            for v in instance.neighbours[plan.place[u]]:
                a, i, b, j = plan.route[u], plan.position[u], plan.route[v], plan.position[v]
                if max(plan.changed[a], plan.changed[b]) <= tried:
                    continue
                # Within a route, a good move nearly always shortens one of the edges at its ends.
                if a == b and _edge(*on, a, i, b, j) > max(
                    _edge(*on, a, i - 1, a, i),
                    _edge(*on, a, i, a, i + 1),
                    _edge(*on, b, j - 1, b, j),
                    _edge(*on, b, j, b, j + 1),
                ):
                    continue
                _ = _exchange(instance, plan, a, i, b, j) or _reconnect(instance, plan, a, i, b, j)
            if plan.changed[plan.route[u]] > tried and not instance.one_route:
                a, i, b = plan.route[u], plan.position[u], _empty_route(plan.ends)
                j = plan.ends[b] - 1  # the depot of an empty route
                _ = _exchange(instance, plan, a, i, b, j) or _reconnect(instance, plan, a, i, b, j)


@kernel
def polish(instance: InstanceArrays, places: Ints, amounts: Floats, orders: Ints) -> Floats:
    """Improve each row of `places` and `amounts` in place, and return the costs.

    A row lists feasible routes with a 0 after each, and has room for twice `most_visits`. Each row of `orders` is a
    permutation of 1 to `most_visits - 1`.
    """
    plan, costs = empty_plan(instance), np.zeros(len(places))
    for row in range(len(places)):
        _descend(instance, plan, orders[row], read_plan(instance, plan, places[row], amounts[row]))
        costs[row] = write_plan(plan, places[row], amounts[row])
    return costs
