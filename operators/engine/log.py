"""The evaluation log: every point of an episode and what it gave. It alone charges the budget and keeps the best point.

An evaluation is `propose`d, then `tell` gives its values, in any order. It counts once it is `settle`d, which the
engine does in the order of ids, so that the order of telling cannot change a search.
"""

from typing import Any

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...jit.structs import Indices, Matrix, Struct, Vector, address_of, new
from ...problems.arrays import Floats, Ints
from ..pipeline.grammar import MAX_LANES
from .island import INFEASIBLE, Shared
from .order import ordering_key

PENDING, TOLD, DONE, FAILED = range(4)
NO_ISLAND = -1
UNPINNED = 2**62
TALLIES, RESTARTS_KEPT, OPTIMA_KEPT = 64, 32, 128

_MOST_RESIDUALS = 2**24  # That a log keeps, unless a model needs more rows: 128 MB.
_ROWS_PER_VARIABLE = 8

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


class Log(Struct):
    """A ring of the latest evaluations; `row_of` finds one by its id. It grows rather than drop one that is needed."""

    shared: Shared  # Holds the budget, what is spent of it, and the best point.
    count: int  # The next id.
    oldest: int  # The lowest id that is still held.
    unsettled: int  # How many are pending, or only told.
    settled_below: int  # The lowest id among them.
    pinned: int  # The lowest id that an island has yet to read, if evaluations are settled before it does.
    # One row for each evaluation. Several objectives would be more columns of `values`, and another order.
    x: Matrix  # In the unit cube.
    points: Matrix  # In the box, as the objective got them.
    island: Indices
    status: Indices
    values: Matrix  # The cost, then the constraint values.
    residuals: Matrix  # NaN while pending, after a failure, and where only the cost is known.
    keys: Vector
    has_success: bool  # Until then, the number of constraints is a guess.
    best_point: Vector
    best_residuals: Vector
    # Each improvement of the best feasible cost.
    trace_evaluations: Indices
    trace_costs: Vector
    trace_islands: Indices
    trace_count: int
    # Who spent the budget: a column for each island, and a last one for evaluations that belong to none.
    spent: Indices
    tallies: Indices  # Copies of `spent`, one after the other, at logarithmically spaced counts of evaluations.
    tally_count: int
    next_tally: int
    tally_ratio: float
    restarts: Indices  # For each island, the count of evaluations at each of its first RESTARTS_KEPT restarts.
    # A ring of the points at which attempts have ended, and how many have entered it.
    optima: Matrix
    optima_cost: Vector
    optima_count: int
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


@bare_kernel
def has_room(log: Log) -> bool:
    """Whether the budget and the box have a point left beside those that are pending."""
    return log.shared.evaluations + log.unsettled < log.shared.budget and not 0 < log.combinations <= log.distinct


@kernel
def open_log(
    budget: int,
    batch: int,
    axes: tuple[Floats, Floats, Ints],
    centre: Floats,
    capacity: int,
    indexed: bool,
    combinations: int,
) -> tuple[Log, int]:
    """`capacity` is a power of two, and `centre` the best point until there is one."""
    log, shared = new(Log), new(Shared)
    shared.space, shared.integer_steps, shared.choices = axes
    shared.dim, shared.budget, shared.batch = len(shared.choices), budget, batch
    shared.best_x, shared.best_cost, shared.best_values = np.full(shared.dim, 0.5), np.inf, np.full(1, np.nan)
    shared.best_frame, shared.log = np.empty((0, 0)), address_of(log)
    log.shared, log.best_point, log.combinations, log.values = shared, centre, combinations, np.empty((0, 1))
    log.trace_evaluations, log.trace_costs = np.empty(256, np.int64), np.empty(256)
    log.best_residuals = np.empty(0)
    log.trace_islands, log.residuals, log.pinned = np.empty(256, np.int64), np.empty((0, 0)), UNPINNED
    log.spent, log.tallies = np.full(MAX_LANES + 1, 0), np.empty(TALLIES * (MAX_LANES + 1), np.int64)
    log.next_tally, log.tally_ratio = 1, max(budget, 1) ** (1 / (TALLIES - 2))
    log.restarts = np.full(MAX_LANES * RESTARTS_KEPT, 0)
    log.optima, log.optima_cost = np.empty((OPTIMA_KEPT, shared.dim)), np.empty(OPTIMA_KEPT)
    log.index = np.empty(int(indexed), np.int64)
    _resize(log, capacity)
    return log, shared.log


