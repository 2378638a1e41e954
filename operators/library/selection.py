"""Who survives. Every selection also notes in `island.gain` how far each trial beat its own member."""

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...problems.arrays import Floats
from ..engine.island import INFEASIBLE, Island, Knobs
from ..pipeline.knobs import Knob
from ..pipeline.registry import operator
from .common import best_index, copy_values, ranking
from .members import archive_size, squared_distance, stack, take

_LARGEST_GAIN = 1e250  # Above any between finite keys of ordinary size, and still safe to sum.
_ARCHIVE = Knob(0, 4, 0, steered=False, values=(1, 2.6))


@kernel
def _note_gains(island: Island) -> None:
    cost, trial_cost = island.cost, island.trial_cost
    gain = island.gain = np.empty(len(cost))
    for member in range(len(cost)):
        step = cost[member] - trial_cost[member]
        gain[member] = min(step, _LARGEST_GAIN) if step > 0 else 0.0


@kernel
def _fit_archive(island: Island, per_member: float) -> None:
    """Make room for `per_member` points per member; once full, the archive is in random order."""
    room, archived = round(per_member * len(island.x)), archive_size(island) if island.generation else 0
    if room > len(island.archive) or island.archive.shape[1] != island.dim:
        island.archive, archived = np.empty((room, island.dim)), 0
    island.archive, island.archived = island.archive[:room], min(archived, room)


@bare_kernel
def _replace(island: Island, member: int, row: int) -> None:
    """Put a trial in a member's place. If the member was worse, it goes to the archive."""
    room = len(island.archive)
    if room and island.trial_cost[row] < island.cost[member]:
        place = island.archived if island.archived < room else int(island.rng.random() * room)
        copy_values(island.x[member], island.archive[place])
        island.archived = min(island.archived + 1, room)
    copy_values(island.trial[row], island.x[member])
    island.cost[member] = island.trial_cost[row]


@kernel
def _pool(island: Island) -> tuple[Floats, Floats]:
    """Trials, then members: so a trial wins a tie."""
    _note_gains(island)
    return stack(island.trial, island.trial_cost, island.x, island.cost)


@operator("select", archive=_ARCHIVE)
def greedy(island: Island, knobs: Knobs) -> None:
    """A trial replaces its own member unless it is worse.

    Beaten members fill an archive of `archive` points per member, in which a newcomer displaces one at random.
    """
    _note_gains(island)
    _fit_archive(island, knobs.archive)
    cost, trial_cost = island.cost, island.trial_cost
    for member in range(len(cost)):
        if trial_cost[member] <= cost[member]:
            _replace(island, member, member)


@bare_kernel
def _nearest(x: Floats, point: Floats) -> int:
    nearest, shortest = 0, np.inf
    for member in range(len(x)):
        distance = squared_distance(x[member], point)
        if distance < shortest:
            nearest, shortest = member, distance
    return nearest


@operator("select", archive=_ARCHIVE)
def crowding(island: Island, knobs: Knobs) -> None:
    """A trial replaces the nearest member if it is better (Thomsen 2004). The archive is as in `greedy`."""
    _note_gains(island)
    _fit_archive(island, knobs.archive)
    for row in range(len(island.trial)):
        member = _nearest(island.x, island.trial[row])
        if island.trial_cost[row] < island.cost[member]:
            _replace(island, member, row)


@operator("select")
def generational(island: Island, knobs: Knobs) -> None:
    """The trials replace the members, whatever their cost."""
    _note_gains(island)
    island.x, island.cost = island.trial.copy(), island.trial_cost.copy()


@operator("select")
def truncation(island: Island, knobs: Knobs) -> None:
    """The better half of the members and the trials survives."""
    x, cost = _pool(island)
    island.x, island.cost = take(x, cost, ranking(cost)[: len(island.x)])


@operator("select", entrants=Knob(2, 8, 2, integer=True, values=(3, 5)))
def tournament(island: Island, knobs: Knobs) -> None:
    """Each place goes to the best of `entrants` drawn from the members and the trials."""
    x, cost = _pool(island)
    winners, rng = np.empty(len(island.x), np.int64), island.rng
    for place in range(len(winners)):
        for entrant in range(knobs.entrants):
            drawn = int(rng.random() * len(cost))
            if entrant == 0 or cost[drawn] < cost[winners[place]]:
                winners[place] = drawn
    island.x, island.cost = take(x, cost, winners)


@operator("select")
def roulette(island: Island, knobs: Knobs) -> None:
    """Draws survivors from the members and the trials without repeats, weighted by their lead over the worst.

    Infeasible and failed points have no weight while there are others.
    """
    x, cost = _pool(island)
    best = worst = cost[best_index(cost)]
    limit = INFEASIBLE if best < INFEASIBLE else np.inf
    for row in range(len(cost)):
        if worst < cost[row] < limit:
            worst = cost[row]
    # The first arrivals of exponential clocks are a weighted draw without repeats.
    arrivals = np.full(len(cost), np.inf)
    for row in range(len(cost)):
        if cost[row] < limit:
            weight = (worst - cost[row]) / (worst - best) if 0 < worst - best < np.inf else 1.0
            arrivals[row] = island.rng.standard_exponential() / (weight + 1e-12)
    island.x, island.cost = take(x, cost, ranking(arrivals)[: len(island.x)])
