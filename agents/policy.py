"""A policy's weights, as plain NumPy arrays, and their file."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..features.designer import DESIGNER_FEATURES
from ..operators.pipeline.text import Pipeline
from ..operators.plugins.features import Feature, plugin_features
from ..problems.arrays import Floats
from ..problems.errors import InputError
from .designer.network import TOKEN_WEIGHTS, random_weights, weight_shapes
from .designer.search_features import SEARCH_FEATURES
from .designer.vocabulary import BLANK, is_default_level, operator_token, registry_tokens
from .nn.storage import Arrays, load_arrays, save_arrays, under_prefix, with_prefix

DEFAULT_WEIGHTS = Path(__file__).parent / "weights" / "default.safetensors"
POLICY_FILE = "policy.safetensors"  # in a training folder
# Low enough that a new token changes no design before it is trained.
NEWCOMER_BIAS = -8.0
# An operator that training never met is then mostly tried with its textbook knobs.
DEFAULT_LEVEL_BIAS = 2.5
AVOIDED_BIAS = -100.0
USERS = "user."  # begins the name of a user's feature among a designer's


@dataclass(frozen=True, eq=False)
class Designer:
    """The network's weights, with the names of the tokens and features that their rows stand for."""

    tokens: tuple[str, ...]
    features: tuple[str, ...]
    weights: Arrays
    scales: dict[str, list[float]] = field(default_factory=dict)  # the centre and spread of each user's feature
    drafts: tuple[str, ...] = ()  # the pipelines that it was taught, which only speed up its decoding

    @property
    def looks_again(self) -> bool:
        """Whether it has learned to design anew at checkpoints."""
        return self.reads(SEARCH_FEATURES[0])

    def reads(self, feature: str) -> bool:
        """Whether the feature can change a design."""
        return feature in self.features and bool(self.weights["feature_in"][self.features.index(feature)].any())

    def without(self, *features: str) -> "Designer":
        """It designs as if these features were always 0."""
        rows = self.weights["feature_in"].copy()
        rows[np.isin(self.features, features)] = 0
        return replace(self, weights=self.weights | {"feature_in": rows})

    def avoiding(self, *operators: str) -> "Designer":
        """It takes its next choice wherever it would write one of these."""
        avoided = np.isin(self.tokens, [operator_token(name) for name in operators])
        bias = self.weights["token_bias"] + np.float32(AVOIDED_BIAS) * avoided
        return replace(self, weights=self.weights | {"token_bias": bias}) if operators else self


@dataclass(frozen=True, eq=False)
class Policy:
    designer: Designer
    controller: Arrays | None = None
    record: dict[str, Any] = field(default_factory=dict)  # how the weights were made


def input_names(added: Sequence[Feature] | None = None) -> tuple[str, ...]:
    """What a designer can read of a first sample now: the built-in features, then the users'."""
    return (*DESIGNER_FEATURES, *(USERS + own.name for own in (plugin_features() if added is None else added)))


def untrained_designer(seed: int = 0, examples: Iterable[Pipeline] = ()) -> Designer:
    tokens = tuple(registry_tokens(examples))
    weights = random_weights(len(DESIGNER_FEATURES), len(tokens), np.random.default_rng(seed))
    weights["token_bias"][list(map(is_default_level, tokens))] = DEFAULT_LEVEL_BIAS
    return Designer(tokens, tuple(DESIGNER_FEATURES), weights)


def extended(designer: Designer, seed: int = 0, examples: Iterable[Pipeline] = ()) -> Designer:
    """The designer with the operators, knobs, levels and features that it did not know. None changes a design yet."""
    fresh = [token for token in registry_tokens(examples) if token not in designer.tokens]
    rows = random_weights(1, len(fresh) + 1, np.random.default_rng(seed))
    rows["token_bias"][: len(fresh)] = [0.0 if is_default_level(token) else NEWCOMER_BIAS for token in fresh]
    grown = {name: np.concatenate([designer.weights[name], rows[name][: len(fresh)]]) for name in TOKEN_WEIGHTS}
    unread = [name for name in (*input_names(), *SEARCH_FEATURES) if name not in designer.features]
    grown["feature_in"] = np.pad(designer.weights["feature_in"], [(0, len(unread)), (0, 0)])
    features = (*designer.features, *unread)
    return replace(designer, tokens=(*designer.tokens, *fresh), features=features, weights=designer.weights | grown)


def with_scales(designer: Designer, features: Floats) -> Designer:
    """From rows of `sample_features`, a scale for each user's feature that the designer does not read yet."""
    scales = dict(designer.scales)
    for name, column in zip(input_names(), features.T, strict=True):
        if name.startswith(USERS) and not designer.reads(name) and len(values := column[np.isfinite(column)]):
            low, centre, high = np.percentile(values, [25, 50, 75])
            scales[name] = [float(centre), float(high - low or np.ptp(values) or 1.0)]
    return replace(designer, scales=scales)


def pack(policy: Policy) -> tuple[Arrays, dict[str, Any]]:
    arrays = with_prefix("designer", policy.designer.weights) | with_prefix("controller", policy.controller or {})
    header = {"tokens": policy.designer.tokens, "features": policy.designer.features, "made": policy.record}
    return arrays, header | {"scales": policy.designer.scales, "drafts": policy.designer.drafts}


def unpack(arrays: Arrays, header: dict[str, Any], source: str | Path) -> Policy:
    try:
        scales = {name: [float(centre), float(spread)] for name, (centre, spread) in header.get("scales", {}).items()}
        names = tuple(header["tokens"]), tuple(header["features"])
        designer = Designer(*names, under_prefix("designer", arrays), scales, tuple(map(str, header.get("drafts", ()))))
        record = dict(header["made"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source} is damaged: its list of tokens or features is missing") from error
    shapes = {name: array.shape for name, array in designer.weights.items()}
    if shapes != weight_shapes(len(designer.features), len(designer.tokens)) or BLANK not in designer.tokens:
        raise InputError(f"{source} is damaged: its weights do not fit the designer's network")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(f"{source} is damaged: some weights are not finite")
    return Policy(designer, under_prefix("controller", arrays) or None, record)


def save_policy(policy: Policy, path: str | Path) -> None:
    save_arrays(path, *pack(policy), kind="policy")


def load_policy(source: str | os.PathLike[str] | Policy = "default") -> Policy:
    """'default' (the shipped weights), 'untrained', a policy file, or a training folder."""
    if isinstance(source, Policy):
        return source
    if source == "untrained":
        return Policy(untrained_designer(), record={"untrained": True})
    path = DEFAULT_WEIGHTS if source == "default" else Path(source)
    path = path / POLICY_FILE if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"there is no policy at {path}: give 'default', 'untrained' or a file from `optloom train`")
    return unpack(*load_arrays(path, "policy"), path)
