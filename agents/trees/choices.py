"""Every split that was tried, as one graph of alternatives, and the best trees that can be put together from them.

The same actions from the root lead to the same node, so subtrees from different constructions combine freely.
Dynamic programming finds, for each node and each allowance of accesses, its smallest subtree.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...jit.kernels import kernel
from ...problems.arrays import Flags, Floats, Ints
from .forests import ACTION, BYTES, INNER, LEAVES, UNBUILT
from .lookahead import FIRST_PARTITION

# A split is a forest's row and two more columns. Its inner children are consecutive nodes, numbered above its own.
NODE, FIRST_CHILD = 4, 5
# Allowances per node, from the fewest accesses that it can have.
WINDOW = 16
MAX_PARTS = 32  # EffiCuts has one for each pattern of five bits.
NEVER = 2**40
NONE = -1


class Picked(NamedTuple):
    plan: Ints
    splits: Ints  # of the plan's rows
    late: Flags  # the rows whose subtrees need more accesses than they were allowed


@dataclass(frozen=True)
class Choices:
    splits: Ints

    @classmethod
    def empty(cls) -> "Choices":
        return cls(np.empty((0, 6), np.int64))

    @property
    def nodes(self) -> int:
        return 1 + int(self.splits[:, INNER].sum())

    def with_forest(self, forest: Ints, places: Ints) -> "Choices":
        """`places` are the nodes that the forest's roots stand for."""
        splits = np.concatenate([self.splits, np.empty((len(forest), 6), np.int64)])
        return Choices(splits[: _merge(splits, len(self.splits), self.nodes, forest, places)])

    def without_worst(self, best: "Best", used: Ints, room: int) -> "Choices":
        """The `used` splits, and about `room` others: those that fall least behind their nodes' best."""
        regrets = _regrets(self.splits, self.nodes, best.lags, np.isin(np.arange(len(self.splits)), used))
        others = np.sort(regrets[(regrets > 0) & np.isfinite(regrets)])
        splits = self.splits[regrets < (others[room] if len(others) > room else np.inf)]
        firsts = 1 + np.cumsum(splits[:, INNER]) - splits[:, INNER]
        renumbered = np.zeros(self.nodes, np.int64)
        children = np.arange(1, 1 + splits[:, INNER].sum())
        renumbered[children + np.repeat(splits[:, FIRST_CHILD] - firsts, splits[:, INNER])] = children
        splits[:, NODE], splits[:, FIRST_CHILD] = renumbered[splits[:, NODE]], firsts
        return Choices(splits)


class Best:
    """The least bytes, or with `updates` the least update cost, of each node under each allowance of accesses."""

    def __init__(self, choices: Choices, updates: bool = False) -> None:
        self._splits, self._updates = choices.splits, updates
        self._fewest, self._least, self._by, self.lags = _solve(choices.splits, choices.nodes, updates)

    def allowances(self) -> list[int]:
        """The accesses at which the whole tree gets smaller. There are none until some tree is finished."""
        falls = self._least[0] < np.append(np.inf, self._least[0, :-1])
        return [int(self._fewest[0] + step) for step in np.flatnonzero(falls)]

    def pick(self, allowance: int) -> Picked:
        """The smallest tree within the allowance. If there is none, the one with fewest late nodes that is known."""
        splits, late = _pick(self._splits, self._fewest, self._least, self._by, self._updates, allowance)
        return Picked(np.ascontiguousarray(self._splits[splits, :NODE]), splits, late)


@kernel
def _chains(splits: Ints, count: int, nodes: int) -> tuple[Ints, Ints]:
    """Each node's last split, and for each split the one before it at its node."""
    lasts, earlier = np.empty(nodes, np.int64), np.empty(len(splits), np.int64)
    for node in range(nodes):
        lasts[node] = NONE
    for split in range(count):
        earlier[split], lasts[splits[split, NODE]] = lasts[splits[split, NODE]], split
    return lasts, earlier


@kernel
def _merge(splits: Ints, count: int, nodes: int, forest: Ints, places: Ints) -> int:
    """Append the forest's new splits after the first `count`. Returns how many there are then."""
    lasts, earlier = _chains(splits, count, nodes + len(forest))
    at, known = np.empty(len(forest), np.int64), len(places)
    for row in range(len(forest)):
        if forest[row, ACTION] == UNBUILT:
            continue
        node = places[row] if row < len(places) else at[row]
        split = lasts[node]
        while split != NONE and splits[split, ACTION] != forest[row, ACTION]:
            split = earlier[split]
        if split == NONE:
            split, count = count, count + 1
            for column in range(NODE):
                splits[split, column] = forest[row, column]
            splits[split, NODE], splits[split, FIRST_CHILD] = node, nodes
            earlier[split], lasts[node] = lasts[node], split
            nodes += forest[row, INNER]
        for child in range(forest[row, INNER]):
            at[known + child] = splits[split, FIRST_CHILD] + child
        known += forest[row, INNER]
    return count


@kernel
def _joined(one: float, another: float, updates: bool) -> float:
    """Of two parts of a partition."""
    return max(one, 1 + another) if updates else one + another


