"""Nelder-Mead, with coefficients that depend on the dimension (Gao and Han 2012).

With several workers it evaluates a step's candidates at once, and moves several vertices (Lee and Wiswall 2007).
"""

import math

import numpy as np

from ....jit.kernels import bare_kernel, kernel
from ....jit.structs import Indices, Matrix, Struct, Vector
from ...engine.island import CONVERGED, EVALUATE, GO_ON, Island, Knobs
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..common import copy_values, fresh_trials, ranking, whole_batches
from ..members import has_settled, is_narrower

_MAX_DIM = 2000  # The simplex takes 32 MB there.
_REFLECT, _INSIDE, _OUTSIDE, _EXPAND = range(4)  # In the order in which they are worth evaluating ahead.
_CANDIDATES = 4
_REJECT = -1
_ADAPTIVE, _CLASSIC = range(2)


class SimplexMemory(Struct):
    x: Matrix
    cost: Vector
    order: Indices
    anchor: Vector
    total: Vector  # Of the vertices' offsets from the anchor, which keeps the sum precise in a tiny simplex.
    candidates: Matrix
    values: Vector  # NaN until they are asked for.
    asked: Indices
    steps: int
    rebuilding: bool


@kernel
def _ask_vertices(island: Island, memory: SimplexMemory, delta: float) -> int:
    """Ask for all vertices but the best: drawn towards it by `delta`, or at 0 set out along the axes."""
    x, order, dim = memory.x, memory.order, island.dim
    trial, best = fresh_trials(island, dim), x[order[0]]
    for row in range(dim):
        for axis in range(dim):
            trial[row, axis] = best[axis] + delta * (x[order[row + 1], axis] - best[axis])
        if delta == 0:
            step = max(island.radius, island.shared.integer_steps[row])
            trial[row, row] += step if best[row] + step <= 1 or best[row] < 0.5 else -step
    memory.rebuilding = True
    return EVALUATE


@bare_kernel
def _sort(memory: SimplexMemory) -> None:
    """By insertion, since few vertices move; a new vertex ranks behind its equals."""
    order, cost = memory.order, memory.cost
    for rank in range(1, len(order)):
        vertex, place = order[rank], rank
        while place and cost[order[place - 1]] > cost[vertex]:
            order[place], place = order[place - 1], place - 1
        order[place] = vertex


@bare_kernel
def _sum_vertices(memory: SimplexMemory) -> None:
    x, anchor, total = memory.x, memory.anchor, memory.total
    for axis in range(len(total)):
        anchor[axis], total[axis] = x[memory.order[0], axis], 0.0
    for vertex in range(len(x)):
        for axis in range(len(total)):
            total[axis] += x[vertex, axis] - anchor[axis]


