"""The Python side of the engine: it starts the compiled loop, serves its requests and resumes it."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from ...jit.checked import failed_place
from ...jit.events import raise_if_interrupt
from ...jit.structs import INDICES, MATRIX, VECTOR, entry_address
from ...problems.arrays import Floats, Ints
from ...problems.compiled import CompiledObjective
from ...problems.errors import InputError
from ...problems.problem import Problem
from ...problems.projection import Projection
from ...problems.space import Space
from ..pipeline.grammar import MAX_ISLANDS, MAX_LANES
from ..pipeline.text import Chain
from ..plugins.entries import fault
from . import tables
from .callbacks import Caller
from .controller import forward
from .evaluations import NO_IDS, Evaluations
from .layout import Program
from .log import DONE
from .loop import (
    NEVER,
    advance,
    aim,
    book,
    gathered_trials,
    new_engine,
    set_asynchronous,
    set_checkpoint,
    set_program,
    share_islands,
    share_start,
)
from .sample import Sample
from .scheduler import unsteered_claims
from .stages import Stages
from .survey import Survey, take_survey
from .weights import HEAD_SIZE, MAX_CONTROLS, OBSERVATION_BOUND, OBSERVATIONS, PAUSE, Controller, Weights, weight_arrays

HISTORY = 1000
_WORTH_A_CALLER = 2000  # evaluations; shorter searches are spared loading or compiling its kernel
_REPEATS_BEFORE_GIVING_UP = 2000  # Trials in a row that the constraints move onto points that are known.
_NO_EDGES = (np.empty((2, 0)), NEVER)
_FOR_THE_EPISODE = (tables.FINISHED, tables.PAUSED, tables.AT_EDGE, tables.BLOCKED)
_PYTHON_OBJECTIVE = (0, np.empty(0), np.empty(0, np.int64))


@cache
def _entry(objective_kernel: Any) -> int:
    return entry_address(objective_kernel, (MATRIX, VECTOR, INDICES, VECTOR))


class Driver:
    """The islands start from all that the `log` holds. A `projection` moves their trials onto its constraints."""

    def __init__(
        self,
        program: Program,
        stages: Stages,
        log: Evaluations,
        space: Space,
        sample: Sample,
        noisy: bool | None,
        controller: Controller,
        objective: CompiledObjective | None,
        projection: Projection | None = None,
    ) -> None:
        self._space, self._projection, self._repeats, self._repeats_since = space, projection, 0, 0
        self.program, self.points, self._log = program, np.empty((0, space.dim)), log
        self._registers, self._controller = np.array([tables.YIELDED, -1, -1, 0, 0]), controller
        self._inputs, self._actions = np.zeros((MAX_LANES, HEAD_SIZE)), np.zeros((MAX_LANES, MAX_CONTROLS))
        self._inputs[:, len(OBSERVATIONS)], self._stages = 1, stages
        mode = tables.UNCONTROLLED if controller is None else tables.BY_PYTHON
        mode = tables.BY_WEIGHTS if isinstance(controller, Mapping) else mode
        compiled = (_entry(objective.kernel), objective.reals, objective.ints) if objective else _PYTHON_OBJECTIVE
        if not program.spare:
            seen = log.entries()
            rows = np.flatnonzero(seen.status >= DONE)
            order, noise = rows[np.argsort(seen.keys[rows], kind="stable")], (bool(noisy), noisy is not None)
            # Traits come from the sample alone: among earlier points, a finite difference would pass for a probe.
            probed = np.array(sample.x, order="C"), np.array(sample.values, order="C")
            share_start(log.address, (*probed, seen.x[order], seen.keys[order]), noise)
        problem = (*compiled, sample.typical_cost, projection is not None)
        self._engine, self._address = new_engine(
            log.address, self._registers, problem, (mode, self._inputs, self._actions)
        )
        self._open(stages.so_far())

    def _open(self, designs: list[tuple[Chain, ...]]) -> None:
        program, controller = self.program, self._controller
        for islands in designs:
            program.open(islands)
        set_checkpoint(self._address, self._stages.checkpoint)
        if not designs:
            return
        self._set_program(controller if isinstance(controller, Mapping) else None)
        if not program.spare:
            has_plugin = any(not binding.declared.builtin for binding in program.bindings)
            share_islands(self._log.address, program.lanes["island"][program.open_lanes], HISTORY * has_plugin)
        program.link()

    def _set_program(self, weights: Weights | None) -> None:
        program = self.program
        arrays = (np.empty((0, 0)),) * 2 if weights is None else weight_arrays(weights, program.heads)
        set_program(self._address, (program.slots, program.lanes, program.knobs), (program.controls, *arrays))

    def survey(self) -> Survey:
        return take_survey(self._address, self.program.chains)

    def _of_open_islands(self, rows: Floats) -> Floats:
        """From a row for each lane, one for each open island, and zeros up to MAX_ISLANDS."""
        lanes, gathered = self.program.open_lanes, np.zeros((MAX_ISLANDS, *rows.shape[1:]))
        gathered[: len(lanes)] = rows[lanes]
        return gathered

    @property
    def out_of_points(self) -> bool:
        """Whether the islands find no more feasible points of an integer box."""
        return self._repeats > _REPEATS_BEFORE_GIVING_UP

    def observations(self) -> Floats:
        return self._of_open_islands(self._inputs[:, : len(OBSERVATIONS)]).clip(-OBSERVATION_BOUND, OBSERVATION_BOUND)

    @property
    def status(self) -> int:
        return int(self._registers[tables.STATUS])

    @property
    def generations(self) -> int:
        return int(self._registers[tables.GENERATIONS])

    def asked(self) -> Ints:
        """The ids of the latest batch."""
        return (
            np.arange(self._registers[tables.FIRST_ASKED], self._log.next_id)
            if self.status == tables.NEEDS_VALUES
            else NO_IDS
        )

    def aim(
        self,
        target: float,
        budget: int,
        pause_at: int = NEVER,
        for_noise: bool = False,
        edges: tuple[Floats, int] | None = None,
    ) -> None:
        aim(self._address, float(target), budget, (pause_at, for_noise), edges or _NO_EDGES)

    def set_asynchronous(self) -> None:
        set_asynchronous(self._address)

    def book(self, id: int, lane: int) -> None:
        book(self._address, id, lane)

    def claims(self) -> Floats:
        claims = np.zeros(MAX_LANES)
        unsteered_claims(self._engine, claims)
        return self._of_open_islands(claims)

    def suggest(self, weights: Weights) -> Floats:
        self._engine.hidden, self._engine.heads = weight_arrays(weights, self.program.heads)
        forward(self._engine)
        return self._of_open_islands(self._actions).clip(-1, 1)

    def set_actions(self, actions: Any) -> None:
        actions, shape, lanes = np.asarray(actions, float), (MAX_ISLANDS, MAX_CONTROLS), self.program.open_lanes
        if actions.shape != shape or np.isnan(actions).any():
            raise InputError(f"a controller must give numbers of shape {shape}, got {actions.shape}")
        self._actions[lanes] = actions[: len(lanes)]

    def resume(self, values: Floats, problem: Problem | None = None, allowance: int = 0) -> int:
        """Run until the engine needs values for `points` or has anything else for the episode; returns which.

        Batches that fit into `allowance` go straight to `problem`.
        """
        registers, program = self._registers, self.program
        plain = problem and not (
            problem.vectorized or problem.constraints or problem.residuals or self._space.variables
        )
        caller = Caller(problem) if problem and plain and allowance >= _WORTH_A_CALLER else None
        while True:
            try:
                if caller:
                    points, allowance = caller.advance(self._address, registers, values, allowance)
                else:
                    points = advance(self._address, values)
            except Exception as error:
                self._blame_plugin(error)
                raise
            status: int = registers.item(tables.STATUS)
            if status == tables.NEEDS_VALUES:
                self.points = points
                if caller:
                    caller.raise_failure()
                if caller or not problem or (allowance := allowance - len(points)) < 0:
                    return status
                values, residuals = problem.measure(points)
                if residuals is not None:
                    self._log.tell_residuals(self.asked(), residuals)
            elif status == tables.AT_CHECKPOINT:
                self._open(self._stages.advance(self._log.spent, self.survey))
            elif status == tables.NEEDS_REPAIR:
                self._repair()
                if self.out_of_points:
                    return tables.FINISHED
            elif status in _FOR_THE_EPISODE or (status == tables.NEEDS_ACTIONS and self._controller is PAUSE):
                return status
            elif status == tables.NEEDS_ACTIONS:
                assert callable(self._controller)
                self.set_actions(self._controller(self.observations()))
            elif status == tables.NEEDS_OPERATOR:
                registers[tables.ANSWER] = program.run_python_operator(registers[tables.CURRENT])
            elif status == tables.MISSHAPEN:
                lane = registers[tables.CURRENT]
                raise fault(program.current_operator(lane), program.describe_shapes(lane))
            elif status == tables.STUCK:
                raise InputError(f"the pipeline stopped asking for new points: {program}")

    def _repair(self) -> None:
        assert self._projection
        if self._repeats_since < self._log.next_id:
            self._repeats, self._repeats_since = 0, self._log.next_id
        for lane in range(len(self.program.lanes)):
            if len(trials := gathered_trials(self._address, lane)):
                trials[:] = self._projection.in_cube(self._space, trials)
                self._repeats += min(len(trials), _REPEATS_BEFORE_GIVING_UP // 10)

    def _blame_plugin(self, error: Exception) -> None:
        """Raise something clearer than what came out of the compiled loop, if there is anything."""
        raise_if_interrupt(error)
        lane = self._registers[tables.CURRENT]
        declared = self.program.current_operator(lane)
        if lane >= 0 and declared.compiled and not declared.builtin:
            vars(error)["optloom_place"] = failed_place()
            raise fault(declared, f"raised {type(error).__name__}: {error}", error) from error
