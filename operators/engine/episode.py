"""One search on one problem: its first sample, what is asked and told, and its outcome."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.compiled import CompiledObjective
from ...problems.problem import Problem
from ...problems.space import Space
from ..pipeline.grammar import MAX_ISLANDS
from ..pipeline.text import DEFAULT_SAMPLE, Pipeline
from . import tables
from .driver import Driver
from .evaluations import LATEST, NO_IDS, Evaluations
from .layout import Program
from .noise import NoiseCheck, solved_cost
from .outcome import Outcome
from .sample import Sample, first_points
from .weights import OBSERVATIONS, PAUSE, Controller, Weights

_NO_VALUES = np.empty((0, 1))


class Episode:
    """Ask for points, tell their values, and read the outcome at any time.

    `pipeline` may be a function that designs one from the first sample. That sample is asked for first, with the
    rows of `x0` (in the box) at its head, unless `sample` brings it. `known` points are free of charge, and `spent`
    ones are charged. With a compiled `objective`, the engine evaluates everything after the sample by itself.
    A `target`, which may come as the check that guards it, ends the episode once it is shown to be met.
    The `log` holds the latest `keep` evaluations.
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
        target: float | NoiseCheck | None = None,
        batch: int = 1,
        noisy: bool | None = None,
        objective: CompiledObjective | None = None,
        keep: int = LATEST,
    ) -> None:
        self.space, self.budget, self.done = space, budget, False
        self.pipeline = pipeline if isinstance(pipeline, Pipeline) else None
        self.check = target if isinstance(target, NoiseCheck) else NoiseCheck(target, noisy)
        self._design, self._seed, self._controller, self._objective = pipeline, seed, controller, objective
        self._x0, self._batch, self._noisy, self._sample = x0, batch, noisy, sample
        exhaustive = bool(space.integer.all() and not (noisy and space.free_dim))
        self.log = Evaluations(space, budget, batch, keep, exhaustive or bool(known or spent), exhaustive)
        self._driver: Driver | None = None
        self._ids, self._first_keys = NO_IDS, np.empty(0)
        for earlier in (known, spent, sample):
            if earlier:
                self.log.add(earlier.x, earlier.in_box(space), earlier.values, earlier is not known, earlier.residuals)
                self._first_keys = np.append(self._first_keys, earlier.costs)
            if known and earlier is known and self.log.best_key <= self.check.threshold and not noisy:
                self.check.noisy = False  # The caller vouches for these.
        self._go_on()

    @property
    def evaluations(self) -> int:
        return self.log.spent

    def ask(self) -> Floats:
        """The points whose values come next, in the box."""
        return self._driver.points if self._searching and self._driver else self._points

    def store(self, rows: Ints, values: Floats, residuals: Floats | None = None) -> None:
        """Give the values of some of the asked points. `tell` without values moves on once all have theirs."""
        self.log.tell(self._asked[rows], values, residuals=residuals)

    def tell(self, values: Floats = _NO_VALUES, residuals: Floats | None = None) -> None:
        """Give the cost and constraint values of each asked point. Fewer rows than points end the episode."""
        if residuals is not None:
            self.log.tell_residuals(self._asked, residuals)
        if 0 < len(values) < len(self.ask()):
            self.log.tell(self._asked, values, settled=True)
            self.done = True
        elif self._searching:
            self._resume(values)
        else:
            self.log.tell(self._ids, values, settled=True)
            if self.check.point is None:
                self._take_sample()
            else:
                self.check.tell(self.log.entries(self._ids).values[0])
            self._go_on()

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
            self.log.tell_residuals(self._asked, residuals)
        if self._searching:
            self._resume(values, problem, evaluations - len(values))
        else:
            self.tell(values)

    def act(self, actions: Any) -> None:
        self._started.set_actions(actions)
        self._resume(_NO_VALUES)

    def suggest(self, weights: Weights) -> Floats:
        """The actions that the compiled controller would take at this decision."""
        return self._started.suggest(weights)

    def survey(self) -> tuple[Floats, Floats]:
        """Under a controller, the latest observations, and each island's claim on the budget before steering."""
        if self._driver is None:
            return np.zeros((MAX_ISLANDS, len(OBSERVATIONS))), np.zeros(MAX_ISLANDS)
        return self._driver.observations(), self._driver.claims()

    @property
    def asking_island(self) -> int:
        """The first island among those that ask; -1 for the first sample."""
        return int(self.log.islands(self._asked[:1])[0])

    @property
    def controls(self) -> list[list[str]]:
        """For each island, the name of each column of its actions."""
        names: list[list[str]] = [[] for _ in range(MAX_ISLANDS)]
        if self._driver:
            plan = self._driver.program.plan
            for control, heads in zip(plan.controls, plan.heads, strict=True):
                names[control["lane"]].append(heads[0] if control["column"] else "priority")
        return names

    def outcome(self) -> Outcome:
        return self._described(self.log.outcome(self._first_keys, self._asked), self.log, bool(self.check.noisy))

    def _described(self, found: Outcome, source: Evaluations, noisy: bool) -> Outcome:
        return replace(
            found,
            noisy=noisy,
            islands=self.log.record(len(self.pipeline.islands) if self.pipeline else 0, source),
            pipeline=self.pipeline,
            generations=self._driver.generations if self._driver else 0,
            island_evaluations=tuple(self._driver.program.lanes["evaluations_seen"].tolist()) if self._driver else (),
        )

    @property
    def _started(self) -> Driver:
        assert self._driver
        return self._driver

    @property
    def _searching(self) -> bool:
        return self._driver is not None and self.check.point is None

    @property
    def _asked(self) -> Ints:
        return self._started.asked() if self._searching else self._ids

    def _go_on(self) -> None:
        """Ask for what comes next: a point to check, the first sample, or the islands' trials."""
        log, check = self.log, self.check
        spent = log.exhausted or log.spent >= max(self.budget - check.reserve, 1)
        if check.point is None:
            check.begin(log, last=spent)
        if check.met or log.spent >= self.budget or (spent and check.point is None):
            self.done, check.point = True, None
        elif check.point is not None:
            self._points = check.point[None]
            self._ids = log.propose(self.space.to_unit(self._points), self._points)
        elif self._sample is None:
            self._ask_for_sample()
        else:
            self._driver = self._driver or self._start(self._sample)
            self._driver.aim(check.threshold, self.budget - check.reserve)
            self._resume(_NO_VALUES)

    def _ask_for_sample(self) -> None:
        step, left = self.pipeline.sample if self.pipeline else DEFAULT_SAMPLE, self.budget - self.evaluations
        self._sample_x, points = first_points(self.space, left, self._seed, step, self._batch, self._x0)
        first = self.log.next_id
        self._sample_ids = self.log.propose(self._sample_x, points, recall=True)
        self._ids = np.arange(first, self.log.next_id)
        self._points = self.log.entries(self._ids).points
        if not len(self._ids):
            self.tell()

    def _take_sample(self) -> None:
        self._sample = Sample(self._sample_x, self.log.entries(self._sample_ids).values)
        self._first_keys = np.append(self._first_keys, self.log.entries(self._ids).keys)

    def _start(self, sample: Sample) -> Driver:
        # Earlier points may be countless and huddle together, so only the sample speaks for the whole box.
        self.pipeline = self._design if isinstance(self._design, Pipeline) else self._design(sample)
        program = Program(self.pipeline, self.log.address, self.space.free_dim, self._seed)
        return Driver(
            program, self.log, self.space, sample.typical_cost, self._noisy, self._controller, self._objective
        )

    def _resume(self, values: Floats, problem: Problem | None = None, allowance: int = 0) -> None:
        if self._started.resume(values, problem, allowance) == tables.FINISHED:
            self._go_on()


