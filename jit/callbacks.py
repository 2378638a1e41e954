"""Calls a plain Python function on rows of numbers from compiled code, through Python's C interface.

The interpreter's lock is held throughout, as in all kernels.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from .kernels import kernel
from .structs import Indices, Matrix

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

# Places in `Callback.words`. The exception takes three.
_FUNCTION, _COPY_SCRATCH, _FLOAT, _AS_FLOAT, _EXCEPTION = range(5)
_SCRATCH_ROWS = 8


class Callback:
    """`call_rows` takes its `words` and `scratch`. `as_float` converts a result that is no float."""

    def __init__(self, function: Callable[[Matrix], Any], as_float: Callable[[Any], float], width: int) -> None:
        self.scratch = np.zeros((_SCRATCH_ROWS, width))
        self._objects = (function, self.scratch.copy, float, as_float)
        self.words = np.array([*map(id, self._objects), 0, 0, 0])

    def raise_failure(self) -> None:
        """Raise what stopped the last `call_rows`, if anything did."""
        if self.words[_EXCEPTION]:
            parts, self.words[_EXCEPTION] = self.words[_EXCEPTION:].tolist(), 0
            _raise_fetched(*parts)


@kernel
def call_rows(points: Matrix, values: Matrix, words: Indices, scratch: Matrix) -> int:
    """Returns how many rows were finished. If that is not all, `raise_failure` raises the cause."""
    finished = _evaluate(points, values, words, scratch)
    if finished < len(points):
        place = np.intp(words.ctypes.data) + 8 * _EXCEPTION
        _fetch_exception(place, place + 8, place + 16)
    return finished


@kernel
def _evaluate(points: Matrix, values: Matrix, words: Indices, scratch: Matrix) -> int:
    """Each call gets a row of a new array, which it may keep or change."""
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
                cost = _apply(words[_AS_FLOAT], cost)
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
