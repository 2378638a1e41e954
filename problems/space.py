"""The variables of a problem, their bounds, and the box that is searched."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Flags, Floats
from .errors import InputError
from .returns import read_array
from .unit_cube import LOG, START, STOP, map_to_box
from .variables import Variables

MAX_DIM = 10_000
HUGE = 1e6  # Bounds this many times as far apart as the size of x0, or as 1, only stand for none.
REACH = 2.0  # The first box of an open variable: this many times the size of x0 to either side.
_LARGEST, _LARGEST_INTEGER = 1e150, 2.0**52  # Where open bounds end.


class Space:
    """Bounds, as (lower, upper) pairs or SciPy's `Bounds`, with one flag per variable for integers and log scales.

    An `unordered` variable is an integer whose values only name options. A dict of `Real`, `Integer` and `Choice`
    says all that by itself, and gives the `variables` names.

    The search happens in the box from `lower` to `upper`. It equals the `limits`, which are the given bounds, except
    for `open` variables, whose bounds are infinite or huge. There it lies around `x0`, and a search makes it grow.
    The unit cube has one axis for each free variable, which is one with lower < upper.
    """

    def __init__(
        self,
        bounds: Any,
        integrality: ArrayLike | None = None,
        log_scale: ArrayLike | None = None,
        unordered: ArrayLike | None = None,
        x0: Any = None,
    ) -> None:
        self.variables = named = Variables(bounds) if isinstance(bounds, Mapping) else None
        if named:
            if not (integrality is None and log_scale is None and unordered is None):
                raise InputError("named variables take no integrality or log_scale; use Integer, Choice and log=True")
            bounds, integrality, log_scale, unordered = named.bounds, named.integer, named.log, named.unordered
        lower, upper = read_bounds(bounds)
        self.dim = len(lower)
        self.unordered = _read_flags("unordered", unordered, self.dim)
        self.whole = _read_flags("integrality", integrality, self.dim) | self.unordered
        self.log = _read_flags("log_scale", log_scale, self.dim)
        self.limits = np.where(self.whole, [np.ceil(lower), np.floor(upper)], [lower, upper])
        infinite = np.isinf(self.limits).any(axis=0)
        for wrong, cause in (
            (~((lower < np.inf) & (upper > -np.inf)), "they must be finite numbers, or None for an open end"),
            (lower > upper, "the lower one is above the upper one"),
            (self.limits[0] > self.limits[1], "it is an integer, and they hold none"),
            (self.log & (lower <= 0), "a log scale needs positive ones"),
            (self.unordered & (self.log | infinite), "its values have no order, and so no log scale or open end"),
            (infinite & (x0 is None), "both must be finite, unless `minimize` gets an x0, which sets the scale"),
        ):
            if wrong.any():
                i = int(wrong.argmax())
                raise InputError(f"{self.label(i)} has the bounds ({lower[i]:g}, {upper[i]:g}): {cause}")
        self.free = self.limits[0] < self.limits[1]
        self.free_dim = int(self.free.sum())
        self.integer = self.whole[self.free]
        self.x0 = None if x0 is None else self.read_points("x0", x0)
        self.open = infinite
        if self.x0 is not None and len(self.x0):
            huge = self.limits[1] / HUGE - self.limits[0] / HUGE > np.maximum(abs(self.x0).max(axis=0), 1)
            self.open = infinite | (huge & ~self.log & ~self.unordered)
        elif infinite.any():
            raise InputError(f"{self.label(int(infinite.argmax()))} has an open bound, but x0 holds no point")
        self.lower: Floats = self.limits[0]
        self.upper: Floats = self.limits[1]
        if self.x0 is not None and self.open.any():
            self.lower, self.upper = np.where(self.open, [self.x0.min(axis=0), self.x0.max(axis=0)], self.limits)
            self.lower, self.upper = self._grown(self.x0[0], REACH * self.scale)
        self._set_box(self.lower, self.upper)

    def _set_box(self, lower: Floats, upper: Floats) -> None:
        self.lower, self.upper = lower, upper
        self.choices = (np.where(self.unordered, upper / 2 - lower / 2 + 0.5, 0) * 2)[self.free].astype(np.int64)
        ends = self.warped(np.array([lower - 0.5 * self.whole, upper + 0.5 * self.whole]))
        plain = self.free.all() and not (self.whole | self.log).any()
        self.table = np.array([lower, upper, *ends, self.whole, self.log, np.full(self.dim, plain)], dtype=float)

    @property
    def scale(self) -> Floats:
        """The first guess at the length of a step along each open variable, `warped`."""
        assert self.x0 is not None
        size = abs(self.x0).max(axis=0)
        return np.where(self.log | (size < 1 / _LARGEST), 1.0, size)

    def warped(self, x: Floats) -> Floats:
        """With logarithms for the variables on a log scale."""
        return np.asarray(np.log(x, out=np.array(x, float), where=self.log))

    def moved(self, x: Floats, steps: Floats) -> Floats:
        """The points at these `warped` steps from `x`, as far as the limits allow."""
        largest = np.maximum(np.where(self.whole, _LARGEST_INTEGER, _LARGEST), abs(x))
        with np.errstate(over="ignore", invalid="ignore"):
            ends = np.where(self.log, x * np.exp(steps), x + steps).clip(-largest, largest)
        return np.asarray(
            np.where(self.whole, np.where(steps > 0, np.ceil(ends), np.floor(ends)), ends).clip(*self.limits)
        )

    def grown(self, centre: Floats, radius: Floats) -> "Space":
        """A copy whose box also holds what lies within the `warped` radius of `centre`."""
        space = copy.copy(self)
        space._set_box(*self._grown(centre, radius))
        return space

    def _grown(self, centre: Floats, radius: Floats) -> tuple[Floats, Floats]:
        return np.minimum(self.lower, self.moved(centre, -radius)), np.maximum(self.upper, self.moved(centre, radius))

    def label(self, i: int) -> str:
        return f"variable {self.variables.names[i]!r}" if self.variables else f"variable {i}"

    def shown(self, x: Floats) -> Any:
        """As the user's functions and results have it: a dict if the variables have names."""
        return self.variables.named(x) if self.variables else x

    def read_rows(self, source: str, given: Any) -> Floats:
        """One point or several, as the user gives them, as (n, dim)."""
        if self.variables:
            return self.variables.rows(source, given)
        x = read_array(source, given)
        if not x.size or (self.dim == 1 and x.ndim < 2):
            return x.reshape(-1, self.dim)
        if x.ndim not in (1, 2) or x.shape[-1] != self.dim:
            raise InputError(
                f"{source} must be a point of {self.dim} numbers, or one in each row, not of shape {x.shape}"
            )
        return x.reshape(-1, self.dim)

    def read_points(self, source: str, given: Any) -> Floats:
        return self.checked(source, self.read_rows(source, given))

    def checked(self, source: str, x: Floats) -> Floats:
        """These rows, if they are points of the space."""
        lower, upper = self.limits
        for row, i in np.argwhere(~((lower <= x) & (x <= upper) & np.isfinite(x))):
            bounds = f"({lower[i]:g}, {upper[i]:g})"
            raise InputError(f"{source} has {x[row, i]} for {self.label(i)}, outside its bounds {bounds}")
        for row, i in np.argwhere(self.whole & (x != x.round())) if self.integer.any() else ():
            raise InputError(f"{source} has {x[row, i]} for {self.label(i)}, which is an integer")
        return x

    @property
    def unit_steps(self) -> Floats:
        """The width of one integer step along each free variable (the mean width on a log scale); 0 if continuous."""
        half_count = (self.upper / 2 - self.lower / 2 + 0.5)[self.free]
        return np.where(self.integer, 0.5 / half_count, 0.0)

    @property
    def combinations(self) -> int | None:
        """How many points the box holds, unless a free variable is continuous."""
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
        points = np.clip(np.asarray(x, dtype=float), self.lower, self.upper)[..., self.free]
        start, stop, log = self.table[[START, STOP, LOG]][:, self.free]
        np.log(points, out=points, where=log != 0)
        size = np.maximum(np.maximum(abs(start), abs(stop)), np.finfo(float).tiny)
        scale = np.ldexp(1.0, -np.frexp(size)[1])  # a power of two: exact, and keeps the width from overflowing
        width = stop * scale - start * scale
        unit = np.divide(points * scale - start * scale, width, out=np.full(points.shape, 0.5), where=width > 0)
        return np.ascontiguousarray(unit.clip(0, 1))


def read_bounds(bounds: Any) -> tuple[Floats, Floats]:
    try:
        if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
            bounds = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub))
        given = np.array(bounds if hasattr(bounds, "__len__") else list(bounds))
        pairs = given.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError("bounds must be a (lower, upper) pair of numbers per variable, as in [(-5, 5)] * 3") from error
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise InputError(
            f"bounds must be a (lower, upper) pair per variable, as in [(-5, 5)] * 3, not the shape {pairs.shape}"
        )
    if len(pairs) > MAX_DIM:
        raise InputError(f"{len(pairs):,} variables are more than the limit of {MAX_DIM:,}")
    if given.dtype == object:
        pairs = np.where(np.equal(given, np.array(None)), [-np.inf, np.inf], pairs)
    return pairs[:, 0], pairs[:, 1]


def _read_flags(name: str, flags: ArrayLike | None, dim: int) -> Flags:
    if flags is None:
        return np.zeros(dim, dtype=bool)
    values = np.array(flags, dtype=object)
    if values.shape not in ((), (dim,)) or not all(value in (0, 1) for value in values.flat):
        raise InputError(f"{name} must be True or False, either once or for each of the {dim} variables")
    return np.broadcast_to(values.astype(bool), dim)
