"""The order of points: feasible ones by their cost, then infeasible ones by their violation, then failures."""

import math

import numpy as np

from ...jit.kernels import bare_kernel
from ...problems.arrays import Floats
from .island import INFEASIBLE

_LARGEST_PLAIN_COST = 1e90
# Keys hold every digit of a shortfall from here up, and operators can square them up to a shortfall of 1e24.
_LEAST_SHORTFALL = 1e-30


@bare_kernel
def violation(values: Floats, row: int) -> float:
    """The sum of the constraints' shortfalls in a row of (cost, constraint values)."""
    total = 0.0
    for column in range(1, values.shape[1]):
        if not values[row, column] >= 0:
            total -= values[row, column]
    return total


@bare_kernel
def ordering_key(values: Floats, row: int) -> float:
    """One number that places the row in the order, so that operators only ever compare numbers."""
    cost, shortfall = float(values[row, 0]), violation(values, row)
    if not (math.isfinite(cost) and math.isfinite(shortfall)):
        return np.inf
    if shortfall > 0:
        return INFEASIBLE * (1 + min(shortfall / _LEAST_SHORTFALL, INFEASIBLE))
    if cost > _LARGEST_PLAIN_COST:
        return _LARGEST_PLAIN_COST * (1 + math.log(cost / _LARGEST_PLAIN_COST))
    return cost


@bare_kernel
def ordering_keys(values: Floats, keys: Floats) -> None:
    for row in range(len(values)):
        keys[row] = ordering_key(values, row)