@kernel
def _resize(log: Log, capacity: int) -> None:
    x, points, values, keys, island, status = log.x, log.points, log.values, log.keys, log.island, log.status
    residuals, log.oldest = log.residuals, max(log.oldest, log.count - capacity)
    log.residuals = np.empty((capacity, log.shared.residuals))
    log.x, log.points = np.empty((capacity, log.shared.dim)), np.empty((capacity, len(log.best_point)))
    log.values, log.keys = np.empty((capacity, values.shape[1])), np.empty(capacity)
    log.island, log.status = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    log.index, log.distinct = np.full(2 * capacity if len(log.index) else 0, 0), 0
    for id in range(log.oldest, log.count):
        old, row = id & (len(keys) - 1), row_of(log, id)
        copy_values(x[old], log.x[row])
        copy_values(points[old], log.points[row])
        copy_values(values[old], log.values[row])
        for column in range(log.shared.residuals):
            log.residuals[row, column] = residuals[old, column] if residuals.shape[1] else np.nan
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
def _needed_capacity(log: Log, capacity: int, more: int) -> int:
    first_needed = log.oldest if len(log.index) else min(log.settled_below, log.pinned)
    while capacity < more + log.count - first_needed:
        capacity *= 2
    return capacity


@kernel
def make_room(log: Log, more: int) -> None:
    """For this many more evaluations. The kernels that follow allocate nothing, and so count no references."""
    capacity = _needed_capacity(log, len(log.keys), more)
    if capacity > len(log.keys):
        _resize(log, capacity)
    while log.trace_count + log.unsettled + more > len(log.trace_costs):
        counts, costs = np.empty(2 * len(log.trace_costs), np.int64), np.empty(2 * len(log.trace_costs))
        islands = np.empty(len(costs), np.int64)
        copy_values(log.trace_islands, islands)
        copy_values(log.trace_evaluations, counts)
        copy_values(log.trace_costs, costs)
        log.trace_evaluations, log.trace_costs, log.trace_islands = counts, costs, islands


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
        for step in range(count if log.shared.residuals else 0):
            for column in range(log.shared.residuals):
                log.residuals[row + step, column] = np.nan
        log.count, log.unsettled, place = first + count, log.unsettled + count, place + count
    log.oldest = max(log.oldest, log.count - len(keys))


@kernel
def tell(log: Log, first: int, values: Floats) -> None:
    """Give values to the evaluations from id `first` on. Rows of another length than a success's are failures."""
    if not log.has_success and values.shape[1] != log.values.shape[1]:
        log.values, log.shared.constraints = np.full((len(log.keys), values.shape[1]), np.nan), values.shape[1] - 1
        log.shared.best_values = np.full(values.shape[1], np.nan)
    _store(log, first, values)


@kernel
def tell_residuals(log: Log, ids: Ints, residuals: Floats) -> None:
    """Before their values. The first call sets how many there are, and shortens a log that they would make huge."""
    if not log.shared.residuals:
        capacity, log.shared.residuals = len(log.keys), residuals.shape[1]
        log.best_residuals = np.full(residuals.shape[1], np.nan)
        while capacity * residuals.shape[1] > _MOST_RESIDUALS and capacity > 2 * _ROWS_PER_VARIABLE * log.shared.dim:
            capacity //= 2
        _resize(log, _needed_capacity(log, capacity, 0))
    for place in range(len(residuals) if residuals.shape[1] == log.shared.residuals else 0):
        copy_values(residuals[place], log.residuals[row_of(log, ids[place])])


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
    best, best_cost, settled, spent, islands = -1, shared.best_cost, 0, log.spent, log.island
    for id in ids:
        row = id & (len(keys) - 1)
        if status[row] != TOLD:
            continue
        status[row] = DONE if keys[row] < np.inf else FAILED
        settled += 1
        spent[islands[row]] += paid
        if paid and shared.evaluations + settled >= log.next_tally:
            _tally(log)
        if keys[row] < best_cost:
            best, best_cost = row, keys[row]
            if best_cost < INFEASIBLE:
                log.trace_evaluations[log.trace_count] = shared.evaluations + paid * settled
                log.trace_costs[log.trace_count] = log.values[row, 0]
                log.trace_islands[log.trace_count] = islands[row]
                log.trace_count += 1
    shared.best_cost, shared.evaluations = best_cost, shared.evaluations + paid * settled
    log.unsettled -= settled
    if not log.unsettled:
        log.settled_below = log.count
    while log.unsettled and status[row_of(log, log.settled_below)] >= DONE:
        log.settled_below += 1
    if best >= 0:
        copy_values(log.x[best], shared.best_x)
        copy_values(log.points[best], log.best_point)
        copy_values(log.values[best], shared.best_values)
        copy_values(log.residuals[best], log.best_residuals)


@bare_kernel
def _tally(log: Log) -> None:
    log.next_tally = int(log.next_tally * log.tally_ratio) + 1
    if log.tally_count < TALLIES:
        copy_values(log.spent, log.tallies[log.tally_count * len(log.spent) :])
        log.tally_count += 1
