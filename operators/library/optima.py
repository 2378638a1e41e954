"""The points at which earlier attempts have ended, as later ones use them."""

from ...jit.kernels import bare_kernel
from ...jit.structs import borrow
from ...problems.arrays import Floats
from ..engine.island import Island
from ..engine.log import OPTIMA_KEPT, Log


@bare_kernel
def lands_on_optimum(island: Island, x: Floats, step: Floats, cost: float, share: float) -> bool:
    """Whether the step leaves at most this `share` of the way to one that is lower than `cost`."""
    log, lands = borrow(island.shared.log, Log), False
    for row in range(min(log.optima_count, OPTIMA_KEPT)):
        before = after = 0.0
        for axis in range(island.dim):
            gap = log.optima[row, axis] - x[axis]
            before, after = before + gap * gap, after + (gap - step[axis]) ** 2
        lands |= log.optima_cost[row] < cost and after < share * share * before
    return lands
