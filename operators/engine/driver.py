"""The Python side of the engine: it starts the compiled loop, serves its requests and resumes it."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from ...jit.checked import failed_place
from ...jit.structs import INDICES, MATRIX, VECTOR, entry_address
from ...problems.arrays import Floats, Ints
from ...problems.compiled import CompiledObjective
from ...problems.errors import InputError
from ...problems.problem import Problem
from ...problems.space import Space
from ..pipeline.grammar import MAX_ISLANDS
from ..plugins.entries import fault
from . import tables
from .callbacks import Caller
from .controller import forward
from .evaluations import NO_IDS, Evaluations
from .layout import Program
from .loop import advance, aim, new_engine
from .scheduler import unsteered_claims
from .weights import HEAD_SIZE, MAX_CONTROLS, OBSERVATION_BOUND, OBSERVATIONS, PAUSE, Controller, Weights, weight_arrays

HISTORY = 1000
_WORTH_A_CALLER = 2000  # evaluations; shorter searches are spared loading or compiling its kernel
_PYTHON_OBJECTIVE = (0, np.empty(0), np.empty(0, np.int64))


@cache
def _entry(objective_kernel: Any) -> int:
    return entry_address(objective_kernel, (MATRIX, VECTOR, INDICES, VECTOR))


class Driver:
    """The islands start from all that the `log` holds."""

    def __init__(
        self,
        program: Program,
        log: Evaluations,
        space: Space,
        typical_cost: float,
        noisy: bool | None,
        controller: Controller,
        objective: CompiledObjective | None,
    ) -> None:
        self.program, self.points, self._log = program, np.empty((0, space.dim)), log
        self._registers, self._controller = np.array([tables.YIELDED, -1, -1, 0, 0]), controller
        self._inputs, self._actions = np.zeros((MAX_ISLANDS, HEAD_SIZE)), np.zeros((MAX_ISLANDS, MAX_CONTROLS))
        self._inputs[:, len(OBSERVATIONS)] = 1
        mode = tables.UNCONTROLLED if controller is None else tables.BY_PYTHON
        hidden = heads = np.empty((0, 0))
        if isinstance(controller, Mapping):
            mode, (hidden, heads) = tables.BY_WEIGHTS, weight_arrays(controller, program.plan.heads)
        has_plugin = any(not binding.declared.builtin for binding in program.plan.bindings)
        compiled = (_entry(objective.kernel), objective.reals, objective.ints) if objective else _PYTHON_OBJECTIVE
        seen = log.entries()
        order = np.argsort(seen.keys, kind="stable")
        self._engine, self._address = new_engine(
            log.address,
            (program.slots, program.lanes, program.knobs, self._registers, program.lanes["island"].copy()),
            (*compiled, bool(noisy), noisy is not None),
            (seen.x[order], seen.keys[order], typical_cost, HISTORY * has_plugin),
            (mode, program.plan.controls, hidden, heads, self._inputs, self._actions),
        )

    def observations(self) -> Floats:
        return self._inputs[:, : len(OBSERVATIONS)].clip(-OBSERVATION_BOUND, OBSERVATION_BOUND)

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

    def aim(self, target: float, budget: int) -> None:
        aim(self._address, float(target), budget)

    def claims(self) -> Floats:
        claims = np.zeros(MAX_ISLANDS)
        unsteered_claims(self._engine, claims)
        return claims

    def suggest(self, weights: Weights) -> Floats:
        self._engine.hidden, self._engine.heads = weight_arrays(weights, self.program.plan.heads)
        forward(self._engine)
        return self._actions.clip(-1, 1)

    def set_actions(self, actions: Any) -> None:
        actions = np.asarray(actions, float)
        if actions.shape != self._actions.shape or np.isnan(actions).any():
            raise InputError(f"a controller must give numbers of shape {self._actions.shape}, got {actions.shape}")
        self._actions[:] = actions

    def resume(self, values: Floats, problem: Problem | None = None, allowance: int = 0) -> int:
        """Run until the engine needs values for `points` or a paused decision, or has finished; returns which.

        Batches that fit into `allowance` go straight to `problem`.
        """
        registers, program = self._registers, self.program
        plain = problem and not (problem.vectorized or problem.constraints or problem.residuals)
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
            elif status == tables.FINISHED or (status == tables.NEEDS_ACTIONS and self._controller is PAUSE):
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
                raise InputError(f"the pipeline stopped asking for new points: {program.pipeline}")

    def _blame_plugin(self, error: Exception) -> None:
        """Raise something clearer than what came out of the compiled loop, if there is anything."""
        if isinstance(error.__cause__, KeyboardInterrupt):  # Numba wraps one that arrives as it returns.
            raise error.__cause__ from None
        lane = self._registers[tables.CURRENT]
        declared = self.program.current_operator(lane)
        if lane >= 0 and declared.compiled and not declared.builtin:
            vars(error)["optloom_place"] = failed_place()
            raise fault(declared, f"raised {type(error).__name__}: {error}", error) from error
