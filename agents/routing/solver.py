"""One routing episode: a construction, and the search that improves it.

The policy builds its start in parts of at most 128 neighbouring tasks. `learned-independent` and `learned-raw` do so
above 1,000 tasks. Under a time limit the first solution is always finished, and so is a round of 128 constructions that
the policy has begun. Separate code checks the best solution before it is stored.

A step of ruin and recreate removes about ten tasks, and one step in five first exchanges the tails of two routes. A
small problem cools several times. A demand is split into at most three parts more than it needs. With one-way
distances, a tour gets only Or-opt moves.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...problems.errors import InputError
from ...problems.kinds import ROUTES
from ...problems.kinds.kind import Solution
from ...problems.routing.feasibility import check
from ...problems.routing.instance_arrays import instance_arrays
from ...problems.routing.nearest import nearest_routes
from ...problems.routing.parts import part_of
from ...problems.routing.problem import KINDS, Routing
from ...problems.routing.searches import Search, search_for
from ..allowance import Allowance
from ..nn.storage import weights_digest
from ..solver import Solved, Solver, SolverOptions
from .policy import RoutePolicy, load_route_policy, shipped_route_policy
from .solutions import Drafts

LEARNED, INDEPENDENT, RAW, NEAREST = PIPELINES = ("learned", "learned-independent", "learned-raw", "nearest")
ROUND = 128
_SHARPNESS = 2  # Training rewards variety, which pays only where samples are improved one by one.
_MOST_WHOLE_TASKS = 1000  # Above this, every pipeline builds in parts.
_FEWEST_STRETCHES = 1000  # of a search, between which its temperature falls


class _Found(NamedTuple):
    done: float  # constructions so far
    cost: float
    solution: Callable[[], Solution]  # holds until a lower cost is found


class RouteBuilder(Solver[Routing]):
    """The policies "default" and "untrained" depend on the problem, so they are loaded for each."""

    def __init__(self, options: SolverOptions) -> None:
        pipeline, policy = options.names(ROUTES.plural)
        self.pipeline = chosen = LEARNED if pipeline is None else pipeline.strip().lower()
        if chosen not in PIPELINES:
            raise InputError(f"routes are built by the pipelines {', '.join(PIPELINES)}, not {pipeline!r:.60}")
        if chosen == NEAREST and policy != "default":
            raise InputError("the pipeline nearest uses no policy")
        self._policy = str(policy) if policy in ("default", "untrained") else load_route_policy(policy)
        self.options, self.needs_driver = options, options.device != "cpu"
        self.name = chosen if policy == "default" else f"{chosen}, {Path(policy).stem}"
        self.settings = {"pipeline": chosen, "policy": None if chosen == NEAREST else self._policy_digest()}

    def _policy_digest(self) -> str:
        if not isinstance(self._policy, str):
            return weights_digest(self._policy.weights)
        return weights_digest(*(shipped_route_policy(family).weights for family in KINDS if self._policy == "default"))

    def ready(self) -> AbstractContextManager[None]:
        if self.pipeline == NEAREST:
            return nullcontext()
        from ..nn.optimizer import one_torch_thread

        return one_torch_thread()

    def policy_for(self, problem: Routing) -> RoutePolicy:
        from .decoder import untrained_policy

        if not isinstance(self._policy, str):
            return self._policy
        if problem.rules not in KINDS:
            return untrained_policy(problem)
        if self._policy == "default":
            return shipped_route_policy(problem.rules)
        return untrained_policy(part_of(problem, np.array([1])))

    def solve(self, problem: Routing, budget: int, seed: int) -> Solved:
        if self.pipeline == NEAREST and problem.rules not in KINDS:
            raise InputError(f"the pipeline nearest knows only {', '.join(KINDS)}; try the policy untrained")
        best, improvements = None, dict[int, float]()
        with Allowance(budget, self.options) as allowance:
            episode, done = _Episode(self, problem, allowance, np.random.default_rng(seed)), 0.0
            for found in episode.results():
                done = found.done
                if found.cost < (best.cost - 1e-12 * abs(best.cost) if best else np.inf):
                    best, improvements[allowance.count(done)] = found, found.cost
            steps = allowance.count(done)
        if best is None:
            failed = Solved.built(self.pipeline, [], steps, math.ceil(steps / ROUND), None, episode.start_cost)
            fleet = problem.data.get("vehicles") if problem.rules in KINDS else None
            return (
                replace(failed, cause=f"no routes were found that fit into a fleet of {fleet:g}") if fleet else failed
            )
        solution = best.solution()
        solution["cost"] = improvements[max(improvements)] = check(problem, solution)
        if not math.isclose(solution["cost"], best.cost, rel_tol=1e-9, abs_tol=1e-9 * abs(episode.start_cost)):
            raise RuntimeError(
                f"routes that were built at a cost of {best.cost} are checked to cost {solution['cost']}"
            )
        rounds = math.ceil(steps / ROUND)
        return Solved.built(self.pipeline, list(improvements.items()), steps, rounds, solution, episode.start_cost)


class _Episode:
    def __init__(self, builder: RouteBuilder, problem: Routing, allowance: Allowance, rng: np.random.Generator) -> None:
        self._builder, self._problem, self._allowance, self._rng = builder, problem, allowance, rng
        self.start_cost = np.inf  # of the first complete construction

    def results(self) -> Iterator[_Found]:
        pipeline = self._builder.pipeline
        if self._problem.rules not in KINDS or pipeline == RAW:
            return self._as_drawn()
        search = search_for(self._problem, self._rng)
        return self._each_improved(search) if pipeline == INDEPENDENT else self._annealed(search)

    def _as_drawn(self) -> Iterator[_Found]:
        problem = self._problem
        fleet = problem.data.get("vehicles", np.inf) if problem.rules in KINDS else np.inf
        for done, drafts in self._rounds():
            for row, cost in enumerate(np.where(drafts.route_counts() > fleet, np.inf, drafts.costs).tolist()):
                yield _Found(done + row + 1, cost, partial(drafts.solution, row, problem))

    def _each_improved(self, search: Search) -> Iterator[_Found]:
        for done, drafts in self._rounds():
            for row in range(len(drafts.costs)):
                search.begin(drafts.places[row], drafts.amounts[row])
                search.advance(search.steps_per_construction, 1)
                yield _Found(done + row + 1, search.best_cost, search.best().copy)
                if self._allowance.is_late():
                    return

    def _annealed(self, search: Search) -> Iterator[_Found]:
        allowance, first = self._allowance, self._first()
        self.start_cost = float(first.costs[0])
        search.begin(first.places[0], first.amounts[0])
        yield _Found(0, search.best_cost, search.best)
        each, taken, stretch, progress = search.steps_per_construction, 0, 1, 0.0
        before = allowance.spent(0)
        while (spent := allowance.spent(taken / each)) < 1:
            last, progress = progress, (spent - before) / (1 - before)
            if progress - last < 0.5 / _FEWEST_STRETCHES:
                stretch = min(2 * stretch, search.longest_stretch)
            steps = int(min(stretch, allowance.constructions * each - taken))
            search.advance(steps, progress)
            taken += steps
            yield _Found(taken / each, search.best_cost, search.best)

    def _first(self) -> Drafts:
        problem = self._problem
        if self._builder.pipeline != NEAREST:
            return self._in_parts(1, _SHARPNESS)
        loads = problem.data["demand"].sum() / problem.data["capacity"] if "demand" in problem.data else 0
        first = int(self._rng.integers(problem.dim)) + 1
        places, amounts = nearest_routes(instance_arrays(problem, 1), first, 2 * (problem.dim + math.ceil(loads)))
        return Drafts.of(problem, places[None], amounts[None])

    def _in_parts(self, count: int, sharpness: float) -> Drafts:
        from .sampler import draw_in_parts

        policy = self._builder.policy_for(self._problem)
        return draw_in_parts(self._problem, count, policy, self._rng, self._builder.options.device, sharpness)

    def _rounds(self) -> Iterator[tuple[int, Drafts]]:
        """The constructions before each round, and its own."""
        draw, done = self._source(), 0
        size = ROUND if self._problem.dim <= _MOST_WHOLE_TASKS else ROUND // 8
        while not done or self._allowance.spent(done) < 1:
            drafts = draw(int(min(size, self._allowance.constructions - done)), self._allowance.spent(done))
            if self.start_cost == np.inf:
                self.start_cost = float(drafts.costs[np.isfinite(drafts.costs).argmax()])
            yield done, drafts
            done += len(drafts.costs)

    def _source(self) -> Callable[[int, float], Drafts]:
        """Of a round, by its size and the share of the episode that is over."""
        from .rebuilding import Rebuilder
        from .sampler import Sampler

        problem, builder = self._problem, self._builder
        sharpness = _SHARPNESS if builder.pipeline == RAW else 1
        if problem.rules in KINDS:
            if problem.dim > _MOST_WHOLE_TASKS:
                return lambda count, _: self._in_parts(count, sharpness)
            problem = part_of(problem, np.arange(1, problem.dim + 1))
        sampler = Sampler.of(problem, builder.policy_for(problem), self._rng, builder.options.device, sharpness)
        if builder.pipeline == LEARNED:
            return Rebuilder(problem, sampler, self._rng).draw
        return lambda count, _: sampler.draw(count)
