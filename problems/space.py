"""The search box, and the mapping to it from the unit cube in which all searching happens."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..jit.kernels import kernel
from .arrays import Flags, Floats
from .errors import InputError

MAX_DIM = 10_000

# Rows of `Space.table`. A unit coordinate runs from START to STOP: in logarithms for a log-scaled variable, and half
# a step past the bounds for an integer, so that the end values get cells as wide as the others.
_LOWER, _UPPER, _START, _STOP, _INTEGER, _LOG, _ALL_PLAIN = range(7)


@kernel
def map_to_box(table: Floats, unit: Floats, out: Floats) -> None:
    """Write the box points of `unit` (n, free_dim) to `out` (n, dim). Even NaN lands inside the box."""
    plain = table[_ALL_PLAIN, 0] != 0
    for row in range(unit.shape[0]):
        if plain:
            for i in range(table.shape[1]):
                lower, upper, share = table[_LOWER, i], table[_UPPER, i], unit[row, i]
                # This form is exact at both ends, and never computes the width, which can overflow.
                value = lower * (1 - share) + upper * share
                value = value if value > lower else lower
                out[row, i] = value if value < upper else upper
            continue
        column = 0
        for i in range(table.shape[1]):
            lower, upper = table[_LOWER, i], table[_UPPER, i]
            value = lower
            if lower < upper:
                share = unit[row, column]
                column += 1
                if share >= 1:
                    value = upper
                elif share > 0:
                    value = table[_START, i] * (1 - share) + table[_STOP, i] * share
                    if table[_LOG, i]:
                        value = np.exp(value)
                    if table[_INTEGER, i]:
                        value = np.floor(value + 0.5)
            out[row, i] = min(max(value, lower), upper)


class Space:
    """Bounds, as (lower, upper) pairs or SciPy's `Bounds`, with one flag per variable for integers and log scales.

    An `unordered` variable is an integer whose values only name options.
    The unit cube has one axis for each free variable, which is one with lower < upper.
    """

    def __init__(
        self,
        bounds: Any,
        integrality: ArrayLike | None = None,
        log_scale: ArrayLike | None = None,
        unordered: ArrayLike | None = None,
    ) -> None:
        lower, upper = _read_bounds(bounds)
        self.dim = len(lower)
        choice = _read_flags("unordered", unordered, self.dim)
        integer = _read_flags("integrality", integrality, self.dim) | choice
        log = _read_flags("log_scale", log_scale, self.dim)
        self.lower = np.where(integer, np.ceil(lower), lower)
        self.upper = np.where(integer, np.floor(upper), upper)
        for wrong, cause in (
            (~(np.isfinite(lower) & np.isfinite(upper)), "both must be finite"),
            (lower > upper, "the lower one is above the upper one"),
            (self.lower > self.upper, "it is an integer, and they hold none"),
            (log & (lower <= 0), "a log scale needs positive ones"),
            (log & choice, "its values have no order, and so no log scale"),
        ):
            if wrong.any():
                i = int(wrong.argmax())
                raise InputError(f"variable {i} has the bounds ({lower[i]:g}, {upper[i]:g}): {cause}")

        self._free = self.lower < self.upper
        self.free_dim = int(self._free.sum())
        self.integer = integer[self._free]
        self.choices = (self.upper * choice - self.lower * choice + choice)[self._free].astype(np.int64)
        ends = np.array([self.lower - 0.5 * integer, self.upper + 0.5 * integer])
        np.log(ends, out=ends, where=log)
        plain = self._free.all() and not (integer | log).any()
        self.table = np.array([self.lower, self.upper, *ends, integer, log, np.full(self.dim, plain)], dtype=float)

    @property
    def unit_steps(self) -> Floats:
        """The width of one integer step along each free variable (the mean width on a log scale); 0 if continuous."""
        half_count = (self.upper / 2 - self.lower / 2 + 0.5)[self._free]
        return np.where(self.integer, 0.5 / half_count, 0.0)

    @property
    def combinations(self) -> int | None:
        """How many points there are, unless a free variable is continuous."""
        if not self.integer.all():
            return None
        return math.prod(int(upper) - int(lower) + 1 for lower, upper in zip(self.lower, self.upper, strict=True))

    def to_box(self, unit: ArrayLike) -> Floats:
        """(n, free_dim) to (n, dim), or one point to one point."""
        points = np.array(unit, dtype=float, order="C", ndmin=2)
        if points.shape[1:] != (self.free_dim,):
            raise InputError(f"expected unit points of {self.free_dim} variables, not the shape {np.shape(unit)}")
        out = np.empty((len(points), self.dim))
        map_to_box(self.table, points, out)
        return out[0] if np.ndim(unit) == 1 else out

    def to_unit(self, x: ArrayLike) -> Floats:
        """The inverse of `to_box`. An integer goes to the middle of its cell, a point outside to the nearest inside."""
        if np.shape(x)[-1:] != (self.dim,):
            raise InputError(f"expected points of {self.dim} variables, not the shape {np.shape(x)}")
        points = np.clip(np.asarray(x, dtype=float), self.lower, self.upper)[..., self._free]
        start, stop, log = self.table[[_START, _STOP, _LOG]][:, self._free]
        np.log(points, out=points, where=log != 0)
        size = np.maximum(np.maximum(abs(start), abs(stop)), np.finfo(float).tiny)
        scale = np.ldexp(1.0, -np.frexp(size)[1])  # a power of two: exact, and keeps the width from overflowing
        width = stop * scale - start * scale
        unit = np.divide(points * scale - start * scale, width, out=np.full(points.shape, 0.5), where=width > 0)
        return np.ascontiguousarray(unit.clip(0, 1))


def _read_bounds(bounds: Any) -> tuple[Floats, Floats]:
    try:
        if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
            bounds = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub))
        pairs = np.array(bounds if hasattr(bounds, "__len__") else list(bounds), dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError("bounds must be a (lower, upper) pair of numbers per variable, as in [(-5, 5)] * 3") from error
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise InputError(
            f"bounds must be a (lower, upper) pair per variable, as in [(-5, 5)] * 3, not the shape {pairs.shape}"
        )
    if len(pairs) > MAX_DIM:
        raise InputError(f"{len(pairs):,} variables are more than the limit of {MAX_DIM:,}")
    return pairs[:, 0], pairs[:, 1]


def _read_flags(name: str, flags: ArrayLike | None, dim: int) -> Flags:
    if flags is None:
        return np.zeros(dim, dtype=bool)
    values = np.array(flags, dtype=object)
    if values.shape not in ((), (dim,)) or not all(value in (0, 1) for value in values.flat):
        raise InputError(f"{name} must be True or False, either once or for each of the {dim} variables")
    return np.broadcast_to(values.astype(bool), dim)
