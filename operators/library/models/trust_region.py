"""A trust-region search on interpolated quadratic models, after NEWUOA (Powell 2006) and COBYQA (Ragonneau 2022).

One generation evaluates one point: the models' best step, or one that shows what they know least about.
"""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel, kernel
from ....jit.structs import Vector, borrow
from ....problems.arrays import Floats
from ...engine.island import CONVERGED, EVALUATE, GO_ON, INFEASIBLE, Island, Knobs
from ...engine.log import NO_ISLAND, Log, row_of
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..algebra import combine_rows, rescale, trace
from ..common import copy_values, dot, fresh_trials, has_spent
from ..local.line_search import PENALTY_MARGIN, merit, update_penalties
from ..local.newton_step import constrained_step
from .interpolation import curvature, factorise, fit_residuals, fit_values, gather, least_certain, residuals_at
from .subproblem import Subproblem, adapt_metric, choose_step, closed_directions, length_of, set_metric

MAX_DIM = 100
_POOR, _GOOD = 0.05, 0.46  # Ratios of the actual gain to the predicted one.
# Factors on the step's length that give the next radius: after a good step, a fair one, and a poor or failed one. If
# the models were in doubt, a poor step says nothing about the radius. All these numbers were set on generated problems.
_GROWTH, _FAIR_GROWTH, _SHRINKING, _LEAST_FACTOR = 2.1, 1.3, 0.75, 0.45
_LARGEST_RADIUS, _SMALLEST_RADIUS = 1.0, 1e-14
# Variances of the gradient, where the Hessian's is 1. Above the first a poor step calls for a probe, and above the
# second any step does.
_DOUBTFUL, _BLIND = 4.5, 400.0
_PROBE_LENGTH = 0.45  # radii
_REFUSED = 0.01  # A probe that gets only this share of its way was moved back.
_OF_COST, _OF_SQUARES = 1e-15, 1e-10  # The least share that a step must gain. A sum of squares has no offset.
_POINTS_PER_VARIABLE_FOR_RESIDUALS = 3
_POINTS_PER_COEFFICIENT = 1.5  # The most, for those of a full quadratic.
_RESTORING = 4  # The last evaluations of the budget, which go to becoming feasible.
_RESTORING_PENALTY = 100.0  # Over the multiplier that a constraint would have if the whole gradient pressed on it.
_GAUSS_NEWTON, _IGNORED = range(2)


class TrustRegionMemory(Subproblem):
    penalties: Vector
    predicted: Vector  # The outputs at the step; empty if the trial is no step.
    doubt: float  # The variance of the gradient in its least certain direction.
    stumbled: bool  # The last step was poor.
    pace: float  # A fading sum of the gains.
    failures: int
    normal: Vector  # That of the plane which the last probe was to leave.
    reach: float  # How far along it the probe was sent.
    idle: int  # Models in a row that were sure that no step gains.


@kernel
def _move_to(memory: TrustRegionMemory, log: Log, row: int) -> None:
    memory.centre, memory.values = log.x[row].copy(), log.values[row].copy()
    memory.residuals = log.residuals[row, : len(memory.residuals)].copy()


@bare_kernel
def _is_usable(log: Log, row: int) -> bool:
    return bool(log.keys[row] < np.inf and (not log.shared.residuals or math.isfinite(log.residuals[row, 0])))


@bare_kernel
def _prefers_first_point(log: Log) -> bool:
    """Whether to start from x0 or the centre. In a fit, or while infeasible, a lower point often misleads."""
    untouched = log.oldest == 0 and log.count == log.shared.evaluations
    for id in range(log.count if untouched else 0):
        untouched &= log.island[id] == NO_ISLAND
    return bool(untouched and _is_usable(log, 0) and (log.shared.residuals or log.shared.best_cost >= INFEASIBLE))


@kernel
def _find(log: Log, x: Floats) -> int:
    """The row of the latest success at this point; -1 if the log has none."""
    for id in range(log.count - 1, log.oldest - 1, -1):
        row = row_of(log, id)
        same = _is_usable(log, row)
        for axis in range(len(x) if same else 0):
            same &= log.x[row, axis] == x[axis]
        if same:
            return row
    return -1


