"""Teaching the designer to write, in each state, the pipelines whose fitted values are highest."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from ...agents.designer.gradients import Learner
from ...agents.designer.search_features import SEARCH_FEATURES
from ...agents.designer.values import Singles, composition, fit_values, predict
from ...agents.designing import designer_columns
from ...agents.nn.storage import Arrays
from ...agents.policy import Designer, input_names
from ...features.designer import FACT_FEATURES, SAMPLE_FEATURES
from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Floats, Ints
from ...problems.benchmarks.generator import stable_hash
from ..cluster import Pool
from .offers import offered

FOLDS = 4
STIFF_FROM = 10_000  # forked states
TEMPERATURE = 0.01  # in nats of speed-up
CAUTION = 0.5  # Deviations among the folds' values that a pipeline loses, since one that was seldom tried may mislead.
# After the scouts of an open box a first sample can be too small for features, so some states are shown without them.
UNSAMPLED_SHARE = 0.05
BLIND_FEATURES = (*FACT_FEATURES, *SEARCH_FEATURES[:3])
_NOT_OFFERED = 100.0

BATCH = 64
WARM_UP_STEPS = 20


@dataclass(frozen=True)
class Experience:
    """States of episodes, with the returns of the pipelines that were tried there. See `forks.States`."""

    features: Singles = field(default_factory=lambda: np.empty((0, 0), np.float32))
    returns: Singles = field(default_factory=lambda: np.empty((0, 0), np.float32))
    designed: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    groups: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # A group is never on both sides of a fold.

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts if len(part.groups)), strict=True)
        return cls(*map(np.concatenate, columns))


def group_of(name: str) -> int:
    return stable_hash(name) >> 1


def _shown(features: Singles, blind: bool, rng: np.random.Generator) -> Singles:
    names = np.array([*input_names(), *SEARCH_FEATURES, BLIND_FEATURES[0]])
    unsampled = (rng.random((len(features), 1)) < UNSAMPLED_SHARE) & np.isin(names, SAMPLE_FEATURES)
    return np.where(unsampled | (blind & ~np.isin(names, BLIND_FEATURES)), np.float32(0), features)


def fitted_values(
    experience: Experience,
    repertoire: Sequence[Pipeline],
    pool: Pool,
    blind: bool,
    narrow: bool,
    rng: np.random.Generator,
) -> tuple[list[Arrays], dict[str, float]]:
    """One fit for each fold; and on the states that it held out, what its choice gains over some others.

    A `narrow` class of problems shows large effects in few states, which the full penalties would hide.
    """
    forked = np.isfinite(experience.returns).any(axis=1)
    features, returns = _shown(experience.features[forked], blind, rng), experience.returns[forked]
    groups = np.unique(experience.groups[forked], return_inverse=True)[1]
    folds = (groups if len(np.unique(groups)) >= FOLDS else np.arange(len(groups))) % FOLDS
    if len(folds) < 2:
        return [], {}
    seeds, shared = rng.integers(2**31, size=FOLDS).tolist(), [pool.share(array) for array in (features, returns)]
    stiffness = min(math.sqrt(len(returns) / STIFF_FROM), 1.0) if narrow else 1.0
    fits = [
        (*shared, composition(repertoire), np.flatnonzero(folds != fold), seeds[fold], stiffness)
        for fold in np.unique(folds)
    ]
    values = list(pool.map(fit_values, fits))
    held_out = np.empty(returns.shape)
    for fold, weights in enumerate(values):
        held_out[folds == fold] = predict(weights, features[folds == fold])
    rows, designed = np.arange(len(returns)), experience.designed[forked]
    chosen = returns[rows, np.where(np.isfinite(returns), held_out, -np.inf).argmax(axis=1)]
    rivals = {"mean": np.nanmean(returns, axis=1), "luckiest": np.nanmax(returns, axis=1)}
    gains = {f"gain_over_{name}": float((chosen - rival).mean()) for name, rival in rivals.items()}
    if (designed >= 0).any():
        gains["gain_over_designer"] = float((chosen - returns[rows, designed])[designed >= 0].mean())
    return values, gains


def imitated_odds(
    experience: Experience,
    repertoire: Sequence[Pipeline],
    values: Sequence[Arrays],
    blind: bool,
    loyalty: float,
    rng: np.random.Generator,
) -> tuple[Singles, Floats]:
    """Each state's features, and each pipeline's odds there. The value of the designer's own gains `loyalty`."""
    features = _shown(experience.features, blind, rng)
    features[:, -1] = experience.features[-1, -1]  # Values are for what the latest designer would go on to do.
    estimates: Floats = np.array([predict(weights, features) for weights in values])
    estimates -= _NOT_OFFERED * ~offered(repertoire, features)
    estimates -= np.take_along_axis(estimates, estimates.mean(axis=0).argmax(axis=1)[None, :, None], 2)
    worth = estimates.mean(axis=0) - CAUTION * estimates.std(axis=0)
    worth += loyalty * (experience.designed[:, None] == np.arange(worth.shape[1]))
    return features[:, :-1], softmax(worth / TEMPERATURE, axis=1)


def imitate(
    designer: Designer,
    features: Singles,
    odds: Floats,
    repertoire: Sequence[Pipeline],
    steps: int,
    rate: float,
    rng: np.random.Generator,
    report: Callable[[int, dict[str, float]], None],
) -> Designer:
    """For each row of `features`, it learns to write the `repertoire`'s pipelines with these `odds`."""
    inputs, learner = designer_columns(designer, features), Learner(designer, rate)
    for step in range(steps):
        learner.descent.set_rate(rate * min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / steps))
        rows = rng.integers(len(features), size=BATCH)
        choices = (odds[rows].cumsum(axis=1)[:, :-1] < rng.random((BATCH, 1))).sum(axis=1)
        report(step, {"loss": learner.imitate(inputs[rows], [repertoire[choice] for choice in choices])})
    drafts = [str(repertoire[choice]) for choice in np.argsort(-odds.sum(axis=0), kind="stable")]
    return replace(learner.designer(), drafts=tuple(drafts))
