"""Whether a function or a command grows faster than its job."""

import io
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optloom

from .calls import command, ela, ripples
from .timing import Rows, Settings, figure

Work = Callable[[], Any]
BOX = [(-5, 4)] * 5
NAMED = {"rate": optloom.Real(1e-5, 1, log=True), "depth": optloom.Integer(1, 12), "loss": optloom.Choice("l1", "l2")}


def fit(points: int) -> Work:
    t = np.linspace(0, 5, points)
    y = 2 * np.exp(-t) * np.cos(3 * t) + 0.01 * np.sin(50 * t)

    def residuals(x: Any) -> Any:
        return x[0] * np.exp(-x[1] * t) * np.cos(x[2] * t + x[3]) + x[4] - y

    return partial(optloom.least_squares, residuals, BOX, budget=2000, seed=1)


def history(budget: int) -> Work:
    result = optloom.minimize(ripples, BOX, budget=budget, pipeline="cma", vectorized=True, seed=1)
    return lambda: result.history


def ask_many(count: int) -> Work:
    def work() -> None:
        optimizer = optloom.Optimizer(BOX, budget=20 * count, seed=1)
        while len(x := optimizer.ask(count)):
            optimizer.tell(x, ripples(x))

    return work


def optuna_study(trials: int) -> Work:
    import optuna

    def objective(trial: Any) -> Any:
        return ripples(np.array([trial.suggest_float(f"x{i}", *ends) for i, ends in enumerate(BOX)]))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return partial(optuna.create_study(sampler=optloom.OptunaSampler(trials, seed=1)).optimize, objective, trials)


def named(budget: int) -> Work:
    def cost(point: dict[str, Any]) -> Any:
        return ripples(np.array([np.log10(point["rate"]), point["depth"]])) + (point["loss"] == "l1")

    return partial(optloom.minimize, cost, NAMED, budget=budget, seed=1)


def open_bounds(budget: int) -> Work:
    return partial(optloom.minimize, lambda x: ripples(x - 300), [(None, None)] * 5, x0=[1] * 5, budget=budget, seed=1)


def batches(size: int) -> Work:
    return partial(optloom.minimize, ripples, BOX, vectorized=True, batch=size, budget=3 * size, seed=1)


def integers(count: int) -> Work:
    return partial(optloom.minimize, sum, [(1, count)], integrality=True, log_scale=True, budget=2 * count, seed=1)


def on_a_run(line: str, repeats: int) -> Work:
    folder = f"run-{repeats}"  # A second call finds it finished.
    optloom.run("bbob", count=24, dims=[5], repeats=repeats, pipeline="portfolio", budget=300, workers=0, out=folder)
    return partial(command, line.format(folder))


def route(stops: int) -> Work:
    rows = np.random.default_rng(1).integers(1, [1000, 1000, 20], (stops + 1, 3))
    rows[0, 2] = 0
    Path("stops.csv").write_text(
        "name,x,y,demand\n" + "".join(f"s{i},{x},{y},{q}\n" for i, (x, y, q) in enumerate(rows))
    )
    return partial(command, "route stops.csv --capacity 100 --out NEW")


# What makes the work of a size, what the size counts, and the usual one.
CASES: dict[str, tuple[Callable[[int], Work], str, int]] = {
    "`least_squares`, 2,000 evaluations": (fit, "residuals", 200),
    "`result.history`": (history, "evaluations", 10_000),
    "20 rounds of `ask(n)`": (ask_many, "points", 16),
    "`OptunaSampler`": (optuna_study, "trials", 100),
    "Named variables": (named, "evaluations", 1000),
    "Open bounds": (open_bounds, "evaluations", 10_000),
    "Three batches": (batches, "points", 10_000),
    "Every integer on a log scale": (integers, "integers", 800),
    "`ela` of 100 points": (lambda dim: partial(ela, 100, dim), "variables", 300),
    "`optloom explain`, 24 problems": (partial(on_a_run, "explain {}"), "repeats", 3),
    "`optloom export --format coco`": (partial(on_a_run, "export {} --format coco --out NEW"), "repeats", 3),
    "`optloom route`": (route, "stops", 100),
}


def _seconds(work: Work) -> float:
    started = time.process_time()
    with redirect_stdout(io.StringIO()):
        work()
    return time.process_time() - started


def growth(settings: Settings) -> Rows:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, (make, counted, size) in CASES.items():
            _, usual, large = (_seconds(make(factor * size)) for factor in (1, 1, 10))  # The first loads kernels.
            yield [name, f"{size:,} {counted}", figure(usual, "s"), figure(large, "s"), f"{large / usual:.1f}x"]
