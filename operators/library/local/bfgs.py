"""Bounded quasi-Newton search on finite differences; with constraints, sequential quadratic programming.

One generation is one iteration. It suspends for the gradient and for each point of the line search.
"""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel, kernel
from ....jit.structs import Matrix, Vector
from ....problems.arrays import Floats
from ...engine.island import CONVERGED, EVALUATE, GO_ON, INFEASIBLE, Island, Knobs
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..algebra import add_scaled, cholesky, column_products, inverse_transposed, rescale, trace
from ..common import copy_values, dot, fresh_trials
from ..optima import lands_on_optimum
from .differences import FIRST_PROBE, begin_probing, read_probes, request_probes
from .line_search import LineSearch, begin_line, merit, next_length, read_lengths, request_lengths, update_penalties
from .newton_step import constrained_step, limited_memory_step, update_hessian

MAX_DENSE_DIM = 150
_DEFAULT_PAIRS = 30
_SHORTEST_JUDGED, _MOST_REPAIRS = 1e-7, 6
_BASE, _GRADIENT, _LINE = range(3)
_NOISY_PROBE, _WIDEST_PROBE, _PLATEAU_GROWTH = 0.03, 0.1, 100


class BfgsMemory(LineSearch):
    phase: int
    hessian: Matrix
    steps: Matrix  # With limited memory, rings of s and y stand in for the Hessian.
    changes: Matrix
    updates: int
    old_jacobian: Matrix
    multipliers: Vector
    moved: bool
    gain: float  # Of the last line search.
    axis_probe: float
    hopeless: int  # Iterations in a row that could not catch up with the best point.
    repairs: int


@kernel
def _begin(island: Island, knobs: Knobs, memory: BfgsMemory) -> int:
    shared, dim = island.shared, island.dim
    memory.axes = np.flatnonzero(shared.integer_steps == 0)
    if not len(memory.axes) or (shared.noisy and len(shared.islands) > 1):
        island.retired = True
    if not len(memory.axes) or island.best_cost == np.inf or (island.retired and len(shared.islands) > 1):
        return CONVERGED
    pairs = knobs.pairs or (_DEFAULT_PAIRS if dim > MAX_DENSE_DIM else 0)
    constraints = 0 if pairs else shared.constraints
    memory.x, memory.values = island.best_x.copy(), np.full(1 + constraints, island.best_cost)
    memory.penalties, memory.multipliers, memory.step = np.zeros(constraints), np.zeros(constraints), np.zeros(dim)
    memory.steps, memory.changes = np.empty((pairs, dim)), np.empty((pairs, dim))
    memory.hessian = memory.old_jacobian = np.empty((0, 0))
    memory.updates = memory.hopeless = memory.repairs = 0
    memory.central, memory.gain = shared.noisy, np.inf
    memory.axis_probe = _first_probe(island)
    if shared.noise_known and not constraints:
        return _ask_gradient(island, knobs, memory)
    # A step too small to matter shows noise; and the start has only left the cost, not the constraint values.
    trial = fresh_trials(island, 1)
    for axis in range(dim):
        trial[0, axis] = memory.x[axis] + (1e-15 if memory.x[axis] < 0.75 else -1e-15)
    memory.phase = _BASE
    return EVALUATE


