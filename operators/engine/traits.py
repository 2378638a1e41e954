"""What an episode learns of its objective: from the probes in its first sample, and from each later evaluation."""

import math

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...problems.arrays import Floats
from .island import INFEASIBLE, Island, Shared

# A probe repeats a point of the first sample with each real variable moved this far in the unit cube. The first is as
# short as a finite difference, and the second shows what an objective that ignores the first can tell apart.
PROBES = (1e-8, 1e-4)
_STEEPEST = 1e4  # Spreads of the costs for the width of the box, beyond which a slope counts as roughness.
_MOST_DIGITS = 9
_FAILURE_MEMORY = 50  # evaluations
_SAME_POINT = 2e-15  # in the unit cube
_OF_SPREAD, _OF_SIZE = 1e-7, 1e-11  # Shares of the costs' spread and size that so short a step may change.


@bare_kernel
def resolution_of(cost: float) -> float:
    """The place of its last digit, if it is rounded to a few decimal ones or to single precision; else 0."""
    if not 1e-290 < abs(cost) < INFEASIBLE:
        return np.inf
    place = 10.0 ** math.floor(math.log10(abs(cost)))
    for _ in range(_MOST_DIGITS):
        if abs(cost / place - np.rint(cost / place)) <= 1e-14 * abs(cost / place):
            return place
        place /= 10
    return 6e-8 * abs(cost) if np.float32(cost) == cost else 0.0


@bare_kernel
def probe_distance(x: Floats, row: int) -> float:
    """Which of PROBES leads from the row before to this one; 0 if none does."""
    farthest = 0.0
    for axis in range(x.shape[1] if row else 0):
        farthest = max(farthest, abs(x[row, axis] - x[row - 1, axis]))
    for distance in PROBES:
        if abs(farthest - distance) < 1e-3 * distance:
            return distance
    return 0.0


@kernel
def measure(x: Floats, costs: Floats) -> tuple[float, float, float, float, float]:
    """Of points in the order of their evaluation: `input_resolution`, `output_resolution`, `noise`, `roughness`
    and `failure_rate`.
    """
    short = long = np.nan
    output, failures, lowest, log_height, heights = np.inf, 0, np.inf, 0.0, 0
    for row in range(len(costs)):
        failures += not math.isfinite(costs[row])
        output, lowest = min(output, resolution_of(costs[row])), costs[row] if costs[row] < lowest else lowest
        distance = probe_distance(x, row)
        if distance and math.isfinite(costs[row] - costs[row - 1]):
            change = abs(costs[row] - costs[row - 1])
            short, long = (change, long) if distance == PROBES[0] else (short, change)
    for cost in costs:
        if lowest < cost < np.inf:
            log_height, heights = log_height + math.log(cost - lowest), heights + 1
    spread = math.exp(log_height / max(heights, 1))
    smooth = not short > _STEEPEST * PROBES[0] * spread or long > 0.01 * short * PROBES[1] / PROBES[0]
    noise, output = 0.0 if smooth else short / math.sqrt(2), output if output < np.inf else 0.0
    blind = short == 0 and heights > 0 and (long > 0 or not output)
    return PROBES[0] * blind, output, noise, noise / spread, failures / max(len(costs), 1)


@kernel
def learn_from_sample(shared: Shared, x: Floats, values: Floats) -> None:
    traits = measure(x, values[:, 0].copy())
    shared.input_resolution, shared.output_resolution, shared.noise, shared.roughness, shared.failure_rate = traits
    if shared.noise and not shared.noise_known:
        shared.noisy = shared.noise_known = True


@bare_kernel
def learn_from_trials(island: Island) -> None:
    shared, costs = island.shared, island.trial_cost
    for row in range(len(island.trial_ids)):
        if shared.output_resolution:
            shared.output_resolution = min(shared.output_resolution, resolution_of(island.trial_values[row, 0]))
        if costs[row] == np.inf or shared.failure_rate > 1e-9:
            shared.failure_rate += ((costs[row] == np.inf) - shared.failure_rate) / _FAILURE_MEMORY
    if not shared.noise_known and len(island.trial) == 1:
        _learn_noise(island)


@bare_kernel
def _learn_noise(island: Island) -> None:
    """If the island's one trial repeats its best point, their costs show whether the objective is noisy or rough."""
    shared, before, cost = island.shared, island.best_cost, island.trial_cost[0]
    if max(cost, before) >= INFEASIBLE:
        return
    for axis in range(island.dim):
        if abs(island.trial[0, axis] - island.best_x[axis]) > _SAME_POINT:
            return
    typical = shared.sample_cost[len(shared.sample_cost) // 2]
    spread = abs(typical - cost) if cost != typical < INFEASIBLE else abs(cost)
    shared.noise_known = True
    shared.noisy = abs(cost - before) > _OF_SPREAD * min(spread, abs(cost)) + _OF_SIZE * (spread + abs(cost))
    if shared.noisy:
        shared.noise = abs(cost - before) / math.sqrt(2)
        shared.roughness = shared.noise / spread
