"""Time per evaluation beside the peers, parallel efficiency, start-up and memory. Run it on an idle machine.

    python scripts/benchmarks/speed.py --rows cma de

All rows take about six minutes. Each side has one thread, and only `start-up` includes compilation.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import optloom
import psutil
import tyro
from optloom.problems.compiled import Rosenbrock
from optloom.problems.measures import SOLVED_ERROR
from tables import checked_run, print_table
from threadpoolctl import threadpool_limits

DIMS = (5, 10, 20, 50)
ROUNDS = 3
CMA = "cma"
DE_MEMBERS = 100
DE = f"start(size={DE_MEMBERS}) > difference(base=rand, scale=0.8) > exponential > resample > greedy > collapse"
ROSENBROCK_BOX = (-5.0, 10.0)  # pygmo's
SLOW_SECONDS = 0.05
FIRST_EVALUATION = """
import os, optloom
optloom.minimize(lambda x: os._exit(0) if next(calls, None) is None else float(x @ x), [(-5, 4)] * 5, budget=1000)
"""

Rows = Iterator[list[object]]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def microseconds_each(*searches: Callable[[int], int]) -> list[float]:
    """Per evaluation, for functions from a seed to the evaluations made. They take turns, after a round to warm up."""
    rounds = np.array([[timed(partial(search, seed)) for search in searches] for seed in range(1, ROUNDS + 2)])[1:]
    return list(np.median(1e6 * rounds[..., 0] / rounds[..., 1], axis=0))


def row(work: str, peer: str, theirs: float, ours: float, unit: str, goal: float) -> list[object]:
    return [work, f"{peer}: {theirs:.3g} {unit}", f"{ours:.3g} {unit}", f"{theirs / ours:.2f}x", f"{goal}x"]


def pycma_rollout(problem: optloom.Problem) -> None:
    """IPOP-CMA-ES with one call of the objective for each generation, until the budget or the optimum."""
    import cma

    lower, upper = problem.space.lower, problem.space.upper
    options = {"bounds": [list(lower), list(upper)], "verbose": -9, "verb_log": 0, "seed": 1}
    rng, spent = np.random.default_rng(1), 0
    while True:
        search = cma.CMAEvolutionStrategy(rng.uniform(lower, upper), 0.2 * (upper - lower).max(), options)
        while not search.stop():
            points = search.ask()
            costs = problem.evaluate(np.array(points))[:, 0]
            spent += len(points)
            if spent >= problem.budget or costs.min() - problem.optimum <= SOLVED_ERROR:
                return
            search.tell(points, costs.tolist())
        options |= {"popsize": 2 * search.popsize, "seed": spent}


def rollout(options: "Options") -> Rows:
    problems = list(optloom.suite("generated", count=options.scaled(32), dims=DIMS, seed=1))
    ours = partial(checked_run, problems, policy=options.policy, workers=0)
    ours()
    theirs, _ = timed(lambda: [pycma_rollout(problem) for problem in problems])
    seconds = np.median([timed(ours)[0] for _ in range(ROUNDS)])
    yield row(f"Whole rollout of {len(problems)} generated problems", "pycma", theirs, seconds, "s", 50)


def our_search(fun: Callable[..., Any], dim: int, budget: int, pipeline: str, seed: int) -> int:
    return optloom.minimize(fun, [ROSENBROCK_BOX] * dim, budget=budget, pipeline=pipeline, seed=seed).nfev


def pygmo_search(name: str, members: int, dim: int, budget: int, seed: int) -> int:
    """With its defaults, restarted when it converges."""
    import pygmo

    spent = 0
    while budget - spent > 2 * members:
        population = pygmo.population(pygmo.rosenbrock(dim), members, seed=seed + spent)
        algorithm = getattr(pygmo, name)(gen=(budget - spent) // members - 1, seed=seed + spent)
        spent += pygmo.algorithm(algorithm).evolve(population).problem.get_fevals()
    return spent


def cma(options: "Options") -> Rows:
    for dim in DIMS:
        budget, members = options.scaled(1_500_000 // dim), 4 + int(3 * math.log(dim))
        theirs = partial(pygmo_search, "cmaes", members, dim, budget)
        times = microseconds_each(theirs, partial(our_search, Rosenbrock(dim), dim, budget, CMA))
        yield row(f"CMA-ES on a compiled Rosenbrock, D = {dim}", "pygmo", *times, "µs", 2)


def de(options: "Options") -> Rows:
    for dim in DIMS:
        budget = options.scaled(2_000_000)
        theirs = partial(pygmo_search, "de", DE_MEMBERS, dim, budget)
        times = microseconds_each(theirs, partial(our_search, Rosenbrock(dim), dim, budget, DE))
        yield row(f"DE/rand/1/exp on a compiled Rosenbrock, D = {dim}", "pygmo", *times, "µs", 2)


def python_objective(x: Any) -> float:
    return float(x @ x)


def modcma_search(dim: int, budget: int, seed: int) -> int:
    from modcma import c_maes

    c_maes.utils.set_seed(seed)
    return c_maes.fmin(python_objective, np.full(dim, 2.5), 2.0, budget, active=True, restart_strategy="RESTART")[2]


def bare_calls(dim: int, budget: int, seed: int) -> int:
    x = np.ones(dim)
    for _ in range(budget):
        python_objective(x)
    return budget


def overhead(options: "Options") -> Rows:
    for dim in DIMS:
        budget = options.scaled(1_000_000 // dim)
        ours = partial(our_search, python_objective, dim, budget, CMA)
        bare, *times = microseconds_each(partial(bare_calls, dim, budget), partial(modcma_search, dim, budget), ours)
        yield row(f"CMA-ES overhead around a Python objective, D = {dim}", "modcma", *np.subtract(times, bare), "µs", 2)


def ray(options: "Options") -> Rows:
    def seconds(count: int, workers: int) -> float:
        problems = optloom.suite("generated", count=count, dims=DIMS, seed=1)
        return timed(partial(checked_run, problems, policy=options.policy, workers=workers))[0]

    probe = options.scaled(128)
    seconds(probe, 0)
    count = math.ceil(probe * 66 * options.scale / seconds(probe, 0))  # a tenth over the minute that it aims at
    alone, first = seconds(count, 0), seconds(probe, 2)
    yield row(f"Ray on two cores, {count} problems", "in-process", alone, seconds(count, 2), "s", 1.8)
    yield ["Starting Ray and its two workers", "", f"{first - seconds(probe, 2):.1f} s", "", ""]


def memory(options: "Options") -> Rows:
    checked_run(optloom.suite("generated", count=options.scaled(128)), policy=options.policy, workers=2)
    children = psutil.Process().children(recursive=True)
    sizes = [child.memory_info().rss for child in children if child.name().startswith("ray::")]
    yield ["Resident memory of the largest worker", "", f"{max(sizes) / 1e6:.0f} MB", "", "300 MB"]


def slow_objective(x: Any) -> float:
    ends = time.thread_time() + SLOW_SECONDS
    while time.thread_time() < ends:  # Busy, so that two workers need two cores.
        pass
    return float(x @ x)


def workers(options: "Options") -> Rows:
    def seconds(count: int, budget: int) -> float:
        settings = {"budget": budget, "batch": 8, "workers": count, "policy": options.policy, "seed": 1}
        return timed(partial(optloom.minimize, slow_objective, [(-5, 4)] * 5, **settings))[0]

    times = [[seconds(count, budget) for budget in (24, options.scaled(320))][-1] for count in (1, 2)]
    yield row("Two warm workers on a 50 ms objective, batch 8", "one worker", *times, "s", 1.8)


def start_up(options: "Options") -> Rows:
    def seconds(*command: str, **variables: str) -> float:
        return timed(partial(subprocess.run, command, env=os.environ | variables, capture_output=True, check=True))[0]

    def minimize_until(evaluation: int, **variables: str) -> float:
        return seconds(sys.executable, "-c", f"calls = iter(range({evaluation - 1})){FIRST_EVALUATION}", **variables)

    help_seconds = min(seconds(str(Path(sys.executable).with_name("optloom")), "--help") for _ in range(ROUNDS))
    yield ["`optloom --help`", "", f"{help_seconds:.2f} s", "", "0.5 s"]
    with tempfile.TemporaryDirectory() as cache:
        first = minimize_until(1000, OPTLOOM_CACHE=cache)
        yield ["The first `minimize` ever, 1,000 evaluations", "", f"{first:.1f} s", "", "60 s"]
        for evaluation, goal in ((1, "3 s"), (1000, "")):
            warm = min(minimize_until(evaluation, OPTLOOM_CACHE=cache) for _ in range(ROUNDS))
            yield [f"A warm `minimize` in a new process, to evaluation {evaluation:,}", "", f"{warm:.2f} s", "", goal]


Name = Literal["rollout", "cma", "de", "overhead", "start-up", "ray", "memory", "workers"]
ROWS = {
    measure.__name__.replace("_", "-"): measure
    for measure in (rollout, cma, de, overhead, start_up, ray, memory, workers)
}


@dataclass(frozen=True)
class Options:
    rows: tuple[Name, ...] = tuple(ROWS)
    policy: str = "default"
    """A weights file or a training folder."""
    scale: float = 1.0
    """Multiplies the amount of work."""

    def scaled(self, amount: int) -> int:
        return math.ceil(amount * self.scale)


def main(options: Options) -> None:
    rows = []
    for name in options.rows:
        print(f"measuring {name}", file=sys.stderr)
        with threadpool_limits(1):
            rows += ROWS[name](options)
    print_table("Speed", ["Work", "Peer", "optloom", "Ratio", "Goal"], rows)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
