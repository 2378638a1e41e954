"""Iterated local search on a tour: Lin-Kernighan and Or-opt moves, from local double-bridge kicks.

Every move is a series of reversals, which a journal can take back. Lin and Kernighan (1973); Or (1976); Martin, Otto
and Felten (1991).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...jit.kernels import bare_kernel, inlined
from ...jit.structs import Record, Table
from ..arrays import Flags, Floats, Ints
from .instance_arrays import Distances, Signed, distance, distances_of
from .neighbours import tour_neighbours
from .problem import Routing, steps_per_construction

_BREADTHS = (5, 3)  # how many alternatives the first two reversals of a chain try
_MAX_DEPTH = 30
_LONGEST_KICKED = 50  # cities in each of a kick's three pieces
_JOURNAL_ROOM = 20_000
_RUINS_PER_KICK = 40  # that take as long
_TEMPERATURE = 0.3  # at first, in distances between neighbours


class _State(Record):
    length: float
    best: float
    direction: int  # 1, or -1 if the tour runs backwards through `order`
    reversals: int  # in the journal
    queued: int


class _Tour(NamedTuple):
    """Cities have their tasks' numbers."""

    distances: Distances
    neighbours: NDArray[np.uint32]
    least_gain: float  # less than this may be rounding
    order: Ints
    position: Ints
    state: Table[_State]  # one row
    journal: Ints  # (reversals, 2): the ends of the paths that were reversed
    queue: Ints  # the cities from which a move may begin
    is_queued: Flags
    joined: Ints  # for each city, the one to which the present chain has joined it
    best_order: Ints


class TourSearch:
    """A step is a kick and the descent after it."""

    longest_stretch = 128

    def __init__(self, problem: Routing, rng: np.random.Generator) -> None:
        self._problem, self._rng = problem, rng
        self.steps_per_construction = steps_per_construction(problem.dim) // _RUINS_PER_KICK + 1
        self._distances = distances_of(problem)
        neighbours, self._unit = tour_neighbours(problem)
        self._neighbours = neighbours.astype(np.uint32)

    def begin(self, places: Ints, amounts: Floats) -> None:
        order, size = places[places > 0], self._problem.dim + 1
        position, state = np.zeros(size, np.int64), np.zeros(1, _State.dtype)
        position[order] = np.arange(len(order))
        state["length"] = state["best"] = self._problem.distances[order, np.roll(order, -1)].sum()
        state["direction"], state["queued"] = 1, len(order)
        lists = np.zeros((_JOURNAL_ROOM, 2), np.int64), order.copy(), np.ones(size, bool), np.zeros(size, np.int64)
        fixed = self._distances, self._neighbours, 1e-9 * self._unit
        self._tour = _Tour(*fixed, order, position, state, *lists, order.copy())  # type: ignore[arg-type]
        self._state = state[0]

    def advance(self, steps: int, progress: float) -> None:
        temperature = self._unit * _TEMPERATURE * (1 - progress)
        _iterate(self._tour, steps, temperature, self._rng)

    @property
    def best_cost(self) -> float:
        return float(self._state["best"])

    def best(self) -> dict[str, Any]:
        order = self._tour.best_order
        return {"routes": [np.roll(order, -order.argmin()).tolist()]}


@inlined
def _beside(tour: _Tour, city: int, side: int) -> int:
    """The next city for a `side` of 1, and the one before for -1."""
    index, size = tour.position[city] + side * tour.state[0].direction, len(tour.order)
    return int(tour.order[index - size * (index == size)])


@inlined
def _ahead(tour: _Tour, origin: int, city: int, side: int) -> int:
    """How many steps to that side lead from `origin` to `city`."""
    steps = (tour.position[city] - tour.position[origin]) * side * tour.state[0].direction
    return int(steps + len(tour.order) * (steps < 0))


@inlined
def _leg(tour: _Tour, origin: int, target: int) -> float:
    return distance(tour.distances, origin, target)


