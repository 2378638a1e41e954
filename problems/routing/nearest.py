"""The baseline's start: go to the nearest task that fits."""

import numpy as np

from ...jit.kernels import kernel
from ..arrays import Floats, Ints
from .instance_arrays import InstanceArrays, distance, travel_time


@kernel
def nearest_routes(instance: InstanceArrays, first: int, most_steps: int) -> tuple[Ints, Floats]:
    """Places with a 0 after each route, and their amounts. With time windows, the nearest is the one served soonest.

    Limits on a route's distance and duration are left to the search.
    """
    places, amounts, day = np.zeros(most_steps, np.int64), np.zeros(most_steps), instance.places[0]
    count = len(instance.places) - 1
    unserved, left = np.arange(1, count + 1), np.empty(count + 1)
    for task in range(count + 1):
        left[task] = instance.places[task].demand
    here, free, time = 0, instance.capacity, day.ready
    for step in range(most_steps):
        chosen, least, leave = -1, np.inf, 0.0
        for slot in range(count):
            task = unserved[slot]
            if (left[task] > free + instance.slack and not (instance.split and free > instance.slack)) or (
                not step and task != first
            ):
                continue
            place, apart = instance.places[task], distance(instance.distances, here, task)
            begin = max(time + travel_time(instance, here, task, apart), place.ready)
            remoteness = begin if instance.timed else apart
            if remoteness < least and begin <= place.due:
                back = travel_time(instance, task, 0, distance(instance.distances, task, 0))
                if begin + place.service + back <= day.due:
                    chosen, least, leave = slot, remoteness, begin + place.service
        if chosen < 0:
            here, free, time = 0, instance.capacity, day.ready
            continue
        here, time = unserved[chosen], leave
        places[step], amounts[step] = here, left[here] if left[here] <= free + instance.slack else free
        free, left[here] = free - amounts[step], left[here] - amounts[step]
        if left[here] <= 0:
            count -= 1
            unserved[chosen] = unserved[count]
    return places, amounts
