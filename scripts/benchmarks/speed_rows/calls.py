"""The public functions and commands, each in a process of its own: its first call and its second.

`python -m speed_rows.calls NAME` makes one such pair, in the current folder. Only light modules are imported up here.
"""

import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import optloom

from .timing import Rows, Settings, figure, timed

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
EVALUATIONS = 20_000
STEPS = 3


def ripples(x: Any) -> Any:
    """Cheap, and never finished: there is always another basin."""
    import numpy as np

    return ((x - 1) ** 2 - 3 * np.cos(5 * x)).sum(axis=-1)


def minimize(dim: int) -> None:
    optloom.minimize(ripples, [(-5, 4)] * dim, budget=EVALUATIONS, seed=1)


def ask_and_tell(dim: int) -> None:
    optimizer = optloom.Optimizer([(-5, 4)] * dim, budget=EVALUATIONS, seed=1)
    while not optimizer.done:
        x = optimizer.ask()
        optimizer.tell(x, ripples(x))


def ela(points: int, dim: int) -> None:
    import numpy as np

    x = np.random.default_rng(1).uniform(-5, 4, (points, dim))
    optloom.features.ela(x, ripples(x))


def run(problems: str | Callable[[], Any], **options: Any) -> None:
    results = optloom.run(problems() if callable(problems) else problems, **{"workers": 0} | options)
    if not results.ok.all():
        raise SystemExit(results.summary())


def rule_sets(rules: int) -> list[Any]:
    from optloom.problems.packets import generated_rules

    return [generated_rules("access", rules, 1)]


def command(line: str) -> None:
    """NEW in the line stands for a path that does not exist yet."""
    from optloom.rollout.cli import main

    if status := main(shlex.split(line.replace("NEW", uuid4().hex))):
        raise SystemExit(status)


def make_runs() -> None:
    for name in ("cma", "de"):
        run("generated", count=100, dims=[5], repeats=5, pipeline=name, budget=1000, out=name)


COMMANDS = (
    "operators",
    "problems",
    "rollout --count 8 --workers 0 --out NEW",
    "compare cma de --out NEW.html",
    "export cma --out NEW",
    "evaluate --horizon 100",
    "train --effort 0.002 --workers 0 --out NEW",
    f"train controller --generations {STEPS} --population 16 --validation-count 8 --workers 0 --out NEW",
    f"train agent --env CartPole-v1 --generations {STEPS} --workers 0 --out NEW",
    f"train routes --steps {STEPS} --workers 0 --out NEW",
    "train trees --problems generated --budget 2 --workers 0 --out NEW",
)
# A call, and the evaluations, episodes or constructions that its time is divided by.
CALLS: dict[str, tuple[Callable[[], Any], int]] = {
    **{
        f"{name}, {EVALUATIONS:,} evaluations, D = {dim:,}": (partial(search, dim), EVALUATIONS)
        for name, search in (("`minimize`", minimize), ("Ask and tell", ask_and_tell))
        for dim in (2, 20, 100, 1000)
    },
    **{
        f"`ela`, {points:,} points, D = {dim}": (partial(ela, points, dim), 1)
        for points, dim in ((100, 2), (10_000, 10), (10_000, 50))
    },
    "`run`, 1 default episode": (partial(run, "generated", count=1), 1),
    "`run`, 100 default episodes": (partial(run, "generated", count=100), 100),
    "`run` on Ray, 10,000 episodes of `cma`, 200 evaluations, D = 2": (
        partial(run, "generated", count=1000, repeats=10, dims=[2], pipeline="cma", budget=200, workers=None),
        10_000,
    ),
    **{
        f"`run`, one `{kind}` problem of 100 tasks, 256 constructions": (
            partial(run, kind, count=1, dims=[100], budget=256),
            256,
        )
        for kind in ("tsp", "cvrp", "time-windows")
    },
    "`run`, `hicuts` on 1,000 rules": (partial(run, partial(rule_sets, 1000), pipeline="hicuts"), 1),
    "`run`, 50 learned trees for 1,000 rules": (partial(run, partial(rule_sets, 1000), budget=50), 50),
    **{f"`optloom {line.split(' --workers')[0].split(' --out')[0]}`": (partial(command, line), 1) for line in COMMANDS},
}


def in_a_new_process(name: str, folder: str) -> tuple[dict[str, float], bool]:
    """Its figures, and whether it had to compile."""
    paths = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    variables = os.environ | ONE_THREAD | {"PYTHONPATH": paths}
    started = time.time()
    # Through a shell that stays: a direct child would inherit this process's peak memory.
    line = f"{shlex.join([sys.executable, '-m', __name__, name])} || exit"
    done = subprocess.run(line, shell=True, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{name} failed:\n{done.stderr}")
    figures = json.loads(done.stdout.splitlines()[-1])
    return figures | {"cold": figures["first_ended"] - started}, "compiling kernels" in done.stderr


def calls(settings: Settings) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        with chdir(folder):
            make_runs()
        for name, (_, count) in CALLS.items():
            figures, compiled = in_a_new_process(name, folder)
            if compiled:
                figures, _ = in_a_new_process(name, folder)
            each = figures["warm"] / count
            shown = "" if count == 1 else figure(1e3 * each, "ms") if each >= 1e-3 else figure(1e6 * each, "µs")
            yield [
                name,
                figure(figures["cold"], "s"),
                figure(figures["warm"], "s"),
                shown,
                figure(figures["peak"], "MB"),
            ]


def _call_twice(name: str) -> dict[str, float]:
    with redirect_stdout(sys.stderr):
        CALLS[name][0]()
        first_ended, (warm, _) = time.time(), timed(CALLS[name][0])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return {"first_ended": first_ended, "warm": warm, "peak": peak}


if __name__ == "__main__":
    print(json.dumps(_call_twice(sys.argv[1])))
