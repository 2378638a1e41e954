"""A search along one step, by parabolas. A gradient costs many evaluations, so it pays to be fairly exact."""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel
from ....jit.structs import Vector
from ....problems.arrays import Floats
from ...engine.island import Island
from ..common import fresh_trials
from .differences import Differences

_MAX_ROUNDS = 10
# Safeguards on a parabola's vertex, as shares of the shortest or the best length so far, or of a bracket's sides.
_MIN_BACKTRACK, _MAX_BACKTRACK, _BLIND_BACKTRACK = 0.03, 0.5, 0.2
_MAX_GROWTH, _MAX_ABOVE, _MAX_BELOW = 8, 0.6, 0.8
PENALTY_MARGIN = 1.5


class LineSearch(Differences):
    step: Vector
    slope: float
    penalties: Vector
    lengths: Vector
    merits: Vector
    tried: int
    found: int  # The best of those tried; 0 is x itself.
    found_x: Vector
    found_values: Vector


@bare_kernel
def merit(values: Floats, penalties: Floats) -> float:
    """The l1 merit function: the cost plus each constraint's weighted shortfall. Infinite for a failed evaluation."""
    total = values[0]
    for row in range(len(penalties)):
        if not values[1 + row] >= 0:
            total -= penalties[row] * values[1 + row]
    return float(total) if math.isfinite(total) else np.inf


@bare_kernel
def update_penalties(penalties: Floats, multipliers: Floats) -> None:
    """Powell's rule (1978) for the merit's weights. Departure: the margin."""
    for row in range(len(penalties)):
        penalties[row] = max(PENALTY_MARGIN * multipliers[row], (penalties[row] + multipliers[row]) / 2)


@fast_kernel
def begin_line(island: Island, memory: LineSearch) -> None:
    capacity = 1 + _MAX_ROUNDS * island.shared.batch
    memory.lengths, memory.merits = np.zeros(capacity), np.full(capacity, merit(memory.values, memory.penalties))
    memory.tried, memory.found = 1, 0
    request_lengths(island, memory, 1.0)


@fast_kernel
def request_lengths(island: Island, memory: LineSearch, length: float) -> None:
    """Try `length`; the rest of a batch goes alternately below and above it."""
    trial, x, step = fresh_trials(island, island.shared.batch), memory.x, memory.step
    ratio = 1 + 4 / max(len(trial), 4)
    for row in range(len(trial)):
        scaled = memory.lengths[memory.tried + row] = length * ratio ** ((row + 1) // 2 * (-1.0 if row % 2 else 1.0))
        for axis in range(island.dim):
            trial[row, axis] = x[axis] + scaled * step[axis]


@fast_kernel
def read_lengths(island: Island, memory: LineSearch, values: Floats) -> None:
    for row in range(len(values)):
        memory.merits[memory.tried] = merit(values[row], memory.penalties)
        if memory.merits[memory.tried] < memory.merits[memory.found]:
            memory.found, memory.found_x, memory.found_values = memory.tried, island.trial[row], values[row]
        memory.tried += 1


@bare_kernel
def next_length(memory: LineSearch, tolerance: float, resolution: float) -> float:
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
        shorter = min(max(vertex, _MIN_BACKTRACK * shortest), _MAX_BACKTRACK * shortest)
        shorter = shorter if merits[above] < np.inf else _BLIND_BACKTRACK * shortest
        return float(shorter) if -slope * shorter > resolution else 0.0
    if len(memory.penalties):  # The merit has kinks, and full steps are what converges fast.
        return 0.0
    descent = (merits[found] - merits[below]) / (best - lengths[below])
    if above >= 0 and (below > 0 or lengths[above] < 3 * best):
        ascent = (merits[above] - merits[found]) / (lengths[above] - best)
        curvature = (ascent - descent) / (lengths[above] - lengths[below])
    else:
        curvature = (descent - slope) / (best + lengths[below])
    vertex = (best + lengths[below]) / 2 - descent / (2 * curvature) if curvature > 0 else np.inf
    ceiling = _MAX_GROWTH * best if above < 0 else best + _MAX_ABOVE * (lengths[above] - best)
    vertex = min(max(vertex, best - _MAX_BELOW * (best - lengths[below])), ceiling)
    if above >= 0 and merits[above] == merits[found]:
        return 0.0
    return float(vertex) if abs(vertex - best) > tolerance * best else 0.0
