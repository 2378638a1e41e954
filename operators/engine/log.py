"""The evaluation log: every point of an episode and what it gave. It alone charges the budget and keeps the best point.

An evaluation is `propose`d, then `tell` gives its values, in any order. It counts once it is `settle`d, which the
engine does in the order of ids, so that the order of telling cannot change a search.
"""

from typing import Any

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...jit.structs import Indices, Matrix, Struct, Vector, address_of, new
from ...problems.arrays import Floats, Ints
from .island import INFEASIBLE, Shared
from .order import ordering_key

PENDING, TOLD, DONE, FAILED = range(4)
NO_ISLAND = -1

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


class Log(Struct):
    """A ring of the latest evaluations; `row_of` finds one by its id. It grows rather than drop one that is needed."""

    shared: Shared  # Holds the budget, what is spent of it, and the best point.
    count: int  # The next id.
    oldest: int  # The lowest id that is still held.
    unsettled: int  # How many are pending, or only told.
    settled_below: int  # The count when none was.
    # One row for each evaluation. Several objectives would be more columns of `values`, and another order.
    x: Matrix  # In the unit cube.
    points: Matrix  # In the box, as the objective got them.
    island: Indices
    status: Indices
    values: Matrix  # The cost, then the constraint values.
    keys: Vector
    has_success: bool  # Until then, the number of constraints is a guess.
    best_point: Vector
    # Each improvement of the best feasible cost.
    trace_evaluations: Indices
    trace_costs: Vector
    trace_count: int
    # A hash table from a point to its id + 1, so that none is paid for twice. Empty if points may repeat.
    index: Indices
    distinct: int
    combinations: int  # How many points the box holds; 0 if they are countless.


@bare_kernel
def copy_values(source: Any, target: Any) -> None:
    """`target[:len(source)] = source`, which Numba takes seconds to compile."""
    for index in range(len(source)):
        target[index] = source[index]


@bare_kernel
def _copy_rows(source: Floats, first: int, target: Floats, target_first: int, count: int) -> None:
    """In one flat loop without signs, which is several times faster than a loop for each short row."""
    old, fresh, width = source.flat, target.flat, source.shape[1]
    for index in range(count * width):
        fresh[np.uint64(target_first * width + index)] = old[np.uint64(first * width + index)]


@bare_kernel
def row_of(log: Log, id: int) -> int:
    return id & (len(log.keys) - 1)


@bare_kernel
def is_exhausted(log: Log) -> bool:
    return 0 < log.combinations <= log.distinct and not log.unsettled


@kernel
def open_log(
    budget: int, batch: int, integer_steps: Floats, centre: Floats, capacity: int, indexed: bool, combinations: int
) -> tuple[Log, int]:
    """`capacity` is a power of two, and `centre` the best point until there is one."""
    log, shared = new(Log), new(Shared)
    shared.dim, shared.budget, shared.batch, shared.integer_steps = len(integer_steps), budget, batch, integer_steps
    shared.best_x, shared.best_cost, shared.best_values = np.full(shared.dim, 0.5), np.inf, np.full(1, np.nan)
    shared.best_frame, shared.log = np.empty((0, 0)), address_of(log)
    log.shared, log.best_point, log.combinations, log.values = shared, centre, combinations, np.empty((0, 1))
    log.trace_evaluations, log.trace_costs = np.empty(256, np.int64), np.empty(256)
    log.index = np.empty(int(indexed), np.int64)
    _resize(log, capacity)
    return log, shared.log


@kernel
def _resize(log: Log, capacity: int) -> None:
    x, points, values, keys, island, status = log.x, log.points, log.values, log.keys, log.island, log.status
    log.x, log.points = np.empty((capacity, log.shared.dim)), np.empty((capacity, len(log.best_point)))
    log.values, log.keys = np.empty((capacity, values.shape[1])), np.empty(capacity)
    log.island, log.status = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    log.index, log.distinct = np.full(2 * capacity if len(log.index) else 0, 0), 0
    for id in range(log.oldest, log.count):
        old, row = id & (len(keys) - 1), row_of(log, id)
        copy_values(x[old], log.x[row])
        copy_values(points[old], log.points[row])
        copy_values(values[old], log.values[row])
        log.keys[row], log.island[row], log.status[row] = keys[old], island[old], status[old]
        if len(log.index):
            _look_up(log, points, old, id)


