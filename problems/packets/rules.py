"""`RuleSet`: packet filters in order of priority, each a box in the space of five header fields."""

import hashlib
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Ints
from ..budgets import read_budget
from ..errors import InputError

FIELDS = ("source address", "destination address", "source port", "destination port", "protocol")
WIDTHS = np.array([2**32, 2**32, 2**16, 2**16, 2**8])
MAX_RULES = 200_000
NO_MATCH = -1


@dataclass(frozen=True, eq=False, repr=False)
class RuleSet:
    """Packet filters in order of priority: the first rule that holds a packet matches it.

    Args:
        name: Its name in results.
        boxes: (rules, 5, 2), for each field the first value that matches and the one after the last. The fields are
            the source, the destination, their ports and the protocol.
        optimum: The best known cost of a tree.
        budget: Constructions per episode.
    """

    family: ClassVar[str] = "rules"

    name: str
    boxes: Any
    _: KW_ONLY
    optimum: float | None = None
    budget: int = 1000

    def __post_init__(self) -> None:
        boxes = checked_boxes(self.boxes)
        budget = read_budget(self.budget, len(boxes))
        vars(self).update(name=str(self.name), boxes=boxes, budget=budget)

    @property
    def dim(self) -> int:
        return len(self.boxes)

    @property
    def identity(self) -> str:
        return f"{self.family}/{self.name}"

    def digest(self) -> str:
        return hashlib.sha256(self.boxes.tobytes()).hexdigest()[:16]

    def __repr__(self) -> str:
        return f"RuleSet({self.name!r}, rules={self.dim})"


def whole_numbers(what: str, values: ArrayLike) -> Ints:
    """A copy that kernels can take: 64-bit, contiguous and writable."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{what} must be an array of whole numbers, with rows of equal length") from None
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"{what} must be whole numbers")
    return np.array(array, np.int64, order="C")


def checked_boxes(values: ArrayLike) -> Ints:
    boxes = whole_numbers("the rules' bounds", values)
    if boxes.ndim != 3 or boxes.shape[1:] != (5, 2) or not 1 <= len(boxes) <= MAX_RULES:
        raise InputError(f"rules must have the shape (1 to {MAX_RULES:,}, 5, 2), not {boxes.shape}")
    lows, highs = boxes[..., 0], boxes[..., 1]
    for rule, field in np.argwhere((lows < 0) | (lows >= highs) | (highs > WIDTHS)):
        raise InputError(
            f"the {FIELDS[field]} of the rule at index {rule} is {boxes[rule, field].tolist()}, "
            f"but needs 0 <= start < end <= {WIDTHS[field]}"
        )
    return boxes


def checked_packets(values: ArrayLike) -> Ints:
    packets = whole_numbers("packets", values)
    if packets.ndim != 2 or packets.shape[1] != 5:
        raise InputError(f"packets must have the shape (packets, 5), not {packets.shape}")
    for packet, field in np.argwhere((packets < 0) | (packets >= WIDTHS)):
        raise InputError(
            f"the {FIELDS[field]} of the packet at index {packet} is {packets[packet, field]}, "
            f"outside 0 to {WIDTHS[field] - 1}"
        )
    return packets
