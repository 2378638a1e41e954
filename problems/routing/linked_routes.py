"""Routes as rings of visits, with a journal: a step is undone, or saved as the best, in the time that it took.

Visit `t` is task `t`'s first. With split deliveries a task has more, in a ring of `twins`. Each route has one visit
of its own to the depot, which closes its ring.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...jit.kernels import bare_kernel, inlined
from ...jit.structs import Record, Table
from ..arrays import Floats, Ints
from .instance_arrays import Index, InstanceArrays, distance, distance_into, travel_time
from .problem import SPLIT_DELIVERY, Routing

# Visits in no route are in one of these two, which have no room. A spare one stands for no demand.
WAITING, SPARE, FIRST_ROUTE = 0, 1, 2
_EXTRA_PARTS = 3  # that a demand may be split into, beyond the fewest
_SMALLEST_PART = 1e-6  # of the capacity


class Visit(Record):
    before: Index
    after: Index
    route: Index
    place: Index
    leg: float  # the distance to the next visit
    amount: float
    leave: float  # the earliest end of its service
    latest: float  # the latest arrival that keeps the rest of the route in time
    step: int  # when it last went into the journal
    unsaved: int  # whether it is among those that differ from the best solution


class Route(Record):
    load: float
    length: float
    busy: float  # travel and service
    size: int
    step: int


class Totals(Record):
    length: float
    overload: float
    overloaded: int  # routes
    used: int  # routes that have tasks
    top: int  # no route from here on has ever had any


class Journal(Record):
    step: int
    visits: int  # this and the next two count the entries of lists
    routes: int
    unsaved: int


class LinkedRoutes(NamedTuple):
    visits: Table[Visit]
    routes: Table[Route]
    totals: Table[Totals]  # now, and before this step
    twins: NDArray[np.uint32]
    depots: int  # plus a route's number, its visit to the depot
    journal: Table[Journal]  # one row
    old_visits: Table[Visit]
    old_routes: Table[Route]
    changed_visits: NDArray[np.uint32]
    changed_routes: NDArray[np.uint32]
    unsaved: NDArray[np.uint32]
    best: Table[Visit]


def empty_routes(problem: Routing, instance: InstanceArrays) -> LinkedRoutes:
    """With every task waiting."""
    demand, tasks = problem.data["demand"], np.arange(problem.dim + 1)
    loads = np.ceil(demand / problem.data["capacity"]).astype(int)
    extra = (loads - 1 + _EXTRA_PARTS) * (demand > 0) * (problem.rules == SPLIT_DELIVERY)
    places = np.append(tasks, np.repeat(tasks, extra))
    twins = np.arange(len(places), dtype=np.uint32)
    for visit in range(len(tasks), len(places)):
        twins[visit], twins[places[visit]] = twins[places[visit]], visit
    count = FIRST_ROUTE + int(min(problem.data["vehicles"], len(places) - 1))
    visits, routes = np.zeros(len(places) + count, Visit.dtype), np.zeros(count, Route.dtype)
    visits["before"] = visits["after"] = np.arange(len(visits))
    visits["place"][: len(places)], visits["amount"][tasks] = places, demand
    visits["route"][len(tasks) :] = np.append(np.full(extra.sum(), SPARE), np.arange(count))
    visits["route"][0] = SPARE
    visits["leave"], visits["latest"] = instance.places[0]["ready"], instance.places[0]["due"]  # type: ignore[index]
    routes["load"][:FIRST_ROUTE] = np.finfo(float).max / 4
    totals, journal = np.zeros(2, Totals.dtype), np.zeros(1, Journal.dtype)
    totals["top"] = FIRST_ROUTE
    lists = (np.zeros(len(table), np.uint32) for table in (visits, routes, visits))
    return LinkedRoutes(
        visits, routes, totals, twins, len(places), journal, visits.copy(), routes.copy(), *lists, visits.copy()
    )  # type: ignore[call-arg]


def best_routes(linked: LinkedRoutes) -> tuple[list[list[int]], list[list[float]]]:
    """The tasks and the amounts of the solution that was last saved."""
    after, places, amounts = (np.asarray(linked.best)[name].tolist() for name in ("after", "place", "amount"))
    rings = []
    for depot in range(linked.depots + FIRST_ROUTE, len(after)):
        ring = [after[depot]]
        while ring[-1] != depot:
            ring.append(after[ring[-1]])
        rings += [ring[:-1]] if len(ring) > 1 else []
    return [[places[visit] for visit in ring] for ring in rings], [[amounts[visit] for visit in ring] for ring in rings]


@inlined
def begin_step(linked: LinkedRoutes) -> None:
    journal = linked.journal[0]
    journal.step, journal.visits, journal.routes = journal.step + 1, 0, 0
    linked.totals[1] = linked.totals[0]  # type: ignore[index]


@inlined
def edited(linked: LinkedRoutes, number: int) -> Visit:
    """The visit, ready to be changed."""
    visit, journal = linked.visits[number], linked.journal[0]
    if visit.step != journal.step:
        linked.old_visits[journal.visits], linked.changed_visits[journal.visits] = visit, number  # type: ignore[index]
        visit.step, journal.visits = journal.step, journal.visits + 1
    return visit


@inlined
def add_load(instance: InstanceArrays, linked: LinkedRoutes, number: int, amount: float) -> Route:
    """Returns the route, ready for other changes."""
    route, journal = linked.routes[number], linked.journal[0]
    if route.step != journal.step:
        linked.old_routes[journal.routes], linked.changed_routes[journal.routes] = route, number  # type: ignore[index]
        route.step, journal.routes = journal.step, journal.routes + 1
    totals, before, after = linked.totals[0], overload(instance, route.load), overload(instance, route.load + amount)
    totals.overload, totals.overloaded = (
        totals.overload + after - before,
        totals.overloaded + int(after > 0) - int(before > 0),
    )
    route.load += amount
    return route


@inlined
def overload(instance: InstanceArrays, load: float) -> float:
    return max(load - (instance.capacity + instance.slack), 0.0)


@bare_kernel
def undo_step(linked: LinkedRoutes) -> None:
    journal = linked.journal[0]
    for entry in range(journal.visits):
        linked.visits[linked.changed_visits[entry]] = linked.old_visits[entry]  # type: ignore[index]
    for entry in range(journal.routes):
        linked.routes[linked.changed_routes[entry]] = linked.old_routes[entry]  # type: ignore[index]
    linked.totals[0] = linked.totals[1]  # type: ignore[index]


@bare_kernel
def keep_step(linked: LinkedRoutes) -> None:
    journal = linked.journal[0]
    for entry in range(journal.visits):
        number = linked.changed_visits[entry]
        linked.unsaved[journal.unsaved] = number  # The first visit never changes, so there is room.
        journal.unsaved += 1 - linked.visits[number].unsaved
        linked.visits[number].unsaved = 1


@bare_kernel
def save_best(linked: LinkedRoutes) -> None:
    journal = linked.journal[0]
    for entry in range(journal.unsaved):
        number = linked.unsaved[entry]
        linked.visits[number].unsaved = 0
        linked.best[number] = linked.visits[number]  # type: ignore[index]
    journal.unsaved = 0


@inlined
def _join(instance: InstanceArrays, linked: LinkedRoutes, route: Route, first: int, second: int) -> None:
    """Replace the leg that leaves `first`."""
    origin, target = edited(linked, first), edited(linked, second)
    leg = distance(instance.distances, origin.place, target.place)
    if instance.limited:
        route.busy += travel_time(instance, origin.place, target.place, leg) - _leg_time(instance, linked, origin)
    route.length += leg - origin.leg
    linked.totals[0].length += leg - origin.leg
    origin.after, origin.leg, target.before = second, leg, first


@inlined
def _leg_time(instance: InstanceArrays, linked: LinkedRoutes, origin: Visit) -> float:
    return travel_time(instance, origin.place, linked.visits[origin.after].place, origin.leg)


@bare_kernel
def remove_string(
    instance: InstanceArrays, linked: LinkedRoutes, first: int, count: int, queue: Ints, queued: int
) -> int:
    """Take out `count` successive visits, and put them into the `queue` from `queued` on. Returns the next visit."""
    before, route_number, number = linked.visits[first].before, linked.visits[first].route, first
    amount = length = busy = 0.0
    for entry in range(queued, queued + count):
        visit = edited(linked, number)
        amount, length = amount + visit.amount, length + visit.leg
        if instance.limited:
            busy += instance.places[visit.place].service + _leg_time(instance, linked, visit)
        queue[entry], following = number, visit.after
        visit.route, visit.after, visit.leg = WAITING, number, 0.0
        number = following
    route, totals = add_load(instance, linked, route_number, -amount), linked.totals[0]
    route.size, route.length, route.busy = route.size - count, route.length - length, route.busy - busy
    totals.length, totals.used = totals.length - length, totals.used - (route.size == 0)
    _join(instance, linked, route, before, number)
    if instance.timed:
        _retime(instance, linked, before, number)
    return number


@bare_kernel
def insert(instance: InstanceArrays, linked: LinkedRoutes, number: int, before: int) -> None:
    """Put a waiting visit after `before`."""
    visit, after, totals = edited(linked, number), linked.visits[before].after, linked.totals[0]
    visit.route, visit.leave, visit.latest = linked.visits[before].route, -1.0, -1.0
    route = add_load(instance, linked, visit.route, visit.amount)
    totals.used, totals.top = totals.used + (route.size == 0), max(totals.top, visit.route + 1)
    route.size, route.busy = route.size + 1, route.busy + instance.places[visit.place].service
    _join(instance, linked, route, before, number)
    _join(instance, linked, route, number, after)
    if instance.timed:
        _retime(instance, linked, before, after)


@bare_kernel
def swap_tails(
    instance: InstanceArrays, linked: LinkedRoutes, one: int, another: int, scratch: Ints, free: int
) -> None:
    """Exchange what follows two visits in different routes, unless that is late. `scratch` is used from `free` on."""
    visits, end = linked.visits, free
    for head, tail in ((visits[one], visits[visits[another].after]), (visits[another], visits[visits[one].after])):
        apart = distance(instance.distances, head.place, tail.place)
        if instance.timed and head.leave + travel_time(instance, head.place, tail.place, apart) > tail.latest:
            return
    middle = end
    for cut in (one, another):
        middle, count, number = end, 0, visits[cut].after
        while number < linked.depots:
            count, number = count + 1, visits[number].after
        if count:
            remove_string(instance, linked, visits[cut].after, count, scratch, end)
        end += count
    for entry in range(free, end):
        before = one if entry == middle else another if entry == free else scratch[entry - 1]
        insert(instance, linked, scratch[entry], before)


@bare_kernel
def _retime(instance: InstanceArrays, linked: LinkedRoutes, first: int, last: int) -> None:
    """After a change between two visits: forwards from one and backwards from the other, until times stay the same."""
    visits = linked.visits
    visit = visits[first]
    while visit.after < linked.depots:
        place = instance.places[visits[visit.after].place]
        leave = max(visit.leave + _leg_time(instance, linked, visit), place.ready) + place.service
        if leave == visits[visit.after].leave:
            break
        visit = edited(linked, visit.after)
        visit.leave = leave
    visit = visits[last]
    while visit.before < linked.depots:
        earlier = visits[visit.before]
        place = instance.places[earlier.place]
        latest = min(visit.latest - _leg_time(instance, linked, earlier) - place.service, place.due)
        if latest == earlier.latest:
            break
        visit = edited(linked, visit.before)
        visit.latest = latest


@inlined
def detour(instance: InstanceArrays, linked: LinkedRoutes, place: int, before: int) -> float:
    """The distance that serving `place` after the visit `before` adds; infinite if that breaks a time window."""
    origin = linked.visits[before]
    target = linked.visits[origin.after]
    there = distance_into(instance.distances, origin.place, place)
    onward = distance(instance.distances, place, target.place)
    added = there + onward - origin.leg
    if not instance.timed:
        return added
    own = instance.places[place]
    begin = max(origin.leave + travel_time(instance, origin.place, place, there), own.ready)
    latest = min(target.latest - travel_time(instance, place, target.place, onward) - own.service, own.due)
    return added + (np.inf if begin > latest else 0.0)


@bare_kernel
def within_limits(instance: InstanceArrays, linked: LinkedRoutes, place: int, before: int) -> bool:
    """Whether the route's distance and duration allow `place` after the visit `before`."""
    origin = linked.visits[before]
    route, target = linked.routes[origin.route], linked.visits[origin.after].place
    there, onward = distance(instance.distances, origin.place, place), distance(instance.distances, place, target)
    travel = travel_time(instance, origin.place, place, there) + travel_time(instance, place, target, onward)
    busy = route.busy + travel + instance.places[place].service - _leg_time(instance, linked, origin)
    if route.length + there + onward - origin.leg > instance.max_distance or busy > instance.max_duration:
        return False
    may_wait = instance.timed and instance.max_duration < np.inf
    return not may_wait or _is_in_time(instance, linked, origin.route, place, before)


