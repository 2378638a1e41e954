"""The controller inside the loop: what it observes, its forward pass, and what its actions do."""

import math

import numpy as np

from ...jit.kernels import bare_kernel, fast_kernel
from ...jit.structs import borrow
from ...problems.arrays import Floats
from .island import INFEASIBLE, Island
from .scheduler import progress
from .tables import INTEGER_KNOB, PREFERENCE, PRIORITY, Engine

# No observation changes when costs are shifted or scaled. Each is about 0 in the middle of its usual range.
OBSERVATIONS = (
    "budget_spent",
    "log_budget_spent",
    "log_dim",
    "log_budget_per_dim",
    "best_stagnation",
    "best_level",
    "progress",
    "fruitless_evaluations",
    "run_stagnation",
    "run_age",
    "holds_best",
    "gap_to_best",
    "gap_over_pace",
    "restarts",
    "winning_runs",
    "repeated_results",
    "evaluation_share",
    "improvement_share",
    "model_confidence",
    "mean_cost_gap",
    "cost_spread",
    "diversity",
    "elite_dispersion",
    "distance_correlation_own",
    "distance_correlation_best",
)
HIDDEN_UNITS = 14
_SEEN = len(OBSERVATIONS)
_OF_ISLAND, _OF_POPULATION = OBSERVATIONS.index("progress"), OBSERVATIONS.index("mean_cost_gap")
_MEMBERS_SEEN = 8
# An action of 1 multiplies a priority or a preference by exp(this), and moves a knob by half its range.
LOG_WEIGHT_RANGE = 5.0


@bare_kernel
def decades(value: float, reference: float, span: float) -> float:
    """`value / reference` on a log scale: -1 at `span` decades below, 1 at equality; 0 if undefined."""
    ratio = value / reference
    if not ratio >= 0:
        return 0.0
    return min(max(1 + math.log(ratio + 1e-300) * (2 / math.log(10)) / span, -1.0), 1.5)


@bare_kernel
def log_age(evaluations: float, dim: int) -> float:
    return math.log(1 + evaluations / dim) / 3 - 1


@bare_kernel
def observe(engine: Engine) -> None:
    """Write every open island's row of `inputs`, except the columns of `observe_population`."""
    shared, lanes, inputs = engine.shared, engine.lanes, engine.inputs
    dim, spent, best = shared.dim, shared.evaluations, shared.best_cost
    scale = engine.typical_cost - best
    inputs[0, 0] = 2 * spent / shared.budget - 1
    inputs[0, 1] = log_age(spent, dim)
    inputs[0, 2] = math.log(dim / 8) / 1.5
    inputs[0, 3] = math.log(shared.budget / dim / 1000) / 3
    inputs[0, 4] = log_age(spent - engine.improved_at, dim)
    inputs[0, 5] = decades(math.exp(engine.log_pace), scale, 12)
    merit = 1.0
    for index in range(len(lanes)):
        merit += lanes[index].merit
    for index in range(len(lanes)):
        lane, island = lanes[index], borrow(lanes[index].island, Island)
        if lane.closed:
            continue
        for column in range(_OF_ISLAND):
            inputs[index, column] = inputs[0, column]
        gap = island.best_cost - best
        inputs[index, 6] = 2 * math.sqrt(progress(lane, dim)) - 1
        inputs[index, 7] = log_age(lane.fruitless, dim)
        inputs[index, 8] = log_age(island.stalled, dim)
        inputs[index, 9] = log_age(island.run_evaluations, dim)
        inputs[index, 10] = 1.0 if gap <= 0 else -1.0
        inputs[index, 11] = decades(gap, scale, 6)
        inputs[index, 12] = (gap - 3 * lane.attempt_pace) / (gap + 3 * lane.attempt_pace) if 0 < gap < np.inf else -1.0
        inputs[index, 13] = 2 * island.restarts / (island.restarts + 3) - 0.5
        inputs[index, 14] = 2 * lane.wins / (island.restarts + 1) - 0.5
        inputs[index, 15] = 2 * lane.repeats / (island.restarts + 1)
        inputs[index, 16] = 2 * island.evaluations / spent - 1
        inputs[index, 17] = 2 * lane.merit / merit - 1
        inputs[index, 18] = 2 * island.confidence - 1 if 0 <= island.confidence <= 1 else 0.0


