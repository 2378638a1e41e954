"""One search on one problem: the Python side of the engine."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from ..problems.arrays import Flags, Floats
from ..problems.compiled import CompiledObjective
from ..problems.errors import InputError
from ..problems.measures import SOLVED_ERROR, Trace
from ..problems.problem import Problem
from ..problems.space import Space
from . import tables
from .binding import fault
from .calling import Caller
from .control import HEAD_SIZE, MAX_CONTROLS, OBSERVATION_BOUND, OBSERVATIONS, PAUSE, Controller, Weights, weight_arrays
from .engine import advance, new_engine
from .grammar import MAX_ISLANDS
from .ledger import open_ledger, record, statement, violation
from .memo import Memo
from .outcome import Outcome
from .pipeline import DEFAULT_SAMPLE, Pipeline
from .program import Program
from .sample import Sample, sample_points
from .schedule import unsteered_claims
from .state import INFEASIBLE
from .steering import forward
from .structs import INDICES, MATRIX, VECTOR, entry_address

HISTORY = 1000
_WORTH_A_CALLER = 2000  # evaluations; shorter searches are spared loading or compiling its kernel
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
        self._program: Program | None = None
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
        return self._points

    def tell(self, values: Floats) -> None:
        """Give the cost and constraint values of each asked point. Fewer rows than points end the episode."""
        last = len(values) < len(self._points)
        if self._program is None:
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
                return self._observations()
            self.run(problem, self.budget)
        return None

    def run(self, problem: Problem, evaluations: int) -> None:
        """Ask, evaluate and tell at the least cost: one batch, or more while they fit into `evaluations`.

        An exception's `optloom_values`, if it has any, are for the first of the points that `ask` gives then.
        """
        values = problem.evaluate(self._points)
        if self._program is None or self._memo:
            return self.tell(values)
        self._resume(values, _ALL_PAID, problem, evaluations - len(values))

    def act(self, actions: Any) -> None:
        self._set_actions(actions)
        self._resume(_NO_VALUES, _ALL_PAID)

    def suggest(self, weights: Weights) -> Floats:
        """The actions that the compiled controller would take at this decision."""
        assert self._program
        self._engine.hidden, self._engine.heads = weight_arrays(weights, self._program.plan.heads)
        forward(self._engine)
        return self._actions.clip(-1, 1)

    def survey(self) -> tuple[Floats, Floats]:
        """Under a controller, the latest observations, and each island's claim on the budget before steering."""
        claims = np.zeros(MAX_ISLANDS)
        if self._program:
            unsteered_claims(self._engine, claims)
        return self._observations() if self._program else np.zeros((MAX_ISLANDS, len(OBSERVATIONS))), claims

    @property
    def asking_island(self) -> int:
        """The first island among those that ask; -1 for the first sample."""
        return int(self._program.lanes["waiting"].argmax()) if self._program else -1

    @property
    def controls(self) -> list[list[str]]:
        """For each island, the name of each column of its actions."""
        names: list[list[str]] = [[] for _ in range(MAX_ISLANDS)]
        if self._program:
            for control, heads in zip(self._program.plan.controls, self._program.plan.heads, strict=True):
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
            island_evaluations=tuple(self._program.lanes["evaluations_seen"].tolist()) if self._program else (),
        )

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
        program = self._program = Program(self.pipeline, self._shared, self.space.free_dim, self._seed)
        costs, order = np.sort(sample.costs), np.argsort(seen.costs, kind="stable")
        comparable = costs[costs < (INFEASIBLE if costs[0] < INFEASIBLE else np.inf)]
        typical = comparable[len(comparable) // 2] if len(comparable) else np.inf
        has_plugin = any(not binding.declared.builtin for binding in program.plan.bindings)
        objective = self._objective
        compiled = (_entry(objective.kernel), objective.reals, objective.ints) if objective else _PYTHON_OBJECTIVE
        self._engine, self._address = new_engine(
            self._shared,
            (program.slots, program.lanes, program.knobs, self._registers, program.lanes["island"].copy()),
            (np.array(self.space.table), *compiled, self._target),
            (seen.x[order], self._sample_costs.copy(), float(typical), HISTORY * has_plugin),
            self._controller_tables(program),
        )
        self._resume(_NO_VALUES, _ALL_PAID)

    def _controller_tables(self, program: Program) -> tuple[int, Any, Floats, Floats, Floats, Floats]:
        self._inputs, self._actions = np.zeros((MAX_ISLANDS, HEAD_SIZE)), np.zeros((MAX_ISLANDS, MAX_CONTROLS))
        self._inputs[:, len(OBSERVATIONS)] = 1
        mode = tables.UNCONTROLLED if self._controller is None else tables.BY_PYTHON
        hidden = heads = np.empty((0, 0))
        if isinstance(self._controller, Mapping):
            mode, (hidden, heads) = tables.BY_WEIGHTS, weight_arrays(self._controller, program.plan.heads)
        return mode, program.plan.controls, hidden, heads, self._inputs, self._actions

    def _observations(self) -> Floats:
        return self._inputs[:, : len(OBSERVATIONS)].clip(-OBSERVATION_BOUND, OBSERVATION_BOUND)

    def _set_actions(self, actions: Any) -> None:
        actions = np.asarray(actions, float)
        if actions.shape != self._actions.shape or np.isnan(actions).any():
            raise InputError(f"a controller must give numbers of shape {self._actions.shape}, got {actions.shape}")
        self._actions[:] = actions

    def _resume(self, values: Floats, free: Flags, problem: Problem | None = None, allowance: int = 0) -> None:
        """Run the engine, doing its errands, until it needs values or a paused decision, or has finished.

        Batches that fit into `allowance` go straight to `problem`.
        """
        registers, program = self._registers, self._program
        assert program
        plain = problem and not (problem.vectorized or problem.constraints)
        caller = Caller(problem) if problem and plain and allowance >= _WORTH_A_CALLER else None
        while True:
            try:
                if caller:
                    points, allowance = caller.advance(self._address, registers, values, free, allowance)
                else:
                    points = advance(self._address, values, free)
            except Exception as error:
                if isinstance(error.__cause__, KeyboardInterrupt):  # Numba wraps one that arrives as it returns.
                    raise error.__cause__ from None
                declared = program.current_operator(registers[tables.CURRENT])
                if declared.builtin or not declared.compiled or registers[tables.CURRENT] < 0:
                    raise
                # Compiled code knows no lines; run as Python, the operator fails again with one.
                program.run_python_operator(registers[tables.CURRENT])
                raise fault(declared, f"raised {type(error).__name__}: {error}", error) from error
            status = registers.item(tables.STATUS)
            if status == tables.NEEDS_VALUES and problem:
                self._points = points
                if caller:
                    return caller.raise_failure()
                if (allowance := allowance - len(points)) < 0:
                    return
                values = problem.evaluate(points)
                continue
            if self._memo and self._memo.exhausted:
                status = tables.FINISHED
            if status == tables.NEEDS_VALUES:
                self._points = self._memo.filter(points) if self._memo else points
                if not self._memo or len(self._points):
                    return
                values, free = self._memo.complete(_NO_VALUES)
            elif status == tables.FINISHED:
                self.done = True
                return
            elif status == tables.NEEDS_ACTIONS:
                if self._controller is PAUSE:
                    return
                assert callable(self._controller)
                self._set_actions(self._controller(self._observations()))
            elif status == tables.NEEDS_OPERATOR:
                registers[tables.ANSWER] = program.run_python_operator(registers[tables.CURRENT])
            elif status == tables.MISSHAPEN:
                lane = registers[tables.CURRENT]
                raise fault(program.current_operator(lane), program.describe_shapes(lane))
            elif status == tables.STUCK:
                raise InputError(f"the pipeline stopped asking for new points: {self.pipeline}")


_PYTHON_OBJECTIVE = (0, np.empty(0), np.empty(0, np.int64))


@cache
def _entry(objective_kernel: Any) -> int:
    return entry_address(objective_kernel, (MATRIX, VECTOR, INDICES, VECTOR))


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
