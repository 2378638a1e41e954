"""Runs an episode and notes, for its decisions, which island went on to reach the targets."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...operators.engine.episode import Episode
from ...operators.engine.noise import NoiseCheck
from ...operators.engine.problem_episode import problem_episode
from ...operators.engine.weights import Weights
from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Floats
from ...problems.problem import Problem

SURVEY_SPACING = 1.1  # Decisions are noted at evaluation counts that grow by this factor.
# A target that is reached in the last half of the budget stands for those that a little more would have reached.
LATE_TARGET_WEIGHT = 2.5


@dataclass(frozen=True)
class Hindsight:
    """Arrays over (decision, island). Only decisions with a choice and a consequence are kept."""

    pipeline: Pipeline
    lanes: NDArray[np.int8]
    """The open islands, by their place among the pipeline's `all_islands`; -1 for none."""
    observations: NDArray[np.float32]
    claims: NDArray[np.float32]
    credit: NDArray[np.float32]
    """Over the targets that the island reached later: the share of their evaluations that this decision spent."""


def look_back(
    problem: Problem, pipeline: Pipeline, budget: int, seed: int, controller: Weights, targets: Floats, floor: int
) -> Hindsight:
    """Targets that are reached within `floor` evaluations earn no credit."""
    if problem.noise_free:
        episode = problem_episode(problem, pipeline, budget, seed, controller=controller)
    else:  # Not through a compiled objective, which would hide who asks.
        target = NoiseCheck(targets.min(), noisy=False)
        episode = Episode(
            problem.space, budget, seed, pipeline, controller=controller, target=target, noisy=problem.noisy
        )
    ends, askers, times, surveys = [], [], [], []
    mark = 0.0
    while not episode.done:
        askers.append(episode.asking_island)
        if episode.evaluations >= mark:
            times.append(episode.evaluations)
            surveys.append(episode.survey())
            mark = episode.evaluations * SURVEY_SPACING + 1
        episode.tell(*problem.measure(episode.ask()))
        ends.append(episode.evaluations)
    hits = episode.outcome().trace.hits(0.0, targets)
    hits = hits[(hits > floor) & (hits <= budget)]
    lanes, observations, claims = map(np.array, zip(*surveys, strict=True))
    reached_by = np.array(askers)[np.searchsorted(ends, hits)][:, None] == lanes[:, None]
    begins, finishes = np.array(times)[:, None], np.array([*times[1:], budget])[:, None]
    spent = (np.minimum(finishes, hits) - begins).clip(0) / hits * np.where(hits > budget / 2, LATE_TARGET_WEIGHT, 1)
    credit = np.einsum("dt,dti->di", spent, reached_by) * (claims > 0)
    kept = (credit.sum(axis=1) > 0) & ((claims > 0).sum(axis=1) > 1)
    return Hindsight(
        pipeline, lanes[kept].astype(np.int8), *(own[kept].astype(np.float32) for own in (observations, claims, credit))
    )