@kernel
def _begin(island: Island, knobs: Knobs, memory: TrustRegionMemory, log: Log, row: int) -> None:
    n, outputs = len(memory.axes), log.values.shape[1]
    memory.residuals = np.empty(log.shared.residuals if knobs.residuals == _GAUSS_NEWTON else 0)
    _move_to(memory, log, 0 if _prefers_first_point(log) else row)
    memory.radius, memory.ids, memory.centre_id, memory.seen = island.radius, np.empty(0, np.int64), -1, 0
    memory.gradients, memory.hessians = np.zeros((outputs, n)), np.zeros((outputs, n * n))
    memory.multipliers, memory.penalties = np.zeros(outputs - 1), np.zeros(outputs - 1)
    memory.errors, memory.stumbled, memory.pace, memory.failures = np.zeros(outputs), False, np.inf, 0
    memory.idle, memory.walls = 0, np.empty((0, n))
    set_metric(memory, np.eye(n))


@fast_kernel
def _predict(memory: TrustRegionMemory, log: Log, restoring: bool) -> float:
    """Set the outputs at the step, and penalties under which it gains; return that gain."""
    predicted, values, penalties = memory.values.copy(), memory.values, memory.penalties
    for j in range(len(predicted)):
        predicted[j] += dot(memory.gradients[j], memory.step) + curvature(memory.hessians[j], memory.step)
    if len(memory.residuals):
        residuals = residuals_at(memory, log, memory.step)
        predicted[0] = min(predicted[0], 0.5 * dot(residuals, residuals))
    update_penalties(penalties, memory.multipliers)
    for j in range(len(penalties) if restoring else 0):
        cost, limit = memory.gradients[0], memory.gradients[1 + j]
        penalties[j] = max(penalties[j], _RESTORING_PENALTY * math.sqrt(dot(cost, cost) / (dot(limit, limit) + 1e-100)))
    loss = predicted[0] - values[0]
    relief = merit(values, penalties) - merit(predicted, penalties) + loss
    for j in range(len(penalties) if 0 < relief < PENALTY_MARGIN * loss else 0):
        penalties[j] *= min(PENALTY_MARGIN * loss / relief, 100.0)
    memory.predicted = predicted
    return merit(values, penalties) - merit(predicted, penalties)


@fast_kernel
def _place(memory: TrustRegionMemory, z: Floats, trial: Floats) -> None:
    """A probe along `z` or against it: downhill, unless the box is in the way or that side failed."""
    n = len(z)
    x, pull, steps, reached = np.empty(n), np.empty((1, n)), np.empty((2, n)), np.empty(2)
    for k in range(n):
        x[k] = memory.centre[memory.axes[k]]
    combine_rows(z, memory.T, pull[0])
    rescale(pull, _PROBE_LENGTH * memory.radius / math.sqrt(dot(z, z)))
    for side in range(2):  # The nearest points of the box, in the region's own metric.
        constrained_step(memory.B, x, np.zeros(1), pull, steps[side], np.empty(0))
        reached[side] = abs(dot(pull[0], steps[side]))
        rescale(pull, -1.0)
    side = (int(dot(steps[0], memory.gradients[0]) > 0) + memory.failures) % 2
    side ^= 2 * reached[side] < reached[1 - side]
    copy_values(memory.centre, trial)
    for k in range(n):
        trial[memory.axes[k]] += steps[side, k]


@bare_kernel
def _draw(island: Island, z: Floats) -> None:
    for k in range(len(z)):
        z[k] = island.rng.standard_normal()


@bare_kernel
def _is_spent(island: Island, knobs: Knobs, memory: TrustRegionMemory) -> bool:
    """Whether the region is too small to tell points apart, or the attempt too slow to catch up with the best."""
    shared, widest = island.shared, 0.0
    for k in range(len(memory.B)):
        widest = max(widest, dot(memory.B[k], memory.B[k]))
    gap = merit(memory.values, memory.penalties) - shared.best_cost
    hopeless = shared.best_cost < INFEASIBLE and gap > knobs.patience * memory.pace
    return hopeless or not memory.radius * math.sqrt(widest) > max(_SMALLEST_RADIUS, shared.input_resolution)