@bare_kernel
def _lay_out_candidates(memory: SimplexMemory, n: float) -> None:
    """The four candidates of each moving vertex, on its line through the centroid of those that stay."""
    x, order, anchor, candidates = memory.x, memory.order, memory.anchor, memory.candidates
    staying = len(x) - len(candidates) // _CANDIDATES
    alpha, beta, gamma = 1.0, 1 + 2 / n, 0.75 - 0.5 / n  # Reflection, expansion and contraction.
    factors = (alpha, -gamma, gamma, beta)
    for axis in range(len(anchor)):
        total = memory.total[axis]
        for rank in range(staying, len(x)):
            total -= x[order[rank], axis] - anchor[axis]
        centroid = anchor[axis] + total / staying
        for row in range(len(candidates)):
            away = centroid - x[order[staying + row // _CANDIDATES], axis]
            candidates[row, axis] = min(max(centroid + factors[row % _CANDIDATES] * away, 0.0), 1.0)
    for row in range(len(candidates)):
        memory.values[row] = np.nan


@bare_kernel
def _verdict(memory: SimplexMemory, mover: int) -> int:
    """The row of the candidate that replaces a moving vertex, or whose value is needed next; or _REJECT."""
    cost, order, values, first = memory.cost, memory.order, memory.values, _CANDIDATES * mover
    staying, reflected = len(order) - len(values) // _CANDIDATES, values[first]
    own = cost[order[staying + mover]]
    if reflected < cost[order[0]]:
        return first if values[first + _EXPAND] >= reflected else first + _EXPAND
    if math.isnan(reflected) or reflected < cost[order[staying - 1]]:
        return first
    if reflected < own:
        return _REJECT if values[first + _OUTSIDE] > reflected else first + _OUTSIDE
    return _REJECT if values[first + _INSIDE] >= own else first + _INSIDE


@kernel
def _ask_candidates(island: Island, memory: SimplexMemory) -> bool:
    """Ask for the values that the step needs, and for others to fill the batch. False if it needs none."""
    values, asked, count = memory.values, memory.asked, 0
    for mover in range(len(values) // _CANDIDATES):
        row = _verdict(memory, mover)
        if row != _REJECT and math.isnan(values[row]):
            asked[count], values[row], count = row, np.inf, count + 1
    if count == 0:
        return False
    wanted = whole_batches(island, count)
    for row in range(len(values)):
        if count < wanted and math.isnan(values[row]) and values[row - row % _CANDIDATES] == np.inf:
            asked[count], count = row, count + 1
    trial = fresh_trials(island, count)
    for place in range(count):
        copy_values(memory.candidates[asked[place]], trial[place])
    return True


@bare_kernel
def _move_vertices(memory: SimplexMemory) -> bool:
    """False if no candidate was good enough, so that the simplex must shrink."""
    movers, moved = len(memory.values) // _CANDIDATES, False
    for mover in range(movers):
        row, vertex = _verdict(memory, mover), memory.order[len(memory.order) - movers + mover]
        if row != _REJECT:
            point, candidate = memory.x[vertex], memory.candidates[row]
            for axis in range(len(point)):
                memory.total[axis] += candidate[axis] - point[axis]
                point[axis] = candidate[axis]
            memory.cost[vertex], moved = memory.values[row], True
    _sort(memory)
    return moved


@kernel
def _begin(island: Island, memory: SimplexMemory) -> None:
    dim = island.dim
    rows = _CANDIDATES * max(min(island.shared.batch // _CANDIDATES, dim // 3), 1)
    memory.x, memory.cost = np.zeros((dim + 1, dim)), np.full(dim + 1, island.best_cost)
    copy_values(island.best_x, memory.x[0])
    memory.order, memory.anchor, memory.total = ranking(memory.cost), np.empty(dim), np.empty(dim)
    memory.candidates, memory.values, memory.asked = np.empty((rows, dim)), np.empty(rows), np.empty(rows, np.int64)


@operator(
    "search",
    memory=SimplexMemory,
    coefficients=Knob.choice("adaptive", "classic", designed=False),
    width=Knob(1e-15, 0.01, 1e-13, log=True, steered=False, designed=False),
)
def nelder_mead(island: Island, knobs: Knobs, memory: SimplexMemory) -> int:
    """The downhill simplex, for D + 1 steps a generation; its first edges have the start's `radius`.

    An attempt ends when the simplex is narrower than `width`, level, or settled far above the episode's best. Above
    2,000 variables it retires.
    """
    dim, trial, costs = island.dim, island.trial, island.trial_cost
    n = max(dim, 2.0) if knobs.coefficients == _ADAPTIVE else 2.0  # Gao and Han's are the classic ones at n = 2.
    if dim > _MAX_DIM:
        island.retired = True
        return CONVERGED
    if not island.resumed:
        memory.steps = 0
        if island.generation == 0 or len(memory.x) == 0:
            _begin(island, memory)
            return _ask_vertices(island, memory, 0.0)
        _sum_vertices(memory)
    elif memory.rebuilding:
        for row in range(dim):
            copy_values(trial[row], memory.x[memory.order[row + 1]])
            memory.cost[memory.order[row + 1]] = costs[row]
        _sort(memory)
        memory.rebuilding, memory.steps = False, dim + 1
    else:
        for place in range(len(costs)):
            memory.values[memory.asked[place]] = costs[place]
        if _ask_candidates(island, memory):
            return EVALUATE
        if not _move_vertices(memory):
            return _ask_vertices(island, memory, 1 - 1 / n)
        memory.steps += len(memory.values) // _CANDIDATES
    if memory.steps <= dim:
        _lay_out_candidates(memory, n)
        _ask_candidates(island, memory)
        return EVALUATE
    island.x, island.cost = memory.x.copy(), memory.cost.copy()
    best, worst = memory.cost[memory.order[0]], memory.cost[memory.order[dim]]
    level = best == np.inf or has_settled(island, best, worst)
    return CONVERGED if level or is_narrower(memory.x, knobs.width) else GO_ON
