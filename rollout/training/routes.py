"""`optloom train routes`: workers sample routes and differentiate, and the driver descends."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from tqdm import trange

from ...agents.designing import check_device
from ...agents.nn.optimizer import Descent, one_torch_thread
from ...agents.nn.storage import load_arrays, save_arrays, under_prefix, with_prefix
from ...agents.policy import POLICY_FILE
from ...agents.routing.decoder import network_for, untrained_policy
from ...agents.routing.gradients import Lesson, greedy_costs, lesson
from ...agents.routing.policy import RoutePolicy, load_route_policy, save_route_policy, shipped_route_policy
from ...problems.digests import value_digest
from ...problems.errors import InputError
from ...problems.kinds import ROUTES
from ...problems.routing.generator import generated_routing
from ...problems.routing.problem import KINDS, Routing
from ...problems.selection import choose_problems
from ..cluster import Pool, workers_pool
from ..reporting.board import Board
from .folder import CHECKPOINT_FILE, training_folder
from .route_options import RouteOptions

MAX_STEPS, MAX_SHARDS, MAX_TRAINING_TASKS = 10_000_000, 1024, 500
_KIND = "routing checkpoint"
_TASKS_PER_SHARD = 500
_GENERATED_TASKS = (16, 100)
_STEPS_PER_CHECKPOINT = 50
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


def main(options: RouteOptions) -> int:
    train_routes(options)
    print(f"The policy is in {options.out / POLICY_FILE}")
    return 0


def train_routes(options: RouteOptions) -> RoutePolicy:
    """Run or resume the training in `options.out`."""
    rate = _checked_rate(options)
    source = _source(options.problems)
    start = _starting_policy(options, source.validation()[0])
    settings = {name: getattr(options, name) for name in ("steps", "shards", "seed")} | {
        "problems": source.kind or value_digest([ROUTES.digest(problem) for problem in source.own]),
        "rate": rate,
        "policy": options.policy and value_digest(start.weights),
    }
    with (
        training_folder(options.out, settings) as folder,
        one_torch_thread(),
        workers_pool(options.workers, options.address) as pool,
        Board(folder / "tensorboard") as board,
    ):
        board.text("settings", json.dumps(settings, indent=1))
        versions = {name: version(name) for name in ("optloom", "numpy", "torch")}
        record = {"settings": settings, "versions": versions, "steps_done": 0, "seconds": 0.0, "instances": 0}
        return _descend(options, source, replace(start, record=record), pool, folder, board)


def _descend(
    options: RouteOptions, source: Source, start: RoutePolicy, pool: Pool, folder: Path, board: Board
) -> RoutePolicy:
    rate, record = start.record["settings"]["rate"], start.record
    descent = Descent(start.weights, rate)
    if (folder / CHECKPOINT_FILE).exists():
        arrays, record = load_arrays(folder / CHECKPOINT_FILE, _KIND)
        descent = Descent(under_prefix("weights", arrays), rate, under_prefix("moments", arrays))
    shared, validation = pool.share(source), source.validation()
    policy, done = replace(start, weights=descent.weights, record=record), record["steps_done"]
    for step in trange(done + 1, options.steps + 1, initial=done, total=options.steps, unit="step", disable=None):
        began, weights = time.perf_counter(), pool.share(policy)
        seeds = [(options.seed, step, shard) for shard in range(options.shards)]
        counts, lessons = zip(
            *pool.map(_shard_lesson, [(shared, weights, s, options.device) for s in seeds]), strict=True
        )
        descent.set_rate(rate * _rate_share(step / options.steps))
        descent.follow([taught.gradient for taught in lessons])
        policy = replace(policy, weights=descent.weights)
        record["steps_done"] = step
        record["instances"] += sum(counts)
        record["seconds"] = round(record["seconds"] + time.perf_counter() - began, 2)
        for name in ("cost", "infeasible", "entropy"):
            board.scalar(f"samples/{name}", np.mean([getattr(taught, name) for taught in lessons]), step)
        if step % _STEPS_PER_CHECKPOINT == 0 or step == options.steps:
            _validate(policy, validation, options.device, board)
            save_route_policy(policy, folder / POLICY_FILE)
            arrays = with_prefix("weights", policy.weights) | with_prefix("moments", descent.moments)
            save_arrays(folder / CHECKPOINT_FILE, arrays, record, _KIND)
    return policy


def _shard_lesson(source: Source, policy: RoutePolicy, seed: tuple[int, ...], device: str) -> tuple[int, Lesson]:
    rng = np.random.default_rng(seed)
    problems = source.shard(rng)
    return len(problems), lesson(policy, problems, rng, device)


def _rate_share(progress: float) -> float:
    """A short warm-up, then half a cosine."""
    return min(progress / 0.02, 0.51 + 0.49 * math.cos(math.pi * progress))


def _validate(policy: RoutePolicy, problems: list[Routing], device: str, board: Board) -> None:
    costs = greedy_costs(policy, problems, device)
    feasible = costs[np.isfinite(costs)]
    board.scalar("greedy/infeasible", 1 - len(feasible) / len(costs), policy.record["steps_done"])
    if len(feasible):
        board.scalar("greedy/cost", feasible.mean(), policy.record["steps_done"])


def _checked_rate(options: RouteOptions) -> float:
    for name, most in (("steps", MAX_STEPS), ("shards", MAX_SHARDS)):
        if not 1 <= getattr(options, name) <= most:
            raise InputError(f"--{name} must be from 1 to {most:,}, not {getattr(options, name)}")
    if options.seed < 0:
        raise InputError("--seed must not be negative")
    if options.rate is not None and not 0 < options.rate <= 1:
        raise InputError(f"--rate must be above 0 and at most 1, not {options.rate}")
    check_device(options.device)
    return options.rate or (3e-4 if options.policy else 2e-3)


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
