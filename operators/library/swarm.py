"""Particle swarms, and random search.

A particle's position is its last trial, and its own best is the best that has held its place in the population. So
a swarm behaves alike before `greedy` and `generational`, and the swarms of a menu move the same particles.
"""

import math

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...jit.structs import Matrix, Vector
from ...problems.arrays import Floats
from ..engine.island import INFEASIBLE, Island, Knobs
from ..pipeline.knobs import Knob
from ..pipeline.registry import operator
from .algebra import rescale
from .common import best_index, copy_values, fresh_trials
from .members import AttemptMemory, is_new_attempt, squared_distance, take

_SPEED = Knob(0.01, 1, 0.2, log=True, steered=False, designed=False)
_NEIGHBOURS_SEEN = 32
# The defaults are Clerc's constriction, as Eberhart and Shi (2000) write it.
_INERTIA, _ATTRACTION = Knob(0, 1, 0.729, values=(0.4, 0.55)), 1.49445


class SwarmMemory(AttemptMemory):
    velocity: Matrix
    pbest: Matrix
    pbest_cost: Vector
    stalled: Vector  # Generations since each pbest improved.
    sent: Matrix  # The last trials.
    exemplars: Matrix  # For each particle and axis, the particle that it learns from.


def _attraction(default: float) -> Knob:
    return Knob(0, 2.5, default, designed=False)


@kernel
def _follow_survivors(island: Island, memory: SwarmMemory) -> bool:
    """After a reduction, keep the memory of the particles whose trials are left. False if they are not ours."""
    trial, sent, rows, found = island.trial, memory.sent, np.empty(len(island.x), np.int64), 0
    for row in range(len(sent)):
        if found < min(len(rows), len(trial)) and squared_distance(sent[row], trial[found]) == 0:
            rows[found], found = row, found + 1
    if found < len(rows):
        return False
    memory.pbest, memory.pbest_cost = take(memory.pbest, memory.pbest_cost, rows)
    memory.velocity, memory.stalled = take(memory.velocity, memory.stalled, rows)
    memory.exemplars = np.empty((0, 0))
    return True


@kernel
def _gather(island: Island, memory: SwarmMemory) -> None:
    """Update each particle's own best, and leave its position in `island.trial`."""
    x, cost = island.x, island.cost
    if is_new_attempt(island, memory) or (len(memory.pbest) != len(x) and not _follow_survivors(island, memory)):
        memory.pbest, memory.pbest_cost = x.copy(), cost.copy()
        memory.velocity, memory.stalled, memory.exemplars = np.zeros(x.shape), np.zeros(len(x)), np.empty((0, 0))
    for member in range(len(x)):
        memory.stalled[member] = 0 if cost[member] < memory.pbest_cost[member] else memory.stalled[member] + 1
        if cost[member] <= memory.pbest_cost[member]:
            memory.pbest_cost[member] = cost[member]
            copy_values(x[member], memory.pbest[member])
    moving = island.generation > 0 and len(island.trial) == len(x)
    island.trial = memory.sent = island.trial.copy() if moving else x.copy()


@bare_kernel
def _fly(island: Island, memory: SwarmMemory, own: Floats, c_1: float, c_2: float, v_max: float) -> None:
    """Add the pulls towards `own` and the swarm's best to velocities that already hold their inertia, and move."""
    position, velocity, rng = island.trial, memory.velocity, island.rng
    gbest = memory.pbest[best_index(memory.pbest_cost)]
    for member in range(len(position)):
        for axis in range(island.dim):
            here = position[member, axis]
            step = velocity[member, axis] + c_1 * rng.random() * (own[member, axis] - here)
            step = min(max(step + c_2 * rng.random() * (gbest[axis] - here), -v_max), v_max)
            position[member, axis] = here + step
            velocity[member, axis] = step if 0 <= here + step <= 1 else 0.0


@operator(
    "move",
    memory=SwarmMemory,
    inertia=_INERTIA,
    cognitive=_attraction(_ATTRACTION),
    social=_attraction(_ATTRACTION),
    speed=_SPEED,
)
def pso(island: Island, knobs: Knobs, memory: SwarmMemory) -> None:
    """Particle swarm with inertia (Shi and Eberhart 1998).

    A particle is pulled towards its own best by `cognitive`, and towards the swarm's by `social`. No step along an
    axis is longer than `speed`, and a bound stops a particle along that axis.
    """
    _gather(island, memory)
    rescale(memory.velocity, knobs.inertia)
    _fly(island, memory, memory.pbest, knobs.cognitive, knobs.social, knobs.speed)


