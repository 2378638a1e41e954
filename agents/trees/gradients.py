"""The builder's learning rule: clipped policy gradient on nodes' advantages, and regression for the critic."""

from collections.abc import Sequence

import numpy as np
import torch

from ..nn.decoding import masked_log_softmax, policy_loss, taken
from ..nn.optimizer import Descent, one_torch_thread
from .network import log_measures, logits
from .sampler import Experience

BATCH = 256
PASSES = 2
ENTROPY_WEIGHT = 0.03
MEDIANS_PER_UNIT = 2.0
MAX_ADVANTAGE = 4.0


def learn(descent: Descent, parts: Sequence[Experience], rng: np.random.Generator) -> dict[str, float]:
    """From what the present weights sampled. Returns the last step's entropy and error of the critic."""
    experience = Experience(*map(np.concatenate, zip(*parts, strict=True)))
    # By medians, or the charge for one unfinished subtree would drown all else.
    advantages = experience.advantages - np.median(experience.advantages)
    advantages = (advantages / (MEDIANS_PER_UNIT * np.median(abs(advantages)) + 1e-3)).clip(
        -MAX_ADVANTAGE, MAX_ADVANTAGE
    )
    experience = experience._replace(advantages=advantages - advantages.mean())
    count = len(advantages)
    with one_torch_thread():
        for _ in range(PASSES):
            for rows in np.array_split(rng.permutation(count), -(-count // BATCH)):
                figures = _step(descent, *(torch.from_numpy(column[rows]) for column in experience))
    return figures


def _step(descent: Descent, *columns: torch.Tensor) -> dict[str, float]:
    features, context, allowed, actions, sampled, temperatures, summaries, targets, advantages = columns
    scores = logits(descent.tensors, features, context, allowed) / temperatures[:, None]
    distributions = masked_log_softmax(scores, allowed)
    entropy = -(distributions.exp() * distributions).sum(-1).mean()
    error = torch.nn.functional.smooth_l1_loss(log_measures(descent.tensors, summaries), targets, beta=0.2)
    loss = policy_loss(taken(distributions, actions), advantages, 1.0, sampled)
    descent.minimise(loss - ENTROPY_WEIGHT * entropy + error)
    return {"entropy": float(entropy.detach()), "critic_error": float(error.detach())}
