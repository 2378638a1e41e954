"""Start-up, and the efficiency and memory of Ray's workers."""

import math
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import optloom
import psutil
from tables import checked_run

from .timing import DIMS, ROUNDS, Rows, Settings, against_limit, against_peer, timed

SLOW_SECONDS = 0.05
FIRST_EVALUATION = """
import os, optloom
optloom.minimize(lambda x: os._exit(0) if next(calls, None) is None else float(x @ x), [(-5, 4)] * 5, budget=1000)
"""


def ray(settings: Settings) -> Rows:
    def seconds(count: int, workers: int) -> float:
        problems = optloom.suite("generated", count=count, dims=DIMS, seed=1)
        return timed(partial(checked_run, problems, policy=settings.policy, workers=workers))[0]

    probe = settings.scaled(256)
    seconds(probe, 0)
    count = math.ceil(probe * 66 * settings.scale / seconds(probe, 0))  # a tenth over the minute that it aims at
    alone, first = seconds(count, 0), seconds(probe, 2)
    yield against_peer(f"Ray on two cores, {count} problems", "in-process", alone, seconds(count, 2), "s", 1.8)
    yield against_limit("Starting Ray and its two workers", first - seconds(probe, 2), "s")


def memory(settings: Settings) -> Rows:
    checked_run(optloom.suite("generated", count=settings.scaled(128)), policy=settings.policy, workers=2)
    children = psutil.Process().children(recursive=True)
    sizes = [child.memory_info().rss for child in children if child.name().startswith("ray::")]
    yield against_limit("Resident memory of the largest worker", max(sizes) / 1e6, "MB", 300)


def slow_objective(x: Any) -> float:
    ends = time.thread_time() + SLOW_SECONDS
    while time.thread_time() < ends:  # Busy, so that two workers need two cores.
        pass
    return float(x @ x)


def workers(settings: Settings) -> Rows:
    def seconds(count: int, budget: int) -> float:
        options = {"budget": budget, "batch": 8, "workers": count, "policy": settings.policy, "seed": 1}
        return timed(partial(optloom.minimize, slow_objective, [(-5, 4)] * 5, **options))[0]

    times = [[seconds(count, budget) for budget in (24, settings.scaled(320))][-1] for count in (1, 2)]
    yield against_peer("Two warm workers on a 50 ms objective, batch 8", "one worker", *times, "s", 1.8)


def start_up(settings: Settings) -> Rows:
    def seconds(*command: str, **variables: str) -> float:
        return timed(partial(subprocess.run, command, env=os.environ | variables, capture_output=True, check=True))[0]

    def minimize_until(evaluation: int, **variables: str) -> float:
        return seconds(sys.executable, "-c", f"calls = iter(range({evaluation - 1})){FIRST_EVALUATION}", **variables)

    help_seconds = min(seconds(str(Path(sys.executable).with_name("optloom")), "--help") for _ in range(ROUNDS))
    yield against_limit("`optloom --help`", help_seconds, "s", 0.5)
    with tempfile.TemporaryDirectory() as cache:
        first = minimize_until(1000, OPTLOOM_CACHE=cache)
        yield against_limit("The first `minimize` ever, 1,000 evaluations", first, "s", 60)
        for evaluation, limit in ((1, 3), (1000, None)):
            warm = min(minimize_until(evaluation, OPTLOOM_CACHE=cache) for _ in range(ROUNDS))
            yield against_limit(f"A warm `minimize` in a new process, to evaluation {evaluation:,}", warm, "s", limit)
