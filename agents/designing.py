"""From features to pipelines. On the CPU this does not import torch."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..features.designer import designer_features
from ..operators.engine.sample import Sample
from ..operators.engine.traits import measure
from ..operators.pipeline.text import Pipeline
from ..operators.plugins.features import Feature, plugin_features
from ..problems.arrays import Floats, Ints
from ..problems.constraints import EQUALITY_TOLERANCE
from ..problems.errors import InputError
from .designer.decoder import PipelineWriting, Place, Syntax, syntax_of
from .designer.network import Transformer
from .designer.record import CHOICE, Design
from .designer.vocabulary import BLANK
from .nn.decoding import Array, Choice, Scores, check_device, decode, greedy
from .policy import USERS, Designer, Policy, input_names

BATCH = 128  # rows whose keys and values stay in the processor's cache


def sample_features(sample: Sample, budget: int, added: Sequence[Feature] | None = None) -> Floats:
    """What the designer sees of a problem, under `input_names`. Its dimension is the number of free variables.

    A worker is given the driver's `plugin_features` as `added`.
    """
    spread = sample.without_probes
    features = designer_features(spread.x, spread.costs, sample.x.shape[1], budget, **_traits(sample))
    added = plugin_features() if added is None else added
    return np.append(features, [own.of(spread.x, spread.values[:, 0]) for own in added]) if added else features


def _traits(sample: Sample) -> dict[str, float]:
    costs, margins = sample.values[:, 0].copy(), sample.values[:, 1:]
    input_resolution, output_resolution, _, roughness, _ = measure(np.array(sample.x, order="C"), costs)
    traits = {
        "residuals": float(sample.residuals is not None),
        "coarse_inputs": float(input_resolution > 0),
        "roughness": 1 + math.log10(roughness + 1e-300) / 10,
    }
    if output_resolution and (height := float(np.nanmedian(costs) - np.nanmin(costs))) > 0:
        traits["coarse_outputs"] = 1 + math.log10(output_resolution / height + 1e-300) / 10
    if margins.size:
        traits["constraints"] = 1 - 0.5 / math.sqrt(margins.shape[1])
        traits["equalities"] = float(np.isclose(margins[:, 1:] + margins[:, :-1], 2 * EQUALITY_TOLERANCE).any())
    if sample.space and sample.space.integer.any():
        traits |= {"integer_share": sample.space.integer.mean(), "choice_share": (sample.space.choices > 0).mean()}
    return traits


def bounded_features(designer: Designer, features: ArrayLike) -> Floats:
    """Rows of `sample_features`, with the users' brought into [-1, 1] by the designer's scales; NaN becomes 0."""
    given, names = np.array(features, dtype=float), input_names()
    for column, name in enumerate(names if given.shape[1:] == (len(names),) else ()):
        if name.startswith(USERS):
            centre, spread = designer.scales.get(name, (0.0, 1.0))
            given[:, column] = np.nan_to_num(np.tanh((given[:, column] - centre) / spread))
    if given.shape[1:] != (len(names),) or not np.isfinite(given).all():
        raise InputError(f"features must be finite and of shape (n, {len(names)}), not {given.shape}")
    return given


def check_features(designer: Designer) -> None:
    for name in sorted(set(designer.features) - set(input_names())):
        if name.startswith(USERS) and designer.reads(name):
            raise InputError(f"the policy reads the feature {name.removeprefix(USERS)!r}: load the plug-in that has it")


def network_inputs(designer: Designer, features: ArrayLike) -> NDArray[np.float32]:
    """The columns that the designer was trained on, by name. A built-in one that no longer exists reads 0."""
    check_features(designer)
    given, names = bounded_features(designer, features), input_names()
    columns = [names.index(name) if name in names else -1 for name in designer.features]
    return np.ascontiguousarray(np.pad(given, [(0, 0), (0, 1)])[:, columns], dtype=np.float32)


def _scores(designer: Designer, inputs: NDArray[np.float32], device: str) -> Scores:
    rows = len(inputs)
    first = np.full(rows, designer.tokens.index(BLANK))
    if device == "cpu":
        network = Transformer(designer.weights, inputs)
        return lambda previous: network.logits((first if previous is None else previous)[:, None])[:, 0]
    import torch

    def padded(array: Array) -> Array:
        """A device picks its kernels by shape, so it always gets a full batch."""
        return torch.tensor(np.resize(array, (BATCH, *array.shape[1:])), device=device)

    def scores(previous: Ints | None) -> Array:
        return remote.logits(padded(first if previous is None else previous)[:, None])[:rows, 0].cpu().numpy()

    remote = Transformer({name: torch.tensor(w, device=device) for name, w in designer.weights.items()}, padded(inputs))
    return scores


def write_tokens(
    designer: Designer, inputs: NDArray[np.float32], choose: Choice, device: str = "cpu"
) -> list[NDArray[Any]]:
    """For each row of `network_inputs`, the `CHOICE` at each step of its pipeline."""
    check_device(device)
    syntax, rows = syntax_of(designer.tokens), []
    if not syntax.moves(Place())[0]:
        raise InputError("the policy knows too few of the registered operators to design a pipeline")
    for start in range(0, len(inputs), BATCH):
        batch, choosing = inputs[start : start + BATCH], _Recording(choose)
        decoding = decode(PipelineWriting(syntax, len(batch)), _scores(designer, batch, device), choosing)
        steps = np.empty(decoding.actions.shape, CHOICE)
        steps["token"], steps["probability"] = decoding.actions, np.exp(decoding.log_probabilities)
        steps["runner_up"] = np.transpose(choosing.runners_up)
        steps["runner_up_probability"] = np.exp(np.transpose(choosing.log_probabilities))
        rows += [row[:length] for row, length in zip(steps, decoding.active.sum(axis=1).tolist(), strict=True)]
    return rows


class _Recording:
    """A `Choice` that also notes the likeliest token among those that it passed over."""

    def __init__(self, choose: Choice) -> None:
        self._choose = choose
        self.runners_up: list[Ints] = []
        self.log_probabilities: list[Array] = []

    def __call__(self, log_probabilities: Array) -> Array:
        tokens, others, rows = (
            self._choose(log_probabilities),
            log_probabilities.copy(),
            np.arange(len(log_probabilities)),
        )
        others[rows, tokens] = -np.inf
        self.runners_up.append(others.argmax(axis=1))
        self.log_probabilities.append(others[rows, self.runners_up[-1]])
        return tokens


@lru_cache(maxsize=1024)
def _read(syntax: Syntax, tokens: tuple[int, ...]) -> tuple[Pipeline, str]:
    pipeline = syntax.vocabulary.read(tokens)
    return pipeline, str(pipeline)


def write_pipelines(designer: Designer, features: ArrayLike, choose: Choice, device: str = "cpu") -> list[Pipeline]:
    rows, syntax = (
        write_tokens(designer, network_inputs(designer, features), choose, device),
        syntax_of(designer.tokens),
    )
    return [_read(syntax, tuple(steps["token"].tolist()))[0] for steps in rows]


def design(policy: Policy, features: ArrayLike, device: str = "cpu") -> list[Pipeline]:
    """The greedy pipeline for each row of `sample_features`. A row's result never depends on the other rows."""
    return write_pipelines(policy.designer, features, greedy, device)


def recorded_designs(
    designer: Designer, features: ArrayLike, evaluations: Sequence[int], device: str = "cpu"
) -> list[tuple[Pipeline, Design]]:
    """As `design`, with the record of each. `evaluations` are those that each episode has spent so far."""
    inputs, syntax, designs = network_inputs(designer, features), syntax_of(designer.tokens), []
    for row, steps, spent in zip(inputs, write_tokens(designer, inputs, greedy, device), evaluations, strict=True):
        pipeline, text = _read(syntax, tuple(steps["token"].tolist()))
        designs.append((pipeline, Design(text, spent, row, steps)))
    return designs
