"""CMA-ES, after Hansen's tutorial (2016), whose equation numbers are cited.

It samples through a Cholesky factor, not an eigenbasis (Krause et al. 2016). A sample outside the box is evaluated
at the nearest point inside and loses ranks by its distance, so the distribution itself is never distorted.
"""

import math
from typing import Any

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel, kernel
from ....problems.arrays import Floats, Ints
from ...engine.island import CONVERGED, GO_ON, INFEASIBLE, Island, Knobs, Memory
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..algebra import add_scaled, cholesky, column_products, combine_rows, identity, rescale, solve_transposed, trace
from ..common import copy_values, dot, ranking

# Above this many variables a full matrix costs more time than it saves evaluations.
MAX_FULL_DIM = 150
_LONGEST_STEP = 0.6
_ORTHOGONAL, _MIRRORED, _PLAIN = range(3)

_KNOBS: dict[str, Any] = {
    "sampling": Knob.choice("orthogonal", "mirrored", "plain", designed=False),
    "active": Knob.choice("yes", "no", designed=False),
    "learning": Knob(0.25, 4, 1, log=True, values=(1.5, 2)),
    "step_rate": Knob(0.25, 4, 1, log=True, designed=False),
    "growth": Knob(-0.5, 0.5, 0, designed=False),
    "patience": Knob(0.1, 10, 1, log=True, designed=False),
}
_MEMORY = {
    **dict.fromkeys(("mean", "deviations", "path", "step_path", "weights", "excess", "scratch", "shift"), "vector"),
    **dict.fromkeys(("covariance", "z", "y", "weighted"), "matrix"),
    **dict.fromkeys(("mass", "negative_mass", "best_median", "window_best", "window_gain", "fade"), float),
    **dict.fromkeys(("factored_at", "improved_at", "flat", "injected"), int),
    **dict.fromkeys(("full", "outside"), bool),
}


@kernel
def _begin(island: Island, memory: Memory, full: bool) -> None:
    dim, count = island.dim, island.size
    memory.full, memory.mean, memory.deviations = full, island.best_x.copy(), np.full(dim, 1.0)
    memory.path, memory.step_path = np.zeros(dim), np.zeros(dim)
    memory.scratch, memory.shift = np.zeros(max(dim, count)), np.zeros(dim)
    memory.z, memory.y, memory.excess = np.empty((count, dim)), np.empty((count, dim)), np.zeros(count)
    memory.weighted = np.empty((2, count))
    memory.best_median = memory.window_best = memory.window_gain = np.inf
    memory.factored_at = memory.improved_at = memory.flat = 0
    memory.fade, memory.covariance = 1.0, np.full((1, dim), 1.0)
    if full:
        inherited, island.frame = island.frame, identity(dim, 1.0)
        memory.covariance = column_products(inherited) if len(inherited) else identity(dim, 1.0)
        rescale(memory.covariance, dim / trace(memory.covariance))
        if not cholesky(memory.covariance, 0.0, island.frame):
            memory.covariance, island.frame = identity(dim, 1.0), identity(dim, 1.0)
    else:
        island.frame = np.empty((0, 0))
    memory.weights = np.empty(count)
    _set_weights(memory)


@bare_kernel
def _set_weights(memory: Memory) -> None:
    """Equation 49, scaled so that the positive weights sum to 1 and the negative ones to -1."""
    weights, count = memory.weights, len(memory.weights)
    positive = negative = 0.0
    for rank in range(count):
        weights[rank] = math.log((count + 1) / 2 / (rank + 1))
        positive, negative = positive + max(weights[rank], 0.0), negative - min(weights[rank], 0.0)
    for rank in range(count):
        weights[rank] /= positive if weights[rank] > 0 else negative
    half = count // 2
    memory.mass = 1 / dot(weights[:half], weights[:half])
    memory.negative_mass = 1 / dot(weights[half:], weights[half:])


