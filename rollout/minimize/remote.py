"""Evaluates a search's batches on Ray workers."""

import math
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.problem import Problem
from ..cluster import MAX_WORKERS, Pool, check_workers
from .arguments import read_count, read_real
from .study import Study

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


class TimeIsUp(BaseException):
    """Not an `Exception`, so that nothing on its way takes it for a failure."""


class RemoteBatches:
    def __init__(self, study: Study, problem: Problem, pool: Pool, workers: Workers, deadline: float) -> None:
        self._study, self._pool, self._workers, self._deadline = study, pool, workers, deadline
        self._problem, self._vectorized = pool.share(problem), problem.vectorized
        self._call_seconds = math.inf  # in the last batch
        self._may_advise = not workers.batch_chosen

    def evaluate(self, on_answer: Callable[[], None]) -> None:
        """Evaluate what waits of the current batch."""
        study, pool, workers = self._study, self._pool, self._workers
        self._advise()
        rows = np.flatnonzero(study.waiting)
        parts, began = np.array_split(rows, min(self._task_count(len(rows)), len(rows))), time.monotonic()
        errors: list[Exception] = []

        def may_start(_: Ints) -> bool:
            return not errors and (time.monotonic() <= self._deadline or not study.evaluations)

        calls = ((self._problem, study.points[part]) for part in takewhile(may_start, parts))
        answers: Any = pool.as_completed(evaluate, calls, num_cpus=workers.cpus, num_gpus=workers.gpus)
        with closing(answers):
            for index, answer in answers:
                if isinstance(answer, Exception):
                    errors.append(answer)
                    study.salvage(answer, parts[index])
                else:
                    study.keep(parts[index], answer)
                    on_answer()
        self._call_seconds = (time.monotonic() - began) / math.ceil(len(rows) / pool.size)
        if errors:
            raise errors[0]
        if study.waiting.any():
            raise TimeIsUp

    def evaluate_aside(self, x: Floats) -> Floats:
        """Points that are no part of the search."""
        resources = {"num_cpus": self._workers.cpus, "num_gpus": self._workers.gpus}
        [(_, answer)] = self._pool.as_completed(evaluate, [(self._problem, x)], **resources)
        if isinstance(answer, Exception):
            raise answer
        return np.asarray(answer)

    def _task_count(self, points: int) -> int:
        """Quick calls share a task, which spreads its cost; not if each must be journaled or checked for time."""
        size = self._pool.size
        if self._vectorized:
            return size
        if self._study.journal or self._deadline < math.inf:
            return points
        return size * math.ceil(min(points / size * self._call_seconds / _TASK_SECONDS + 1e-9, points))

    def _advise(self) -> None:
        """Say once that workers stand idle. `batch` cannot follow `workers`, which must not change the result."""
        study, size, points = self._study, self._pool.size, len(self._study.points)
        if self._may_advise and points < min(size, study.budget - study.episode.evaluations):
            self._may_advise = False
            warnings.warn(
                f"{size - points} of {size} workers have no point to evaluate; pass batch={size} to keep them busy, "
                "or batch=1 to keep this search, which needs fewer evaluations but more rounds",
                RuntimeWarning,
                stacklevel=_CALLERS_LEVEL,
            )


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