@bare_kernel
def _is_in_time(instance: InstanceArrays, linked: LinkedRoutes, route: int, extra: int, before: int) -> bool:
    """Whether it keeps its windows and its shift, with the place `extra` after the visit `before`, if there is one."""
    depot, day = linked.depots + route, instance.places[0]
    number, origin, time, busy, last_departure = depot, 0, day.ready, 0.0, day.due
    while True:
        if number == before:
            target, before = extra, -1
        else:
            number = linked.visits[number].after
            target = linked.visits[number].place
        place = instance.places[target]
        travel = travel_time(instance, origin, target, distance(instance.distances, origin, target))
        time, busy = max(time + travel, place.ready), busy + travel
        last_departure = min(last_departure, place.due - busy)
        if time > place.due:
            return False
        if target == 0:
            return max(busy, time - last_departure) <= instance.max_duration
        origin, time, busy = target, time + place.service, busy + place.service


@bare_kernel
def step_is_feasible(instance: InstanceArrays, linked: LinkedRoutes) -> bool:
    """Where a detour is a short cut, as rounding and roads allow, a removal can make a route too long or late."""
    for entry in range(linked.journal[0].routes * (instance.timed or instance.limited)):
        route = linked.changed_routes[entry]
        if linked.routes[route].length > instance.max_distance or not _is_in_time(instance, linked, route, 0, -1):
            return False
    return True


