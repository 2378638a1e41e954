"""Root partitions that keep apart the rules which would copy each other: EffiCuts' and CutSplit's."""

import numpy as np

from ..arrays import Flags, Ints
from .nodes import LEAF_RULES
from .rules import WIDTHS

_LARGE_SHARES = np.array([0.05, 0.05, 0.5, 0.5, 0.5])
_SMALL_ADDRESS_SPAN = 2**24
_ADDRESSES_PER_BIN = 2**12
BOTH_LARGE, SMALL_SOURCE, SMALL_DESTINATION = range(3)


def efficuts_groups(rules: Ints) -> Ints:
    """Each rule's pattern of large fields, the source address being the highest bit.

    A group with three large fields takes in one that differs in a single field, if possible one with four.
    """
    large = rules[..., 1] - rules[..., 0] >= _LARGE_SHARES * WIDTHS
    patterns: Ints = large @ (1 << np.arange(4, -1, -1))
    unmerged = np.unique(patterns).tolist()
    for pattern in [pattern for pattern in unmerged if pattern.bit_count() == 3]:
        near = [other for other in unmerged if (other ^ pattern).bit_count() == 1]
        if near:
            partner = min(near, key=lambda other: (-other.bit_count(), other))
            unmerged.remove(partner)
            patterns[patterns == partner] = pattern
    return patterns


def cutsplit_groups(rules: Ints) -> Ints:
    """Rules with two large addresses, with a small source, and with a small destination."""
    spans = rules[:, :2, 1] - rules[:, :2, 0]
    source, destination = (spans <= _SMALL_ADDRESS_SPAN).T
    groups = np.select([source & ~destination, destination & ~source], [SMALL_SOURCE, SMALL_DESTINATION], BOTH_LARGE)
    both_large, both_small = ~source & ~destination, source & destination
    if both_large.sum() <= LEAF_RULES:
        groups[both_large] = np.where(spans[:, 0] < spans[:, 1], SMALL_SOURCE, SMALL_DESTINATION)[both_large]

    def burden(side: int) -> tuple[int, int]:
        joined: Flags = (groups == side) | both_small
        return _crowded_bins(rules[joined, side - SMALL_SOURCE]), int(joined.sum())

    groups[both_small] = min((SMALL_SOURCE, SMALL_DESTINATION), key=burden)
    return groups


def _crowded_bins(ranges: Ints) -> int:
    bins = 2**32 // _ADDRESSES_PER_BIN
    starts = np.bincount(ranges[:, 0] // _ADDRESSES_PER_BIN, minlength=bins + 1)
    ends = np.bincount((ranges[:, 1] - 1) // _ADDRESSES_PER_BIN + 1, minlength=bins + 1)
    return int((np.cumsum(starts - ends) > LEAF_RULES).sum())


ROOT_PARTITIONS = {"efficuts": efficuts_groups, "cutsplit": cutsplit_groups}
