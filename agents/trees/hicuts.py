"""HiCuts, the baseline: cut the field with the most distinct ranges, as finely as a space factor allows."""

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...problems.arrays import Ints
from ...problems.packets.growth import MAX_BYTES, Ground, Unfinished, grow
from ...problems.packets.nodes import Members, slice_width
from ...problems.packets.tree import Tree

SPACE_FACTOR = 4


def hicuts(ground: Ground, max_bytes: int = MAX_BYTES) -> Tree | Unfinished:
    return grow(ground, lambda nodes, inner: _moves(ground.rules, *nodes, inner), max_bytes)


@bare_kernel
def clip(rules: Ints, box: Ints, own: Members, field: int, ranges: Ints) -> None:
    """Write each rule's first and last value within the box to `ranges` (2, rules), counted from the box's start."""
    low, high = box[field, 0], box[field, 1]
    for place in range(len(own)):
        ranges[0, place] = max(rules[own[place], field, 0], low) - low
        ranges[1, place] = min(rules[own[place], field, 1], high) - 1 - low


@bare_kernel
def count_distinct(ranges: Ints, count: int, table: Ints) -> int:
    """Of the first `count` ranges. `table` is scratch space for hashing, of four times as many entries."""
    size = 4
    while size < 2 * count:
        size *= 2
    for slot in range(size):
        table[slot] = -1
    distinct = 0
    for place in range(count):
        first, last = ranges[0, place], ranges[1, place]
        slot = ((first * 0x2545F4914F6CDD1D + last) * 0x5851F42D4C957F2D >> 40) & (size - 1)
        while table[slot] >= 0 and (ranges[0, table[slot]] != first or ranges[1, table[slot]] != last):
            slot = (slot + 1) & (size - 1)
        distinct += table[slot] < 0
        table[slot] = place
    return distinct


@kernel
def _moves(rules: Ints, boxes: Ints, offsets: Ints, members: Members, inner: Ints) -> Ints:
    moves = np.empty((len(inner), 2), np.int64)
    ranges, table = np.empty((2, len(rules)), np.int64), np.empty(4 * len(rules), np.int64)
    for row in range(len(inner)):
        box, own = boxes[inner[row]], members[offsets[inner[row]] : offsets[inner[row] + 1]]
        most = 0
        for field in range(5):
            clip(rules, box, own, field, ranges)
            distinct = count_distinct(ranges, len(own), table)
            if distinct > most:
                most, moves[row, 0] = distinct, field
        field = moves[row, 0]
        clip(rules, box, own, field, ranges)
        width, slices = box[field, 1] - box[field, 0], 1
        space = 0
        while slices == 1 or (space < SPACE_FACTOR * len(own) and 2 * slices <= width):
            slices *= 2
            step, space = slice_width(width, slices), slices
            for place in range(len(own)):
                space += ranges[1, place] // step - ranges[0, place] // step + 1
        moves[row, 1] = slices
    return moves
