"""Forks an episode at its checkpoints: each fork takes another pipeline there, and is then left to the designer.

A fork repeats the episode from its seed, and an island draws the same numbers in every fork that opens it. So the
returns of one state differ by the choice, and little by luck.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...agents.designer.search_features import SEARCH_FEATURES, search_features
from ...agents.designer.values import Singles, predict
from ...agents.designing import Designing, bounded_features, sample_features
from ...agents.nn.storage import Arrays
from ...agents.policy import Policy
from ...operators.engine.problem_episode import problem_episode
from ...operators.engine.sample import Sample
from ...operators.engine.stages import CHECKPOINTS, Redesign, checkpoints
from ...operators.engine.survey import Survey
from ...operators.pipeline.text import Pipeline
from ...operators.plugins.features import Feature
from ...problems.arrays import Floats
from .fitness import Case, fitness, naming_failures, work
from .offers import offered

# In each forked state: the designer's pipeline, the present one, others drawn by their values, and some drawn
# uniformly, since one that suits few states has a low value until it has been tried in them.
CHOICES, UNIFORM_CHOICES = 6, 1
# A state is forked for sure if its forks take this much `work`, and else with the root of that over theirs: the
# allocation that gives the least variance for the time (Neyman 1934).
CHEAP_WORK = 4e4
# The chance that the episode itself takes another pipeline than the designer's, and that it then stays with that one:
# the worth of a slow search shows only in states where it has run for long.
DETOUR_SHARE, DETOUR_KEPT = 0.14, 0.6
SPREAD = 0.12  # In nats of speed-up: the noise on the values by which choices are drawn.
# A fork ends at this multiple of its state's evaluations. What pays only later can be chosen later at little loss.
HORIZON = 15


@dataclass(frozen=True)
class Forking:
    """What the forks of one iteration share. Without `values`, their pipelines are drawn uniformly."""

    policy: Policy
    repertoire: Sequence[Pipeline]
    values: Sequence[Arrays]
    added: Sequence[Feature]


class States(NamedTuple):
    """Those of one episode, from its first design on."""

    features: Singles  # the bounded ones of the sample, then those of the search, then whether the designer looks again
    returns: Singles  # (state, pipeline of the repertoire); NaN where there was no fork
    designed: list[int]  # the designer's own choice; -1 if that is not in the repertoire


class _HorizonReached(Exception):
    pass


def _run(case: Case, forking: Forking, designs: Sequence[Pipeline], again: Redesign | None, end: int) -> float:
    """The fitness within `end` evaluations of an episode that takes the `designs` in turn, and then asks `again`."""
    coming = list(designs[:0:-1])

    def redesign(survey: Survey) -> Pipeline:
        if survey.evaluations >= end:
            raise _HorizonReached
        return coming.pop() if coming else again(survey) if again else designs[-1]

    problem = case.fresh_problem()
    episode = problem_episode(
        problem, designs[0], case.budget, case.seed, controller=forking.policy.controller, redesign=redesign
    )
    with naming_failures(case, designs[-1]), suppress(_HorizonReached):
        episode.advance(problem)
    return fitness(case, designs[-1], episode.outcome().trace, end)


def _horizons(case: Case) -> list[int]:
    """Where the forks of each state end."""
    dim = case.problem.space.free_dim
    ends = [HORIZON * after * dim for after in (CHECKPOINTS[0], *checkpoints(dim, case.budget))]
    return [end if 0 < 2 * end < case.budget else case.budget for end in ends]


def fork_episode(case: Case, forking: Forking) -> States:
    designer, repertoire, rng = forking.policy.designer, forking.repertoire, np.random.default_rng([case.seed, 1])
    designing, places = Designing(designer, case.budget, forking.added), {own: i for i, own in enumerate(repertoire)}
    rows, offers = list[Floats](), list[int]()
    ends = _horizons(case)
    forked = [state for state, end in enumerate(ends) if rng.random() ** 2 * work(case.problem.dim, end) < CHEAP_WORK]
    designed, choices, taken = list[int](), list[list[int]](), list[Pipeline]()

    def visit(features: Floats, own: Pipeline) -> Pipeline:
        rows.append(features)
        values = np.mean([predict(weights, features) for weights in forking.values], axis=0) if forking.values else 0.0
        offers[:] = offers or np.flatnonzero(offered(repertoire, features[None])[0]).tolist()
        keys = values + SPREAD * rng.gumbel(size=len(repertoire))
        drawn, uniform = sorted(offers, key=lambda choice: -keys[choice]), rng.choice(offers, UNIFORM_CHOICES).tolist()
        designed.append(places.get(own, -1))
        present = [places.get(pipeline, drawn[0]) for pipeline in (own, *taken[-1:])]
        choices.append(list(dict.fromkeys([*present, *uniform, *drawn]))[:CHOICES])
        if designed[-2:-1] and places.get(taken[-1], -1) != designed[-2] and rng.random() < DETOUR_KEPT:
            own = taken[-1]
        elif rng.random() < DETOUR_SHARE:
            own = repertoire[rng.choice(choices[-1])]
        taken.append(own)
        if len(rows) > max(forked, default=0):
            raise _HorizonReached
        return taken[-1]

    def first(sample: Sample) -> Pipeline:
        [seen] = bounded_features(designer, [sample_features(sample, case.budget, forking.added)], forking.added)
        features = np.concatenate([seen, np.zeros(len(SEARCH_FEATURES)), [designer.looks_again]])
        return visit(features, designing.first(sample))

    def again(survey: Survey) -> Pipeline:
        features = rows[0].copy()
        features[-1 - len(SEARCH_FEATURES) : -1] = search_features(survey)
        return visit(features, designing.again(survey) if designer.looks_again else taken[-1])

    problem = case.fresh_problem()
    with naming_failures(case, "the policy"), suppress(_HorizonReached):
        problem_episode(
            problem, first, case.budget, case.seed, controller=forking.policy.controller, redesign=again
        ).advance(problem)
    returns = np.full((len(rows), len(repertoire)), np.nan, np.float32)
    for state in set(forked).intersection(range(len(rows))):
        for choice in choices[state]:
            later = Designing(designer, case.budget, forking.added, designing.designs[:1]).redesign
            designs = [*taken[:state], repertoire[choice]]
            returns[state, choice] = _run(case, forking, designs, later, ends[state])
    width = len(rows[0]) if rows else 0
    return States(np.array(rows, np.float32).reshape(len(rows), width), returns, designed)
