"""One search on one problem: its first sample, what is asked and told, and its outcome."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...problems.arrays import Flags, Floats
from ...problems.compiled import CompiledObjective
from ...problems.measures import Trace
from ...problems.problem import Problem
from ...problems.space import Space
from ..pipeline.grammar import MAX_ISLANDS
from ..pipeline.text import DEFAULT_SAMPLE, Pipeline
from . import tables
from .driver import Driver
from .evaluations import open_ledger, record, statement, violation
from .island import INFEASIBLE
from .layout import Program
from .memo import Memo
from .noise import NoiseCheck, solved_cost
from .outcome import Outcome
from .sample import Sample, sample_points
from .weights import OBSERVATIONS, PAUSE, Controller, Weights

_NO_VALUES = np.empty((0, 1))
_ALL_PAID = np.empty(0, bool)


class Episode:
    """Ask for points, tell their values, and read the outcome at any time.

    `pipeline` may be a function that designs one from the first sample. That sample is asked for first, with the
    rows of `x0` (in the box) at its head, unless `sample` brings it. `known` points are free of charge, and `spent`
    ones are charged. With a compiled `objective`, the engine evaluates everything after the sample by itself.
    A `target`, which may come as the check that guards it, ends the episode once it is shown to be met.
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
    ) -> None:
        self.space, self.budget, self.done = space, budget, False
        self.pipeline = pipeline if isinstance(pipeline, Pipeline) else None
        self._design, self._seed, self._controller, self._objective = pipeline, seed, controller, objective
        self._x0, self._batch = x0, batch
        self.check = (
            target if isinstance(target, NoiseCheck) else NoiseCheck(-np.inf if target is None else target, noisy)
        )
        self._target, self._search_budget = self.check.target, max(budget - self.check.reserve, 1)
        steps = np.array(space.unit_steps, float)
        self._shared = open_ledger(self._search_budget, batch, steps, bool(noisy), noisy is not None)
        self._registers = np.array([tables.YIELDED, -1, -1, 0, 0])
        self._memo = Memo(space.combinations) if np.all(space.integer) and not noisy else None
        self._driver: Driver | None = None
        self._seen: list[Sample] = []
        self._sample_costs = np.empty(0)
        self._sample: Sample | None = None
        self._best_seen, self._best_seen_cost = space.lower, np.inf
        self._recall = self._memo or (Memo(None) if known or spent else None)
        for earlier, free in ((known, True), (spent, False)):
            if earlier and self._recall:
                self._recall.learn(self._in_box(earlier), earlier.values)
                self._take(earlier, np.full(len(earlier.x), free))
                if free and self._best_seen_cost <= self._target and not noisy:
                    self.check.noisy = False  # The caller vouches for these.
        if sample is None:
            self._go_on()
        else:
            if self._memo:
                self._memo.learn(self._in_box(sample), sample.values)
            self._take_sample(sample, _ALL_PAID)

    @property
    def evaluations(self) -> int:
        return int(self._registers[tables.EVALUATIONS])

    @property
    def exhausted(self) -> bool:
        """Whether every point of the box has been evaluated."""
        return self._memo.exhausted if self._memo else bool(self._seen and not self.space.free_dim)

    def ask(self) -> Floats:
        """The points whose values come next, in the box."""
        if self.check.point is not None:
            return self.check.point[None]
        return self._driver.points if self._driver and not self._memo else self._points

    def tell(self, values: Floats) -> None:
        """Give the cost and constraint values of each asked point. Fewer rows than points end the episode."""
        if len(values) < len(self.ask()):
            self.budget = self._search_budget = self._shared.budget = self.evaluations + len(values)
        if self.check.point is not None:
            return self._take_repeat(values)
        if self._driver is None:
            values, free = self._recall.complete(values) if self._recall else (values, _ALL_PAID)
            first = Sample(self._first[: len(values)], values, self._first_in_box[: len(values)])
            return self._take_sample(first, free)
        self._resume(*(self._memo.complete(values) if self._memo else (values, _ALL_PAID)))

    def advance(self, problem: Problem) -> Floats | None:
        """Run to the end; or, under the PAUSE controller, to the next decision, whose observations it returns."""
        while not self.done:
            if self._controller is PAUSE and self._registers[tables.STATUS] == tables.NEEDS_ACTIONS:
                return self._started.observations()
            self.run(problem, self.budget)
        return None

    def run(self, problem: Problem, evaluations: int) -> None:
        """Ask, evaluate and tell at the least cost: one batch, or more while they fit into `evaluations`.

        An exception's `optloom_values`, if it has any, are for the first of the points that `ask` gives then.
        """
        values = problem.evaluate(self.ask())
        if self._driver is None or self._memo or self.check.point is not None:
            return self.tell(values)
        self._resume(values, _ALL_PAID, problem, evaluations - len(values))

    def act(self, actions: Any) -> None:
        self._started.set_actions(actions)
        self._resume(_NO_VALUES, _ALL_PAID)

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
        return int(self._driver.program.lanes["waiting"].argmax()) if self._driver else -1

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
        evaluations, best_x, values, counts, costs = statement(self._shared)
        feasible = self._sample_costs[self._sample_costs < INFEASIBLE]
        # The ledger keeps the first of equals, so a tie with the sample means that the best point is from there.
        improved = Sample(best_x, values[None]).costs[0] < self._best_seen_cost
        return Outcome(
            x=self.space.to_box(best_x) if improved else self._best_seen.copy(),
            cost=float(values[0]),
            violation=violation(values[None], 0),
            evaluations=evaluations,
            generations=int(self._registers[tables.GENERATIONS]),
            trace=Trace(counts.copy(), costs.copy()),
            start_cost=float(feasible[0]) if len(feasible) else np.inf,
            sample_median=float(feasible[len(feasible) // 2]) if len(feasible) else np.inf,
            pipeline=self.pipeline,
            island_evaluations=tuple(self._driver.program.lanes["evaluations_seen"].tolist()) if self._driver else (),
            noisy=bool(self.check.noisy),
        )

    @property
    def _started(self) -> Driver:
        assert self._driver
        return self._driver

    def _first_points(self) -> tuple[Floats, Floats]:
        """In the cube and in the box."""
        step = self.pipeline.sample if self.pipeline else DEFAULT_SAMPLE
        x0, left = self._x0, self.budget - self.evaluations
        x = sample_points(self.space, left, self._seed, step, self._batch)
        points = self.space.to_box(x)
        if x0 is None:
            return x, points
        given = np.atleast_2d(x0)[: left if self.space.free_dim else 1]
        # The given points displace the last drawn ones, so that the centre stays.
        drawn = np.flatnonzero([not (point == given).all(axis=1).any() for point in points])
        drawn = drawn[: max(len(x) - len(given), 0)]
        return np.vstack([self.space.to_unit(given), x[drawn]]), np.vstack([given, points[drawn]])

    def _in_box(self, sample: Sample) -> Floats:
        return self.space.to_box(sample.x) if sample.points is None else sample.points

    def _enter(self, sample: Sample, free: Flags) -> Floats:
        """Charge points that no island proposed, and return their ordering keys."""
        x, values = np.array(sample.x, float, order="C"), np.array(sample.values, float, order="C")
        keys, before = np.empty(len(x)), self._shared.best_cost
        record(self._shared, x, values, keys, free)
        best = keys.argmin()
        if keys[best] < before or not self._seen:
            self._best_seen, self._best_seen_cost = self._in_box(sample)[best].copy(), keys[best]
        self._registers[tables.EVALUATIONS] += len(x) - free.sum()
        return keys

    def _take(self, sample: Sample, free: Flags) -> None:
        if len(sample.x):
            self._sample_costs = np.sort(np.append(self._sample_costs, self._enter(sample, free)))
            self._seen.append(sample)

    def _take_sample(self, sample: Sample, recalled: Flags) -> None:
        fresh = ~recalled if len(recalled) else slice(None)
        self._take(Sample(sample.x[fresh], sample.values[fresh], self._in_box(sample)[fresh]), _ALL_PAID)
        self._sample = sample
        self._go_on()

    def _take_repeat(self, values: Floats) -> None:
        if len(values):
            self._enter(Sample(self.space.to_unit(self.ask()), values, self.ask()), _ALL_PAID)
            self.check.tell(values[0])
        self._after_check()

    def _go_on(self) -> None:
        """Take the next step of the search, unless it has come to its target, its budget or the last point."""
        spent = self.exhausted or self.evaluations >= self._search_budget
        if self._shared.best_cost <= self._target or (spent and self.check.reserve and self._shared.best_cost < np.inf):
            self._begin_check()
        elif spent:
            self.done = True
        elif self._driver:
            self._driver.aim_at(self._target)
            self._resume(_NO_VALUES, _ALL_PAID)
        elif self._sample:
            self._start(self._sample)
        else:
            self._first, self._first_in_box = self._first_points()
            self._points = self._recall.filter(self._first_in_box) if self._recall else self._first_in_box
            if not len(self._points):
                self.tell(_NO_VALUES)

    def _begin_check(self) -> None:
        if self.check.noisy is False:
            self.done, self.check.met = True, True
            return
        seen = self._seen[-1]
        row = np.argsort(seen.costs)[np.count_nonzero(seen.costs < np.inf) // 2]
        other = (self._in_box(seen)[row], seen.values[row]) if seen.costs[row] > self._shared.best_cost else None
        self.check.begin((self.outcome().x, self._shared.best_values.copy()), other)
        self._after_check()

    def _after_check(self) -> None:
        if self.check.met or self.evaluations >= self.budget:
            self.done, self.check.point = True, None
        elif self.check.point is None:
            self._search_budget = self._shared.budget = self.budget
            # The best cost was luck, so only a lower one is worth another check.
            self._target = min(self.check.target, float(np.nextafter(self._shared.best_cost, -np.inf)))
            self._go_on()

    def _start(self, sample: Sample) -> None:
        # Earlier points may be countless and huddle together, so only the sample speaks for the whole box.
        self.pipeline = self._design if isinstance(self._design, Pipeline) else self._design(sample)
        program = Program(self.pipeline, self._shared, self.space.free_dim, self._seed)
        costs, order = (
            np.sort(sample.costs),
            np.argsort(np.concatenate([part.costs for part in self._seen]), kind="stable"),
        )
        comparable = costs[costs < (INFEASIBLE if costs[0] < INFEASIBLE else np.inf)]
        typical = comparable[len(comparable) // 2] if len(comparable) else np.inf
        ranked = np.vstack([part.x for part in self._seen])[order], self._sample_costs.copy(), float(typical)
        self._driver = Driver(
            program, self._shared, self._registers, self.space, ranked, self._target, self._controller, self._objective
        )
        self._resume(_NO_VALUES, _ALL_PAID)

    def _resume(self, values: Floats, free: Flags, problem: Problem | None = None, allowance: int = 0) -> None:
        """As `Driver.resume`, but answers a batch from the memo if it has no new point."""
        driver, memo = self._started, self._memo
        status = driver.resume(values, free, problem, allowance)
        while memo and not memo.exhausted and status == tables.NEEDS_VALUES:
            self._points = memo.filter(driver.points)
            if len(self._points):
                return
            status = driver.resume(*memo.complete(_NO_VALUES))
        if status == tables.FINISHED or (memo and memo.exhausted):
            self._go_on()


class _NoiseFreeEpisode(Episode):
    """The search sees noisy costs. The outcome has the noise-free ones, and ends the episode at the optimum."""

    def __init__(self, problem: Problem, *arguments: Any, sample: Sample | None, controller: Controller) -> None:
        super().__init__(
            problem.space, *arguments, sample=sample, controller=controller, noisy=problem.noisy is not False
        )
        self._problem = problem
        self._truth = Outcome(problem.space.lower, np.nan, 0, 0, 0, Trace.empty(), np.inf, np.inf, None)
        if sample:
            self._score(self._in_box(sample), sample.values)

    def tell(self, values: Floats) -> None:
        points = self.ask()[: len(values)]
        super().tell(values)
        self._score(points, values)

    def run(self, problem: Problem, evaluations: int) -> None:
        self.tell(problem.evaluate(self.ask()))

    def outcome(self) -> Outcome:
        seen = super().outcome()
        return replace(
            self._truth,
            generations=seen.generations,
            pipeline=seen.pipeline,
            island_evaluations=seen.island_evaluations,
        )

    def _score(self, points: Floats, values: Floats) -> None:
        values = self._problem.without_noise(points, values)
        if not self._truth.evaluations:
            costs = np.sort(Sample(points, values).costs)
            if len(feasible := costs[costs < INFEASIBLE]):
                self._truth = replace(self._truth, start_cost=feasible[0], sample_median=feasible[len(feasible) // 2])
        self._truth = self._truth.including(points, values)
        self.done |= self._truth.cost <= solved_cost(self._problem) and not self._truth.violation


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
    plain = not (problem.constraints or np.any(problem.space.integer))
    return problem.fun if plain and isinstance(problem.fun, CompiledObjective) else None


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
