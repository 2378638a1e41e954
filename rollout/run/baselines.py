"""Runs an outside optimizer under the engine's accounting: one hard budget, one best point, one trace.

>>> from scipy.optimize import differential_evolution
>>> def scipy_de(fun, bounds, budget, seed):
...     differential_evolution(fun, bounds, rng=seed, maxiter=budget)
>>> run_baseline(scipy_de, Problem(lambda x: x @ x, [(-5, 5)] * 3), budget=100, seed=0).evaluations
100
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...operators.engine.noise import Evaluated, NoiseCheck, solved_cost
from ...operators.engine.outcome import Outcome
from ...operators.engine.sample import Sample, sample_points
from ...operators.engine.seeds import stream
from ...problems.arrays import Floats
from ...problems.errors import InputError
from ...problems.measures import Trace
from ...problems.problem import Problem

INFEASIBLE = 1e20
SEEDS = 2**31  # What every library accepts.
REMEMBERED_POINTS = 2_000
_NONE_YET = (math.inf, math.inf)


class SearchOver(BaseException):
    """Ends an outside optimizer. Not an `Exception`, so that the optimizer's own handlers let it pass."""


class Objective:
    """The `fun` that an outside optimizer gets. Its methods take one point, or a batch with one point per row.

    Each point is charged, after being clipped to the box and rounded where a variable is an integer. The call that
    spends the budget, or reaches a known optimum, raises `SearchOver`, and so does each later one.
    """

    def __init__(self, problem: Problem, budget: int, sample_size: int) -> None:
        self.constrained = bool(problem.constraints)
        self.evaluations = 0
        self.over = False
        self.failure: BaseException | None = None
        self._problem, self._budget, self._sample_size = problem, budget, sample_size
        space = problem.space
        self._integers = np.flatnonzero(space.lower < space.upper)[space.integer]
        self._best, self._best_x, self._best_cost = _NONE_YET, space.to_box(np.full(space.free_dim, 0.5)), math.nan
        self._improvements: dict[int, float] = {}
        self._first_costs: list[float] = []
        self._recent: dict[bytes, Floats] = {}
        self._free_calls = 0
        self._calls = 0  # A batch is evaluated whole, and then charged point by point.
        self._check = NoiseCheck(solved_cost(problem), False) if problem.noise_free else NoiseCheck.of(problem)
        self._first: Evaluated | None = None
        self._best_values = np.empty(0)

    @property
    def left(self) -> int:
        """The evaluations that the optimizer may still use."""
        return max(self._budget - self._check.reserve, 1) - self._calls

    def __deepcopy__(self, _: object) -> "Objective":
        return self  # Some libraries copy their problem; the copies must share one budget.

    def __call__(self, x: ArrayLike) -> Any:
        """The cost; `INFEASIBLE * (1 + violation)` at an infeasible point; infinite in place of NaN."""
        points = self._points(x)
        keys = [INFEASIBLE * (1 + violation) if violation else cost for violation, cost in self._evaluate(points)[1]]
        return keys[0] if points.ndim == 1 else np.array(keys)

    def values(self, x: ArrayLike) -> Floats:
        """The cost and then the constraints' values, feasible when >= 0, as the problem gave them."""
        points = self._points(x)
        values = self._evaluate(points)[0]
        return values[0] if points.ndim == 1 else values

    def cost(self, x: ArrayLike) -> float:
        """One point's cost with no penalty. With `constraints`, it serves optimizers that handle constraints."""
        return float(self._recalled(x)[0])

    def constraints(self, x: ArrayLike) -> Floats:
        """One point's constraint values. A point that was evaluated lately is not charged again."""
        return self._recalled(x)[1:].copy()

    def _recalled(self, x: ArrayLike) -> Floats:
        point = self._points(x).reshape(self._problem.dim)
        known = None if self.over else self._recent.get(point.tobytes())
        if known is None:
            return self.values(point)
        # An optimizer that circles among remembered points would never spend its budget.
        self._free_calls += 1
        if self._free_calls > REMEMBERED_POINTS:
            return self.values(point)
        return known

    def _points(self, x: ArrayLike) -> Floats:
        space = self._problem.space
        points: Floats = np.asarray(x, dtype=float)
        if points.ndim == 0:
            points = points.reshape(1)
        if points.ndim > 2 or points.shape[-1] != space.dim:
            raise InputError(f"the baseline must pass points of {space.dim} variables, not the shape {points.shape}")
        points = np.fmin(np.fmax(points, space.lower), space.upper)  # Unlike `clip`, these also replace NaN.
        if len(self._integers):
            points[..., self._integers] = np.floor(points[..., self._integers] + 0.5)
        return points

    def _evaluate(self, points: Floats) -> tuple[Floats, list[tuple[float, float]]]:
        """The values, and each point's rank as (violation, cost)."""
        if self.over:
            raise SearchOver
        batch = points.reshape(-1, self._problem.dim)[: self.left]
        try:
            values = self._problem.evaluate(batch)
            ranks = self.take(batch, values)
        except BaseException as error:  # Kept, because the optimizer may swallow it or wrap it in its own.
            self.over, self.failure = True, error
            raise
        if self.over:
            raise SearchOver
        self._free_calls = 0
        if self.constrained:
            self._recent.update(zip(map(np.ndarray.tobytes, batch), values.copy(), strict=True))
            while len(self._recent) > REMEMBERED_POINTS:
                del self._recent[next(iter(self._recent))]
        return values, ranks

    def take(self, batch: Floats, values: Floats) -> list[tuple[float, float]]:
        """Charge evaluated points, up to one that proves to be at the optimum. Returns the ranks of `values`."""
        self._calls += len(batch)
        scored = self._problem.without_noise(batch, values)
        ranks = [_rank(row) for row in scored.tolist()]
        for index, rank in enumerate(ranks):
            if self._charge(batch, scored, index, rank) and self._best <= (0, self._check.target):
                self._check_best()
                if self._check.met:
                    break
        self.over = self._check.met or self.left <= 0
        return ranks if scored is values else [_rank(row) for row in values.tolist()]

    def _charge(self, batch: Floats, values: Floats, index: int, rank: tuple[float, float]) -> bool:
        """Whether the point is the best so far."""
        self.evaluations += 1
        violation, cost = rank
        if self.evaluations <= self._sample_size and not violation:
            self._first_costs.append(cost)
        if not rank < self._best:
            return False
        self._best, self._best_x, self._best_cost = rank, batch[index].copy(), cost
        self._best_values = values[index].copy()
        self._first = self._first or (self._best_x, self._best_values)
        if not violation:
            self._improvements[self.evaluations] = cost
        return True

    def _check_best(self) -> None:
        check, first = self._check, self._first
        check.begin((self._best_x, self._best_values), first if first and first[0] is not self._best_x else None)
        while check.point is not None and self._calls < self._budget:
            values = self._problem.evaluate(check.point[None])
            self._calls += 1
            self._charge(check.point[None], values, 0, _rank(values[0].tolist()))
            check.tell(values[0])

    def finish(self, starts: int) -> Outcome:
        if self._check.reserve and self._first:
            self._check_best()
        first = self._first_costs or [math.inf]
        return Outcome(
            x=self._best_x,
            cost=self._best_cost,
            violation=self._best[0] if self.constrained else 0.0,
            evaluations=self.evaluations,
            generations=starts,
            trace=Trace(np.array(list(self._improvements), np.int64), np.array(list(self._improvements.values()))),
            start_cost=min(first),
            sample_median=sorted(first)[len(first) // 2],
            pipeline=None,
            noisy=bool(self._check.noisy),
        )


def _rank(row: list[float]) -> tuple[float, float]:
    """(violation, cost); last of all for a point that failed."""
    violation = sum(0.0 if limit >= 0 else -limit for limit in row[1:]) if len(row) > 1 else 0.0
    return (violation, row[0]) if math.isfinite(row[0]) and violation < math.inf else _NONE_YET


def run_baseline(
    optimizer: Callable[..., Any], problem: Problem, budget: int, seed: int, spent: Sample | None = None
) -> Outcome:
    """Call `optimizer(fun, bounds, budget, seed)` until the budget is spent or a known optimum is reached.

    What it returns is ignored. If it returns early, it is started again with the rest of the budget and a new seed;
    `generations` counts the starts. Its first evaluations, as many as a first sample has, give the start cost.
    The points in `spent` are charged first, and the optimizer does not see them.
    """
    space = problem.space
    fun = Objective(problem, budget, len(sample_points(space, budget, seed)))
    if spent:
        fun.take(space.to_box(spent.x), spent.values)
    seeds, starts = stream(seed, 1), 0
    while not fun.over:
        before, start_seed = fun.evaluations, int(seeds.integers(1, SEEDS)) if starts else seed % SEEDS
        starts += 1
        try:
            optimizer(fun, np.column_stack([space.lower, space.upper]), fun.left, start_seed)
        except SearchOver:
            break
        except Exception:
            if not fun.over:  # Otherwise this is how a library passes on what `fun` raised.
                raise
        if fun.evaluations == before and not fun.over:
            if starts == 1:
                raise InputError("the baseline returned without calling `fun`")
            break  # What is left is too little for it.
    if fun.failure is not None:
        raise fun.failure
    return fun.finish(starts)
