"""Gaps to the best known costs of routing files, beside PyVRP's in equal CPU time.

Both sides get the same CPU seconds of this process, from the problem in memory on. Imports and compilation are apart.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import optloom
import tyro
from optloom.agents import allowance
from routing_peer import checked_by_peer, is_rounded, peer_cost, scale_of
from tables import checked_run, print_table

ABLATIONS = {
    "nearest": {"pipeline": "nearest"},
    "untrained": {"policy": "untrained"},
    "independent": {"pipeline": "learned-independent"},
    "raw": {"pipeline": "learned-raw"},
}


@dataclass(frozen=True)
class Options:
    files: tyro.conf.Positional[tuple[Path, ...]]
    """Routing files, each with its best known cost beside it. Those of one folder make a set."""
    seconds: tuple[float, ...] = (10, 1)
    """For each instance and method."""
    ablations: tuple[str, ...] = ()
    """What to run beside the default: nearest, untrained, independent, raw."""
    seeds: tuple[int, ...] = (0,)


def our_cost(problem: optloom.Routing, seed: int, seconds: float, **options: object) -> float:
    results = checked_run([replace(problem, optimum=None)], seed=seed, time_limit=seconds, workers=0, **options)
    cost = float(results.best_cost[0, 0])
    rounding_error = 0 if is_rounded(problem) else problem.dim / scale_of(problem)
    if np.isfinite(cost) and not np.isclose(
        cost, checked_by_peer(problem, results.solution(0, 0)["routes"]), rtol=1e-9, atol=rounding_error
    ):
        raise SystemExit(f"PyVRP finds another cost for a solution of {problem.name}")
    return cost


def main(options: Options) -> None:
    allowance.now = time.process_time
    problems = [(file.parent.name, problem) for file in options.files for problem in optloom.suite(file)]
    checked_run([problems[0][1]], budget=1, workers=0)
    methods = {"optloom": {}} | {name: ABLATIONS[name] for name in options.ablations}
    for seconds in sorted(options.seconds, reverse=True):
        rows, sets = [], defaultdict(list)
        for folder, problem in problems:
            costs = [
                [
                    peer_cost(problem, seed, seconds),
                    *(our_cost(problem, seed, seconds, **own) for own in methods.values()),
                ]
                for seed in options.seeds
            ]
            sets[folder].append(gaps := 100 * (np.mean(costs, axis=0) / problem.optimum - 1))
            rows.append([problem.name, *(f"{gap:z.3f}" for gap in gaps)])
        for folder, found in sets.items():
            rows.append([f"**{folder}**, mean of {len(found)}", *(f"{gap:z.3f}" for gap in np.mean(found, axis=0))])
        print_table(f"Gap in percent after {seconds:g} s", ["Instance", "PyVRP", *methods], rows)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
