"""Rounds of constructions by a policy."""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch

from ...problems.arrays import Floats
from ...problems.routing.environment import Action, Routes
from ...problems.routing.parts import divided, part_of
from ...problems.routing.problem import Routing
from ..nn.decoding import Scores, decode, sampler
from .decoder import SYMMETRIES, layouts_of, network_for, scores_of, spread_starts
from .policy import RoutePolicy
from .solutions import Drafts

_MOST_TASKS_WITH_SYMMETRIES = 400  # Each symmetry has its own tables of all pairs.
_FORCED_STARTS = 0.25  # A route from a depot is seldom good with just any first task, but a tour is.
_PART_TASKS, _PARTS_AT_ONCE = 128, 32


class Sampler:
    """Encodes equally large problems once. Their rows follow each other."""

    @torch.inference_mode()
    def __init__(
        self,
        problems: Sequence[Routing],
        symmetries: Floats,
        policy: RoutePolicy,
        rng: np.random.Generator,
        device: str,
        sharpness: float = 1,
    ) -> None:
        self._rng, self._device, self._sharpness = rng, device, sharpness
        layouts = torch.cat([layouts_of([problem], symmetries, device) for problem in problems])
        self._problems = [problem for problem in problems for _ in symmetries]
        self._network = network_for(problems[0], policy, device)
        self._encoding = self._network.encode(Routes(self._problems, 1, device), layouts)

    @classmethod
    def of(
        cls, problem: Routing, policy: RoutePolicy, rng: np.random.Generator, device: str, sharpness: float = 1
    ) -> "Sampler":
        """For one problem, under each symmetry of the square."""
        symmetries = SYMMETRIES if problem.dim <= _MOST_TASKS_WITH_SYMMETRIES else SYMMETRIES[:1]
        return cls([problem], symmetries, policy, rng, device, sharpness)

    def begin(self, count: int, spread: bool = False) -> tuple[Routes, Scores]:
        """At least `count` rows, and the policy's logits for them. `spread` gives some of them a first task each."""
        routes = Routes(self._problems, math.ceil(count / len(self._problems)), self._device)
        share = 1 if routes.rules.closed_tours else _FORCED_STARTS
        starts = spread_starts(routes, self._rng, share) if spread else None
        return routes, scores_of(self._network, routes, self._encoding, starts, self._sharpness)

    @torch.inference_mode()
    def draw(self, count: int) -> Drafts:
        routes, scores = self.begin(count, spread=True)
        decode(routes, scores, sampler(self._rng))
        return drafts_of(routes, count)


def drafts_of(routes: Routes, count: int) -> Drafts:
    """Of the first `count` rows."""
    action, index, amount, cost = (column[:count].cpu().numpy() for column in routes.steps())
    costs = np.where(routes.feasible()[:count].cpu().numpy(), cost.sum(axis=1), np.inf)
    is_start = action == Action.START
    workers = np.take_along_axis(index, np.maximum.accumulate(is_start * np.arange(is_start.shape[1]), axis=1), 1)
    # Starts move to the back, where they read as the zeros that fill a row.
    order = np.argsort(is_start, axis=1, kind="stable")
    places, amounts, workers = (
        np.take_along_axis(a, order, 1) for a in (index * (action == Action.TASK), amount, workers)
    )
    return Drafts(places, amounts, costs, workers)


def draw_in_parts(
    problem: Routing, count: int, policy: RoutePolicy, rng: np.random.Generator, device: str, sharpness: float
) -> Drafts:
    """For a built-in kind. The policy's tables grow as tasks squared, and it knows problems of a part's size."""
    groups, drawn = divided(problem, _PART_TASKS), {}
    for _, alike in groupby(sorted(range(len(groups)), key=lambda n: len(groups[n])), lambda n: len(groups[n])):
        numbers = list(alike)
        for first in range(0, len(numbers), _PARTS_AT_ONCE):
            some = numbers[first : first + _PARTS_AT_ONCE]
            parts = [part_of(problem, groups[number]) for number in some]
            drafts = Sampler(parts, SYMMETRIES[:1], policy, rng, device, sharpness).draw(count * len(some))
            for entry, number in enumerate(some):
                rows = slice(entry * count, (entry + 1) * count)
                drawn[number] = np.append(0, groups[number])[drafts.places[rows]], drafts.amounts[rows]
    places, amounts = map(np.hstack, zip(*(drawn[number] for number in range(len(groups))), strict=True))
    return Drafts.of(problem, places, amounts)
