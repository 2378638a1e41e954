"""BBOB, MA-BBOB and CEC 2022, evaluated by ioh wherever it agrees with their authors."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..budgets import DEFAULT_BUDGET_PER_VARIABLE
from ..problem import Problem
from . import cec2022
from .generator import spread
from .libraries import checked_points

FUNCTION_COUNTS = {"bbob": 24, "ma-bbob": 1, "cec2022": 12}
_OFFSETS = {"bbob": 0, "cec2022": 1000}  # of ioh's numbers from the suites' own


@dataclass(frozen=True)
class IohObjective:
    """Callable on one point or a batch. It pickles as these four fields."""

    suite: str
    function: int
    instance: int
    dim: int

    def __call__(self, x: ArrayLike) -> Any:
        points = checked_points(x, self.dim)
        costs = _load(self)(points.tolist())
        return costs if points.ndim == 1 else np.array(costs)


def _is_corrected(objective: IohObjective) -> bool:
    return objective.suite == "cec2022" and objective.function in cec2022.CORRECTED


@lru_cache(maxsize=32)
def _load(objective: IohObjective) -> Any:
    if _is_corrected(objective):
        return cec2022.corrected_function(objective.function, objective.dim)
    return _from_ioh(objective)


@lru_cache(maxsize=32)
def _from_ioh(objective: IohObjective) -> Any:
    """ioh counts evaluations and tracks the best, but no cost depends on that, and nothing here reads it."""
    import ioh

    if objective.suite == "ma-bbob":
        return ioh.problem.ManyAffine(objective.instance, objective.dim)
    if objective.suite == "bbob":
        return ioh.problem.BBOB.create(objective.function, objective.instance, objective.dim)
    return ioh.problem.CEC2022.create(_OFFSETS["cec2022"] + objective.function, objective.instance, objective.dim)


def ioh_number(family: str) -> int | None:
    """The number under which ioh lists the function of a family such as bbob-f07."""
    match = re.fullmatch(r"(bbob|cec2022)-f(\d\d)", family)
    return _OFFSETS[match[1]] + int(match[2]) if match else None


def ioh_problem(suite: str, index: int, dims: Sequence[int], seed: int) -> Problem:
    position, dim, instance = spread(index, FUNCTION_COUNTS[suite], dims)
    instance = 1 if suite == "cec2022" else 100 * seed + instance
    objective = IohObjective(suite, position + 1, instance, dim)
    source = _from_ioh(objective)
    family = suite if suite == "ma-bbob" else f"{suite}-f{objective.function:02}"
    # Run folders hold ioh's variants under the plain names, and must not be resumed or compared with these.
    edition = "-v2" if _is_corrected(objective) else ""
    return Problem(
        objective,
        source.bounds,
        name=f"{family}{edition}-i{instance}-d{dim}",
        family=family,
        optimum=source.optimum.y,
        optimum_x=source.optimum.x,
        budget=DEFAULT_BUDGET_PER_VARIABLE * dim,
        vectorized=True,
    )
