"""Wins on the final true cost at 60 to 100 evaluations, against COBYQA and Optuna's GP and TPE samplers."""

import json
import math
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, Literal

import numpy as np
import optloom
import tyro
from optloom.jit.cache import cache_root
from optloom.rollout.reporting.statistics import bootstrap
from scipy import optimize
from tables import print_table, show

Row = Literal["bbob", "rough", "tuning"]
SOLVED = 1e-8  # Lower errors tie.
TROUBLES = ("digits", "roughness", "failures")
ROUGHNESS, FAILURES = 0.03, 0.15


@dataclass(frozen=True)
class Task:
    name: str
    settings: dict[str, Any]  # (low, high, scale), or a list of options
    observed: Callable[[dict], float]
    true: Callable[[dict], float]
    budget: int


def _five_digits(value: float) -> float:
    return float(f"{value:.5g}")


def function_task(problem: optloom.Problem, trouble: str = "exact") -> Task:
    def error(point: dict) -> float:
        return max(problem.fun(np.array([*point.values()])) - problem.optimum, SOLVED)

    def observed(point: dict) -> float:
        x = np.array([*point.values()])
        if trouble == "digits":
            return _five_digits(problem.fun(np.array([*map(_five_digits, x)])))
        cost = problem.fun(x)
        if trouble == "exact":
            return cost
        rng = np.random.default_rng(zlib.crc32(x.tobytes()))
        if trouble == "roughness":
            return cost + ROUGHNESS * rng.normal() * (cost - problem.optimum)
        return math.nan if rng.random() < FAILURES else cost

    space = problem.space
    settings = {f"x{i}": (space.lower[i], space.upper[i], "real") for i in range(problem.dim)}
    return Task(f"{problem.name}-{trouble}", settings, observed, error, 100)


def tasks(row: Row) -> Iterator[Task]:
    if row == "bbob":
        yield from map(function_task, optloom.suite("bbob", count=48, dims=(5, 10), seed=1))
    elif row == "rough":
        for number, problem in enumerate(optloom.suite("bbob", count=48, dims=5, seed=2)):
            yield function_task(problem, TROUBLES[(number + number // 24) % 3])
    else:
        from tuning_tasks import DATA, SETTINGS, HeldOutLoss

        for copy in range(2):  # The name seeds the run.
            for loss in (HeldOutLoss(model, data) for model in SETTINGS for data in DATA):
                yield Task(f"{loss.model}-{loss.data}-{copy}", SETTINGS[loss.model], loss, loss, 60)


def _decoded(settings: dict[str, Any], unit: Any) -> dict:
    point = {}
    for (name, setting), share in zip(settings.items(), np.clip(unit, 0, 1 - 1e-16), strict=True):
        if isinstance(setting, list):
            point[name] = setting[int(share * len(setting))]
            continue
        low, high, scale = setting
        value = low * (high / low) ** share if scale == "log" else low + share * (high - low + (scale == "integer"))
        point[name] = min(math.floor(value), high) if scale == "integer" else value
    return point


def cobyqa(fun: Callable[[dict], float], settings: dict[str, Any], budget: int, seed: int) -> None:
    """From the centre, then from random points, with SciPy's defaults in a box of [-5, 5]."""
    rng, x0, dim = np.random.default_rng(seed), np.zeros(len(settings)), len(settings)
    while budget > 0:
        budget -= optimize.minimize(
            lambda x: fun(_decoded(settings, x / 10 + 0.5)),
            x0,
            method="COBYQA",
            bounds=[(-5, 5)] * dim,
            options={"maxfev": budget},
        ).nfev
        x0 = rng.uniform(-4, 4, dim)


def optuna_sampler(sampler: str, fun: Callable[[dict], float], settings: dict, budget: int, seed: int) -> None:
    import optuna

    def suggest(trial: Any, name: str, setting: Any) -> Any:
        if isinstance(setting, list):
            return trial.suggest_categorical(name, setting)
        low, high, scale = setting
        return (trial.suggest_int if scale == "integer" else trial.suggest_float)(name, low, high, log=scale == "log")

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
    study.optimize(lambda trial: fun({name: suggest(trial, name, own) for name, own in settings.items()}), budget)


def ours(fun: Callable[[dict], float], settings: dict[str, Any], budget: int, seed: int, **options: Any) -> dict:
    def variable(setting: Any) -> Any:
        if isinstance(setting, list):
            return optloom.Choice(*setting)
        low, high, scale = setting
        return optloom.Integer(low, high) if scale == "integer" else optloom.Real(low, high, log=scale == "log")

    space = {name: variable(setting) for name, setting in settings.items()}
    return optloom.minimize(fun, space, budget=budget, seed=seed, progress=False, **options).x


PEERS = {
    "COBYQA": ("scipy", cobyqa),
    "GPSampler": ("optuna", partial(optuna_sampler, "GPSampler")),
    "TPE": ("optuna", partial(optuna_sampler, "TPESampler")),
}


def measure(method: Callable[..., dict | None], task: Task, budget: int, repeat: int = 0) -> list[float]:
    """The true cost of the point that the method names, or else of its lowest; and its own CPU seconds a point."""
    seen, inside = [], 0.0

    def fun(point: dict) -> float:
        nonlocal inside
        began = time.process_time()
        seen.append((task.observed(point), point))
        inside += time.process_time() - began
        return seen[-1][0]

    began = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        named = method(fun, task.settings, budget, zlib.crc32(f"{task.name} {repeat}".encode()) >> 1)
    seconds = (time.process_time() - began - inside) / len(seen)
    cost, point = min(seen[:budget], key=lambda pair: pair[0] if math.isfinite(pair[0]) else math.inf)
    return [task.true(named or point) if math.isfinite(cost) else math.inf, seconds]


def peer_run(peer: str, task: Task) -> list[float]:
    package, method = PEERS[peer]
    path = cache_root() / "small-budgets-1" / f"{peer}-{version(package)}" / f"{task.name}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure(method, task, task.budget)))
    return json.loads(path.read_text())


def wins(costs: Any, theirs: Any) -> Any:
    """For each task, over our repeats. A tie is half a win."""
    return (0.5 + 0.5 * np.sign(np.nan_to_num(theirs[:, None] - costs))).mean(axis=1)


def main(
    rows: tuple[Row, ...] = ("bbob", "rough", "tuning"),
    repeats: int = 2,
    pipeline: str | None = None,
    policy: str = "default",
    peers_only: bool = False,
) -> None:
    """Peers run once for each task, and are cached. `repeats` is the number of our own runs."""
    method, lines = partial(ours, pipeline=pipeline, policy=policy), []
    for row in rows:
        chosen = list(tasks(row))
        peers = {peer: np.array([peer_run(peer, task) for task in chosen]) for peer in PEERS}
        if peers_only:
            continue
        measure(method, chosen[0], chosen[0].budget)  # Compiles.
        for label, share in (("the same", 1), ("half", 2)):
            runs = np.array([[measure(method, t, t.budget // share, r) for r in range(repeats)] for t in chosen])
            shares = [show(100 * bootstrap(wins(runs[..., 0], theirs[:, 0])), 0) for theirs in peers.values()]
            times = f"{1e3 * runs[..., 1].mean():.2f} / {1e3 * peers['GPSampler'][:, 1].mean():.0f}"
            lines.append([row, len(chosen), label, *shares, times if share == 1 else ""])
    print_table("Wins in percent", ["Row", "Tasks", "Our budget", *PEERS, "ms a point, ours / GPSampler's"], lines)


if __name__ == "__main__":
    tyro.cli(main)
