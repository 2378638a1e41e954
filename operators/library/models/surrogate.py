"""Screens a strategy's samples with a quadratic model, in the manner of lq-CMA-ES (Hansen 2019).

Departure: the share that is evaluated follows the model's error on unseen points, not a rank correlation.
"""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel, kernel
from ....jit.structs import Indices, Matrix, Vector
from ....problems.arrays import Floats
from ...engine.island import EVALUATE, GO_ON, INFEASIBLE, Island, Knobs
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..common import copy_values, fresh_trials, ranking, whole_batches
from .advice import advise
from .quadratic_model import MAX_TERMS, Model, absorb, fit, open_model, predict, store, unwarped, warped

_FEWEST = 2  # The model's optimum, and one sample that tests the model.
_REACH = 20.0  # Of the step to that optimum, in deviations.
_LONGEST_PAUSE = 128  # generations
# Evaluations times terms before the model begins to save time: 1,100 evaluations in 20 variables, 11,000 in 5.
_FREE_WORK = 250_000
_MAX_TIME_PENALTY = 12.0
_ROUGH_ERROR = 0.01  # A model that errs by more may be fitted in single precision.


class SurrogateMemory(Model):
    fitted: bool
    fitted_at: int  # In stored points.
    log_error: float  # A running mean; see `_track_error`.
    screening: bool
    candidates: Matrix
    predicted: Vector
    order: Indices
    backoff: int  # Twice the generations of the last pause.
    resumes_at: int


@bare_kernel
def _time_penalty(island: Island, knobs: Knobs, memory: SurrogateMemory) -> float:
    """From 1 upwards. A saving of evaluations counts against those already spent, but costs the same time as ever."""
    work = island.evaluations * memory.terms / (knobs.effort * _FREE_WORK)
    return float(min(max(work, 1.0), _MAX_TIME_PENALTY))


@bare_kernel
def _points_per_fit(island: Island, knobs: Knobs, memory: SurrogateMemory) -> float:
    """Frequent full fits save evaluations early in a search, but each takes the cube of the terms in time."""
    terms = memory.terms
    return float(min(terms * max(1 / 14, terms / 1400) * _time_penalty(island, knobs, memory), len(memory.costs)))


@bare_kernel
def _back_off(island: Island, knobs: Knobs, memory: SurrogateMemory) -> None:
    """A model that has all its points and still errs too much pauses, twice as long at each failure."""
    limit = 0.8 * knobs.tolerance / _time_penalty(island, knobs, memory)
    useless = memory.log_error > math.log(limit) and memory.stored > len(memory.costs)
    memory.backoff = min(2 * memory.backoff + 1, 2 * _LONGEST_PAUSE) if useless else 0
    memory.resumes_at = island.generation + memory.backoff // 2


@kernel
def _refit(island: Island, knobs: Knobs, memory: SurrogateMemory) -> None:
    ridge = knobs.ridge * (island.dim * math.exp(min(memory.log_error, 0.0))) ** 2
    rough = _time_penalty(island, knobs, memory) > 1 and memory.log_error > math.log(_ROUGH_ERROR)
    memory.fitted, memory.fitted_at = fit(memory, island, ridge, knobs.focus, rough), memory.stored


@fast_kernel
def _shortlist(island: Island, knobs: Knobs, memory: SurrogateMemory) -> None:
    """Set the candidates aside, and make trials of those that the model likes best."""
    candidates = memory.candidates = island.trial
    count = len(candidates)
    for row in range(count):
        for axis in range(island.dim):
            candidates[row, axis] = min(max(candidates[row, axis], 0.0), 1.0)
    memory.predicted = predict(memory, candidates)
    memory.order = ranking(memory.predicted)
    share = min(math.exp(memory.log_error) / knobs.tolerance, 1.0)
    trial = fresh_trials(island, min(whole_batches(island, max(int(share * count + 0.5), _FEWEST)), count))
    for rank in range(len(trial)):
        copy_values(candidates[memory.order[rank]], trial[rank])


