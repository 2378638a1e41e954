"""A global line search along every axis at once, after Brent-STEP (Baudis and Posik 2015).

If the problem is separable, what was learned along one axis stays true when the others move.
"""

import math

import numpy as np

from ....jit.kernels import bare_kernel, kernel
from ....jit.structs import Indices, Matrix, Struct, Vector
from ....problems.arrays import Floats
from ...engine.island import CONVERGED, EVALUATE, GO_ON, INFEASIBLE, Island, Knobs
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..common import best_index, copy_values, fresh_trials

_MAX_POINTS = 200  # On one axis.
_AXES_PER_GENERATION = 128
_NARROWEST = 1e-13
_STEP_PERIOD = 6  # Every so many probes, STEP splits an interval although a parabola promises more.
_WORTH_A_PROBE = 0.01  # Of the most that any axis gains.
_FEWEST_TO_WAIT = 5
_LOPSIDED = 30  # A ratio of the two sides of a bracket.


class CoordinatesMemory(Struct):
    x: Vector
    cost: float
    # For each axis: its probes' positions in order, how far their costs lie above `cost`, and their number.
    at: Matrix
    rises: Matrix
    counts: Indices
    next_axis: int
    # This generation's probes.
    axes: Indices
    probes: Matrix
    probe_costs: Vector
    combining: bool


@bare_kernel
def _parabola_probe(at: Floats, rises: Floats) -> tuple[float, float, int]:
    """Of the dips, the points under both neighbours: the vertex that gains most, its gain, and their number."""
    probe, lowest, dips, last = -1.0, 0.0, 0, len(at) - 1
    for k in range(len(at) if last > 1 else 0):
        before, after = max(k - 1, 0), min(k + 1, last)
        if rises[k] > min(rises[before], rises[after]):
            continue
        m, dips = min(max(k, 1), last - 1), dips + 1  # A dip at a bound takes the next two points.
        left = (rises[m] - rises[m - 1]) / (at[m] - at[m - 1])
        curvature = ((rises[m + 1] - rises[m]) / (at[m + 1] - at[m]) - left) / (at[m + 1] - at[m - 1])
        vertex = (at[m - 1] + at[m]) / 2 - left / (2 * curvature)
        promise = rises[m] - curvature * (vertex - at[m]) ** 2
        if promise < lowest and at[before] < vertex < at[after] and abs(vertex - at[k]) > _NARROWEST:
            narrow, wide = at[m] - at[m - 1], at[m + 1] - at[m]
            probe, lowest = vertex, promise
            # Parabolas creep while one neighbour stays far away, so probe its side.
            if m == k and max(narrow, wide) > _LOPSIDED * max(min(narrow, wide), abs(vertex - at[k])):
                probe = at[k] + math.copysign(3 * max(min(narrow, wide), abs(vertex - at[k])), wide - narrow)
    return probe, -lowest, dips


@bare_kernel
def _easiest_probe(at: Floats, rises: Floats, depth: float, step: float) -> float:
    """STEP: the middle of the interval in which the flattest parabola would dip to `-depth`."""
    probe, easiest = -1.0, np.inf
    for k in range(len(at) - 1):
        width = at[k + 1] - at[k]
        difficulty = (math.sqrt(max(rises[k], 0.0) + depth) + math.sqrt(max(rises[k + 1], 0.0) + depth)) / width
        if difficulty < easiest and width > max(step, _NARROWEST):
            probe, easiest = (at[k] + at[k + 1]) / 2, difficulty
    return probe


@bare_kernel
def _survey_axes(island: Island, memory: CoordinatesMemory) -> tuple[float, bool]:
    """The most that a parabola gains on any axis, and whether each axis has shown only one dip."""
    most, unimodal = 0.0, True
    for axis in range(island.dim):
        if memory.counts[axis] < _MAX_POINTS and island.shared.integer_steps[axis] == 0:
            _, gain, dips = _parabola_probe(memory.at[axis, : memory.counts[axis]], memory.rises[axis])
            most, unimodal = max(most, gain), unimodal and dips <= 1
    return most, unimodal


@bare_kernel
def _choose_probe(
    island: Island, knobs: Knobs, memory: CoordinatesMemory, axis: int, most: float, unimodal: bool
) -> float:
    """-1 leaves the axis out. While all look unimodal, one that has little to gain waits for the others."""
    count, step, resolution = memory.counts[axis], island.shared.integer_steps[axis], 1e-15 * abs(memory.cost)
    at, rises = memory.at[axis, :count], memory.rises[axis, :count]
    if count == _MAX_POINTS:
        return -1.0
    if at[0] > 0 or at[count - 1] < 1:
        return 0.0 if at[0] > 0 else 1.0
    if step == 0 and (unimodal or count % _STEP_PERIOD):
        probe, gain, _ = _parabola_probe(at, rises)
        if gain > max(resolution, _WORTH_A_PROBE * most):
            return probe
        if unimodal and most > resolution and count > _FEWEST_TO_WAIT:
            return -1.0
    typical = 0.0
    for k in range(count):
        typical += math.sqrt(max(rises[k], 0.0)) if rises[k] < INFEASIBLE else 0.0
    return _easiest_probe(at, rises, knobs.depth * (typical / count) ** 2 + 1e-300, step)


