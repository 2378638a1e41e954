"""What `minimize` and `Optimizer` share: an episode, its journal, and the batch that is being evaluated."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...agents.designing import design, sample_features
from ...agents.policy import Policy
from ...operators.engine.episode import Episode
from ...operators.engine.sample import Sample
from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Floats, Ints
from ...problems.budgets import DEFAULT_BUDGET_PER_VARIABLE, read_budget
from ...problems.compiled import CompiledObjective
from ...problems.constraints import align
from ...problems.errors import InputError
from ...problems.problem import Problem
from ...problems.space import Space
from ..run.function_solvers import PipelineSolver
from .arguments import MAX_BATCH, read_count, read_evaluated, read_points, read_real, read_seed
from .journal import Entry, Journal
from .result import Status, as_result

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


class Study:
    """`points` is the batch, and `waiting` marks those of its rows that `accept` has yet to get."""

    def __init__(
        self,
        space: Space,
        method: PipelineSolver,
        *,
        budget: int | str | None,
        seed: Any,
        x0: Any,
        evaluated: Any,
        target: float | None,
        batch: int,
        noisy: bool | None,
        journal: str | os.PathLike[str] | None,
        objective: CompiledObjective | None = None,
    ) -> None:
        self.budget = read_budget(DEFAULT_BUDGET_PER_VARIABLE * space.dim if budget is None else budget, space.dim)
        self.target = None if target is None else read_real("the target", target)
        self.seed, self._method, self._space = read_seed(seed), method, space
        if noisy not in (None, True, False):
            raise InputError("noisy must be True, False or None")
        known = read_evaluated(evaluated, space)
        self.columns = align(known.values)[1] if known else 0
        self._new_episode: Callable[..., Episode] = partial(
            Episode,
            space,
            self.budget,
            pipeline=method.source if isinstance(method.source, Pipeline) else partial(self._design, method.source),
            x0=None if x0 is None else read_points("x0", x0, space),
            known=known,
            controller=method.controller,
            target=self.target,
            batch=read_count("batch", batch, 1, MAX_BATCH),
            noisy=noisy,
            objective=objective,
        )
        self.journal = None if journal is None else Journal(journal, space)
        try:
            if self.journal:
                self._resume(self.journal, keep_seed=seed is None)
            else:
                self._begin([])
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self.journal:
            self.journal.close()

    @property
    def evaluations(self) -> int:
        return self.episode.evaluations + len(self.waiting) - int(self.waiting.sum())

    def accept(self, rows: Ints, values: Floats) -> None:
        """Record values for some rows of the batch. They are safe even if the next batch never comes."""
        values = align(values, self.columns)[0]
        if self.journal:
            self.journal.write((self._before + 1 + rows).tolist(), self.points[rows], values)
        self._fill(rows, values)

    def keep(self, rows: Ints, values: Floats) -> None:
        """`accept` for values that will not be offered again: the result has them even if the journal fails."""
        try:
            self.accept(rows, values)
        except (OSError, KeyboardInterrupt):
            self._fill(rows, values)
            raise

    def evaluate(self, problem: Problem, rows: Ints) -> None:
        try:
            values = problem.evaluate(self.points[rows])
        except BaseException as error:
            self.salvage(error, rows)
            raise
        self.keep(rows, values)

    def run_batches(self, problem: Problem, evaluations: int) -> None:
        """Evaluate whole batches without keeping account of each, and so without a journal."""
        try:
            self.episode.run(problem, evaluations)
        except BaseException as error:
            self._open_batch()
            self.salvage(error, np.arange(len(self.points)))
            raise
        self._open_batch()

    def move_on(self) -> bool:
        """Fetch the next batch, if this one is complete."""
        if self.waiting.any() or self.episode.done:
            return False
        self.episode.tell()
        self._open_batch()
        return True

    def _open_batch(self) -> None:
        points = np.empty((0, self._space.dim)) if self.episode.done else self.episode.ask()
        self.points, self.waiting, self._before = points, np.ones(len(points), bool), self.episode.evaluations

    def result(self, stop: Status | None = None) -> "OptimizeResult":
        outcome = self.episode.outcome()
        if stop is None:
            stop = Status.EXHAUSTED if self.episode.log.exhausted else Status.BUDGET
            stop = stop if self.episode.done else Status.RUNNING
        result = as_result(outcome, stop, self.target, self.episode.check.met)
        steering = self._method.controller
        result.update(seed=self.seed, controller=steering if callable(steering) else steering is not None)
        return result

    def salvage(self, error: BaseException, rows: Ints) -> None:
        finished = vars(error).pop("optloom_values", ())
        if len(finished):
            self.keep(rows[: len(finished)], finished)

    def _design(self, policy: Policy, sample: Sample) -> Pipeline:
        return design(policy, sample_features(sample, self.budget)[None])[0]

    def _fill(self, rows: Ints, values: Floats) -> None:
        values, self.columns = align(values, self.columns)
        self.episode.store(rows, values)
        self.waiting[rows] = False

    def _begin(self, entries: list[Entry]) -> None:
        spent = None
        if entries:
            points = np.array([entry.x for entry in entries])
            spent = Sample(self._space.to_unit(points), align([entry.values for entry in entries])[0], points)
        self.episode = self._new_episode(seed=self.seed, spent=spent)
        self._open_batch()

    def _resume(self, journal: Journal, keep_seed: bool) -> None:
        self.columns = align([entry.values for entry in journal.entries], self.columns)[1]
        if keep_seed and journal.seed is not None:
            self.seed = journal.seed
        if journal.seed == self.seed:
            self._begin(journal.entries[: journal.leg_start])
            if self._replay(journal.entries[journal.leg_start :]):
                return
        journal.begin_leg(self.seed)
        self._begin(journal.entries)

    def _replay(self, entries: list[Entry]) -> bool:
        """Answer the search from the journal. False if it leaves the journal's path."""
        for entry in sorted(entries, key=lambda entry: entry.number):
            row = entry.number - 1 - self._before
            if not (0 <= row < len(self.points) and self.waiting[row] and (self.points[row] == entry.x).all()):
                return False
            self._fill(np.array([row]), entry.values[None])
            self.move_on()
        return True
