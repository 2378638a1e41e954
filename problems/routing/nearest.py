"""The baseline's starts: go to the nearest task that fits, but now and then pass one over."""

import numpy as np

from ...jit.kernels import kernel
from ..arrays import Floats, Ints
from .instance_arrays import InstanceArrays

PASSING = 0.1


@kernel
def nearest_routes(
    instance: InstanceArrays, rows: int, passing: float, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Places and amounts as `polish` reads them. The first task is random, and waiting counts as distance."""
    distances, tasks = instance.distances, len(instance.distances) - 1
    places, amounts = np.zeros((rows, 2 * instance.most_visits), np.int64), np.zeros((rows, 2 * instance.most_visits))
    apart = np.empty(tasks)
    for row in range(rows):
        left, unserved, count = instance.demand.copy(), np.arange(1, tasks + 1), tasks
        here, free, time, index = 0, instance.capacity, instance.ready[0], 0
        while count:
            room = instance.split and free > instance.slack
            for slot in range(count):
                task = unserved[slot]
                apart[slot] = distances[here, task] if room or left[task] <= free + instance.slack else np.inf
                if instance.timed:
                    begin = max(time + apart[slot], instance.ready[task])
                    back = begin + instance.service[task] + distances[task, 0]
                    apart[slot] = begin - time if begin <= instance.due[task] and back <= instance.due[0] else np.inf
            chosen = _pick(apart[:count], passing, rng) if index else int(rng.random() * count)
            index += 1
            if chosen < 0:
                here, free, time = 0, instance.capacity, instance.ready[0]
                continue
            task = unserved[chosen]
            amount = left[task] if left[task] <= free + instance.slack else free
            places[row, index - 1], amounts[row, index - 1] = task, amount
            time = max(time + distances[here, task], instance.ready[task]) + instance.service[task]
            here, free, left[task] = task, free - amount, left[task] - amount
            if left[task] <= 0:
                count -= 1
                unserved[chosen] = unserved[count]
    return places, amounts


@kernel
def _pick(apart: Floats, passing: float, rng: np.random.Generator) -> int:
    """-1 if none is finite. Overwrites `apart`."""
    chosen = -1
    while True:
        nearest, least = -1, np.inf
        for slot in range(len(apart)):
            if apart[slot] < least:
                nearest, least = slot, apart[slot]
        if nearest < 0:
            return chosen
        if rng.random() >= passing:
            return nearest
        chosen, apart[nearest] = nearest, np.inf
