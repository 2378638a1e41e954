"""The account of an episode: the order of points, the budget, the best point and the trace."""

import math
from typing import Any

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...jit.structs import new
from ...problems.arrays import Flags, Floats, Ints
from .island import INFEASIBLE, Shared

_LARGEST_PLAIN_COST = 1e90


@bare_kernel
def violation(values: Floats, row: int) -> float:
    total = 0.0
    for column in range(1, values.shape[1]):
        if not values[row, column] >= 0:
            total -= values[row, column]
    return total


@bare_kernel
def ordering_keys(values: Floats, keys: Floats) -> None:
    """Write one comparable number for each row of (cost, constraint values)."""
    for row in range(len(values)):
        cost, shortfall = values[row, 0], violation(values, row)
        if not (math.isfinite(cost) and math.isfinite(shortfall)):
            keys[row] = np.inf
        elif shortfall > 0:
            keys[row] = INFEASIBLE * (1 + min(shortfall, INFEASIBLE))
        elif cost > _LARGEST_PLAIN_COST:
            keys[row] = _LARGEST_PLAIN_COST * (1 + math.log(cost / _LARGEST_PLAIN_COST))
        else:
            keys[row] = cost


@bare_kernel
def copy_values(source: Any, target: Any) -> None:
    """`target[:len(source)] = source`, which Numba takes seconds to compile."""
    for index in range(len(source)):
        target[index] = source[index]


@kernel
def open_ledger(budget: int, batch: int, integer_steps: Floats, noisy: bool, noise_known: bool) -> Shared:
    shared = new(Shared)
    shared.dim, shared.budget, shared.batch, shared.integer_steps = len(integer_steps), budget, batch, integer_steps
    shared.noisy, shared.noise_known = noisy, noise_known
    shared.best_x, shared.best_cost, shared.best_values = np.full(shared.dim, 0.5), np.inf, np.full(1, np.nan)
    shared.best_frame = np.empty((0, 0))
    shared.trace_evaluations, shared.trace_costs = np.empty(256, np.int64), np.empty(256)
    return shared


@kernel
def record(shared: Shared, x: Floats, values: Floats, keys: Floats, free: Flags) -> None:
    """Charge the rows of `values`, except those marked in `free` (which may be empty), and write their `keys`."""
    ordering_keys(values, keys)
    evaluations, best_cost, best = shared.evaluations, shared.best_cost, -1
    for row in range(len(values)):
        evaluations += len(free) == 0 or not free[row]
        if keys[row] < best_cost:
            best_cost, best = keys[row], row
            if best_cost < INFEASIBLE:
                _extend_trace(shared, evaluations, values[row, 0])
    shared.evaluations = evaluations
    if shared.best_cost == np.inf:  # Later, only a batch of failures can have another width.
        shared.constraints = values.shape[1] - 1
    if best >= 0:
        if len(shared.best_values) != values.shape[1]:
            shared.best_values = np.empty(values.shape[1])
        shared.best_cost = best_cost
        copy_values(x[best], shared.best_x)
        copy_values(values[best], shared.best_values)
    if len(shared.history_cost):
        remember(shared, x, keys[: len(values)])


@bare_kernel
def remember(shared: Shared, x: Floats, keys: Floats) -> None:
    for row in range(len(keys)):
        place = shared.history_count % len(shared.history_cost)
        copy_values(x[row], shared.history_x[place])
        shared.history_cost[place] = keys[row]
        shared.history_count += 1


@kernel
def _extend_trace(shared: Shared, evaluations: int, cost: float) -> None:
    count = shared.trace_count
    if count == len(shared.trace_costs):
        counts, costs = np.empty(2 * count, np.int64), np.empty(2 * count)
        copy_values(shared.trace_evaluations, counts)
        copy_values(shared.trace_costs, costs)
        shared.trace_evaluations, shared.trace_costs = counts, costs
    shared.trace_evaluations[count], shared.trace_costs[count] = evaluations, cost
    shared.trace_count = count + 1


@kernel
def statement(shared: Shared) -> tuple[int, Floats, Floats, Ints, Floats]:
    """Views of the evaluations spent, the best point, its values, and the trace."""
    count = shared.trace_count
    return (
        shared.evaluations,
        shared.best_x,
        shared.best_values,
        shared.trace_evaluations[:count],
        shared.trace_costs[:count],
    )
