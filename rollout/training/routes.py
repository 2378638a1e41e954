"""`optloom train routes`: workers sample routes and differentiate, and the driver descends."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...agents.nn.decoding import check_device
from ...agents.nn.optimizer import Descent, one_torch_thread
from ...agents.nn.storage import under_prefix, with_prefix
from ...agents.policy import POLICY_FILE
from ...agents.routing.decoder import network_for, untrained_policy
from ...agents.routing.gradients import Gradient, greedy_costs, policy_gradient
from ...agents.routing.policy import RoutePolicy, load_route_policy, save_route_policy, shipped_route_policy
from ...problems.digests import value_digest
from ...problems.errors import InputError
from ...problems.kinds import ROUTES
from ...problems.routing.generator import generated_routing
from ...problems.routing.problem import KINDS, Routing
from ...problems.selection import choose_problems
from .checkpoint import State, Validation
from .loop import Progress
from .options import RouteOptions
from .workspace import Workspace

MAX_TRAINING_TASKS = 500
FULL_RATE, FINE_TUNING_RATE = 2e-3, 3e-4
_TASKS_PER_SHARD = 500
_GENERATED_TASKS = (16, 100)
_STEPS_PER_VALIDATION = 50
_VALIDATION_INSTANCES = 32


@dataclass(frozen=True)
class Source:
    """Where instances come from: the generator of a kind, or the user's own."""

    kind: str | None
    own: Sequence[Routing] = ()

    def shard(self, rng: np.random.Generator) -> list[Routing]:
        """Equally large instances. Small ones are the more frequent, since they teach more for their time."""
        if self.kind:
            low, high = _GENERATED_TASKS
            tasks, seed = round(low * (high / low) ** rng.random() ** 1.5), int(rng.integers(1, 2**62))
            return [
                generated_routing(self.kind, tasks, seed, i, training=True) for i in range(_TASKS_PER_SHARD // tasks)
            ]
        alike = self._as_large_as(self.own[int(rng.integers(len(self.own)))])
        return [alike[i] for i in rng.integers(len(alike), size=max(_TASKS_PER_SHARD // alike[0].dim, 1))]

    def validation(self) -> list[Routing]:
        if self.kind:
            return [generated_routing(self.kind, 100, 0, i, training=True) for i in range(_VALIDATION_INSTANCES)]
        return self._as_large_as(self.own[0])[:_VALIDATION_INSTANCES]

    def _as_large_as(self, problem: Routing) -> list[Routing]:
        return [other for other in self.own if other.dim == problem.dim]


class RouteTrainer:
    """A step follows the mean of its shards' gradients. The score is the negated mean cost of greedy routes."""

    kind = "routing checkpoint"

    def __init__(self, options: RouteOptions, workspace: Workspace) -> None:
        check_device(options.device)
        self.options, self.workspace, self.source = options, workspace, _source(options.problems)
        self.validation = self.source.validation()
        self.start = _starting_policy(options, self.validation[0])
        self.rate = options.rate or (FINE_TUNING_RATE if options.policy else FULL_RATE)
        self.settings = {name: getattr(options, name) for name in ("steps", "shards", "seed")} | {
            "problems": self.source.kind or value_digest([ROUTES.digest(problem) for problem in self.source.own]),
            "rate": self.rate,
            "policy": options.policy and value_digest(self.start.weights),
        }
        self.descent = Descent(self.start.weights, self.rate)
        self.steps_done, self.instances, self.seconds = 0, 0, 0.0

    @cached_property
    def _shared_source(self) -> Any:
        return self.workspace.pool.share(self.source)

    def progress(self, best: Validation) -> Progress:
        done, total = self.steps_done, self.options.steps
        return Progress(done, total, done % _STEPS_PER_VALIDATION == 0 or done == total, "steps")

    @one_torch_thread()
    def step(self) -> None:
        options, pool, began = self.options, self.workspace.pool, time.perf_counter()
        self.steps_done = step = self.steps_done + 1
        policy = pool.share(replace(self.start, weights=self.descent.weights))
        calls = [(self._shared_source, policy, (options.seed, step, n), options.device) for n in range(options.shards)]
        counts, gradients = zip(*pool.map(_shard_gradient, calls), strict=True)
        self.descent.set_rate(self.rate * _rate_share(step / options.steps))
        self.descent.follow([gradient.arrays for gradient in gradients])
        self.instances += sum(counts)
        self.seconds = round(self.seconds + time.perf_counter() - began, 2)
        for name in ("cost", "infeasible", "entropy"):
            self.workspace.log("samples", step, {name: np.mean([getattr(own, name) for own in gradients])})

    def validate(self) -> Validation:
        weights = self.descent.weights
        costs = greedy_costs(replace(self.start, weights=weights), self.validation, self.options.device)
        feasible = costs[np.isfinite(costs)]
        cost, infeasible = float(feasible.mean()) if len(feasible) else math.inf, 1 - len(feasible) / len(costs)
        self.workspace.log("greedy", self.steps_done, {"cost": cost, "infeasible": infeasible})
        return Validation(weights, self.steps_done, -cost, infeasible)

    @property
    def _spent(self) -> dict[str, Any]:
        return {"steps_done": self.steps_done, "instances": self.instances, "seconds": self.seconds}

    def state(self) -> State:
        return with_prefix("weights", self.descent.weights) | with_prefix("moments", self.descent.moments), self._spent

    def restore(self, state: State) -> None:
        arrays, record = state
        self.descent = Descent(under_prefix("weights", arrays), self.rate, under_prefix("moments", arrays))
        self.steps_done, self.instances, self.seconds = record["steps_done"], record["instances"], record["seconds"]

    def export(self, best: Validation) -> None:
        record = self.workspace.record | self._spent | {"step": best.step, "validation": best.score}
        save_route_policy(replace(self.start, weights=best.weights, record=record), self.options.out / POLICY_FILE)

    def report(self, best: Validation) -> int:
        print(f"greedy cost {-best.score:.6g} in validation, at step {best.step}: {self.options.out / POLICY_FILE}")
        return 0


def _shard_gradient(source: Source, policy: RoutePolicy, seed: tuple[int, ...], device: str) -> tuple[int, Gradient]:
    rng = np.random.default_rng(seed)
    problems = source.shard(rng)
    return len(problems), policy_gradient(policy, problems, rng, device)


def _rate_share(progress: float) -> float:
    """A short warm-up, then half a cosine."""
    return min(progress / 0.02, 0.51 + 0.49 * math.cos(math.pi * progress))


def _source(names: Sequence[str]) -> Source:
    if len(names) == 1 and names[0] in KINDS:
        return Source(names[0])
    own = list(choose_problems(names, None, None, 0).problems)
    if not all(isinstance(problem, Routing) for problem in own) or len({problem.family for problem in own}) != 1:
        raise InputError(
            f"--problems takes one of {', '.join(KINDS)}, or files of routing problems with the same rules"
        )
    if (largest := max(problem.dim for problem in own)) > MAX_TRAINING_TASKS:
        raise InputError(
            f"training takes at most {MAX_TRAINING_TASKS} tasks, not {largest:,}; policies carry over to more"
        )
    return Source(None, own)


def _starting_policy(options: RouteOptions, example: Routing) -> RoutePolicy:
    if options.policy is None:
        return untrained_policy(example, options.seed)
    if options.policy == "default" and example.rules not in KINDS:
        raise InputError(f"no policy is shipped for {example.family}: leave out --policy to train one from nothing")
    policy = shipped_route_policy(example.family) if options.policy == "default" else load_route_policy(options.policy)
    network_for(example, policy)
    return replace(policy, family=example.family)
