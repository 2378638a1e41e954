"""CMA-ES, with the symbols and equation numbers of Hansen's tutorial (2016); sigma is `island.radius`.

Departures: it samples through a Cholesky factor of C, not an eigenbasis (Krause et al. 2016). A sample outside the box
is evaluated at the nearest point inside and loses ranks by its distance, so the distribution is never distorted.
"""

import math
from typing import Any

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel, kernel
from ....jit.structs import Matrix, Struct, Vector
from ....problems.arrays import Floats, Ints
from ...engine.island import CONVERGED, GO_ON, INFEASIBLE, Island, Knobs
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..algebra import add_scaled, cholesky, column_products, combine_rows, rescale, solve_transposed, trace
from ..common import copy_values, dot, ranking
from ..members import COST_ROUNDING

# Above this many variables a full matrix costs more time than it saves evaluations.
MAX_FULL_DIM = 150
_ALPHA_COV = 2
_MAX_C_1, _MAX_RATE = 0.5, 0.95  # Limits to c_1 and to c_1 + c_mu, which `learning` could otherwise take past 1.
_SHORTEST_STEP, _LONGEST_STEP = 2e-16, 0.6  # Of sigma times the largest deviation.
_MIN_DEVIATION, _MAX_DEVIATION = 1e-30, 1e30
_PLATEAU_GROWTH, _MAX_FLAT_GENERATIONS, _MOST_RETREATS = 1.5, 4, 12
_HOPELESS_GAP = 100  # To the best point, in multiples of the spread of the costs plus their recent fall.
_ORTHOGONAL, _MIRRORED, _PLAIN = range(3)
_ACTIVE, _INACTIVE = range(2)

_KNOBS: dict[str, Any] = {
    "sampling": Knob.choice("orthogonal", "mirrored", "plain", designed=False),
    "active": Knob.choice("yes", "no", designed=False),
    "learning": Knob(0.25, 4, 1, log=True, values=(1.5, 2)),
    "step_rate": Knob(0.25, 4, 1, log=True, designed=False),
    "growth": Knob(-0.5, 0.5, 0, designed=False),
    "patience": Knob(0.1, 10, 1, log=True, designed=False),
}


class CmaMemory(Struct):
    full: bool  # Otherwise C is one row, its diagonal.
    mean: Vector
    C: Matrix
    deviations: Vector  # The roots of C's diagonal.
    factored_at: int
    p_c: Vector
    p_sigma: Vector
    p_sigma_deficit: float  # (1 - c_sigma)^(2 g), the variance that p_sigma lacks for having begun at 0.
    weights: Vector
    mu_eff: float
    mu_eff_minus: float
    # One row for each sample.
    z: Matrix
    y: Matrix
    excess: Vector  # The squared distance to the box in deviations, if any sample is `outside`.
    outside: bool
    injected: int  # The row of a model's optimum, or -1.
    # For the tests of convergence.
    best_median: float
    improved_at: int
    window_best: float
    window_gain: float
    flat: int
    retreats: int
    # Scratch space.
    per_sample: Matrix
    per_axis: Vector


@kernel
def _begin(island: Island, memory: CmaMemory, full: bool) -> None:
    dim, count = island.dim, island.size
    memory.full, memory.mean, memory.deviations = full, island.best_x.copy(), np.full(dim, 1.0)
    memory.p_c, memory.p_sigma = np.zeros(dim), np.zeros(dim)
    memory.z, memory.y, memory.excess = np.empty((count, dim)), np.empty((count, dim)), np.zeros(count)
    memory.per_sample, memory.per_axis = np.empty((2, count)), np.zeros(dim)
    memory.best_median = memory.window_best = memory.window_gain = np.inf
    memory.factored_at = memory.improved_at = memory.flat = memory.retreats = 0
    memory.p_sigma_deficit, memory.C = 1.0, np.full((1, dim), 1.0)
    if full:
        inherited, island.frame = island.frame, np.eye(dim)
        memory.C = column_products(inherited) if len(inherited) else np.eye(dim)
        rescale(memory.C, dim / trace(memory.C))
        if not cholesky(memory.C, 0.0, island.frame):
            memory.C, island.frame = np.eye(dim), np.eye(dim)
    else:
        island.frame = np.empty((0, 0))
    memory.weights = np.empty(count)
    _set_weights(memory)


