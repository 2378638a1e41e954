"""The mixture-model evolution strategy (He, Zheng and Zhou 2021), whose cost per sample is linear in the dimension."""

import math

import numpy as np

from ....jit.kernels import bare_kernel, kernel
from ....jit.structs import Indices, Matrix, Struct, Vector
from ....problems.arrays import Ints
from ...engine.island import CONVERGED, GO_ON, Island, Knobs
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..algebra import add_scaled
from ..common import copy_values, dot, fresh_trials, ranking
from ..members import has_settled
from ..starts import MIN_POPULATION

_MIXING_STRENGTH = 4  # The paper's l: how many stored paths enter a sample.
_MAX_C_A = 0.1  # Departure: the paper's c_a = 4 / dim would leave almost no isotropic noise in few variables.
_SHORTEST_STEP, _LONGEST_STEP = 1e-16, 0.5
_MAX_FLAT_GENERATIONS = 10


class MmesMemory(Struct):
    count: int
    weights: Vector
    mean: Vector
    p: Vector  # The evolution path.
    q: Matrix  # Its m stored copies.
    stored_at: Vector
    by_age: Indices
    previous: Vector  # The best costs of the last generation.
    W: float  # The smoothed statistic of the paired test.
    best_median: float
    improved_at: int
    flat: int
    shift: Vector  # Scratch space.


@kernel
def _begin(island: Island, memory: MmesMemory) -> None:
    dim, count = island.dim, max(island.size, MIN_POPULATION)
    m, weights, total = 2 * math.ceil(math.sqrt(dim)), np.empty(count // 2), 0.0
    for rank in range(len(weights)):
        total += math.log((len(weights) + 0.5) / (rank + 1))
    for rank in range(len(weights)):
        weights[rank] = math.log((len(weights) + 0.5) / (rank + 1)) / total
    memory.count, memory.weights, memory.previous = count, weights, np.full(len(weights), np.inf)
    memory.mean, memory.p, memory.shift = island.best_x.copy(), np.zeros(dim), np.zeros(dim)
    memory.q, memory.by_age, memory.stored_at = np.zeros((m, dim)), ranking(np.zeros(m)), np.zeros(m)
    memory.W, memory.flat, memory.improved_at, memory.best_median = 0.0, 0, island.generation, np.inf
    island.frame = np.empty((0, 0))


@bare_kernel
def _store_path(memory: MmesMemory, generation: int, spacing: float) -> None:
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
    copy_values(memory.p, memory.q[row])


@bare_kernel
def _learn(island: Island, knobs: Knobs, memory: MmesMemory, order: Ints) -> None:
    """Departure: the mean follows the points as they were evaluated, inside the box."""
    weights, mean, p, shift, dim = memory.weights, memory.mean, memory.p, memory.shift, island.dim
    mu_eff, c_c, L = 1 / dot(weights, weights), knobs.path_rate * 0.4 / math.sqrt(dim), 0.0
    for axis in range(dim):
        shift[axis] = -mean[axis]
    for rank in range(len(weights)):
        add_scaled(shift, weights[rank], island.trial[order[rank]])
        cost, previous = island.trial_cost[order[rank]], memory.previous[rank]
        L += weights[rank] * (0.5 if previous == np.inf else cost <= previous)
        memory.previous[rank] = cost
    gain = math.sqrt(c_c * (2 - c_c) * mu_eff) / island.radius
    for axis in range(dim):
        p[axis] = (1 - c_c) * p[axis] + gain * shift[axis]
        mean[axis] += shift[axis]
    _store_path(memory, island.generation, math.ceil(1 / c_c) + 1.0)
    # The paired test: rank by rank, did this generation beat the last?
    c_sigma = knobs.step_rate
    memory.W = (1 - c_sigma) * memory.W + math.sqrt(c_sigma * (2 - c_sigma) * mu_eff) * (2 * L - 1)
    growth = math.exp(knobs.significance - math.erfc(memory.W / math.sqrt(2)) / 2)  # exp(Phi(W) - 1 + alpha_z)
    island.radius = min(island.radius * growth, _LONGEST_STEP)


@bare_kernel
def _sample(island: Island, memory: MmesMemory) -> None:
    trial, mean, q, by_age, step, rng = island.trial, memory.mean, memory.q, memory.by_age, memory.shift, island.rng
    (count, dim), m = trial.shape, len(by_age)
    c_a = min(4 / dim, _MAX_C_A)
    gamma = 1 - (1 - c_a) ** m
    isotropic, along = island.radius * math.sqrt(1 - gamma), island.radius * math.sqrt(gamma / _MIXING_STRENGTH)
    for row in range((count + 1) // 2):
        for axis in range(dim):
            step[axis] = isotropic * rng.standard_normal()
        for _ in range(_MIXING_STRENGTH):
            age = int(-rng.standard_exponential() / math.log(1 - c_a)) % m
            add_scaled(step, along * rng.standard_normal(), q[by_age[m - 1 - age]])
        for axis in range(dim):
            trial[count - 1 - row, axis], trial[row, axis] = mean[axis] - step[axis], mean[axis] + step[axis]


@bare_kernel
def _has_converged(island: Island, memory: MmesMemory, order: Ints) -> bool:
    costs, count = island.trial_cost, len(order)
    best, median, worst = costs[order[0]], costs[order[count // 2]], costs[order[count - 1]]
    if median < memory.best_median or island.stalled == 0:
        memory.best_median, memory.improved_at = min(median, memory.best_median), island.generation
    memory.flat = memory.flat + 1 if has_settled(island, best, worst) else 0
    stalled = island.generation - memory.improved_at > 100 + 60 * island.dim // count
    return bool(memory.flat > _MAX_FLAT_GENERATIONS or stalled or not island.radius > _SHORTEST_STEP)


@operator(
    "strategy",
    memory=MmesMemory,
    path_rate=Knob(0.25, 2.5, 1, log=True, designed=False),
    step_rate=Knob(0.05, 1, 0.3, steered=False, designed=False),
    significance=Knob(0.01, 0.5, 0.05, log=True, values=(0.1, 0.2)),
)
def mmes(island: Island, knobs: Knobs, memory: MmesMemory) -> int:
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
