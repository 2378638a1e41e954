"""A search along one step, by parabolas. A gradient costs many evaluations, so it pays to be fairly exact."""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel
from ....problems.arrays import Floats
from ...engine.island import Island, Memory
from ..common import fresh_trials

_MAX_ROUNDS = 10

LINE_MEMORY = {
    **dict.fromkeys(("step", "penalties", "lengths", "merits", "found_x", "found_values"), "vector"),
    **dict.fromkeys(("tried", "found"), int),
    "slope": float,
}


@bare_kernel
def merit(values: Floats, penalties: Floats) -> float:
    """The cost plus the weighted shortfall of each constraint; infinite for a failed evaluation."""
    total = values[0]
    for row in range(len(penalties)):
        if not values[1 + row] >= 0:
            total -= penalties[row] * values[1 + row]
    return float(total) if math.isfinite(total) else np.inf


@fast_kernel
def begin_line(island: Island, memory: Memory) -> None:
    capacity = 1 + _MAX_ROUNDS * island.shared.batch
    memory.lengths, memory.merits = np.zeros(capacity), np.full(capacity, merit(memory.values, memory.penalties))
    memory.tried, memory.found = 1, 0
    request_lengths(island, memory, 1.0)


@fast_kernel
def request_lengths(island: Island, memory: Memory, length: float) -> None:
    """Try `length`; the rest of a batch goes alternately below and above it."""
    trial, x, step = fresh_trials(island, island.shared.batch), memory.x, memory.step
    ratio = 1 + 4 / max(len(trial), 4)
    for row in range(len(trial)):
        scaled = memory.lengths[memory.tried + row] = length * ratio ** ((row + 1) // 2 * (-1.0 if row % 2 else 1.0))
        for axis in range(island.dim):
            trial[row, axis] = x[axis] + scaled * step[axis]


@fast_kernel
def read_lengths(island: Island, memory: Memory, values: Floats) -> None:
    for row in range(len(values)):
        memory.merits[memory.tried] = merit(values[row], memory.penalties)
        if memory.merits[memory.tried] < memory.merits[memory.found]:
            memory.found, memory.found_x, memory.found_values = memory.tried, island.trial[row], values[row]
        memory.tried += 1


@bare_kernel
def next_length(memory: Memory, tolerance: float, resolution: float) -> float:
    """The next length to try, or 0 once the best is within `tolerance` of the minimum or nothing can be gained."""
    lengths, merits, found, slope = memory.lengths, memory.merits, memory.found, memory.slope
    if memory.tried == len(lengths):
        return 0.0
    best, below, above = lengths[found], 0, -1
    for index in range(memory.tried):
        if lengths[below] < lengths[index] < best:
            below = index
        elif lengths[index] > best and (above < 0 or lengths[index] < lengths[above]):
            above = index
    if found == 0:
        shortest = lengths[above]
        vertex = -slope * shortest**2 / (2 * (merits[above] - merits[0] - slope * shortest))
        shorter = min(max(vertex, 0.03 * shortest), 0.5 * shortest) if merits[above] < np.inf else 0.2 * shortest
        return float(shorter) if -slope * shorter > resolution else 0.0
    if len(memory.penalties):  # The merit has kinks, and full steps are what converges fast.
        return 0.0
    descent = (merits[found] - merits[below]) / (best - lengths[below])
    if above >= 0 and (below > 0 or lengths[above] < 3 * best):
        ascent = (merits[above] - merits[found]) / (lengths[above] - best)
        bend = (ascent - descent) / (lengths[above] - lengths[below])
    else:
        bend = (descent - slope) / (best + lengths[below])
    vertex = (best + lengths[below]) / 2 - descent / (2 * bend) if bend > 0 else np.inf
    ceiling = 8 * best if above < 0 else best + 0.6 * (lengths[above] - best)
    vertex = min(max(vertex, best - 0.8 * (best - lengths[below])), ceiling)
    if above >= 0 and merits[above] == merits[found]:
        return 0.0
    return float(vertex) if abs(vertex - best) > tolerance * best else 0.0
