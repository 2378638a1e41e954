"""Distances that a formula gives on demand, so that a large problem needs no matrix.

The rounded formulas are those of Reinelt, "TSPLIB 95", section 2.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..errors import InputError

EUCLIDEAN, ROUNDED, FLOOR, CEILING, ATT, MANHATTAN, CHEBYSHEV, GEO, GREAT_CIRCLE = range(9)
EARTH_RADIUS = 6371.0088  # km, the mean
_GEO_RADIUS = 6378.388
_ROWS_AT_ONCE = 128


def length(formula: int, scale: float, dx: Any, dy: Any, dz: Any) -> Any:
    """Of a step, or of arrays of them. Lengths are rounded to multiples of 1 / `scale`, and halves round up."""
    if formula == MANHATTAN:
        return np.floor(scale * (np.abs(dx) + np.abs(dy) + np.abs(dz)) + 0.5) / scale
    if formula == CHEBYSHEV:
        return np.floor(scale * np.maximum(np.maximum(np.abs(dx), np.abs(dy)), np.abs(dz)) + 0.5) / scale
    square = scale * scale * (dx * dx + dy * dy + dz * dz)
    if formula == ATT:
        return np.ceil(np.sqrt(square / 10)) / scale
    straight = np.sqrt(square)
    if formula == ROUNDED:
        return np.floor(straight + 0.5) / scale
    if formula == FLOOR:
        return np.floor(straight) / scale
    if formula == CEILING:
        return np.ceil(straight) / scale
    if formula == EUCLIDEAN:
        return straight / scale
    angle = 2 * np.arcsin(np.minimum(straight / scale / 2, 1.0))
    return np.floor(scale * _GEO_RADIUS * angle + 1) / scale if formula == GEO else EARTH_RADIUS * angle


@dataclass(frozen=True, eq=False)
class Metric:
    """Reads like the matrix (places, places): by index, or whole through `np.asarray`.

    points: (places, 3); on the unit sphere for `GEO` and `GREAT_CIRCLE`.
    free_depot: whether place 0 is at no distance from any other, as in a TSP.
    """

    points: Floats
    formula: int = EUCLIDEAN
    scale: float = 1.0
    free_depot: bool = False

    @classmethod
    def of(cls, points: Floats, formula: int = EUCLIDEAN, scale: float = 1.0) -> Self:
        """For points in a plane or in space."""
        return cls(np.ascontiguousarray(np.pad(points, ((0, 0), (0, 3 - points.shape[1]))), float), formula, scale)

    @classmethod
    def on_sphere(cls, latitudes: Floats, longitudes: Floats, formula: int = GREAT_CIRCLE, scale: float = 1.0) -> Self:
        """In kilometres, for angles in radians."""
        around = np.cos(latitudes)
        points = np.column_stack([around * np.cos(longitudes), around * np.sin(longitudes), np.sin(latitudes)])
        return cls(points, formula, scale)

    def with_free_depot(self) -> Self:
        return replace(self, points=np.vstack([self.points[:1], self.points]), free_depot=True)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: Any) -> Any:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        origins, targets = self._places(rows), self._places(columns)
        if isinstance(rows, slice) or isinstance(columns, slice):
            origins = origins.reshape(origins.shape + (1,) * targets.ndim)
        steps = (self.points[origins, axis] - self.points[targets, axis] for axis in range(3))
        apart = (origins != targets) & ((np.minimum(origins, targets) > 0) | (not self.free_depot))
        return length(self.formula, self.scale, *steps) * apart

    def _places(self, index: Any) -> Ints:
        return np.arange(len(self))[index] if isinstance(index, slice) else np.asarray(index) % len(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        matrix = np.empty(self.shape, dtype)
        for first in range(0, len(self), _ROWS_AT_ONCE):
            matrix[first : first + _ROWS_AT_ONCE] = self[first : first + _ROWS_AT_ONCE]
        return matrix

    def tobytes(self) -> bytes:
        return self.points.tobytes() + f"{self.formula} {self.scale:g} {self.free_depot}".encode()


def on_earth(latitudes: ArrayLike, longitudes: ArrayLike) -> dict[str, Any]:
    """From degrees, a problem's `distances` in kilometres along great circles, and its `coordinates`.

    Those are kilometres east and north of the first place, in the azimuthal equidistant projection.
    """
    north, east = np.radians(latitudes), np.radians(longitudes)
    if north.ndim != 1 or north.shape != east.shape or not ((np.abs(north) <= np.pi / 2) & np.isfinite(east)).all():
        raise InputError("each place needs a latitude from -90 to 90 and a longitude")
    metric, east = Metric.on_sphere(north, east), east - east[0]
    northward = np.cos(north[0]) * np.sin(north) - np.sin(north[0]) * np.cos(north) * np.cos(east)
    bearing = np.arctan2(np.sin(east) * np.cos(north), northward)
    return {
        "distances": metric,
        "coordinates": metric[0][:, None] * np.column_stack([np.sin(bearing), np.cos(bearing)]),
    }
