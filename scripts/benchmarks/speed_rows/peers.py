"""Time per evaluation and per rollout, beside other libraries on one thread."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ela_speed
import numpy as np
import optloom
from optloom.problems.compiled import Rosenbrock
from optloom.problems.measures import SOLVED_ERROR
from tables import checked_run

from .timing import DIMS, ROUNDS, Row, Rows, Settings, against_peer, spanned, timed

CMA = "cma"
DE_MEMBERS = 100
DE = f"start(size={DE_MEMBERS}) > difference(base=rand, scale=0.8) > exponential > resample > greedy > collapse"
ROSENBROCK_BOX = (-5.0, 10.0)  # pygmo's
CHOICE_DIM, CHOICE_BUDGETS = 5, (50, 100, 200)


def microseconds_each(*searches: Callable[[int], int]) -> list[float]:
    """Per evaluation, for functions from a seed to the evaluations made. They take turns, after a round to warm up."""
    rounds = np.array([[timed(partial(search, seed)) for search in searches] for seed in range(1, ROUNDS + 2)])[1:]
    return list(np.median(1e6 * rounds[..., 0] / rounds[..., 1], axis=0))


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


def rollout(settings: Settings) -> Rows:
    problems = list(optloom.suite("generated", count=settings.scaled(32), dims=DIMS, seed=1))
    ours = partial(checked_run, problems, policy=settings.policy, workers=0)
    ours()
    theirs, _ = timed(lambda: [pycma_rollout(problem) for problem in problems])
    seconds = np.median([timed(ours)[0] for _ in range(ROUNDS)])
    yield against_peer(f"Whole rollout of {len(problems)} generated problems", "pycma", [theirs], [seconds], "s")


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


def _per_evaluation(work: str, peer: str, times: Callable[[int], Sequence[float]]) -> Row:
    theirs, ours = zip(*map(times, DIMS), strict=True)
    return against_peer(f"{work}, per evaluation, D = {DIMS[0]} to {DIMS[-1]}", peer, theirs, ours, "µs")


def cma(settings: Settings) -> Rows:
    def times(dim: int) -> list[float]:
        budget, members = settings.scaled(1_500_000 // dim), 4 + int(3 * math.log(dim))
        theirs = partial(pygmo_search, "cmaes", members, dim, budget)
        return microseconds_each(theirs, partial(our_search, Rosenbrock(dim), dim, budget, CMA))

    yield _per_evaluation("CMA-ES on a compiled Rosenbrock", "pygmo", times)


def de(settings: Settings) -> Rows:
    def times(dim: int) -> list[float]:
        budget = settings.scaled(2_000_000)
        theirs = partial(pygmo_search, "de", DE_MEMBERS, dim, budget)
        return microseconds_each(theirs, partial(our_search, Rosenbrock(dim), dim, budget, DE))

    yield _per_evaluation("DE/rand/1/exp on a compiled Rosenbrock", "pygmo", times)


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


def overhead(settings: Settings) -> Rows:
    def times(dim: int) -> list[float]:
        budget = settings.scaled(1_000_000 // dim)
        ours = partial(our_search, python_objective, dim, budget, CMA)
        bare, *both = microseconds_each(partial(bare_calls, dim, budget), partial(modcma_search, dim, budget), ours)
        return [each - bare for each in both]

    yield _per_evaluation("CMA-ES overhead around a Python objective", "modcma", times)


def ela(settings: Settings) -> Rows:
    def milliseconds(python: Any, side: str) -> list[float]:
        return [1e3 * seconds for seconds in ela_speed.timings(python, side, ROUNDS)["warm"]]

    work = f"ELA on 100 D points, D = {ela_speed.DIMS[0]} to {ela_speed.DIMS[-1]}"
    ours = milliseconds(sys.executable, "optloom")
    if settings.pflacco:
        yield against_peer(work, "pflacco", milliseconds(settings.pflacco, "pflacco"), ours, "ms")
    else:
        yield [work, "needs --pflacco", spanned(ours, "ms"), ""]


def choice(settings: Settings) -> Rows:
    """The peer plans for no budget, so one study serves all."""
    import optuna

    fun, box, ends = Rosenbrock(CHOICE_DIM), [ROSENBROCK_BOX] * CHOICE_DIM, []

    def objective(trial: Any) -> float:
        x = [trial.suggest_float(f"x{i}", *bounds) for i, bounds in enumerate(box)]
        ends.append(time.perf_counter())
        return float(fun(np.array(x)))

    def ours(budget: int, seed: int) -> int:
        return optloom.minimize(lambda x: fun(x), box, budget=budget, policy=settings.policy, seed=seed).nfev

    budgets = [settings.scaled(budget) for budget in CHOICE_BUDGETS]
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for trials in (12, budgets[-1]):  # The first study imports torch.
        ends[:] = [time.perf_counter()]
        optuna.create_study(sampler=optuna.samplers.GPSampler(seed=1)).optimize(objective, trials)
    theirs = [1e3 * (ends[budget] - ends[0]) / budget for budget in budgets]
    times = [each / 1e3 for each in microseconds_each(*(partial(ours, budget) for budget in budgets))]
    work = f"Choosing a point, D = {CHOICE_DIM}, budgets of {budgets[0]} to {budgets[-1]}"
    yield against_peer(work, "Optuna's `GPSampler`", theirs, times, "ms")
