"""What an episode learns of its objective from the evaluations of any island."""

from ...jit.kernels import bare_kernel
from .island import INFEASIBLE, Island

_SAME_POINT = 2e-15  # in the unit cube
_OF_SPREAD, _OF_SIZE = 1e-7, 1e-11  # Shares of the costs' spread and size that so short a step may change.


@bare_kernel
def learn_noise(island: Island) -> None:
    """If the island's one trial repeats its best point, their costs show whether the objective is noisy or rough."""
    shared, before, cost = island.shared, island.best_cost, island.trial_cost[0]
    if shared.noise_known or len(island.trial) > 1 or max(cost, before) >= INFEASIBLE:
        return
    for axis in range(island.dim):
        if abs(island.trial[0, axis] - island.best_x[axis]) > _SAME_POINT:
            return
    typical = shared.sample_cost[len(shared.sample_cost) // 2]
    spread = abs(typical - cost) if cost != typical < INFEASIBLE else abs(cost)
    shared.noise_known = True
    shared.noisy = abs(cost - before) > _OF_SPREAD * min(spread, abs(cost)) + _OF_SIZE * (spread + abs(cost))
