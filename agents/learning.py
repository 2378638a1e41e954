"""The designer's learning rules: imitation, and policy gradient held near an anchor."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..operators.pipeline import Pipeline
from ..problems.arrays import Floats
from .construction import masked_log_softmax, policy_loss, taken
from .designing import network_inputs
from .network import Transformer, Weights
from .policy import Designer
from .vocabulary import BLANK
from .writing import syntax_of

MAX_GRADIENT_NORM = 1.0
# Imitation leaves this much probability on the other tokens of each choice: the variations that sampling explores.
SMOOTHING = 0.02
PASSES = 3  # over each batch of episodes, which cost far more than gradients


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """The order of a sum, and so the weights, would otherwise depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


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
    """A designer's weights as torch tensors, with their optimizer."""

    def __init__(self, designer: Designer, rate: float) -> None:
        self._start = designer
        self._syntax = syntax_of(designer.tokens)
        self._spelled: dict[Pipeline, tuple[list[int], np.ndarray]] = {}
        self.weights = {
            name: torch.tensor(designer.weights[name], requires_grad=True) for name in sorted(designer.weights)
        }
        self.optimizer = torch.optim.Adam(self.weights.values(), lr=rate, betas=(0.9, 0.98))

    def designer(self) -> Designer:
        return replace(self._start, weights={name: w.detach().numpy().copy() for name, w in self.weights.items()})

    def set_rate(self, rate: float) -> None:
        self.optimizer.param_groups[0]["lr"] = rate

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
        distributions = examples.distributions(self.weights)
        surprise = policy_loss(examples.chosen(distributions), 1.0, examples.active)
        uniform = (distributions * examples.allowed).sum(-1) / examples.allowed.sum(-1)
        self._descend(surprise + policy_loss(uniform, SMOOTHING, examples.active))
        return float(surprise.detach())

    def reinforce(
        self, features: Floats, pipelines: Sequence[Pipeline], advantages: Floats, anchor: Designer, pull: float
    ) -> dict[str, float]:
        """Learn from pipelines that the present weights sampled. A nat of divergence from `anchor` costs `pull`."""
        examples = self.examples(features, pipelines)
        gains = torch.tensor(advantages, dtype=torch.float32)[:, None]
        with torch.no_grad():
            anchored = examples.distributions({name: torch.tensor(w) for name, w in anchor.weights.items()})
            sampled = examples.chosen(examples.distributions(self.weights))
        for _ in range(PASSES):
            distributions = examples.distributions(self.weights)
            divergence = (distributions.exp() * (distributions - anchored)).sum() / len(gains)
            loss = policy_loss(examples.chosen(distributions), gains, examples.active, sampled)
            self._descend(loss + pull * divergence)
        return {"divergence": float(divergence.detach()), "entropy": float(-sampled.sum() / len(gains))}

    def _descend(self, loss: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.weights.values(), MAX_GRADIENT_NORM)
        self.optimizer.step()
