"""One search on one problem: its first sample, what is asked and told, and its outcome."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..problems.arrays import Flags, Floats
from ..problems.compiled import CompiledObjective
from ..problems.measures import SOLVED_ERROR, Trace
from ..problems.problem import Problem
from ..problems.space import Space
from . import tables
from .control import OBSERVATIONS, PAUSE, Controller, Weights
from .errands import Errands
from .grammar import MAX_ISLANDS
from .ledger import open_ledger, record, statement, violation
from .memo import Memo
from .outcome import Outcome
from .pipeline import DEFAULT_SAMPLE, Pipeline
from .program import Program
from .sample import Sample, sample_points
from .state import INFEASIBLE

_NO_VALUES = np.empty((0, 1))
_ALL_PAID = np.empty(0, bool)


class Episode:
    """Ask for points, tell their values, and read the outcome at any time.

    `pipeline` may be a function that designs one from the first sample. That sample is asked for first, with the
    rows of `x0` (in the box) at its head, unless `sample` brings it. `known` points are free of charge, and `spent`
    ones are charged. With a compiled `objective`, the engine evaluates everything after the sample by itself.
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
        target: float | None = None,
        batch: int = 1,
        noisy: bool | None = None,
        objective: CompiledObjective | None = None,
    ) -> None:
        self.space, self.budget, self.done = space, budget, False
        self.pipeline = pipeline if isinstance(pipeline, Pipeline) else None
        self._design, self._seed, self._controller, self._objective = pipeline, seed, controller, objective
        self._target = -np.inf if target is None else float(target)
        self._shared = open_ledger(budget, batch, np.array(space.unit_steps, float), bool(noisy), noisy is not None)
        self._registers = np.array([tables.BREATHING, -1, -1, 0, 0])
        self._memo = Memo(space.combinations) if np.all(space.integer) and not noisy else None
        self._errands: Errands | None = None
        self._seen: list[Sample] = []
        self._sample_costs = np.empty(0)
        self._best_seen = space.lower
        self._recall = self._memo or (Memo(None) if known or spent else None)
        for earlier, free in ((known, True), (spent, False)):
            if earlier and self._recall:
                self._recall.learn(self._in_box(earlier), earlier.values)
                self._take(earlier, np.full(len(earlier.x), free))
        if sample is not None:
            if self._memo:
                self._memo.learn(self._in_box(sample), sample.values)
            self._start(sample, _ALL_PAID)
        elif not self.done:
            self._first, self._first_in_box = self._first_points(x0, batch)
            self._points = self._recall.filter(self._first_in_box) if self._recall else self._first_in_box
            if not len(self._points):
                self.tell(_NO_VALUES)

    @property
    def evaluations(self) -> int:
        return int(self._registers[tables.EVALUATIONS])

    @property
    def exhausted(self) -> bool:
        """Whether every point of the box has been evaluated."""
        return self._memo.exhausted if self._memo else bool(self._seen and not self.space.free_dim)

    def ask(self) -> Floats:
        """The points whose values come next, in the box."""
        return self._errands.points if self._errands and not self._memo else self._points

    def tell(self, values: Floats) -> None:
        """Give the cost and constraint values of each asked point. Fewer rows than points end the episode."""
        last = len(values) < len(self.ask())
        if self._errands is None:
            self.done = last
            values, free = self._recall.complete(values) if self._recall else (values, _ALL_PAID)
            return self._start(Sample(self._first[: len(values)], values, self._first_in_box[: len(values)]), free)
        if last:
            self._shared.budget = self.evaluations + len(values)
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
        if self._errands is None or self._memo:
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
        if self._errands is None:
            return np.zeros((MAX_ISLANDS, len(OBSERVATIONS))), np.zeros(MAX_ISLANDS)
        return self._errands.observations(), self._errands.claims()

    @property
    def asking_island(self) -> int:
        """The first island among those that ask; -1 for the first sample."""
        return int(self._errands.program.lanes["waiting"].argmax()) if self._errands else -1

    @property
    def controls(self) -> list[list[str]]:
        """For each island, the name of each column of its actions."""
        names: list[list[str]] = [[] for _ in range(MAX_ISLANDS)]
        if self._errands:
            plan = self._errands.program.plan
            for control, heads in zip(plan.controls, plan.heads, strict=True):
                names[control["lane"]].append(heads[0] if control["column"] else "priority")
        return names

    def outcome(self) -> Outcome:
        evaluations, best_x, values, counts, costs = statement(self._shared)
        feasible = self._sample_costs[self._sample_costs < INFEASIBLE]
        # The ledger keeps the first of equals, so a tie with the sample means that the best point is from there.
        improved = len(self._sample_costs) and Sample(best_x, values[None]).costs[0] < self._sample_costs[0]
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
            island_evaluations=tuple(self._errands.program.lanes["evaluations_seen"].tolist()) if self._errands else (),
        )

    @property
    def _started(self) -> Errands:
        assert self._errands
        return self._errands

    def _first_points(self, x0: Floats | None, batch: int) -> tuple[Floats, Floats]:
        """In the cube and in the box."""
        step = self.pipeline.sample if self.pipeline else DEFAULT_SAMPLE
        left = self.budget - self.evaluations
        x = sample_points(self.space, left, self._seed, step, batch)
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

    def _take(self, sample: Sample, free: Flags) -> None:
        """Enter points that no island proposed."""
        x, values = np.array(sample.x, float, order="C"), np.array(sample.values, float, order="C")
        if not len(x):
            return
        keys = np.empty(len(x))
        record(self._shared, x, values, keys, free)
        best = keys.argmin()
        if not self._seen or keys[best] < self._sample_costs[0]:
            self._best_seen = self.space.to_box(x[best]) if sample.points is None else sample.points[best].copy()
        self._seen.append(Sample(x, values))
        self._sample_costs = np.sort(np.append(self._sample_costs, keys))
        self._registers[tables.EVALUATIONS] += len(x) - free.sum()
        self.done |= bool(self._sample_costs[0] <= self._target or self.exhausted or self.evaluations >= self.budget)

    def _start(self, sample: Sample, recalled: Flags) -> None:
        fresh = ~recalled if len(recalled) else slice(None)
        points = None if sample.points is None else sample.points[fresh]
        self._take(Sample(sample.x[fresh], sample.values[fresh], points), _ALL_PAID)
        if self.done or not self._seen:
            return
        seen = Sample(np.vstack([part.x for part in self._seen]), np.vstack([part.values for part in self._seen]))
        # Earlier points may be countless and huddle together, so only the sample speaks for the whole box.
        self.pipeline = self._design if isinstance(self._design, Pipeline) else self._design(sample)
        program = Program(self.pipeline, self._shared, self.space.free_dim, self._seed)
        costs, order = np.sort(sample.costs), np.argsort(seen.costs, kind="stable")
        comparable = costs[costs < (INFEASIBLE if costs[0] < INFEASIBLE else np.inf)]
        typical = comparable[len(comparable) // 2] if len(comparable) else np.inf
        ranked = seen.x[order], self._sample_costs.copy(), float(typical)
        self._errands = Errands(
            program, self._shared, self._registers, self.space, ranked, self._target, self._controller, self._objective
        )
        self._resume(_NO_VALUES, _ALL_PAID)

    def _resume(self, values: Floats, free: Flags, problem: Problem | None = None, allowance: int = 0) -> None:
        """As `Errands.resume`, but answers a batch from the memo if it has no new point."""
        errands, memo = self._started, self._memo
        status = errands.resume(values, free, problem, allowance)
        while memo and not memo.exhausted and status == tables.NEEDS_VALUES:
            self._points = memo.filter(errands.points)
            if len(self._points):
                return
            status = errands.resume(*memo.complete(_NO_VALUES))
        self.done |= status == tables.FINISHED or bool(memo and memo.exhausted)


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
    return Episode(
        problem.space,
        budget,
        seed,
        pipeline,
        sample=sample,
        controller=controller,
        target=None if problem.optimum is None else _solved_cost(problem.optimum),
        noisy=problem.noisy,
        objective=compiled_objective(problem),
    )


def compiled_objective(problem: Problem) -> CompiledObjective | None:
    """The problem's objective, if the engine can evaluate it alone."""
    plain = not (problem.constraints or np.any(problem.space.integer))
    return problem.fun if plain and isinstance(problem.fun, CompiledObjective) else None


def _solved_cost(optimum: float) -> float:
    target = optimum + SOLVED_ERROR
    return target if target - optimum <= SOLVED_ERROR else float(np.nextafter(target, -np.inf))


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