@bare_kernel
def _set_weights(memory: CmaMemory) -> None:
    """Equations 49 and 53, but the negative weights sum to -1: their alpha follows the knobs, and is applied later."""
    weights, count = memory.weights, len(memory.weights)
    positive = negative = 0.0
    for rank in range(count):
        weights[rank] = math.log((count + 1) / 2 / (rank + 1))
        positive, negative = positive + max(weights[rank], 0.0), negative - min(weights[rank], 0.0)
    for rank in range(count):
        weights[rank] /= positive if weights[rank] > 0 else negative
    mu = count // 2
    memory.mu_eff = 1 / dot(weights[:mu], weights[:mu])
    memory.mu_eff_minus = 1 / dot(weights[mu:], weights[mu:])


@bare_kernel
def _orthogonalise(z: Floats, rows: int) -> None:
    """Gram-Schmidt within blocks of `dim` rows; each row keeps its length (Wang, Emmerich and Bäck 2014)."""
    dim = z.shape[1]
    for row in range(rows):
        length = dot(z[row], z[row])
        for other in range(row - row % dim, row):
            add_scaled(z[row], -dot(z[row], z[other]) / dot(z[other], z[other]), z[other])
        factor = math.sqrt(length / dot(z[row], z[row]))
        for axis in range(dim):
            z[row, axis] *= factor


@bare_kernel
def _sample(island: Island, memory: CmaMemory, sampling: int) -> None:
    """Equations 38 to 40. Unless sampling is plain, the second half mirrors the first (Brockhoff et al. 2010)."""
    z, y, trial, mean, deviations = memory.z, memory.y, island.trial, memory.mean, memory.deviations
    (count, dim), sigma, rng, frame = z.shape, island.radius, island.rng, island.frame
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
            value = trial[row, axis] = mean[axis] + sigma * y[row, axis]
            outside += (value < 0) | (value > 1)
    memory.outside, memory.injected = outside > 0, -1
    if outside:
        for row in range(count):
            excess = 0.0
            for axis in range(dim):
                excess += (max(abs(trial[row, axis] - 0.5) - 0.5, 0.0) / (sigma * deviations[axis])) ** 2
            memory.excess[row] = excess
    if len(island.hint) and memory.full:
        _inject(island, memory, count - 1)
    _nudge_integers(island, deviations)


@bare_kernel
def _inject(island: Island, memory: CmaMemory, row: int) -> None:
    """Put a model's optimum among the samples, with z clipped to the length c_y for the update (Hansen 2011)."""
    z, y, dim = memory.z[row], memory.y[row], island.dim
    for axis in range(dim):
        island.trial[row, axis] = island.hint[axis]
        z[axis] = y[axis] = (island.hint[axis] - memory.mean[axis]) / island.radius
    solve_transposed(island.frame, z)
    c_y = math.sqrt(dim) + 2 * dim / (dim + 2)
    factor = min(1.0, c_y / math.sqrt(dot(z, z) + 1e-300))
    for axis in range(dim):
        z[axis], y[axis] = factor * z[axis], factor * y[axis]
    memory.injected, memory.excess[row] = row, 0.0


@bare_kernel
def _nudge_integers(island: Island, deviations: Floats) -> None:
    """Keep trying the neighbours of an integer whose deviation has fallen below a quarter of a step."""
    steps, trial = island.shared.integer_steps, island.trial
    for axis in range(island.dim):
        if steps[axis] > 4 * island.radius * deviations[axis] and island.rng.random() * island.dim < 1:
            row = int(island.rng.random() * len(trial))
            trial[row, axis] += steps[axis] if island.rng.random() < 0.5 else -steps[axis]


