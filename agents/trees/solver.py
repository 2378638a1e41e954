"""One episode on a rule set: HiCuts' tree, or the best trees that a policy builds while it learns on the set."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from ...problems.budgets import MAX_BUDGET
from ...problems.kinds import TREES
from ...problems.packets.rules import RuleSet
from ..allowance import Allowance
from ..solver import Solved, Solver, SolverOptions
from .learner import TreeLearner
from .options import read_method


class TreeBuilder(Solver[RuleSet]):
    """The networks are too small to gain from a GPU, so every device gives the same result, on the CPU."""

    def __init__(self, options: SolverOptions) -> None:
        self.method = method = read_method(*options.names(TREES.plural))
        self.name, self._options = method.name, options
        # Only trees whose `cost` is the same can be ranked against each other.
        self.settings = method.settings | {"cost": f"size={method.size:g}, updates={method.updates:g}"}

    def ready(self) -> AbstractContextManager[None]:
        if not self.method.rate:
            return nullcontext()
        from ..nn.optimizer import Descent, one_torch_thread

        Descent({"probe": np.zeros(1)}, 1.0)  # The first optimizer imports much of torch.
        return one_torch_thread()

    def solve(self, problem: RuleSet, budget: int, seed: int) -> Solved:
        improvements: dict[int, float] = {}
        with Allowance(budget, self._options) as allowance:
            training = TreeLearner([problem], self.method, seed)
            [search], budgets = training.searches, [int(min(allowance.constructions, MAX_BUDGET))]
            while True:
                steps = allowance.count(search.constructions)
                if search.front.best_cost < min(improvements.values(), default=np.inf):
                    improvements[steps] = search.front.best_cost
                if training.is_done(budgets) or allowance.is_late():
                    break
                training.advance(budgets)
        rules = problem.boxes.tolist()
        solution = {"trees": [tree.to_data(rules) for tree in search.trees()]} if improvements else None
        return Solved.built(self.name, list(improvements.items()), steps, search.rounds, solution)
