"""Turns a declared operator into something that the engine can call."""

import inspect
from collections import namedtuple
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...jit.checked import compile_checked, refusal, refused_place
from ...jit.kernels import addressed_kernel, kernel
from ...jit.parallel import Job
from ...jit.structs import ANSWER, Indices, Matrix, Vector, allocate, call, entry_address, layout, record_type
from ...problems.errors import InputError
from ..engine.island import Island
from ..pipeline.registry import Operator, all_operators
from .faults import blame
from .guard import guard_compiled, guard_plain

_EMPTY: dict[object, Any] = {
    Vector: lambda: np.empty(0),
    Matrix: lambda: np.empty((0, 0)),
    Indices: lambda: np.empty(0, np.int64),
}


class OperatorError(InputError):
    """A fault in a plug-in, with its name and line."""


def fault(declared: Operator, cause: str, error: BaseException | None = None) -> OperatorError:
    """With its name and line. If compiled code in another file raised the error, that place is named too."""
    compiled_place = getattr(error, "optloom_place", None)
    if compiled_place and compiled_place[0] != inspect.unwrap(declared.function).__code__.co_filename:
        cause += " (in {}, line {})".format(*compiled_place)
    places = filter(None, [refused_place(error), compiled_place])
    return OperatorError(blame(f"operator {declared.name!r}", declared.function, cause, error, places))


@dataclass(frozen=True)
class Binding:
    declared: Operator
    """A plain plug-in's function is guarded here."""
    knob_record: np.dtype[np.void]
    knob_tuple: Any
    memory_layout: Any
    signature: Any
    plugin_code: tuple[tuple[Any, ...], int] = (), 0
    """A compiled plug-in's dispatchers, which keep its code alive, and its address."""

    @cached_property
    def entry(self) -> int:
        """The compiled function's address; 0 for plain Python. Python cannot call it, except through `run_compiled`."""
        if self.declared.builtin and self.declared.compiled:
            return entry_address(_builtin_kernel(self.declared), self.signature)
        return self.plugin_code[1]

    def new_memory(self) -> tuple[Any, int]:
        """Empty memory, and its address if it is compiled."""
        if self.declared.compiled and self.declared.memory:
            return allocate(self.memory_layout)
        kinds: dict[str, Any] = self.declared.memory
        return SimpleNamespace(**{name: _EMPTY.get(kind, kind)() for name, kind in kinds.items()}), 0

    def run_compiled(self, island: Island, knobs: Iterable[float], *memory: Any) -> int:
        return _call(self.entry, (island, np.array([tuple(knobs)], self.knob_record)[0], *memory))


@kernel
def _call(entry: int, arguments: tuple[Any, ...]) -> int:
    answer: int = call(entry, arguments)
    return answer


@cache
def bind(declared: Operator) -> Binding:
    """Once per process. A plug-in is compiled now, and stays out of the disk cache, so that an edit always counts."""
    fields = [(name, np.int64 if knob.integer else np.float64) for name, knob in declared.knobs.items()]
    record = np.dtype(fields or [("unused", np.float64)])
    memory = layout(declared.memory)
    signature = ANSWER(*(Island.layout, record_type(record), memory)[: 3 if declared.memory else 2])
    binding = Binding(declared, record, namedtuple("Knobs", record.names or ()), memory, signature)
    if declared.builtin:
        return binding
    if not declared.compiled:
        return replace(binding, declared=replace(declared, function=guard_plain(declared)))
    own = _compile_plugin(declared, signature)
    guard, entry = guard_compiled(declared, entry_address(own, signature))
    return replace(binding, plugin_code=((own, guard), entry))


@cache
def _builtin_kernel(declared: Operator) -> Any:
    return addressed_kernel(declared.function)


def _kernel_and_signature(name: str) -> tuple[Any, Any]:
    declared = all_operators()[name]
    return _builtin_kernel(declared), bind(declared).signature


def compile_jobs(operators: Iterable[Operator]) -> list[Job]:
    """For those that another process can compile."""
    names = dict.fromkeys(declared.name for declared in operators if declared.builtin and declared.compiled)
    return [partial(_kernel_and_signature, name) for name in names]


def _compile_plugin(declared: Operator, signature: Any) -> Any:
    try:
        return compile_checked(declared.function, signature)
    except Exception as error:  # Numba's refusals share no base class.
        raise fault(declared, f"does not compile: {refusal(error)}", error) from error