@bare_kernel
def _has_converged(island: Island, memory: CmaMemory, order: Ints, patience: float) -> bool:
    """Departure: the tests are relative to the costs, and one gives up an attempt that cannot catch up."""
    costs, count, generation = island.trial_cost, len(order), island.generation
    best, median, late = costs[order[0]], costs[order[count // 2]], costs[order[(3 * count) // 4]]
    memory.flat = 0 if late - best > COST_ROUNDING * abs(best) else memory.flat + 1
    if late == best:  # On a plateau selection is blind, and only a wider view helps.
        island.radius *= _PLATEAU_GROWTH
    if median < memory.best_median or island.stalled == 0:
        memory.best_median, memory.improved_at = min(median, memory.best_median), generation
    memory.retreats *= island.stalled > 0
    window = 5 + 10 * island.dim // count
    if generation % window == 0:
        memory.window_gain, memory.window_best = memory.window_best - island.best_cost, island.best_cost
    gap = island.best_cost - island.shared.best_cost
    hopeless = island.best_cost < INFEASIBLE and gap > _HOPELESS_GAP * patience**2 * (late - best + memory.window_gain)
    stalled = generation - memory.improved_at > patience * (40 + 6 * window)
    return bool(memory.flat > _MAX_FLAT_GENERATIONS or hopeless or stalled)


@bare_kernel
def _follow_paths(island: Island, knobs: Knobs, memory: CmaMemory, order: Ints) -> None:
    """Move the mean, the evolution paths and sigma."""
    (count, dim), mu_eff, weights = memory.z.shape, memory.mu_eff, memory.per_sample[0]
    for rank in range(count):
        weights[order[rank]] = max(memory.weights[rank], 0.0)
    variance = 1 / mu_eff  # Of z_w under random selection.
    if knobs.sampling != _PLAIN:  # Departure: mirrored pairs cancel, which would otherwise read as a reason to shrink.
        for row in range(count // 2):
            variance -= 2 * weights[row] * weights[row + (count + 1) // 2]
    c_sigma = min(knobs.step_rate * (mu_eff + 2) / (dim + mu_eff + 3), 1.0)  # (55), with pycma's 3 for 5
    c_c = (4 + mu_eff / dim) / (dim + 4 + 2 * mu_eff / dim)  # (56)
    p_sigma, p_c, mean = memory.p_sigma, memory.p_c, memory.mean
    z_w = y_w = memory.per_axis  # One after the other.
    combine_rows(weights, memory.z, z_w)
    gain = math.sqrt(c_sigma * (2 - c_sigma) / max(variance, 1e-12))
    for axis in range(dim):
        p_sigma[axis] = (1 - c_sigma) * p_sigma[axis] + gain * z_w[axis]  # (43)
    memory.p_sigma_deficit *= (1 - c_sigma) ** 2
    squared = dot(p_sigma, p_sigma) / (1 - memory.p_sigma_deficit)
    h_sigma = squared < dim * (2 + 4 / (dim + 1))  # Departure: pycma's threshold.
    combine_rows(weights, memory.y, y_w)  # (41)
    gain = h_sigma * math.sqrt(c_c * (2 - c_c) * mu_eff)
    for axis in range(dim):
        p_c[axis] = (1 - c_c) * p_c[axis] + gain * y_w[axis]  # (45)
        mean[axis] += island.radius * y_w[axis]  # (42)
    d_sigma = 1 + c_sigma + 2 * max(0.0, math.sqrt(max(mu_eff - 1, 0.0) / (dim + 1)) - 1)  # (55)
    chi_n = math.sqrt(dim) * (1 - 1 / (4 * dim) + 1 / (21 * dim * dim))  # The expected length of N(0, I).
    # (44). Departures: the length is corrected for the deficit, and sigma grows by at most e.
    island.radius *= math.exp(min(c_sigma / d_sigma * (math.sqrt(squared) / chi_n - 1 + knobs.growth), 1.0))


@bare_kernel
def _adapt_covariance(island: Island, knobs: Knobs, memory: CmaMemory, order: Ints) -> float:
    """Equation 47, without its small term delta(h_sigma). Returns c_1 + c_mu."""
    z, y, p_c, C, mu_eff = memory.z, memory.y, memory.p_c, memory.C, memory.mu_eff
    count, dim = z.shape
    speed = knobs.learning * (1.0 if memory.full else (dim + 2) / 3)  # Ros and Hansen 2008
    c_1 = min(speed * _ALPHA_COV / ((dim + 1.3) ** 2 + mu_eff), _MAX_C_1)  # (57)
    # (58), with pycma's 1.75 for 2
    c_mu = min(speed * _ALPHA_COV * (mu_eff - 1.75 + 1 / mu_eff) / ((dim + 2) ** 2 + mu_eff), _MAX_RATE - c_1)
    alpha = min(1 + c_1 / c_mu, 1 + 2 * memory.mu_eff_minus / (mu_eff + 2))  # (50), (51)
    alpha = min(alpha, (1 - c_1 - c_mu) / (dim * c_mu)) if knobs.active == _ACTIVE else 0.0  # (52)
    weights, scaled, rank_mu = memory.per_sample[0], memory.per_sample[1], memory.per_axis
    for rank in range(count):
        row, weight = order[rank], c_mu * memory.weights[rank]
        if weight < 0:
            weight *= alpha * (row != memory.injected) * dim / (dot(z[row], z[row]) + 1e-300)  # (46)
        weights[row] = weight
    distinct = count
    if knobs.sampling != _PLAIN:  # A mirror image has the same outer product.
        distinct = half = (count + 1) // 2
        for row in range(half, count):
            if row == memory.injected:
                copy_values(y[row], y[half])
                weights[half], distinct = weights[row], half + 1
            else:
                weights[row - half] += weights[row]
    decay = 1 - c_1 - c_mu * (1 - alpha)
    if memory.full:
        for i in range(dim):
            for row in range(distinct):
                scaled[row] = weights[row] * y[row, i]
            combine_rows(scaled[:distinct], y, rank_mu)
            along = c_1 * p_c[i]
            for j in range(dim):
                C[i, j] = decay * C[i, j] + along * p_c[j] + rank_mu[j]
    else:
        for j in range(dim):
            C[0, j] = decay * C[0, j] + c_1 * p_c[j] ** 2
        for row in range(distinct):
            for j in range(dim):
                C[0, j] += weights[row] * y[row, j] ** 2
    return float(c_1 + c_mu)


@bare_kernel
def _refresh_frame(island: Island, memory: CmaMemory, rate: float) -> bool:
    """Factor the covariance once it has changed enough. False if the search has run out of precision."""
    C, dim = memory.C, island.dim
    if memory.full and (island.generation - memory.factored_at) * rate * dim > 0.5:
        memory.factored_at = island.generation
        if not cholesky(C, 0.0, island.frame):
            return False
    longest = 0.0
    for axis in range(dim):
        memory.deviations[axis] = math.sqrt(C[axis if memory.full else 0, axis])
        longest = max(longest, memory.deviations[axis])
    island.radius = min(island.radius, _LONGEST_STEP / longest)
    return bool(island.radius * longest > _SHORTEST_STEP and _MIN_DEVIATION < longest < _MAX_DEVIATION)


@fast_kernel
def _retreat(island: Island, knobs: Knobs, memory: CmaMemory) -> int:
    """Departure: if all samples failed, or tie above the attempt's best point, sample closer to that point."""
    copy_values(island.best_x, memory.mean)
    island.radius, memory.retreats = island.radius / 2, memory.retreats + 1
    island.trial = np.empty(memory.z.shape)
    _sample(island, memory, knobs.sampling)
    return GO_ON if memory.retreats < _MOST_RETREATS else CONVERGED


@fast_kernel
def _generation(island: Island, knobs: Knobs, memory: CmaMemory, full: bool) -> int:
    # A plug-in further down the chain may have replaced the samples.
    intact = len(island.trial) == len(island.trial_cost) == len(memory.z) and len(island.frame) == full * island.dim
    if island.generation == 0 or not intact:
        _begin(island, memory, full)
    else:
        order = ranking(island.trial_cost)
        island.x, island.cost = island.trial, island.trial_cost
        if island.best_cost < island.trial_cost[order[0]] == island.trial_cost[order[-1]]:
            return _retreat(island, knobs, memory)
        if _has_converged(island, memory, order, knobs.patience):
            return CONVERGED
        if memory.outside:
            ranks = memory.per_sample[0]
            for rank in range(len(order)):
                ranks[order[rank]] = rank + memory.excess[order[rank]] * len(order) / island.dim
            order = ranking(ranks)
        _follow_paths(island, knobs, memory, order)
        rate = _adapt_covariance(island, knobs, memory, order)
        if full and len(island.hint_covariance):
            rate = _blend_in(memory.C, island)
        if not _refresh_frame(island, memory, rate):
            return CONVERGED
        if full and island.stalled == 0 and island.best_cost <= island.shared.best_cost:
            island.shared.best_frame = island.frame  # Not a copy: it goes on learning until the attempt ends.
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


@operator("strategy", memory=CmaMemory, **_KNOBS)
def cma(island: Island, knobs: Knobs, memory: CmaMemory) -> int:
    """Active CMA-ES with mirrored, orthogonal sampling; above 150 variables it learns only the diagonal.

    `learning` and `step_rate` multiply the rates of the covariance and of the step-size path, `growth` biases the
    step size, and `patience` delays giving up an attempt that stalls or cannot catch up with the best point.
    """
    return _generation(island, knobs, memory, island.dim <= MAX_FULL_DIM)


@operator("strategy", memory=CmaMemory, **_KNOBS)
def sep_cma(island: Island, knobs: Knobs, memory: CmaMemory) -> int:
    """CMA-ES with a diagonal covariance, which it learns faster (Ros and Hansen 2008)."""
    return _generation(island, knobs, memory, False)
