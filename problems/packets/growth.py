"""Growing a whole tree level by level, with the moves that a caller chooses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Ints
from .groups import ROOT_PARTITIONS
from .nodes import (
    BY_GROUP,
    CHILD_BYTES,
    LEAF_BYTES,
    LEAF_RULES,
    PARTITION,
    RULE_BYTES,
    SPLIT_BYTES,
    Nodes,
    root_of,
    split,
)
from .rules import WIDTHS, RuleSet
from .tree import LEAF, Tree

MAX_DEPTH = 100
MAX_BYTES = 2**28

Moves = Callable[[Nodes, Ints], Ints]  # a level and its inner nodes -> their moves (nodes, 2)


@dataclass(frozen=True)
class Ground:
    """What every tree for one rule set starts from. With `grouped`, the root is partitioned by `groups`."""

    rules: Ints
    root: Nodes
    groups: Ints
    grouped: bool

    @classmethod
    def of(cls, problem: RuleSet, partition: str = "none") -> "Ground":
        rules = np.array(problem.boxes)
        root = root_of(rules, WIDTHS)
        groups = ROOT_PARTITIONS[partition](rules) if partition in ROOT_PARTITIONS else np.zeros(len(rules), np.int64)
        return cls(rules, root, groups, len(np.unique(groups[root.members])) > 1)

    def split(self, nodes: Nodes, chosen: Ints, moves: Ints, room: int = 2**62) -> tuple[Nodes, Ints]:
        return split(self.rules, self.groups, nodes, chosen, moves, room)


@dataclass(frozen=True)
class Unfinished:
    """Growth that passed a limit. It is no tree, but the finished one would have `least_bytes` or more."""

    least_bytes: int


def grow(ground: Ground, choose: Moves, max_bytes: int = MAX_BYTES, max_depth: int = MAX_DEPTH) -> Tree | Unfinished:
    nodes, starts = ground.root, np.zeros(1, np.int64)
    levels, spent = [], 0
    for depth in range(max_depth):
        sizes, inner = nodes.sizes, nodes.inner()
        kinds, counts = np.full(len(sizes), LEAF), sizes.copy()
        levels.append((kinds, counts, starts, nodes.members[np.repeat(sizes <= LEAF_RULES, sizes)]))
        if not len(inner):
            return Tree(ground.rules, *map(np.concatenate, zip(*levels, strict=True)))
        spent += (LEAF_BYTES + CHILD_BYTES) * len(sizes) + RULE_BYTES * len(levels[-1][-1])
        moves = np.array([[BY_GROUP, 0]]) if ground.grouped and depth == 0 else choose(nodes, inner)
        room = (max_bytes - spent) // RULE_BYTES
        nodes, counts[inner] = ground.split(nodes, inner, moves, room)
        if len(nodes.members) > room:
            break
        kinds[inner] = np.minimum(moves[:, 0], PARTITION)
        cut = np.repeat(kinds[inner], counts[inner])
        starts = np.where(cut < PARTITION, nodes.boxes[np.arange(len(cut)), cut % PARTITION, 0], 0)
    # An open node may yet drop most of its rules as covered, so it counts as a split with one rule under it.
    sizes = nodes.sizes
    return Unfinished(spent + int(np.where(sizes <= LEAF_RULES, RULE_BYTES * sizes, SPLIT_BYTES + RULE_BYTES).sum()))
