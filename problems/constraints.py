"""Constraints in the forms that SciPy users write. A point is feasible where every value is >= 0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Flags, Floats
from .errors import InputError
from .returns import as_numbers
from .space import Space
from .variables import Variables

EQUALITY_TOLERANCE = 1e-6
_LARGEST_EQUALITY_BITS = 25  # A larger linear one is scaled down, since rounding alone would miss that tolerance.


@dataclass(frozen=True)
class Constraint:
    fun: Callable[..., Any]
    args: tuple[Any, ...] = ()
    vectorized: bool = False
    limits: tuple[Floats, Floats] | None = None
    """Where they are equal, the difference h becomes two adjacent values: the tolerance plus h, and minus h."""
    matrix: Floats | None = None
    """Of a linear constraint."""
    kept: bool = False
    """Whether the objective may only be called where it holds."""
    returned: bool = False
    """Whether its values come from the objective, beside the cost."""
    variables: Variables | None = None
    """If `fun` takes a dict of them."""

    def at(self, point: Floats) -> Floats:
        """The values at one point."""
        if self.vectorized:
            return self.over(point[None]).ravel()
        values = read_margins(self.fun(self._argument(point), *self.args)).ravel()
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
        return margin_rows(self.fun(self._argument(points)), len(points))

    def equalities(self, count: int) -> Flags:
        """Which of its `count` values belong to equalities."""
        equal = np.zeros(1, bool) if self.limits is None else self.limits[0] == self.limits[1]
        return np.arange(count) >= (0 if equal.all() else count - 2 * equal.sum())

    def linear_form(self) -> tuple[Floats, Floats, Flags]:
        """A and b, such that its values are A x + b; and its `equalities`."""
        assert self.matrix is not None and self.limits is not None
        b = self.at(np.zeros(self.matrix.shape[1]))
        lower, upper = (np.broadcast_to(limit, len(self.matrix)) for limit in self.limits)
        equal = lower == upper
        pairs = np.stack([self.matrix[equal], -self.matrix[equal]], axis=1).reshape(-1, self.matrix.shape[1])
        A = np.vstack([self.matrix[np.isfinite(lower) & ~equal], -self.matrix[np.isfinite(upper) & ~equal], pairs])
        return A, b, self.equalities(len(b))

    def _argument(self, x: Floats) -> Any:
        return self.variables.named(x) if self.variables else x.copy()


def margin_rows(returned: Any, count: int) -> Floats:
    values = read_margins(returned)
    if values.ndim not in (1, 2) or len(values) != count:
        raise InputError(
            f"a vectorized constraint must return one row per point, but returned the shape {values.shape} "
            f"for {count} points"
        )
    return values.reshape(count, -1)


def read_margins(returned: Any) -> Floats:
    if isinstance(returned, float):
        return np.array([returned])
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


def read_constraints(
    constraints: Any, space: Space, vectorized: bool, objective: Callable[..., Any]
) -> tuple[Constraint, ...]:
    """Only plain callables follow `vectorized`; SciPy's forms take one point, as they do there.

    True stands for the values that the objective returns, which come first.
    """
    if constraints is None or constraints is False:
        return ()
    listed = constraints if isinstance(constraints, list | tuple) else [constraints]
    returned = [Constraint(objective, returned=True)] * any(given is True for given in listed)
    return (*returned, *(_read_one(given, space, vectorized) for given in listed if given is not True))


def _read_one(given: Any, space: Space, vectorized: bool) -> Constraint:
    if callable(given):
        return Constraint(given, vectorized=vectorized, variables=space.variables)
    if isinstance(given, dict):
        kind = str(given.get("type")).lower()
        if kind not in ("eq", "ineq") or not callable(given.get("fun")):
            raise InputError("a constraint dict must look like {'type': 'ineq' or 'eq', 'fun': function}")
        limits = (np.zeros(1), np.zeros(1)) if kind == "eq" else None
        return Constraint(given["fun"], tuple(given.get("args", ())), limits=limits, variables=space.variables)
    kept = bool(np.any(getattr(given, "keep_feasible", False)))
    if hasattr(given, "A"):
        matrix = np.array(given.A.toarray() if hasattr(given.A, "toarray") else given.A, float)
        if matrix.shape[1] != space.dim:
            raise InputError(f"a LinearConstraint has {matrix.shape[1]} columns for {space.dim} variables")
        if not np.isfinite(matrix).all():
            raise InputError("a LinearConstraint's matrix must hold finite numbers")
        lower, upper = _read_limits(given)
        if len(lower) == len(matrix):
            sizes = abs(matrix) @ np.maximum(abs(space.lower), abs(space.upper)) + abs(lower)
            shifts = np.minimum(_LARGEST_EQUALITY_BITS - np.frexp(sizes)[1], 0) * (lower == upper)
            matrix, lower, upper = np.ldexp(matrix, shifts[:, None]), np.ldexp(lower, shifts), np.ldexp(upper, shifts)
        return Constraint(matrix.dot, limits=(lower, upper), matrix=matrix, kept=kept)
    if hasattr(given, "fun") and hasattr(given, "lb"):
        return Constraint(given.fun, limits=_read_limits(given), kept=kept, variables=space.variables)
    raise InputError(
        "a constraint must be a function, an 'ineq' or 'eq' dict, a NonlinearConstraint, a LinearConstraint or True, "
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
