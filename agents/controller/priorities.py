"""Teaches the controller, from hindsight, which island deserves the next evaluations.

An island with a share p of the budget reaches a target after 1 / p times its own evaluations. So the expected
logarithm of the evaluations, which is what the speed-up measures, is least when each island's share is its chance
of being the one that reaches the next targets. Fitting that chance is a classification, and needs far fewer
episodes than evolving the same weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...operators.engine.weights import HEAD_SIZE, LOG_WEIGHT_RANGE, head_names, initial_weights
from ...operators.pipeline.grammar import MAX_LANES
from ...operators.pipeline.text import Pipeline
from ..nn.storage import Arrays
from .hindsight import Hindsight

STEPS = 1500
BATCH = 1024
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.1
_PRIORITY = ".priority"


@dataclass(frozen=True)
class _Decisions:
    observations: torch.Tensor  # (decision, island, observation and a constant)
    log_claims: torch.Tensor  # (decision, island)
    credit: torch.Tensor  # (decision, island)
    leaders: torch.Tensor  # (decision, island, head): how much each head counts for the island


def _priority_heads(pipeline: Pipeline) -> list[list[str]]:
    names = [[member.name for step in chain for member in step.members] for chain in pipeline.all_islands]
    return [[head for name in island for head in head_names(name) if head.endswith(_PRIORITY)] for island in names]


def _decisions(episodes: Sequence[Hindsight], heads: list[str]) -> _Decisions:
    leaders = np.zeros((len(episodes), MAX_LANES, len(heads)), np.float32)
    for row, episode in enumerate(episodes):
        for island, names in enumerate(_priority_heads(episode.pipeline)):
            np.add.at(leaders[row, island], [heads.index(name) for name in names], 1 / len(names))
    observations, claims, credit = (
        torch.from_numpy(np.concatenate([getattr(episode, name) for episode in episodes]))
        for name in ("observations", "claims", "credit")
    )
    return _Decisions(
        torch.nn.functional.pad(observations, (0, 1), value=1),
        (claims + 1e-30).log(),
        credit,
        torch.from_numpy(np.concatenate([own[episode.lanes] for own, episode in zip(leaders, episodes, strict=True)])),
    )


def fit_priorities(
    controller: Arrays | None, episodes: Sequence[Hindsight], rng: np.random.Generator
) -> tuple[Arrays, float]:
    """The controller with fitted priorities, and the loss that remains, in nats.

    The hidden layer is fitted too, unless other heads already rely on it.
    """
    weights = initial_weights([], int(rng.integers(2**31))) | dict(controller or {})
    if not sum(len(episode.credit) for episode in episodes):
        return weights, 0.0
    heads = sorted({head for episode in episodes for island in _priority_heads(episode.pipeline) for head in island})
    decisions = _decisions(episodes, heads)
    shared = any(values.any() for name, values in weights.items() if "." in name and not name.endswith(_PRIORITY))
    hidden = torch.tensor(weights["hidden"], dtype=torch.float32, requires_grad=not shared)
    start = np.array([weights.get(head, np.zeros(HEAD_SIZE)) for head in heads])
    logit_heads = torch.tensor(LOG_WEIGHT_RANGE * start, dtype=torch.float32, requires_grad=True)
    # Drawing decisions by their credit leaves each batch equally informative.
    odds = decisions.credit.sum(dim=1).double().numpy()
    steps = min(STEPS, 10 + len(odds) // 20)
    optimizer = torch.optim.AdamW([hidden, logit_heads], LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.02, steps)
    losses = []
    for rows in torch.from_numpy(rng.choice(len(odds), (steps, BATCH), p=odds / odds.sum())):
        seen, credit = decisions.observations[rows], decisions.credit[rows]
        inputs = torch.cat([seen, torch.nn.functional.softsign(seen @ hidden.T)], dim=-1)
        logits = (inputs * (decisions.leaders[rows] @ logit_heads)).sum(dim=-1)
        log_shares = (decisions.log_claims[rows] + logits.clamp(-LOG_WEIGHT_RANGE, LOG_WEIGHT_RANGE)).log_softmax(dim=1)
        loss = -(credit / credit.sum(dim=1, keepdim=True) * log_shares).sum(dim=1).mean()
        optimizer.zero_grad()
        # Shares only see differences, so keep the logits in the middle of their range.
        (loss + 1e-3 * logits.square().mean()).backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    fitted = dict(zip(heads, logit_heads.detach().double().numpy() / LOG_WEIGHT_RANGE, strict=True))
    if not shared:
        fitted["hidden"] = hidden.detach().double().numpy()
    return weights | fitted, float(np.mean(losses[-50:]))
