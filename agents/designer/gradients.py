"""The designer's learning rules: imitation, and policy gradient held near an anchor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Floats
from ..designing import network_inputs
from ..nn.decoding import masked_log_softmax, policy_loss, taken
from ..nn.optimizer import Descent
from ..policy import Designer
from .decoder import syntax_of
from .network import Transformer, Weights
from .vocabulary import BLANK

# Imitation leaves this much probability on the other tokens of each choice: the variations that sampling explores.
SMOOTHING = 0.02
PASSES = 3  # over each batch of episodes, which cost far more than gradients


@dataclass(frozen=True)
class Examples:
    """Pipelines as padded rows of tokens, each with the features it answers."""

    inputs: torch.Tensor  # (rows, features)
    tokens: torch.Tensor  # (rows, 1 + steps), from the blank before the first choice
    allowed: torch.Tensor  # (rows, steps, vocabulary)
    active: torch.Tensor  # (rows, steps)

    def distributions(self, weights: Weights) -> torch.Tensor:
        """Log-probabilities (rows, steps, vocabulary) of each choice, given those before it."""
        logits = Transformer(weights, self.inputs).logits(self.tokens[:, :-1])
        distributions: torch.Tensor = masked_log_softmax(logits, self.allowed)
        return distributions

    def chosen(self, distributions: torch.Tensor) -> torch.Tensor:
        chosen: torch.Tensor = taken(distributions, self.tokens[:, 1:])
        return chosen


class Learner:
    """A designer whose weights follow gradients."""

    def __init__(self, designer: Designer, rate: float) -> None:
        self._start = designer
        self._syntax = syntax_of(designer.tokens)
        self._spelled: dict[Pipeline, tuple[list[int], np.ndarray]] = {}
        self.descent = Descent(designer.weights, rate)

    def designer(self) -> Designer:
        return replace(self._start, weights=self.descent.weights)

    def examples(self, features: Floats, pipelines: Sequence[Pipeline]) -> Examples:
        for pipeline in set(pipelines) - self._spelled.keys():
            row = self._syntax.vocabulary.spell(pipeline)
            self._spelled[pipeline] = row, self._syntax.masks(row)
        spelled = [self._spelled[pipeline] for pipeline in pipelines]
        steps, blank = max(len(row) for row, _ in spelled), self._start.tokens.index(BLANK)
        tokens = np.full((len(spelled), 1 + steps), blank)
        allowed = np.zeros((len(spelled), steps, len(self._start.tokens)), bool)
        allowed[..., blank] = True
        for number, (row, masks) in enumerate(spelled):
            tokens[number, 1 : 1 + len(row)], allowed[number, : len(row)] = row, masks
        arrays = network_inputs(self._start, features), tokens, allowed, tokens[:, 1:] != blank
        return Examples(*map(torch.from_numpy, arrays))

    def imitate(self, features: Floats, pipelines: Sequence[Pipeline]) -> float:
        """One step towards writing these pipelines for these features. Returns their mean negative log-probability."""
        examples = self.examples(features, pipelines)
        distributions = examples.distributions(self.descent.tensors)
        surprise = policy_loss(examples.chosen(distributions), 1.0, examples.active)
        uniform = (distributions * examples.allowed).sum(-1) / examples.allowed.sum(-1)
        self.descent.minimise(surprise + policy_loss(uniform, SMOOTHING, examples.active))
        return float(surprise.detach())

    def reinforce(
        self, features: Floats, pipelines: Sequence[Pipeline], advantages: Floats, anchor: Designer, pull: float
    ) -> dict[str, float]:
        """Learn from pipelines that the present weights sampled. A nat of divergence from `anchor` costs `pull`."""
        examples = self.examples(features, pipelines)
        gains = torch.tensor(advantages, dtype=torch.float32)[:, None]
        with torch.no_grad():
            anchored = examples.distributions({name: torch.tensor(w) for name, w in anchor.weights.items()})
            sampled = examples.chosen(examples.distributions(self.descent.tensors))
        for _ in range(PASSES):
            distributions = examples.distributions(self.descent.tensors)
            divergence = (distributions.exp() * (distributions - anchored)).sum() / len(gains)
            loss = policy_loss(examples.chosen(distributions), gains, examples.active, sampled)
            self.descent.minimise(loss + pull * divergence)
        return {"divergence": float(divergence.detach()), "entropy": float(-sampled.sum() / len(gains))}
