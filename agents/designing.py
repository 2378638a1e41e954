"""From features to pipelines. On the CPU this does not import torch."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..features.designer import designer_features
from ..operators.engine.sample import Sample
from ..operators.engine.shape_probes import shape_features, steepness
from ..operators.engine.stages import Redesign
from ..operators.engine.survey import Survey
from ..operators.engine.traits import measure
from ..operators.pipeline.text import Pipeline
from ..operators.plugins.features import Feature, plugin_features
from ..problems.arrays import Floats, Ints
from ..problems.constraints import EQUALITY_TOLERANCE
from ..problems.errors import InputError
from .designer.decoder import PipelineWriting, Place, Syntax, syntax_of
from .designer.drafts import choices_of, follow_drafts, read_drafts
from .designer.network import Transformer
from .designer.record import CHOICE, Design
from .designer.search_features import SEARCH_FEATURES, search_features
from .designer.vocabulary import BLANK
from .nn.decoding import Array, Choice, Scores, check_device, decode, greedy
from .policy import USERS, Designer, Policy, input_names

BATCH = 128  # rows whose keys and values stay in the processor's cache
Added = Sequence[Feature] | None  # The users' features: by default this process's. A worker is given the driver's.


def sample_features(sample: Sample, budget: int, added: Added = None) -> Floats:
    """What the designer sees of a problem, under `input_names`. Its dimension is the number of free variables."""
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
        "steepness": steepness(sample.x, costs),
    }
    traits["separability"], traits["parabola_fit"] = shape_features(sample.x, costs)
    if output_resolution and (height := float(np.nanmedian(costs) - np.nanmin(costs))) > 0:
        traits["coarse_outputs"] = 1 + math.log10(output_resolution / height + 1e-300) / 10
    if margins.size:
        traits["constraints"] = 1 - 0.5 / math.sqrt(margins.shape[1])
        traits["equalities"] = float(np.isclose(margins[:, 1:] + margins[:, :-1], 2 * EQUALITY_TOLERANCE).any())
    if sample.space and sample.space.integer.any():
        traits |= {"integer_share": sample.space.integer.mean(), "choice_share": (sample.space.choices > 0).mean()}
    return traits


def bounded_features(designer: Designer, features: ArrayLike, added: Added = None) -> Floats:
    """Rows of `sample_features`, with the users' brought into [-1, 1] by the designer's scales; NaN becomes 0."""
    given, names = np.array(features, dtype=float), input_names(added)
    for column, name in enumerate(names if given.shape[1:] == (len(names),) else ()):
        if name.startswith(USERS):
            centre, spread = designer.scales.get(name, (0.0, 1.0))
            given[:, column] = np.nan_to_num(np.tanh((given[:, column] - centre) / spread))
    if given.shape[1:] != (len(names),) or not np.isfinite(given).all():
        raise InputError(f"features must be finite and of shape (n, {len(names)}), not {given.shape}")
    return given


def check_features(designer: Designer, added: Added = None) -> None:
    for name in designer.features:
        if name.startswith(USERS) and name not in input_names(added) and designer.reads(name):
            raise InputError(f"the policy reads the feature {name.removeprefix(USERS)!r}: load the plug-in that has it")


def network_inputs(designer: Designer, features: ArrayLike, added: Added = None) -> NDArray[np.float32]:
    """For a first design, from rows of `sample_features`. Those of the search are 0 then."""
    check_features(designer, added)
    given = bounded_features(designer, features, added)
    return designer_columns(designer, np.hstack([given, np.zeros((len(given), len(SEARCH_FEATURES)))]), added)


def designer_columns(designer: Designer, features: NDArray[Any], added: Added = None) -> NDArray[np.float32]:
    """Of the sample's features and the search's, those that the designer was trained on. One that is gone reads 0."""
    known = np.hstack([features, np.zeros((len(features), 1))], dtype=np.float32)
    return known.take(_columns(designer.features, (*input_names(added), *SEARCH_FEATURES)), axis=1)


@lru_cache(maxsize=8)
def _columns(wanted: tuple[str, ...], names: tuple[str, ...]) -> Ints:
    return np.array([names.index(name) if name in names else -1 for name in wanted])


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


def write_pipelines(designer: Designer, features: ArrayLike, choose: Choice) -> list[Pipeline]:
    """A first design for each row of `sample_features`, with each token as `choose` picks it."""
    rows, syntax = write_tokens(designer, network_inputs(designer, features), choose), syntax_of(designer.tokens)
    return [_read(syntax, tuple(steps["token"].tolist()))[0] for steps in rows]


def design(policy: Policy, features: ArrayLike, device: str = "cpu") -> list[Pipeline]:
    """The greedy pipeline for each row of `sample_features`. A row's result never depends on the other rows."""
    return [pipeline for pipeline, _ in recorded_designs(policy.designer, features, repeat(0), device)]


def recorded_designs(
    designer: Designer, features: ArrayLike, evaluations: Iterable[int], device: str = "cpu", added: Added = None
) -> list[tuple[Pipeline, Design]]:
    """As `design`, with the record of each. `evaluations` are those that each episode has spent so far."""
    inputs, syntax, designs = network_inputs(designer, features, added), syntax_of(designer.tokens), []
    if device == "cpu" and designer.drafts:
        rows = [_greedy_steps(designer, syntax, row) for row in inputs]
    else:
        rows = list(write_tokens(designer, inputs, greedy, device))
    for row, steps, spent in zip(inputs, rows, evaluations, strict=False):
        assert steps is not None
        pipeline, text = _read(syntax, tuple(steps["token"].tolist()))
        designs.append((pipeline, Design(text, spent, row, steps, designer.tokens)))
    return designs


def _greedy_steps(
    designer: Designer, syntax: Syntax, inputs: NDArray[np.float32], last: tuple[int, ...] = ()
) -> NDArray[Any] | None:
    """None if the designer writes the `last` tokens again."""
    if found := follow_drafts(designer.weights, inputs, read_drafts(syntax, designer.drafts), last):
        return None if found[0] == last else choices_of(*found)
    [steps] = write_tokens(designer, inputs[None], greedy)
    return None if tuple(steps["token"].tolist()) == last else steps


class Designing:
    """One episode's designs: `first` from its sample, and `again` at each checkpoint.

    `designs` records each one that differs from the one before. It may begin with a first one from elsewhere.
    """

    def __init__(self, designer: Designer, budget: int, added: Added = None, designs: Iterable[Design] = ()) -> None:
        self.designs, self._designer, self._budget, self._added = list(designs), designer, budget, added
        self._syntax = syntax_of(designer.tokens)
        self._columns = _columns(designer.features, SEARCH_FEATURES)

    @property
    def redesign(self) -> Redesign | None:
        """For an `Episode`."""
        return self.again if self._designer.looks_again else None

    def first(self, sample: Sample) -> Pipeline:
        features = sample_features(sample, self._budget, self._added)
        [(pipeline, made)] = recorded_designs(self._designer, [features], [len(sample.x)], added=self._added)
        self.designs.append(made)
        return pipeline

    def again(self, survey: Survey) -> Pipeline:
        last, tokens = self.designs[-1], tuple(self.designs[-1].steps["token"].tolist())
        inputs = np.where(self._columns < 0, last.inputs, search_features(survey)[self._columns]).astype(np.float32)
        if (steps := _greedy_steps(self._designer, self._syntax, inputs, tokens)) is None:
            return _read(self._syntax, tokens)[0]
        pipeline, text = _read(self._syntax, tuple(steps["token"].tolist()))
        self.designs.append(Design(text, survey.evaluations, inputs, steps, self._designer.tokens))
        return pipeline
