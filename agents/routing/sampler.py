"""Rounds of constructions for one problem."""

import math

import numpy as np
import torch

from ...problems.routing.environment import Action, Routes
from ...problems.routing.problem import CVRP, SPLIT_DELIVERY, TSP, Routing
from ..nn.decoding import decode, sampler
from .decoder import SYMMETRIES, layouts_of, network_for, scores_of, spread_starts
from .elite import Elite
from .policy import RoutePolicy
from .solutions import Drafts

_MOST_TASKS_WITH_SYMMETRIES = 400  # Each symmetry has its own tables of all pairs.
_FORCED_STARTS = 0.25  # A route from a depot is seldom good with just any first task, but a tour is.


class Sampler:
    """Encodes the problem once under each symmetry of the square."""

    @torch.inference_mode()
    def __init__(
        self, problem: Routing, policy: RoutePolicy, rng: np.random.Generator, device: str, sharpness: float = 1
    ) -> None:
        self._rng, self._device, self._sharpness = rng, device, sharpness
        symmetries = SYMMETRIES if problem.dim <= _MOST_TASKS_WITH_SYMMETRIES else SYMMETRIES[:1]
        self._problems = [problem] * len(symmetries)
        self._network = network_for(problem, policy, device)
        routes = Routes(self._problems, 1, device)
        self._encoding = self._network.encode(routes, layouts_of([problem], symmetries, device))
        reversible = problem.rules in (TSP, CVRP, SPLIT_DELIVERY) and np.array_equal(
            problem.distances, problem.distances.T
        )
        self.elite = Elite(problem.dim + 1, routes.rules.closed_tours, reversible)

    @torch.inference_mode()
    def draw(self, count: int) -> Drafts:
        routes = Routes(self._problems, math.ceil(count / len(self._problems)), self._device)
        starts = spread_starts(routes, self._rng, 1 if routes.rules.closed_tours else _FORCED_STARTS)
        scores = scores_of(self._network, routes, self._encoding, starts, self._sharpness)
        decode(routes, self.elite.guiding(scores, routes, self._rng), sampler(self._rng))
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
