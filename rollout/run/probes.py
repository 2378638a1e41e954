"""Evaluations by which a run knows its objectives: on resuming, and when runs are compared.

Each is part of an episode and charged to its budget, except for the one that a resumed run repeats.
"""

from typing import Any

import numpy as np

from ...operators.engine.sample import Sample
from ...problems.arrays import Floats
from ...problems.probes import Probes, pack_probes
from ...problems.problem import Problem
from ...problems.recheck import differ, is_round
from .time_limit import sample_in_time

_GOLDEN = (5**0.5 - 1) / 2
_MORE_DRAWS = 4


def with_probes(problem: Problem, sample: Sample | None, repeat: int, budget: int) -> Sample | None:
    """The first repeat on a user's problem also evaluates one fixed point, which no symmetry of the box keeps.

    It does so twice, so that noise can be told from a change. A baseline has no sample, and gets these alone.
    """
    space, taken = problem.space, len(sample.x) if sample else 0
    builtin = problem.builtin and all(_is_ours(limit.fun) for limit in problem.constraints)
    if repeat or builtin or not space.free_dim:
        return sample
    point = _fixed_point(problem)
    few_points = (space.combinations or np.inf) <= budget and not problem.noisy  # None may be paid for twice.
    wanted = 1 if few_points or problem.noisy is False else 2
    if sample and space.combinations:
        wanted -= _are_at(space.to_box(sample.x), space.to_box(point)).sum()
    if (count := min(wanted, (budget - taken) // 2)) <= 0:
        return sample
    probes = sample_in_time(problem, np.tile(point, (count, 1)))
    costs = probes.values[:, 0]
    if not len(costs):
        return sample
    # Noise can give a round cost twice by chance.
    if len(costs) > 1 and problem.noisy is None and is_round(costs[0]) and costs[0] == costs[1]:
        more = sample_in_time(problem, np.tile(point, (min(_MORE_DRAWS, (budget - taken) // 15), 1)))
        probes = probes.joined(more) if len(more.x) else probes
    return sample.joined(probes) if sample else probes


def _is_ours(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("optloom.problems.")


def _fixed_point(problem: Problem) -> Floats:
    """In the unit cube. Stored runs hold values from there, so it must not change."""
    return np.asarray(0.05 + 0.9 * ((2**0.5 + _GOLDEN * np.arange(problem.space.free_dim)) % 1))


def _are_at(points: Floats, point: Floats) -> Any:
    return (points == point).all(axis=1)


def shows_noise(sample: Sample | None) -> bool:
    """Whether the point that `with_probes` repeats gave different costs."""
    if sample is None:
        return False
    costs = sample.values[_are_at(sample.x, sample.x[-1]) & np.isfinite(sample.values[:, 0]), :1]
    return any(differ(cost, costs[0]) for cost in costs[1:])


def kept_probes(problem: Problem, sample: Sample | None) -> bytes:
    """What an episode stores of its first sample."""
    if sample is None:
        return b""
    points = problem.space.to_box(sample.x)
    rows = np.hstack([points, sample.values])
    central = _are_at(sample.x, np.array(0.5))
    fixed = rows[_are_at(points, problem.space.to_box(_fixed_point(problem))) & ~central]
    shared = np.vstack([rows[central], fixed])
    steady = problem.builtin or problem.noisy is False
    if problem.builtin and problem.noisy:  # Its name says what it is, and its draws tell nothing more.
        return b""
    # The median is no lucky draw. A round cost that nothing exceeds may be a penalty, which hides the function.
    usable = rows[~central & np.isfinite(sample.values[:, 0])]
    costs, places = np.unique(usable[:, problem.dim], return_index=True)
    if not len(costs) or (len(costs) == 1 and is_round(costs[0])):
        return pack_probes(Probes(rows[:0], shared, steady))
    return pack_probes(Probes(usable[places[[(len(costs) - 1) // 2]]], shared, steady))
