"""Training a policy on rule sets while searching them, one round at a time.

A node's reward is its subtree's weighted accesses, size and update cost. Its advantage is a λ-return that combines over
children as the measures do, less a critic's estimate. A subtree that outgrows its limit of nodes is charged heavily,
and is in no result. After each round of up to 32 constructions, dynamic programming joins the best subtrees of all
rounds, and the policy takes PPO steps.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice, starmap
from typing import TYPE_CHECKING, Any

import numpy as np

from ...problems.packets.growth import Ground
from ...problems.packets.nodes import Nodes
from ...problems.packets.rules import RuleSet
from ..nn.storage import Arrays, under_prefix, with_prefix
from .options import Method
from .sampler import Job, Sampled, sample
from .search import TreeSearch

if TYPE_CHECKING:
    from ..nn.optimizer import Descent

JOBS = 4
# For each rule set, a validation samples at most so many trees, of so many rules together, and of so many nodes each.
VALIDATION_TREES, VALIDATION_RULES, VALIDATION_NODES = 16, 8000, 20_000

Mapper = Callable[[Callable[..., Sampled], list[tuple[Any, ...]]], Iterable[Sampled]]


class TreeLearner:
    """One policy for all the rule sets. A round has `jobs` independent jobs for each, which may run anywhere."""

    def __init__(self, problems: Sequence[RuleSet], method: Method, seed: int, jobs: int = JOBS) -> None:
        self.method, self.seed, self.jobs = method, seed, jobs
        self.searches = [TreeSearch(problem, method) for problem in problems]
        self.weights, self.rounds = method.weights, 0
        self._descent = self._descent_from(None)

    def _descent_from(self, moments: Arrays | None) -> "Descent | None":
        if not self.method.rate:
            return None
        from ..nn.optimizer import Descent

        return Descent(self.weights, self.method.rate, moments)

    def is_done(self, budgets: Sequence[int]) -> bool:
        return all(search.is_done(budget) for search, budget in zip(self.searches, budgets, strict=True))

    def advance(self, budgets: Sequence[int], mapper: Mapper = starmap) -> dict[str, float]:
        """One round: sample, keep the best, learn. Returns figures that show how learning goes."""
        planned = [
            (search, search.jobs(budget, self.jobs, (self.seed, number)))
            for number, (search, budget) in enumerate(zip(self.searches, budgets, strict=True))
            if not search.is_done(budget)
        ]
        calls = [(search.ground, self.method, self.weights, job) for search, jobs in planned for job in jobs]
        results = list(mapper(sample, calls))
        waiting = iter(results)
        for search, jobs in planned:
            search.absorb(jobs, list(islice(waiting, len(jobs))))
        self.rounds += 1
        figures = {"nodes": float(sum(len(result.forest) for result in results))}
        if self._descent:
            from .gradients import learn

            rng = np.random.default_rng([self.seed, self.rounds, 2**31])
            figures |= learn(self._descent, [result.experience for result in results], rng)
            self.weights = self._descent.weights
        return figures

    def mean_reward(self, mapper: Mapper = starmap) -> float:
        """Of whole trees that the present weights sample, always with the same draws. The searches never see them."""
        grounds = [search.ground for search in self.searches if len(search.ground.root.inner())]
        calls = [(ground, self.method, self.weights, _whole_trees(ground, self.seed)) for ground in grounds]
        return float(np.mean([result.rewards.mean() for result in mapper(sample, calls)] or 0))

    def state(self) -> tuple[Arrays, dict[str, Any]]:
        arrays = with_prefix("weights", self.weights)
        arrays |= with_prefix("moments", self._descent.moments if self._descent else {})
        records = []
        for number, search in enumerate(self.searches):
            own, record = search.state()
            arrays |= with_prefix(f"search{number}", own)
            records.append(record)
        return arrays, {"rounds": self.rounds, "searches": records}

    def restore(self, arrays: Arrays, record: dict[str, Any]) -> None:
        self.weights, self.rounds = under_prefix("weights", arrays), record["rounds"]
        self._descent = self._descent_from(under_prefix("moments", arrays))
        for number, search in enumerate(self.searches):
            search.restore(under_prefix(f"search{number}", arrays), record["searches"][number])


def _whole_trees(ground: Ground, seed: int) -> Job:
    """Under pressures on size from high to neutral. A large set gets only the high ones, which it can finish under."""
    rules = int(ground.root.sizes[0])
    count = int(np.clip(VALIDATION_RULES // rules, 1, VALIDATION_TREES))
    pressures = np.linspace(1, min(rules / VALIDATION_RULES, 1), count)
    limits = np.full(count, min(16 * rules, VALIDATION_NODES))
    return Job(Nodes.joined([ground.root] * count), np.zeros(count, np.int64), pressures, limits, (seed, 2**32))
