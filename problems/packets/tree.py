"""`Tree`: a finished decision tree as plain data, which measures itself and classifies packets."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...jit.kernels import kernel
from ..arrays import Ints
from ..errors import InputError
from .nodes import CHILD_BYTES, LEAF_BYTES, PARTITION, RULE_BYTES, SPLIT_BYTES
from .rules import NO_MATCH, checked_boxes, checked_packets, whole_numbers

FORMAT, FORMAT_VERSION = "optloom tree", 2
LEAF = -1


class Measures(NamedTuple):
    accesses: int  # to memory, by the worst packet
    bytes: int
    updates: int  # the cost of changing a rule


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """A decision tree as plain data. Its nodes stand in breadth-first order.

    Its file is JSON with `format`, `version`, `checksum`, its measures, and the arrays below. Loading checks the
    structure and the checksum, which version 1 lacks: the SHA-256 of the arrays in this order, as 64-bit little-endian
    integers. Neighbouring slices with the same rules are merged, and nodes of up to 500 rules drop those that one
    earlier rule covers.

    Attributes:
        rules: (rules, 5, 2), for each rule and field the first value that matches and the one after the last.
        kinds: For each node, -1 for a leaf, 0 to 4 for a cut of that field, and 5 for a partition.
        counts: For each node, its number of children, or a leaf's number of rules.
        starts: For each node, where its slice of the parent's cut begins; 0 under a partition.
        members: The rules of each leaf in turn, in order of priority.
    """

    rules: Any
    kinds: Any
    counts: Any
    starts: Any
    members: Any

    def __post_init__(self) -> None:
        for name in ("kinds", "counts", "starts", "members"):
            vars(self)[name] = whole_numbers(f"a tree's {name}", getattr(self, name))
        vars(self)["rules"] = checked_boxes(self.rules)
        if fault := self._fault():
            raise InputError(f"the tree is damaged: {fault}")

    def _fault(self) -> str | None:
        """Lookup is compiled and checks no bounds, so everything that it relies on is checked here."""
        kinds, counts, members = self.kinds, self.counts, self.members
        if not (kinds.ndim == members.ndim == 1 and len(kinds) and kinds.shape == counts.shape == self.starts.shape):
            return "kinds, counts and starts need one number for each node"
        leaves = kinds == LEAF
        if kinds.min() < LEAF or kinds.max() > PARTITION:
            return "a node is of an unknown kind"
        if (counts < ~leaves).any() or counts.max() > max(len(kinds), len(members)):
            return "a node's count is impossible"
        if counts[~leaves].sum() != len(kinds) - 1 or (self._firsts <= np.arange(len(kinds)))[~leaves].any():
            return "its nodes do not form one complete tree"
        if counts[leaves].sum() != len(members) or ((members < 0) | (members >= len(self.rules))).any():
            return "its leaves do not fit its rules"
        if not _rises_within(members, counts[leaves]):
            return "a leaf's rules are not in order of priority"
        is_slice = np.repeat(kinds[~leaves] < PARTITION, counts[~leaves])
        if not _rises_within(self.starts[1:][is_slice], counts[~leaves & (kinds < PARTITION)]):
            return "a cut's slices are not in order"
        return None

    @cached_property
    def _firsts(self) -> Ints:
        """Each node's first child, or a leaf's first place in `members`."""
        leaves = self.kinds == LEAF
        ends = np.where(leaves, np.cumsum(self.counts * leaves), 1 + np.cumsum(self.counts * ~leaves))
        firsts: Ints = ends - self.counts
        return firsts

    @cached_property
    def measures(self) -> Measures:
        splits = int((self.kinds != LEAF).sum())
        size = SPLIT_BYTES * splits + CHILD_BYTES * (self.nodes - 1)
        size += LEAF_BYTES * (self.nodes - splits) + RULE_BYTES * len(self.members)
        accesses, updates = _accesses_and_updates(self.kinds, self.counts, self._firsts)
        return Measures(accesses, size, updates)

    @property
    def nodes(self) -> int:
        return len(self.kinds)

    @property
    def bytes_per_rule(self) -> float:
        return self.measures.bytes / len(self.rules)

    @property
    def largest_leaf(self) -> int:
        return int(self.counts[self.kinds == LEAF].max())

    def classify(self, packets: ArrayLike) -> Ints:
        """For packets (n, 5), the index of the first rule that each matches, or -1."""
        arrays = self.rules, self.kinds, self.counts, self._firsts, self.starts, self.members
        return _classify(*arrays, checked_packets(packets))

    def summary(self) -> dict[str, Any]:
        """Its measures, by name."""
        return {
            "accesses": self.measures.accesses,
            "bytes_per_rule": self.bytes_per_rule,
            "update_cost": self.measures.updates,
            "nodes": self.nodes,
            "largest_leaf": self.largest_leaf,
        }

    def to_data(self, rules: list[Any] | None = None) -> dict[str, Any]:
        """What JSON holds. The summary in it is for readers: loading measures the tree anew.

        rules: `self.rules` as a list, which takes much memory, and which the trees of a set can share.
        """
        arrays = {"rules": rules or self.rules.tolist()}
        arrays |= {field.name: getattr(self, field.name).tolist() for field in fields(self)[1:]}
        return {"format": FORMAT, "version": FORMAT_VERSION, "checksum": self._checksum()} | self.summary() | arrays

    def _checksum(self) -> str:
        digest = hashlib.sha256()
        for field in fields(self):
            digest.update(getattr(self, field.name).astype("<i8", copy=False).tobytes())
        return digest.hexdigest()

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """From a dict as `to_data` and `Results.solution` give it."""
        if not isinstance(data, Mapping) or data.get("format") != FORMAT or not isinstance(data.get("version"), int):
            raise InputError("this is not an optloom tree")
        if data["version"] > FORMAT_VERSION:
            raise InputError(
                f"the tree has format version {data['version']}, and this optloom reads {FORMAT_VERSION}: upgrade it"
            )
        for missing in (field.name for field in fields(cls) if field.name not in data):
            raise InputError(f"the tree is damaged: it has no {missing}")
        tree = cls(*(data[field.name] for field in fields(cls)))
        if (data["version"] != 1 or "checksum" in data) and data.get("checksum") != tree._checksum():
            raise InputError("the tree is damaged: its arrays do not match its checksum")
        return tree

    def to_json(self) -> bytes:
        return json.dumps(self.to_data(), separators=(",", ":")).encode()

    def save(self, path: str | PathLike[str]) -> None:
        """Write its JSON file."""
        try:
            Path(path).write_bytes(self.to_json())
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read and check a JSON file."""
        try:
            return cls.from_data(json.loads(Path(path).read_bytes()))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"cannot load a tree from {path}: {error}") from error

    def __repr__(self) -> str:
        accesses, _, updates = self.measures
        return f"Tree(accesses={accesses}, bytes_per_rule={self.bytes_per_rule:.2f}, update_cost={updates})"


