"""Restarts that judge for themselves when a population is spent. No test depends on the scale of the costs."""

import math
from typing import Any

import numpy as np

from ...jit.kernels import bare_kernel
from ...jit.structs import Matrix, Struct
from ..engine.island import CONVERGED, GO_ON, Island, Knobs
from ..pipeline.knobs import Knob
from ..pipeline.registry import operator
from .common import best_index, copy_values
from .members import AttemptMemory, is_narrower, is_new_attempt, is_outclassed, squared_distance
from .starts import MIN_POPULATION

_EITHER, _POINTS, _COSTS, _BOTH = range(4)
_OPTIMA_KEPT = 16
_SAME_OPTIMUM, _DEFAULT_RADIUS = 1e-4, 0.1  # A distance below the first says nothing, and the second stands in.
_FACTOR = Knob(0.5, 4, 1, log=True, values=(1.5, 2))
_COLLAPSE_KNOBS: dict[str, Any] = {
    "of": Knob.choice("either", "points", "costs", "both", designed=False),
    "width": Knob(1e-15, 0.5, 1e-12, log=True, steered=False, values=(1e-8, 1e-5)),
    "spread": Knob(1e-16, 0.1, 1e-13, log=True, steered=False, designed=False),
    "quorum": Knob(0.1, 1, 0.8, steered=False, designed=False),
}


class StagnationMemory(AttemptMemory):
    mark: float  # The best cost at the last progress.
    marked_at: int


class RefineMemory(Struct):
    optima: Matrix  # A ring of the attempts' results.
    found: int


@bare_kernel
def _has_collapsed(island: Island, of: int, width: float, spread: float, quorum: float) -> bool:
    cost = island.cost
    if island.converged or len(cost) < MIN_POPULATION:
        return bool(island.converged)
    best, level, near = cost[best_index(cost)], 0, 0
    for member in range(len(cost)):
        level += cost[member] - best <= spread * abs(best)
        near += is_outclassed(island, cost[member] - best)
    needed = max(quorum * len(cost), 2)
    narrow, flat = is_narrower(island.x, width), level >= needed
    if of == _EITHER:
        return narrow or flat or near >= needed
    return narrow if of == _POINTS else flat if of == _COSTS else narrow and flat


@operator("restart", factor=_FACTOR, **_COLLAPSE_KNOBS)
def collapse(island: Island, knobs: Knobs) -> int:
    """Restarts anywhere, with `factor` times the population, once the points or their costs have come together.

    Points have when all lie within `width`; costs, when a `quorum` of them is within the relative `spread` of the
    lowest. `of=either` also gives up a population whose costs have settled far above the episode's best.
    """
    if not _has_collapsed(island, knobs.of, knobs.width, knobs.spread, knobs.quorum):
        return GO_ON
    island.size = round(island.size * knobs.factor)
    return CONVERGED


@operator(
    "restart",
    memory=StagnationMemory,
    patience=Knob(2, 2000, 50, log=True, values=(15, 150, 500)),
    tolerance=Knob(1e-16, 0.1, 1e-10, log=True, steered=False, designed=False),
    factor=_FACTOR,
)
def stagnation(island: Island, knobs: Knobs, memory: StagnationMemory) -> int:
    """Restarts anywhere, with `factor` times the population, after `patience` generations without progress.

    Progress is a fall of the attempt's best cost by more than the relative `tolerance`.
    """
    best = island.best_cost
    if is_new_attempt(island, memory) or memory.mark - best > knobs.tolerance * abs(best):
        memory.mark, memory.marked_at = best, island.generation
    if not island.converged and island.generation - memory.marked_at < knobs.patience:
        return GO_ON
    island.size = round(island.size * knobs.factor)
    return CONVERGED


@operator(
    "restart",
    memory=RefineMemory,
    fresh=Knob(0, 1, 0.5, values=(0.2, 0.8)),
    factor=_FACTOR,
    **_COLLAPSE_KNOBS,
)
def refine(island: Island, knobs: Knobs, memory: RefineMemory) -> int:
    """Restart and refine, after ARRDE: on collapse, explores anywhere with chance `fresh`, or else near the best point.

    The first restart explores. A refining attempt is as wide as the way from the best point to an earlier one's
    result, or up to ten times narrower. Each begins with `factor` times the members that the last one ended with, so
    a reduction carries on across restarts. The test for collapse is that of `collapse`.
    """
    if not _has_collapsed(island, knobs.of, knobs.width, knobs.spread, knobs.quorum):
        return GO_ON
    rng, best = island.rng, island.shared.best_x
    if memory.found == 0:
        memory.optima = np.empty((_OPTIMA_KEPT, island.dim))
    copy_values(island.best_x, memory.optima[memory.found % _OPTIMA_KEPT])
    memory.found += 1
    island.size = round((len(island.x) if island.wants_population else island.size) * knobs.factor)
    if memory.found > 1 and rng.random() >= knobs.fresh:
        earlier = memory.optima[int(rng.random() * min(memory.found, _OPTIMA_KEPT))]
        distance = math.sqrt(squared_distance(earlier, best) / island.dim)
        widest = distance if distance > _SAME_OPTIMUM else _DEFAULT_RADIUS
        island.origin, island.radius = best.copy(), widest * 10 ** -rng.random()
    return CONVERGED
