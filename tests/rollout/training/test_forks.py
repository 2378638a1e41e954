from dataclasses import replace

import numpy as np
import pytest
from optloom import Problem
from optloom.agents.designer.search_features import SEARCH_FEATURES
from optloom.agents.designer.values import predict
from optloom.agents.policy import Policy, extended, input_names, load_policy, untrained_designer
from optloom.operators import Pipeline, run_episode
from optloom.problems.measures import TARGET_ERRORS
from optloom.rollout.cluster import workers_pool
from optloom.rollout.training import forks
from optloom.rollout.training.fitness import Case, fitness
from optloom.rollout.training.imitation import Experience, fitted_values, imitate, imitated_odds

NAMES = [*input_names(), *SEARCH_FEATURES]
BOWL = Case(Problem(lambda x: np.abs(x - 1).sum(axis=1), [(-4, 5)] * 4, vectorized=True), 500, 3, TARGET_ERRORS)
REPERTOIRE = [Pipeline.parse(text) for text in ("bfgs", "cma", "start > coordinates")]


def experience(states, lead_of):
    """Two pipelines that suit opposite states, and one that is worse on average but often the luckiest."""
    rng = np.random.default_rng(0)
    features = np.zeros((states, len(NAMES) + 1), np.float32)
    features[:, :60] = rng.uniform(-1, 1, (states, 60))
    lead = 0.3 * features[:, NAMES.index(lead_of)]
    truth = np.column_stack([lead, -lead, np.full(states, -0.2)])
    returns = (truth + rng.normal(0, [0.3, 0.3, 1], truth.shape) + rng.normal(0, 5, (states, 1))).astype(np.float32)
    returns[np.arange(states), rng.integers(3, size=states)] *= np.where(rng.random(states) < 0.3, np.nan, 1)
    returns[states // 2 :] = np.nan
    return Experience(features, returns, np.full(states, -1), np.arange(states) // 3), truth


def values_of(states, blind=False):
    with workers_pool(0) as pool:
        return fitted_values(states, REPERTOIRE, pool, blind, False, np.random.default_rng(0))[0]


def test_values_find_who_suits_what_and_are_not_fooled_by_an_erratic_pipeline():
    states, truth = experience(1400, "search.stagnation")
    assert (np.nan_to_num(states.returns[:700], nan=-99).argmax(axis=1) == 2).mean() > 0.2
    picks = np.mean([predict(weights, states.features) for weights in values_of(states)], axis=0).argmax(axis=1)
    assert (picks == truth.argmax(axis=1))[700:].mean() > 0.8


def test_a_blind_training_ignores_the_landscape_and_a_seeing_one_follows_it():
    states, _ = experience(600, "separability")
    start = extended(untrained_designer()).without(*NAMES)
    for blind in (True, False):
        rng = np.random.default_rng(0)
        odds = imitated_odds(states, REPERTOIRE, values_of(states, blind), blind, 0.0, rng)
        designer = imitate(start, *odds, REPERTOIRE, 2, 1e-2, rng, lambda *_: None)
        assert designer.reads("log_dim") and designer.looks_again and designer.reads("separability") != blind


def test_a_fork_is_the_episode_with_one_other_design(monkeypatch):
    monkeypatch.setattr(forks, "CHEAP_WORK", np.inf)
    monkeypatch.setattr(forks, "DETOUR_SHARE", 0)
    policy = load_policy()
    policy = replace(policy, designer=policy.designer.without(*SEARCH_FEATURES), controller=None)
    features, returns, _ = forks.fork_episode(BOWL, forks.Forking(policy, REPERTOIRE, [], ()))
    assert features.shape == (len(returns), len(NAMES) + 1) and len(returns) > 1 and np.isfinite(returns).all()
    assert not features[0, len(input_names()) :].any() and features[1:, NAMES.index("search.age")].all()
    for pipeline, found in zip(REPERTOIRE, returns[0], strict=True):
        trace = run_episode(BOWL.problem, pipeline, BOWL.budget, BOWL.seed).trace
        assert found == pytest.approx(fitness(BOWL, pipeline, trace), abs=1e-5)


def test_a_fork_stops_at_its_horizon():
    calls = []
    problem = Problem(lambda x: calls.append(len(x)) or 1 + np.abs(x).sum(axis=1), [(-4, 5)] * 4, vectorized=True)
    forking = forks.Forking(Policy(untrained_designer()), REPERTOIRE, [], ())
    forks._run(Case(problem, 100_000, 0, TARGET_ERRORS), forking, REPERTOIRE[:2], None, 600)
    assert 600 <= sum(calls) < 700
