"""The evaluation log as Python uses it."""

from typing import NamedTuple

import numpy as np

from ...jit.kernels import kernel
from ...jit.structs import borrow
from ...problems.arrays import Floats, Ints
from ...problems.measures import Trace
from ...problems.space import Space
from .island import INFEASIBLE
from .log import (
    DONE,
    NO_ISLAND,
    RESTARTS_KEPT,
    TOLD,
    Log,
    has_room,
    is_exhausted,
    make_room,
    open_log,
    propose,
    row_of,
    settle,
    tell,
    tell_residuals,
)
from .order import violation
from .outcome import IslandRecord, Outcome

LATEST = 1024  # The evaluations that a log keeps, unless it is asked for more.
NO_IDS = np.empty(0, np.int64)
_MOST_COORDINATES = 2**22  # That it keeps, however many evaluations it is asked for: 64 MB.
_COUNTLESS = 2**62


class Entries(NamedTuple):
    """Copies of the log's columns for some evaluations."""

    ids: Ints
    x: Floats
    points: Floats
    island: Ints
    status: Ints
    values: Floats
    keys: Floats


class Evaluations:
    """Keeps at least the latest `keep` evaluations.

    With `recall`, it keeps all and knows each point again, until the islands start. With `exhaustive` too, it goes
    on doing so, and counts them against the points of an integer box.
    """

    def __init__(
        self,
        space: Space,
        budget: int,
        batch: int = 1,
        keep: int = LATEST,
        recall: bool = False,
        exhaustive: bool = False,
    ) -> None:
        capacity = 1 << (max(min(keep, budget, _MOST_COORDINATES // space.dim), 2) - 1).bit_length()
        combinations = min(space.combinations or 0, _COUNTLESS) if exhaustive else 0
        centre, axes = (
            space.to_box(np.full(space.free_dim, 0.5)),
            (space.table.copy(), space.unit_steps, space.choices.copy()),
        )
        self.choices = space.choices
        self.log, self.address = open_log(budget, batch, axes, centre, capacity, recall, combinations)

    @property
    def spent(self) -> int:
        return _standing(self.address)[0]

    @property
    def best_key(self) -> float:
        return _standing(self.address)[1]

    @property
    def exhausted(self) -> bool:
        """Whether every point of the box has been evaluated."""
        return _flags(self.address)[0]

    @property
    def next_id(self) -> int:
        return _standing(self.address)[3]

    @property
    def committed(self) -> int:
        """What is spent, and what is still pending."""
        return _standing(self.address)[2]

    @property
    def looks_exact(self) -> bool:
        """Whether the engine has seen a point give its cost again."""
        return _flags(self.address)[3]

    @property
    def has_room(self) -> bool:
        return _flags(self.address)[2]

    @property
    def full(self) -> bool:
        """Whether every point of the box is evaluated or pending."""
        return _flags(self.address)[1]

    @property
    def best_residuals(self) -> Floats:
        return _residuals(self.address)[1].copy()

    @property
    def best(self) -> tuple[Floats, Floats]:
        """The best point in the box, and its values."""
        point, values, *_ = _account(self.address)
        return point.copy(), values.copy()

    def propose(self, x: Floats, points: Floats, recall: bool = False) -> Ints:
        """Enter points that no island proposed. `x` may have no columns, if no operator will read them."""
        return _propose(self.address, _writable(x), _writable(points), recall)

    def tell(self, ids: Ints, values: Floats, settled: bool = False, residuals: Floats | None = None) -> None:
        """Give the first of `ids` their values; if `settled`, let all of them count."""
        self.tell_residuals(ids, residuals)
        _tell(self.address, ids, _writable(values), settled, True)

    def tell_residuals(self, ids: Ints, residuals: Floats | None) -> None:
        if residuals is not None and residuals.size:
            _tell_residuals(self.address, ids, _writable(residuals))

    def add(
        self,
        x: Floats,
        points: Floats,
        values: Floats,
        paid: bool = True,
        residuals: Floats | None = None,
        islands: Ints = NO_IDS,
    ) -> None:
        """Enter evaluated points, which are no island's unless `islands` says whose."""
        if residuals is None:
            return _add(self.address, _writable(x), _writable(points), _writable(values), paid, islands)
        ids = self.propose(x, points)
        self.tell_residuals(ids, residuals)
        _tell(self.address, ids, _writable(values), True, paid)

    def pin(self, count: int) -> None:
        """Keep this many settled evaluations below the lowest pending one, for an island that has yet to read them."""
        _pin(self.address, count)

    def amend(self, id: int, x: Floats, point: Floats) -> None:
        """A pending evaluation was made at another point."""
        _, _, held_x, held_points, *_ = _columns(self.address)
        held_x[id % len(held_x)], held_points[id % len(held_x)] = x, point

    def move_box(self, space: Space) -> None:
        """Let the unit cube stand for the box of this space from now on."""
        oldest, count, x, points, *_ = _columns(self.address)
        rows = np.arange(oldest, count) % len(x)
        x[rows] = space.to_unit(points[rows])
        combinations = min(space.combinations or 0, _COUNTLESS)
        _move_box(self.address, space.table.copy(), space.unit_steps, space.to_unit(self.best[0]), combinations)

    def ring(self) -> tuple[int, Entries]:
        """The oldest id, and the log's own columns but for `ids` and `x`. An id modulo their length is its row."""
        oldest, _, _, *columns = _columns(self.address)
        return oldest, Entries._make([NO_IDS, np.empty((0, 0)), *columns])

    def latest(self, count: int) -> Entries:
        oldest, end, *_ = _columns(self.address)
        return self.entries(np.arange(max(oldest, end - count), end))

    def islands(self, ids: Ints) -> Ints:
        return _islands(self.address, ids)

    def residuals(self, ids: Ints) -> Floats:
        held = _residuals(self.address)[0]
        return held[ids % len(held)]

    def record(self, texts: tuple[str, ...], source: "Evaluations", found: Outcome, batch: Ints) -> IslandRecord:
        """For an outcome of this log with the `batch`, or of another `source` that holds the same points."""
        improvers, (_, spent, tallies, restarts) = _record(source.address)[0].copy(), _record(self.address)
        settled, rows = self.spent, np.concatenate([tallies, spent]).reshape(-1, len(spent))
        if found.evaluations > settled:
            latest = self.entries(batch)
            told = latest.island[latest.status == TOLD]
            np.add.at(rows[-1], told, 1)
            improvers = np.append(improvers, told[found.trace.evaluations[len(improvers) :] - settled - 1])
        if len(rows) > 1 and rows[-2].sum() == found.evaluations:
            rows = rows[:-1]
        counts = restarts.reshape(-1, RESTARTS_KEPT)[: len(texts)]
        spent_by_island = rows[:, [*range(len(texts)), NO_ISLAND]]
        return IslandRecord(improvers, spent_by_island, tuple(own[own > 0] for own in counts), texts)

    def entries(self, ids: Ints | None = None) -> Entries:
        """By default all that are kept, oldest first."""
        oldest, count, *columns = _columns(self.address)
        ids = np.arange(oldest, count) if ids is None else ids
        rows = ids % len(columns[0])
        return Entries._make([ids, *(column[rows] for column in columns)])

    def outcome(self, first_keys: Floats, batch: Ints = NO_IDS) -> Outcome:
        """What was found, with those of the `batch` that are told and not settled. `first_keys` give the start cost."""
        point, values, counts, costs = _account(self.address)
        spent, best_key, *_ = _standing(self.address)
        if len(batch):
            latest = self.entries(batch)
            told = np.flatnonzero(latest.status == TOLD)
            keys = np.minimum.accumulate(np.append(best_key, latest.keys[told]))
            for place in np.flatnonzero(keys[1:] < keys[:-1]):
                point, values, best_key = latest.points[told[place]], latest.values[told[place]], keys[1 + place]
                if best_key < INFEASIBLE:
                    counts, costs = np.append(counts, spent + 1 + place), np.append(costs, values[0])
            spent += len(told)
        if best_key == np.inf and len(tried := (kept := self.entries()).points[kept.status >= TOLD]):
            point = tried[0]
        feasible = np.sort(np.append(first_keys[first_keys < INFEASIBLE], np.inf))
        return Outcome(
            x=point.copy(),
            cost=float(values[0]),
            violation=violation(values[None], 0) if np.isfinite(values[0]) else 0.0,
            evaluations=spent,
            trace=Trace(counts.copy(), costs.copy()),
            start_cost=float(feasible[0]),
            sample_median=float(feasible[(len(feasible) - 1) // 2]),
        )

    def typical(self) -> tuple[Floats, Floats]:
        """The point of median rank among the latest that succeeded, or else the best; and its values."""
        kept = self.latest(LATEST)
        if not (kept.status == DONE).any():
            return self.best
        row = np.argsort(kept.keys)[np.count_nonzero(kept.status == DONE) // 2]
        return kept.points[row], kept.values[row]


def _writable(array: Floats) -> Floats:
    """Any other kind of array would compile a kernel again."""
    return np.array(array, float, order="C")


@kernel
def _standing(address: int) -> tuple[int, float, int, int]:
    log = borrow(address, Log)
    return log.shared.evaluations, log.shared.best_cost, log.shared.evaluations + log.unsettled, log.count


@kernel
def _flags(address: int) -> tuple[bool, bool, bool, bool]:
    log = borrow(address, Log)
    exact = log.shared.noise_known and not log.shared.noisy
    return is_exhausted(log), 0 < log.combinations <= log.distinct, has_room(log), exact


@kernel
def _account(address: int) -> tuple[Floats, Floats, Ints, Floats]:
    log = borrow(address, Log)
    count = log.trace_count
    return log.best_point, log.shared.best_values, log.trace_evaluations[:count], log.trace_costs[:count]


@kernel
def _columns(address: int) -> tuple[int, int, Floats, Floats, Ints, Ints, Floats, Floats]:
    log = borrow(address, Log)
    return log.oldest, log.count, log.x, log.points, log.island, log.status, log.values, log.keys


@kernel
def _propose(address: int, x: Floats, points: Floats, recall: bool) -> Ints:
    log, ids = borrow(address, Log), np.empty(len(points), np.int64)
    make_room(log, len(ids))
    propose(log, x, points, NO_ISLAND, recall, ids)
    return ids


@kernel
def _tell(address: int, ids: Ints, values: Floats, settled: bool, paid: bool) -> None:
    log = borrow(address, Log)
    for place in range(len(values)):
        tell(log, ids[place], values[place : place + 1])
    if settled:
        settle(log, ids, paid)


@kernel
def _add(address: int, x: Floats, points: Floats, values: Floats, paid: bool, islands: Ints) -> None:
    log, ids = borrow(address, Log), _propose(address, x, points, False)
    for place in range(len(islands)):
        log.island[row_of(log, ids[place])] = islands[place]
    _tell(address, ids, values, True, paid)


@kernel
def _tell_residuals(address: int, ids: Ints, residuals: Floats) -> None:
    tell_residuals(borrow(address, Log), ids, residuals)


@kernel
def _residuals(address: int) -> tuple[Floats, Floats]:
    log = borrow(address, Log)
    return log.residuals, log.best_residuals


@kernel
def _pin(address: int, count: int) -> None:
    log = borrow(address, Log)
    log.pinned = max(log.settled_below - count, log.oldest)


@kernel
def _move_box(address: int, table: Floats, integer_steps: Floats, best_x: Floats, combinations: int) -> None:
    log = borrow(address, Log)
    shared, log.combinations, log.optima_count = log.shared, combinations if log.combinations else 0, 0
    shared.space, shared.integer_steps, shared.best_x, shared.best_frame = (
        table,
        integer_steps,
        best_x,
        np.empty((0, 0)),
    )


@kernel
def _islands(address: int, ids: Ints) -> Ints:
    log, islands = borrow(address, Log), np.empty(len(ids), np.int64)
    for place in range(len(ids)):
        islands[place] = log.island[row_of(log, ids[place])]
    return islands


@kernel
def _record(address: int) -> tuple[Ints, Ints, Ints, Ints]:
    log = borrow(address, Log)
    return (
        log.trace_islands[: log.trace_count],
        log.spent,
        log.tallies[: log.tally_count * len(log.spent)],
        log.restarts,
    )
