"""One routing episode: rounds of constructions, each finished by local search."""

import hashlib
import math
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...problems.errors import InputError
from ...problems.measures import Trace
from ...problems.routing.checking import check
from ...problems.routing.nearest import PASSING, nearest_routes
from ...problems.routing.problem import KINDS, MAX_VALUE, Routing
from ...problems.routing.terrain import Terrain, terrain_of
from ..building import Built
from .drafts import Drafts, polished, with_first_city
from .policy import RoutePolicy, load_route_policy, shipped_route_policy

LEARNED, INDEPENDENT, RAW, NEAREST = PIPELINES = ("learned", "learned-independent", "learned-raw", "nearest")
ROUND = 64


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
    digest = hashlib.sha256(b"".join(arrays[name].tobytes() for arrays in weights for name in sorted(arrays)))
    name = chosen if policy == "default" else f"{chosen}, {Path(policy).stem}"
    return Method(name, {"pipeline": chosen, "policy": digest.hexdigest()[:16]}, chosen, loaded)


def solve(problem: Routing, method: Method, budget: int, seed: int, device: str = "cpu") -> Built:
    rng = np.random.default_rng(seed)
    terrain = terrain_of(problem) if problem.rules in KINDS and method.pipeline != RAW else None
    fleet = problem.data.get("vehicles", MAX_VALUE) if terrain else MAX_VALUE
    if method.pipeline == NEAREST:
        if terrain is None:
            raise InputError(f"the pipeline nearest knows only {', '.join(KINDS)}; try the policy untrained")
        draw, elite = partial(_nearest_drafts, terrain, rng), None
    else:
        from .sampling import Sampler

        # Local search often saves a route, so the fleet's size is held against its results, not its starts.
        unlimited = replace(problem, data={**problem.data, "vehicles": MAX_VALUE}) if fleet < MAX_VALUE else problem
        sampler = Sampler(unlimited, _policy_for(problem, method.policy), rng, device)
        draw, elite = sampler.draw, sampler.elite if method.pipeline == LEARNED else None

    best, start_cost, solution = np.inf, np.inf, None
    improvements: list[tuple[int, float]] = []
    for done in (rounds := range(0, budget, ROUND)):
        drafts = draw(min(ROUND, budget - done))
        if start_cost == np.inf:
            start_cost = float(drafts.costs[np.isfinite(drafts.costs).argmax()])
        drafts = polished(drafts, terrain, rng) if terrain else drafts
        excess = np.maximum(drafts.route_counts() - fleet, 0)
        if elite:
            elite.add(drafts.places, drafts.costs * (1 + excess), done / budget)
        for row in np.flatnonzero(excess == 0):
            if drafts.costs[row] < (best - 1e-12 * abs(best) if solution else np.inf):
                best, solution = float(drafts.costs[row]), drafts.solution(row, problem)
                improvements.append((done + row + 1, best))
    if solution:
        solution["cost"] = check(problem, solution)
        if not math.isclose(solution["cost"], best, rel_tol=1e-9):
            raise RuntimeError(f"routes that were built at a cost of {best} are checked to cost {solution['cost']}")
        improvements[-1] = improvements[-1][0], solution["cost"]
    counts, costs = np.array(improvements).reshape(-1, 2).T
    return Built(method.pipeline, Trace(counts.astype(np.int64), costs), budget, len(rounds), start_cost, solution)


def _policy_for(problem: Routing, policy: RoutePolicy | str) -> RoutePolicy:
    from .constructing import untrained_policy

    if isinstance(policy, RoutePolicy):
        return policy
    return (
        shipped_route_policy(problem.rules)
        if policy == "default" and problem.rules in KINDS
        else untrained_policy(problem)
    )


def _nearest_drafts(terrain: Terrain, rng: np.random.Generator, count: int) -> Drafts:
    places, amounts = nearest_routes(terrain, count, PASSING, rng)
    costs = terrain.distances[np.roll(places, 1, axis=1), places].sum(axis=1)
    return Drafts(with_first_city(places, terrain), amounts, costs)
