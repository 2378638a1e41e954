"""Runs the engine and a plain Python objective in turn without leaving compiled code.

Returning to Python for each batch costs almost as much as a generation of CMA-ES.
"""

from functools import cache

import numpy as np

from ...jit.callbacks import Callback, call_rows
from ...jit.kernels import kernel
from ...jit.structs import call_for_matrix, entry_address
from ...problems.arrays import Floats, Ints
from ...problems.problem import Problem
from ...problems.returns import as_cost
from .compilation import engine_job
from .tables import NEEDS_VALUES, STATUS


class Caller:
    """For a problem without constraints, whose objective takes one point."""

    def __init__(self, problem: Problem) -> None:
        fun, args = problem.fun, problem.args
        self._callback = Callback((lambda x: fun(x, *args)) if args else fun, as_cost, problem.dim)

    def advance(self, address: int, registers: Ints, values: Floats, allowance: int) -> tuple[Floats, int]:
        """As `loop.advance`, but evaluates the batches that fit into `allowance`; also returns what is left of it."""
        callback = self._callback.words, self._callback.scratch
        points, self._finished, left = _advance(_advance_entry(), address, registers, values, allowance, *callback)
        return points, left

    def raise_failure(self) -> None:
        """Raise what stopped the last `advance`, if anything did, as `Problem.evaluate` would have."""
        try:
            self._callback.raise_failure()
        except BaseException as error:
            vars(error)["optloom_values"] = self._finished
            raise


@cache
def _advance_entry() -> int:
    """Called by its address, the engine is the very code that other searches run, with the same rounding."""
    return entry_address(*engine_job())


@kernel
def _advance(
    entry: int, address: int, registers: Ints, values: Floats, allowance: int, words: Ints, scratch: Floats
) -> tuple[Floats, Floats, int]:
    while True:
        points = call_for_matrix(entry, (address, values))
        if registers[STATUS] != NEEDS_VALUES or len(points) > allowance:
            return points, values, allowance
        allowance -= len(points)
        values = np.empty((len(points), 1))
        finished = call_rows(points, values, words, scratch)
        if finished < len(points):
            return points, values[:finished], allowance
