"""From features to pipelines. On the CPU this does not import torch."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..features.designer import DESIGNER_FEATURES, designer_features
from ..operators.engine.sample import Sample
from ..operators.pipeline.text import Pipeline
from ..problems.arrays import Floats, Ints
from ..problems.errors import InputError
from .designer.decoder import PipelineWriting, Place, syntax_of
from .designer.network import Transformer
from .designer.vocabulary import BLANK
from .nn.decoding import Array, Choice, Scores, check_device, decode, greedy
from .policy import Designer, Policy

BATCH = 128  # rows whose keys and values stay in the processor's cache


def sample_features(sample: Sample, budget: int) -> Floats:
    """What the designer sees of a problem. Its dimension is the number of free variables."""
    return designer_features(sample.x, sample.costs, sample.x.shape[1], budget)


def network_inputs(designer: Designer, features: ArrayLike) -> NDArray[np.float32]:
    """The columns that the designer was trained on, by name. One that no longer exists reads 0."""
    given = np.asarray(features, dtype=np.float32)
    if given.ndim != 2 or given.shape[1] != len(DESIGNER_FEATURES) or not np.isfinite(given).all():
        raise InputError(f"features must be finite and of shape (n, {len(DESIGNER_FEATURES)}), not {given.shape}")
    names = list(DESIGNER_FEATURES)
    columns = [names.index(name) if name in names else -1 for name in designer.features]
    return np.ascontiguousarray(np.pad(given, [(0, 0), (0, 1)])[:, columns])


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


def write_pipelines(designer: Designer, features: ArrayLike, choose: Choice, device: str = "cpu") -> list[Pipeline]:
    check_device(device)
    syntax = syntax_of(designer.tokens)
    if not syntax.moves(Place())[0]:
        raise InputError("the policy knows too few of the registered operators to design a pipeline")
    inputs, rows = network_inputs(designer, features), []
    for start in range(0, len(inputs), BATCH):
        batch = inputs[start : start + BATCH]
        decoding = decode(PipelineWriting(syntax, len(batch)), _scores(designer, batch, device), choose)
        rows += [tuple(row) for row in decoding.actions.tolist()]
    pipelines = {row: syntax.vocabulary.read(row) for row in set(rows)}
    return [pipelines[row] for row in rows]


def design(policy: Policy, features: ArrayLike, device: str = "cpu") -> list[Pipeline]:
    """The greedy pipeline for each row of `sample_features`. A row's result never depends on the other rows."""
    return write_pipelines(policy.designer, features, greedy, device)
