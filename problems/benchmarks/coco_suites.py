"""COCO's noisy, constrained, mixed-integer and large-scale suites, evaluated by `coco-experiment`."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..budgets import DEFAULT_BUDGET_PER_VARIABLE
from ..problem import Problem
from .generator import spread
from .libraries import checked_points, suite_library

NOISY, CONSTRAINED = "bbob-noisy", "bbob-constrained"
FUNCTIONS = {NOISY: range(101, 131), CONSTRAINED: range(1, 55), "bbob-mixint": range(1, 25)}
FUNCTIONS["bbob-largescale"] = range(1, 25)
_NOISE_OFFSETS = 2000  # places in COCO's sequence of noise at which an episode may begin
_AGREEING_DRAWS = 3  # Outliers that are clipped at zero agree too, but three of them once in 10^11 points.


@dataclass(frozen=True)
class CocoObjective:
    """Callable on one point or a batch. It pickles as these four fields."""

    suite: str
    function: int
    instance: int
    dim: int

    def __call__(self, x: ArrayLike) -> Any:
        return self._each(_load(self)[1], x)

    def margins(self, x: ArrayLike) -> Floats:
        """COCO's constraints hold where they are <= 0."""
        return -np.asarray(self._each(_load(self)[1].constraint, x))

    def noise_free(self, x: ArrayLike) -> Any:
        """cocoex does not give this. But each function comes in three versions, and the third has Cauchy noise,
        which in most calls adds just a constant (Hansen et al., 2009, "Noisy Functions Definitions").
        """
        cauchy = _load(self._with_cauchy_noise)[1]
        constant = 1000 * (0.01 if self.function <= 106 else 1.0) + 1.01e-8

        def usual_cost(point: Floats) -> float:
            draws: Counter[float] = Counter()
            while draws[cost := cauchy(point)] < _AGREEING_DRAWS - 1 and np.isfinite(cost):
                draws[cost] += 1
            return float(cost - constant)

        return self._each(usual_cost, x)

    def reseed(self, seed: int) -> None:
        """COCO has one sequence of noise in a process, which begins anew with each suite that is opened."""
        if self.suite == NOISY:
            _load(self)
            cauchy, centre = _load(self._with_cauchy_noise)[1], np.zeros(self.dim)
            _open(self)
            for _ in range(seed % _NOISE_OFFSETS):
                cauchy(centre)

    @property
    def _with_cauchy_noise(self) -> "CocoObjective":
        return replace(self, function=self.function + 2 - (self.function - 101) % 3)

    def _each(self, function: Callable[[Floats], Any], x: ArrayLike) -> Any:
        points = checked_points(x, self.dim)
        return function(points) if points.ndim == 1 else np.array([function(point) for point in points])


def _open(objective: CocoObjective) -> tuple[Any, Any]:
    """The suite must outlive its problem."""
    index = FUNCTIONS[objective.suite].index(objective.function) + 1
    options = f"dimensions: {objective.dim} function_indices: {index}"
    suite = suite_library("cocoex").Suite(objective.suite, f"instances: {objective.instance}", options)
    return suite, suite.get_problem(0)


_load = lru_cache(maxsize=32)(_open)


@lru_cache(maxsize=4096)
def _optimum(objective: CocoObjective) -> float:
    """cocoex tells it only to its logger, which writes 13 digits."""
    cocoex = suite_library("cocoex")
    level = cocoex.log_level("warning")
    with tempfile.TemporaryDirectory() as folder:
        _, problem = _open(objective)
        problem.observe_with(cocoex.Observer("bbob", os.fsencode(f'outer_folder: "{folder}"')))
        problem(problem.initial_solution)
        problem.free()
        cocoex.log_level(level)
        return float(re.findall(r"Fopt \((.+?)\)", next(Path(folder).rglob("*.dat")).read_text())[0])


def coco_problem(suite: str, index: int, dims: Sequence[int], seed: int) -> Problem:
    position, dim, instance = spread(index, len(FUNCTIONS[suite]), dims)
    objective = CocoObjective(suite, FUNCTIONS[suite][position], 100 * seed + instance, dim)
    source, family = _load(objective)[1], f"{suite}-f{objective.function:02}"
    return Problem(
        objective,
        np.column_stack([source.lower_bounds, source.upper_bounds]),
        name=f"{family}-i{objective.instance}-d{dim}",
        family=family,
        optimum=_optimum(objective),
        budget=DEFAULT_BUDGET_PER_VARIABLE * dim,
        vectorized=True,
        constraints=objective.margins if suite == CONSTRAINED else None,
        integrality=np.arange(dim) < source.number_of_integer_variables,
        noisy=True if suite == NOISY else None,
        noise_free=objective.noise_free if suite == NOISY else None,
    )
