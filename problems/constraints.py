"""Constraints in the forms that SciPy users write. A point is feasible where every value is >= 0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Flags, Floats
from .errors import InputError
from .returns import as_numbers

EQUALITY_TOLERANCE = 1e-6
_NO_KEEP_FEASIBLE = (
    "keep_feasible is not supported, as the search also calls the objective at infeasible points: "
    "leave it out, and return NaN where the objective is not defined"
)


@dataclass(frozen=True)
class Constraint:
    fun: Callable[..., Any]
    args: tuple[Any, ...] = ()
    vectorized: bool = False
    limits: tuple[Floats, Floats] | None = None
    """Where they are equal, the difference h becomes two adjacent values: the tolerance plus h, and minus h."""

    def at(self, point: Floats) -> Floats:
        """The values at one point."""
        if self.vectorized:
            return self.over(point[None]).ravel()
        values = _read_values(self.fun(point.copy(), *self.args)).ravel()
        if self.limits is None or (values.size == 1 and np.isnan(values[0])):
            return values
        if self.limits[0].size not in (1, values.size):
            raise InputError(f"a constraint has {self.limits[0].size} limits, but returned {values.size} values")
        lower, upper = (np.broadcast_to(limit, values.shape) for limit in self.limits)
        equal = lower == upper
        above, below, h = np.isfinite(lower) & ~equal, np.isfinite(upper) & ~equal, values[equal] - lower[equal]
        pairs = np.column_stack([EQUALITY_TOLERANCE + h, EQUALITY_TOLERANCE - h]).ravel()
        return np.concatenate([values[above] - lower[above], upper[below] - values[below], pairs])

    def over(self, points: Floats) -> Floats:
        """One row of values for each point."""
        if not self.vectorized:
            return align([np.append(0.0, self.at(point)) for point in points])[0][:, 1:]
        values = _read_values(self.fun(points.copy()))
        if values.ndim not in (1, 2) or len(values) != len(points):
            raise InputError(
                f"a vectorized constraint must return one row per point, but returned the shape {values.shape} "
                f"for {len(points)} points"
            )
        return values.reshape(len(points), -1)


def _read_values(returned: Any) -> Floats:
    # False is 0, which would pass as feasible.
    first = returned[0] if isinstance(returned, list | tuple) and returned else returned
    if isinstance(first, bool) or getattr(first, "dtype", None) == np.bool_:
        raise InputError("a constraint must return a margin that is >= 0 where feasible, not True or False")
    return as_numbers(returned, "a constraint")


def is_failure(values: Floats) -> Flags:
    """Of each row of (cost, constraint values)."""
    return np.asarray(~np.isfinite(values[..., 0]) | ~(values[..., 1:] > -np.inf).all(axis=-1))


def align(rows: Sequence[Floats] | Floats, columns: int = 0) -> tuple[Floats, int]:
    """Rows of (cost, constraint values) as one table, and its number of `columns`, which is 0 while it is unknown.

    A failed evaluation may not know how many constraints there are. So it sets no number, and is filled with NaN.
    """
    if columns and isinstance(rows, np.ndarray) and rows.shape[1] == columns:
        return rows, columns
    for row in rows:
        if len(row) != columns and not is_failure(row):
            if columns:
                raise InputError(f"the constraints returned {len(row) - 1} values, after {columns - 1} before")
            columns = len(row)
    width = columns or max(map(len, rows), default=1)
    failure = np.full(width, np.nan)
    return np.array([row if len(row) == width else failure for row in rows]).reshape(-1, width), columns


def read_constraints(constraints: Any, dim: int, vectorized: bool) -> tuple[Constraint, ...]:
    """Only plain callables follow `vectorized`; SciPy's forms take one point, as they do there."""
    if constraints is None:
        return ()
    listed = constraints if isinstance(constraints, list | tuple) else [constraints]
    return tuple(_read_one(constraint, dim, vectorized) for constraint in listed)


def _read_one(given: Any, dim: int, vectorized: bool) -> Constraint:
    if callable(given):
        return Constraint(given, vectorized=vectorized)
    if isinstance(given, dict):
        kind = str(given.get("type")).lower()
        if kind not in ("eq", "ineq") or not callable(given.get("fun")):
            raise InputError("a constraint dict must look like {'type': 'ineq' or 'eq', 'fun': function}")
        limits = (np.zeros(1), np.zeros(1)) if kind == "eq" else None
        return Constraint(given["fun"], tuple(given.get("args", ())), limits=limits)
    if np.any(getattr(given, "keep_feasible", False)):
        raise InputError(_NO_KEEP_FEASIBLE)
    if hasattr(given, "A"):
        if given.A.shape[1] != dim:
            raise InputError(f"a LinearConstraint has {given.A.shape[1]} columns for {dim} variables")
        return Constraint(given.A.dot, limits=_read_limits(given))
    if hasattr(given, "fun") and hasattr(given, "lb"):
        return Constraint(given.fun, limits=_read_limits(given))
    raise InputError(
        "a constraint must be a function, an 'ineq' or 'eq' dict, a NonlinearConstraint or a LinearConstraint, "
        f"not {type(given).__name__}"
    )


def _read_limits(given: Any) -> tuple[Floats, Floats]:
    try:
        lower, upper = np.array(np.broadcast_arrays(given.lb, given.ub), dtype=float).reshape(2, -1)
    except (TypeError, ValueError) as error:
        raise InputError("a constraint's lb and ub must be numbers, or arrays of one length") from error
    if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
        raise InputError("a constraint's lb must be below its ub, or the same finite number for an equality")
    return lower, upper
