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
from .remote import RemoteCalls, TimeIsUp, Workers
from .result import Status
from .study import Study

_GLANCE_SECONDS = 0.1  # between looks at the progress bar
_LEAP = 16  # The stride grows by this factor while the next look is at least that far away.
_BAR_DELAY_SECONDS = 2.0
_SEARCH_SHARE = 0.8  # of a time limit


class OtherObjective(InputError):
    """The journal's results are not this function's."""


class Evaluator:
    def __init__(self, study: Study, problem: Problem, callback: Callable[[Any], Any] | None, deadline: float) -> None:
        self._study, self._problem, self._callback, self._deadline = study, problem, callback, deadline
        self._stride = 1  # how many evaluations fit between two glances
        self._stopped = self._wound_up = False

    def run(self, workers: Workers | None, progress: bool | None) -> Status | None:
        """Returns what stopped the search, unless it ended by itself."""
        study = self._study
        witness = study.journal.witness() if study.journal else None
        if study.episode.done and not witness:
            return None
        asynchronous = workers is not None and (study.dispatcher is not None or not workers.in_batches)
        with ExitStack() as stack:
            if workers:
                pool = stack.enter_context(workers_pool(workers.count, workers.address, cpus_per_worker=workers.cpus))
                remote = RemoteCalls(study, self._problem, pool, workers, self._deadline)
                step, evaluate = partial(remote.evaluate_batch, self._glance), remote.evaluate_aside
                if asynchronous:
                    step = partial(remote.keep_busy, self._goes_on)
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
            self._began = time.monotonic(), study.evaluations
            try:
                with HeldInterrupts() as self._interrupts:
                    while not (study.episode.done or self._stopped):
                        self._interrupts.release()
                        step()
                        if study.move_on() and not asynchronous:
                            self._call_back()
                if not study.episode.done:
                    return Status.CALLBACK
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
        if study.dispatcher:
            ids, points = study.pending() if study.dispatcher.out else study.take(1)
        elif (
            not (study.journal or self._callback)
            and self._stride >= len(study.points)
            and study.episode.evaluations
            and study.waiting.all()
        ):
            return self._run_batches(problem)
        else:
            ids, points = study.pending()
        if not problem.vectorized:
            count = 1 if study.journal else self._stride
            ids, points = ids[:count], points[:count]
        try:
            values, residuals = problem.measure(points)
        except BaseException as error:
            study.salvage(error, ids, points)
            raise
        study.keep(ids, points, values, residuals)
        self._glance()

    def _run_batches(self, problem: Problem) -> None:
        """Evaluate whole batches without keeping account of each."""
        study = self._study
        try:
            study.episode.run(problem, self._stride)
        except BaseException as error:
            study.open_batch()
            study.salvage(error, *study.pending())
            raise
        study.open_batch()
        self._glance()

    def _call_back(self) -> None:
        if self._callback and not self._stopped:
            self._stopped = _asks_to_stop(self._callback, self._study.result(passing=True))

    def _goes_on(self) -> bool:
        """After each call that returns to busy workers."""
        self._glance()
        self._interrupts.release()
        self._call_back()
        return not self._stopped

    def _wind_up(self, now: float) -> None:
        """Under noise, the last part of a time limit goes to the estimate."""
        episode, (began, before) = self._study.episode, self._began
        if episode.estimator and now - began > _SEARCH_SHARE * (self._deadline - began):
            pace = (self._study.evaluations - before) / (now - began)
            episode.wind_up(int(pace * (self._deadline - now)))
            self._wound_up = True

    def _glance(self, last: bool = False) -> None:
        """Update the bar now and then, and learn how many evaluations that is."""
        now = time.monotonic()
        if self._deadline < math.inf and not (self._wound_up or last):
            self._wind_up(now)
        if now - self._glanced_at < _GLANCE_SECONDS and not last:
            growth = _LEAP if _LEAP * (now - self._glanced_at) < _GLANCE_SECONDS else 2
            self._stride = min(growth * self._stride, self._study.budget)
            return
        evaluations = self._study.evaluations
        self._stride = max(int((evaluations - self._glanced) * _GLANCE_SECONDS / max(now - self._glanced_at, 1e-9)), 1)
        if not self._bar.disable:
            self._bar.set_postfix_str(f"best {self._study.episode.found(told=True).cost:.6g}", refresh=False)
            self._bar.update(evaluations - self._glanced)
        self._glanced, self._glanced_at = evaluations, now


def _asks_to_stop(callback: Callable[[Any], Any], result: Any) -> bool:
    try:
        answer = callback(result)
    except StopIteration:
        return True
    return isinstance(answer, bool | np.bool_) and bool(answer)
