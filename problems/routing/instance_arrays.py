"""A problem of a built-in kind as the arrays that compiled code reads."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...jit.kernels import inlined, kernel
from ...jit.structs import Record, Table
from ..arrays import Floats
from .metrics import Metric, length
from .neighbours import nearest_tasks
from .problem import LIMITS, SPLIT_DELIVERY, TIME_WINDOWS, TOLERANCE, Routing

# An `Index` is unsigned, so that indexing needs no test for negative values.
if TYPE_CHECKING:
    Index = int
    Signed = int
else:
    Index, Signed = np.uint32, np.int64

_length = kernel(length)  # Not a fast kernel: it must round as NumPy does.


class Distances(NamedTuple):
    matrix: Floats  # empty if the formula gives them
    points: Floats
    formula: int
    scale: float
    symmetric: bool


class Place(Record):
    demand: float
    ready: float
    due: float
    service: float


class InstanceArrays(NamedTuple):
    """Due times and limits include their tolerance, and are infinite where there are none."""

    distances: Distances
    durations: Floats  # empty if they are distances times `pace`
    pace: float
    places: Table[Place]
    neighbours: NDArray[
        np.uint32
    ]  # (places, few): the tasks that are worth trying beside each place, the closest first
    capacity: float
    slack: float  # by which sums of fractions may pass it
    max_distance: float
    max_duration: float
    timed: bool  # whether there are time windows
    limited: bool  # whether there is a limit on distance or duration
    split: bool
    unit: float  # the typical distance between neighbours


def distances_of(problem: Routing) -> Distances:
    given, empty = problem.distances, np.empty((0, 3))
    if isinstance(given, Metric):
        return Distances(empty, np.array(given.points), given.formula, float(given.scale), True)
    return Distances(np.require(given, requirements=["C", "W"]), empty, 0, 1.0, np.array_equal(given, given.T))


def instance_arrays(problem: Routing, neighbours: int) -> InstanceArrays:
    data, places = problem.data, np.zeros(problem.dim + 1, Place.dtype)
    for name, default in (("demand", 0), ("ready", 0), ("due", np.inf), ("service", 0)):
        places[name] = data.get(name, default)
    places["due"] *= 1 + TOLERANCE
    nearest, unit = nearest_tasks(problem, neighbours)
    capacity = float(data.get("capacity", 1))
    max_distance, max_duration = (float(data.get(name, np.inf)) * (1 + TOLERANCE) for name in LIMITS)
    return InstanceArrays(
        distances_of(problem),
        np.empty((0, 0)) if problem.durations is None else np.require(problem.durations, requirements=["C", "W"]),
        1 / float(data.get("speed", 1)),
        places,
        nearest.astype(np.uint32),
        capacity,
        capacity * TOLERANCE,
        max_distance,
        max_duration,
        problem.rules == TIME_WINDOWS,
        any(name in data for name in LIMITS),
        problem.rules == SPLIT_DELIVERY,
        unit,
    )


@inlined
def distance(distances: Distances, origin: int, target: int) -> float:
    if len(distances.matrix):
        return float(distances.matrix[origin, target])
    a, b = distances.points[origin], distances.points[target]
    apart = _length(distances.formula, distances.scale, a[0] - b[0], a[1] - b[1], a[2] - b[2])
    return float(apart) if origin != target else 0.0


@inlined
def distance_into(distances: Distances, origin: int, target: int) -> float:
    """The same, but from the target's row if it can be, since that is in the cache."""
    row, column = (target, origin) if distances.symmetric else (origin, target)
    return distance(distances, row, column)


@inlined
def travel_time(instance: InstanceArrays, origin: int, target: int, apart: float) -> float:
    return float(instance.durations[origin, target]) if len(instance.durations) else apart * instance.pace
