"""Restarts that answer a search's own convergence: with a larger population, or from a perturbed best point."""

import numpy as np

from ...jit.kernels import kernel
from ...jit.structs import Struct
from ..engine.island import CONVERGED, GO_ON, Island, Knobs
from ..pipeline.knobs import Knob
from ..pipeline.registry import operator
from .starts import FIRST_RADIUS, INNER

_PULL = Knob(0, 1, 0, values=(0.5, 0.9))
_FACTOR = Knob(1, 8, 2, log=True, values=(1.5, 3, 4))


@kernel
def _place_between(island: Island, pull: float, radius: float) -> None:
    """Start the next attempt at a random point of the box's inner 80%, drawn towards the best point by `pull`."""
    origin = np.empty(island.dim)
    for axis in range(island.dim):
        anywhere = 0.5 + INNER * (island.rng.random() - 0.5)
        origin[axis] = anywhere + pull * (island.shared.best_x[axis] - anywhere)
    island.origin, island.radius = origin, radius


@operator("restart", factor=_FACTOR, radius=Knob(0.01, 0.5, FIRST_RADIUS, log=True, values=(0.05, 0.1)), pull=_PULL)
def ipop(island: Island, knobs: Knobs) -> int:
    """Restarts with `factor` times the population (Auger and Hansen 2005); `pull` draws the start to the best point."""
    if not island.converged:
        return GO_ON
    island.size = int(np.ceil(island.size * knobs.factor))
    _place_between(island, knobs.pull, knobs.radius)
    return CONVERGED


class BipopMemory(Struct):
    lambda_def: int
    lambda_large: int
    balance: int  # The evaluations of the large restarts, less those of the small ones.
    small: bool


@operator("restart", memory=BipopMemory, factor=_FACTOR, pull=_PULL)
def bipop(island: Island, knobs: Knobs, memory: BipopMemory) -> int:
    """Alternates ever larger populations with small, local ones, at equal expense (Hansen 2009)."""
    if memory.lambda_def == 0:
        memory.lambda_def = memory.lambda_large = island.size
    if not island.converged:
        return GO_ON
    memory.balance += -island.run_evaluations if memory.small else island.run_evaluations * (island.restarts > 0)
    memory.small = memory.balance > 0
    if memory.small:
        largest = max(memory.lambda_large / (2 * memory.lambda_def), 1.0)
        island.size = int(memory.lambda_def * largest ** (island.rng.random() ** 2))
        _place_between(island, knobs.pull, FIRST_RADIUS * 100 ** -island.rng.random())
    else:
        island.size = memory.lambda_large = min(int(np.ceil(memory.lambda_large * knobs.factor)), island.shared.budget)
        _place_between(island, knobs.pull, FIRST_RADIUS)
    return CONVERGED


@operator(
    "restart",
    jump=Knob(0.001, 0.5, 0.08, log=True, values=(0.01, 0.03, 0.2)),
    fresh=Knob(0, 1, 0.3, values=(0, 0.6, 1)),
    moved=Knob(0, 1, 0.2, values=(0, 1)),
)
def hop(island: Island, knobs: Knobs) -> int:
    """Basin hopping: restarts about `jump` from the best point, or with chance `fresh` anywhere.

    A jump moves one variable, and each other with chance `moved`. If the costs are rounded, an attempt that only ties
    the best one has returned to its basin, and the next starts anywhere.
    """
    if not island.converged:
        return GO_ON
    shared, rng = island.shared, island.rng
    returned = shared.output_resolution > 0 and island.best_cost == shared.best_cost and island.revisits
    if rng.random() < knobs.fresh or (returned and not shared.constraints):
        island.origin = np.empty(0)
        return CONVERGED
    origin, jump = shared.best_x.copy(), knobs.jump * 3 ** (2 * rng.random() - 1)
    surely = int(rng.random() * island.dim)
    for axis in range(island.dim):
        if axis == surely or rng.random() < knobs.moved:
            origin[axis] += max(jump, shared.integer_steps[axis]) * rng.standard_normal()
    island.origin, island.radius = origin, jump
    return CONVERGED
