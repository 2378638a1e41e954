"""Start-up, and the efficiency and memory of Ray's driver and workers."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import median
from typing import Any

import optloom
import psutil
import scale
from optloom.jit.parallel import PROCESSES
from tables import checked_run

from .timing import DIMS, Rows, Settings, against_peer, figure, timed

SLOW_SECONDS = 0.05
IMPORTS = "import numba, scipy.optimize"
SEARCH = "import optloom; optloom.minimize(lambda x: float(x @ x), [(-5, 4)] * 5, budget=1000, seed=1, policy={!r})"
STARTS = 7


def ray(settings: Settings) -> Rows:
    def seconds(count: int, workers: int) -> float:
        problems = optloom.suite("generated", count=count, dims=DIMS, seed=1)
        return timed(partial(checked_run, problems, policy=settings.policy, workers=workers))[0]

    count = settings.scaled(500)
    alone, together = ([seconds(some, workers) for some in (count // 10 + 1, count)][-1] for workers in (0, 2))
    yield against_peer(f"Ray on two cores, {count} generated problems", "one core", [alone], [together], "s")


def driver(settings: Settings) -> Rows:
    for count in map(settings.scaled, scale.Options.defaults):
        cost = scale.measure(8, count=count, policy=settings.policy, workers=2)
        yield [
            f"The driver's time for each of {count:,} default episodes",
            f"the episode: {figure(1e3 * cost.episode_seconds, 'ms')}",
            figure(1e3 * cost.driver_seconds / count, "ms"),
            f"feeds {scale.cores_fed(cost, count):,.0f} cores",
        ]


def memory(settings: Settings) -> Rows:
    checked_run(optloom.suite("generated", count=settings.scaled(128)), policy=settings.policy, workers=2)
    children = psutil.Process().children(recursive=True)
    sizes = [child.memory_info().rss for child in children if child.name().startswith("ray::")]
    yield ["Resident memory of the largest worker", "", figure(max(sizes) / 1e6, "MB"), ""]


def slow_objective(x: Any) -> float:
    ends = time.thread_time() + SLOW_SECONDS
    while time.thread_time() < ends:  # Busy, so that two workers need two cores.
        pass
    return float(x @ x)


def workers(settings: Settings) -> Rows:
    def seconds(count: int, budget: int) -> float:
        options = {"budget": budget, "batch": 8, "workers": count, "policy": settings.policy, "seed": 1}
        return timed(partial(optloom.minimize, slow_objective, [(-5, 4)] * 5, **options))[0]

    one, two = ([seconds(count, budget) for budget in (24, settings.scaled(320))][-1] for count in (1, 2))
    yield against_peer("Two warm workers on a 50 ms objective, batch 8", "one worker", [one], [two], "s")


def start_up(settings: Settings) -> Rows:
    """Whole processes, with bytecode as an installed package has it."""
    variables = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONDONTWRITEBYTECODE", PROCESSES)
    }
    with tempfile.TemporaryDirectory() as cache:

        def seconds(program: str) -> float:
            command, environment = [sys.executable, "-P", "-c", program], variables | {"OPTLOOM_CACHE": cache}
            return timed(partial(subprocess.run, command, env=environment, capture_output=True, check=True))[0]

        seconds("import optloom; optloom.minimize, optloom.Pipeline.parse('cma')")
        first = seconds(search := SEARCH.format(settings.policy))
        imports, later = map(median, zip(*[(seconds(IMPORTS), seconds(search)) for _ in range(STARTS)], strict=True))
    for work, ours in (("The first `minimize` ever", first), ("A later one, in a new process", later)):
        ratio = figure(ours / imports, "times as long")
        yield [f"{work}, 1,000 evaluations", f"`{IMPORTS}`: {figure(imports, 's')}", figure(ours, "s"), ratio]
