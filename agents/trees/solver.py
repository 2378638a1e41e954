"""One episode on a rule set: HiCuts' tree, or the best trees that a policy builds while it learns on the set."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from ...problems.kinds import TREES
from ...problems.packets.rules import RuleSet
from ..solver import Solved, Solver, SolverOptions
from .learner import TreeLearner
from .options import read_method


class TreeBuilder(Solver[RuleSet]):
    """The networks are too small to gain from a GPU, so every device gives the same result, on the CPU."""

    def __init__(self, options: SolverOptions) -> None:
        self.method = method = read_method(*options.names(TREES.plural))
        self.name = method.name
        # Only trees whose `cost` is the same can be ranked against each other.
        self.settings = method.settings | {"cost": f"size={method.size:g}, updates={method.updates:g}"}

    def ready(self) -> AbstractContextManager[None]:
        if not self.method.rate:
            return nullcontext()
        from ..nn.optimizer import Descent, one_torch_thread

        Descent({"probe": np.zeros(1)}, 1.0)  # The first optimizer imports much of torch.
        return one_torch_thread()

    def solve(self, problem: RuleSet, budget: int, seed: int) -> Solved:
        training = TreeLearner([problem], self.method, seed)
        while not training.is_done([budget]):
            training.advance([budget])
        [search] = training.searches
        solution = {"trees": [tree.to_data() for tree in search.trees()]} if search.improvements else None
        return Solved.built(self.name, search.improvements, search.constructions, search.rounds, solution)
