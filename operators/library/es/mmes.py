"""The mixture-model evolution strategy (He, Zheng and Zhou 2021), whose cost per sample is linear in the dimension."""

import math

import numpy as np

from ....jit.kernels import bare_kernel, kernel
from ....problems.arrays import Ints
from ...engine.island import CONVERGED, GO_ON, Island, Knobs, Memory
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..algebra import add_scaled
from ..common import copy_values, dot, fresh_trials, ranking
from ..members import is_outclassed
from ..starts import MIN_POPULATION

_MIXED_PATHS = 4
_LARGEST_RECENCY = 0.1  # The paper's 4 / dim would leave almost no isotropic noise in few variables.
_LONGEST_STEP = 0.5


@kernel
def _begin(island: Island, memory: Memory) -> None:
    dim, count = island.dim, max(island.size, MIN_POPULATION)
    kept, weights, total = 2 * math.ceil(math.sqrt(dim)), np.empty(count // 2), 0.0
    for rank in range(len(weights)):
        total += math.log((len(weights) + 0.5) / (rank + 1))
    for rank in range(len(weights)):
        weights[rank] = math.log((len(weights) + 0.5) / (rank + 1)) / total
    memory.count, memory.weights, memory.previous = count, weights, np.full(len(weights), np.inf)
    memory.mean, memory.path, memory.shift = island.best_x.copy(), np.zeros(dim), np.zeros(dim)
    memory.paths, memory.by_age, memory.stored_at = np.zeros((kept, dim)), ranking(np.zeros(kept)), np.zeros(kept)
    memory.success, memory.flat, memory.improved_at, memory.best_median = 0.0, 0, island.generation, np.inf
    island.frame = np.empty((0, 0))


@bare_kernel
def _store_path(memory: Memory, generation: int, spacing: float) -> None:
    """Replace the path that lies closest in time to its predecessor, or the oldest if all are well apart."""
    by_age, stored_at, dropped, closest = memory.by_age, memory.stored_at, 0, spacing
    for place in range(1, len(by_age) if generation > len(by_age) else 0):
        gap = stored_at[by_age[place]] - stored_at[by_age[place - 1]]
        if gap < closest:
            dropped, closest = place, gap
    row = by_age[dropped]
    for place in range(dropped, len(by_age) - 1):
        by_age[place] = by_age[place + 1]
    by_age[-1], stored_at[row] = row, generation
    copy_values(memory.path, memory.paths[row])


@bare_kernel
def _learn(island: Island, knobs: Knobs, memory: Memory, order: Ints) -> None:
    """The mean follows the points as they were evaluated, inside the box."""
    weights, mean, path, shift, dim = memory.weights, memory.mean, memory.path, memory.shift, island.dim
    mass, path_rate, improved = 1 / dot(weights, weights), knobs.path_rate * 0.4 / math.sqrt(dim), 0.0
    for axis in range(dim):
        shift[axis] = -mean[axis]
    for rank in range(len(weights)):
        add_scaled(shift, weights[rank], island.trial[order[rank]])
        cost, previous = island.trial_cost[order[rank]], memory.previous[rank]
        improved += weights[rank] * (0.5 if previous == np.inf else cost <= previous)
        memory.previous[rank] = cost
    gain = math.sqrt(path_rate * (2 - path_rate) * mass) / island.radius
    for axis in range(dim):
        path[axis] = (1 - path_rate) * path[axis] + gain * shift[axis]
        mean[axis] += shift[axis]
    _store_path(memory, island.generation, math.ceil(1 / path_rate) + 1.0)
    # The paired test: rank by rank, did this generation beat the last?
    rate = knobs.step_rate
    memory.success = (1 - rate) * memory.success + math.sqrt(rate * (2 - rate) * mass) * (2 * improved - 1)
    growth = math.exp(knobs.significance - math.erfc(memory.success / math.sqrt(2)) / 2)
    island.radius = min(island.radius * growth, _LONGEST_STEP)


@bare_kernel
def _sample(island: Island, memory: Memory) -> None:
    trial, mean, paths, by_age, step, rng = (
        island.trial,
        memory.mean,
        memory.paths,
        memory.by_age,
        memory.shift,
        island.rng,
    )
    (count, dim), kept = trial.shape, len(by_age)
    recency = min(4 / dim, _LARGEST_RECENCY)
    mixed = 1 - (1 - recency) ** kept
    isotropic, along = island.radius * math.sqrt(1 - mixed), island.radius * math.sqrt(mixed / _MIXED_PATHS)
    for row in range((count + 1) // 2):
        for axis in range(dim):
            step[axis] = isotropic * rng.standard_normal()
        for _ in range(_MIXED_PATHS):
            age = int(-rng.standard_exponential() / math.log(1 - recency)) % kept
            add_scaled(step, along * rng.standard_normal(), paths[by_age[kept - 1 - age]])
        for axis in range(dim):
            trial[count - 1 - row, axis], trial[row, axis] = mean[axis] - step[axis], mean[axis] + step[axis]


@bare_kernel
def _has_converged(island: Island, memory: Memory, order: Ints) -> bool:
    costs, count = island.trial_cost, len(order)
    best, median, worst = costs[order[0]], costs[order[count // 2]], costs[order[count - 1]]
    if median < memory.best_median or island.stalled == 0:
        memory.best_median, memory.improved_at = min(median, memory.best_median), island.generation
    settled = worst - best <= 2e-15 * abs(best) or is_outclassed(island, 100 * (worst - best))
    memory.flat = memory.flat + 1 if settled else 0
    stalled = island.generation - memory.improved_at > 100 + 60 * island.dim // count
    return bool(memory.flat > 10 or stalled or not island.radius > 1e-16)


@operator(
    "strategy",
    memory={
        **dict.fromkeys(("mean", "path", "shift", "weights", "previous", "stored_at"), "vector"),
        **dict.fromkeys(("success", "best_median"), float),
        **dict.fromkeys(("count", "flat", "improved_at"), int),
        "paths": "matrix",
        "by_age": "indices",
    },
    path_rate=Knob(0.25, 2.5, 1, log=True, designed=False),
    step_rate=Knob(0.05, 1, 0.3, steered=False, designed=False),
    significance=Knob(0.01, 0.5, 0.05, log=True, values=(0.1, 0.2)),
)
def mmes(island: Island, knobs: Knobs, memory: Memory) -> int:
    """An evolution strategy for many variables: mirrored noise, mixed with four of 2 sqrt(D) stored paths.

    `path_rate` multiplies the rate of the path. The step size grows while generations improve at the level
    `significance`, smoothed by `step_rate`.
    """
    if island.generation == 0 or not 0 < memory.count == len(island.trial) == len(island.trial_cost):
        _begin(island, memory)
    else:
        order = ranking(island.trial_cost)
        island.x, island.cost = island.trial, island.trial_cost
        if _has_converged(island, memory, order):
            return CONVERGED
        _learn(island, knobs, memory, order)
    fresh_trials(island, memory.count)
    _sample(island, memory)
    return GO_ON
