"""Shrink a population as its run uses up the budget that was left when it began."""

import numpy as np

from ...jit.kernels import kernel
from ..engine.island import Island, Knobs, Memory
from ..pipeline.knobs import Knob
from ..pipeline.registry import operator
from .common import ranking, whole_batches
from .members import RUN_MEMORY, is_new_run, run_progress, take

_MEMORY = {**RUN_MEMORY, "first_size": int}
_FINAL = Knob(4, 1000, 4, integer=True, steered=False, values=(10, 20))


@kernel
def _progress(island: Island, memory: Memory) -> float:
    if is_new_run(island, memory):
        memory.first_size = len(island.x)
    return run_progress(island, memory)


@kernel
def _drop_worst(island: Island, size: float) -> None:
    """The survivors keep their order, and their last trials, by which a swarm knows its particles."""
    count, kept = len(island.x), whole_batches(island, round(size))
    if kept >= count:
        return
    order, survives, rows = ranking(island.cost), np.zeros(count, np.int64), np.empty(count, np.int64)
    for rank in range(kept):
        survives[order[rank]] = 1
    filled = 0
    for member in range(count):
        rows[filled] = member
        filled += survives[member]
    if len(island.trial) == len(island.trial_cost) == count:
        island.trial, island.trial_cost = take(island.trial, island.trial_cost, rows[:kept])
    island.x, island.cost = take(island.x, island.cost, rows[:kept])


@operator("reduce", memory=_MEMORY, final=_FINAL, haste=Knob(0.25, 16, 1, log=True, values=(2, 4, 8)))
def shrink(island: Island, knobs: Knobs, memory: Memory) -> None:
    """Drops the worst members, down to `final` at the end of the budget (Tanabe and Fukunaga 2014).

    At progress t, the share (1 - t) ** `haste` of the surplus is left.
    """
    left = (1 - _progress(island, memory)) ** knobs.haste
    _drop_worst(island, knobs.final + (memory.first_size - knobs.final) * left)


@operator("reduce", memory=_MEMORY, final=_FINAL)
def shrink_nonlinear(island: Island, knobs: Knobs, memory: Memory) -> None:
    """Like `shrink`, with the share 1 - t ** (1 - t) of the surplus left (Stanovov et al. 2021)."""
    progress = _progress(island, memory)
    _drop_worst(island, knobs.final + (memory.first_size - knobs.final) * (1 - progress ** (1 - progress)))
