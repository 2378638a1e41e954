"""The actions at a node, their mask, and what each would lead to.

An action is described by its children's sizes, counted without building them. That means the same at every node,
so what the policy learns at one applies to all.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...jit.kernels import bare_kernel, kernel
from ...problems.arrays import Flags, Ints
from ...problems.packets.nodes import (
    BY_GROUP,
    CHILD_BYTES,
    IN_ORDER,
    LEAF_BYTES,
    LEAF_RULES,
    PARTITION,
    RULE_BYTES,
    Members,
    Nodes,
    is_large,
    slice_width,
)
from .hicuts import SPACE_FACTOR, clip, count_distinct

Singles = NDArray[np.float32]

CUT_SIZES, THRESHOLDS = 10, 6
MAX_SLICES = 2**CUT_SIZES
# More slices than this are open only to nodes with rules enough, by HiCuts' space factor.
FREE_SLICES = 64

MOVES = np.array(
    [(field, 2 << size) for field in range(5) for size in range(CUT_SIZES)]
    + [(PARTITION + field, threshold) for field in range(5) for threshold in range(THRESHOLDS)]
    + [(BY_GROUP, 0), (IN_ORDER, 0)]
)
ACTIONS = len(MOVES)
FIRST_PARTITION, GROUP_ACTION, LAST_RESORT = 5 * CUT_SIZES, ACTIONS - 2, ACTIONS - 1

# Features of an action. Sizes are logarithms of shares of the node's rules.
(
    LARGEST,  # the largest child
    SQUARES,  # the root of the summed squares of the children that are no leaves
    OPEN,  # their sum
    FINISHES,  # 1 if all children are leaves
    GROWTH,  # the children's bytes over the node's
    CHILDREN,
    SLICES,
    ALIGNED,  # 1 if slices are as wide as a prefix
    SECOND_CUT,  # the fullest slice after two cuts of this field
    THIRD_CUT,
    DISTINCT,  # ranges in this field
    SPANNING,  # the share of rules that span the node in this field
    PARTITIONS,  # 1 for a partition
    SMALLER,  # its smaller part
    SMALL_CORE,  # the core of its part of small rules, over the node's
    LARGE_CORE,
) = range(FEATURES := 16)
# Features of a node. Its core is the least number of rules that cuts of one field leave together.
RULES, LEAF_SHARE, CORE, CORE_SHARE, AFTER_CUT, PRESSURE = range(CONTEXT := 6)


class Outlook(NamedTuple):
    features: Singles  # (nodes, actions, FEATURES); zero where masked
    context: Singles  # (nodes, CONTEXT); the caller fills in PRESSURE
    allowed: Flags  # (nodes, actions)


def look_ahead(rules: Ints, nodes: Nodes, chosen: Ints, max_slices: int, may_partition: bool) -> Outlook:
    """An action is allowed if it separates some rules, and differs from the one before it in its field."""
    shape = len(chosen), ACTIONS
    features, context = np.zeros((*shape, FEATURES), np.float32), np.zeros((len(chosen), CONTEXT), np.float32)
    allowed = np.zeros(shape, bool)
    _look_ahead(rules, *nodes, chosen, max_slices, may_partition, features, context, allowed)
    allowed[:, LAST_RESORT] = ~allowed.any(axis=1)
    return Outlook(features, context, allowed)


@bare_kernel
def _tally(ranges: Ints, count: int, low: int, width: int, step: int, ends: Ints) -> int:
    """Count in `ends` the ranges that start and that stop in each slice of a window. Returns the number of slices."""
    slices = -(-width // step)
    for part in range(slices):
        ends[0, part] = ends[1, part] = 0
    # Faster than dividing, and exact: the half keeps each quotient far from a whole number.
    inverse = 1 / step
    for place in range(count):
        first, last = max(ranges[0, place] - low, 0), min(ranges[1, place] - low, width - 1)
        if first <= last:
            ends[0, int((first + 0.5) * inverse)] += 1
            ends[1, int((last + 0.5) * inverse)] += 1
    return slices


@bare_kernel
def _fullest(ranges: Ints, count: int, low: int, width: int, ends: Ints) -> tuple[int, int, int]:
    """The rules, start and width of the fullest slice of a window."""
    step = slice_width(width, FREE_SLICES)
    most = best = size = 0
    for part in range(_tally(ranges, count, low, width, step, ends)):
        size += ends[0, part]
        if size > most:
            most, best = size, part
        size -= ends[1, part]
    return most, low + best * step, min(step, width - best * step)


@bare_kernel
def _share(size: float, count: float) -> float:
    return math.log(max(size, LEAF_RULES) / count)


@bare_kernel
def _describe_children(features: Singles, count: int, largest: int, unfinished: int, squares: int) -> None:
    features[LARGEST] = _share(largest, count)
    features[SQUARES] = _share(math.sqrt(squares + LEAF_RULES**2), count)
    features[OPEN] = _share(unfinished + LEAF_RULES, count)
    features[FINISHES] = largest <= LEAF_RULES


@bare_kernel
def _describe_cut(ranges: Ints, count: int, width: int, step: int, ends: Ints, features: Singles) -> bool:
    """Returns whether the cut has two different slices."""
    slices = _tally(ranges, count, 0, width, step, ends)
    size = stopped = children = total = largest = unfinished = squares = 0
    for part in range(slices):
        size += ends[0, part] - stopped
        if part == 0 or ends[0, part] + stopped:
            children, total, largest = children + 1, total + size, max(largest, size)
            if size > LEAF_RULES:
                unfinished, squares = unfinished + size, squares + size * size
        stopped = ends[1, part]
    if children == 1:
        return False
    _describe_children(features, count, largest, unfinished, squares)
    features[GROWTH] = math.log((total + children * (CHILD_BYTES + LEAF_BYTES) / RULE_BYTES) / count)
    features[CHILDREN], features[SLICES] = math.log(children) / 2, math.log(slices) / 2
    features[ALIGNED] = step & (step - 1) == 0
    return True


@bare_kernel
def _describe_partitions(
    rules: Ints, own: Members, field: int, width: int, in_core: Ints, tallies: Ints, features: Singles, allowed: Flags
) -> None:
    """`in_core` (rules, 6) says for each field whether a rule is in its fullest slice, and ends with ones."""
    for level in range(THRESHOLDS + 1):
        for column in range(6):
            tallies[level, column] = 0
    for place in range(len(own)):
        span, level = rules[own[place], field, 1] - rules[own[place], field, 0], 0
        for threshold in range(THRESHOLDS):
            level += is_large(span, width, threshold)
        for column in range(6):
            tallies[level, column] += in_core[place, column]
    for level in range(THRESHOLDS):
        for column in range(6):
            tallies[level + 1, column] += tallies[level, column]
    count = len(own)
    for threshold in range(THRESHOLDS):
        small, large = tallies[threshold, 5], count - tallies[threshold, 5]
        if small == 0 or large == 0 or (threshold > 0 and small == tallies[threshold - 1, 5]):
            continue
        action = FIRST_PARTITION + field * THRESHOLDS + threshold
        core = small_core = large_core = count
        for other in range(5):
            core, small_core = min(core, tallies[THRESHOLDS, other]), min(small_core, tallies[threshold, other])
            large_core = min(large_core, tallies[THRESHOLDS, other] - tallies[threshold, other])
        one, another = small * (small > LEAF_RULES), large * (large > LEAF_RULES)
        _describe_children(features[action], count, max(small, large), one + another, one**2 + another**2)
        features[action, PARTITIONS], features[action, SMALLER] = 1, math.log(min(small, large) / count)
        features[action, SMALL_CORE] = _share(small_core, max(core, LEAF_RULES))
        features[action, LARGE_CORE] = _share(large_core, max(core, LEAF_RULES))
        allowed[action] = True


@kernel
def _look_ahead(
    rules: Ints,
    boxes: Ints,
    offsets: Ints,
    members: Members,
    chosen: Ints,
    max_slices: int,
    may_partition: bool,
    features: Singles,
    context: Singles,
    allowed: Flags,
) -> None:
    ranges, table = np.empty((2, len(rules)), np.int64), np.empty(4 * len(rules), np.int64)
    ends, tallies = np.empty((2, MAX_SLICES), np.int64), np.empty((THRESHOLDS + 1, 6), np.int64)
    in_core = np.empty((len(rules), 6), np.int64)
    for row in range(len(chosen)):
        box, own = boxes[chosen[row]], members[offsets[chosen[row]] : offsets[chosen[row] + 1]]
        count = core = after_cut = len(own)
        for field in range(5):
            width = box[field, 1] - box[field, 0]
            clip(rules, box, own, field, ranges)
            distinct = count_distinct(ranges, count, table)
            for place in range(count):
                in_core[place, field] = in_core[place, 5] = 1
            if distinct == 1:
                continue
            first, low, narrow = _fullest(ranges, count, 0, width, ends)
            second, low, narrow = _fullest(ranges, count, low, narrow, ends)
            third, low, narrow = _fullest(ranges, count, low, narrow, ends)
            core, after_cut, spanning = min(core, third), min(after_cut, first), 0
            for place in range(count):
                in_core[place, field] = (ranges[0, place] < low + narrow) & (ranges[1, place] >= low)
                spanning += ranges[1, place] - ranges[0, place] == width - 1
            second_share, third_share = _share(second, count), _share(third, count)
            distinct_share, last_step = math.log(distinct / count), 0
            for size in range(CUT_SIZES):
                action, slices = field * CUT_SIZES + size, 2 << size
                step = slice_width(width, slices)
                if slices > min(max_slices, max(FREE_SLICES, SPACE_FACTOR * count)) or step == last_step:
                    break
                last_step = step
                if _describe_cut(ranges, count, width, step, ends, features[row, action]):
                    allowed[row, action] = True
                    features[row, action, SECOND_CUT], features[row, action, THIRD_CUT] = second_share, third_share
                    features[row, action, DISTINCT], features[row, action, SPANNING] = distinct_share, spanning / count
        if may_partition:
            for field in range(5):
                width = box[field, 1] - box[field, 0]
                _describe_partitions(rules, own, field, width, in_core, tallies, features[row], allowed[row])
        context[row, RULES], context[row, LEAF_SHARE] = _share(count, LEAF_RULES) / 2, LEAF_RULES / count
        context[row, CORE], context[row, CORE_SHARE] = _share(core, LEAF_RULES), core / count
        context[row, AFTER_CUT] = _share(after_cut, LEAF_RULES) / 2
