"""One search on one problem: its first sample, what is asked and told, and its outcome."""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.compiled import CompiledObjective
from ...problems.problem import Problem
from ...problems.projection import Projection
from ...problems.space import Space
from ..pipeline.grammar import MAX_ISLANDS
from ..pipeline.text import DEFAULT_SAMPLE, Pipeline, chain_text
from . import tables
from .compilation import expect_episode
from .driver import Driver
from .estimate import Estimator
from .evaluations import LATEST, NO_IDS, Evaluations
from .layout import Program
from .log import DONE, TOLD
from .loop import NEVER
from .noise import NoiseCheck
from .open_box import OpenBox
from .outcome import Outcome
from .sample import Sample, first_points
from .stages import Redesign, Stages
from .sweep import Sweep
from .weights import OBSERVATIONS, PAUSE, Controller, Weights

NO_VALUES = np.empty((0, 1))
Probes = Generator[Floats, Floats, None]  # Yields points in the box, and is sent their values.


class Episode:
    """Ask for points, tell their values, and read the outcome at any time.

    `pipeline` may be a function that designs one from the first sample, and `redesign` one that chooses the islands
    anew at each checkpoint. That sample is asked for first, with the
    rows of `x0` (in the box) at its head, unless `sample` brings it. `known` points are free of charge, and `spent`
    ones are charged. With a compiled `objective`, the engine evaluates everything after the sample by itself.
    A `target`, which may come as the check that guards it, ends the episode once it is shown to be met.
    The `log` holds the latest `keep` evaluations. A `projection` moves every point onto its constraints.
    With `estimates`, the last evaluations of a noisy search go to the `estimator`.
    """

    def __init__(
        self,
        space: Space,
        budget: int,
        seed: int,
        pipeline: Pipeline | Callable[[Sample], Pipeline],
        *,
        sample: Sample | None = None,
        x0: Floats | None = None,
        known: Sample | None = None,
        spent: Sample | None = None,
        controller: Controller = None,
        redesign: Redesign | None = None,
        target: float | NoiseCheck | None = None,
        batch: int = 1,
        noisy: bool | None = None,
        objective: CompiledObjective | None = None,
        keep: int = LATEST,
        projection: Projection | None = None,
        estimates: bool = False,
    ) -> None:
        self.space, self.budget, self.done, self.asynchronous = space, budget, False, False
        self._redesign = redesign
        self._stages = self._staged(pipeline) if isinstance(pipeline, Pipeline) else None
        expect_episode(designed=not self.pipeline)
        self.check = target if isinstance(target, NoiseCheck) else NoiseCheck(target, noisy)
        self.seed, self.projection, self._design, self._controller = seed, projection, pipeline, controller
        self._x0, self._batch, self._noisy, self._sample = x0, batch, noisy, sample
        self._box = OpenBox(space, projection) if space.open.any() else None
        self._objective = None if self._box else objective
        if projection and x0 is not None:
            self._x0 = projection.within_limits(space, x0)
        exhaustive = bool(space.integer.all() and not (noisy and space.free_dim))
        self.log = Evaluations(space, budget, batch, keep, exhaustive or bool(known or spent or self._box), exhaustive)
        self.estimator = Estimator(budget, self.check) if estimates and not exhaustive else None
        self._sweep = Sweep(space, budget if exhaustive and not (projection or self._box) else 0, batch, seed)
        self.driver: Driver | None = None
        self.own_ids, self._first_keys, self._generations = NO_IDS, np.empty(0), 0
        self._probes: Probes | None = None
        self._probe_count = 0
        self.started_at = 0  # the evaluations before the islands began
        self._stop = tables.FINISHED  # why the islands last returned
        for earlier in (known, spent, sample):
            if earlier:
                points = earlier.in_box(space)
                x = self.to_unit(points) if self._box else earlier.x
                self.log.add(x, points, earlier.values, earlier is not known, earlier.residuals)
                self._first_keys = np.append(self._first_keys, earlier.costs)
            if known and earlier is known and self.log.best_key <= self.check.threshold and not noisy:
                self.check.noisy = False  # The caller vouches for these.
        self.go_on()

    def _staged(self, pipeline: Pipeline) -> Stages:
        return Stages(pipeline, self.space.free_dim, self.budget, self._redesign)

    @property
    def pipeline(self) -> Pipeline | None:
        """With the stages that were designed so far; None before the first."""
        return self._stages.pipeline if self._stages else None

    @property
    def evaluations(self) -> int:
        return self.log.spent

    @property
    def asked(self) -> Ints:
        """The ids of the points of `ask`. Those that are no island's trials are the `own_ids`."""
        if self.asynchronous:
            return NO_IDS
        return self._started.asked() if self._searching else self.own_ids

    @property
    def probing(self) -> bool:
        return self._probes is not None

    @property
    def exhausted(self) -> bool:
        """Whether no point is left, or none that is feasible and can be found."""
        return self.log.exhausted or bool(self.driver and self.driver.out_of_points)

    def ask(self) -> Floats:
        """The points whose values come next, in the box."""
        return self.driver.points if self._searching and self.driver else self._points

    def tell(self, values: Floats = NO_VALUES, residuals: Floats | None = None) -> None:
        """Give the cost and constraint values of each asked point, unless the log has them already.

        Fewer rows than points end the episode.
        """
        if residuals is not None:
            self.log.tell_residuals(self.asked, residuals)
        if 0 < len(values) < len(self.ask()):
            self.log.tell(self.asked, values, settled=True)
            self.done = True
        elif self._searching:
            self._resume(values)
        else:
            self.log.tell(self.own_ids, values, settled=True)
            self.take_own()

    def advance(self, problem: Problem) -> Floats | None:
        """Run to the end; or, under the PAUSE controller, to the next decision, whose observations it returns."""
        while not self.done:
            if self._controller is PAUSE and self._searching and self._started.status == tables.NEEDS_ACTIONS:
                return self._started.observations()
            self.run(problem, self.budget)
        return None

    def run(self, problem: Problem, evaluations: int) -> None:
        """Ask, evaluate and tell at the least cost: one batch, or more while they fit into `evaluations`.

        An exception's `optloom_values`, if it has any, are for the first of the points that `ask` gives then.
        """
        values, residuals = problem.measure(self.ask())
        if residuals is not None:
            self.log.tell_residuals(self.asked, residuals)
        if self._searching:
            self._resume(values, problem, evaluations - len(values))
        else:
            self.tell(values)

    def act(self, actions: Any) -> None:
        self._started.set_actions(actions)
        self._resume(NO_VALUES)

    def suggest(self, weights: Weights) -> Floats:
        """The actions that the compiled controller would take at this decision."""
        return self._started.suggest(weights)

    def survey(self) -> tuple[Ints, Floats, Floats]:
        """Under a controller: the open islands' lanes, their observations, and their claims before steering."""
        lanes = np.full(MAX_ISLANDS, -1)
        if self.driver is None:
            return lanes, np.zeros((MAX_ISLANDS, len(OBSERVATIONS))), np.zeros(MAX_ISLANDS)
        lanes[: len(self.driver.program.open_lanes)] = self.driver.program.open_lanes
        return lanes, self.driver.observations(), self.driver.claims()

    @property
    def asking_island(self) -> int:
        """The first island among those that ask; -1 for the first sample."""
        return int(self.log.islands(self.asked[:1])[0])

    @property
    def controls(self) -> list[list[str]]:
        """For each island, the name of each column of its actions."""
        names: list[list[str]] = [[] for _ in range(MAX_ISLANDS)]
        if self.driver:
            program = self.driver.program
            for control, heads in zip(program.controls, program.heads, strict=True):
                names[program.open_lanes.index(control["lane"])].append(heads[0] if control["column"] else "priority")
        return names

    def outcome(self) -> Outcome:
        return self._described(self.log.outcome(self._first_keys, self.asked), self.log, bool(self.check.noisy))

    def found(self, told: bool) -> Outcome:
        """The outcome's point, cost and trace alone. `told` says if some of the batch may have values already."""
        return self.log.outcome(self._first_keys[:0], self.asked if told else NO_IDS)

    @property
    def generations(self) -> int:
        return self._generations + (self.driver.generations if self.driver else 0)

    def best_residuals(self, point: Floats) -> Floats:
        """Those of the outcome's point, which may belong to a batch that is not complete."""
        batch = self.log.entries(self.asked)
        own = batch.ids[(batch.status == TOLD) & (batch.points == point).all(axis=1)]
        return self.log.residuals(own[:1])[0] if len(own) else self.log.best_residuals

    def _described(self, found: Outcome, source: Evaluations, noisy: bool) -> Outcome:
        texts = tuple(map(chain_text, self.pipeline.all_islands)) if self.pipeline else ()
        record = self.log.record(texts, source, found, self.asked)
        return replace(
            found,
            noisy=noisy,
            islands=record,
            pipeline=self.pipeline,
            generations=self.generations,
            island_evaluations=tuple(self.driver.program.lanes["evaluations_seen"].tolist()) if self.driver else (),
        )

    @property
    def _started(self) -> Driver:
        assert self.driver
        return self.driver

    @property
    def _searching(self) -> bool:
        return self.driver is not None and not len(self.own_ids)

    def wind_up(self, left: int) -> None:
        """Time is left for about this many evaluations. If the objective is noisy, the search ends within them."""
        if self.estimator:
            self.estimator.wind_up(self.log, left)
        if self.estimator and self.driver and not self._probes:
            self._aim(self.driver)

    def widen_if_full(self) -> bool:
        """Widen an open box of integers that has no point left, and say so."""
        if not (self._box and self.log.full):
            return False
        self._box.widen()
        self._follow_box()
        return not self.log.full

    def to_unit(self, points: Floats) -> Floats:
        """Of points that are to enter the log. An open box first grows to hold them."""
        if self._box:
            self._box.cover(points)
            self._follow_box()
        return self.space.to_unit(points)

    def take_own(self, others: Ints = NO_IDS) -> None:
        """Go on from the values of the `own_ids`. In a first sample, `others` stand in for those still pending."""
        kept, fresh, self.own_ids = self.log.entries(np.append(self._wanted_ids, others)), self.own_ids, NO_IDS
        told = kept.status >= DONE
        if self._probes:
            return self.go_on(np.where(told[:, None], kept.values, np.nan)[: len(self._wanted_ids)])
        x = kept.x if self._box else np.vstack([self._sample_x, kept.x[len(self._sample_x) :]])
        # Only whether there are residuals matters to the designer.
        residuals = np.empty((told.sum(), 0)) if len(self.log.best_residuals) else None
        self._sample = Sample(x[told], kept.values[told], None, residuals, self.space)
        self._first_keys = np.append(self._first_keys, self.log.entries(fresh).keys)
        self.go_on()

    def go_on(self, values: Floats | None = None, stop: int = tables.FINISHED) -> None:
        """Ask for what comes next: points to probe, the first sample, or the islands' trials."""
        log, check, self._stop = self.log, self.check, stop
        self.widen_if_full()
        points = None if len(self.own_ids) else self._next_probes(values)
        self._follow_box()
        if check.met or log.spent >= self.budget or (self._is_over and not self._probes and log.spent == log.committed):
            self.done, self.own_ids = True, NO_IDS
            return
        if points is not None:
            points = points[: self.budget - log.committed]
            if not self._ask_for(self.to_unit(points), points, recall=check.point is None and not check.noisy):
                return self.take_own()
        elif self._sample is None and not len(self.own_ids):
            step, left = self.pipeline.sample if self.pipeline else DEFAULT_SAMPLE, self.budget - log.committed
            self._sample_x, points = first_points(
                self.space,
                max(left, 1),
                self.seed,
                step,
                self._batch,
                self._x0,
                self.projection,
                log.spent if self._box else 0,
                len(log.best[1]) + len(log.best_residuals) > 1,
            )
            if not self._ask_for(self._sample_x, points, recall=True):
                return self.take_own()
        if self.done or self._sample is None or (len(self.own_ids) and not self.asynchronous):
            return
        if not self.driver:
            self.driver = self._start(self._sample)
        self._aim(self.driver)
        if not self.asynchronous:
            self._resume(NO_VALUES)

    def _aim(self, driver: Driver) -> None:
        estimator = self.estimator
        budget = estimator.search_budget if estimator else self.budget - self.check.reserve
        if self._probes:  # The islands go on meanwhile, and must not stop for the same cause again.
            driver.aim(-np.inf, budget)
        else:
            pause_at = (estimator or self._sweep).pause_at
            for_noise = bool(estimator) and pause_at < NEVER
            driver.aim(self.check.threshold, budget, pause_at, for_noise, self._box.edges if self._box else None)

    @property
    def _is_over(self) -> bool:
        if self.estimator:
            return self.exhausted or self.estimator.finished
        return self.exhausted or self.log.spent >= max(self.budget - self.check.reserve, 1)

    def _next_probes(self, values: Floats | None) -> Floats | None:
        """Send the last probes their values, and begin those that are due."""
        if values is not None and len(values) < self._probe_count:  # The budget has cut them short.
            self._probes, self.check.point = None, None
            return None
        while (probes := self._probes or self._due_probes()) is not None:
            try:
                self._probes, points = probes, next(probes) if values is None else probes.send(values)
            except StopIteration:
                self._probes = values = None
            else:
                self._probe_count = len(points)
                return points
        return None

    def _due_probes(self) -> Probes | None:
        log, check, estimator, box = self.log, self.check, self.estimator, self._box
        if not (check.met or (estimator and estimator.begun)):
            check.begin(log, last=self._is_over)
        if check.point is not None:
            return _repeats(check) if log.committed < self.budget else None
        if check.met or log.committed >= self.budget:
            return None
        stop, self._stop = self._stop, tables.FINISHED
        if box and not box.scouted and self._x0 is not None:
            return box.scout(self._x0)
        if box and stop == tables.AT_EDGE:
            return box.test_edges(log)
        if estimator and stop == tables.PAUSED:
            estimator.ask_about_noise(log)
            return self._due_probes()
        if stop == tables.PAUSED:
            self._sweep.begin(log)
        if self._sweep.batches:
            return self._sweep.next_batch()
        return estimator.make_sure(log) if estimator and self._sample and estimator.is_due(log) else None

    def _ask_for(self, x: Floats, points: Floats, recall: bool) -> bool:
        """False if the log knows them all."""
        first = self.log.next_id
        self._wanted_ids = self.log.propose(x, points, recall)
        self.own_ids = np.arange(first, self.log.next_id)
        self._points = self.log.entries(self.own_ids).points
        return len(self.own_ids) > 0

    def _follow_box(self) -> None:
        """If the box has grown, the islands start anew from what the log holds."""
        if self._box and self._box.space is not self.space:
            self._generations += self.driver.generations if self.driver else 0
            self.space, self.driver = self._box.space, None
            self.log.move_box(self.space)

    def _start(self, sample: Sample) -> Driver:
        # Earlier points may be countless and huddle together, so only the sample speaks for the whole box.
        if not self._stages:
            self._stages = self._staged(self._design if isinstance(self._design, Pipeline) else self._design(sample))
        self.started_at = self.started_at or self.log.spent
        return self.new_driver(self._stages, self._controller)

    def new_driver(self, stages: Stages, controller: Controller = None, spare: int = 0) -> Driver:
        assert self._sample
        program = Program(self.log.address, self.space.free_dim, self.seed, spare)
        driver = Driver(
            program,
            stages,
            self.log,
            self.space,
            self._sample,
            self._noisy,
            controller,
            self._objective,
            self.projection,
        )
        if self.asynchronous:
            driver.set_asynchronous()
        return driver

    def _resume(self, values: Floats, problem: Problem | None = None, allowance: int = 0) -> None:
        stop = self._started.resume(values, problem, allowance)
        if stop not in (tables.NEEDS_VALUES, tables.NEEDS_ACTIONS):
            self.go_on(stop=stop)


def _repeats(check: NoiseCheck) -> Probes:
    while check.point is not None:
        check.tell((yield check.point[None])[0])
