"""How instance files turn coordinates into distances. Formulas: Reinelt, "TSPLIB 95", section 2."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..lines import Line
from .problem import Routing

NEAREST, TENTHS, UNROUNDED = "nearest", "tenths", "none"

_PI = 3.141592  # TSPLIB's optima rest on this value.
_EARTH_RADIUS = 6378.388


class Instance(NamedTuple):
    """A file's content. Sets that all say EUC_2D are published with different roundings, so that is still open."""

    problem: Callable[[str | None], Routing]  # under a rounding
    rounding: str | None  # the format's own; None if distances are not Euclidean, and there is no choice
    stated_cost: Decimal | None = None  # in the file itself, with its digits as written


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


def _truncated(points: Floats) -> Floats:
    """To one decimal, as is usual with time windows."""
    return np.floor(np.sqrt(100 * _apart(points, "sqeuclidean"))) / 10


ROUNDINGS: dict[str, Callable[[Floats], Floats]] = {
    NEAREST: _rounded("euclidean"),
    TENTHS: _truncated,
    UNROUNDED: lambda points: _apart(points, "euclidean"),
}
EUCLIDEAN_WEIGHTS = {"EUC_2D": NEAREST, "EUC_3D": NEAREST, "EXACT_2D": UNROUNDED, "EXACT_3D": UNROUNDED}
OTHER_WEIGHTS: dict[str, Callable[[Floats], Floats]] = {
    "MAN_2D": _rounded("cityblock"),
    "MAN_3D": _rounded("cityblock"),
    "MAX_2D": _rounded("chebyshev"),
    "MAX_3D": _rounded("chebyshev"),
    "CEIL_2D": lambda points: np.ceil(_apart(points, "euclidean")),
    "FLOOR_2D": lambda points: np.floor(_apart(points, "euclidean")),
    "ATT": lambda points: np.ceil(np.sqrt(_apart(points, "sqeuclidean") / 10)),
    "GEO": _geographical,
}


@contextmanager
def with_lines(sources: Mapping[str, Sequence[Line]], fleet: Line) -> Iterator[None]:
    """Gives a line to what `Routing` refuses: that of the task, place or depot which it names, else the fleet's."""
    try:
        yield
    except InputError as error:
        named = re.search(r"(task|place) (\d+)|depot", str(error))
        raise (sources[named[1] or "task"][int(named[2] or 0)] if named else fleet).error(str(error)) from None
