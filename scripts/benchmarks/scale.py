"""How a rollout scales: time and driver memory for ten times the episodes, and the driver's ceiling."""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import optloom
import tyro

# Workers do next to nothing, so that the driver's share is as large as it can be.
SHORT = {"dims": [2], "budget": 20, "pipeline": "random"}
REPEATS = 10


@dataclass(frozen=True)
class Options:
    episodes: int = 10_000
    """The smaller run; the larger has ten times as many."""
    defaults: tuple[int, ...] = (64, 2_000)
    """Runs of default episodes, for the cores that the driver could keep busy."""
    workers: int | None = None
    policy: str = "default"


class Cost(NamedTuple):
    seconds: float
    driver_seconds: float
    driver_megabytes: float
    episode_seconds: float


def measure(warm_up: int, **settings: Any) -> Cost:
    """One run into a folder, after a small one has started Ray and loaded the kernels."""
    optloom.run("generated", **settings | {"count": warm_up, "repeats": 1})
    with tempfile.TemporaryDirectory() as folder:
        start, driver_start = time.perf_counter(), time.process_time()
        results = optloom.run("generated", out=folder, **settings)
        seconds, driver_seconds = time.perf_counter() - start, time.process_time() - driver_start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        if not results.ok.all():
            raise RuntimeError(results.summary())
        return Cost(seconds, driver_seconds, peak, float(results.seconds.mean()))


def cores_fed(cost: Cost, episodes: int) -> float:
    """The driver's time is that of all its threads, from reading the arguments to the last chart."""
    return cost.episode_seconds * episodes / cost.driver_seconds


def in_a_fresh_driver(warm_up: int, **settings: Any) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as driver:
        return driver.submit(measure, warm_up, **settings).result()


def main(options: Options) -> None:
    print(f"{'episodes':>9} {'seconds':>8} {'driver MB':>10}")
    costs = []
    for episodes in (options.episodes, 10 * options.episodes):
        costs.append(
            in_a_fresh_driver(50, count=episodes // REPEATS, repeats=REPEATS, workers=options.workers, **SHORT)
        )
        print(f"{episodes:>9,} {costs[-1].seconds:>8.1f} {costs[-1].driver_megabytes:>10.0f}", flush=True)
    small, large = costs
    print(
        f"{'ratio':>9} {large.seconds / small.seconds:>8.2f} {large.driver_megabytes / small.driver_megabytes:>10.2f}"
    )
    print()

    for count in options.defaults:
        cost = measure(8, count=count, policy=options.policy, workers=options.workers)
        print(
            f"Of {count:,} default episodes, each takes {1000 * cost.episode_seconds:.1f} ms, and "
            f"{1000 * cost.driver_seconds / count:.2f} ms of the driver's: {cores_fed(cost, count):,.0f} cores"
        )


if __name__ == "__main__":
    main(tyro.cli(Options))