@bare_kernel
def _turn(tour: _Tour, first: int, last: int) -> None:
    """Reverse the path from `first` forwards to `last`; or, if that is shorter, the rest and the tour's direction."""
    order, position, state, size = tour.order, tour.position, tour.state[0], len(tour.order)
    count = _ahead(tour, first, last, 1) + 1
    low, high = (position[first], position[last]) if state.direction > 0 else (position[last], position[first])
    if 2 * count > size:
        low, high, count, state.direction = high + 1, low - 1, size - count, -state.direction
    for _ in range(count // 2):
        low, high = low - size * (low == size), high + size * (high < 0)
        one, another = order[low], order[high]
        order[low], order[high], position[one], position[another] = another, one, high, low
        low, high = low + 1, high - 1


@inlined
def _reverse(tour: _Tour, first: int, last: int, side: int) -> None:
    """The path that leads from `first` to `last` on that side."""
    state = tour.state[0]
    first, last = (first, last) if side > 0 else (last, first)
    _turn(tour, first, last)
    tour.journal[state.reversals, 0], tour.journal[state.reversals, 1] = first, last
    state.reversals += 1


@bare_kernel
def _take_back(tour: _Tour, kept: int) -> None:
    state = tour.state[0]
    while state.reversals > kept:
        state.reversals -= 1
        _turn(tour, tour.journal[state.reversals, 1], tour.journal[state.reversals, 0])


@bare_kernel
def _wake(tour: _Tour, since: int) -> None:
    """Queue the cities at the ends of the journal's last paths, and those beside them."""
    state = tour.state[0]
    for entry in range(2 * since, 2 * state.reversals):
        end = tour.journal[entry // 2, entry % 2]
        for city in (end, _beside(tour, end, 1), _beside(tour, end, -1)):
            if not tour.is_queued[city]:
                tour.queue[state.queued], tour.is_queued[city] = city, True
                state.queued += 1


@bare_kernel
def _next_link(tour: _Tour, t1: int, side: int, gain: float, below: float) -> tuple[int, float]:
    """The best t3 to join t1's successor t2 to, by the gain once (t4, t3) is cut, among gains under `below`."""
    t2, best, most = _beside(tour, t1, side), 0, -np.inf
    for rank in range(tour.neighbours.shape[1]):
        t3 = Signed(tour.neighbours[t2, rank])
        left = gain - _leg(tour, t2, t3)
        if left <= tour.least_gain:
            break
        t4 = _beside(tour, t3, -side)
        left += _leg(tour, t4, t3)
        if most < left < below and t3 != t1 and t4 != t2 and tour.joined[t3] != t4 and tour.joined[t4] != t3:
            best, most = t3, left
    return best, most


@inlined
def _link(tour: _Tour, t1: int, t3: int, side: int) -> int:
    """Returns t2."""
    t2 = _beside(tour, t1, side)
    _reverse(tour, t2, _beside(tour, t3, -side), side)
    tour.joined[t2] = t3
    return t2


@bare_kernel
def _lin_kernighan(tour: _Tour, t1: int, side: int) -> float:
    """A chain of 2-opt moves that each cut the edge at t1, kept up to its best link. Returns the gain."""
    state, opening = tour.state[0], _leg(tour, t1, _beside(tour, t1, side))
    start, first_gain = state.reversals, np.inf
    best, kept = tour.least_gain, start
    for _ in range(_BREADTHS[0]):
        t3, first_gain = _next_link(tour, t1, side, opening, first_gain)
        if not t3:
            break
        _link(tour, t1, t3, side)
        if first_gain - _leg(tour, t1, _beside(tour, t1, side)) > best:
            best, kept = first_gain - _leg(tour, t1, _beside(tour, t1, side)), state.reversals
        second_gain = np.inf
        for _ in range(_BREADTHS[1]):
            t3, second_gain = _next_link(tour, t1, side, first_gain, second_gain)
            if not t3:
                break
            gain = second_gain
            while t3 and state.reversals < start + _MAX_DEPTH:
                _link(tour, t1, t3, side)
                if gain - _leg(tour, t1, _beside(tour, t1, side)) > best:
                    best, kept = gain - _leg(tour, t1, _beside(tour, t1, side)), state.reversals
                t3, gain = _next_link(tour, t1, side, gain, np.inf)
            if kept > start:
                break
            _unlink(tour, start + 1, start + 1)
        _unlink(tour, start, kept)
        if kept > start:
            return best
    return 0.0


@bare_kernel
def _unlink(tour: _Tour, since: int, kept: int) -> None:
    for entry in range(since, tour.state[0].reversals):
        tour.joined[tour.journal[entry, 0]] = tour.joined[tour.journal[entry, 1]] = 0
    _take_back(tour, kept)


@bare_kernel
def _or_opt(tour: _Tour, a: int, side: int) -> float:
    """Move the piece after `a`, of any length, further on without turning it: a b..c d..e f becomes a d..e b..c f.

    No chain of 2-opt moves finds this, and it is the only move of three edges that suits one-way distances.
    """
    b = _beside(tour, a, side)
    for rank in range(tour.neighbours.shape[1]):
        d = Signed(tour.neighbours[a, rank])
        first_gain = _leg(tour, a, b) - _leg(tour, a, d)
        if first_gain <= tour.least_gain:
            break
        c = _beside(tour, d, -side)
        for second_rank in range(tour.neighbours.shape[1]):
            f = Signed(tour.neighbours[c, second_rank])
            gain = first_gain + _leg(tour, c, d) - _leg(tour, c, f)
            if gain <= tour.least_gain:
                break
            e = _beside(tour, f, -side)
            gain += _leg(tour, e, f) - _leg(tour, e, b)
            if gain > tour.least_gain and _ahead(tour, b, f, side) > _ahead(tour, b, d, side):
                _reverse(tour, b, c, side)
                _reverse(tour, d, e, side)
                _reverse(tour, c, d, side)
                return gain
    return 0.0


@bare_kernel
def _descend(tour: _Tour, tries: int) -> None:
    """From queued cities, while the journal has room."""
    state = tour.state[0]
    while state.queued and tries and state.reversals < len(tour.journal) - _MAX_DEPTH:
        state.queued, tries = state.queued - 1, tries - 1
        city, since = tour.queue[state.queued], state.reversals
        tour.is_queued[city] = False
        for side in (1, -1):
            gain = _or_opt(tour, city, side) if side > 0 or tour.distances.symmetric else 0.0
            if not gain and tour.distances.symmetric:
                gain = _lin_kernighan(tour, city, side)
            if gain:
                state.length -= gain
                _wake(tour, since)
                break


@bare_kernel
def _kick(tour: _Tour, rng: np.random.Generator) -> None:
    """Put three successive pieces in the opposite order: a b..c d..e f..g h becomes a f..g d..e b..c h."""
    size, direction = len(tour.order), tour.state[0].direction
    longest, index = min(_LONGEST_KICKED, (size - 1) // 3), int(rng.random() * size)
    a = tour.order[index]
    c = tour.order[(tour.position[a] + direction * (1 + int(rng.random() * longest))) % size]
    e = tour.order[(tour.position[c] + direction * (1 + int(rng.random() * longest))) % size]
    g = tour.order[(tour.position[e] + direction * (1 + int(rng.random() * longest))) % size]
    b, d, f, h = _beside(tour, a, 1), _beside(tour, c, 1), _beside(tour, e, 1), _beside(tour, g, 1)
    tour.state[0].length += _leg(tour, a, f) + _leg(tour, g, d) + _leg(tour, e, b) + _leg(tour, c, h)
    tour.state[0].length -= _leg(tour, a, b) + _leg(tour, c, d) + _leg(tour, e, f) + _leg(tour, g, h)
    for first, last in ((b, c), (d, e), (f, g), (c, f)):
        _reverse(tour, first, last, 1)
    _wake(tour, 0)


@bare_kernel
def _iterate(tour: _Tour, steps: int, temperature: float, rng: np.random.Generator) -> None:
    """Until the first descent has ended, a step continues it."""
    state, size = tour.state[0], len(tour.order)
    for _ in range(steps):
        state.reversals, before = 0, state.length
        if state.queued or size < 4:
            _descend(tour, 50)
        else:
            _kick(tour, rng)
            _descend(tour, -1)
            if state.length > before - temperature * np.log(1 - rng.random()):
                _take_back(tour, 0)
                state.length = before
        if state.length < state.best - tour.least_gain:
            state.best = state.length
            for index in range(size):
                tour.best_order[index] = tour.order[index if state.direction > 0 else size - 1 - index]
