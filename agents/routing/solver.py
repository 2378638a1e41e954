"""One routing episode: rounds of constructions, each finished by local search."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...problems.errors import InputError
from ...problems.routing.feasibility import check
from ...problems.routing.instance_arrays import Terrain, terrain_of
from ...problems.routing.nearest import PASSING, nearest_routes
from ...problems.routing.problem import KINDS, MAX_VALUE, Routing
from ..building import Built, trace_of
from ..nn.storage import weights_digest
from .policy import RoutePolicy, load_route_policy, shipped_route_policy
from .solutions import Drafts, polished, with_first_city

LEARNED, INDEPENDENT, RAW, NEAREST = PIPELINES = ("learned", "learned-independent", "learned-raw", "nearest")
ROUND = 128
_RAW_SHARPNESS = 2  # Training rewards variety, which pays only if something improves on the samples.


@dataclass(frozen=True)
class Method:
    name: str
    settings: dict[str, Any]
    pipeline: str
    policy: RoutePolicy | str  # or "default" or "untrained", which depend on the problem


def read_method(pipeline: str | None, policy: str | os.PathLike[str] = "default") -> Method:
    chosen = LEARNED if pipeline is None else str(pipeline).strip().lower()
    if chosen not in PIPELINES:
        raise InputError(f"routes are built by the pipelines {', '.join(PIPELINES)}, not {pipeline!r:.60}")
    if chosen == NEAREST:
        if policy != "default":
            raise InputError("the pipeline nearest uses no policy")
        return Method(chosen, {"pipeline": chosen, "policy": None}, chosen, "default")
    if policy in ("default", "untrained"):
        loaded: RoutePolicy | str = str(policy)
        weights = [shipped_route_policy(kind).weights for kind in KINDS if policy == "default"]
    else:
        loaded = load_route_policy(policy)
        weights = [loaded.weights]
    name = chosen if policy == "default" else f"{chosen}, {Path(policy).stem}"
    return Method(name, {"pipeline": chosen, "policy": weights_digest(*weights)}, chosen, loaded)


def solve(problem: Routing, method: Method, budget: int, seed: int, device: str = "cpu") -> Built:
    best, start_cost = np.inf, np.inf
    solution: dict[str, Any] | None = None
    improvements: list[tuple[int, float]] = []
    for done, starts, drafts in _rounds(problem, method, budget, np.random.default_rng(seed), device):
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
    return Built(method.pipeline, trace_of(improvements), budget, math.ceil(budget / ROUND), start_cost, solution)


def _rounds(
    problem: Routing, method: Method, budget: int, rng: np.random.Generator, device: str
) -> Iterator[tuple[int, Drafts, Drafts]]:
    """For each round, the constructions before it, and its own as they were built and as they were finished."""
    terrain = terrain_of(problem) if problem.rules in KINDS and method.pipeline != RAW else None
    # Local search often saves a route, so the fleet's size is held against its results and not against its starts.
    fleet = problem.data.get("vehicles", MAX_VALUE) if terrain else MAX_VALUE
    if fleet < MAX_VALUE:
        problem = replace(problem, data={**problem.data, "vehicles": MAX_VALUE})
    source: Any = _Nearest(terrain, rng) if method.pipeline == NEAREST else _sampler(problem, method, rng, device)
    for done in range(0, budget, ROUND):
        starts = source.draw(min(ROUND, budget - done))
        drafts = polished(starts, terrain, rng) if terrain else starts
        excess = np.maximum(drafts.route_counts() - fleet, 0)
        yield done, starts, replace(drafts, costs=np.where(excess, np.inf, drafts.costs))
        if method.pipeline == LEARNED:
            source.elite.add(drafts.places, drafts.costs * (1 + excess), done / budget)


def _sampler(problem: Routing, method: Method, rng: np.random.Generator, device: str) -> Any:
    from .decoder import untrained_policy
    from .sampler import Sampler

    if isinstance(policy := method.policy, str):
        shipped = policy == "default" and problem.rules in KINDS
        policy = shipped_route_policy(problem.rules) if shipped else untrained_policy(problem)
    return Sampler(problem, policy, rng, device, _RAW_SHARPNESS if method.pipeline == RAW else 1)


class _Nearest:
    def __init__(self, terrain: Terrain | None, rng: np.random.Generator) -> None:
        if terrain is None:
            raise InputError(f"the pipeline nearest knows only {', '.join(KINDS)}; try the policy untrained")
        self._terrain, self._rng = terrain, rng

    def draw(self, count: int) -> Drafts:
        places, amounts = nearest_routes(self._terrain, count, PASSING, self._rng)
        costs = self._terrain.distances[np.roll(places, 1, axis=1), places].sum(axis=1)
        return Drafts(with_first_city(places, self._terrain), amounts, costs)