@fast_kernel
def _ask(island: Island, knobs: Knobs, memory: TrustRegionMemory, log: Log) -> int:
    n, shared = len(memory.axes), island.shared
    most = (
        _POINTS_PER_VARIABLE_FOR_RESIDUALS * n + 2
        if len(memory.residuals)
        else min(int(knobs.points * n), int(_POINTS_PER_COEFFICIENT * n * (n + 4) / 2))
    )
    z, trial = np.empty(n), fresh_trials(island, min(shared.batch, 2 * n))
    while True:
        gather(memory, log, most)
        if memory.idle > 2 or _is_spent(island, knobs, memory) or not factorise(memory, log, knobs.remainder):
            return CONVERGED
        _draw(island, z)
        memory.doubt = least_certain(memory, z, closed_directions(memory))
        if len(memory.residuals):
            fit_residuals(memory, log)
        fit_values(memory, log, len(memory.residuals) > 0)
        restoring = shared.budget - shared.evaluations <= _RESTORING and not _is_feasible(memory.values)
        if not restoring and not memory.doubt < (_DOUBTFUL if memory.stumbled else _BLIND):
            if not dot(z, z) > 0:
                _draw(island, z)
            _place(memory, z, trial[0])
            memory.predicted, memory.normal = np.empty(0), np.empty(n)
            combine_rows(z, memory.T, memory.normal)
            memory.reach = _along_normal(memory, trial[0])
            break
        choose_step(memory, log, restoring)
        gain, mends = _predict(memory, log, restoring), _is_feasible(memory.predicted) > _is_feasible(memory.values)
        if (
            gain
            > max(
                (_OF_SQUARES if len(memory.residuals) else _OF_COST) * abs(memory.values[0]),
                0.3 * shared.output_resolution,
            )
            or mends
        ):
            copy_values(memory.centre, trial[0])
            for k in range(n):
                trial[0, memory.axes[k]] += memory.step[k]
            break
        if restoring or memory.doubt < _DOUBTFUL:
            memory.radius, memory.idle = 0.1 * memory.radius, memory.idle + 1
        memory.stumbled = True
    for row in range(1, len(trial)):
        _draw(island, z)
        _place(memory, z, trial[row])
    return EVALUATE


@bare_kernel
def _along_normal(memory: TrustRegionMemory, x: Floats) -> float:
    total = 0.0
    for k in range(len(memory.axes)):
        total += memory.normal[k] * (x[memory.axes[k]] - memory.centre[memory.axes[k]])
    return abs(total)


@kernel
def _note_refusal(memory: TrustRegionMemory) -> None:
    """The engine has moved a probe back. If it does so on the other side too, a wall lies here."""
    memory.failures += 1
    if memory.failures > 1 and len(memory.walls) < len(memory.axes):
        walls = np.empty((len(memory.walls) + 1, len(memory.axes)))
        for row in range(len(walls)):
            copy_values(memory.walls[row] if row < len(memory.walls) else memory.normal, walls[row])
        memory.walls, memory.failures = walls, 0


@bare_kernel
def _is_feasible(values: Floats) -> bool:
    feasible = True
    for j in range(1, len(values)):
        feasible &= values[j] >= 0
    return feasible


