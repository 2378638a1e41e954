"""Ruin and recreate with annealing: SISRs, by Christiaens and Vanden Berghe (2020).

A step removes strings of tasks near one of them, and inserts each task again where it costs least. Unlike the paper,
it looks only beside a task's neighbours and the depot, gives up as soon as it can no longer be accepted, may exchange
the tails of two ruined routes, and may overload a vehicle at a price. A task that fits nowhere waits, at a penalty that
rises until it is served.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...jit.kernels import bare_kernel, inlined
from ...jit.structs import Record, Table
from ..arrays import Floats, Ints
from .instance_arrays import InstanceArrays, Signed, distance, instance_arrays
from .linked_routes import (
    FIRST_ROUTE,
    SPARE,
    WAITING,
    LinkedRoutes,
    add_load,
    begin_step,
    best_routes,
    detour,
    divide,
    edited,
    empty_route,
    empty_routes,
    insert,
    keep_step,
    least_part,
    load_routes,
    overload,
    remove_string,
    save_best,
    step_is_feasible,
    swap_tails,
    undo_step,
    within_limits,
)
from .problem import Routing, steps_per_construction

# The paper's c-bar, L-max, alpha and beta, and its blink rate.
_MEAN_REMOVED, _LONGEST_STRING, _SPLIT_RATE, _SPLIT_END, _BLINK_RATE = 10, 10, 0.5, 0.01, 0.01
_RUIN_NEIGHBOURS, _INSERT_NEIGHBOURS = 64, 32
_OPENING_RATE = 0.01  # of steps that begin a route, which is seldom the cheapest place for a single task
_REPEAT_RATE = 0.3  # of steps that may take several strings from a long route, which can pass by more than once
# Of steps that exchange the tails of two ruined routes, and of those that give a tail a route of its own. Strings alone
# cannot carry a long piece across.
_SWAP_RATE, _PARTING_SHARE = 0.2, 0.2
_MOST_SWAPPED = 200  # tasks in the two routes, since the work grows with them
_MOST_OFFERED = 4  # waiting tasks that one step tries
_QUEUE_ROOM = 4 * _MEAN_REMOVED + _LONGEST_STRING + _MOST_OFFERED
_PENALTY_GROWTH = 1e-3  # for each step in which a task waits, as a share of the first penalty

# These are in distances between neighbours.
_LEAST_DETOUR = 0.1  # that a step expects of each task that it has yet to insert
_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 3.0, 0.05
_FIRST_PRICE, _PACKING_PRICE, _HARD_PRICE = 10.0, 1e4, 1e12  # of an overload by the mean demand

_FULL_SEARCH = 600  # steps for each task. A shorter search starts cooler, since it could not repair the disorder.
# The price aims at this share of routes at first, and at none from that share of a cycle on.
_OVERLOADED_SHARE, _FEASIBLE_FROM = 0.15, 0.9
_PACKING_HEAT = 0.25  # as a share of the cost of a route's overload
# A small problem gains more from cooling several times than from cooling slower. A cycle takes this times tasks squared
# steps or more, and starts hotter, to forget the last one. Their number is settled once the pace is known.
_CYCLE, _RESTART_HEAT, _MOST_CYCLES, _SETTLED = 8, 3, 100, 0.005
_NOWHERE = -1


class _State(Record):
    best: float
    price: float
    first_penalty: float
    waiting: int
    cursor: int


class _Work(NamedTuple):
    state: Table[_State]  # one row
    seeds: Ints  # the tasks in an order that keeps successive steps close, and so their data in the cache
    waiting: Ints
    penalties: Floats  # for each place
    queue: Ints  # the visits that a step has to insert
    keys: Floats
    positions: NDArray[np.uint32]  # the visits after which one may go
    costs: Floats


class RuinRecreate:
    """A `Search` for vehicles from a depot."""

    def __init__(self, problem: Routing, rng: np.random.Generator) -> None:
        self._problem, self._rng, self._instance = problem, rng, instance_arrays(problem, _RUIN_NEIGHBOURS)
        self.steps_per_construction = steps_per_construction(problem.dim)
        self.longest_stretch = min(max(8 * problem.dim, 256), 4096)
        self._price_unit = self._instance.unit / (problem.data["demand"][1:].mean() or 1)
        self._penalty = (problem.distances[0] + problem.distances[:, 0]).max() + self._instance.unit

    def begin(self, places: Ints, amounts: Floats) -> None:
        instance, linked = self._instance, empty_routes(self._problem, self._instance)
        load_routes(instance, linked, np.ascontiguousarray(places), np.ascontiguousarray(amounts))
        visits, state = np.asarray(linked.visits)[: linked.depots], np.zeros(1, _State.dtype)
        waiting = 1 + np.flatnonzero(visits["route"][1:] == WAITING)
        state[0] = np.inf, _HARD_PRICE * self._price_unit, self._penalty, len(waiting), 0
        size, penalties = len(linked.visits) + _QUEUE_ROOM, np.full(self._problem.dim + 1, self._penalty)
        lists = np.resize(waiting, size), penalties, np.zeros(size, np.int64), np.zeros(size)
        work = _Work(state, places[places > 0], *lists, np.zeros(4 * size, np.uint32), np.zeros(4 * size))
        _complete(instance, linked, work, self._rng)
        self._linked, self._work, self._state, self._totals = linked, work, state[0], np.asarray(linked.totals)[0]
        self._steps, self._progress, self._price, self._is_packing = 0, 0.0, _FIRST_PRICE, False
        self._cycles = 1

    def advance(self, steps: int, progress: float) -> None:
        self._steps, tasks = self._steps + steps, self._problem.dim
        planned = self._steps / max(progress, 1e-9)
        if progress < _SETTLED:
            self._cycles = min(max(int(planned / (_CYCLE * tasks * max(tasks, 50))), 1), _MOST_CYCLES)
        progress = progress * self._cycles % 1 if progress < 1 else 1
        first = max(_FIRST_TEMPERATURE * min(planned / tasks / _FULL_SEARCH, 1), _LAST_TEMPERATURE)
        first *= _RESTART_HEAT if self._cycles > 1 else 1
        temperature = self._instance.unit * first * (_LAST_TEMPERATURE / first) ** progress
        if progress < 1 and not self._instance.split:
            self._adapt_price(progress)
        if self._is_packing and self._price >= _PACKING_PRICE and (overloaded := self._totals["overloaded"]):
            temperature = max(temperature, _PACKING_HEAT * self._state["price"] * self._totals["overload"] / overloaded)
        _anneal(self._instance, self._linked, self._work, steps, temperature, self._rng)

    def _adapt_price(self, progress: float) -> None:
        """A fleet that only an exact packing fits gets no slack, and a temperature at which overloads can move."""
        is_found = self.best_cost < np.inf
        self._is_packing |= not is_found and self._price >= _PACKING_PRICE
        aim = _OVERLOADED_SHARE * max(1 - progress / _FEASIBLE_FROM, 0) * self._totals["used"]
        aim *= is_found and not self._is_packing
        change = min(max(50 * (progress - self._progress), 0.02), 1)
        change *= -1 if self._totals["overloaded"] <= aim else 1 if aim else 4
        most = _PACKING_PRICE if self._is_packing else _HARD_PRICE
        self._price, self._progress = min(max(self._price * math.exp(change), 0.01), most), progress
        self._state["price"] = self._price * self._price_unit

    @property
    def best_cost(self) -> float:
        return float(self._state["best"])

    def best(self) -> dict[str, Any]:
        routes, amounts = best_routes(self._linked)
        return {"routes": routes} | ({"amounts": amounts} if self._instance.split else {})


@inlined
def _below(bound: float, rng: np.random.Generator) -> int:
    return int(rng.random() * bound)


@bare_kernel
def _string_around(linked: LinkedRoutes, number: int, span: int, rng: np.random.Generator) -> int:
    """The first of `span` successive visits that include this one."""
    visits, first, last, count = linked.visits, number, number, 1
    for _ in range(_below(span, rng)):
        if visits[first].before < linked.depots:
            first, count = visits[first].before, count + 1
    for _ in range(span - count):
        if visits[last].after < linked.depots:
            last = visits[last].after
        else:
            first = visits[first].before
    return first


@bare_kernel
def _ruin(instance: InstanceArrays, linked: LinkedRoutes, queue: Ints, seed: int, rng: np.random.Generator) -> int:
    """Remove a string from each of a few routes near the seed (the paper's algorithm 2). Returns how many visits."""
    visits, queued, used = linked.visits, 0, linked.totals[0].used
    longest = min(_LONGEST_STRING, max((len(instance.places) - 1) / max(used, 1), 1))
    strings = 1 + _below(4 * _MEAN_REMOVED / (1 + longest) - 1, rng)
    again = strings > used or rng.random() < _REPEAT_RATE
    cut = other_cut = 0
    for rank in range(-1 - instance.split, instance.neighbours.shape[1]):
        number = seed if rank < 0 else Signed(instance.neighbours[seed, rank])
        if instance.split:
            number = _routed_twin(linked, number, rng)
        route = linked.routes[visits[number].route]
        if route.size == 0 or (route.step == linked.journal[0].step and not (again and route.size > longest)):
            continue
        count, kept = 1 + _below(min(route.size, longest), rng), 0
        if 1 < count < route.size and rng.random() < _SPLIT_RATE:
            kept = min(1 + int(-math.log(1 - rng.random()) / _SPLIT_END), route.size - count)
            kept = kept if kept < 5 * _LONGEST_STRING else 1 + _below(_LONGEST_STRING, rng)
        head = 1 + _below(count - 1, rng) if kept else count
        first = remove_string(instance, linked, _string_around(linked, number, count + kept, rng), head, queue, queued)
        if not other_cut:
            cut, other_cut = Signed(visits[first].before), cut
        if kept:
            for _ in range(kept):
                first = visits[first].after
            remove_string(instance, linked, first, count - head, queue, queued + head)
        queued, strings = queued + count, strings - 1
        if strings == 0 or queued >= 4 * _MEAN_REMOVED:
            break
    if rng.random() < _SWAP_RATE and not instance.split:
        other_cut = empty_route(linked) if rng.random() < _PARTING_SHARE else other_cut
        one, another = visits[cut].route, visits[max(other_cut, 0)].route
        is_short = linked.routes[one].size + linked.routes[another].size <= _MOST_SWAPPED
        if one != another and min(one, another) >= FIRST_ROUTE and is_short:
            swap_tails(instance, linked, cut, other_cut, queue, queued)
    return queued


@bare_kernel
def _routed_twin(linked: LinkedRoutes, place: int, rng: np.random.Generator) -> int:
    """A random one of the place's visits that are in routes, if it has any."""
    chosen, number, count = place, place, 0
    while True:
        if linked.visits[number].route >= FIRST_ROUTE:
            count += 1
            chosen = number if rng.random() * count < 1 else chosen
        number = Signed(linked.twins[number])
        if number == place:
            return chosen


@bare_kernel
def _sort(instance: InstanceArrays, linked: LinkedRoutes, work: _Work, queued: int, rng: np.random.Generator) -> None:
    """At random, by demand, far from the depot first, or close first, as 4 : 4 : 2 : 1; or by the width of windows."""
    queue, keys, draw = work.queue, work.keys, rng.random() * (15 if instance.timed else 11)
    for entry in range(queued):
        number = queue[entry]
        visit, key = linked.visits[number], rng.random()
        if draw >= 11:
            key = (instance.places[visit.place].due - instance.places[visit.place].ready) * (1 + 1e-3 * key)
        elif draw >= 8:
            key = distance(instance.distances, 0, visit.place) * (1 if draw >= 10 else -1)
        elif draw >= 4:
            key = -visit.amount * (1 + 1e-3 * key)
        slot = entry
        while slot and keys[slot - 1] > key:
            keys[slot], queue[slot] = keys[slot - 1], queue[slot - 1]
            slot -= 1
        keys[slot], queue[slot] = key, number


@inlined
def _offer_both_sides(linked: LinkedRoutes, work: _Work, count: int, number: int, most_load: float) -> int:
    """Without a branch, which could not be predicted."""
    visit = linked.visits[number]
    work.positions[count], work.positions[count + 1] = number, visit.before
    return count + 2 * (linked.routes[visit.route].load <= most_load)


@inlined
def _near_positions(instance: InstanceArrays, linked: LinkedRoutes, work: _Work, place: int, most_load: float) -> int:
    """Beside the place's neighbours, and at the ends of the routes that this step has changed."""
    count, neighbours = 0, instance.neighbours[place, :_INSERT_NEIGHBOURS]
    for rank in range(len(neighbours)):
        count = _offer_both_sides(linked, work, count, neighbours[rank], most_load)
    for entry in range(linked.journal[0].routes):
        count = _offer_both_sides(linked, work, count, linked.depots + linked.changed_routes[entry], most_load)
    if instance.split:
        count = _offer_both_sides(linked, work, count, place, most_load)
        for rank in range(-1, len(neighbours)):
            first = place if rank < 0 else Signed(neighbours[rank])
            twin = linked.twins[first]
            while twin != first:
                count, twin = _offer_both_sides(linked, work, count, twin, most_load), linked.twins[twin]
    return count


@bare_kernel
def _all_positions(linked: LinkedRoutes, work: _Work, most_load: float) -> int:
    count = 0
    for number in range(1, linked.depots + linked.totals[0].top):
        work.positions[count] = number
        route = linked.routes[linked.visits[number].route]
        count += (route.load <= most_load) & (route.size > 0)
    return count


@inlined
def _cheapest(
    instance: InstanceArrays,
    linked: LinkedRoutes,
    work: _Work,
    number: int,
    count: int,
    price: float,
    rng: np.random.Generator,
) -> tuple[int, float]:
    """Among the positions, with blinks. `price` is that of each unit that a route has no room for."""
    positions, costs, least = work.positions, work.costs, np.inf
    place, amount = linked.visits[number].place, linked.visits[number].amount
    for entry in range(count):
        excess = overload(instance, linked.routes[linked.visits[positions[entry]].route].load + amount)
        costs[entry] = detour(instance, linked, place, positions[entry]) + price * min(excess, amount)
        least = min(least, costs[entry])
    while least < np.inf:
        entry = 0
        while costs[entry] != least:
            entry += 1
        before = positions[entry]
        if rng.random() >= _BLINK_RATE and (not instance.limited or within_limits(instance, linked, place, before)):
            return Signed(before), least
        least = np.inf
        for entry in range(count):
            costs[entry] = np.inf if positions[entry] == before else costs[entry]
            least = min(least, costs[entry])
    return _NOWHERE, least


@bare_kernel
def _gather(linked: LinkedRoutes, queue: Ints, entry: int, queued: int) -> None:
    """Give a split task's visit what its twins later in the queue hold. They become spare, and leave it."""
    visit = edited(linked, queue[entry])
    for later in range(entry + 1, queued):
        if linked.visits[queue[later]].place == visit.place:
            twin = edited(linked, queue[later])
            visit.amount, twin.amount, twin.route, queue[later] = visit.amount + twin.amount, 0.0, SPARE, 0


@bare_kernel
def _insert_part(instance: InstanceArrays, linked: LinkedRoutes, number: int, before: int) -> int:
    """As much as fits; into a twin, if one is there. Returns the twin that waits with the rest, or 0."""
    visit, origin, rest = edited(linked, number), linked.visits[before], 0
    if overload(instance, linked.routes[origin.route].load + visit.amount):
        rest = divide(linked, number, instance.capacity - linked.routes[origin.route].load)
    for other in (Signed(before), Signed(origin.after)):
        if linked.visits[other].place == visit.place:
            add_load(instance, linked, origin.route, visit.amount)
            edited(linked, other).amount += visit.amount
            visit.amount, visit.route = 0.0, SPARE
            return rest
    insert(instance, linked, number, before)
    return rest


@inlined
def _penalty(instance: InstanceArrays, linked: LinkedRoutes, work: _Work, number: int) -> float:
    """A part of a demand has a part of the penalty."""
    visit = linked.visits[number]
    return float(work.penalties[visit.place] * (1 + visit.amount / instance.capacity * instance.split))


@bare_kernel
def _recreate(
    instance: InstanceArrays, linked: LinkedRoutes, work: _Work, queued: int, limit: float, rng: np.random.Generator
) -> int:
    """Insert the queue's visits. Returns how many still wait, at its start; or -1 if the cost passes `limit`."""
    visits, totals, price, left = linked.visits, linked.totals[0], work.state[0].price, 0
    opens, splitting = (
        rng.random() < _OPENING_RATE and limit < np.inf,
        instance.split * 30 ** rng.random() * instance.unit,
    )
    entry = 0
    while entry < queued:
        number = work.queue[entry]
        if not number:
            entry += 1
            continue
        if instance.split:
            _gather(linked, work.queue, entry, queued)
        place, amount = visits[number].place, visits[number].amount
        least = least_part(instance, linked, number) if instance.split else amount
        room = limit - totals.length - price * totals.overload - _LEAST_DETOUR * instance.unit * (queued - entry - 1)
        if room < -instance.unit:
            return -1
        # In a split delivery, what does not fit is no overload, but needs another visit.
        own_price = splitting / max(amount, instance.slack) if instance.split else price
        excess = 0.0 if instance.split else max(room, 0) / price
        most_load = instance.capacity + instance.slack - least + excess if excess <= amount else 1e300
        is_out = totals.used == len(linked.routes) - FIRST_ROUTE
        before, cost = _NOWHERE, np.inf
        for everywhere in range(0 if opens and not is_out else 1 + is_out):
            if before == _NOWHERE:
                count = (
                    _all_positions(linked, work, most_load)
                    if everywhere
                    else _near_positions(instance, linked, work, place, most_load)
                )
                before, cost = _cheapest(instance, linked, work, number, count, own_price, rng)
        alone = distance(instance.distances, 0, place) + distance(instance.distances, place, 0)
        if not is_out and alone + own_price * overload(instance, amount) < cost:
            before = empty_route(linked)
        opens, rest = False, 0
        if before == _NOWHERE and limit < np.inf and not (instance.timed or instance.limited or instance.split):
            return -1  # An overload shows better than a waiting task how near the routes are to a packing.
        if before == _NOWHERE:
            work.queue[left], left, limit = number, left + 1, limit - _penalty(instance, linked, work, number)
        elif instance.split:
            rest = _insert_part(instance, linked, number, before)
        else:
            insert(instance, linked, number, before)
        if rest:
            work.queue[entry] = rest
        else:
            entry += 1
    return left if totals.length + price * totals.overload <= limit else -1


@bare_kernel
def _keep(instance: InstanceArrays, linked: LinkedRoutes, work: _Work, offered: int, left: int) -> None:
    state, totals = work.state[0], linked.totals[0]
    keep_step(linked)
    state.waiting += left - offered
    for entry in range(left):
        work.waiting[state.waiting - left + entry] = work.queue[entry]
    if totals.overloaded == 0:
        totals.overload = 0.0  # less its rounding
        if state.waiting == 0 and totals.length < state.best - 1e-9 * instance.unit:
            state.best = totals.length
            save_best(linked)


@bare_kernel
def _complete(instance: InstanceArrays, linked: LinkedRoutes, work: _Work, rng: np.random.Generator) -> None:
    """Insert every waiting task that fits."""
    begin_step(linked)
    count = work.state[0].waiting
    for entry in range(count):
        work.queue[entry] = work.waiting[entry]
    _keep(instance, linked, work, count, _recreate(instance, linked, work, count, np.inf, rng))


@bare_kernel
def _anneal(
    instance: InstanceArrays,
    linked: LinkedRoutes,
    work: _Work,
    steps: int,
    temperature: float,
    rng: np.random.Generator,
) -> None:
    state, totals, waiting = work.state[0], linked.totals[0], work.waiting
    for _ in range(steps):
        begin_step(linked)
        limit = totals.length + state.price * totals.overload - temperature * math.log(1 - rng.random())
        state.cursor = state.cursor + 1 if state.cursor + 1 < len(work.seeds) else 0
        seed, offered = work.seeds[state.cursor], min(state.waiting, _MOST_OFFERED)
        for last in range(state.waiting - 1, state.waiting - 1 - offered, -1):
            drawn = _below(last + 1, rng)
            waiting[last], waiting[drawn] = waiting[drawn], waiting[last]
            work.penalties[linked.visits[waiting[last]].place] += _PENALTY_GROWTH * state.first_penalty
            limit += _penalty(instance, linked, work, waiting[last])
        if offered and rng.random() < 0.5:
            seed = linked.visits[waiting[state.waiting - 1]].place
        queued = _ruin(instance, linked, work.queue, seed, rng)
        for entry in range(offered):
            work.queue[queued + entry] = waiting[state.waiting - 1 - entry]
        _sort(instance, linked, work, queued + offered, rng)
        left = _recreate(instance, linked, work, queued + offered, limit, rng)
        if left >= 0 and step_is_feasible(instance, linked):
            _keep(instance, linked, work, offered, left)
        else:
            undo_step(linked)
