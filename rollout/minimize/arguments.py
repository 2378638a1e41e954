"""Checks what `minimize` and `Optimizer` are given, before anything is evaluated."""

import math
import numbers
import secrets
from typing import Any

import numpy as np

from ...operators.engine.sample import Sample
from ...problems.arrays import Floats
from ...problems.constraints import align
from ...problems.errors import InputError
from ...problems.returns import half_sum_of_squares, read_array
from ...problems.space import Space
from ...problems.suites import MAX_SEED

MAX_BATCH = 100_000


def read_seed(seed: Any) -> int:
    """None draws one from the operating system, and a Generator is asked for one."""
    if seed is None:
        return secrets.randbits(32)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**32))
    return read_count("the seed", seed, 0, MAX_SEED)


def read_count(name: str, value: Any, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not lowest <= int(value) <= highest:
        raise InputError(f"{name} must be a whole number from {lowest} to {highest:,}, not {_shown(value)}")
    return int(value)


def read_real(name: str, value: Any, above: float = -math.inf) -> float:
    if not isinstance(value, numbers.Real) or not above < float(value) < math.inf:
        rule = f" above {above:g}" if math.isfinite(above) else ""
        raise InputError(f"{name} must be a finite number{rule}, not {_shown(value)}")
    return float(value)


def read_values(count: int, costs: Any, constraints: Any = None) -> Floats:
    """The costs and constraint values of `count` points, as (count, 1 + m)."""
    column = read_array("the costs", costs)
    if column.size != count or column.shape not in ((), (count,), (count, 1)):
        raise InputError(f"expected one cost for each of {count} points, not the shape {column.shape}")
    if constraints is None or not count:
        return column.reshape(count, 1)
    if isinstance(constraints, list | tuple) and len(constraints) == count > 1:
        # Row by row, since a failed job has no values to give.
        rows = [read_values(1, cost, own)[0] for cost, own in zip(column.flat, constraints, strict=True)]
        return align(rows)[0]
    margins = read_array("the constraint values", constraints)
    if margins.ndim > 2 or not (margins.shape[:1] == (count,) or (count == 1 and margins.ndim < 2)):
        raise InputError(f"expected constraint values for each of {count} points, not the shape {margins.shape}")
    if not hasattr(constraints, "detach") and np.asarray(constraints).dtype == bool:
        raise InputError("a constraint value is a margin that is >= 0 where feasible, not True or False")
    return np.hstack([column.reshape(count, 1), margins.reshape(count, -1)])


def read_evaluated(given: Any, space: Space, residuals: bool) -> Sample | None:
    if given is None:
        return None
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        second = "residuals" if residuals else "costs"
        raise InputError(f"evaluated must be (points, {second}), or (points, {second}, constraint values)")
    x, costs, rows = space.read_points("an evaluated point", given[0]), given[1], None
    if not len(x):
        return None
    if residuals:
        rows = np.atleast_2d(read_array("the evaluated residuals", costs))
        if rows.ndim != 2 or len(rows) != len(x):
            raise InputError(f"expected a row of residuals for each of {len(x)} points, not the shape {rows.shape}")
        costs = half_sum_of_squares(rows)
    return Sample(space.to_unit(x), read_values(len(x), costs, *given[2:]), x, rows)


def _shown(value: Any) -> str:
    return " ".join(repr(value)[:60].split())
