"""Compiled node operations: cutting and partitioning, with the two refinements that keep trees small.

A move is (kind, amount). Kinds 0 to 4 cut that field into `amount` slices. Kinds 5 to 9 partition on field
`kind - 5`, at the threshold numbered `amount`.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...jit.kernels import kernel
from ..arrays import Ints

LEAF_RULES = 16
# Dropping covered rules takes quadratic time, so larger nodes keep theirs.
MAX_PRUNED = 500

PARTITION = 5
BY_GROUP = 10  # one child for each group of rules
IN_ORDER = 11  # leaves that take the rules as they come: possible where nothing else is

LEAF_BYTES, RULE_BYTES, SPLIT_BYTES, CHILD_BYTES = 2, 16, 18, 4

Members = NDArray[np.int32]


class Nodes(NamedTuple):
    """Node i covers `boxes[i]` (5, 2) and holds the rules `members[offsets[i]:offsets[i + 1]]`, in rising order."""

    boxes: Ints
    offsets: Ints
    members: Members

    @property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    def inner(self) -> Ints:
        """The nodes that hold too many rules for a leaf."""
        return np.flatnonzero(self.sizes > LEAF_RULES)

    def take(self, chosen: Ints) -> Self:
        sizes = self.offsets[chosen + 1] - self.offsets[chosen]
        offsets = np.append(0, np.cumsum(sizes))
        places = np.repeat(self.offsets[chosen] - offsets[:-1], sizes) + np.arange(offsets[-1])
        return type(self)(self.boxes[chosen], offsets, self.members[places])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        offsets = np.append(0, np.cumsum(np.concatenate([part.sizes for part in parts])))
        return cls(np.concatenate([part.boxes for part in parts]), offsets, np.concatenate([p.members for p in parts]))


def root_of(rules: Ints, widths: Ints) -> Nodes:
    box = np.stack([np.zeros_like(widths), widths], axis=1)
    members = np.arange(len(rules), dtype=np.int32)
    kept = _drop_covered(rules, box, members, len(members), np.empty((MAX_PRUNED, 5, 2), np.int64))
    return Nodes(box[None], np.array([0, kept]), members[:kept])


def split(rules: Ints, groups: Ints, nodes: Nodes, chosen: Ints, moves: Ints, room: int = 2**62) -> tuple[Nodes, Ints]:
    """The children of the chosen nodes, in order, and how many each has.

    Once the children hold more than `room` rules together, it stops, and the nodes that it left have 0 children.
    """
    boxes, offsets, members, counts = _split(rules, groups, *nodes, chosen, moves, room)
    return Nodes(boxes.reshape(-1, 5, 2), offsets, members), counts


@kernel
def slice_width(width: int, slices: int) -> int:
    return -(-width // max(2, min(slices, width)))


@kernel
def is_large(span: int, width: int, threshold: int) -> bool:
    """The thresholds 0 to 5 are 2%, 4%, ... 64% of the node's width."""
    return span * 50 >= width << threshold


@kernel
def _drop_covered(rules: Ints, box: Ints, members: Members, count: int, kept_boxes: Ints) -> int:
    """Remove from `members[:count]` each rule that one earlier rule covers within the box. Returns how many stay."""
    if count > MAX_PRUNED:
        return count
    kept = 0
    for place in range(count):
        rule = members[place]
        for field in range(5):
            kept_boxes[kept, field, 0] = max(rules[rule, field, 0], box[field, 0])
            kept_boxes[kept, field, 1] = min(rules[rule, field, 1], box[field, 1])
        covered = False
        for earlier in range(kept):
            # All margins are non-negative just if their bitwise union is, which needs no branch.
            margins = 0
            for field in range(5):
                margins |= kept_boxes[kept, field, 0] - kept_boxes[earlier, field, 0]
                margins |= kept_boxes[earlier, field, 1] - kept_boxes[kept, field, 1]
            if margins >= 0:
                covered = True
                break
        if not covered:
            members[kept] = rule
            kept += 1
    return kept


@kernel
def _reachable(rules: Ints, box: Ints, own: Members) -> int:
    """How many rules there are up to the first that covers the whole box."""
    for place in range(len(own)):
        covers = True
        for field in range(5):
            covers &= rules[own[place], field, 0] <= box[field, 0] and rules[own[place], field, 1] >= box[field, 1]
        if covers:
            return place + 1
    return len(own)