@fast_kernel
def _track_error(memory: SurrogateMemory, costs: Floats) -> None:
    """Track the error of the predictions, relative to their interquartile range. Roots tame the outliers."""
    order, predicted = memory.order, memory.predicted
    spread = predicted[order[(3 * len(order)) // 4]] - predicted[order[len(order) // 4]]
    squares = 0.0
    for rank in range(len(costs)):
        error = abs(warped(memory, costs[rank]) - predicted[order[rank]]) / spread
        squares += math.sqrt(error) if error < 9 else 3.0
    rate = min(0.15 + 0.03 * len(costs), 0.5)
    memory.log_error += rate * (2 * math.log(squares / len(costs) + 1e-3) - memory.log_error)


@fast_kernel
def _fill_in(island: Island, memory: SurrogateMemory) -> None:
    """Give every candidate a cost: its own if it was evaluated, or else the model's."""
    costs, order = np.empty(len(memory.order)), memory.order
    updated = memory.fitted and len(island.trial_cost) < len(order)
    predicted = predict(memory, memory.candidates) if updated else memory.predicted
    for rank in range(len(order)):
        row = order[rank]
        if rank < len(island.trial_cost):
            costs[row] = island.trial_cost[rank]
        else:
            cost = unwarped(memory, predicted[row])
            costs[row] = cost if cost < INFEASIBLE else INFEASIBLE
    island.trial, island.trial_cost = memory.candidates, costs


@operator(
    "screen",
    memory=SurrogateMemory,
    tolerance=Knob(0.3, 4, 1.15, log=True, values=(0.8, 1.6)),
    curvature=Knob(0, 0.8, 0.3, values=(0, 0.1, 0.5)),
    ridge=Knob(1e-6, 0.1, 0.001, log=True, designed=False),
    focus=Knob(1, 50, 6, log=True, designed=False),
    depth=Knob(1, 6, 1.8, steered=False, values=(2.5,)),
    effort=Knob(0.1, 1000, 1, log=True, steered=False, designed=False),
)
def surrogate(island: Island, knobs: Knobs, memory: SurrogateMemory) -> int:
    """Evaluates only the samples that a quadratic model likes best, and offers the strategy the model's optimum.

    All are evaluated once the model's error reaches `tolerance` times the spread of its predictions. To save time, a
    model that keeps failing rests. As the island's evaluations add up, it must do better to stay awake and is fitted
    anew less often; `effort` puts that off, which helps in long valleys if no `bfgs` runs beside it. `curvature` is
    the rate at which a good model's Hessian enters the covariance. The model keeps `depth` points per coefficient and
    weights the best `focus` times above the worst; `ridge` pulls it towards a round bowl. It needs a full covariance,
    and otherwise evaluates everything.
    """
    if not len(island.frame) or 2 * island.dim + 2 > MAX_TERMS:
        return GO_ON if island.resumed else EVALUATE
    if not island.resumed:
        if island.generation == 0:
            open_model(memory, island.dim, len(island.trial), knobs.depth)
            memory.log_error, memory.fitted, memory.backoff, memory.resumes_at = 0.0, False, 0, 0
        memory.screening = memory.fitted
        if memory.screening:
            _shortlist(island, knobs, memory)
        return EVALUATE

    trial, costs = island.trial, island.trial_cost
    island.hint, island.hint_covariance = np.empty(0), np.empty((0, 0))
    if memory.screening:
        _track_error(memory, costs)
        island.confidence = 1 / (1 + math.exp(memory.log_error))
        _back_off(island, knobs, memory)
    paused = island.generation < memory.resumes_at
    due = not memory.fitted or memory.stored + len(trial) - memory.fitted_at > _points_per_fit(island, knobs, memory)
    for row in range(len(trial)):
        if costs[row] < INFEASIBLE:
            store(memory, trial[row], costs[row])
    if paused or memory.stored < island.dim + 3:
        memory.fitted = False
    elif due:
        _refit(island, knobs, memory)
    else:
        absorb(memory, trial, costs, INFEASIBLE)
    if memory.fitted:
        island.hint_weight = knobs.curvature * (1 - math.exp(memory.log_error) / 2)
        advise(memory, island, _REACH, island.hint_weight > 0)
    if memory.screening:
        _fill_in(island, memory)
    return GO_ON