@bare_kernel
def _distance(x: Floats, member: int, point: Floats) -> float:
    total = 0.0
    for axis in range(len(point)):
        total += (x[member, axis] - point[axis]) ** 2
    return math.sqrt(total / len(point))


@bare_kernel
def _correlation(count: int, a: float, aa: float, b: float, bb: float, ab: float) -> float:
    spread = (count * aa - a * a) * (count * bb - b * b)
    return min(max((count * ab - a * b) / math.sqrt(spread), -1.0), 1.0) if 0 < spread < np.inf else 0.0


@bare_kernel
def observe_population(engine: Engine, island: Island) -> None:
    """Statistics of a few members, taken about the best points, which spares all pairwise distances."""
    x, cost, own_best, best_x = island.x, island.cost, island.best_x, island.shared.best_x
    best = island.shared.best_cost
    count, f, ff, own, own2, f_own, far, far2, f_far = 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    elite_cost, elite_distance = np.inf, 0.0
    for member in range(0, len(cost), 1 + len(cost) // (_MEMBERS_SEEN + 1)):
        if cost[member] >= INFEASIBLE:
            continue
        gap, near, away = cost[member] - best, _distance(x, member, own_best), _distance(x, member, best_x)
        count, f, ff = count + 1, f + gap, ff + gap * gap
        own, own2, f_own = own + near, own2 + near * near, f_own + gap * near
        far, far2, f_far = far + away, far2 + away * away, f_far + gap * away
        if near > 0 and gap < elite_cost:
            elite_cost, elite_distance = gap, near
    row, scale = engine.inputs[island.index], engine.typical_cost - best
    row[_OF_POPULATION] = decades(f / count, scale, 8)
    row[_OF_POPULATION + 1] = decades(math.sqrt(max(ff / count - (f / count) ** 2, 0.0)), scale, 12)
    row[_OF_POPULATION + 2] = decades(own / count, 0.4, 6)
    row[_OF_POPULATION + 3] = min(elite_distance * count / own - 1, 1.0) if 0 < own < np.inf else 0.0
    row[_OF_POPULATION + 4] = _correlation(count, f, ff, own, own2, f_own)
    row[_OF_POPULATION + 5] = _correlation(count, f, ff, far, far2, f_far)


@fast_kernel
def forward(engine: Engine) -> None:
    """A row of `inputs` is the observations, a constant 1, then the hidden units; each head is linear in it."""
    inputs, hidden, heads, controls = engine.inputs, engine.hidden, engine.heads, engine.controls
    for lane in range(len(engine.lanes)):
        for unit in range(0 if engine.lanes[lane].closed else len(hidden)):
            total = 0.0
            for column in range(_SEEN + 1):
                total += hidden[unit, column] * inputs[lane, column]
            inputs[lane, _SEEN + 1 + unit] = total / (1 + abs(total))
    actions = engine.actions
    for index in range(len(controls)):
        lane, total = controls[index].lane, 0.0
        for column in range(heads.shape[1]):
            total += heads[index, column] * inputs[lane, column]
        actions[lane, controls[index].column] = total


@bare_kernel
def apply_actions(engine: Engine) -> None:
    controls, actions, knobs = engine.controls, engine.actions, engine.knobs
    for index in range(len(controls)):
        control = controls[index]
        action = min(max(actions[control.lane, control.column], -1.0), 1.0)
        if control.kind == PRIORITY:
            engine.lanes[control.target].priority = math.exp(LOG_WEIGHT_RANGE * action)
        elif control.kind == PREFERENCE:
            engine.slots[control.target].preference = math.exp(LOG_WEIGHT_RANGE * action)
        else:
            if control.log:
                value = control.base * (control.high / control.low) ** (action / 2)
            else:
                value = control.base + (control.high - control.low) * action / 2
            value = min(max(value, control.low), control.high)
            if control.kind == INTEGER_KNOB:
                engine.integer_knobs[control.target] = round(value)
            else:
                knobs[control.target] = value