@kernel
def _combine(split: Ints, fewest: Ints, least: Floats, updates: bool, sums: Floats) -> tuple[int, int]:
    """The split's fewest accesses, and the row of `sums` that holds its least size for each access more.

    For a partition, row k is for its leaves and its first k inner children, which share the accesses to spare.
    """
    first, is_cut = split[FIRST_CHILD], split[ACTION] < FIRST_PARTITION
    accesses = 2 if is_cut else split[LEAVES]
    for child in range(first, first + split[INNER]):
        accesses = max(accesses, 1 + fewest[child]) if is_cut else accesses + fewest[child]
    if accesses >= NEVER:
        return NEVER, 0
    for spare in range(WINDOW):
        sums[0, spare] = (split[LEAVES] if is_cut else 2) if updates else split[BYTES]
    for number in range(split[INNER]):
        child = first + number
        for spare in range(WINDOW):
            if is_cut:
                sums[0, spare] += least[child, min(accesses - 1 + spare - fewest[child], WINDOW - 1)]
            else:
                smallest = np.inf
                for own in range(spare + 1):
                    smallest = min(smallest, _joined(sums[number, spare - own], least[child, own], updates))
                sums[number + 1, spare] = smallest
    return accesses, 0 if is_cut else split[INNER]


@kernel
def _solve(splits: Ints, nodes: int, updates: bool) -> tuple[Ints, Floats, Ints, Floats]:
    """Per node, its fewest accesses, then its least size and the split that gives it for each access more.

    Last comes each split's lag behind its node: in accesses, plus the logarithm of its size over the least.
    """
    lasts, earlier = _chains(splits, len(splits), nodes)
    fewest, least, by = np.empty(nodes, np.int64), np.empty((nodes, WINDOW)), np.empty((nodes, WINDOW), np.int64)
    lags, needs = np.empty(len(splits)), np.empty(len(splits), np.int64)
    sums = np.empty((MAX_PARTS + 1, WINDOW))
    for node in range(nodes - 1, -1, -1):
        fewest[node] = NEVER
        for spare in range(WINDOW):
            least[node, spare] = np.inf
        split = lasts[node]
        while split != NONE:
            needs[split], row = _combine(splits[split], fewest, least, updates, sums)
            lags[split] = np.inf
            if needs[split] < NEVER:
                shift = max(fewest[node] - needs[split], 0)
                fewest[node] -= shift
                lags[split] = sums[row, WINDOW - 1]
                for spare in range(WINDOW - 1, -1, -1):
                    least[node, spare] = least[node, spare - shift] if spare >= shift else np.inf
                    by[node, spare] = by[node, max(spare - shift, 0)]
                    own = fewest[node] + spare - needs[split]
                    if own >= 0 and sums[row, own] <= least[node, spare]:
                        least[node, spare], by[node, spare] = sums[row, own], split
            split = earlier[split]
    for split in range(len(splits)):
        if needs[split] < NEVER:
            node = splits[split, NODE]
            lags[split] = needs[split] - fewest[node] + max(np.log(lags[split] / least[node, WINDOW - 1]), 0.0)
    return fewest, least, by, lags


@kernel
def _pick(splits: Ints, fewest: Ints, least: Floats, by: Ints, updates: bool, allowance: int) -> tuple[Ints, Flags]:
    nodes, allowed = np.empty(len(fewest), np.int64), np.empty(len(fewest), np.int64)
    picked, late = np.empty(len(fewest), np.int64), np.empty(len(fewest), np.bool_)
    sums = np.empty((MAX_PARTS + 1, WINDOW))
    nodes[0], allowed[0], count, row = 0, allowance, 1, 0
    while row < count:
        node = nodes[row]
        late[row] = allowed[row] < fewest[node]
        picked[row] = by[node, min(max(allowed[row] - fewest[node], 0), WINDOW - 1)]
        split = splits[picked[row]]
        spare = 0
        if split[ACTION] >= FIRST_PARTITION:
            spare = min(allowed[row] - _combine(split, fewest, least, updates, sums)[0], WINDOW - 1)
        for number in range(split[INNER] - 1, -1, -1):
            child = split[FIRST_CHILD] + number
            nodes[count + number] = child
            if split[ACTION] < FIRST_PARTITION:
                allowed[count + number] = allowed[row] - 1
            elif spare < 0:  # Any one part could make up for it.
                allowed[count + number] = fewest[child] + spare
            else:
                own = 0
                while _joined(sums[number, spare - own], least[child, own], updates) > sums[number + 1, spare]:
                    own += 1
                allowed[count + number], spare = fewest[child] + own, spare - own
        count, row = count + split[INNER], row + 1
    return picked[:count], late[:count]


@kernel
def _regrets(splits: Ints, nodes: int, lags: Floats, used: Flags) -> Floats:
    """The lags along the way from the root, summed. A split stands after the one that made its node."""
    regrets, inherited = np.empty(len(splits)), np.empty(nodes)
    inherited[0] = 0
    for split in range(len(splits)):
        regrets[split] = 0 if used[split] else inherited[splits[split, NODE]] + lags[split] + 0.01
        for child in range(splits[split, INNER]):
            inherited[splits[split, FIRST_CHILD] + child] = regrets[split]
    return regrets