@bare_kernel
def _orthogonalise(z: Floats, rows: int) -> None:
    """Gram-Schmidt within blocks of `dim` rows; each row keeps its length."""
    dim = z.shape[1]
    for row in range(rows):
        length = dot(z[row], z[row])
        for other in range(row - row % dim, row):
            add_scaled(z[row], -dot(z[row], z[other]) / dot(z[other], z[other]), z[other])
        factor = math.sqrt(length / dot(z[row], z[row]))
        for axis in range(dim):
            z[row, axis] *= factor


@bare_kernel
def _sample(island: Island, memory: Memory, sampling: int) -> None:
    z, y, trial, mean, deviations = memory.z, memory.y, island.trial, memory.mean, memory.deviations
    (count, dim), radius, rng, frame = z.shape, island.radius, island.rng, island.frame
    drawn = count if sampling == _PLAIN else (count + 1) // 2
    for row in range(drawn):
        for axis in range(dim):
            z[row, axis] = rng.standard_normal()
    if sampling == _ORTHOGONAL:
        _orthogonalise(z, drawn)
    for row in range(drawn):
        if memory.full:
            combine_rows(z[row], frame, y[row])
        else:
            for axis in range(dim):
                y[row, axis] = z[row, axis] * deviations[axis]
    for row in range(count - drawn):
        for axis in range(dim):
            z[row + drawn, axis], y[row + drawn, axis] = -z[row, axis], -y[row, axis]
    outside = 0
    for row in range(count):
        for axis in range(dim):
            value = trial[row, axis] = mean[axis] + radius * y[row, axis]
            outside += (value < 0) | (value > 1)
    memory.outside, memory.injected = outside > 0, -1
    if outside:
        for row in range(count):
            excess = 0.0
            for axis in range(dim):
                excess += (max(abs(trial[row, axis] - 0.5) - 0.5, 0.0) / (radius * deviations[axis])) ** 2
            memory.excess[row] = excess
    if len(island.hint) and memory.full:
        _inject(island, memory, count - 1)
    _nudge_integers(island, deviations)


@bare_kernel
def _inject(island: Island, memory: Memory, row: int) -> None:
    """Put a model's optimum among the samples, shortened for the update (Hansen 2011)."""
    z, y, dim = memory.z[row], memory.y[row], island.dim
    for axis in range(dim):
        island.trial[row, axis] = island.hint[axis]
        z[axis] = y[axis] = (island.hint[axis] - memory.mean[axis]) / island.radius
    solve_transposed(island.frame, z)
    factor = min(1.0, (math.sqrt(dim) + 2 * dim / (dim + 2)) / math.sqrt(dot(z, z) + 1e-300))
    for axis in range(dim):
        z[axis], y[axis] = factor * z[axis], factor * y[axis]
    memory.injected, memory.excess[row] = row, 0.0


@bare_kernel
def _nudge_integers(island: Island, deviations: Floats) -> None:
    """Keep trying the neighbours of an integer whose deviation has fallen below one step."""
    steps, trial = island.shared.integer_steps, island.trial
    for axis in range(island.dim):
        if steps[axis] > 4 * island.radius * deviations[axis] and island.rng.random() * island.dim < 1:
            row = int(island.rng.random() * len(trial))
            trial[row, axis] += steps[axis] if island.rng.random() < 0.5 else -steps[axis]


