"""What `minimize` and `Optimizer` share: an episode, its journal, and the points that are being evaluated."""

import os
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...agents.designer.record import Design
from ...agents.designing import Designing
from ...operators.engine.dispatch import Dispatcher
from ...operators.engine.episode import Episode
from ...operators.engine.sample import Sample
from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Flags, Floats, Ints
from ...problems.budgets import DEFAULT_BUDGET_PER_VARIABLE, read_budget
from ...problems.compiled import CompiledObjective
from ...problems.constraints import align
from ...problems.errors import InputError
from ...problems.projection import Projection
from ...problems.returns import residual_table
from ...problems.space import Space
from ..run.function_solvers import PipelineSolver
from ..storage.explanation import Explanation
from .arguments import MAX_BATCH, read_count, read_evaluated, read_real, read_seed
from .history import LONGEST, History
from .journal import ASKED, PICKED, ROUNDED, Entry, Journal, Request
from .matching import is_near
from .result import Status, result_fields

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


class Study:
    """Goes from batch to batch, and so repeats, until it needs new points while others are pending.

    Until then `points` is the batch, and `waiting` marks those of its rows that `accept` has yet to get. From then
    on a `dispatcher` runs the episode.
    """

    episode: Episode
    dispatcher: Dispatcher | None
    points: Floats
    waiting: Flags
    _text: tuple[Pipeline | None, str | None]  # the pipeline at the last result, and its text

    def __init__(
        self,
        space: Space,
        method: PipelineSolver,
        *,
        budget: int | str | None,
        seed: Any,
        evaluated: Any,
        target: float | None,
        batch: int,
        noisy: bool | None,
        journal: str | os.PathLike[str] | None,
        projection: Projection | None,
        objective: CompiledObjective | None = None,
        residuals: bool = False,
        estimates: bool = True,
    ) -> None:
        self.budget = read_budget(DEFAULT_BUDGET_PER_VARIABLE * space.dim if budget is None else budget, space.dim)
        self.target = None if target is None else read_real("the target", target)
        self.seed, self.space, self._method, self._residuals = read_seed(seed), space, method, residuals
        self.batch = read_count("batch", batch, 1, MAX_BATCH)
        if noisy not in (None, True, False):
            raise InputError("noisy must be True, False or None")
        if projection:
            projection.anchor  # noqa: B018  # Refuses constraints that no point meets.
        known = read_evaluated(evaluated, space, residuals)
        self._known = len(known.x) if known else 0
        self.columns = align(known.values)[1] if known else 0
        self._residual_count = residual_table(list(known.residuals))[1] if known and known.residuals is not None else 0
        self._new_episode = partial(
            Episode,
            space,
            self.budget,
            x0=space.x0,
            known=known,
            controller=method.controller,
            target=self.target,
            batch=self.batch,
            noisy=noisy,
            objective=objective,
            keep=LONGEST,
            projection=projection,
            estimates=estimates,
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

    def pending(self, out_only: bool = False) -> tuple[Ints, Floats]:
        """The ids and points that wait for values: all of a batch, unless `out_only`, and else those handed out."""
        if self.dispatcher:
            return self._described(list(self.dispatcher.out))
        rows = (self.waiting[: self._shown] if out_only else self.waiting).nonzero()[0]
        return self._first + rows, self.points[rows]

    def show_batch(self) -> Floats:
        self._shown = len(self.points)
        return self.points[self.waiting]

    def take(self, count: int) -> tuple[Ints, Floats]:
        """Hand out new points. There are fewer only if the budget or the box has no more."""
        out = len(self.dispatcher.out) if self.dispatcher else int(self.waiting[: self._shown].sum())
        if self.evaluations + out >= self.budget:  # Polling must not fill the journal.
            return self._described([])
        if self.journal:
            self.journal.write([Request(count, 0 if self.dispatcher else self._shown)])
        return self._take(count)

    def accept(
        self, ids: Ints, points: Floats, values: Floats, residuals: Floats | None = None, origin: str = ASKED
    ) -> None:
        """Record values for some pending points. They are safe even if the next batch never comes."""
        if residuals is not None and residuals.shape[1] != self._residual_count:
            self._residual_count = residual_table(list(residuals), self._residual_count)[1]
        if values.shape[1] != self.columns:
            values = align(values, self.columns)[0]
        if self.journal:
            numbers = (self.episode.log.next_id + np.arange(len(ids)) if origin == PICKED else ids) - self._known + 1
            rows = [None] * len(ids) if residuals is None else residuals
            entries = [Entry(*own, origin) for own in zip(numbers.tolist(), points, values, rows, strict=True)]
            # A dispatcher begins with the points that were shown, so a replay must know them.
            self.journal.write([Request(0, self._shown), *entries] if self._needs_dispatcher(origin) else entries)
        self._fill(ids, points, values, residuals, origin)

    def keep(self, ids: Ints, points: Floats, values: Floats, residuals: Floats | None) -> None:
        """`accept` for values that will not be offered again: the result has them even if the journal fails."""
        try:
            self.accept(ids, points, values, residuals)
        except (OSError, KeyboardInterrupt):
            if not self.dispatcher or ids[0] in self.dispatcher.points:
                self._fill(ids, points, values, residuals, ASKED)
            raise

    def salvage(self, error: BaseException, ids: Ints, points: Floats) -> None:
        finished, residuals = vars(error).pop("optloom_values", ()), vars(error).pop("optloom_residuals", None)
        if len(finished):
            self.keep(ids[: len(finished)], points[: len(finished)], finished, residuals)

    def open_batch(self) -> None:
        episode = self.episode
        self.points = episode.ask() if not (episode.done or self.dispatcher) else np.empty((0, self.space.dim))
        self.waiting, self._shown = np.ones(len(self.points), bool), 0
        self._first = episode.log.next_id - len(self.points)

    def move_on(self) -> bool:
        """Fetch the next batch, if this one is complete."""
        if self.dispatcher:
            return True
        if self.waiting.any() or self.episode.done:
            return False
        self.episode.tell()
        self.open_batch()
        return True

    def result(self, stop: Status | None = None, passing: bool = False) -> "OptimizeResult":
        """A `passing` one, as for a callback, must be cheap."""
        from .result_type import Result  # SciPy is slow to import, and the first evaluation need not wait.

        episode, steering = self.episode, self._method.controller
        if stop is None:
            stop = Status.EXHAUSTED if episode.exhausted else Status.BUDGET
            if episode.estimator and episode.estimator.finished and episode.evaluations < self.budget:
                stop = Status.TIME
            stop = stop if episode.done else Status.RUNNING
        found = episode.found(told=not self.waiting.all())
        estimate = episode.estimator.estimate(episode.log, passing and not episode.done) if episode.estimator else None
        fields = result_fields(episode, found, estimate, stop, self.target)
        if self._residuals:
            residuals = estimate.residuals if estimate else episode.best_residuals(found.x)
            fields.update(cost=fields["fun"], fun=residuals)
        if episode.pipeline is not self._text[0]:
            self._text = episode.pipeline, str(episode.pipeline)
        fields.update(x=self.space.shown(fields["x"]), pipeline=self._text[1], seed=self.seed)
        fields["controller"] = steering if callable(steering) else steering is not None
        pending = (
            np.fromiter(self.dispatcher.points, np.int64)
            if self.dispatcher
            else self._first + self.waiting.nonzero()[0]
        )
        history = History(episode.log, self.space, self._known, pending)
        if stop == Status.RUNNING or (self.dispatcher and passing):
            return Result.of(fields, history.columns, self._explanation)
        explanation = self._explanation()
        return Result.of(fields, history.detached().columns, lambda: explanation)

    def _explanation(self) -> Explanation:
        outcome = self.episode.outcome()
        assert outcome.islands
        designs = [*self._designs] or [Design(str(outcome.pipeline), 0)] * bool(outcome.pipeline)
        designs[:1] = [replace(first, evaluations=self.episode.started_at) for first in designs[:1]]
        return Explanation(designs, outcome.islands, outcome.trace, None, self._method.designer)

    def _described(self, ids: list[int]) -> tuple[Ints, Floats]:
        points = [self.dispatcher.points[id] for id in ids] if self.dispatcher else []
        return np.array(ids, np.int64), np.array(points).reshape(len(ids), self.space.dim)

    def _take(self, count: int) -> tuple[Ints, Floats]:
        if not self.dispatcher:
            rows = self._shown + self.waiting[self._shown :].nonzero()[0][:count]
            if len(rows) == count or self.episode.done or self.episode.log.committed >= self.budget:
                self._shown = int(rows[-1]) + 1 if len(rows) else self._shown
                return self._first + rows, self.points[rows]
        return self._described(self._dispatch().take(count))

    def _needs_dispatcher(self, origin: str) -> bool:
        """For a point that has no place in the batch, or that may make an open box grow."""
        return origin != ASKED and not self.dispatcher and (origin == PICKED or bool(self.space.open.any()))

    def _dispatch(self) -> Dispatcher:
        if not self.dispatcher:
            self.dispatcher = Dispatcher(self.episode, self.pending(out_only=True)[0])
            self.open_batch()
        return self.dispatcher

    def _fill(self, ids: Ints, points: Floats, values: Floats, residuals: Floats | None, origin: str) -> None:
        values, self.columns = align(values, self.columns)
        if self._needs_dispatcher(origin):
            self._dispatch()
        for id, point in zip(ids.tolist(), points, strict=True) if origin == ROUNDED else ():
            self.episode.log.amend(id, self.episode.to_unit(point[None])[0], point)
        if not self.dispatcher:
            self.episode.log.tell(ids, values, residuals=residuals)
            self.waiting[ids - self._first] = False
            return
        dispatcher = self._dispatch()
        for row, id in enumerate(ids.tolist()):
            own = slice(row, row + 1)
            id = dispatcher.add(points[row]) if origin == PICKED else id
            dispatcher.tell(id, values[own], None if residuals is None else residuals[own])

    @property
    def _sequential(self) -> list[str]:
        """The searches that would leave most of a batch empty. Least squares needs its model all the same."""
        narrow = {
            "trust_region": self.batch > 1 and not self._residuals,
            "coordinates": self.batch > self.space.free_dim,
        }
        return [name for name, is_narrow in narrow.items() if is_narrow]

    def _begin(self, entries: list[Entry]) -> None:
        spent = None
        if entries:
            points = np.array([entry.x for entry in entries])
            rows = [np.empty(0) if entry.residuals is None else entry.residuals for entry in entries]
            residuals, self._residual_count = residual_table(rows, self._residual_count)
            values = align([entry.values for entry in entries])[0]
            spent = Sample(self.space.to_unit(points), values, points, residuals if self._residuals else None)
        method, self.dispatcher, self._text = self._method, None, (None, None)
        designing = Designing(method.designer.avoiding(*self._sequential), self.budget) if method.designer else None
        self._designs = designing.designs if designing else []
        first = designing.first if designing else partial(method.ask_users_designer, budget=self.budget, seed=self.seed)
        source = method.source if isinstance(method.source, Pipeline) else first
        self.episode = self._new_episode(
            self.seed, source, spent=spent, redesign=designing.redesign if designing else None
        )
        self.open_batch()

    def _resume(self, journal: Journal, keep_seed: bool) -> None:
        self.columns = align([entry.values for entry in journal.entries], self.columns)[1]
        if any((entry.residuals is not None) != self._residuals for entry in journal.entries):
            mismatch = "lack residuals" if self._residuals else "have residuals, unlike this call"
            raise InputError(f"the points in the journal {journal.path} {mismatch}")
        if keep_seed and journal.seed is not None:
            self.seed = journal.seed
        if journal.seed == self.seed:
            self._begin(journal.entries[: journal.leg_start])
            if self._replay(journal.events):
                return
        journal.begin_leg(self.seed)
        self._begin(journal.entries)

    def _replay(self, events: list[Entry | Request]) -> bool:
        """Answer the search from the journal. False if it leaves the journal's path."""
        if all(isinstance(event, Entry) and event.origin != PICKED for event in events):
            events = sorted(events, key=lambda event: event[0])  # Lines that were written again are out of order.
        for event in events:
            if isinstance(event, Request):
                self._shown = max(self._shown, min(event.shown, len(self.points)))
                self._take(event.points)
                continue
            id = event.number - 1 + self._known
            if event.origin != PICKED:
                point = self._pending_point(id)
                if (
                    point is None
                    or not (
                        point == event.x if event.origin == ASKED else is_near(self.episode.space, point[None], event.x)
                    ).all()
                ):
                    return False
            residuals = None if event.residuals is None else event.residuals[None]
            self._fill(np.array([id]), event.x[None], event.values[None], residuals, event.origin)
            self.move_on()
        return True

    def _pending_point(self, id: int) -> Floats | None:
        if self.dispatcher:
            return self.dispatcher.points.get(id)
        row = id - self._first
        return self.points[row] if 0 <= row < len(self.points) and self.waiting[row] else None
