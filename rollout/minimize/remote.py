"""Evaluates a search's points on Ray workers: batch by batch, or whenever one of them is free."""

import math
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.problem import Problem
from ..cluster import MAX_WORKERS, Pool, check_workers
from .arguments import read_count, read_real
from .study import Study

_TASK_SECONDS = 0.5


@dataclass(frozen=True)
class Workers:
    count: int | None
    address: str | None
    cpus: float
    gpus: float
    in_batches: bool


def read_workers(workers: int, address: str | None, cpus: float, gpus: float, in_batches: bool) -> Workers | None:
    """None if this process is to evaluate."""
    size = read_count("workers", workers, -1, MAX_WORKERS)
    cpus, gpus = read_real("cpus_per_call", cpus, above=0), gpus and read_real("gpus_per_call", gpus, above=0)
    remote = Workers(None if size < 0 else size, address, cpus, gpus, in_batches)
    check_workers(remote.count, address)
    return None if size in (0, 1) and address is None else remote


class TimeIsUp(BaseException):
    """Not an `Exception`, so that nothing on its way takes it for a failure."""


class RemoteCalls:
    def __init__(self, study: Study, problem: Problem, pool: Pool, workers: Workers, deadline: float) -> None:
        self._study, self._pool, self._workers, self._deadline = study, pool, workers, deadline
        self._problem, self._vectorized = pool.share(problem), problem.vectorized
        self._call_seconds = math.inf  # in the last batch
        self._errors: list[Exception] = []

    def evaluate_batch(self, on_answer: Callable[[], None]) -> None:
        """Evaluate what waits of the current batch."""
        (ids, points), began = self._study.pending(), time.monotonic()
        parts = np.array_split(np.arange(len(ids)), min(self._task_count(len(ids)), len(ids)))
        calls = ((self._problem, points[part]) for part in takewhile(lambda _: self._may_start(), parts))
        with closing(self._answers(calls)) as answers:
            for index, answer in answers:
                self._record(ids[parts[index]], points[parts[index]], answer)
                on_answer()
        self._call_seconds = (time.monotonic() - began) / math.ceil(len(ids) / self._pool.size)
        if self._errors:
            raise self._errors[0]
        if self._study.waiting.any():
            raise TimeIsUp

    def keep_busy(self, goes_on: Callable[[], bool]) -> None:
        """Give each worker a new point as soon as it returns one, for as long as `goes_on` says so after each."""
        study, wanted, numbers = self._study, True, count()
        flying: dict[int, tuple[Ints, Floats]] = {}
        unfinished = deque(zip(*study.pending(out_only=True), strict=True))  # by the run that wrote the journal

        def next_call() -> tuple[Any, Floats]:
            if not (wanted and self._may_start() and len(flying) < self._pool.size) or study.episode.done:
                raise StopIteration
            ids, points = map(np.array, zip(unfinished.popleft(), strict=True)) if unfinished else study.take(1)
            if not len(ids):
                raise StopIteration
            flying[next(numbers)] = ids, points
            return self._problem, points

        with closing(self._answers(_Calls(next_call))) as answers:
            for index, answer in answers:
                self._record(*flying.pop(index), answer)
                study.move_on()
                wanted = goes_on()
        if self._errors:
            raise self._errors[0]
        if wanted and not study.episode.done:
            raise TimeIsUp

    def evaluate_aside(self, x: Floats) -> Floats:
        """Points that are no part of the search."""
        [(_, answer)] = self._answers(iter([(self._problem, x)]))
        if isinstance(answer, Exception):
            raise answer
        return np.asarray(answer[0])

    def _answers(self, calls: Iterator[tuple[Any, Floats]]) -> Any:
        return self._pool.as_completed(measure, calls, num_cpus=self._workers.cpus, num_gpus=self._workers.gpus)

    def _may_start(self) -> bool:
        return not self._errors and (time.monotonic() <= self._deadline or not self._study.evaluations)

    def _record(self, ids: Ints, points: Floats, answer: tuple[Floats, Floats | None] | Exception) -> None:
        if isinstance(answer, Exception):
            self._errors.append(answer)
            self._study.salvage(answer, ids, points)
        else:
            self._study.keep(ids, points, *answer)

    def _task_count(self, points: int) -> int:
        """Quick calls share a task, which spreads its cost; not if each must be journaled or checked for time."""
        size = self._pool.size
        if self._vectorized:
            return size
        if self._study.journal or self._deadline < math.inf:
            return points
        return size * math.ceil(min(points / size * self._call_seconds / _TASK_SECONDS + 1e-9, points))


class _Calls(Iterator[tuple[Any, Floats]]):
    """Unlike a generator, it can have more to give after it has had nothing."""

    def __init__(self, next_call: Callable[[], tuple[Any, Floats]]) -> None:
        self._next_call = next_call

    def __next__(self) -> tuple[Any, Floats]:
        return self._next_call()


def measure(problem: Problem, points: Floats) -> tuple[Floats, Floats | None] | Exception:
    """A worker's task. An error that is raised cancels the calls in flight; one that is returned lets them finish."""
    from ray import cloudpickle

    try:
        return problem.measure(points)
    except Exception as error:
        with suppress(Exception):  # Not every exception survives the journey.
            returned: Exception = cloudpickle.loads(cloudpickle.dumps(error))
            returned.add_note(f"On the worker:\n{traceback.format_exc()}")
            return returned
        raise
