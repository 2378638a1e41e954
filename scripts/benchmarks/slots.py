"""Eight slots with log-normal job times, on a virtual clock: how busy are they, and how soon is an error reached?

A slot asks for a point the moment that it is free; choosing takes no time. The peer is Optuna's TPE with the constant
liar. Each repeat's given errors are those that another repeat of TPE had after half of its jobs and after all, and a
run that misses one counts as twice its length. TPE's runs are kept in the user's cache folder.
"""

import argparse
import heapq
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import optloom
import optuna
from optloom.jit.cache import cache_root
from optloom.rollout.reporting.statistics import bootstrap
from tables import print_table, show

SLOTS, SIGMA = 8, 1.0  # The logarithm of a job's time has this deviation.
Asker = tuple[Callable[[], Any], Callable[[Any, float], Any]]  # `ask` gives a ticket and its point, or None.


def asynchronous(problem: optloom.Problem, budget: int, seed: int, **options: Any) -> Asker:
    optimizer = optloom.Optimizer(problem.space.limits.T, budget=budget, seed=seed, **options)
    return lambda: next(((x, x) for x in optimizer.ask(1)), None), optimizer.tell


def in_batches(problem: optloom.Problem, budget: int, seed: int, **options: Any) -> Asker:
    optimizer, queue, out = (
        optloom.Optimizer(problem.space.limits.T, budget=budget, seed=seed, batch=SLOTS, **options),
        [],
        [],
    )

    def ask() -> Any:
        if not (out or queue or optimizer.done):
            queue.extend(optimizer.ask())
        out.extend(queue[:1])
        return (queue.pop(0),) * 2 if queue else None

    return ask, lambda x, cost: (out.pop(), optimizer.tell(x, cost))


def tpe(problem: optloom.Problem, budget: int, seed: int) -> Asker:
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True))
    numbers = iter(range(budget))

    def ask() -> Any:
        if next(numbers, None) is None:
            return None
        trial = study.ask()
        return trial, np.array([trial.suggest_float(f"x{i}", *pair) for i, pair in enumerate(problem.space.limits.T)])

    return ask, study.tell


def simulate(problem: optloom.Problem, asker: Asker, seed: int) -> dict[str, Any]:
    """The busy share runs until the last job starts, since no method can fill slots once the budget is handed out."""
    (ask, tell), rng, jobs, spans, times, errors, now = asker, np.random.default_rng(seed), [], [], [], [], 0.0
    while True:
        while len(jobs) < SLOTS and (job := ask()) is not None:
            spans.append((now, now + rng.lognormal(0, SIGMA)))
            heapq.heappush(jobs, (spans[-1][1], len(spans), *job))
        if not jobs:
            break
        now, _, ticket, x = heapq.heappop(jobs)
        tell(ticket, cost := float(problem.fun(x)))
        times.append(now), errors.append(cost - problem.optimum)
    (starts, ends), last = np.transpose(spans), spans[-1][0]
    busy = (np.minimum(ends, last) - starts).sum() / (SLOTS * last)
    return {"busy": busy, "busy_to_end": (ends - starts).sum() / (SLOTS * now), "times": times, "errors": errors}


def peer_run(problem: optloom.Problem, budget: int, seed: int) -> dict[str, Any]:
    path = cache_root() / f"slots-optuna-{optuna.__version__}" / f"{problem.name}-{problem.dim}-{budget}-{seed}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(simulate(problem, tpe(problem, budget, seed), seed)))
    return json.loads(path.read_text())


def time_to(error: float, run: dict[str, Any]) -> float:
    return next(
        (time for time, own in zip(run["times"], run["errors"], strict=True) if own <= error), 2 * run["times"][-1]
    )


def log_times(runs: list[list[Any]], peer: list[list[Any]], jobs: int) -> np.ndarray:
    """(problem, repeat): the time to the error that the peer's previous repeat had after so many jobs."""
    return np.log(
        [
            [time_to(min(others[repeat - 1]["errors"][:jobs]), run) for repeat, run in enumerate(own)]
            for own, others in zip(runs, peer, strict=True)
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="bbob")
    parser.add_argument("--count", type=int, default=24, help="problems")
    parser.add_argument("--dim", type=int, default=5)
    parser.add_argument("--budget", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=2, help="at least 2")
    parser.add_argument("--pipeline", help="in place of the default policy")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    problems, seeds = optloom.suite(options.suite, count=options.count, dims=[options.dim]), range(options.repeats)
    seeded = [[(one, place * options.repeats + seed) for seed in seeds] for place, one in enumerate(problems)]
    runs = {"TPE, constant liar": [[peer_run(one, options.budget, seed) for one, seed in own] for own in seeded]}
    for name, method in {"`ask(1)`": asynchronous, f"`ask()`, `batch={SLOTS}`": in_batches}.items():
        runs[name] = [
            [simulate(one, method(one, options.budget, seed, pipeline=options.pipeline), seed) for one, seed in own]
            for own in seeded
        ]

    peer, rows = runs["TPE, constant liar"], []
    for name, own in runs.items():
        busy = [np.mean([run[key] for repeats in own for run in repeats]) for key in ("busy", "busy_to_end")]
        gains = [
            log_times(peer, peer, jobs) - log_times(own, peer, jobs) for jobs in (options.budget // 2, options.budget)
        ]
        ours, theirs = (np.array([[min(run["errors"]) for run in repeats] for repeats in who]) for who in (own, peer))
        speed_ups = [show(np.exp(bootstrap(logs.mean(axis=1)))) for logs in gains]
        wins = np.mean((ours < theirs) + (ours == theirs) / 2)
        rows.append([name, *(f"{share:.0%}" for share in busy), *speed_ups, f"{wins:.0%}"])
    header = ["Method", "Busy", "With the last jobs", "Sooner at TPE's halfway error", "At its final one", "Ends lower"]
    print_table(f"{SLOTS} slots, {options.suite} in {options.dim} variables, {options.budget} jobs", header, rows)


if __name__ == "__main__":
    main()
