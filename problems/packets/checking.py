"""Checking a tree against linear search, which shares no code with building or lookup."""

import numpy as np

from ..arrays import Ints
from .nodes import LEAF_RULES
from .rules import NO_MATCH, WIDTHS, RuleSet
from .tree import Tree


def linear_search(problem: RuleSet, packets: Ints) -> Ints:
    matches = np.full(len(packets), NO_MATCH)
    columns = np.ascontiguousarray(packets.T)
    for rule in range(problem.dim - 1, -1, -1):
        (low, high), *others = problem.boxes[rule]
        inside = np.flatnonzero((low <= columns[0]) & (columns[0] < high))
        for column, (low, high) in zip(columns[1:], others, strict=True):
            inside = inside[(low <= column[inside]) & (column[inside] < high)]
        matches[inside] = rule
    return matches


def probing_packets(problem: RuleSet, count: int = 100_000, seed: int = 0) -> Ints:
    """Corners of rules, then points just outside them, inside them, across two rules, and anywhere.

    Corners take up to half of the count: all 32 of each rule if they fit, else an equal share of each rule's.
    """
    rng = np.random.default_rng(seed)
    lows, lasts = problem.boxes[..., 0], problem.boxes[..., 1] - 1
    numbers = rng.permuted(np.tile(np.arange(32), (problem.dim, 1)), axis=1).T
    corners = np.where(numbers[..., None] >> np.arange(5) & 1, lasts, lows).reshape(-1, 5)[: count // 2]
    share = -(-(count - len(corners)) // 4)
    one, another = rng.integers(problem.dim, size=(2, share))
    beside = np.where(rng.random((share, 5)) < 0.5, lows[one], lasts[one]) + rng.integers(-1, 2, (share, 5))
    inside, elsewhere = (rng.integers(lows[rules], lasts[rules] + 1) for rules in (one, another))
    across = np.where(rng.random((share, 5)) < 0.5, inside, elsewhere)
    anywhere = rng.integers(WIDTHS, size=(share, 5))
    packets: Ints = np.concatenate([corners, beside.clip(0, WIDTHS - 1), inside, across, anywhere])[:count]
    return packets


def check(problem: RuleSet, trees: list[Tree], count: int = 100_000) -> None:
    """Raises a ValueError unless each tree has small leaves and matches `count` packets as linear search does."""
    packets = probing_packets(problem, count)
    expected = linear_search(problem, packets)
    for tree in trees:
        if tree.largest_leaf > LEAF_RULES:
            raise ValueError(f"{tree} has a leaf of {tree.largest_leaf} rules")
        found = tree.classify(packets)
        for wrong in np.flatnonzero(found != expected):
            raise ValueError(f"{tree} gives rule {found[wrong]} for {packets[wrong].tolist()}, not {expected[wrong]}")
