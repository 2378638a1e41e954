"""The designer's learning rule: imitation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ...operators.pipeline.text import Pipeline
from ..nn.decoding import masked_log_softmax, policy_loss, taken
from ..nn.optimizer import Descent
from ..policy import Designer
from .decoder import syntax_of
from .network import Transformer, Weights
from .values import Singles
from .vocabulary import BLANK

# Imitation leaves this much probability on the other tokens of each choice, so that none is out of reach later.
SMOOTHING = 0.005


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

    def examples(self, inputs: Singles, pipelines: Sequence[Pipeline]) -> Examples:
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
        arrays = inputs, tokens, allowed, tokens[:, 1:] != blank
        return Examples(*map(torch.from_numpy, arrays))

    def imitate(self, inputs: Singles, pipelines: Sequence[Pipeline]) -> float:
        """One step towards writing these pipelines for these inputs. Returns their mean negative log-probability."""
        examples = self.examples(inputs, pipelines)
        distributions = examples.distributions(self.descent.tensors)
        surprise = policy_loss(examples.chosen(distributions), 1.0, examples.active)
        uniform = (distributions * examples.allowed).sum(-1) / examples.allowed.sum(-1)
        self.descent.minimise(surprise + policy_loss(uniform, SMOOTHING, examples.active))
        return float(surprise.detach())
