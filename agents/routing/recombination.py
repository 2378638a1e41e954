"""The best combination of several constructions of one problem.

Two that have served the same tasks and stand at the same place can take each other's way from there on. So together
they form a graph without circles, and its cheapest path joins the best stretch of each.
"""

import numpy as np

from ...jit.kernels import kernel
from ...problems.arrays import Floats, Ints
from ...problems.routing.environment import Action

_PHASES = np.argsort([Action.TASK, Action.END, Action.START, Action.FINISH])  # their order after a task


def cheapest_path(
    actions: Ints, kinds: Ints, costs: Floats, temperature: float, rng: np.random.Generator
) -> tuple[Ints, float]:
    """The actions and the cost of a path through finished rows (rows, steps).

    Each step of the first row gets a random surcharge, with the mean `temperature`, which lets a search leave it.
    """
    served, last = rng.integers(2**62, size=(2, actions.max() + 1))
    is_task, is_finish = kinds == Action.TASK, kinds == Action.FINISH
    keys = np.where(is_finish, -1, np.cumsum(served[actions] * is_task, axis=1) + last[actions])
    _, states = np.unique(np.pad(keys, ((0, 0), (1, 0))), return_inverse=True)
    surcharges = np.zeros(states.max() + 1)
    surcharges[states[0]] = temperature * rng.exponential(size=states.shape[1])
    going = states[:, :-1] != states[:, 1:]
    order = np.lexsort((_PHASES[kinds][going], np.cumsum(is_task, axis=1)[going]))
    origins, targets, taken, paid = (own[going][order] for own in (states[:, :-1], states[:, 1:], actions, costs))
    path = _shortest(origins, targets, paid + surcharges[targets], states[0, 0], states[0, -1])
    return taken[path[:-1]], float(paid[path].sum())


@kernel
def _shortest(origins: Ints, targets: Ints, costs: Floats, start: int, end: int) -> Ints:
    """The edges of the path. Each edge must stand after those that lead to it."""
    states = max(origins.max(), targets.max()) + 1
    least, by = np.full(states, np.inf), np.zeros(states, np.int64)
    least[start] = 0
    for edge in range(len(costs)):
        if least[origins[edge]] + costs[edge] < least[targets[edge]]:
            least[targets[edge]], by[targets[edge]] = least[origins[edge]] + costs[edge], edge
    path, first = np.empty(states, np.int64), states
    while end != start:
        first -= 1
        path[first], end = by[end], origins[by[end]]
    return path[first:]
