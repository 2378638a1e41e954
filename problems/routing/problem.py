"""`Routing`: one instance, as checked NumPy data and the rules that its routes obey."""

import hashlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from ..arrays import Floats
from ..budgets import read_budget
from ..errors import InputError

TSP, CVRP, TIME_WINDOWS, SPLIT_DELIVERY = KINDS = ("tsp", "cvrp", "time-windows", "split-delivery")
MAX_TASKS = 5000
MAX_VALUE = 1e15
# Sums of decimal fractions may pass a capacity or a deadline by this share of it.
TOLERANCE = 1e-10

_NEEDS = {
    TSP: (),
    CVRP: ("demand", "capacity", "vehicles"),
    SPLIT_DELIVERY: ("demand", "capacity", "vehicles"),
    TIME_WINDOWS: ("demand", "capacity", "vehicles", "ready", "due", "service"),
}
_SINGLE = ("capacity", "vehicles")


@dataclass(frozen=True, eq=False, repr=False)
class Routing:
    """Place 0 is the depot, and places 1 to `dim` are the tasks.

    rules: one of `KINDS`, or a subclass of `optloom.problems.routing.rules.Rules`.
    distances: (places, places); by default Euclidean, from the coordinates (places, 2).
    data: what the rules read, each a number or an array with an entry per place or per type of worker.
    optimum: the best known cost.
    budget: constructions per episode; by default fewer for more tasks.
    """

    name: str
    rules: Any
    distances: Any = None
    coordinates: Any = None
    data: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    optimum: float | None = None
    budget: int = 0

    def __post_init__(self) -> None:
        if not (self.rules in KINDS if isinstance(self.rules, str) else hasattr(self.rules, "allowed_tasks")):
            raise InputError(f"the rules must be {', '.join(KINDS)} or a subclass of Rules, not {self.rules!r:.60}")
        distances, coordinates = _geometry(self.distances, self.coordinates)
        data = {name: _numbers(name, values) for name, values in self.data.items()}
        for name, values in data.items():
            if values.ndim > 1:
                raise InputError(f"{name} must be a number or a list of numbers, but has the shape {values.shape}")
        tasks = len(distances) - 1
        budget = read_budget(self.budget, tasks) if self.budget else default_budget(tasks)
        optimum = None if self.optimum is None else float(_numbers("the optimum", self.optimum))
        vars(self).update(
            name=str(self.name), distances=distances, coordinates=coordinates, data=data, budget=budget, optimum=optimum
        )
        if self.rules in KINDS:
            _check_solvable(self)

    @property
    def dim(self) -> int:
        return len(self.distances) - 1

    @property
    def family(self) -> str:
        return self.rules if isinstance(self.rules, str) else str(self.rules.__name__)

    @property
    def identity(self) -> str:
        return f"{self.family}/{self.name}"

    def digest(self) -> str:
        arrays = [self.distances, *(self.data[name] for name in sorted(self.data))]
        arrays += [] if self.coordinates is None else [self.coordinates]
        digest = hashlib.sha256(f"{self.family} {sorted(self.data)}".encode())
        for array in arrays:
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    def __repr__(self) -> str:
        return f"Routing({self.name!r}, {self.family}, tasks={self.dim})"


