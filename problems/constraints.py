"""Inequality constraints in the forms that SciPy users write. A point is feasible where every value is >= 0."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Floats
from .errors import InputError
from .returns import as_numbers

_NO_EQUALITY = "equality constraints are not supported: eliminate a variable, or allow a band, as in 1e-4 - abs(h(x))"


@dataclass(frozen=True)
class Constraint:
    fun: Callable[..., Any]
    args: tuple[Any, ...] = ()
    vectorized: bool = False
    limits: tuple[Floats, Floats] | None = None

    def at(self, point: Floats) -> Floats:
        """The values at one point."""
        if self.vectorized:
            return self.over(point[None]).ravel()
        values = _read_values(self.fun(point.copy(), *self.args)).ravel()
        if self.limits is None:
            return values
        if self.limits[0].size not in (1, values.size):
            raise InputError(f"a constraint has {self.limits[0].size} limits, but returned {values.size} values")
        lower, upper = (np.broadcast_to(limit, values.shape) for limit in self.limits)
        above, below = np.isfinite(lower), np.isfinite(upper)
        return np.concatenate([values[above] - lower[above], upper[below] - values[below]])

    def over(self, points: Floats) -> Floats:
        """One row of values for each point."""
        if not self.vectorized:
            return stack_rows([self.at(point) for point in points])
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


def stack_rows(rows: list[Floats]) -> Floats:
    if len({len(row) for row in rows}) > 1:
        raise InputError("a constraint must return the same number of values at every point")
    return np.array(rows)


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
        if kind == "eq":
            raise InputError(_NO_EQUALITY)
        if kind != "ineq" or not callable(given.get("fun")):
            raise InputError("a constraint dict must look like {'type': 'ineq', 'fun': function}")
        return Constraint(given["fun"], tuple(given.get("args", ())))
    if hasattr(given, "A"):
        if given.A.shape[1] != dim:
            raise InputError(f"a LinearConstraint has {given.A.shape[1]} columns for {dim} variables")
        return Constraint(given.A.dot, limits=_read_limits(given))
    if hasattr(given, "fun") and hasattr(given, "lb"):
        return Constraint(given.fun, limits=_read_limits(given))
    raise InputError(
        "a constraint must be a function, an 'ineq' dict, a NonlinearConstraint or a LinearConstraint, "
        f"not {type(given).__name__}"
    )


def _read_limits(given: Any) -> tuple[Floats, Floats]:
    try:
        lower, upper = np.array(np.broadcast_arrays(given.lb, given.ub), dtype=float).reshape(2, -1)
    except (TypeError, ValueError) as error:
        raise InputError("a constraint's lb and ub must be numbers, or arrays of one length") from error
    if (lower == upper).any():
        raise InputError(_NO_EQUALITY)
    if not (lower < upper).all():
        raise InputError("a constraint's lb must be below its ub")
    return lower, upper
