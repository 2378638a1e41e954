"""A routing policy's weights, as plain NumPy arrays, and their file."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...problems.errors import InputError
from ...problems.routing.problem import CVRP, SPLIT_DELIVERY
from ..nn.storage import Arrays, load_arrays, save_arrays
from ..policy import DEFAULT_WEIGHTS, POLICY_FILE

KIND = "routing policy"


@dataclass(frozen=True, eq=False)
class RoutePolicy:
    family: str  # of the problems that it was trained on
    weights: Arrays
    record: dict[str, Any] = field(default_factory=dict)  # how the weights were made


def save_route_policy(policy: RoutePolicy, path: str | Path) -> None:
    save_arrays(path, policy.weights, {"family": policy.family, "made": policy.record}, KIND)


def load_route_policy(source: str | os.PathLike[str]) -> RoutePolicy:
    """A policy file, or the folder of a training run."""
    path = Path(source, POLICY_FILE) if Path(source).is_dir() else Path(source)
    weights, header = load_arrays(path, KIND)
    if not {"family", "made"} <= header.keys() or not all(np.isfinite(array).all() for array in weights.values()):
        raise InputError(f"{path} is damaged: its record is missing, or some weights are not finite")
    return RoutePolicy(str(header["family"]), weights, header["made"])


def shipped_route_policy(family: str) -> RoutePolicy:
    """Split deliveries have the variables of a CVRP, and use its weights."""
    return load_route_policy(DEFAULT_WEIGHTS.with_stem(CVRP if family == SPLIT_DELIVERY else family))
