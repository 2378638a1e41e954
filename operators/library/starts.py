"""How an island begins an attempt."""

from typing import Any

import numpy as np

from ...jit.kernels import kernel
from ...problems.arrays import Floats
from ..engine.island import EVALUATE, GO_ON, Island, Knobs
from ..pipeline.knobs import Knob
from ..pipeline.registry import operator
from .common import best_index, copy_values, fresh_trials, whole_batches
from .members import stack

MIN_POPULATION, FIRST_RADIUS = 4, 0.2
INNER = 0.8  # The part of each variable's range in which attempts begin.
_MOST_DRAWS = 400
_MIN_GENERATIONS = 5  # That the budget must allow.
_MAX_COORDINATES = 4_000_000  # Of one population: 32 MB.

# The engine reads `share` and `wait` from every operator of this role.
START_KNOBS: dict[str, Any] = {
    "size": Knob(0, 10_000, 0, integer=True, steered=False, values=(12, 24, 50, 100)),
    "per_dim": Knob(0, 100, 0, steered=False, designed=False),
    "share": Knob(0.001, 1000, 1, log=True, steered=False, values=(0.1, 0.3, 3, 10)),
    "wait": Knob(0, 100_000, 0, integer=True, steered=False, values=(10, 30, 100, 300)),
}
_BEST, _SAMPLE, _RANDOM = range(3)
_IDENTITY, _LEARNED = range(2)


@kernel
def begin_attempt(island: Island, size: int, per_dim: float, radius: float) -> int:
    """Clear the last one's state, fix the size and radius if no restart has, and give the number of members to make."""
    dim = island.dim
    if not (len(island.origin) and island.radius > 0):
        island.radius = radius
    island.scale = island.rate = island.gain = island.hint = np.empty(0)
    island.frame = island.hint_covariance = np.empty((0, 0))
    island.archived, island.confidence = 0, 0.5
    if island.size <= 0:
        island.size = max(size, int(per_dim * dim))
    if island.size <= 0:  # A strategy gets CMA-ES's lambda (Hansen 2016, equation 48).
        island.size = min(20 + 4 * dim, 200) if island.wants_population else 4 + int(3 * np.log(dim))
    largest = min(island.shared.budget // _MIN_GENERATIONS, _MAX_COORDINATES // dim)
    island.size = whole_batches(island, max(min(island.size, largest), MIN_POPULATION))
    return int(island.size) if island.wants_population else 1


@kernel
def settle(island: Island, x: Floats, cost: Floats) -> None:
    """Make these the island's members."""
    best = best_index(cost)
    island.x, island.cost, island.best_cost, island.origin = x, cost, cost[best], np.empty(0)
    copy_values(x[best], island.best_x)


@kernel
def fill(island: Island, count: int, x: Floats, cost: Floats) -> int:
    """Start from the evaluated points `x`, and ask for random ones up to `count`; `finish_filling` follows.

    They are uniform, or lie within `radius` of `island.origin` if that is set.
    """
    kept, origin = min(len(x), count), island.origin
    island.x, island.cost = x[:kept].copy(), cost[:kept].copy()
    if kept == count:
        settle(island, island.x, island.cost)
        return GO_ON
    trial = fresh_trials(island, count - kept if count > 1 else island.shared.batch)
    for row in range(len(trial)):
        for axis in range(island.dim):
            if len(origin) == 0:
                trial[row, axis] = island.rng.random()
            else:
                trial[row, axis] = origin[axis] + (island.radius * island.rng.standard_normal() if row + kept else 0)
    return EVALUATE


@kernel
def finish_filling(island: Island) -> int:
    if not island.wants_population:
        best = best_index(island.trial_cost)
        settle(island, island.trial[best : best + 1].copy(), island.trial_cost[best : best + 1].copy())
        return GO_ON
    x, cost = stack(island.x, island.cost, island.trial, island.trial_cost)
    settle(island, x, cost)
    return GO_ON


@kernel
def _ask_draws(island: Island, per_dim: float) -> int:
    trial = fresh_trials(island, whole_batches(island, min(int(per_dim * island.dim) + 1, _MOST_DRAWS)))
    for row in range(len(trial)):
        for axis in range(island.dim):
            width = (
                1.0 if island.shared.integer_steps[axis] else INNER
            )  # The last points of an integer box may lie outside.
            trial[row, axis] = 0.5 + width * (island.rng.random() - 0.5)
    return EVALUATE


@operator(
    "start",
    source=Knob.choice("best", "sample", "random"),
    radius=Knob(0.001, 0.5, FIRST_RADIUS, log=True, steered=False, values=(0.01, 0.04, 0.1, 0.3)),
    frame=Knob.choice("identity", "learned"),
    draws=Knob(0, 100, 0, values=(1, 4)),
    **START_KNOBS,
)
def start(island: Island, knobs: Knobs) -> int:
    """Start from the best point so far, from the first sample or at random, unless a restart says where.

    A population has `size` members, or `per_dim` per variable if that is more; 0 leaves it to the dimension.
    `radius` is the first step length, and `frame=learned` takes over the curvature known at the best point.
    A single search that starts at random takes the best of one point and `draws` more per variable.
    The island stays closed for the first `wait` evaluations per variable; `share` weights its claim after that.
    """
    if island.resumed:
        return finish_filling(island)
    shared, placed = island.shared, len(island.origin) > 0
    count = begin_attempt(island, knobs.size, knobs.per_dim, knobs.radius)
    if knobs.frame == _LEARNED and island.restarts == 0:
        island.frame = shared.best_frame.copy()
    x, cost = shared.sample_x[:0], shared.sample_cost[:0]
    best_is_new = knobs.source == _BEST and (island.restarts == 0 or not island.revisits)
    if not placed and best_is_new and (count == 1 or shared.best_cost < shared.sample_cost[0]):
        x, cost = shared.best_x.reshape((1, island.dim)), np.full(1, shared.best_cost)
    elif not placed and island.restarts == 0 and knobs.source != _RANDOM:
        x, cost = shared.sample_x, shared.sample_cost
    if count == 1 and not len(x) and not placed:
        return _ask_draws(island, knobs.draws)
    return fill(island, count, x, cost)
