"""Random instances, with the kinds of variety that Uchoa et al. (2017) and Solomon (1987) describe."""

import numpy as np

from ..arrays import Floats
from .metrics import ROUNDED, Metric
from .problem import CVRP, KINDS, SPLIT_DELIVERY, TSP, Routing, cvrp, split_delivery, time_windows, tsp

_SIDE = 1000
_DEMAND_RANGES = ((1, 1), (1, 10), (5, 10), (1, 100), (50, 100), (1, 30))


def generated_routing(kind: str, tasks: int, seed: int, index: int, *, training: bool = False) -> Routing:
    """Whole-number data on a square. Training draws from a stream that no suite uses."""
    rng = np.random.default_rng([int(training), KINDS.index(kind), tasks, seed, index])
    name = f"{kind}-{index}-n{tasks}" + (f"-s{seed}" if seed else "")
    points = _points(tasks, rng)
    if kind == TSP:
        return tsp(name, points, distances=Metric.of(points, ROUNDED))
    depot = [np.full(2, _SIDE / 2), np.zeros(2), rng.uniform(0, _SIDE, 2)][rng.choice(3, p=[0.45, 0.15, 0.4])]
    points = np.vstack([depot.round(), points])
    distances = Metric.of(points, ROUNDED)
    demand = np.append(0, _demands(tasks, rng))
    per_route = np.exp(rng.uniform(np.log(3), np.log(25)))
    if kind == SPLIT_DELIVERY:
        capacity = np.ceil(demand[1:].mean() * per_route / 2)
        return split_delivery(name, points, distances=distances, demand=demand, capacity=capacity)
    if kind == CVRP:
        capacity = max(np.ceil(demand[1:].mean() * per_route), demand.max())
        return cvrp(name, points, distances=distances, demand=demand, capacity=capacity)
    per_route *= 1.6
    capacity = max(np.ceil(demand[1:].mean() * per_route * rng.uniform(1, 2.5)), demand.max())
    ready, due, service = _windows(distances, per_route, rng)
    return time_windows(
        name, points, distances=distances, demand=demand, capacity=capacity, ready=ready, due=due, service=service
    )


def _points(count: int, rng: np.random.Generator) -> Floats:
    """Uniform, clustered or half of each, on a square or a strip."""
    points = rng.uniform(0, _SIDE, (count, 2))
    clustered = int(count * rng.choice([0, 0, 0.5, 1]))
    centres = rng.uniform(0.1 * _SIDE, 0.9 * _SIDE, (rng.integers(2, 4 + count // 12), 2))
    spread = _SIDE * rng.uniform(0.025, 0.09)
    points[:clustered] = rng.normal(centres[rng.integers(len(centres), size=clustered)], spread)
    points[:, 1] = _SIDE / 2 + (points[:, 1] - _SIDE / 2) * rng.choice([1, 1, 1, 0.5])
    return np.asarray(rng.permutation(points).round())


def _demands(count: int, rng: np.random.Generator) -> Floats:
    if rng.random() < 0.15:
        return np.where(rng.random(count) < 0.8, rng.integers(1, 11, count), rng.integers(50, 101, count)).astype(float)
    low, high = _DEMAND_RANGES[rng.integers(len(_DEMAND_RANGES))]
    return rng.integers(low, high + 1, count).astype(float)


def _windows(distances: Metric, per_route: float, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """A day that holds about `per_route` tasks, and windows that a vehicle from the depot can meet."""
    places, outward = len(distances), distances[0]
    lasting = np.rint(_SIDE * np.exp(rng.uniform(np.log(0.03), 0)))
    day = np.ceil(2 * outward.max() + lasting + (lasting + 0.1 * _SIDE) * per_route * rng.uniform(0.7, 1.5))
    latest = day - lasting - outward
    share = _along_short_routes(distances, per_route) if rng.random() < 0.3 else rng.random(places)
    middle = outward + share * (latest - outward)
    half_width = day * np.exp(rng.uniform(np.log(0.015), np.log(0.2))) * rng.uniform(rng.choice([0.3, 1]), 1, places)
    timed = (rng.random(places) < rng.choice([1, 1, 1, 0.75, 0.5, 0.25])) & (np.arange(places) > 0)
    ready = np.where(timed, np.floor(np.maximum(middle - half_width, 0)), 0)
    due = np.where(timed, np.ceil(np.minimum(middle + half_width, latest)), latest)
    due[0] = day
    return ready, due, np.append(0, np.full(places - 1, lasting))


def _along_short_routes(distances: Metric, per_route: float) -> Floats:
    """Each task's share of the way along a nearest-neighbour route, so that neighbours have successive windows."""
    share, unvisited, place = np.zeros(len(distances)), np.arange(len(distances)) > 0, 0
    length = int(per_route)
    for step in range(len(distances) - 1):
        place = int(np.where(unvisited, distances[place if step % length else 0], np.inf).argmin())
        share[place], unvisited[place] = (step % length + 0.5) / length, False
    return share
