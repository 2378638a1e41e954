"""`Routing`: one instance, as checked NumPy data and the rules that its routes obey."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..budgets import read_budget
from ..errors import InputError
from .metrics import Metric

TSP, CVRP, TIME_WINDOWS, SPLIT_DELIVERY = KINDS = ("tsp", "cvrp", "time-windows", "split-delivery")
MAX_TASKS = 50_000
MAX_MATRIX_TASKS = 5000  # where distances are given as a matrix, or rules of your own need one
_MOST_TABLED_PLACES = 2001  # Up to here, looking a distance up is faster than computing it.
MAX_VALUE = 1e15
# Sums of decimal fractions may pass a capacity or a deadline by this share of it.
TOLERANCE = 1e-10

_NEEDS = {
    TSP: (),
    CVRP: ("demand", "capacity", "vehicles"),
    SPLIT_DELIVERY: ("demand", "capacity", "vehicles"),
    TIME_WINDOWS: ("demand", "capacity", "vehicles", "ready", "due", "service"),
}
LIMITS = ("max_distance", "max_duration")
_SINGLE = ("capacity", "vehicles", "speed", *LIMITS)


class PlaceError(InputError):
    """A fault of one place, so that a reader can name its row."""

    def __init__(self, message: str, place: int = 0, timing: bool = False) -> None:
        super().__init__(message)
        self.place, self.timing = place, timing


@dataclass(frozen=True, eq=False, repr=False)
class Routing:
    """A routing problem. Place 0 is the depot, and places 1 to `dim` are the tasks.

    Args:
        name: Its name in results.
        rules: "tsp", "cvrp", "time-windows", "split-delivery", or a subclass of `Rules`.
        distances: A matrix (places, places), which may differ by direction, for up to 5,000 tasks; or a `Metric`. By
            default they are Euclidean. Above 2,000 tasks no matrix is made: `problem.distances` computes the entries
            that you index, and `np.asarray` gives all.
        coordinates: Points in a plane (places, 2). For degrees, pass `**on_earth(latitudes, longitudes)`.
        data: What the rules read, each a number or an array with an entry per place or per type of worker.
        durations: Travel times (places, places); by default distances over `data["speed"]`, which is 1 if left out.
        optimum: The best known cost.
        budget: Constructions per episode. By default it is 2,048 up to 98 tasks, 768 at 200, 56 at 1,000, and 16 from
            2,000. In a search, one construction is 8 to 32 steps for each task, or a fortieth as many kicks of a tour.
    """

    name: str
    rules: Any
    distances: Any = None
    coordinates: Any = None
    data: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    durations: Any = None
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
        if self.rules not in KINDS:
            distances = _matrix("distances", distances, tasks + 1) if isinstance(distances, Metric) else distances
        if self.durations is not None:
            vars(self)["durations"] = _matrix("durations", self.durations, tasks + 1)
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

    def travel_times(self, origins: Any, targets: Any) -> Any:
        """Indexed as a matrix is."""
        if self.durations is None:
            return self.distances[origins, targets] / self.data.get("speed", 1)
        return self.durations[origins, targets]

    def digest(self) -> str:
        arrays = [self.distances, *(self.data[name] for name in sorted(self.data))]
        arrays += [array for array in (self.coordinates, self.durations) if array is not None]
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


def steps_per_construction(tasks: int) -> int:
    """Of ruin and recreate. They rise as the default budget falls, which makes it one or two million steps."""
    return tasks * min(max(tasks // 25, 8), 32)


def tsp(name: str, coordinates: ArrayLike | None = None, *, distances: ArrayLike | None = None, **more: Any) -> Routing:
    """A closed tour of all cities. They become tasks 1, 2, ..., beside a depot that is at no distance from any."""
    apart, points = _geometry(distances, coordinates, depots=0)
    points = None if points is None else np.vstack([points.mean(axis=0), points])
    return Routing(
        name, TSP, apart.with_free_depot() if isinstance(apart, Metric) else np.pad(apart, (1, 0)), points, **more
    )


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
    """Each task gets its whole demand from one vehicle. Arrays begin with the depot; the fleet may be unlimited.

    `max_distance` and `max_duration` limit each route. Its duration is its travel time, from the matrix `durations` or
    from `speed`, and the `service` at its tasks.
    """
    return _with_fleet(name, CVRP, distances, coordinates, demand, capacity, vehicles, more)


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
    return _with_fleet(name, SPLIT_DELIVERY, distances, coordinates, demand, capacity, vehicles, more)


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
    """As `cvrp`, but service begins between `ready` and `due`. The depot's window is the day.

    Waiting counts towards `max_duration`, but a vehicle may set out late to avoid it.
    """
    more |= {"ready": ready, "due": due, "service": service}
    return _with_fleet(name, TIME_WINDOWS, distances, coordinates, demand, capacity, vehicles, more)


def _with_fleet(
    name: str,
    kind: str,
    distances: Any,
    coordinates: Any,
    demand: ArrayLike,
    capacity: float,
    vehicles: int | None,
    more: dict[str, Any],
) -> Routing:
    data = {"demand": demand, "capacity": capacity, "vehicles": MAX_VALUE if vehicles is None else vehicles}
    terms = {key: more.pop(key) for key in ("ready", "due", "service", "speed", *LIMITS) if key in more}
    data |= {key: value for key, value in terms.items() if value is not None}
    if "service" in data and not (lasting := _numbers("service", data["service"])).ndim:
        data["service"] = np.where(np.arange(np.size(demand)) > 0, lasting, 0)
    return Routing(name, kind, distances, coordinates, data, **more)


def _numbers(what: str, values: Any) -> Floats:
    try:
        array = np.array(values, dtype=float, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numbers, not {values!r:.60}") from None
    if not (np.abs(array) <= MAX_VALUE).all():
        raise InputError(f"{what} must be finite and within {MAX_VALUE:g}, but has {np.abs(array).max():g}")
    return array


def _geometry(distances: Any, coordinates: Any, depots: int = 1) -> tuple[Floats | Metric, Floats | None]:
    if distances is None and coordinates is None:
        raise InputError("a routing problem needs coordinates or distances")
    points = None if coordinates is None else _numbers("coordinates", coordinates)
    if points is not None and (points.ndim != 2 or points.shape[1] != 2):
        raise InputError(f"coordinates must have the shape (places, 2), not {points.shape}")
    if distances is None and points is not None:
        distances = Metric.of(points)
    elif not isinstance(distances, Metric):
        distances = np.atleast_1d(_numbers("distances", distances))
    places = len(distances if points is None else points)
    if not 1 <= places - depots <= MAX_TASKS:
        raise InputError(f"a routing problem has from 1 to {MAX_TASKS:,} tasks, not {places - depots:,}")
    if isinstance(distances, Metric) and len(distances) == places > _MOST_TABLED_PLACES - 1 + depots:
        return distances, points
    return _matrix("distances", distances, places), points


def _matrix(what: str, values: Any, places: int) -> Floats:
    if places > MAX_MATRIX_TASKS + 1:
        raise InputError(
            f"a matrix of {what}, which rules of your own need too, is for at most {MAX_MATRIX_TASKS:,} tasks"
        )
    matrix = _numbers(what, values)
    if matrix.shape != (places, places):
        raise InputError(f"{what} must have the shape {(places, places)}, not {matrix.shape}")
    np.fill_diagonal(matrix, 0)
    for origin, target in np.argwhere(matrix < 0):
        raise InputError(f"the {what[:-1]} from place {origin} to place {target} is negative")
    return matrix


def _check_solvable(problem: Routing) -> None:
    data, places, needs = problem.data, problem.dim + 1, _NEEDS[problem.rules]
    optional: Sequence[str] = () if problem.rules == TSP else ("service", "speed", *LIMITS)
    if not set(needs) <= set(data) <= {*needs, *optional}:
        raise InputError(f"{problem.rules} takes the data {list(needs)}, not {list(data)}")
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
    if "speed" in data and problem.durations is not None:
        raise InputError("give travel times by durations or by speed, not both")
    _check_loads(problem, data["demand"], float(data["capacity"]), float(data["vehicles"]))
    _check_trips(problem)


def _check_loads(problem: Routing, demand: Floats, capacity: float, vehicles: float) -> None:
    if vehicles % 1:
        raise InputError(f"vehicles must be a whole number, not {vehicles:g}")
    if demand[0]:
        raise PlaceError(f"the depot, which comes first, must have no demand, not {demand[0]:g}")
    if problem.rules != SPLIT_DELIVERY and demand[task := int(demand.argmax())] > capacity:
        raise PlaceError(f"task {task} needs {demand[task]:g}, above the capacity of {capacity:g}", task)
    if demand.sum() > capacity * min(vehicles, MAX_TASKS) * (1 + TOLERANCE):
        fleet = f"{vehicles:g}" if vehicles <= MAX_TASKS else f"the limit of {MAX_TASKS:,}"
        raise InputError(f"the total demand of {demand.sum():g} does not fit into {fleet} vehicles of {capacity:g}")


def _check_trips(problem: Routing) -> None:
    """A trip to each task alone must be possible."""
    data, every = problem.data, slice(None)
    outward, homeward = problem.travel_times(0, every), problem.travel_times(every, 0)
    service = data.get("service", np.zeros_like(outward))
    if service[0]:
        raise PlaceError(f"the depot, which comes first, must have no service time, not {service[0]:g}", 0, True)
    if problem.rules == TIME_WINDOWS:
        ready, due = data["ready"], data["due"]
        begin, latest = np.maximum(ready[0] + outward, ready), due * (1 + TOLERANCE)
        for task in np.flatnonzero((begin > latest) | (begin + service + homeward > latest[0])).tolist():
            window = f"{ready[task]:g} to {due[task]:g}"
            raise PlaceError(f"no vehicle can serve place {task} from {window} and be back by {due[0]:g}", task, True)
    trips = problem.distances[0] + problem.distances[:, 0], outward + service + homeward
    for limit, trip in zip(LIMITS, trips, strict=True):
        for task in np.flatnonzero(trip > data.get(limit, np.inf) * (1 + TOLERANCE)).tolist():
            cause = f"a trip to it alone has a {limit[4:]} of {trip[task]:g}, above the limit of {data[limit]:g}"
            raise PlaceError(f"no vehicle can serve task {task}: {cause}", task)
