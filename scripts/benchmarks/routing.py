"""Gaps to the best known costs of routing files, beside nearest-neighbour starts and PyVRP in equal time."""

import re
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import optloom
import pyvrp
import tyro
from pyvrp.stop import MaxRuntime
from tables import checked_run, print_table

PILOT = 512
ABLATIONS = {
    "independent": {"pipeline": "learned-independent"},
    "untrained": {"policy": "untrained"},
    "raw": {"pipeline": "learned-raw"},
}


@dataclass(frozen=True)
class Options:
    files: tyro.conf.Positional[tuple[Path, ...]]
    """Routing files, each with its best known solution beside it."""
    methods: tuple[str, ...] = ("nearest", "pyvrp", *ABLATIONS)
    """What to run beside the default. The ablations get the default budget."""
    seeds: tuple[int, ...] = (0,)


def set_of(problem: optloom.Routing) -> str:
    if problem.family == "cvrp":
        return f"CVRPLIB {re.match('[A-Za-z]*', problem.name)[0]}"
    return "TSPLIB" if problem.family == "tsp" else "Solomon"


def is_rounded(problem: optloom.Routing) -> bool:
    return np.allclose(problem.distances, problem.distances.round(1), rtol=0, atol=1e-9)


def scale_of(problem: optloom.Routing) -> int:
    """PyVRP takes whole numbers."""
    return 10 if is_rounded(problem) else 10_000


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


def ours(problem: optloom.Routing, seed: int, **options: object) -> tuple[float, float]:
    """The cost and the CPU seconds of a whole call. The best known cost is hidden, so that nothing stops early."""
    began = time.process_time()
    results = checked_run([replace(problem, optimum=None)], seed=seed, workers=0, **options)
    seconds, cost = time.process_time() - began, float(results.best_cost[0, 0])
    rounding_error = 0 if is_rounded(problem) else problem.dim / scale_of(problem)
    if np.isfinite(cost) and not np.isclose(
        cost, checked_by_peer(problem, results.solution(0, 0)["routes"]), rtol=1e-9, atol=rounding_error
    ):
        raise SystemExit(f"PyVRP finds another cost for a solution of {problem.name}")
    return cost, seconds


def rival(problem: optloom.Routing, method: str, seed: int, seconds: float) -> tuple[float, float]:
    if method == "pyvrp":
        began = time.process_time()
        found = pyvrp.solve(peer_data(problem), MaxRuntime(seconds), seed=seed, collect_stats=False)
        return found.cost() / scale_of(problem), time.process_time() - began
    if method != "nearest":
        return ours(problem, seed, **ABLATIONS[method])
    overhead, pilot = (ours(problem, seed, pipeline="nearest", budget=budget)[1] for budget in (1, PILOT))
    return ours(problem, seed, pipeline="nearest", budget=int(PILOT * seconds / (pilot - overhead)) + 1)


def main(options: Options) -> None:
    problems = [problem for file in options.files for problem in optloom.suite(file)]
    for pipeline in ("learned", "nearest"):  # Imports and compilation are not timed.
        checked_run(problems[:1], pipeline=pipeline, budget=1, workers=0)
    methods = ("default", *options.methods)
    rows, sets = [], defaultdict(list)
    for problem in problems:
        runs = []
        for seed in options.seeds:
            default = ours(problem, seed)
            runs.append([default, *(rival(problem, method, seed, default[1]) for method in options.methods)])
        costs, seconds = np.mean(runs, axis=0).T
        gaps = 100 * (costs / problem.optimum - 1)
        sets[set_of(problem)].append((gaps, seconds))
        rows.append([problem.name, problem.budget, *cells(gaps, seconds)])
    print_table("Gap in percent (CPU seconds)", ["Instance", "Budget", *methods], rows)
    means = [
        [name, len(found), *cells(*np.mean(found, axis=0)), f"{max(s[0] for _, s in found):.1f}"]
        for name, found in sets.items()
    ]
    print_table("Means", ["Set", "Instances", *methods, "Longest default, s"], means)


def cells(gaps: np.ndarray, seconds: np.ndarray) -> list[str]:
    return [f"{gap:z.3f} ({spent:.1f})" for gap, spent in zip(gaps, seconds, strict=True)]


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
