"""Runs an outside optimizer under the engine's accounting: one hard budget, one best point, one trace.

>>> from scipy.optimize import differential_evolution
>>> def scipy_de(fun, bounds, budget, seed):
...     differential_evolution(fun, bounds, rng=seed, maxiter=budget)
>>> run_baseline(scipy_de, Problem(lambda x: x @ x, [(-5, 5)] * 3), budget=100, seed=0).evaluations
100
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...operators.engine.evaluations import LATEST, Evaluations
from ...operators.engine.noise import NoiseCheck
from ...operators.engine.outcome import Outcome
from ...operators.engine.sample import Sample, sample_points
from ...operators.engine.seeds import stream
from ...problems.arrays import Floats
from ...problems.errors import InputError
from ...problems.problem import Problem
from .time_limit import evaluate_in_time

INFEASIBLE = 1e20
SEEDS = 2**31  # What every library accepts.
REMEMBERED_POINTS = 2_000


class SearchOver(BaseException):
    """Ends an outside optimizer. Not an `Exception`, so that the optimizer's own handlers let it pass."""


class Objective:
    """The `fun` that an outside optimizer gets. Its methods take one point, or a batch with one point per row.

    Each point is charged, after being clipped to the box and rounded where a variable is an integer. The call that
    spends the budget, or reaches a known optimum, raises `SearchOver`, and so does each later one.

    Called as `fun(x)`, it gives +inf for a cost that is NaN or infinite. At an infeasible point it gives
    1e20 · (1 + the sum of shortfalls), which ranks behind feasible points. If `fun.constrained`, an optimizer that
    takes constraints can use `cost` with `constraints` instead. They share one charge for a point among the last 2,000.

    With a known optimum and `noisy` left open, one evaluation is kept back to try the best point again. A noisy cost
    never ends the search, and the optimizer does not see `noise_free`. `fun` must be called in the baseline's own
    process, one call at a time.
    """

    def __init__(self, problem: Problem, budget: int, sample_size: int) -> None:
        self.constrained = bool(problem.constraints)
        self.over = False
        self.failure: BaseException | None = None
        self._problem, self._budget, self._sample_size = problem, budget, sample_size
        space = problem.space
        self._integers = np.flatnonzero(space.lower < space.upper)[space.integer]
        self._log, self._check = Evaluations(space, budget, keep=max(LATEST, sample_size)), NoiseCheck.of(problem)
        self._first_keys = np.empty(0)
        self._recent: dict[bytes, Floats] = {}
        self._free_calls = 0

    @property
    def evaluations(self) -> int:
        return self._log.spent

    @property
    def left(self) -> int:
        """The evaluations that the optimizer may still use."""
        return max(self._budget - self._check.reserve, 1) - self._log.spent

    def __deepcopy__(self, _: object) -> "Objective":
        return self  # Some libraries copy their problem; the copies must share one budget.

    def __call__(self, x: ArrayLike) -> Any:
        """The cost; `INFEASIBLE * (1 + violation)` at an infeasible point; infinite in place of NaN."""
        points = self._points(x)
        keys = [_penalised(*row) for row in self._evaluate(points).tolist()]
        return keys[0] if points.ndim == 1 else np.array(keys)

    def values(self, x: ArrayLike) -> Floats:
        """The cost and then the constraints' values, feasible when >= 0, as the problem gave them."""
        points = self._points(x)
        values = self._evaluate(points)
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

    def _evaluate(self, points: Floats) -> Floats:
        if self.over:
            raise SearchOver
        batch = points.reshape(-1, self._problem.dim)[: self.left]
        try:
            values = evaluate_in_time(self._problem, batch)
            if len(values):
                self.take(batch[: len(values)], values)
            self.over |= len(values) < len(batch)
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
        return values

    def take(self, batch: Floats, values: Floats) -> None:
        """Charge evaluated points, and check one that seems to be at the optimum."""
        log, check = self._log, self._check
        log.add(batch[:, :0], batch, self._problem.without_noise(batch, values))
        if len(self._first_keys) < self._sample_size:
            self._first_keys = np.append(
                self._first_keys, log.entries(np.arange(len(self._first_keys), log.spent)).keys
            )
        self._check_best(last=False)
        self.over = check.met or self.left <= 0

    def finish(self, starts: int) -> Outcome:
        self._check_best(last=True)
        found = self._log.outcome(self._first_keys[: self._sample_size])
        return replace(found, generations=starts, noisy=bool(self._check.noisy))

    def _check_best(self, last: bool) -> None:
        log, check = self._log, self._check
        check.begin(log, last)
        while check.point is not None and log.spent < self._budget:
            if not len(values := evaluate_in_time(self._problem, point := check.point[None])):
                break
            log.add(point[:, :0], point, values)
            check.tell(values[0])


def _penalised(cost: float, *margins: float) -> float:
    violation = sum(0.0 if margin >= 0 else -margin for margin in margins)
    if not (math.isfinite(cost) and violation < math.inf):
        return math.inf
    return INFEASIBLE * (1 + violation) if violation else cost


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
