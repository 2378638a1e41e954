"""Islands that divide the first sample among them, and that pass points to each other."""

import numpy as np

from ...jit.kernels import kernel
from ...problems.arrays import Floats, Ints
from ..engine.island import Island, Knobs
from ..pipeline.knobs import Knob
from ..pipeline.registry import operator
from .common import best_index, copy_values, neighbour, ranking
from .members import squared_distance, take
from .starts import FIRST_RADIUS, START_KNOBS, begin_attempt, fill, finish_filling

_DISTANCE, _RANK, _RANDOM = range(3)


@kernel
def niche_rows(x: Floats, by: int, index: int, niches: int) -> Ints:
    """The rows of `x`, which is ordered best first, that fall to one niche. Every island finds the same division."""
    count = len(x)
    taken, keys = np.zeros(count), np.empty(count)
    for turn in range(index + 1):
        centre = best_index(taken)
        for row in range(count):
            if taken[row]:
                keys[row] = np.inf
            elif by == _DISTANCE:
                keys[row] = squared_distance(x[row], x[centre])
            else:  # A point's low digits are random, and are the same for every island.
                keys[row] = row if by == _RANK else ((x[row, 0] + row * np.pi) * 1e6) % 1
        order = ranking(keys)
        size = (count + niches - 1 - turn) // niches
        for row in range(count):
            keys[row] = np.inf
        for rank in range(size):
            taken[order[rank]], keys[order[rank]] = 1.0, order[rank]
    return ranking(keys)[:size]


@operator(
    "start",
    by=Knob.choice("distance", "rank", "random"),
    radius=Knob(0.001, 0.5, FIRST_RADIUS, log=True, steered=False, values=(0.04, 0.1)),
    **START_KNOBS,
)
def niche(island: Island, knobs: Knobs) -> int:
    """Starts from this island's equal part of the first sample: a neighbourhood, a band of ranks, or a random part.

    A neighbourhood is the best point that earlier islands left, with those nearest to it; further members are drawn
    within `radius` of it. Restarts and the other knobs are as in `start`.
    """
    if island.resumed:
        return finish_filling(island)
    shared, count = island.shared, begin_attempt(island, knobs.size, knobs.per_dim, knobs.radius)
    x, cost = shared.sample_x[:0], shared.sample_cost[:0]
    if island.restarts == 0:
        rows = niche_rows(shared.sample_x, knobs.by, island.index, len(shared.islands))
        x, cost = take(shared.sample_x, shared.sample_cost, rows)
        if knobs.by == _DISTANCE and len(x):
            island.origin = x[0].copy()
    return fill(island, count, x, cost)


@operator(
    "share",
    source=Knob(0, 3, 0, integer=True, steered=False, values=(1,)),
    chance=Knob(0.001, 1, 0.1, log=True, values=(0.01, 1)),
)
def migrate(island: Island, knobs: Knobs) -> None:
    """With this `chance` each generation, another island's best point replaces the worst member, if it is new.

    `source` counts islands round the ring; 0 takes the best point of the episode.
    """
    if island.rng.random() >= knobs.chance:
        return
    point, arriving = island.shared.best_x, island.shared.best_cost
    if knobs.source:
        other = neighbour(island, knobs.source)
        point, arriving = other.best_x, other.best_cost
    cost, worst = island.cost, 0
    for member in range(len(cost)):
        if cost[member] == arriving:
            return
        if cost[member] > cost[worst]:
            worst = member
    if arriving < cost[worst]:
        cost[worst] = arriving
        copy_values(point, island.x[worst])
    if arriving < island.best_cost:
        island.best_cost = arriving
        copy_values(point, island.best_x)
