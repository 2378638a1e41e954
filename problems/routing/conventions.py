"""How instance files turn coordinates into distances. Formulas: Reinelt, "TSPLIB 95", section 2."""

from collections.abc import Callable

import numpy as np

from ..arrays import Floats

_PI = 3.141592  # TSPLIB's optima rest on this value.
_EARTH_RADIUS = 6378.388


def _apart(points: Floats, metric: str) -> Floats:
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(points, points, metric))  # type: ignore[call-overload]


def _rounded(metric: str) -> Callable[[Floats], Floats]:
    """Halves round up, where NumPy would round them to even."""
    return lambda points: np.floor(_apart(points, metric) + 0.5)


def _degrees(points: Floats) -> Floats:
    """From DDD.MM, degrees and minutes."""
    return np.asarray(np.trunc(points) + 5 * (points - np.trunc(points)) / 3)


def _geographical(points: Floats) -> Floats:
    latitude, longitude = (_PI * _degrees(points) / 180).T
    q1 = np.cos(longitude[:, None] - longitude)
    q2, q3 = np.cos(latitude[:, None] - latitude), np.cos(latitude[:, None] + latitude)
    return np.asarray(np.floor(_EARTH_RADIUS * np.arccos(np.clip(((1 + q1) * q2 - (1 - q1) * q3) / 2, -1, 1)) + 1))


def on_a_map(points: Floats) -> Floats:
    """GEO's latitudes and longitudes as x and y, true to scale at the mean latitude."""
    latitude, longitude = _degrees(points).T
    return np.column_stack([longitude * np.cos(np.radians(latitude.mean())), latitude])


def truncated(points: Floats) -> Floats:
    """To one decimal, as is usual with time windows."""
    return np.floor(np.sqrt(100 * _apart(points, "sqeuclidean"))) / 10


EDGE_WEIGHTS: dict[str, Callable[[Floats], Floats]] = {
    "EUC_2D": _rounded("euclidean"),
    "EUC_3D": _rounded("euclidean"),
    "MAN_2D": _rounded("cityblock"),
    "MAN_3D": _rounded("cityblock"),
    "MAX_2D": _rounded("chebyshev"),
    "MAX_3D": _rounded("chebyshev"),
    "CEIL_2D": lambda points: np.ceil(_apart(points, "euclidean")),
    "FLOOR_2D": lambda points: np.floor(_apart(points, "euclidean")),
    "ATT": lambda points: np.ceil(np.sqrt(_apart(points, "sqeuclidean") / 10)),
    "GEO": _geographical,
}
