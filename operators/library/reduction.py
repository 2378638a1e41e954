"""Shrink a population as its attempt uses up the budget that was left when it began."""

import numpy as np

from ...jit.kernels import kernel
from ..engine.island import Island, Knobs
from ..pipeline.knobs import Knob
from ..pipeline.registry import operator
from .common import ranking, whole_batches
from .members import AttemptMemory, attempt_progress, is_new_attempt, take

_FINAL = Knob(4, 1000, 4, integer=True, steered=False, values=(10, 20))


class ReductionMemory(AttemptMemory):
    N_init: int


@kernel
def _progress(island: Island, memory: ReductionMemory) -> float:
    if is_new_attempt(island, memory):
        memory.N_init = len(island.x)
    return attempt_progress(island, memory)


@kernel
def _drop_worst(island: Island, size: float) -> None:
    """The survivors keep their order, and their last trials, by which a swarm knows its particles."""
    count, kept = len(island.x), whole_batches(island, round(size))
    if kept >= count:
        return
    rows = np.sort(ranking(island.cost)[:kept])
    if len(island.trial) == len(island.trial_cost) == count:
        island.trial, island.trial_cost = take(island.trial, island.trial_cost, rows)
    island.x, island.cost = take(island.x, island.cost, rows)


@operator("reduce", memory=ReductionMemory, final=_FINAL, haste=Knob(0.25, 16, 1, log=True, values=(2, 4, 8)))
def shrink(island: Island, knobs: Knobs, memory: ReductionMemory) -> None:
    """Drops the worst members, down to `final` at the end of the budget (Tanabe and Fukunaga 2014).

    At progress t, the share (1 - t) ** `haste` of the surplus is left.
    """
    left = (1 - _progress(island, memory)) ** knobs.haste
    _drop_worst(island, knobs.final + (memory.N_init - knobs.final) * left)


@operator("reduce", memory=ReductionMemory, final=_FINAL)
def shrink_nonlinear(island: Island, knobs: Knobs, memory: ReductionMemory) -> None:
    """Like `shrink`, with the share 1 - t ** (1 - t) of the surplus left (Stanovov et al. 2021)."""
    progress = _progress(island, memory)
    _drop_worst(island, knobs.final + (memory.N_init - knobs.final) * (1 - progress ** (1 - progress)))