@bare_kernel
def _pull_to_nbest(island: Island, memory: SwarmMemory, weight: float, ratios: Floats, target: Floats) -> None:
    position, best, best_cost, rng = island.trial, memory.pbest, memory.pbest_cost, island.rng
    count, dim = position.shape
    for member in range(count):
        here, first = position[member], int(rng.random() * count)
        known = island.generation > 0 and len(island.trial_cost) == count
        cost = min(island.trial_cost[member] if known else island.cost[member], INFEASIBLE**2)
        for axis in range(dim):
            ratios[axis], target[axis] = 0.0, here[axis]
        for step in range(min(count, _NEIGHBOURS_SEEN)):
            other = (first + step) % count
            lead = cost - best_cost[other]
            if other != member and lead > 0:
                for axis in range(dim):
                    ratio = lead / (abs(best[other, axis] - here[axis]) + 1e-30)
                    target[axis] = best[other, axis] if ratio > ratios[axis] else target[axis]
                    ratios[axis] = max(ratio, ratios[axis])
        for axis in range(dim):
            memory.velocity[member, axis] += weight * rng.random() * (target[axis] - here[axis])


@operator(
    "move",
    memory=SwarmMemory,
    inertia=_INERTIA,
    cognitive=_attraction(1),
    social=_attraction(1),
    near=_attraction(2),
    speed=_SPEED,
)
def fdr_pso(island: Island, knobs: Knobs, memory: SwarmMemory) -> None:
    """`pso` with a third pull, `near`: on each axis, to the best that gains most per distance (Peram et al. 2003).

    In a swarm of more than 32, a particle looks at 32 others.
    """
    _gather(island, memory)
    rescale(memory.velocity, knobs.inertia)
    _pull_to_nbest(island, memory, knobs.near, np.empty(island.dim), np.empty(island.dim))
    _fly(island, memory, memory.pbest, knobs.cognitive, knobs.social, knobs.speed)


@bare_kernel
def _choose_exemplars(island: Island, memory: SwarmMemory, member: int) -> None:
    cost, rng, count = memory.pbest_cost, island.rng, len(memory.pbest)
    P_c = 0.05 + 0.45 * math.expm1(10 * member / max(count - 1, 1)) / math.expm1(10)  # Liang et al. 2006
    surely = int(rng.random() * island.dim)
    memory.stalled[member] = 0
    for axis in range(island.dim):
        exemplar = member
        if axis == surely or rng.random() < P_c:
            one = (member + 1 + int(rng.random() * (count - 1))) % count
            other = (member + 1 + int(rng.random() * (count - 1))) % count
            exemplar = one if cost[one] <= cost[other] else other
        memory.exemplars[member, axis] = exemplar


@operator(
    "move",
    memory=SwarmMemory,
    inertia=_INERTIA,
    cognitive=_attraction(_ATTRACTION),
    social=Knob(0, 2.5, 0, values=(0.5, 1)),
    speed=_SPEED,
    patience=Knob(1, 100, 7, integer=True, steered=False, designed=False),
)
def clpso(island: Island, knobs: Knobs, memory: SwarmMemory) -> None:
    """Comprehensive-learning `pso` (Liang et al. 2006): on some axes a particle follows a duel's winner, not itself.

    It picks new exemplars after `patience` generations without improving. The paper has no `social` pull.
    """
    _gather(island, memory)
    best, unchosen = memory.pbest, len(memory.exemplars) == 0
    if unchosen:
        memory.exemplars = np.empty(best.shape)
    exemplars, targets = memory.exemplars, np.empty(best.shape)
    for member in range(len(best)):
        if unchosen or memory.stalled[member] >= knobs.patience:
            _choose_exemplars(island, memory, member)
        for axis in range(island.dim):
            targets[member, axis] = best[int(exemplars[member, axis]), axis]
    rescale(memory.velocity, knobs.inertia)
    _fly(island, memory, targets, knobs.cognitive, knobs.social, knobs.speed)


@operator("move")
def scatter(island: Island, knobs: Knobs) -> None:
    """Random search: uniform points, whatever the members are."""
    trial, rng = fresh_trials(island, len(island.x)), island.rng
    for member in range(len(trial)):
        for axis in range(island.dim):
            trial[member, axis] = rng.random()