@bare_kernel
def _has_converged(island: Island, memory: Memory, order: Ints, patience: float) -> bool:
    costs, count, generation = island.trial_cost, len(order), island.generation
    best, median, late = costs[order[0]], costs[order[count // 2]], costs[order[(3 * count) // 4]]
    memory.flat = 0 if late - best > 2e-15 * abs(best) else memory.flat + 1
    if late == best:  # On a plateau selection is blind, and only a wider view helps.
        island.radius *= 1.5
    if median < memory.best_median or island.stalled == 0:
        memory.best_median, memory.improved_at = min(median, memory.best_median), generation
    window = 5 + 10 * island.dim // count
    if generation % window == 0:
        memory.window_gain, memory.window_best = memory.window_best - island.best_cost, island.best_cost
    gap = island.best_cost - island.shared.best_cost
    beaten = island.best_cost < INFEASIBLE and gap > 100 * patience**2 * (late - best + memory.window_gain)
    return bool(memory.flat > 4 or beaten or generation - memory.improved_at > patience * (40 + 6 * window))


@bare_kernel
def _follow_paths(island: Island, knobs: Knobs, memory: Memory, order: Ints) -> None:
    """Move the mean, the paths and the step size (equations 42 to 45)."""
    (count, dim), mass, weights = memory.z.shape, memory.mass, memory.weighted[0]
    for rank in range(count):
        weights[order[rank]] = max(memory.weights[rank], 0.0)
    variance = 1 / mass
    if knobs.sampling != _PLAIN:  # Mirrored pairs cancel, which would otherwise read as a reason to shrink.
        for row in range(count // 2):
            variance -= 2 * weights[row] * weights[row + (count + 1) // 2]
    step_rate = min(knobs.step_rate * (mass + 2) / (dim + mass + 3), 1.0)
    path_rate = (4 + mass / dim) / (dim + 4 + 2 * mass / dim)
    shift, step_path, path, mean = memory.shift, memory.step_path, memory.path, memory.mean
    combine_rows(weights, memory.z, shift)
    gain = math.sqrt(step_rate * (2 - step_rate) / max(variance, 1e-12))
    for axis in range(dim):
        step_path[axis] = (1 - step_rate) * step_path[axis] + gain * shift[axis]
    memory.fade *= (1 - step_rate) ** 2
    squared = dot(step_path, step_path) / (1 - memory.fade)
    settled = squared < dim * (2 + 4 / (dim + 1))
    combine_rows(weights, memory.y, shift)
    gain = settled * math.sqrt(path_rate * (2 - path_rate) * mass)
    for axis in range(dim):
        path[axis] = (1 - path_rate) * path[axis] + gain * shift[axis]
        mean[axis] += island.radius * shift[axis]
    damping = 1 + step_rate + 2 * max(0.0, math.sqrt(max(mass - 1, 0.0) / (dim + 1)) - 1)
    expected = math.sqrt(dim) * (1 - 1 / (4 * dim) + 1 / (21 * dim * dim))
    island.radius *= math.exp(min(step_rate / damping * (math.sqrt(squared) / expected - 1 + knobs.growth), 1.0))


@bare_kernel
def _adapt_covariance(island: Island, knobs: Knobs, memory: Memory, order: Ints) -> float:
    """Equations 46, 47 and 50 to 58. Returns the total learning rate."""
    z, y, path, covariance, mass = memory.z, memory.y, memory.path, memory.covariance, memory.mass
    count, dim = z.shape
    speed = knobs.learning * (1.0 if memory.full else (dim + 2) / 3)
    rank_one = min(speed * 2 / ((dim + 1.3) ** 2 + mass), 0.5)
    rank_mu = min(speed * 2 * (mass - 1.75 + 1 / mass) / ((dim + 2) ** 2 + mass), 0.95 - rank_one)
    negative = min(1 + rank_one / rank_mu, 1 + 2 * memory.negative_mass / (mass + 2))
    negative = 0.0 if knobs.active else min(negative, (1 - rank_one - rank_mu) / (dim * rank_mu))
    weights, scaled, change = memory.weighted[0], memory.weighted[1], memory.shift
    for rank in range(count):
        row, weight = order[rank], rank_mu * memory.weights[rank]
        if weight < 0:
            weight *= negative * (row != memory.injected) * dim / (dot(z[row], z[row]) + 1e-300)
        weights[row] = weight
    distinct = count
    if knobs.sampling != _PLAIN:  # A mirror image has the same outer product.
        half = (count + 1) // 2
        distinct = half
        for row in range(half, count):
            if row == memory.injected:
                copy_values(y[row], y[half])
                weights[half], distinct = weights[row], half + 1
            else:
                weights[row - half] += weights[row]
    keep = 1 - rank_one - rank_mu * (1 - negative)
    if memory.full:
        for i in range(dim):
            for row in range(distinct):
                scaled[row] = weights[row] * y[row, i]
            combine_rows(scaled[:distinct], y, change)
            along = rank_one * path[i]
            for j in range(dim):
                covariance[i, j] = keep * covariance[i, j] + along * path[j] + change[j]
    else:
        for j in range(dim):
            covariance[0, j] = keep * covariance[0, j] + rank_one * path[j] ** 2
        for row in range(distinct):
            for j in range(dim):
                covariance[0, j] += weights[row] * y[row, j] ** 2
    return float(rank_one + rank_mu)


@bare_kernel
def _refresh_frame(island: Island, memory: Memory, rate: float) -> bool:
    """Factor the covariance once it has changed enough. False if the search has run out of precision."""
    covariance, dim = memory.covariance, island.dim
    if memory.full and (island.generation - memory.factored_at) * rate * dim > 0.5:
        memory.factored_at = island.generation
        if not cholesky(covariance, 0.0, island.frame):
            return False
    longest = 0.0
    for axis in range(dim):
        memory.deviations[axis] = math.sqrt(covariance[axis if memory.full else 0, axis])
        longest = max(longest, memory.deviations[axis])
    island.radius = min(island.radius, _LONGEST_STEP / longest)
    return bool(island.radius * longest > 2e-16 and 1e-30 < longest < 1e30)


@fast_kernel
def _generation(island: Island, knobs: Knobs, memory: Memory, full: bool) -> int:
    # A plug-in further down the chain may have replaced the samples.
    intact = len(island.trial) == len(island.trial_cost) == len(memory.z) and len(island.frame) == full * island.dim
    if island.generation == 0 or not intact:
        _begin(island, memory, full)
    else:
        order = ranking(island.trial_cost)
        island.x, island.cost = island.trial, island.trial_cost
        if _has_converged(island, memory, order, knobs.patience):
            return CONVERGED
        if memory.outside:
            ranks = memory.scratch[: len(order)]
            for rank in range(len(order)):
                ranks[order[rank]] = rank + memory.excess[order[rank]] * len(order) / island.dim
            order = ranking(ranks)
        _follow_paths(island, knobs, memory, order)
        rate = _adapt_covariance(island, knobs, memory, order)
        if full and len(island.hint_covariance):
            rate = _blend_in(memory.covariance, island)
        if not _refresh_frame(island, memory, rate):
            return CONVERGED
        if full and island.stalled == 0 and island.best_cost <= island.shared.best_cost:
            island.shared.best_frame = island.frame  # Not a copy: it goes on learning until the run ends.
    island.trial = np.empty(memory.z.shape)
    _sample(island, memory, knobs.sampling)
    return GO_ON


@bare_kernel
def _blend_in(covariance: Floats, island: Island) -> float:
    """Move towards the covariance that a model suggests."""
    suggested, weight = island.hint_covariance, island.hint_weight
    for i in range(len(covariance)):
        for j in range(len(covariance)):
            covariance[i, j] += weight * (suggested[i, j] - covariance[i, j])
    return 1.0


@operator("strategy", memory=_MEMORY, **_KNOBS)
def cma(island: Island, knobs: Knobs, memory: Memory) -> int:
    """Active CMA-ES with mirrored, orthogonal sampling; above 150 variables it learns only the diagonal.

    `learning` and `step_rate` multiply the rates of the covariance and of the step-size path, `growth` biases the
    step size, and `patience` delays giving up a run that stalls or cannot catch up with the best point.
    """
    return _generation(island, knobs, memory, island.dim <= MAX_FULL_DIM)


@operator("strategy", memory=_MEMORY, **_KNOBS)
def sep_cma(island: Island, knobs: Knobs, memory: Memory) -> int:
    """CMA-ES with a diagonal covariance, which it learns faster (Ros and Hansen 2008)."""
    return _generation(island, knobs, memory, False)
