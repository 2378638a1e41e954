"""Small kernels that many operators use. Plain loops compile far faster than NumPy's expressions."""

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.compiling import bare_kernel, kernel
from ..ledger import copy_values as copy_values
from ..state import ISLAND, Island
from ..structs import borrow


@kernel
def ranking(costs: Floats) -> Ints:
    """The indices from best to worst; ties keep their order."""
    count = len(costs)
    order = np.empty(count, np.int64)
    if count <= 64:  # Counting has no branches, and is the fastest way for few values.
        for index in range(count):
            order[index] = index
        for index in range(count):
            cost, rank = costs[index], 0
            for other in range(count):
                rank += (costs[other] < cost) | ((costs[other] == cost) & (other < index))
            order[rank] = index
        return order
    for index in range(count):
        order[index] = index
    merged, width = np.empty(count, np.int64), 1
    while width < count:
        for begin in range(0, count, 2 * width):
            middle, end = min(begin + width, count), min(begin + 2 * width, count)
            left, right = begin, middle
            for place in range(begin, end):
                if right == end or (left < middle and not costs[order[right]] < costs[order[left]]):
                    merged[place], left = order[left], left + 1
                else:
                    merged[place], right = order[right], right + 1
        order, merged, width = merged, order, 2 * width
    return order


@bare_kernel
def best_index(costs: Floats) -> int:
    best = 0
    for index in range(1, len(costs)):
        if costs[index] < costs[best]:
            best = index
    return best


@kernel
def fresh_trials(island: Island, count: int) -> Floats:
    """Give the island a new, unfilled `trial` of `count` rows."""
    trial = np.empty((count, island.dim))
    island.trial = trial
    return trial


@bare_kernel
def whole_batches(island: Island, count: int) -> int:
    """`count`, rounded up so that no worker stands idle."""
    batch: int = island.shared.batch
    return (count + batch - 1) // batch * batch


@kernel
def neighbour(island: Island, offset: int) -> Island:
    """The island `offset` places further round the ring."""
    islands = island.shared.islands
    return borrow(islands[(island.index + offset) % len(islands)], ISLAND)


@bare_kernel
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total
