"""How instance files turn coordinates into distances."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..lines import Line
from .metrics import ATT, CEILING, CHEBYSHEV, EUCLIDEAN, FLOOR, GEO, MANHATTAN, ROUNDED, Metric
from .problem import PlaceError, Routing

NEAREST, TENTHS, UNROUNDED = "nearest", "tenths", "none"

_PI = 3.141592  # TSPLIB's optima rest on this value.


class Instance(NamedTuple):
    """A file's content. Sets that all say EUC_2D are published with different roundings, so that is still open."""

    problem: Callable[[str | None], Routing]  # under a rounding
    rounding: str | None  # the format's own; None if distances are not Euclidean, and there is no choice
    stated_cost: Decimal | None = None  # in the file itself, with its digits as written


def _degrees(points: Floats) -> Floats:
    """From DDD.MM, degrees and minutes."""
    return np.asarray(np.trunc(points) + 5 * (points - np.trunc(points)) / 3)


def on_a_map(points: Floats) -> Floats:
    """GEO's latitudes and longitudes as x and y, true to scale at the mean latitude."""
    latitude, longitude = _degrees(points).T
    return np.column_stack([longitude * np.cos(np.radians(latitude.mean())), latitude])


# A formula, and into how many parts it divides a unit before it rounds. Tenths are usual with time windows.
ROUNDINGS = {NEAREST: (ROUNDED, 1.0), TENTHS: (FLOOR, 10.0), UNROUNDED: (EUCLIDEAN, 1.0)}
EUCLIDEAN_WEIGHTS = {"EUC_2D": NEAREST, "EUC_3D": NEAREST, "EXACT_2D": UNROUNDED, "EXACT_3D": UNROUNDED}
FORMULAS = {
    **{weights: ROUNDINGS[rounding][0] for weights, rounding in EUCLIDEAN_WEIGHTS.items()},
    **dict.fromkeys(("MAN_2D", "MAN_3D"), MANHATTAN),
    **dict.fromkeys(("MAX_2D", "MAX_3D"), CHEBYSHEV),
    "CEIL_2D": CEILING,
    "FLOOR_2D": FLOOR,
    "ATT": ATT,
    "GEO": GEO,
}


def metric_of(points: Floats, formula: int, scale: float) -> Metric:
    if formula == GEO:
        latitudes, longitudes = (_PI * _degrees(points) / 180).T
        return Metric.on_sphere(latitudes, longitudes, GEO, scale)
    return Metric.of(points, formula, scale)


@contextmanager
def with_lines(demands: Sequence[Line], windows: Sequence[Line], fleet: Line) -> Iterator[None]:
    """Gives a line to what `Routing` refuses: that of the place at fault, else the fleet's."""
    try:
        yield
    except PlaceError as error:
        raise (windows if error.timing and windows else demands)[error.place].error(str(error)) from None
    except InputError as error:
        raise fleet.error(str(error)) from None
