"""What `--pipeline` says about trees: the builder, its settings, and what a tree costs."""

import math
import re
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np

from ...problems.arrays import Floats
from ...problems.errors import InputError
from ...problems.packets.groups import ROOT_PARTITIONS
from ...problems.packets.tree import Measures
from ..nn.storage import Arrays, weights_digest
from .lookahead import MAX_SLICES
from .network import load_tree_policy

_DEFAULTS: dict[str, dict[str, Any]] = {
    "learned": {"partition": "learned", "size": 0, "updates": 0, "cap": 2, "slices": MAX_SLICES, "rate": 0.02},
    "hicuts": {"partition": "none", "size": 0, "updates": 0},
}
_RANGES = {"size": (0, 1), "updates": (0, 1), "cap": (0.001, 10**6), "slices": (2, MAX_SLICES), "rate": (0, 0.1)}
_TEXT = re.compile(r"\s*(\w+)\s*(?:\(([^()]*)\)\s*)?")

# An access at any depth is this share of a typical tree's. That puts it on the scale of the logarithms of cost.
ACCESS_SHARE = 0.1
# The weight on size that pressures of -1 and 1 add to a reward, so that trees vary along the trade-off.
PRESSURE_WEIGHTS = (0.001, 0.4)


@dataclass(frozen=True, eq=False)
class Method:
    """A tree costs accesses^(1 - size - updates) x (bytes per rule)^size x (update cost)^updates.

    cap: the most bytes that the best tree may have, as a multiple of HiCuts'.
    slices: the most in one cut.
    rate: of learning; 0 keeps the policy as it is.
    """

    builder: str
    partition: str
    size: float
    updates: float
    cap: float = math.inf
    slices: int = MAX_SLICES
    rate: float = 0.0
    weights: Arrays = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        changed = [key for key, default in _DEFAULTS[self.builder].items() if getattr(self, key) != default]
        return self.builder + (f"({', '.join(f'{key}={getattr(self, key)}' for key in changed)})" if changed else "")

    @property
    def settings(self) -> dict[str, Any]:
        return {"pipeline": self.name} | ({"policy": weights_digest(self.weights)} if self.weights else {})

    @property
    def accesses(self) -> float:
        return max(1 - self.size - self.updates, 0)

    def cost(self, measures: Measures, rules: int) -> float:
        accesses, size, updates = measures
        return float(accesses**self.accesses * (size / rules) ** self.size * updates**self.updates)

    def rewards(self, measures: Floats, pressures: Floats) -> Floats:
        """Of nodes whose subtrees have these measures (nodes, 3)."""
        accesses, size, updates = measures.T
        least, most = PRESSURE_WEIGHTS
        size_weights = self.size + least * (most / least) ** ((pressures + 1) / 2)
        costs = self.accesses * ACCESS_SHARE * accesses + size_weights * np.log(size) + self.updates * np.log(updates)
        return -np.asarray(costs)


def read_method(pipeline: str | None = None, policy: str | PathLike[str] = "default") -> Method:
    """`learned` (the default) or `hicuts`, with any settings in brackets: `learned(partition=efficuts, size=0.2)`.

    Settings:
        size, updates: Weights, both 0 by default and together at most 1. A tree costs
            `accesses^(1 - size - updates) * (bytes per rule)^size * (update cost)^updates`.
        partition: `learned` divides narrow from wide rules at any node. `efficuts` and `cutsplit` form that method's
            groups at the root, and then only cut. `none`, the default of `hicuts`, only cuts. Where no action
            separates a node's rules, the learned builder partitions them into leaves by priority in any case.
        cap: The most bytes, as a multiple of plain HiCuts'; 2 by default. Trees above it are listed last, and do not
            count as a result. The learned builder gives HiCuts 64 MiB. If that is too little, the cap rests on the
            part that HiCuts built, or on the bounded tree if that is larger.
        slices: The most slices in a cut; 1,024 by default. Above 64, there are at most four for each of a node's rules.
        rate: The learning rate; 0.02 by default. 0 keeps the policy as it is, and needs no torch.

    `hicuts` takes `size`, `updates` and `partition`. It stops at 256 MiB or 100 levels, and then has no solution.
    """
    written = _TEXT.fullmatch("learned" if pipeline is None else str(pipeline).lower())
    if not written or written[1] not in _DEFAULTS:
        raise InputError(
            f"rule sets take the pipeline learned or hicuts, with any settings in brackets, not {pipeline!r:.60}"
        )
    builder = written[1]
    given: dict[str, Any] = {}
    for entry in filter(str.strip, (written[2] or "").split(",")):
        key, _, value = (part.strip() for part in entry.partition("="))
        if key not in _DEFAULTS[builder]:
            raise InputError(f"{builder} has no setting {key!r:.40}: choose among {', '.join(_DEFAULTS[builder])}")
        if key in given:
            raise InputError(f"{key} is set twice")
        given[key] = _partition(builder, value) if key == "partition" else _number(key, value)
    settings = _DEFAULTS[builder] | given
    if settings["size"] + settings["updates"] > 1 + 1e-9:
        raise InputError("size and updates may add up to 1 at most: accesses take the rest of the weight")
    if builder == "hicuts" and policy not in ("default", "untrained"):
        raise InputError("hicuts uses no policy")
    return Method(builder, **settings, weights=load_tree_policy(policy) if builder == "learned" else {})


def _partition(builder: str, value: str) -> str:
    choices = list(dict.fromkeys([_DEFAULTS[builder]["partition"], "none", *ROOT_PARTITIONS]))
    if value not in choices:
        raise InputError(f"partition must be one of {', '.join(choices)}, not {value!r:.40}")
    return value


def _number(key: str, text: str) -> float:
    low, high = _RANGES[key]
    try:
        value: float = int(text) if key == "slices" else float(text)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        kind = "a whole number" if key == "slices" else "a number"
        raise InputError(f"{key} must be {kind} from {low} to {high}, not {text!r:.40}")
    return int(value) if value == int(value) else value
