"""PyVRP on optloom's routing problems: its costs over CPU time, kept under the user's cache folder, and its check."""

import json
import math
import time
from importlib.metadata import version

import numpy as np
import optloom
import pyvrp
from optloom.jit.cache import cache_root


def is_rounded(problem: optloom.Routing) -> bool:
    return np.allclose(problem.distances, problem.distances.round(1), rtol=0, atol=1e-9)


def scale_of(problem: optloom.Routing) -> int:
    """PyVRP takes whole numbers. Its penalties suit a file's own units, so those stay if they can."""
    numbers = [problem.distances, *problem.data.values()]
    return 1 if not any((values % 1).any() for values in numbers) else 10 if is_rounded(problem) else 10_000


def peer_data(problem: optloom.Routing) -> pyvrp.ProblemData:
    """A TSP's first city is PyVRP's depot."""
    first, scale = int(problem.family == "tsp"), scale_of(problem)
    matrix = np.rint(problem.distances[first:, first:] * scale).astype(int)
    scaled = problem.data.keys() - {"vehicles"}
    data = {name: np.rint(problem.data[name] * scale).astype(int).tolist() for name in scaled}
    clients = []
    for place in range(1, len(matrix)):
        terms = {"delivery": [data["demand"][place]]} if "demand" in data else {}
        if "due" in data:
            terms |= {
                "tw_early": data["ready"][place],
                "tw_late": data["due"][place],
                "service_duration": data["service"][place],
            }
        clients.append(pyvrp.Client(location=place, **terms))
    day = {"tw_early": data["ready"][0], "tw_late": data["due"][0]} if "due" in data else {}
    count = int(min(problem.data.get("vehicles", 1), problem.dim))
    fleet = pyvrp.VehicleType(count, [data["capacity"]] if "capacity" in data else [], **day)
    locations = [pyvrp.Location(0, 0) for _ in matrix]
    return pyvrp.ProblemData(locations, clients, [pyvrp.Depot(location=0)], [fleet], [matrix], [matrix])


def checked_by_peer(problem: optloom.Routing, routes: list[list[int]]) -> float:
    if problem.family == "tsp":
        start = routes[0].index(1)
        routes = [[city - 1 for city in routes[0][start + 1 :] + routes[0][:start]]]
    solution = pyvrp.Solution(peer_data(problem), [[task - 1 for task in route] for route in routes])
    if not (solution.is_feasible() and solution.is_complete()):
        raise SystemExit(f"PyVRP finds a solution of {problem.name} infeasible")
    return solution.distance() / scale_of(problem)


def _improvements(problem: optloom.Routing, seed: int, seconds: float) -> list[tuple[float, float]]:
    """Pairs of CPU seconds and cost. The clock starts once PyVRP has its data."""
    data, scale, found = peer_data(problem), scale_of(problem), []

    def stop(best: float) -> bool:
        spent = time.process_time() - began
        if best < 2**62 and (not found or best / scale < found[-1][1]):
            found.append((spent, best / scale))
        return spent >= seconds

    began = time.process_time()
    pyvrp.solve(data, stop, seed=seed, collect_stats=False)
    return found


def peer_cost(problem: optloom.Routing, seed: int, seconds: float) -> float:
    """PyVRP's search does not depend on its limit, so a longer run also gives the cost of a shorter one."""
    path = cache_root() / f"pyvrp-{version('pyvrp')}" / f"{problem.family}-{problem.name}-{problem.dim}-{seed}.json"
    record = json.loads(path.read_text()) if path.exists() else {"seconds": 0}
    if record["seconds"] < seconds:
        record = {"seconds": seconds, "improvements": _improvements(problem, seed, seconds)}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(record))
    return min((cost for spent, cost in record["improvements"] if spent <= seconds), default=math.inf)
