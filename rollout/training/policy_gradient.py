"""Policy gradient for the designer, against the mean of its other samples on the same case."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ...agents.designer.gradients import Learner
from ...agents.designing import write_pipelines
from ...agents.nn.decoding import group_advantages, sampler
from ...agents.policy import Policy
from .fitness import Case, Scorer, Trial

SAMPLES = 4
RATE = 4e-4
# Nats of speed-up that a nat of divergence from the starting designer must earn. Episodes are few and noisy.
PULL = 0.02
LARGEST_ADVANTAGE = 2.0


def reinforce(
    policy: Policy,
    batches: Iterable[tuple[int, Sequence[Case]]],
    scorer: Scorer,
    rng: np.random.Generator,
    report: Callable[[int, dict[str, float]], None],
) -> Policy:
    """One update for each numbered batch of cases. Episodes run under the policy's controller."""
    learner = Learner(policy.designer, RATE)
    for update, cases in batches:
        features = scorer.features(cases).repeat(SAMPLES, axis=0)
        pipelines = write_pipelines(learner.designer(), features, sampler(rng))
        trials = [Trial(cases[row // SAMPLES], pipeline, policy.controller) for row, pipeline in enumerate(pipelines)]
        scores = scorer.fitness(trials).reshape(len(cases), SAMPLES)
        advantages = group_advantages(scores).clip(-LARGEST_ADVANTAGE, LARGEST_ADVANTAGE).ravel()
        figures = learner.reinforce(features, pipelines, advantages, policy.designer, PULL)
        report(update, figures | {"fitness": float(scores.mean()), "advantage_spread": float(advantages.std())})
    return replace(policy, designer=learner.designer())