@bare_kernel
def _first_probe(island: Island) -> float:
    """About the root of the relative error in the objective's inputs or costs."""
    shared = island.shared
    spread = shared.sample_cost[len(shared.sample_cost) // 2] - shared.best_cost
    error = max(shared.input_resolution, shared.output_resolution / spread if spread > 0 else 0.0)
    return _NOISY_PROBE if shared.noisy else min(max(math.sqrt(error), FIRST_PROBE), _NOISY_PROBE)


@kernel
def _read_base(island: Island, knobs: Knobs, memory: BfgsMemory) -> int:
    shared, cost = island.shared, island.trial_cost[0]
    if shared.noisy and not memory.central:  # The engine has learned that from this very point.
        island.retired = len(shared.islands) > 1
        return CONVERGED
    if cost == np.inf:
        return CONVERGED
    memory.x, memory.values = island.trial[0], _outputs(island, memory)[0]
    return _ask_gradient(island, knobs, memory)


@kernel
def _outputs(island: Island, memory: BfgsMemory) -> Floats:
    """With limited memory, constraints act only through the engine's ordering."""
    values: Floats = island.trial_values
    return values if len(memory.penalties) else island.trial_cost.reshape((len(values), 1))


@bare_kernel
def _resolution(memory: BfgsMemory) -> float:
    """The change in cost that rounding can hide."""
    total = abs(memory.values[0])
    for axis in range(memory.old_jacobian.shape[1]):
        total += 0.3 * abs(memory.old_jacobian[0, axis])
    return float(2e-16 * total + 1e-300)


@kernel
def _ask_gradient(island: Island, knobs: Knobs, memory: BfgsMemory) -> int:
    if memory.updates and len(memory.hessian) and memory.axis_probe == FIRST_PROBE:
        length = max(2 * math.sqrt(_resolution(memory)), knobs.smoothing * math.sqrt(min(memory.gain, 1e300)))
        begin_probing(memory, memory.hessian, length * (10 if memory.central else 1))
    else:
        begin_probing(memory, np.empty((0, 0)), memory.axis_probe)
    request_probes(island, memory)
    memory.phase = _GRADIENT
    return EVALUATE


@fast_kernel
def _first_hessian(island: Island, gradient: Floats) -> Floats:
    """Shaped by the island's frame, and scaled so that the first step has the island's radius."""
    dim = island.dim
    hessian = np.eye(dim)
    if len(island.frame) and dot(island.shared.integer_steps, island.shared.integer_steps) == 0:
        factor = column_products(island.frame)
        rescale(factor, dim / trace(factor))
        if cholesky(factor, 1e-14, factor):
            hessian = column_products(inverse_transposed(factor))
    rescale(hessian, (math.sqrt(dot(gradient, gradient) / dim) or 1.0) / island.radius * dim / trace(hessian))
    return hessian


@fast_kernel
def _learn_curvature(island: Island, knobs: Knobs, memory: BfgsMemory) -> None:
    jacobian, old, s = memory.jacobian, memory.old_jacobian, memory.step
    y = jacobian[0].copy()
    add_scaled(y, -1.0, old[0])
    for row in range(len(memory.multipliers)):  # The curvature that matters is the Lagrangian's.
        add_scaled(y, -memory.multipliers[row], jacobian[1 + row])
        add_scaled(y, memory.multipliers[row], old[1 + row])
    if len(memory.steps):
        copy_values(s, memory.steps[memory.updates % len(memory.steps)])
        copy_values(y, memory.changes[memory.updates % len(memory.steps)])
    else:
        if memory.updates == 0 and dot(s, y) > 0:
            sBs = 0.0
            for i in range(len(s)):
                sBs += s[i] * dot(memory.hessian[i], s)
            rescale(memory.hessian, knobs.stiffness * dot(s, y) / sBs)
        update_hessian(memory.hessian, s, y, 1.0 if len(memory.multipliers) else knobs.relax)
    memory.updates += 1


@fast_kernel
def _choose_step(island: Island, memory: BfgsMemory) -> None:
    """Set the step, the merit's penalties, and the merit's slope along the step."""
    x, values, jacobian, step = memory.x, memory.values, memory.jacobian, memory.step
    if len(memory.steps):
        limited_memory_step(memory.steps, memory.changes, memory.updates, x, jacobian[0], step)
    else:
        factor = np.empty((island.dim, island.dim))
        if not (len(memory.hessian) and cholesky(memory.hessian, 0.0, factor)):
            memory.hessian, memory.updates = _first_hessian(island, jacobian[0]), 0
            if not cholesky(memory.hessian, 0.0, factor):
                memory.slope = 0.0
                return
        directions = inverse_transposed(factor)
        constrained_step(directions, x, values, jacobian, step, memory.multipliers)
        if island.best_cost <= island.shared.best_cost and memory.updates > island.dim // 2:
            island.shared.best_frame = directions
    update_penalties(memory.penalties, memory.multipliers)
    memory.slope = dot(jacobian[0], step) + values[0] - merit(values, memory.penalties)


@kernel
def _stall(memory: BfgsMemory) -> int:
    """Forward differences have run out of accuracy: go on with central ones, or stop."""
    if memory.central:
        return CONVERGED
    memory.central, memory.moved = True, False
    return GO_ON


@kernel
def _read_gradient(island: Island, knobs: Knobs, memory: BfgsMemory) -> int:
    if not read_probes(memory, _outputs(island, memory)):
        request_probes(island, memory)
        return EVALUATE
    jacobian = memory.jacobian.reshape(memory.jacobian.size)
    if dot(jacobian, jacobian) == 0 and not memory.updates:  # A plateau, or costs of low precision: look wider.
        memory.axis_probe *= _PLATEAU_GROWTH
        memory.moved = False
        return GO_ON if memory.axis_probe < _WIDEST_PROBE else CONVERGED
    if memory.moved and len(memory.old_jacobian):
        _learn_curvature(island, knobs, memory)
    memory.old_jacobian = memory.jacobian
    _choose_step(island, memory)
    if _infeasible(memory.values) and dot(memory.step, memory.step) < _SHORTEST_JUDGED**2:
        return _ask_repair(island, memory)
    if not -np.inf < memory.slope < -_resolution(memory) * (not _infeasible(memory.values)):
        return CONVERGED
    # Iterates near an active constraint are often infeasible, so the attempt's best point says little about them.
    standing = merit(memory.values, memory.penalties) if len(memory.penalties) else island.best_cost
    gap = standing - island.shared.best_cost
    hopeless = standing < INFEASIBLE and gap > knobs.patience * (memory.gain - memory.slope)
    memory.hopeless = memory.hopeless + 1 if hopeless else 0
    if memory.hopeless > 1:
        return CONVERGED
    if gap > 0 and not len(memory.penalties) and lands_on_optimum(island, memory.x, memory.step, standing, knobs.avoid):
        return CONVERGED
    begin_line(island, memory)
    memory.phase = _LINE
    return EVALUATE


@kernel
def _ask_repair(island: Island, memory: BfgsMemory) -> int:
    """Take a last, tiny step into the feasible region unjudged: rounding would hide it from the merit."""
    memory.repairs += 1
    if memory.repairs > _MOST_REPAIRS:
        return CONVERGED
    trial = fresh_trials(island, 1)[0]
    copy_values(memory.x, trial)
    add_scaled(trial, 1.0, memory.step)
    memory.phase, memory.moved = _BASE, False
    return EVALUATE


@bare_kernel
def _infeasible(values: Floats) -> bool:
    shortfall = False
    for row in range(1, len(values)):
        shortfall |= values[row] < 0
    return shortfall


@kernel
def _read_line(island: Island, knobs: Knobs, memory: BfgsMemory) -> int:
    read_lengths(island, memory, _outputs(island, memory))
    resolution = 0.0 if _infeasible(memory.values) else _resolution(memory)
    length = next_length(memory, knobs.slack / math.sqrt(island.dim), resolution)
    if length > 0:
        request_lengths(island, memory, length)
        return EVALUATE
    if memory.found == 0:
        return _stall(memory)
    for axis in range(island.dim):
        memory.step[axis] = memory.found_x[axis] - memory.x[axis]
    memory.gain = memory.merits[0] - memory.merits[memory.found]
    memory.x, memory.values, memory.moved = memory.found_x, memory.found_values, True
    island.confidence = min(-2 * memory.gain / memory.slope, 1.0)
    island.x, island.cost = island.best_x.reshape((1, island.dim)).copy(), np.full(1, island.best_cost)
    return GO_ON if memory.gain > 4 * resolution or _infeasible(memory.values) else CONVERGED


@operator(
    "search",
    memory=BfgsMemory,
    reads_constraints=True,
    slack=Knob(0.05, 5, 0.7, log=True, designed=False),
    smoothing=Knob(1e-9, 1e-3, 1e-6, log=True, designed=False, steered=False),
    stiffness=Knob(1e-3, 3, 0.15, log=True, designed=False, steered=False),
    relax=Knob(0.01, 0.99, 0.2, designed=False, steered=False),
    patience=Knob(1, 1e4, 100, log=True, designed=False),
    avoid=Knob(0, 1, 0.6, designed=False),
    pairs=Knob(0, 200, 0, integer=True, steered=False, designed=False),
)
def bfgs(island: Island, knobs: Knobs, memory: BfgsMemory) -> int:
    """Quasi-Newton search on finite differences, within the bounds and any constraints.

    It keeps only `pairs` curvature pairs if that is set, and 30 above 150 variables. `slack` loosens the line
    search, `smoothing` lengthens the probes, `stiffness` scales the first Hessian and `relax` limits how fast a stiff
    one softens. An attempt ends when its gap to the best point exceeds `patience` times its progress. It also ends
    when a step leaves at most the share `avoid` of the way to a lower point at which an earlier attempt ended. On a
    noisy objective it leaves the budget to the other islands, or alone takes wide central differences.
    """
    if not island.resumed:
        return _begin(island, knobs, memory) if island.generation == 0 else _ask_gradient(island, knobs, memory)
    if memory.phase == _BASE:
        return _read_base(island, knobs, memory)
    return _read_gradient(island, knobs, memory) if memory.phase == _GRADIENT else _read_line(island, knobs, memory)
