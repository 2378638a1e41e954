"""Evaluates a search's batches, here or on workers, and minds the clock, the callback and the progress bar."""

import copy
import math
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from tqdm import tqdm

from ...problems.arrays import Floats, Ints
from ...problems.problem import Problem
from ..cluster import MAX_WORKERS, Pool, check_workers, workers_pool
from .arguments import read_count, read_real
from .interrupts import HeldInterrupts
from .search import Search
from .verdict import Status

_GLANCE_SECONDS = 0.1  # between looks at the progress bar
_BAR_DELAY_SECONDS = 2.0
_TASK_SECONDS = 0.5
_CALLERS_LEVEL = 6  # frames from a warning to the line that called `minimize`


@dataclass(frozen=True)
class Workers:
    count: int | None
    address: str | None
    cpus: float
    gpus: float
    batch_chosen: bool


def read_workers(workers: int, address: str | None, cpus: float, gpus: float, batch: int | None) -> Workers | None:
    """None if this process is to evaluate."""
    count = read_count("workers", workers, -1, MAX_WORKERS)
    cpus, gpus = read_real("cpus_per_call", cpus, above=0), gpus and read_real("gpus_per_call", gpus, above=0)
    remote = Workers(None if count < 0 else count, address, cpus, gpus, batch is not None)
    check_workers(remote.count, address)
    return None if count in (0, 1) and address is None else remote


class _TimeIsUp(BaseException):
    pass


class Driver:
    def __init__(
        self, search: Search, problem: Problem, callback: Callable[[Any], Any] | None, deadline: float
    ) -> None:
        self._search, self._problem, self._callback, self._deadline = search, problem, callback, deadline
        self._stride = 1  # how many evaluations fit between two glances
        self._call_seconds = math.inf  # on a worker, in the last batch
        self._advised = False

    def run(self, workers: Workers | None, progress: bool | None) -> Status | None:
        """Returns what stopped the search, unless it ended by itself."""
        search = self._search
        if search.episode.done:
            return None
        with ExitStack() as stack:
            if workers:
                pool = stack.enter_context(workers_pool(workers.count, workers.address, cpus_per_worker=workers.cpus))
                step = partial(self._on_workers, pool, pool.share(self._problem), workers)
            else:
                step = partial(self._here, self._timed() if self._deadline < math.inf else self._problem)
            hidden, delay = (None, _BAR_DELAY_SECONDS) if progress is None else (not progress, 0)
            self._bar = stack.enter_context(
                tqdm(
                    total=search.budget,
                    initial=search.evaluations,
                    unit="eval",
                    disable=hidden,
                    delay=delay,
                    miniters=1,
                )
            )
            self._glanced, self._glanced_at = search.evaluations, -math.inf
            try:
                with HeldInterrupts() as interrupts:
                    while not search.episode.done:
                        interrupts.release()
                        step()
                        if search.move_on() and self._callback and _asks_to_stop(self._callback, search.result()):
                            return None if search.episode.done else Status.CALLBACK
            except _TimeIsUp:
                return Status.TIME
            finally:
                self._glance(last=True)
        return None

    def _timed(self) -> Problem:
        """The problem, with an objective that refuses to start late. Its first call always starts."""
        problem, fun, clock, limit = copy.copy(self._problem), self._problem.fun, time.monotonic, math.inf

        def punctual(*arguments: Any) -> Any:
            nonlocal limit
            if clock() > limit:
                raise _TimeIsUp
            limit = self._deadline
            return fun(*arguments)

        problem.fun = punctual
        return problem

    def _here(self, problem: Problem) -> None:
        search = self._search
        unwatched = not (search.journal or self._callback)
        if unwatched and search.episode.evaluations and self._stride >= len(search.points) and search.waiting.all():
            search.hurry(problem, self._stride)
            return self._glance()
        rows = np.flatnonzero(search.waiting)
        if not problem.vectorized:
            rows = rows[: 1 if search.journal else self._stride]
        search.evaluate(problem, rows)
        self._glance()

    def _task_count(self, pool: Pool, points: int) -> int:
        """Quick calls share a task, which spreads its cost; not if each must be journaled or checked for time."""
        if self._problem.vectorized:
            return pool.size
        if self._search.journal or self._deadline < math.inf:
            return points
        return pool.size * math.ceil(min(points / pool.size * self._call_seconds / _TASK_SECONDS + 1e-9, points))

    def _advise(self, size: int) -> None:
        """Say once that workers stand idle. `batch` cannot follow `workers`, which must not change the result."""
        search, points = self._search, len(self._search.points)
        if not self._advised and points < min(size, search.budget - search.episode.evaluations):
            self._advised = True
            warnings.warn(
                f"{size - points} of {size} workers have no point to evaluate; pass batch={size} to keep them busy, "
                "or batch=1 to keep this search, which spends the fewest evaluations",
                RuntimeWarning,
                stacklevel=_CALLERS_LEVEL,
            )

    def _on_workers(self, pool: Pool, problem: Any, workers: Workers) -> None:
        search = self._search
        if not workers.batch_chosen:
            self._advise(pool.size)
        rows = np.flatnonzero(search.waiting)
        parts, began = np.array_split(rows, min(self._task_count(pool, len(rows)), len(rows))), time.monotonic()
        errors: list[Exception] = []

        def may_start(_: Ints) -> bool:
            return not errors and (time.monotonic() <= self._deadline or not search.evaluations)

        calls = ((problem, search.points[part]) for part in takewhile(may_start, parts))
        answers: Any = pool.as_completed(evaluate, calls, num_cpus=workers.cpus, num_gpus=workers.gpus)
        with closing(answers):
            for index, answer in answers:
                if isinstance(answer, Exception):
                    errors.append(answer)
                    search.salvage(answer, parts[index])
                else:
                    search.keep(parts[index], answer)
                    self._glance()
        self._call_seconds = (time.monotonic() - began) / math.ceil(len(rows) / pool.size)
        if errors:
            raise errors[0]
        if search.waiting.any():
            raise _TimeIsUp

    def _glance(self, last: bool = False) -> None:
        """Update the bar now and then, and learn how many evaluations that is."""
        now = time.monotonic()
        if now - self._glanced_at < _GLANCE_SECONDS and not last:
            self._stride = min(2 * self._stride, self._search.budget)
            return
        evaluations = self._search.evaluations
        self._stride = max(int((evaluations - self._glanced) * _GLANCE_SECONDS / max(now - self._glanced_at, 1e-9)), 1)
        if not self._bar.disable:
            self._bar.set_postfix_str(f"best {self._search.result().fun:.6g}", refresh=False)
            self._bar.update(evaluations - self._glanced)
        self._glanced, self._glanced_at = evaluations, now


def evaluate(problem: Problem, points: Floats) -> Floats | Exception:
    """A worker's task. An error that is raised cancels the calls in flight; one that is returned lets them finish."""
    from ray import cloudpickle

    try:
        return problem.evaluate(points)
    except Exception as error:
        with suppress(Exception):  # Not every exception survives the journey.
            returned: Exception = cloudpickle.loads(cloudpickle.dumps(error))
            returned.add_note(f"On the worker:\n{traceback.format_exc()}")
            return returned
        raise


def _asks_to_stop(callback: Callable[[Any], Any], result: Any) -> bool:
    try:
        answer = callback(result)
    except StopIteration:
        return True
    return isinstance(answer, bool | np.bool_) and bool(answer)
