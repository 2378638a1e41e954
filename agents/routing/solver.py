"""One routing episode: rounds of constructions, each finished by local search."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...problems.errors import InputError
from ...problems.kinds import ROUTES
from ...problems.routing.feasibility import check
from ...problems.routing.instance_arrays import InstanceArrays, instance_arrays
from ...problems.routing.nearest import PASSING, nearest_routes
from ...problems.routing.problem import KINDS, MAX_VALUE, Routing
from ..nn.storage import weights_digest
from ..solver import Solved, Solver, SolverOptions
from .policy import load_route_policy, shipped_route_policy
from .solutions import Drafts, polished, with_first_city

LEARNED, INDEPENDENT, RAW, NEAREST = PIPELINES = ("learned", "learned-independent", "learned-raw", "nearest")
ROUND = 128
_RAW_SHARPNESS = 2  # Training rewards variety, which pays only if something improves on the samples.


class RouteBuilder(Solver[Routing]):
    """The policies "default" and "untrained" depend on the problem, so they are loaded for each."""

    def __init__(self, options: SolverOptions) -> None:
        pipeline, policy = options.names(ROUTES.plural)
        self._pipeline = chosen = LEARNED if pipeline is None else pipeline.strip().lower()
        if chosen not in PIPELINES:
            raise InputError(f"routes are built by the pipelines {', '.join(PIPELINES)}, not {pipeline!r:.60}")
        if chosen == NEAREST and policy != "default":
            raise InputError("the pipeline nearest uses no policy")
        self._policy = str(policy) if policy in ("default", "untrained") else load_route_policy(policy)
        self._device, self.needs_driver = options.device, options.device != "cpu"
        self.name = chosen if policy == "default" else f"{chosen}, {Path(policy).stem}"
        self.settings = {"pipeline": chosen, "policy": None if chosen == NEAREST else self._policy_digest()}

    def _policy_digest(self) -> str:
        if not isinstance(self._policy, str):
            return weights_digest(self._policy.weights)
        return weights_digest(*(shipped_route_policy(family).weights for family in KINDS if self._policy == "default"))

    def ready(self) -> AbstractContextManager[None]:
        if self._pipeline == NEAREST:
            return nullcontext()
        from ..nn.optimizer import one_torch_thread

        return one_torch_thread()

    def solve(self, problem: Routing, budget: int, seed: int) -> Solved:
        best, start_cost = np.inf, np.inf
        solution: dict[str, Any] | None = None
        improvements: list[tuple[int, float]] = []
        for done, starts, drafts in self._rounds(problem, budget, np.random.default_rng(seed)):
            if start_cost == np.inf:
                start_cost = float(starts.costs[np.isfinite(starts.costs).argmax()])
            for row, cost in enumerate(drafts.costs.tolist()):
                if cost < best and not math.isclose(cost, best, rel_tol=1e-12):
                    best, solution = cost, drafts.solution(row, problem)
                    improvements.append((done + row + 1, cost))
        if solution:
            solution["cost"] = check(problem, solution)
            if not math.isclose(solution["cost"], best, rel_tol=1e-9):
                raise RuntimeError(f"routes that were built at a cost of {best} are checked to cost {solution['cost']}")
            improvements[-1] = improvements[-1][0], solution["cost"]
        return Solved.built(self._pipeline, improvements, budget, math.ceil(budget / ROUND), solution, start_cost)

    def _rounds(self, problem: Routing, budget: int, rng: np.random.Generator) -> Iterator[tuple[int, Drafts, Drafts]]:
        """For each round, the constructions before it, and its own as they were built and as they were finished."""
        instance = instance_arrays(problem) if problem.rules in KINDS and self._pipeline != RAW else None
        # Local search often saves a route, so the fleet's size is held against its results, not its starts.
        fleet = problem.data.get("vehicles", MAX_VALUE) if instance else MAX_VALUE
        if fleet < MAX_VALUE:
            problem = replace(problem, data={**problem.data, "vehicles": MAX_VALUE})
        source: Any = _Nearest(instance, rng) if self._pipeline == NEAREST else self._sampler(problem, rng)
        for done in range(0, budget, ROUND):
            starts = source.draw(min(ROUND, budget - done))
            drafts = polished(starts, instance, rng) if instance else starts
            excess = np.maximum(drafts.route_counts() - fleet, 0)
            yield done, starts, replace(drafts, costs=np.where(excess, np.inf, drafts.costs))
            if self._pipeline == LEARNED:
                source.elite.add(drafts.places, drafts.costs * (1 + excess), done / budget)

    def _sampler(self, problem: Routing, rng: np.random.Generator) -> Any:
        from .decoder import untrained_policy
        from .sampler import Sampler

        if isinstance(policy := self._policy, str):
            shipped = policy == "default" and problem.rules in KINDS
            policy = shipped_route_policy(problem.rules) if shipped else untrained_policy(problem)
        return Sampler(problem, policy, rng, self._device, _RAW_SHARPNESS if self._pipeline == RAW else 1)


class _Nearest:
    def __init__(self, instance: InstanceArrays | None, rng: np.random.Generator) -> None:
        if instance is None:
            raise InputError(f"the pipeline nearest knows only {', '.join(KINDS)}; try the policy untrained")
        self._instance, self._rng = instance, rng

    def draw(self, count: int) -> Drafts:
        places, amounts = nearest_routes(self._instance, count, PASSING, self._rng)
        costs = self._instance.distances[np.roll(places, 1, axis=1), places].sum(axis=1)
        return Drafts(with_first_city(places, self._instance), amounts, costs)
