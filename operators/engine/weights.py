"""A controller's weights, keyed by operator and knob name so that they serve any pipeline."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ...problems.arrays import Floats
from ...problems.errors import InputError
from ..pipeline.grammar import LEADING_ROLES, MENU_ROLES
from ..pipeline.registry import all_operators
from .controller import HIDDEN_UNITS as HIDDEN_UNITS
from .controller import LOG_WEIGHT_RANGE as LOG_WEIGHT_RANGE
from .controller import OBSERVATIONS as OBSERVATIONS

MAX_CONTROLS = 32
OBSERVATION_BOUND = 8.0
HEAD_SIZE = len(OBSERVATIONS) + 1 + HIDDEN_UNITS
_HIDDEN_SHAPE = (HIDDEN_UNITS, len(OBSERVATIONS) + 1)

Weights = Mapping[str, Any]
Controller = Weights | Callable[[Floats], Any] | None


def PAUSE(observations: Floats) -> Floats:
    """As an episode's controller, leaves each decision to whoever calls `Episode.advance` and `Episode.act`."""
    raise RuntimeError("a paused episode is driven by `advance` and `act`")


def head_names(operator_name: str) -> list[str]:
    """The weights that belong to an operator. An island's priority is the mean over its leading operators."""
    declared = all_operators()[operator_name]
    heads = [name for name, knob in declared.knobs.items() if knob.steered]
    heads += ["priority"] * (declared.role in LEADING_ROLES) + ["preference"] * (declared.role in MENU_ROLES)
    return [f"{operator_name}.{head}" for head in heads]


def initial_weights(operator_names: Iterable[str], seed: int) -> dict[str, Floats]:
    """Zero heads, which change nothing, over random hidden units."""
    hidden = np.random.default_rng(seed).normal(0, 0.4, _HIDDEN_SHAPE)
    return {"hidden": hidden} | {head: np.zeros(HEAD_SIZE) for name in operator_names for head in head_names(name)}


def weight_arrays(weights: Weights, controls: list[list[str]]) -> tuple[Floats, Floats]:
    """The hidden layer, and for each control the mean of its named heads. A missing name counts as zeros."""
    names = [name for group in controls for name in group]
    sizes = np.array([len(group) for group in controls])
    heads = np.add.reduceat(_stacked(weights, names, (HEAD_SIZE,)), sizes.cumsum() - sizes) / sizes[:, None]
    return _stacked(weights, ["hidden"], _HIDDEN_SHAPE)[0], heads


def _stacked(weights: Weights, names: list[str], shape: tuple[int, ...]) -> Floats:
    stack = np.zeros((len(names), *shape))
    for row, name in enumerate(names):
        if name in weights:
            stack[row] = weights[name] if np.shape(weights[name]) == shape else np.nan
    if not (finite := np.isfinite(stack).reshape(len(names), -1).all(axis=1)).all():
        raise InputError(f"the controller's weights {names[finite.argmin()]!r} must be finite and of shape {shape}")
    return stack
