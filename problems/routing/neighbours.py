"""Each place's nearest tasks, in memory that grows only with their number."""

import numpy as np

from ..arrays import Floats, Ints
from .metrics import Metric
from .problem import TIME_WINDOWS, Routing

_ENTRIES_AT_ONCE = 200_000
_WAITING_WEIGHT = 0.2
_TYPICAL_NEIGHBOURS = 5
_TOUR_NEAREST, _TOUR_NEIGHBOURS = 6, 12


def nearest_tasks(problem: Routing, count: int, onward: bool = False) -> tuple[Ints, float]:
    """At most `count` other tasks for each place, the closest first; and the mean distance to the first few.

    With `onward`, only the way from the place counts.
    """
    count, places = min(count, problem.dim - 1), np.arange(problem.dim + 1)
    tree, pool = None, problem.dim
    if isinstance(problem.distances, Metric):
        from scipy.spatial import KDTree

        tree, pool = (
            KDTree(problem.distances.points[1:]),
            min((count + 1) * (4 if problem.rules == TIME_WINDOWS else 1), pool),
        )
    found = []
    for some in np.array_split(places, 1 + len(places) * pool // _ENTRIES_AT_ONCE):
        others = 1 + np.asarray(tree.query(problem.distances.points[some], pool)[1]) if tree else places[None, 1:]
        apart = _remoteness(problem, some[:, None], others)
        apart = apart if onward else np.minimum(apart, _remoteness(problem, others, some[:, None]))
        apart[some[:, None] == others] = np.inf
        closest = np.argpartition(apart, count)[:, :count]
        closest.sort()  # so that ties fall alike on every processor
        closest = np.take_along_axis(closest, np.take_along_axis(apart, closest, 1).argsort(kind="stable"), 1)
        found.append(np.take_along_axis(others, closest, 1))
    nearest = np.concatenate(found)
    typical = problem.distances[places[1:, None], nearest[1:, :_TYPICAL_NEIGHBOURS]]
    return nearest, max(typical.sum() / max(typical.size, 1), 1e-3 * problem.distances[1].mean()) or 1.0


def tour_neighbours(problem: Routing) -> tuple[Ints, float]:
    """As `nearest_tasks`. Delaunay's edges replace the farther ones, since they also lead from cluster to cluster."""
    from scipy.spatial import Delaunay

    nearest, unit = nearest_tasks(problem, _TOUR_NEIGHBOURS, onward=True)
    if problem.coordinates is None or problem.dim <= 2 * _TOUR_NEIGHBOURS:
        return nearest, unit
    # The jitter gives cities on one line or one point a triangulation too.
    points = problem.coordinates[1:] - problem.coordinates[0]
    points = points / (np.abs(points).max() or 1) + np.random.default_rng(0).normal(0, 1e-7, points.shape)
    firsts, others = Delaunay(points).vertex_neighbor_vertices
    for city, row in enumerate(nearest[1:].tolist()):
        ranked = [*row[:_TOUR_NEAREST], *(1 + others[firsts[city] : firsts[city + 1]]).tolist(), *row]
        nearest[city + 1] = list(dict.fromkeys(ranked))[:_TOUR_NEIGHBOURS]
    apart = problem.distances[np.arange(len(nearest))[:, None], nearest]
    return np.take_along_axis(nearest, apart.argsort(kind="stable"), 1), unit


def _remoteness(problem: Routing, origins: Ints, targets: Ints) -> Floats:
    """Vidal et al. (2013), eq. 4: waiting and lateness that cannot be avoided count as distance."""
    apart: Floats = problem.distances[origins, targets]
    if problem.rules != TIME_WINDOWS:
        return apart
    ready, due, service = (problem.data[name] for name in ("ready", "due", "service"))
    travel = problem.travel_times(origins, targets)
    busy = service[origins] + travel
    waiting, late = ready[targets] - due[origins] - busy, ready[origins] + busy - due[targets]
    speed = problem.distances[0].sum() / (problem.travel_times(0, slice(None)).sum() or 1)
    return np.asarray(apart + speed * (_WAITING_WEIGHT * waiting.clip(0) + late.clip(0)))
