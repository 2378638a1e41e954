"""Reads what users' functions return, or says what came in place of numbers."""

import numbers
import reprlib
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .arrays import Floats
from .errors import InputError

_PAIR_HINT = "; if that is (cost, constraint values), say constraints=True"


def as_numbers(value: Any, source: str) -> Floats:
    """A new array, so that the function may reuse its buffer."""
    if type(value) is np.ndarray and value.dtype == np.float64:
        return value.copy()
    if hasattr(value, "detach"):  # a torch tensor, which may track gradients or live on a GPU
        value = value.tolist()
    if np.ma.isMaskedArray(value):  # converting would expose whatever lies under the mask
        value = np.ma.filled(value.astype(float), np.nan)
    try:
        array = np.asarray(value)
        if array.dtype.kind in "fiub" or all(isinstance(item, numbers.Real | Decimal) for item in array.flat):
            return array.astype(float, order="C")
    except (TypeError, ValueError, OverflowError):
        pass
    shown = " ".join(reprlib.repr(value).split())
    hint = "; is a `return` missing?" if value is None else ""
    if source == "the objective" and isinstance(value, tuple):
        hint = _PAIR_HINT
    raise InputError(f"{source} must return real numbers, but returned {shown} ({type(value).__name__}){hint}")


def read_array(name: str, given: Any) -> Floats:
    """`as_numbers` for an argument."""
    try:
        return as_numbers(given, name)
    except InputError:
        shown = " ".join(repr(given)[:60].split())
        raise InputError(f"{name} must be real numbers in rows of one length, not {shown}") from None


def as_cost(value: Any) -> float:
    array = as_numbers(value, "the objective")
    if array.size != 1:
        hint = _PAIR_HINT * isinstance(value, tuple)
        raise InputError(f"the objective must return one number, but returned the shape {array.shape}{hint}")
    return array.item()


def as_cost_column(values: Any, count: int) -> Floats:
    array = as_numbers(values, "the objective")
    if array.size != count or array.shape not in ((), (count,), (count, 1)):
        raise InputError(
            f"a vectorized objective must return one cost per row, but returned the shape {array.shape} "
            f"for {count} points"
        )
    return array.reshape(count, 1)


def as_pair(value: Any) -> tuple[Any, Any]:
    """The cost and the constraint values from one call. A failure may be a lone NaN or infinity."""
    if isinstance(value, tuple | list) and len(value) == 2:
        return value[0], value[1]
    if isinstance(value, numbers.Real) and not np.isfinite(float(value)):
        return value, np.nan
    shown = " ".join(reprlib.repr(value).split())
    raise InputError(f"with constraints=True the objective must return (cost, constraint values), but returned {shown}")


def as_residuals(value: Any) -> Floats:
    residuals = as_numbers(value, "the residual function").ravel()
    if not len(residuals):
        raise InputError("the residual function returned no residuals")
    return residuals


def half_sum_of_squares(residuals: Floats) -> Any:
    """Of one vector, or of each row. It overflows to infinity, which is a failure."""
    return 0.5 * np.einsum("...i,...i", residuals, residuals)


def residual_table(rows: Sequence[Floats], count: int = 0) -> tuple[Floats, int]:
    """The rows as one table, and their `count`, which is 0 until one is finite. Failures may have any length."""
    for row in rows:
        if len(row) != count and len(row) and np.isfinite(row).all():
            if count:
                raise InputError(f"the function returned {len(row)} residuals, after {count} before")
            count = len(row)
    failure = np.full(count, np.nan)
    return np.array([row if len(row) == count else failure for row in rows]).reshape(len(rows), count), count