@inlined
def empty_route(linked: LinkedRoutes) -> int:
    """The depot's visit in a route without tasks; -1 if the whole fleet is out."""
    totals = linked.totals[0]
    route = totals.top if totals.used == totals.top - FIRST_ROUTE else FIRST_ROUTE
    while route < len(linked.routes) and linked.routes[route].size:
        route += 1
    return linked.depots + route if route < len(linked.routes) else -1


@bare_kernel
def load_routes(instance: InstanceArrays, linked: LinkedRoutes, places: Ints, amounts: Floats) -> None:
    """Into empty routes, from places with a 0 after each route. What does not fit keeps waiting."""
    begin_step(linked)
    before = empty_route(linked)
    for entry in range(len(places)):
        place = places[entry]
        if place == 0:
            before = empty_route(linked)
        elif (
            before >= 0
            and detour(instance, linked, place, before) < np.inf
            and within_limits(instance, linked, place, before)
        ):
            number = place
            while linked.visits[number].route != WAITING:
                number = linked.twins[number]
            if instance.split and amounts[entry] < linked.visits[number].amount - instance.slack:
                if amounts[entry] < least_part(instance, linked, number):
                    continue
                divide(linked, number, amounts[entry])
            insert(instance, linked, number, before)
            before = number
    keep_step(linked)


@bare_kernel
def least_part(instance: InstanceArrays, linked: LinkedRoutes, number: int) -> float:
    """What a waiting visit must deliver, so that its spare twins can take the rest."""
    amount, twin = linked.visits[number].amount, linked.twins[number]
    rest = amount
    while twin != number:
        rest, twin = rest - instance.capacity * (linked.visits[twin].route == SPARE), linked.twins[twin]
    return min(amount, max(rest, _SMALLEST_PART * instance.capacity))


@bare_kernel
def divide(linked: LinkedRoutes, number: int, amount: float) -> int:
    """Leave the visit `amount`, and give the rest to a spare twin, which then waits and is returned."""
    twin = linked.twins[number]
    while linked.visits[twin].route != SPARE:
        twin = linked.twins[twin]
    visit, rest = edited(linked, number), edited(linked, twin)
    rest.route, rest.amount, visit.amount = WAITING, visit.amount - amount, amount
    return int(twin)
