"""The builder's two small networks, on NumPy arrays or torch tensors, and their file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...problems.errors import InputError
from ..nn.decoding import Array, library_of
from ..nn.storage import Arrays, load_arrays, save_arrays
from ..policy import POLICY_FILE
from . import lookahead as look
from .lookahead import ACTIONS, CONTEXT, FEATURES, PRESSURE

POLICY_KIND = "tree policy"
DEFAULT_WEIGHTS = Path(__file__).parents[1] / "weights" / "trees.safetensors"
HIDDEN, CRITIC_HIDDEN = 16, 32

# Where learning starts: small children, few copies, and partitions only where they free many rules.
_PRIOR = {
    look.LARGEST: -3.0,
    look.SQUARES: -2.0,
    look.FINISHES: 2.0,
    look.GROWTH: -2.5,
    look.SLICES: 1.0,
    look.ALIGNED: 0.5,
    look.SECOND_CUT: -1.0,
    look.THIRD_CUT: -0.5,
    look.DISTINCT: 0.5,
    look.PARTITIONS: -3.0,
    look.SMALL_CORE: -0.5,
    look.LARGE_CORE: -0.5,
}
_PRIOR_UNDER_PRESSURE = {look.GROWTH: -1.5}


def initial_weights() -> Arrays:
    rng = np.random.default_rng(0)
    weights = {
        "linear": np.array([_PRIOR.get(feature, 0.0) for feature in range(FEATURES)]),
        "pressed": np.array([_PRIOR_UNDER_PRESSURE.get(feature, 0.0) for feature in range(FEATURES)]),
        "features": rng.normal(0, FEATURES**-0.5, (FEATURES, HIDDEN)),
        "context": rng.normal(0, 0.5, (CONTEXT, HIDDEN)),
        "actions": np.zeros((ACTIONS, HIDDEN)),
        "logit": np.zeros(HIDDEN),
        "critic.hidden": rng.normal(0, 0.2, (FEATURES + CONTEXT, CRITIC_HIDDEN)),
        "critic.hidden_bias": np.zeros(CRITIC_HIDDEN),
        "critic.output": np.zeros((CRITIC_HIDDEN, 3)),
        "critic.bias": np.zeros(3),
    }
    return {name: array.astype(np.float32) for name, array in weights.items()}


def _rows(array: Array, numbers: Array) -> Array:
    """Several times faster than indexing."""
    return array.take(numbers, axis=0) if isinstance(array, np.ndarray) else array.index_select(0, numbers)


def logits(weights: Mapping[str, Array], features: Array, context: Array, allowed: Array) -> Array:
    """(nodes, actions). Only the allowed actions are computed, as most are masked."""
    xp = library_of(features)
    nodes, actions = xp.where(allowed)
    own = _rows(features.reshape(-1, FEATURES), nodes * ACTIONS + actions)
    hidden = own @ weights["features"] + _rows(context @ weights["context"], nodes) + _rows(weights["actions"], actions)
    linear = own @ weights["linear"] + own @ weights["pressed"] * _rows(context[:, PRESSURE], nodes)
    result = xp.zeros(allowed.shape, dtype=features.dtype)
    result[allowed] = linear + hidden.clip(0) @ weights["logit"]
    return result


def log_measures(weights: Mapping[str, Array], summaries: Array) -> Array:
    """The critic: the logarithms (nodes, 3) of a subtree's measures, each over its `typical` one.

    A summary is the features of the node's likeliest action, then its context.
    """
    hidden = (summaries @ weights["critic.hidden"] + weights["critic.hidden_bias"]).clip(0)
    return hidden @ weights["critic.output"] + weights["critic.bias"]


def typical(sizes: Array) -> Array:
    """Rough accesses, bytes and update cost (nodes, 3) of subtrees with so many rules."""
    return np.stack([2.5 + 2 * np.log(sizes / 16), 16 * sizes * (sizes / 4) ** 0.5, sizes * (sizes / 256) ** 0.5], 1)


def save_tree_policy(path: str | Path, weights: Arrays, record: Mapping[str, Any]) -> None:
    save_arrays(path, weights, record, POLICY_KIND)


def load_tree_policy(source: str | os.PathLike[str] = "default") -> Arrays:
    """'default' (the shipped weights), 'untrained', or a file or folder from `optloom train trees`."""
    if source == "untrained":
        return initial_weights()
    path = DEFAULT_WEIGHTS if source == "default" else Path(source)
    path = path / POLICY_FILE if path.is_dir() else path
    return checked_weights(load_arrays(path, POLICY_KIND)[0], path)


def checked_weights(weights: Arrays, source: Path) -> Arrays:
    shapes = {name: array.shape for name, array in initial_weights().items()}
    if {name: array.shape for name, array in weights.items()} != shapes:
        raise InputError(f"{source} is damaged: its weights do not fit the tree builder's network")
    if not all((np.abs(array) < 1e3).all() for array in weights.values()):
        raise InputError(f"{source} is damaged: some weights are huge or not finite")
    return {name: weights[name].astype(np.float32) for name in shapes}
