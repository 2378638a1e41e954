"""What the population operators have in common. A plug-in may have left any optional field in any shape."""

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...jit.structs import Struct
from ...problems.arrays import Floats, Ints
from ..engine.island import INFEASIBLE, Island
from .common import copy_values

COST_ROUNDING = 2e-15  # Costs that differ by less than this, relatively, count as equal.
_HOPELESS_GAP = 1000  # To the best point, in spreads of an attempt's costs.


class AttemptMemory(Struct):
    attempt: int  # Counted from 1.
    began: int  # The episode's evaluations at that time.


@bare_kernel
def is_new_attempt(island: Island, memory: AttemptMemory) -> bool:
    """True at an operator's first call in each attempt. In a menu, that need not be the first generation."""
    if memory.attempt == island.restarts + 1:
        return False
    memory.attempt, memory.began = island.restarts + 1, island.shared.evaluations
    return True


@bare_kernel
def attempt_progress(island: Island, memory: AttemptMemory) -> float:
    """The part of this attempt's evaluations that is spent, if the island keeps its present share to the end."""
    return (island.shared.evaluations - memory.began) / max(island.shared.budget - memory.began, 1)


@bare_kernel
def success_share(island: Island) -> float:
    """The share of the last trials that beat their parent; a half before there were any."""
    gain, successes = island.gain, 0
    for member in range(len(gain)):
        successes += gain[member] > 0
    return successes / len(gain) if len(gain) else 0.5


@bare_kernel
def archive_size(island: Island) -> int:
    return int(min(max(island.archived, 0), len(island.archive)) if island.archive.shape[1] == island.dim else 0)


@bare_kernel
def is_outclassed(island: Island, spread: float) -> bool:
    """Whether an attempt whose costs span `spread` has settled far above the best point of the episode."""
    return bool(island.best_cost < INFEASIBLE and island.best_cost - island.shared.best_cost > _HOPELESS_GAP * spread)


@bare_kernel
def has_settled(island: Island, best: float, worst: float) -> bool:
    """Whether a search's costs are level, or outclassed with a hundredfold margin."""
    return worst - best <= COST_ROUNDING * abs(best) or is_outclassed(island, 100 * (worst - best))


@bare_kernel
def is_narrower(x: Floats, width: float) -> bool:
    """Whether every row is within `width` of the first, in every variable."""
    for row in range(1, len(x)):
        for axis in range(x.shape[1]):
            if abs(x[row, axis] - x[0, axis]) > width:
                return False
    return True


@bare_kernel
def squared_distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for axis in range(len(a)):
        total += (a[axis] - b[axis]) ** 2
    return total


@kernel
def take(x: Floats, cost: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """`x[rows], cost[rows]`"""
    taken, taken_cost = np.empty((len(rows), x.shape[1])), np.empty(len(rows))
    for place in range(len(rows)):
        copy_values(x[rows[place]], taken[place])
        taken_cost[place] = cost[rows[place]]
    return taken, taken_cost


@kernel
def stack(x: Floats, cost: Floats, more: Floats, more_cost: Floats) -> tuple[Floats, Floats]:
    """Both sets of points, and their costs."""
    count = len(x) + len(more)
    both, both_cost = np.empty((count, x.shape[1])), np.empty(count)
    for row in range(count):
        copy_values(x[row] if row < len(x) else more[row - len(x)], both[row])
        both_cost[row] = cost[row] if row < len(x) else more_cost[row - len(x)]
    return both, both_cost
