"""A large problem as several small ones, each with the depot and tasks that lie together."""

import numpy as np

from ..arrays import Ints
from .problem import MAX_VALUE, Routing


def divided(problem: Routing, most_tasks: int) -> list[Ints]:
    """Groups of tasks, halved again and again between two that lie far apart. Their sizes differ by 1 at most."""
    groups, apart = [np.arange(1, problem.dim + 1)], problem.distances
    while len(groups[0]) > most_tasks:
        halves = []
        for tasks in groups:
            one = tasks[apart[tasks[0], tasks].argmax()]
            another = tasks[apart[one, tasks].argmax()]
            halves += np.array_split(
                tasks[(apart[one, tasks] ** 2 - apart[another, tasks] ** 2).argsort(kind="stable")], 2
            )
        groups = halves
    return groups


def part_of(problem: Routing, tasks: Ints) -> Routing:
    """Of a built-in kind, with an unlimited fleet."""
    places = np.append(0, tasks)
    pairs = np.ix_(places, places)
    data = {name: values[places] if values.ndim else values for name, values in problem.data.items()}
    data |= {"vehicles": MAX_VALUE} if "vehicles" in data else {}
    coordinates = None if problem.coordinates is None else problem.coordinates[places]
    durations = None if problem.durations is None else problem.durations[pairs]
    return Routing(problem.name, problem.rules, problem.distances[pairs], coordinates, data, durations=durations)