def _rises_within(values: Ints, lengths: Ints) -> bool:
    runs = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    return bool(((values[1:] > values[:-1]) | (runs[1:] != runs[:-1])).all())


@kernel
def _accesses_and_updates(kinds: Ints, counts: Ints, firsts: Ints) -> tuple[int, int]:
    """A packet visits one slice of a cut and every part of a partition. A rule does the opposite."""
    accesses, updates = np.ones(len(kinds), np.int64), np.ones(len(kinds), np.int64)
    for node in range(len(kinds) - 1, -1, -1):
        if kinds[node] != LEAF:
            summed, worst = (accesses, updates) if kinds[node] == PARTITION else (updates, accesses)
            summed[node] = 0
            for child in range(firsts[node], firsts[node] + counts[node]):
                summed[node] += summed[child]
                worst[node] = max(worst[node], 1 + worst[child])
    return accesses[0], updates[0]


@kernel
def _classify(rules: Ints, kinds: Ints, counts: Ints, firsts: Ints, starts: Ints, members: Ints, packets: Ints) -> Ints:
    matches = np.empty(len(packets), np.int64)
    waiting = np.empty(len(kinds), np.int64)
    for packet in range(len(packets)):
        best, waiting[0], height = len(rules), 0, 1
        while height:
            height -= 1
            node = waiting[height]
            first, end = firsts[node], firsts[node] + counts[node]
            if kinds[node] == LEAF:
                for place in range(first, end):
                    rule, holds = members[place], True
                    for field in range(5):
                        holds &= rules[rule, field, 0] <= packets[packet, field] < rules[rule, field, 1]
                    if holds:
                        best = min(best, rule)
                        break
                continue
            while kinds[node] != PARTITION and end - first > 1:
                middle = (first + end) // 2
                first, end = (middle, end) if starts[middle] <= packets[packet, kinds[node]] else (first, middle)
            for child in range(first, end):
                waiting[height] = child
                height += 1
        matches[packet] = best if best < len(rules) else NO_MATCH
    return matches
