"""CEC 2017 from the organisers' C code, as minionpy wraps it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..problem import Problem
from .generator import spread
from .libraries import checked_points, suite_library

FUNCTIONS = (1, *range(3, 31))  # The organisers withdrew F2, which is numerically unstable.
BUDGET_PER_VARIABLE = 10_000  # the competition's


@dataclass(frozen=True)
class Cec2017Objective:
    """Callable on one point or a batch. It pickles as these two fields."""

    function: int
    dim: int

    def __call__(self, x: ArrayLike) -> Any:
        points = checked_points(x, self.dim)
        costs = _load(self)(np.atleast_2d(points).tolist()) if points.size else []
        return costs[0] if points.ndim == 1 else np.array(costs)


@lru_cache(maxsize=32)
def _load(objective: Cec2017Objective) -> Any:
    return suite_library("minionpy").CEC2017Functions(objective.function, objective.dim)


def cec2017_problem(index: int, dims: Sequence[int], seed: int) -> Problem:
    """Each function has one instance, so `seed` changes nothing."""
    position, dim, _ = spread(index, len(FUNCTIONS), dims)
    objective = Cec2017Objective(FUNCTIONS[position], dim)
    source, family = _load(objective), f"cec2017-f{objective.function:02}"
    return Problem(
        objective,
        source.bounds,
        name=f"{family}-i1-d{dim}",
        family=family,
        optimum=source.f_opt,
        budget=BUDGET_PER_VARIABLE * dim,
        vectorized=True,
    )
