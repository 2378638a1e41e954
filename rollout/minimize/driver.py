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
from .search import Search

_GLANCE_SECONDS = 0.1  # between looks at the progress bar
_BAR_DELAY_SECONDS = 2.0


class OtherObjective(InputError):
    """The journal's results are not this function's."""


class Driver:
    def __init__(
        self, search: Search, problem: Problem, callback: Callable[[Any], Any] | None, deadline: float
    ) -> None:
        self._search, self._problem, self._callback, self._deadline = search, problem, callback, deadline
        self._stride = 1  # how many evaluations fit between two glances

    def run(self, workers: Workers | None, progress: bool | None) -> Status | None:
        """Returns what stopped the search, unless it ended by itself."""
        search = self._search
        witness = search.journal.witness() if search.journal else None
        if search.episode.done and not witness:
            return None
        with ExitStack() as stack:
            if workers:
                pool = stack.enter_context(workers_pool(workers.count, workers.address, cpus_per_worker=workers.cpus))
                remote = RemoteBatches(search, self._problem, pool, workers, self._deadline)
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
        search = self._search
        unwatched = not (search.journal or self._callback)
        if unwatched and search.episode.evaluations and self._stride >= len(search.points) and search.waiting.all():
            search.run_batches(problem, self._stride)
            return self._glance()
        rows = np.flatnonzero(search.waiting)
        if not problem.vectorized:
            rows = rows[: 1 if search.journal else self._stride]
        search.evaluate(problem, rows)
        self._glance()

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


def _asks_to_stop(callback: Callable[[Any], Any], result: Any) -> bool:
    try:
        answer = callback(result)
    except StopIteration:
        return True
    return isinstance(answer, bool | np.bool_) and bool(answer)