def default_budget(tasks: int) -> int:
    """It falls as a construction's work grows, which keeps an episode to a few seconds up to 1,000 tasks."""
    affordable = 70_000_000 // (tasks * (tasks + 250))
    return min(affordable // 128 * 128, 2048) or max(affordable, 16)


def tsp(name: str, coordinates: ArrayLike | None = None, *, distances: ArrayLike | None = None, **more: Any) -> Routing:
    """A closed tour of all cities. They become tasks 1, 2, ..., beside a depot that is at no distance from any."""
    matrix, points = _geometry(distances, coordinates, depots=0)
    points = None if points is None else np.vstack([points.mean(axis=0), points])
    return Routing(name, TSP, np.pad(matrix, (1, 0)), points, **more)


def cvrp(
    name: str,
    coordinates: ArrayLike | None = None,
    *,
    demand: ArrayLike,
    capacity: float,
    vehicles: int | None = None,
    distances: ArrayLike | None = None,
    **more: Any,
) -> Routing:
    """Each task gets its whole demand from one vehicle. Arrays begin with the depot; the fleet may be unlimited."""
    return Routing(name, CVRP, distances, coordinates, _fleet(demand, capacity, vehicles), **more)


def split_delivery(
    name: str,
    coordinates: ArrayLike | None = None,
    *,
    demand: ArrayLike,
    capacity: float,
    vehicles: int | None = None,
    distances: ArrayLike | None = None,
    **more: Any,
) -> Routing:
    """As `cvrp`, but several vehicles may share a task's demand."""
    return Routing(name, SPLIT_DELIVERY, distances, coordinates, _fleet(demand, capacity, vehicles), **more)


def time_windows(
    name: str,
    coordinates: ArrayLike | None = None,
    *,
    demand: ArrayLike,
    capacity: float,
    ready: ArrayLike,
    due: ArrayLike,
    service: ArrayLike = 0,
    vehicles: int | None = None,
    distances: ArrayLike | None = None,
    **more: Any,
) -> Routing:
    """As `cvrp`, but service begins between `ready` and `due`. Time is distance; the depot's window is the day."""
    lasting = _numbers("service", service)
    if not lasting.ndim:
        lasting = np.where(np.arange(np.size(due)) > 0, lasting, 0)
    data = _fleet(demand, capacity, vehicles) | {"ready": ready, "due": due, "service": lasting}
    return Routing(name, TIME_WINDOWS, distances, coordinates, data, **more)


def _fleet(demand: ArrayLike, capacity: float, vehicles: int | None) -> dict[str, Any]:
    return {"demand": demand, "capacity": capacity, "vehicles": MAX_VALUE if vehicles is None else vehicles}


def _numbers(what: str, values: Any) -> Floats:
    try:
        array = np.array(values, dtype=float, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numbers, not {values!r:.60}") from None
    if not (np.abs(array) <= MAX_VALUE).all():
        raise InputError(f"{what} must be finite and within {MAX_VALUE:g}, but has {np.abs(array).max():g}")
    return array


def _geometry(distances: Any, coordinates: Any, depots: int = 1) -> tuple[Floats, Floats | None]:
    if distances is None and coordinates is None:
        raise InputError("a routing problem needs coordinates or distances")
    points = None if coordinates is None else _numbers("coordinates", coordinates)
    if points is not None and (points.ndim != 2 or points.shape[1] != 2):
        raise InputError(f"coordinates must have the shape (places, 2), not {points.shape}")
    matrix = None if distances is None else _numbers("distances", distances)
    places = len(np.atleast_1d(matrix) if points is None else points)  # type: ignore[arg-type]
    if not 1 <= places - depots <= MAX_TASKS:
        raise InputError(f"a routing problem has from 1 to {MAX_TASKS:,} tasks, not {places - depots:,}")
    if matrix is None:
        matrix = cdist(points, points)  # type: ignore[arg-type]
    if matrix.shape != (places, places):
        raise InputError(f"distances must have the shape {(places, places)}, not {matrix.shape}")
    np.fill_diagonal(matrix, 0)
    if (matrix < 0).any():
        raise InputError("the distance from place {} to place {} is negative".format(*np.argwhere(matrix < 0)[0]))
    return matrix, points


def _check_solvable(problem: Routing) -> None:
    data, places = problem.data, problem.dim + 1
    if set(data) != set(_NEEDS[problem.rules]):
        raise InputError(f"{problem.rules} takes the data {list(_NEEDS[problem.rules])}, not {list(data)}")
    for name, values in data.items():
        if values.shape != (() if name in _SINGLE else (places,)):
            wanted = "one number" if name in _SINGLE else f"{places} numbers, the depot's first"
            raise InputError(f"{name} must be {wanted}, not {values.size}")
        if values.min() <= 0 if name in _SINGLE else values.min() < 0:
            raise InputError(f"{name} must {'be positive' if name in _SINGLE else 'not be negative'}: {values.min():g}")
    if problem.rules == TSP:
        if problem.distances[0].any() or problem.distances[:, 0].any():
            raise InputError("a TSP's depot is at no distance from any city: make it with `tsp`")
        return
    demand, capacity, vehicles = data["demand"], float(data["capacity"]), float(data["vehicles"])
    if vehicles % 1:
        raise InputError(f"vehicles must be a whole number, not {vehicles:g}")
    if demand[0]:
        raise InputError(f"the depot, which comes first, must have no demand, not {demand[0]:g}")
    if problem.rules != SPLIT_DELIVERY and demand.max() > capacity:
        raise InputError(f"task {demand.argmax()} needs {demand.max():g}, above the capacity of {capacity:g}")
    if demand.sum() > capacity * min(vehicles, MAX_TASKS) * (1 + TOLERANCE):
        fleet = f"{vehicles:g}" if vehicles <= MAX_TASKS else f"the limit of {MAX_TASKS:,}"
        raise InputError(f"the total demand of {demand.sum():g} does not fit into {fleet} vehicles of {capacity:g}")
    if problem.rules == TIME_WINDOWS:
        _check_windows(problem.distances, data["ready"], data["due"], data["service"])


def _check_windows(distances: Floats, ready: Floats, due: Floats, service: Floats) -> None:
    if service[0]:
        raise InputError(f"the depot, which comes first, must have no service time, not {service[0]:g}")
    begin, slack = np.maximum(ready[0] + distances[0], ready), due[0] * TOLERANCE
    late = (begin > due + slack) | (begin + service + distances[:, 0] > due[0] + slack)
    if late.any():
        task = late.argmax()
        window = f"{ready[task]:g} to {due[task]:g}"
        raise InputError(f"no vehicle can serve place {task} from {window} and be back by {due[0]:g}")
