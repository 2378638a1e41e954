"""Takes a search from batch to batch, and minds the clock, the callback and the progress bar."""

import copy
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from ...problems.errors import InputError
from ...problems.problem import Problem
from ...problems.recheck import changed
from ..cluster import workers_pool
from .interrupts import HeldInterrupts
from .remote import RemoteBatches, TimeIsUp, Workers
from .result import Status
from .study import Study

_GLANCE_SECONDS = 0.1  # between looks at the progress bar
_BAR_DELAY_SECONDS = 2.0


class OtherObjective(InputError):
    """The journal's results are not this function's."""


class Evaluator:
    def __init__(self, study: Study, problem: Problem, callback: Callable[[Any], Any] | None, deadline: float) -> None:
        self._study, self._problem, self._callback, self._deadline = study, problem, callback, deadline
        self._stride = 1  # how many evaluations fit between two glances

    def run(self, workers: Workers | None, progress: bool | None) -> Status | None:
        """Returns what stopped the search, unless it ended by itself."""
        study = self._study
        witness = study.journal.witness() if study.journal else None
        if study.episode.done and not witness:
            return None
        with ExitStack() as stack:
            if workers:
                pool = stack.enter_context(workers_pool(workers.count, workers.address, cpus_per_worker=workers.cpus))
                remote = RemoteBatches(study, self._problem, pool, workers, self._deadline)
                step, evaluate = partial(remote.evaluate, self._glance), remote.evaluate_aside
            else:
                step = partial(self._here, self._timed() if self._deadline < math.inf else self._problem)
                evaluate = self._problem.evaluate
            if witness and (change := changed(evaluate, witness.x, witness.values, self._problem.noisy)):
                raise OtherObjective(
                    f"the journal is of another objective: {change}. Use a new file; if that is noise, say noisy=True"
                )
            hidden, delay = (None, _BAR_DELAY_SECONDS) if progress is None else (not progress, 0)
            self._bar = stack.enter_context(
                tqdm(
                    total=study.budget,
                    initial=study.evaluations,
                    unit="eval",
                    disable=hidden,
                    delay=delay,
                    miniters=1,
                )
            )
            self._glanced, self._glanced_at = study.evaluations, -math.inf
            try:
                with HeldInterrupts() as interrupts:
                    while not study.episode.done:
                        interrupts.release()
                        step()
                        if study.move_on() and self._callback and _asks_to_stop(self._callback, study.result()):
                            return None if study.episode.done else Status.CALLBACK
            except TimeIsUp:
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
                raise TimeIsUp
            limit = self._deadline
            return fun(*arguments)

        problem.fun = punctual
        return problem

    def _here(self, problem: Problem) -> None:
        study = self._study
        unwatched = not (study.journal or self._callback)
        if unwatched and study.episode.evaluations and self._stride >= len(study.points) and study.waiting.all():
            study.run_batches(problem, self._stride)
            return self._glance()
        rows = np.flatnonzero(study.waiting)
        if not problem.vectorized:
            rows = rows[: 1 if study.journal else self._stride]
        study.evaluate(problem, rows)
        self._glance()

    def _glance(self, last: bool = False) -> None:
        """Update the bar now and then, and learn how many evaluations that is."""
        now = time.monotonic()
        if now - self._glanced_at < _GLANCE_SECONDS and not last:
            self._stride = min(2 * self._stride, self._study.budget)
            return
        evaluations = self._study.evaluations
        self._stride = max(int((evaluations - self._glanced) * _GLANCE_SECONDS / max(now - self._glanced_at, 1e-9)), 1)
        if not self._bar.disable:
            self._bar.set_postfix_str(f"best {self._study.result().fun:.6g}", refresh=False)
            self._bar.update(evaluations - self._glanced)
        self._glanced, self._glanced_at = evaluations, now


def _asks_to_stop(callback: Callable[[Any], Any], result: Any) -> bool:
    try:
        answer = callback(result)
    except StopIteration:
        return True
    return isinstance(answer, bool | np.bool_) and bool(answer)