class _NoiseFreeEpisode(Episode):
    """The search sees noisy costs. The outcome has the noise-free ones, and ends the episode at the optimum."""

    def __init__(self, problem: Problem, *arguments: Any, sample: Sample | None, controller: Controller) -> None:
        noisy = problem.noisy is not False
        super().__init__(problem.space, *arguments, sample=sample, controller=controller, noisy=noisy)
        self._problem, self._truth, self._true_first_keys = problem, Evaluations(self.space, self.budget), np.empty(0)
        if sample:
            self._score(sample.in_box(self.space), sample.values)

    def tell(self, values: Floats = _NO_VALUES, residuals: Floats | None = None) -> None:
        points, islands = self.ask()[: len(values)], self.log.islands(self._asked[: len(values)])
        super().tell(values, residuals)
        self._score(points, values, islands)

    def run(self, problem: Problem, evaluations: int) -> None:
        self.tell(*problem.measure(self.ask()))

    def outcome(self) -> Outcome:
        return self._described(self._truth.outcome(self._true_first_keys), self._truth, noisy=False)

    def _score(self, points: Floats, values: Floats, islands: Ints = NO_IDS) -> None:
        self._truth.add(points[:, :0], points, self._problem.without_noise(points, values), islands=islands)
        if not len(self._true_first_keys):
            self._true_first_keys = self._truth.entries().keys
        self.done |= self._truth.best_key <= solved_cost(self._problem)


def problem_episode(
    problem: Problem,
    pipeline: Pipeline | Callable[[Sample], Pipeline],
    budget: int,
    seed: int,
    *,
    sample: Sample | None = None,
    controller: Controller = None,
) -> Episode:
    """An episode that stops once it is within SOLVED_ERROR of the problem's optimum, if that is known."""
    if problem.noise_free:
        return _NoiseFreeEpisode(problem, budget, seed, pipeline, sample=sample, controller=controller)
    return Episode(
        problem.space,
        budget,
        seed,
        pipeline,
        sample=sample,
        controller=controller,
        target=NoiseCheck.of(problem),
        noisy=problem.noisy,
        objective=compiled_objective(problem),
    )


def compiled_objective(problem: Problem) -> CompiledObjective | None:
    """The problem's objective, if the engine can evaluate it alone."""
    return problem.fun if isinstance(problem.fun, CompiledObjective) and not problem.constraints else None


def run_episode(
    problem: Problem,
    pipeline: Pipeline | Callable[[Sample], Pipeline],
    budget: int,
    seed: int,
    *,
    sample: Sample | None = None,
    controller: Controller = None,
) -> Outcome:
    episode = problem_episode(problem, pipeline, budget, seed, sample=sample, controller=controller)
    episode.advance(problem)
    return episode.outcome()
