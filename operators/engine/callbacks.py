"""Calls a plain Python objective from compiled code, through Python's C interface.

Returning to Python for each batch costs more than a generation of CMA-ES. This loop does what `Episode.run` does with
`Problem.evaluate`, and holds the interpreter's lock throughout, as all kernels do.
"""

import ctypes
from functools import cache

import numpy as np
from numba import types

from ...jit.kernels import kernel
from ...jit.structs import COUNT, MATRIX, call_for_matrix, entry_address
from ...problems.arrays import Flags, Floats, Ints
from ...problems.problem import Problem
from ...problems.returns import as_cost
from .loop import advance
from .tables import NEEDS_VALUES, STATUS

_OBJECT = types.intp  # an object's address; 0 means that an exception is pending
_call = types.ExternalFunction("PyObject_CallOneArg", _OBJECT(_OBJECT, _OBJECT))
_call_without_arguments = types.ExternalFunction("PyObject_CallNoArgs", _OBJECT(_OBJECT))
_item = types.ExternalFunction("PySequence_GetItem", _OBJECT(_OBJECT, types.intp))
_type_of = types.ExternalFunction("PyObject_Type", _OBJECT(_OBJECT))
_is_subtype = types.ExternalFunction("PyType_IsSubtype", types.intc(_OBJECT, _OBJECT))
_as_double = types.ExternalFunction("PyFloat_AsDouble", types.float64(_OBJECT))
_release = types.ExternalFunction("Py_DecRef", types.void(_OBJECT))
_run_signal_handlers = types.ExternalFunction("PyErr_CheckSignals", types.intc())
_fetch_exception = types.ExternalFunction("PyErr_Fetch", types.void(types.intp, types.intp, types.intp))
_raise_fetched = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(("PyErr_Restore", ctypes.pythonapi))

# Places in `Caller._words`. The exception takes three.
_FUNCTION, _COPY_SCRATCH, _FLOAT, _AS_COST, _ADVANCE, _ALLOWANCE, _EXCEPTION = range(7)
_SCRATCH_ROWS = 8


class Caller:
    """For a problem without constraints, whose objective takes one point."""

    def __init__(self, problem: Problem) -> None:
        fun, args = problem.fun, problem.args
        self._scratch = np.zeros((_SCRATCH_ROWS, problem.dim))
        self._objects = ((lambda x: fun(x, *args)) if args else fun, self._scratch.copy, float, as_cost)
        self._words = np.array([*map(id, self._objects), _advance_entry(), 0, 0, 0, 0])

    def advance(self, address: int, registers: Ints, values: Floats, free: Flags, allowance: int) -> tuple[Floats, int]:
        """As `engine.advance`, but evaluates the batches that fit into `allowance`; also returns what is left of it."""
        self._words[_ALLOWANCE] = allowance
        points, self._finished = _advance(address, registers, values, free, self._words, self._scratch)
        return points, self._words.item(_ALLOWANCE)

    def raise_failure(self) -> None:
        """Raise what stopped the last `advance`, if anything did, as `Problem.evaluate` would have."""
        if self._words[_EXCEPTION]:
            parts, self._words[_EXCEPTION] = self._words[_EXCEPTION:].tolist(), 0
            try:
                _raise_fetched(*parts)
            except BaseException as error:
                vars(error)["optloom_values"] = self._finished
                raise


@cache
def _advance_entry() -> int:
    """Called by its address, the engine is the very code that other searches run, with the same rounding."""
    return entry_address(advance, (COUNT, MATRIX, types.boolean[::1]))


@kernel
def _advance(
    address: int, registers: Ints, values: Floats, free: Flags, words: Ints, scratch: Floats
) -> tuple[Floats, Floats]:
    while True:
        points = call_for_matrix(words[_ADVANCE], (address, values, free))
        if registers[STATUS] != NEEDS_VALUES or len(points) > words[_ALLOWANCE]:
            return points, values
        words[_ALLOWANCE] -= len(points)
        values = np.empty((len(points), 1))
        finished = _evaluate(points, values, words, scratch)
        if finished < len(points):
            place = np.intp(words.ctypes.data) + 8 * _EXCEPTION
            _fetch_exception(place, place + 8, place + 16)
            return points, values[:finished]


@kernel
def _evaluate(points: Floats, values: Floats, words: Ints, scratch: Floats) -> int:
    """Returns how many points were finished. Each call gets a row of a new array, which it may keep or change."""
    for first in range(0, len(points), _SCRATCH_ROWS):
        count = min(_SCRATCH_ROWS, len(points) - first)
        for row in range(count):
            for column in range(points.shape[1]):
                scratch[row, column] = points[first + row, column]
        block = _call_without_arguments(words[_COPY_SCRATCH])
        if not block:
            return first
        for row in range(count):
            cost = _apply(words[_FUNCTION], 0 if _run_signal_handlers() else _item(block, row))
            if cost and not _has_type(cost, words[_FLOAT]):
                cost = _apply(words[_AS_COST], cost)
            if not cost:
                _release(block)
                return first + row
            values[first + row, 0] = _as_double(cost)
            _release(cost)
        _release(block)
    return len(points)


@kernel
def _has_type(value: int, wanted: int) -> bool:
    kind = _type_of(value)
    answer = _is_subtype(kind, wanted)
    _release(kind)
    return bool(answer)


@kernel
def _apply(function: int, argument: int) -> int:
    """Call, and release the argument. A failure, 0, passes through."""
    if not argument:
        return 0
    answer: int = _call(function, argument)
    _release(argument)
    return answer
