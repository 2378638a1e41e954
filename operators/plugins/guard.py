"""What runs around each call of a plug-in, so that a fault shows where it was made. The engine checks the shapes."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from ...jit.checked import ATTRIBUTES_READ, checked_helpers
from ...jit.kernels import kernel
from ...jit.structs import COUNT, FLAG, call, entry_address, uncached_entry
from ...problems.arrays import Floats
from ..engine.island import GO_ON, Island
from ..library.starts import FIRST_RADIUS, MIN_POPULATION, settle
from ..pipeline.registry import Operator
from .isolation import LARGE_FIELDS, PlainCopy, copy_island, take_over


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
    if island.trial_cost.ctypes.data == island.cost.ctypes.data:
        island.trial_cost = island.trial_cost.copy()
    # A start has only to give the members; the rest is what other operators rely on.
    if has_started and 0 < len(island.x) == len(island.cost) and island.x.shape[1] == len(island.best_x):
        settle(island, island.x, island.cost)
        if island.size < MIN_POPULATION:
            island.size = max(len(island.x), MIN_POPULATION + int(3 * math.log(island.dim)))
        if not 0 < island.radius < math.inf:
            island.radius = FIRST_RADIUS


def _reads_large_fields() -> bool:
    """Whether any compiled plug-in or helper does. They share helpers, so they are not told apart."""
    return not ATTRIBUTES_READ.isdisjoint(LARGE_FIELDS)


def guard_plain(declared: Operator) -> Callable[..., Any]:
    """A function that is marked `trusted` may change what is the engine's, as built-in operators do."""
    function, starts = declared.function, declared.role == "start"
    trusted = getattr(function, "trusted", False)

    @wraps(function)
    def guarded(island: Island, *arguments: Any) -> Any:
        if trusted:
            answer = function(island, *arguments)
        else:
            copy = copy_island(island, _reads_large_fields())
            with checked_helpers:
                answer = function(PlainCopy.of(copy), *arguments)
            take_over(island, copy)
        _vet(island, starts and (answer is None or answer is GO_ON))
        return answer

    return guarded


@kernel
def _run_guarded(entry: int, starts: bool, large_fields: bool, island: Island, knobs: int, memory: int) -> int:
    copy = copy_island(island, large_fields)
    answer: int = call(entry, (copy, knobs, memory)) if memory else call(entry, (copy, knobs))
    take_over(island, copy)
    _vet(island, starts and answer == GO_ON)
    return answer


def guard_compiled(declared: Operator, entry: int) -> tuple[Any, int]:
    """A dispatcher that guards the plug-in at `entry`, and its address. It takes knobs and memory by their address."""
    guard = entry_address(_run_guarded, (COUNT, FLAG, FLAG, Island.layout, COUNT, COUNT))
    starts, large_fields = declared.role == "start", _reads_large_fields()

    def guarded(island: Island, knobs: int) -> Any:
        return call(guard, (entry, starts, large_fields, island, knobs, 0))

    def guarded_with_memory(island: Island, knobs: int, memory: int) -> Any:
        return call(guard, (entry, starts, large_fields, island, knobs, memory))

    if declared.memory:
        return uncached_entry(guarded_with_memory, (Island.layout, COUNT, COUNT))
    return uncached_entry(guarded, (Island.layout, COUNT))