@bare_kernel
def _look_up(log: Log, points: Floats, row: int, id: int) -> int:
    """The id of the first evaluation of this point. If there is none, that is `id` from now on."""
    mixed = np.uint64(0)
    for axis in range(points.shape[1]):
        if points[row, axis] != 0:  # Both zeros must hash alike.
            mixed ^= np.float64(points[row, axis]).view(np.uint64)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * _HASH_MULTIPLIER + np.uint64(1)
    index = log.index
    place = int(np.int64(mixed >> np.uint64(24))) & (len(index) - 1)
    while index[place]:
        found, same = int(index[place] - 1), True
        for axis in range(points.shape[1]):
            same &= points[row, axis] == log.points[row_of(log, found), axis]
        if same:
            return found
        place = (place + 1) & (len(index) - 1)
    index[place] = id + 1
    log.distinct += 1
    return id


@bare_kernel
def _needed_capacity(log: Log, more: int) -> int:
    capacity, first_needed = len(log.keys), log.oldest if len(log.index) else log.settled_below
    while capacity < more + log.count - first_needed:
        capacity *= 2
    return capacity


@kernel
def make_room(log: Log, more: int) -> None:
    """For this many more evaluations. The kernels that follow allocate nothing, and so count no references."""
    capacity = _needed_capacity(log, more)
    if capacity > len(log.keys):
        _resize(log, capacity)
    while log.trace_count + log.unsettled + more > len(log.trace_costs):
        counts, costs = np.empty(2 * len(log.trace_costs), np.int64), np.empty(2 * len(log.trace_costs))
        copy_values(log.trace_evaluations, counts)
        copy_values(log.trace_costs, costs)
        log.trace_evaluations, log.trace_costs = counts, costs


@bare_kernel
def propose(log: Log, x: Floats, points: Floats, island: int, recall: bool, ids: Ints) -> None:
    """Write the `ids` of these points, which are now pending. With `recall`, one in the index keeps its old id."""
    islands, status, keys, place = log.island, log.status, log.keys, 0
    while place < len(points):
        first = log.count
        ids[place] = _look_up(log, points, place, first) if len(log.index) else first
        if recall and ids[place] < first:
            place += 1
            continue
        # As many as can be copied at once: up to the end of the ring.
        row = row_of(log, first)
        count = 1 if len(log.index) else min(len(points) - place, len(keys) - row)
        _copy_rows(x, place, log.x, row, count)
        _copy_rows(points, place, log.points, row, count)
        for step in range(count):
            ids[place + step], islands[row + step], status[row + step] = first + step, island, PENDING
            keys[row + step] = np.inf
        log.count, log.unsettled, place = first + count, log.unsettled + count, place + count
    log.oldest = max(log.oldest, log.count - len(keys))


@kernel
def tell(log: Log, first: int, values: Floats) -> None:
    """Give values to the evaluations from id `first` on. Rows of another length than a success's are failures."""
    if not log.has_success and values.shape[1] != log.values.shape[1]:
        log.values, log.shared.constraints = np.full((len(log.keys), values.shape[1]), np.nan), values.shape[1] - 1
        log.shared.best_values = np.full(values.shape[1], np.nan)
    _store(log, first, values)


@bare_kernel
def _store(log: Log, first: int, values: Floats) -> None:
    stored, keys, status, lowest = log.values, log.keys, log.status, np.inf
    fits = values.shape[1] == stored.shape[1]
    for place in range(len(values)):
        row = (first + place) & (len(keys) - 1)
        for column in range(stored.shape[1]):
            stored[row, column] = values[place, column] if fits else np.nan
        keys[row], status[row] = ordering_key(stored, row), TOLD
        lowest = min(lowest, keys[row])
    log.has_success |= lowest < np.inf


@bare_kernel
def settle(log: Log, ids: Ints, paid: bool) -> None:
    """Count those of these evaluations that were told and do not count yet."""
    shared, status, keys = log.shared, log.status, log.keys
    best, best_cost, settled = -1, shared.best_cost, 0
    for id in ids:
        row = id & (len(keys) - 1)
        if status[row] != TOLD:
            continue
        status[row] = DONE if keys[row] < np.inf else FAILED
        settled += 1
        if keys[row] < best_cost:
            best, best_cost = row, keys[row]
            if best_cost < INFEASIBLE:
                log.trace_evaluations[log.trace_count] = shared.evaluations + paid * settled
                log.trace_costs[log.trace_count] = log.values[row, 0]
                log.trace_count += 1
    shared.best_cost, shared.evaluations = best_cost, shared.evaluations + paid * settled
    log.unsettled -= settled
    if not log.unsettled:
        log.settled_below = log.count
    if best >= 0:
        copy_values(log.x[best], shared.best_x)
        copy_values(log.points[best], log.best_point)
        copy_values(log.values[best], shared.best_values)
