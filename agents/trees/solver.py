"""One episode on a rule set: HiCuts' tree, or the best trees that a policy builds while it learns on the set."""

from ...problems.packets.rules import RuleSet
from ..building import Built
from .learner import Training
from .options import Method, read_method

__all__ = ["Method", "read_method", "solve"]


def solve(problem: RuleSet, method: Method, budget: int, seed: int, device: str = "cpu") -> Built:
    """The networks are too small to gain from a GPU, so every `device` gives the same result, on the CPU."""
    training = Training([problem], method, seed)
    while not training.is_done([budget]):
        training.advance([budget])
    return training.searches[0].built()