@kernel
def _with_room(array: NDArray[Any], used: int, needed: int) -> NDArray[Any]:
    if needed <= len(array):
        return array
    larger = np.empty(2 * needed, array.dtype)
    for place in range(used):
        larger[place] = array[place]
    return larger


@kernel
def _assign(rules: Ints, groups: Ints, box: Ints, own: Members, kind: int, amount: int, spans: Ints) -> int:
    """Write the first and the last part that each rule falls in to `spans`. Returns the number of parts."""
    parts = 0
    field = kind % PARTITION
    low, high = box[field, 0], box[field, 1]
    step = slice_width(high - low, amount)
    for place in range(len(own)):
        start, end = rules[own[place], field, 0], rules[own[place], field, 1]
        if kind < PARTITION:
            first, last = (max(start, low) - low) // step, (min(end, high) - 1 - low) // step
        elif kind < BY_GROUP:
            first = last = int(is_large(end - start, high - low, amount))
        else:
            first = last = groups[own[place]] if kind == BY_GROUP else place // LEAF_RULES
        spans[0, place], spans[1, place] = first, last
        parts = max(parts, last + 1)
    return -(-(high - low) // step) if kind < PARTITION else parts


@kernel
def _split(
    rules: Ints, groups: Ints, boxes: Ints, offsets: Ints, members: Members, chosen: Ints, moves: Ints, room: int
) -> tuple[Ints, Ints, Members, Ints]:
    counts = np.zeros(len(chosen), np.int64)
    new_boxes = np.empty(160 * len(chosen), np.int64)
    new_offsets = np.zeros(16 * len(chosen) + 1, np.int64)
    new_members = np.empty(256 * len(chosen), np.int32)
    spans = np.empty((2, len(rules)), np.int64)
    found = np.empty(len(rules) + 1, np.int32)
    kept_boxes = np.empty((MAX_PRUNED, 5, 2), np.int64)
    box = np.empty((5, 2), np.int64)
    made = used = 0
    for row in range(len(chosen)):
        node, kind, amount = chosen[row], moves[row, 0], moves[row, 1]
        own = members[offsets[node] : offsets[node + 1]]
        for field in range(5):
            box[field, 0], box[field, 1] = boxes[node, field, 0], boxes[node, field, 1]
        if kind == IN_ORDER:
            own = own[: _reachable(rules, box, own)]
        parts = _assign(rules, groups, box, own, kind, amount, spans)
        new_boxes = _with_room(new_boxes, 10 * made, 10 * (made + parts))
        new_offsets = _with_room(new_offsets, made + 1, made + parts + 1)
        has_end = np.zeros(parts, np.int64)
        for place in range(len(own)):
            has_end[spans[0, place]] = has_end[spans[1, place]] = 1
        is_cut, cut = kind < PARTITION, kind % PARTITION
        low, high = box[cut, 0], box[cut, 1]
        step = slice_width(high - low, amount)
        for part in range(parts):
            if is_cut:
                box[cut, 0], box[cut, 1] = low + part * step, min(low + (part + 1) * step, high)
            # Neighbours in which no rule starts or ends hold the same rules, without looking.
            merges = is_cut and part > 0 and has_end[part] + has_end[part - 1] == 0
            count = 0
            if not merges:
                for place in range(len(own)):
                    found[count] = own[place]
                    count += (spans[0, place] <= part) & (part <= spans[1, place])
                count = _drop_covered(rules, box, found, count, kept_boxes)
                if is_cut and part > 0 and count == used - new_offsets[made - 1]:
                    merges = True
                    for place in range(count):
                        merges &= found[place] == new_members[used - count + place]
            if merges:
                new_boxes[10 * (made - 1) + 2 * cut + 1] = box[cut, 1]
            elif is_cut or count:
                if used + count > len(new_members):
                    new_members = _with_room(new_members, used, used + count)
                for place in range(count):
                    new_members[used + place] = found[place]
                for field in range(5):
                    new_boxes[10 * made + 2 * field] = box[field, 0]
                    new_boxes[10 * made + 2 * field + 1] = box[field, 1]
                made, used = made + 1, used + count
                new_offsets[made] = used
                counts[row] += 1
        if used > room:
            break
    return new_boxes[: 10 * made], new_offsets[: made + 1], new_members[:used], counts