@bare_kernel
def _insert(memory: CoordinatesMemory, axis: int, position: float, rise: float) -> None:
    at, rises, place = memory.at[axis], memory.rises[axis], memory.counts[axis]
    while place and at[place - 1] > position:
        at[place], rises[place] = at[place - 1], rises[place - 1]
        place -= 1
    at[place], rises[place] = position, min(rise, INFEASIBLE)
    memory.counts[axis] += 1


@bare_kernel
def _move(memory: CoordinatesMemory, axis: int, position: float, rise: float) -> None:
    memory.x[axis] = position
    for k in range(memory.counts[axis]):
        memory.rises[axis, k] -= rise


@kernel
def _ask_probes(island: Island, knobs: Knobs, memory: CoordinatesMemory) -> int:
    dim = island.dim
    trial, axes, count = np.empty((min(dim, _AXES_PER_GENERATION), dim)), np.empty(dim, np.int64), 0
    most, unimodal = _survey_axes(island, memory)
    for _ in range(dim):
        axis, memory.next_axis = memory.next_axis, (memory.next_axis + 1) % dim
        probe = _choose_probe(island, knobs, memory, axis, most, unimodal)
        if probe >= 0:
            copy_values(memory.x, trial[count])
            trial[count, axis], axes[count] = probe, axis
            count += 1
            if count == len(trial):
                break
    island.trial, memory.axes, memory.combining = trial[:count], axes[:count], False
    return EVALUATE if count else CONVERGED


@kernel
def _read_probes(island: Island, memory: CoordinatesMemory) -> int:
    """Note each probe. If several improved, ask for the point that has all their moves."""
    probes, costs, axes = island.trial, island.trial_cost, memory.axes
    memory.probes, memory.probe_costs = probes, costs
    combined, improved = fresh_trials(island, 1)[0], 0
    copy_values(memory.x, combined)
    for row in range(len(axes)):
        _insert(memory, axes[row], probes[row, axes[row]], costs[row] - memory.cost)
        if costs[row] < memory.cost:
            combined[axes[row]] = probes[row, axes[row]]
            improved += 1
    memory.combining = improved > 1
    return EVALUATE if memory.combining else _accept(island, memory, np.inf)


@kernel
def _accept(island: Island, memory: CoordinatesMemory, combined_cost: float) -> int:
    costs, axes, before = memory.probe_costs, memory.axes, memory.cost
    best, promised = best_index(costs), 0.0
    for row in range(len(axes)):
        if costs[row] < before:
            promised += before - costs[row]
            if row == best or combined_cost < costs[best]:
                _move(memory, axes[row], memory.probes[row, axes[row]], costs[row] - before)
    memory.cost = min(before, costs[best], combined_cost)
    if memory.combining and promised > 1e-12 * abs(before):
        mismatch = abs(before - combined_cost - promised) / (promised + costs[best] - before + 1e-300)
        island.confidence += 0.5 * (1 / (1 + 30 * min(mismatch, 1e9)) - island.confidence)
    if not 0 <= island.confidence <= 1:
        island.confidence = 0.0
    island.x, island.cost = memory.x.reshape((1, island.dim)).copy(), np.full(1, memory.cost)
    return GO_ON


@operator(
    "search",
    memory=CoordinatesMemory,
    depth=Knob(1e-4, 1, 0.02, log=True, designed=False),
    trust=Knob(0, 0.45, 0.2, designed=False),
)
def coordinates(island: Island, knobs: Knobs, memory: CoordinatesMemory) -> int:
    """Searches every axis globally, by parabolas and by splitting the most promising interval.

    A larger `depth` favours wide intervals over low ones. It tests separability whenever it combines moves, and
    ends its attempt when its confidence in that falls below `trust`.
    """
    if island.resumed:
        return _accept(island, memory, island.trial_cost[0]) if memory.combining else _read_probes(island, memory)
    if island.generation == 0:
        dim = island.dim
        memory.x, memory.cost, memory.counts = island.best_x.copy(), island.best_cost, np.zeros(dim, np.int64)
        memory.at, memory.rises = np.empty((dim, _MAX_POINTS)), np.empty((dim, _MAX_POINTS))
        for axis in range(dim):
            _insert(memory, axis, memory.x[axis], 0.0)
    if island.confidence < knobs.trust or memory.cost == np.inf:
        return CONVERGED
    return _ask_probes(island, knobs, memory)
