"""The evaluation log as Python uses it."""

from typing import NamedTuple

import numpy as np

from ...jit.kernels import kernel
from ...jit.structs import borrow
from ...problems.arrays import Floats, Ints
from ...problems.measures import Trace
from ...problems.space import Space
from .island import INFEASIBLE
from .log import DONE, NO_ISLAND, TOLD, Log, is_exhausted, make_room, open_log, propose, settle, tell
from .order import violation
from .outcome import Outcome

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
        centre, steps = space.to_box(np.full(space.free_dim, 0.5)), np.array(space.unit_steps, float)
        self.log, self.address = open_log(budget, batch, steps, centre, capacity, recall, combinations)

    @property
    def spent(self) -> int:
        return _standing(self.address)[0]

    @property
    def best_key(self) -> float:
        return _standing(self.address)[1]

    @property
    def exhausted(self) -> bool:
        """Whether every point of the box has been evaluated."""
        return _standing(self.address)[2]

    @property
    def next_id(self) -> int:
        return _standing(self.address)[3]

    @property
    def best(self) -> tuple[Floats, Floats]:
        """The best point in the box, and its values."""
        point, values, *_ = _account(self.address)
        return point.copy(), values.copy()

    def propose(self, x: Floats, points: Floats, recall: bool = False) -> Ints:
        """Enter points that no island proposed. `x` may have no columns, if no operator will read them."""
        return _propose(self.address, _writable(x), _writable(points), recall)

    def tell(self, ids: Ints, values: Floats, settled: bool = False) -> None:
        """Give the first of `ids` their values; if `settled`, let all of them count."""
        _tell(self.address, ids, _writable(values), settled, True)

    def add(self, x: Floats, points: Floats, values: Floats, paid: bool = True) -> None:
        """Enter evaluated points."""
        _add(self.address, _writable(x), _writable(points), _writable(values), paid)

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
        """The point of median rank among those that succeeded, and its values."""
        kept = self.entries()
        row = np.argsort(kept.keys)[np.count_nonzero(kept.status == DONE) // 2]
        return kept.points[row], kept.values[row]


def _writable(array: Floats) -> Floats:
    """Any other kind of array would compile a kernel again."""
    return np.array(array, float, order="C")


@kernel
def _standing(address: int) -> tuple[int, float, bool, int]:
    log = borrow(address, Log)
    return log.shared.evaluations, log.shared.best_cost, is_exhausted(log), log.count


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
def _add(address: int, x: Floats, points: Floats, values: Floats, paid: bool) -> None:
    _tell(address, _propose(address, x, points, False), values, True, paid)