@fast_kernel
def _read(island: Island, knobs: Knobs, memory: TrustRegionMemory, log: Log) -> None:
    before, penalties, stepped = merit(memory.values, memory.penalties), memory.penalties, len(memory.predicted) > 0
    failed = island.trial_cost[0] == np.inf
    refused = not (stepped or failed) and _along_normal(memory, island.trial[0]) < _REFUSED * memory.reach
    if refused:
        _note_refusal(memory)
    else:
        memory.failures = memory.failures + 1 if failed else 0
    gain = -np.inf if failed else before - merit(island.trial_values[0], penalties)
    if stepped:
        promised = before - merit(memory.predicted, penalties)
        ratio, length = gain / promised, length_of(memory, memory.step)
        memory.stumbled = not ratio >= _POOR or promised <= 0
        memory.idle *= memory.stumbled
        if failed:
            memory.radius *= max(_SHRINKING * length, _LEAST_FACTOR)
        elif memory.stumbled:
            memory.radius *= max(_SHRINKING * min(length, 1.0), _LEAST_FACTOR) if memory.doubt < _DOUBTFUL else 1.0
        else:
            memory.radius *= max(_LEAST_FACTOR, length * (_GROWTH if ratio > _GOOD else _FAIR_GROWTH))
        for j in range(0 if failed else len(memory.errors)):
            memory.errors[j] = abs(island.trial_values[0, j] - memory.predicted[j])
        fading = 1 / (1 + len(memory.axes))
        memory.pace = promised / fading if memory.pace == np.inf else memory.pace * (1 - fading) + abs(promised)
        island.confidence += 0.3 * (min(max(ratio, 0.0), 1.0) - island.confidence) if promised > 0 else 0.0
        if ratio > _POOR:
            adapt_metric(memory, knobs.shaping)
    else:
        memory.stumbled &= refused or failed
        memory.radius *= _SHRINKING if memory.failures > 1 else 1.0
    memory.radius = min(memory.radius, _LARGEST_RADIUS * math.sqrt(trace(memory.M)))
    for place in range(len(island.trial_ids)):
        row = row_of(log, island.trial_ids[place])
        # The penalties suit the step that set them. A probe must be better in the engine's order too.
        allowed = log.keys[row] < np.inf and (stepped or log.keys[row] <= island.best_cost)
        if allowed and merit(log.values[row], penalties) < merit(memory.values, penalties):
            _move_to(memory, log, row)
    island.x, island.cost = island.best_x.reshape((1, island.dim)).copy(), np.full(1, island.best_cost)


@operator(
    "search",
    memory=TrustRegionMemory,
    reads_constraints=True,
    points=Knob(1.5, 50, 5, log=True, steered=False, values=(2.5, 8)),
    remainder=Knob(1e-9, 10, 1e-4, log=True, values=(1e-5, 0.05)),
    shaping=Knob(0, 0.8, 0.7, designed=False),
    patience=Knob(1, 1e4, 100, log=True, designed=False),
    residuals=Knob.choice("gauss_newton", "ignored", designed=False),
    until=Knob(1, 10**9, 1500, integer=True, steered=False, values=(150, 500)),
)
def trust_region(island: Island, knobs: Knobs, memory: TrustRegionMemory) -> int:
    """Steps to the minimum of quadratic models of the cost and the constraints, and needs no tiny steps.

    For least squares it models each residual, and takes Gauss-Newton steps. The models pass through the nearest
    `points` per variable from any island; a larger `remainder` lets them miss far ones by more. `shaping` is the rate
    at which the region takes the valley's shape. An attempt ends when its gap to the best point exceeds `patience`
    times its progress. The last evaluations of the budget go to becoming feasible. Integers stay as they are. To save
    time it stops after `until` evaluations of its own, sooner above 20 variables, and at once above 100.
    """
    shared = island.shared
    log = borrow(shared.log, Log)
    if island.resumed and len(memory.centre):
        _read(island, knobs, memory, log)
        return GO_ON
    if island.generation == 0:
        memory.axes, memory.centre = np.flatnonzero(shared.integer_steps == 0), np.empty(0)
    if not 0 < len(memory.axes) <= MAX_DIM or has_spent(island, knobs.until):
        island.retired = True
        return CONVERGED
    if not len(memory.centre):
        row = _find(log, island.best_x)
        if row < 0 and (island.resumed or island.best_cost == np.inf):
            return CONVERGED
        if row < 0:  # The log has dropped the start, or was told only its cost.
            copy_values(island.best_x, fresh_trials(island, 1)[0])
            return EVALUATE
        _begin(island, knobs, memory, log, row)
    return _ask(island, knobs, memory, log)
