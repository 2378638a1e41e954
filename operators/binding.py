"""Turns a declared operator into something that the engine can call."""

import traceback
from collections import namedtuple
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError

from ..problems.compiling import fast_kernel
from ..problems.errors import InputError
from .registry import Operator
from .state import ISLAND
from .structs import ANSWER, COUNT, FLAG, INDICES, MATRIX, REAL, VECTOR, allocate, entry_address, layout

_FIELD_TYPES = {float: REAL, int: COUNT, bool: FLAG, "vector": VECTOR, "matrix": MATRIX, "indices": INDICES}
_EMPTY = {
    "vector": lambda: np.empty(0),
    "matrix": lambda: np.empty((0, 0)),
    "indices": lambda: np.empty(0, np.int64),
}


class OperatorError(InputError):
    """A fault in a plug-in, with its name and line."""


def fault(declared: Operator, cause: str, error: BaseException | None = None) -> OperatorError:
    code = declared.function.__code__
    frames = traceback.extract_tb(error.__traceback__) if error else []
    lines = [frame.lineno for frame in frames if frame.filename == code.co_filename]
    line = getattr(getattr(error, "loc", None), "line", None) or (lines[-1] if lines else code.co_firstlineno)
    return OperatorError(f"operator {declared.name!r} ({code.co_filename}, line {line}) {cause}")


@dataclass(frozen=True)
class Binding:
    declared: Operator
    knob_record: np.dtype[np.void]
    knob_tuple: Any
    memory_layout: Any
    dispatcher: Any
    entry: int
    """The compiled function's address; 0 for plain Python."""

    def new_memory(self) -> tuple[Any, int]:
        """Empty memory, and its address if it is compiled."""
        if self.entry and self.declared.memory:
            return allocate(self.memory_layout)
        kinds: dict[str, Any] = self.declared.memory
        return SimpleNamespace(**{name: _EMPTY.get(kind, kind)() for name, kind in kinds.items()}), 0


@cache
def bind(declared: Operator) -> Binding:
    """Compile an operator, once per process. Plug-ins stay out of the disk cache, so an edit always counts."""
    fields = [(name, np.int64 if knob.integer else np.float64) for name, knob in declared.knobs.items()]
    record = np.dtype(fields or [("unused", np.float64)])
    memory = layout(**{name: _FIELD_TYPES[kind] for name, kind in declared.memory.items()})
    dispatcher, entry = None, 0
    if declared.compiled:
        compile_with = fast_kernel if declared.builtin else numba.njit(boundscheck=True, error_model="numpy")
        dispatcher = compile_with(declared.function)
        arguments = (ISLAND, numba.from_dtype(record), memory)[: 3 if declared.memory else 2]
        try:
            entry = entry_address(dispatcher, ANSWER(*arguments))
        except NumbaError as error:
            reasons = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Failed in")]
            raise fault(declared, f"does not compile: {reasons[0]}", error) from error
    return Binding(declared, record, namedtuple("Knobs", record.names or ()), memory, dispatcher, entry)
