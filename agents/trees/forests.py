"""Subtrees as tables of their decisions, and the branching estimate of their measures.

A forest has one row for each node that is no leaf: first the roots, then the others breadth first. A plan is a
forest with one root, and decides a tree.
"""

import numpy as np

from ...jit.kernels import kernel
from ...problems.arrays import Floats, Ints
from ...problems.packets.growth import Ground, grow
from ...problems.packets.nodes import CHILD_BYTES, LEAF_BYTES, LEAF_RULES, RULE_BYTES, SPLIT_BYTES, Nodes
from ...problems.packets.tree import Measures, Tree
from .lookahead import FIRST_PARTITION, MOVES

# The columns: a node's action, its bytes with those of the leaves right under it, and its two kinds of children.
ACTION, BYTES, LEAVES, INNER = range(4)
UNBUILT = -1


def rows_for(actions: Ints, counts: Ints, child_sizes: Ints) -> Ints:
    """The rows of nodes that took these actions and got `counts` children each."""
    firsts, is_leaf = np.cumsum(counts) - counts, child_sizes <= LEAF_RULES
    leaves = np.add.reduceat(is_leaf, firsts, dtype=np.int64)
    leaf_bytes = np.add.reduceat(is_leaf * (LEAF_BYTES + RULE_BYTES * child_sizes), firsts)
    return np.stack([actions, SPLIT_BYTES + CHILD_BYTES * counts + leaf_bytes, leaves, counts - leaves], axis=1)


@kernel
def branching_returns(forest: Ints, estimates: Floats, decay: float) -> Floats:
    """The lambda-return (rows, 3) of each node's accesses, bytes and update cost.

    They combine as the measures do, from a mix of each child's return (`decay`) and its estimate (the rest).
    So a decay of 1 gives the exact measures, and on a chain, return less estimate is the generalised advantage
    estimate. A node that was not built returns its estimate.
    """
    returns = estimates.copy()
    end = len(forest)
    for row in range(len(forest) - 1, -1, -1):
        if forest[row, ACTION] == UNBUILT:
            continue
        summed, worst = (2, 0) if forest[row, ACTION] < FIRST_PARTITION else (0, 2)
        total, size, most = float(forest[row, LEAVES]), float(forest[row, BYTES]), 1.0
        for child in range(end - forest[row, INNER], end):
            total += decay * returns[child, summed] + (1 - decay) * estimates[child, summed]
            size += decay * returns[child, 1] + (1 - decay) * estimates[child, 1]
            most = max(most, decay * returns[child, worst] + (1 - decay) * estimates[child, worst])
        end -= forest[row, INNER]
        returns[row, summed], returns[row, 1], returns[row, worst] = total, size, 1 + most
    return returns


def charge_for_unbuilt(sizes: Ints) -> Floats:
    """Dearer than a search through all the rules, a leaf at a time, in every measure: giving up never pays."""
    return np.stack([2 + sizes / LEAF_RULES, RULE_BYTES * sizes**2 / 4, sizes], axis=1)


def measures_of(plan: Ints) -> Measures:
    return Measures(*map(int, branching_returns(plan, np.zeros((len(plan), 3)), 1.0)[0]))


def tree_of(ground: Ground, plan: Ints) -> Tree:
    done = int(ground.grouped)

    def planned(_: Nodes, inner: Ints) -> Ints:
        nonlocal done
        done += len(inner)
        return MOVES[plan[done - len(inner) : done, ACTION]]

    tree = grow(ground, planned, max_bytes=2**62, max_depth=len(plan) + 1)
    assert isinstance(tree, Tree)
    return tree


def levels_of(ground: Ground, plan: Ints) -> list[Nodes]:
    """The nodes of the plan's rows, by depth."""
    levels, done = [ground.root], 0
    while done + (count := len(levels[-1].boxes)) < len(plan):
        children, _ = ground.split(levels[-1], np.arange(count), MOVES[plan[done : done + count, ACTION]])
        levels.append(children.take(children.inner()))
        done += count
    return levels
