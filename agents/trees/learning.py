"""The builder's learning rule: clipped policy gradient on nodes' advantages, and regression for the critic."""

from collections.abc import Sequence

import numpy as np
import torch

from ..construction import masked_log_softmax, policy_loss, taken
from ..learning import one_torch_thread
from ..storage import Arrays
from .network import log_measures, logits
from .sampling import Lessons

BATCH = 256
PASSES = 2
ENTROPY_WEIGHT = 0.03
MAX_ADVANTAGE = 4.0  # in standard deviations
CRITIC_SHARE = 0.5  # of the learning rate
BETAS = 0.9, 0.98


class Learner:
    """The weights as torch tensors, with their optimizer."""

    def __init__(self, weights: Arrays, rate: float) -> None:
        self._tensors = {name: torch.tensor(weights[name], requires_grad=True) for name in sorted(weights)}
        critic = [tensor for name, tensor in self._tensors.items() if name.startswith("critic")]
        actor = [tensor for name, tensor in self._tensors.items() if not name.startswith("critic")]
        groups = [{"params": actor}, {"params": critic, "lr": CRITIC_SHARE * rate}]
        self._optimizer = torch.optim.Adam(groups, lr=rate, betas=BETAS, fused=True)

    def weights(self) -> Arrays:
        return {name: tensor.detach().numpy().copy() for name, tensor in self._tensors.items()}

    def learn(self, parts: Sequence[Lessons], rng: np.random.Generator) -> dict[str, float]:
        """From what the present weights sampled. Returns the last step's entropy and error of the critic."""
        lessons = Lessons(*map(np.concatenate, zip(*parts, strict=True)))
        advantages = (lessons.advantages - lessons.advantages.mean()) / (lessons.advantages.std() + 1e-6)
        lessons = lessons._replace(advantages=advantages.clip(-MAX_ADVANTAGE, MAX_ADVANTAGE))
        count = len(advantages)
        with one_torch_thread():
            for _ in range(PASSES):
                for rows in np.array_split(rng.permutation(count), -(-count // BATCH)):
                    figures = self._step(*(torch.from_numpy(column[rows]) for column in lessons))
        return figures

    def _step(self, *columns: torch.Tensor) -> dict[str, float]:
        features, context, allowed, actions, sampled, temperatures, summaries, targets, advantages = columns
        scores = logits(self._tensors, features, context, allowed) / temperatures[:, None]
        distributions = masked_log_softmax(scores, allowed)
        entropy = -(distributions.exp() * distributions).sum(-1).mean()
        error = torch.nn.functional.smooth_l1_loss(log_measures(self._tensors, summaries), targets, beta=0.2)
        loss = policy_loss(taken(distributions, actions), advantages, 1.0, sampled)
        self._optimizer.zero_grad()
        (loss - ENTROPY_WEIGHT * entropy + error).backward()
        self._optimizer.step()
        return {"entropy": float(entropy.detach()), "critic_error": float(error.detach())}

    def state(self) -> Arrays:
        return {
            f"{name}/{key}": value.numpy().copy()
            for name, tensor in self._tensors.items()
            for key, value in self._optimizer.state[tensor].items()
        }

    def restore(self, state: Arrays) -> None:
        for path, value in state.items():
            name, _, key = path.partition("/")
            self._optimizer.state[self._tensors[name]][key] = torch.tensor(value)
