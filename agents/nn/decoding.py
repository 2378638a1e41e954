"""Construction under masks: the protocol, the decoding loop and the loss.

A batch of rows (P instances x S samples; row `b` belongs to instance `b // S`) takes discrete steps until all rows
have finished. Everything here works alike on NumPy arrays and on torch tensors of any device, so that a policy can
act without importing torch, and be trained by the same code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from ...problems.errors import InputError

Array = Any  # a NumPy array or a torch tensor
Scores = Callable[[Array | None], Array]  # the previous actions (None at first) -> logits (rows, actions)
Choice = Callable[[Array], Array]  # log-probabilities (rows, actions) -> actions (rows,)

# Finite, so that a forbidden action adds 0 rather than NaN to an entropy or a gradient.
FORBIDDEN_LOGIT = -1e9
_RESOLUTION = 2**22  # of a probability; sums of these are exact in float32


class Construction(Protocol):
    def allowed(self) -> Array:
        """Booleans (rows, actions). A finished row allows exactly one action, which changes nothing."""

    def step(self, actions: Array) -> None:
        """Apply one allowed action to each row."""

    def finished(self) -> Array:
        """Booleans (rows,). A row that meets a dead end finishes too; its kind reports it as infeasible."""


@dataclass(frozen=True)
class Decoding:
    """Each is (rows, steps). Where a row had finished, `active` is false and the log-probability is 0."""

    actions: Array
    log_probabilities: Array
    active: Array


def library_of(array: Array) -> ModuleType:
    if isinstance(array, np.ndarray):
        return np
    import torch

    return torch


def check_device(device: str) -> None:
    if device == "cpu":
        return
    import torch

    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {device!r}: {str(error).splitlines()[0]:.120}") from error


def masked_log_softmax(logits: Array, allowed: Array) -> Array:
    xp = library_of(logits)
    masked = xp.where(allowed, logits, FORBIDDEN_LOGIT)
    if xp is not np:
        return masked.log_softmax(-1)
    shifted = masked - xp.amax(masked, axis=-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))


def taken(values: Array, actions: Array) -> Array:
    """The entry of `values` (..., actions) for each action (...)."""
    if isinstance(values, np.ndarray):
        return np.take_along_axis(values, actions[..., None], -1)[..., 0]
    return values.gather(-1, actions[..., None])[..., 0]


def greedy(log_probabilities: Array) -> Array:
    return log_probabilities.argmax(-1)


def sampler(rng: np.random.Generator) -> Choice:
    """Draws by inverting the distribution function. `rng` supplies the draws, so a seed works on every device."""

    def choose(log_probabilities: Array) -> Array:
        xp = library_of(log_probabilities)
        # Whole numbers add up exactly in any order, so an action of probability 0 can never be drawn.
        bounds = xp.floor(xp.exp(log_probabilities.clip(min=-30)) * _RESOLUTION).cumsum(-1)
        shares = rng.integers(_RESOLUTION, size=(len(bounds), 1)).astype(np.float32) / _RESOLUTION
        return (bounds <= xp.asarray(shares, device=bounds.device) * bounds[:, -1:]).sum(-1)

    return choose


def decode(construction: Construction, scores: Scores, choose: Choice = greedy) -> Decoding:
    """Step until every row has finished. With torch, gradients flow through the log-probabilities."""
    actions: Array = None
    steps: list[tuple[Array, Array, Array]] = []
    while not (finished := construction.finished()).all():
        allowed = construction.allowed()
        log_probabilities = masked_log_softmax(scores(actions), allowed)
        actions = choose(log_probabilities if isinstance(allowed, np.ndarray) else log_probabilities.detach())
        if not taken(allowed, actions).all():
            raise ValueError(f"a masked action was chosen at step {len(steps)}")
        construction.step(actions)
        steps.append((actions, taken(log_probabilities, actions), ~finished))
    if not steps:
        raise ValueError("there is nothing to decode: every row had finished")
    return Decoding(*(library_of(actions).stack(column, 1) for column in zip(*steps, strict=True)))


def group_advantages(rewards: Array) -> Array:
    """Each reward (instances, samples) less the mean of the instance's other samples."""
    samples = rewards.shape[1]
    return (rewards - rewards.mean(axis=1, keepdims=True)) * (samples / (samples - 1))


def policy_loss(
    log_probabilities: Array, advantages: Array, active: Array, sampled: Array | None = None, clip: float = 0.2
) -> Array:
    """REINFORCE over steps (rows, steps). `advantages` is the same shape, or (rows, 1); ones make it imitation.

    To use a batch more than once, pass the log-probabilities it was `sampled` with. The loss is then the clipped
    surrogate of PPO (Schulman et al. 2017, eq. 7), whose first gradient is the same.
    """
    xp = library_of(log_probabilities)
    if sampled is None:
        gains = log_probabilities * advantages
    else:
        ratios = xp.exp(log_probabilities - sampled)
        gains = xp.minimum(ratios * advantages, xp.clip(ratios, 1 - clip, 1 + clip) * advantages)
    return -(gains * active).sum() / len(gains)
