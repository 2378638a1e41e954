"""What runs after each call of a plug-in, so that a fault shows where it was made. The engine checks the shapes."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numba

from ..problems.arrays import Floats
from ..problems.compiling import kernel
from .library.starts import MIN_POPULATION, settle
from .registry import Operator
from .state import GO_ON, Island, Knobs, Memory

_FIRST_RADIUS = 0.2


@kernel
def _is_finite(values: Floats) -> bool:
    faults = 0
    for value in values.flat:
        faults += not math.isfinite(value)
    return faults == 0


@kernel
def _is_ordered(costs: Floats) -> bool:
    faults = 0
    for cost in costs:
        faults += math.isnan(cost)
    return faults == 0


@kernel
def _vet(island: Island, has_started: bool) -> None:
    if not _is_finite(island.trial):
        raise FloatingPointError("island.trial holds NaN or infinity")
    if not _is_finite(island.x):
        raise FloatingPointError("island.x holds NaN or infinity")
    if not (_is_finite(island.origin) and _is_finite(island.scale) and _is_finite(island.rate)):
        raise FloatingPointError("island.origin, scale or rate holds NaN or infinity")
    if not (_is_ordered(island.cost) and _is_ordered(island.trial_cost)):
        raise FloatingPointError("island.cost or trial_cost holds NaN; the cost of a failed point is infinity")
    if len(island.hint_covariance) and island.hint_covariance.shape != (island.dim, island.dim):
        raise ValueError("island.hint_covariance must be empty, or have a row and a column for each variable")
    # Assigning copies in Python but not when compiled; both must behave alike.
    if island.trial.ctypes.data == island.x.ctypes.data:
        island.trial = island.trial.copy()
    if island.trial_cost.ctypes.data == island.cost.ctypes.data:
        island.trial_cost = island.trial_cost.copy()
    # A start has only to give the members; the rest is what other operators rely on.
    if has_started and 0 < len(island.x) == len(island.cost) and island.x.shape[1] == len(island.best_x):
        settle(island, island.x, island.cost)
        if island.size < MIN_POPULATION:
            island.size = max(len(island.x), MIN_POPULATION + int(3 * math.log(island.dim)))
        if not 0 < island.radius < math.inf:
            island.radius = _FIRST_RADIUS


def guard_plain(declared: Operator) -> Callable[..., Any]:
    function, starts = declared.function, declared.role == "start"

    @wraps(function)
    def guarded(island: Island, *arguments: Any) -> Any:
        answer = function(island, *arguments)
        _vet(island, starts and (answer is None or answer is GO_ON))
        return answer

    return guarded


def guard_compiled(declared: Operator, dispatcher: Any) -> Any:
    starts = declared.role == "start"

    def guarded(island: Island, knobs: Knobs) -> Any:
        answer = dispatcher(island, knobs)
        _vet(island, starts and (answer is None or answer == GO_ON))
        return answer

    def guarded_with_memory(island: Island, knobs: Knobs, memory: Memory) -> Any:
        answer = dispatcher(island, knobs, memory)
        _vet(island, starts and (answer is None or answer == GO_ON))
        return answer

    return numba.njit(guarded_with_memory if declared.memory else guarded)
