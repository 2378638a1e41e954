"""The trees that are best on some trade-off of accesses, bytes and update cost."""

import math
from dataclasses import dataclass, field

from ...problems.arrays import Ints
from ...problems.packets.tree import Measures, Tree
from .options import Method


@dataclass
class Front:
    """Each tree is held as itself or as its plan. One of more than `max_bytes` is kept, but costs infinitely much."""

    method: Method
    rules: int
    max_bytes: float
    held: dict[Measures, Tree | Ints] = field(default_factory=dict)

    def offer(self, measures: Measures, tree: Tree | Ints) -> None:
        if not any(_is_as_good(other, measures) for other in self.held):
            self.held = {other: kept for other, kept in self.held.items() if not _is_as_good(measures, other)}
            self.held[measures] = tree

    def cost(self, measures: Measures) -> float:
        return self.method.cost(measures, self.rules) if measures.bytes <= self.max_bytes else math.inf

    def rank(self, measures: Measures) -> tuple[float, int, Measures]:
        """The cheapest comes first, and the smaller one among equals."""
        return self.cost(measures), measures.bytes, measures

    def ranked(self) -> list[Measures]:
        return sorted(self.held, key=self.rank)

    @property
    def best_cost(self) -> float:
        return min(map(self.cost, self.held), default=math.inf)


def _is_as_good(one: Measures, another: Measures) -> bool:
    return all(mine <= theirs for mine, theirs in zip(one, another, strict=True))
