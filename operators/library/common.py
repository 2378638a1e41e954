"""Small kernels that many operators use. Plain loops compile far faster than NumPy's expressions."""

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...jit.structs import borrow
from ...problems.arrays import Floats, Ints
from ..engine.island import Island
from ..engine.log import copy_values as copy_values

_RUN = 32


@kernel
def ranking(costs: Floats) -> Ints:
    """The indices from best to worst; ties keep their order."""
    count, width = len(costs), _RUN
    order = np.empty(count, np.int64)
    for index in range(count):
        order[index] = index
    for begin in range(0, count, _RUN):  # Counting has no branches, and is the fastest way for few values.
        run = costs[begin : begin + _RUN]
        for index in range(len(run)):
            cost, rank = run[index], begin
            for other in range(len(run)):
                rank += (run[other] < cost) | ((run[other] == cost) & (other < index))
            order[rank] = begin + index
    merged = np.empty(count, np.int64) if count > _RUN else order
    while width < count:
        for begin in range(0, count, 2 * width):
            _merge(costs, order, merged, begin, min(begin + width, count), min(begin + 2 * width, count))
        order, merged, width = merged, order, 2 * width
    return order


@bare_kernel
def _merge(costs: Floats, order: Ints, merged: Ints, begin: int, middle: int, end: int) -> None:
    left, right = begin, middle
    while left < middle and right < end:
        first, second = order[np.uint64(left)], order[np.uint64(right)]
        swap = costs[np.uint64(second)] < costs[np.uint64(first)]
        merged[np.uint64(left + right - middle)] = first + swap * (second - first)  # A branch would be a coin toss.
        left, right = left + 1 - swap, right + swap
    copy_values(order[left:middle] if left < middle else order[right:end], merged[left + right - middle :])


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


@bare_kernel
def has_spent(island: Island, evaluations: int) -> bool:
    """For searches whose models cost time. The allowance falls with the square of the variables beyond twenty."""
    return bool(island.evaluations >= evaluations * min(1.0, (20 / island.dim) ** 2))


@kernel
def neighbour(island: Island, offset: int) -> Island:
    """The island `offset` places further round the ring."""
    islands = island.shared.islands
    return borrow(islands[(island.place + offset) % len(islands)], Island)


@bare_kernel
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total
