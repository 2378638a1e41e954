"""`Problem`: a function to minimise over a box. The one place that calls and checks users' functions."""

import math
import numbers
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats
from .budgets import read_budget
from .compiled import CompiledObjective
from .constraints import align, margin_rows, read_constraints, read_margins
from .errors import InputError
from .projection import Projection
from .returns import as_cost, as_cost_column, as_numbers, as_pair, as_residuals, half_sum_of_squares, residual_table
from .space import Space

_NOTHING = np.empty(0)


class Problem:
    """A function to minimise within bounds, in at most 10,000 variables.

    >>> Problem(lambda x: (x**2).sum(), [(-5, 5)] * 3, name="bowl", optimum=0.0, budget="200D").budget
    600

    Args:
        fun: `fun(x, *args)` returns the cost: a number, or a NumPy or torch value with one element. NaN and +inf rank
            worst. It may overwrite `x`.
        bounds: A finite (lower, upper) pair for each variable, or SciPy's `Bounds`. Equal bounds fix a variable. With
            a dict of `Real`, `Integer` and `Choice`, `fun` and the constraint functions get a dict, or a dict of
            arrays if they are `vectorized`. A `LinearConstraint`, `evaluate` and a rollout's `best_x` still use rows
            of numbers: the variables in the dict's order, and a choice as its option's place.
            `problem.space.shown(row)` gives the dict.
        name: By default the function's. With the dimension, it seeds the problem's episodes.
        optimum: The lowest cost, if known. It makes `score` available, and ends an episode that comes within 1e-8.
        optimum_x: The point that has that cost.
        budget: The default number of evaluations, such as 5000 or "500D"; at most a billion. Without it, "2000D".
        family: The group under which reports list the problem; by default its name.
        args: More arguments for `fun`. Constraints do not get them.
        vectorized: `fun` and plain constraint functions take (n, dim) and return one row per point. SciPy's
            `differential_evolution` uses the transpose. SciPy's forms of constraint always get one point at a time.
        constraints: Feasible where every value is 0 or more. A function, one of SciPy's dicts or constraint objects,
            or a list of these. True says that `fun` returns (cost, constraint values); those values come first.
            An equality h counts as two values, `1e-6 + h` and `1e-6 - h`. Where an evaluation fails, a constraint may
            return a single NaN, and so may `fun` in place of its pair.
        integrality: True or False, once or for each variable. Each value of an integer gets an equal share of the
            search, unless it is on a log scale too.
        log_scale: Likewise. It needs positive bounds.
        unordered: Likewise, for integers whose values only name options.
        residuals: `fun` returns a vector, and the cost is half the sum of its squares.
        noisy: Whether the cost is noisy. With None, an episode spends one evaluation on its best point again to find
            out, or two if the cost is a round number. The first repeat also evaluates a fixed point by which
            `compare` knows the objective: twice, or up to six times if the cost is round. False makes that once.
        noise_free: The cost without its noise, called like `fun`. It scores the search, which never sees it.

    Linear and `keep_feasible` constraints hold before `fun` is called. Each proposed point is moved to a near one that
    meets them, and linear equalities then hold to rounding. Integers stay whole, which may take a small integer program
    for each point. With hundreds of variables, moving a point can take a tenth of a second. A search of integers ends
    early if it finds no feasible point that is new. A baseline's points are not moved, and one that breaks a
    `keep_feasible` constraint counts as a failure.
    """

    def __init__(
        self,
        fun: Callable[..., Any],
        bounds: Any,
        *,
        name: str | None = None,
        optimum: float | None = None,
        optimum_x: Any = None,
        budget: int | str | None = None,
        family: str | None = None,
        args: Any = (),
        vectorized: bool = False,
        constraints: Any = None,
        integrality: ArrayLike | None = None,
        log_scale: ArrayLike | None = None,
        unordered: ArrayLike | None = None,
        residuals: bool = False,
        noisy: bool | None = None,
        noise_free: Callable[..., Any] | None = None,
    ) -> None:
        if not callable(fun):
            raise InputError(f"the objective must be a function, not {type(fun).__name__}")
        if optimum is not None and not (isinstance(optimum, numbers.Real) and math.isfinite(optimum)):
            raise InputError(f"optimum is the lowest cost, a finite number, not {optimum!r:.40}".replace("\n", ""))
        if not (noise_free is None or callable(noise_free)):
            raise InputError(f"noise_free must be a function, not {type(noise_free).__name__}")
        if noisy not in (None, True, False):
            raise InputError("noisy must be True, False or None")
        self.fun, self.noise_free = fun, noise_free
        self.args = args if isinstance(args, tuple) else (args,)
        self.vectorized = vectorized or isinstance(fun, CompiledObjective)
        self.space = bounds if isinstance(bounds, Space) else Space(bounds, integrality, log_scale, unordered)
        self.dim = self.space.dim
        self.name = str(getattr(fun, "__name__", type(fun).__name__) if name is None else name)
        self.family = self.name if family is None else str(family)
        self.optimum = None if optimum is None else float(optimum)
        self.optimum_x = None if optimum_x is None else _read_point(optimum_x, self.space)
        self.budget = None if budget is None else read_budget(budget, self.dim)
        self.constraints = read_constraints(constraints, self.space, vectorized, fun)
        self.projection = Projection.of(self.space, self.constraints)
        self._kept = [limit for limit in self.constraints if limit.kept]
        self._returns_margins = any(limit.returned for limit in self.constraints)
        self.noisy, self.residuals, self._residual_count = noisy, bool(residuals), 0
        self._columns = 0 if self.constraints else 1  # the first success tells how many constraint values there are

    def __repr__(self) -> str:
        return f"Problem({self.name!r}, dim={self.dim}, budget={self.budget}, optimum={self.optimum})"

    @property
    def identity(self) -> str:
        """What seeds and resumed runs know the problem by."""
        return f"{self.name}/{self.dim}"

    @property
    def builtin(self) -> bool:
        """Whether the objective is one of optloom's own, which always give a point the same cost."""
        return str(getattr(self.fun, "__module__", "")).startswith(f"{__package__}.")

    def without_noise(self, x: Floats, values: Floats) -> Floats:
        """The `values` of these points, with noise-free costs if the problem has them. A failure stays one."""
        if self.noise_free is None or not len(x):
            return values
        if self.vectorized:
            costs = as_cost_column(self.noise_free(self.space.shown(x.copy()), *self.args), len(x))[:, 0]
        else:
            costs = np.array([as_cost(self.noise_free(self.space.shown(point), *self.args)) for point in x.copy()])
        return np.column_stack([np.where(np.isfinite(values[:, 0]), costs, np.nan), values[:, 1:]])

    def evaluate(self, x: Floats) -> Floats:
        """(n, dim) points to (n, 1 + m) values: the cost, then the constraints. `x` is left as it is.

        An exception, Ctrl-C included, leaves with the rows finished before it in its `optloom_values`.
        """
        return self.measure(x)[0]

    def measure(self, x: Floats) -> tuple[Floats, Floats | None]:
        """As `evaluate`, and the residuals if there are any. An exception has those in its `optloom_residuals`."""
        finished: list[Any] = []
        residuals: list[Floats] = []
        fun, args = self.fun, self.args
        try:
            if not len(x):
                return self._table(finished), None
            if self.vectorized:
                return self._measure_together(x)
            points = x.copy()
            if self.constraints or self.residuals or self.space.variables:
                for point in points:
                    row, own = self._measure_one(point)
                    residuals.append(own)
                    finished.append(row if len(row) == self._columns else self._table([row])[0])
                return self._table(finished), self._residual_table(residuals)
            # Left to run out, an array's iterator raises an exception that costs as much as a short batch.
            for point in islice(points, len(points)):
                cost = fun(point, *args) if args else fun(point)
                finished.append(cost if isinstance(cost, float) else as_cost(cost))
            return np.array(finished)[:, None], None
        except BaseException as error:
            vars(error)["optloom_values"] = self._table(finished)
            if self.residuals:
                vars(error)["optloom_residuals"] = self._residual_table(residuals[: len(finished)])
            raise

    def _measure_one(self, point: Floats) -> tuple[Floats, Floats]:
        if self._kept and not self._is_allowed(point):
            return np.full(1, np.nan), _NOTHING
        returned, margins, residuals = self.fun(self.space.shown(point.copy()), *self.args), _NOTHING, _NOTHING
        if self._returns_margins:
            returned, given = as_pair(returned)
            margins = read_margins(given).ravel()
        if self.residuals and len(residuals := as_residuals(returned)) != self._residual_count:
            self._residual_table([residuals])
        cost = half_sum_of_squares(residuals) if self.residuals else as_cost(returned)
        others = [limit.at(point) for limit in self.constraints[self._returns_margins :]]
        return np.concatenate([[cost], margins, *others]), residuals

    def _is_allowed(self, point: Floats) -> bool:
        """A search moves its points onto these constraints; a baseline's that break them count as failures."""
        return all((limit.at(point) >= 0).all() for limit in self._kept)

    def _measure_together(self, x: Floats) -> tuple[Floats, Floats | None]:
        if self._kept and not all(allowed := [self._is_allowed(point) for point in x]):
            some, residuals = self.measure(x[allowed])
            return _spread(some, allowed), None if residuals is None else _spread(residuals, allowed)
        returned, residuals, margins = self.fun(self.space.shown(x.copy()), *self.args), None, []
        if self._returns_margins:
            returned, given = as_pair(returned)
            margins = [margin_rows(given, len(x))]
        if self.residuals:
            rows = as_numbers(returned, "the residual function")
            if rows.ndim != 2 or len(rows) != len(x) or not rows.size:
                raise InputError(
                    f"a vectorized residual function must return one row per point, but returned the shape "
                    f"{rows.shape} for {len(x)} points"
                )
            returned, residuals = half_sum_of_squares(rows), self._residual_table(list(rows))
        values = as_cost_column(returned, len(x))
        if self.constraints:
            margins += [limit.over(x) for limit in self.constraints[self._returns_margins :]]
            values = self._table(np.concatenate([values, *margins], axis=1))
        return np.ascontiguousarray(values), residuals

    def _residual_table(self, rows: list[Floats]) -> Floats | None:
        if not self.residuals:
            return None
        table, self._residual_count = residual_table(rows, self._residual_count)
        return table

    def _table(self, rows: Any) -> Floats:
        if not self.constraints:
            return np.array(rows, dtype=float).reshape(-1, 1)
        values, self._columns = align(rows, self._columns)
        return values


def _spread(rows: Floats, present: list[bool]) -> Floats:
    table = np.full((len(present), rows.shape[1]), np.nan)
    table[present] = rows
    return table


def _read_point(point: Any, space: Space) -> Floats:
    rows = space.read_rows("optimum_x", point)
    if len(rows) != 1:
        raise InputError(f"optimum_x must be a point of {space.dim} numbers")
    return rows.reshape(space.dim)
