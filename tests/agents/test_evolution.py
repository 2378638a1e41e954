import pickle

import numpy as np
import pytest
from optloom.agents.gym.evolution import Antithetic, Truncation, flatten, rank, unflatten


def antithetic(size=10, population=20, sigmas=0.1, learning_rate=0.5, decay=0.0):
    return Antithetic(np.zeros(size), np.ones(size) * sigmas, population, learning_rate, 0.5, decay)


def advance(strategy, fitness_of, generation, used=None):
    offspring = strategy.ask(np.random.default_rng(generation))
    weights = np.stack([offspring.weights(slot) for slot in range(len(offspring.seeds))])
    strategy.tell(offspring, np.reshape(fitness_of(weights), (len(weights), -1)), used)
    return offspring, weights


def closeness(weights):
    return -((weights - 1) ** 2).sum(axis=-1)


def test_named_arrays_survive_flattening():
    named = {"b": np.arange(6.0).reshape(2, 3), "a": np.ones(1)}
    back = unflatten(flatten(named), {name: array.shape for name, array in named.items()})
    np.testing.assert_equal(back, named)


@pytest.mark.parametrize("strategy", [antithetic(), Truncation(np.zeros(10), np.full(10, 0.1), 21, 5, 1)])
def test_both_strategies_climb_a_bowl(strategy):
    for generation in range(120):
        advance(strategy, closeness, generation)
    assert closeness(strategy.state["champion"]) > -0.1


def test_offspring_travel_as_seeds():
    offspring = antithetic(size=1000, population=500).ask(np.random.default_rng(0))
    assert len(pickle.dumps(offspring)) < 5 * 1000 * 8
    np.testing.assert_array_equal(offspring.weights(6), -offspring.weights(7))
    assert offspring.weights(6).std() == pytest.approx(0.1, rel=0.1)


def test_the_elite_stays_unchanged_and_only_the_best_breed():
    strategy = Truncation(np.zeros(4), np.full(4, 0.01), 9, 3, 1)
    _, before = advance(strategy, closeness, 0)
    best = np.argsort(-closeness(before))[:3]
    offspring = strategy.ask(np.random.default_rng(1))
    assert sum(np.array_equal(offspring.weights(slot), before[best[0]]) for slot in range(9)) == 1
    assert sorted(strategy.parent_slots(offspring)) == sorted(best.repeat(3))
    np.testing.assert_array_equal(offspring.parents[offspring.parent_of], before[strategy.parent_slots(offspring)])


def test_nan_ranks_worst():
    assert rank(np.array([[np.nan], [-np.inf], [2.0], [2.0], [1.0]])).tolist() == [2, 3, 4, 1, 0]


def test_the_centre_flees_nan_and_rests_on_a_plateau():
    strategy = antithetic()
    advance(strategy, lambda weights: np.ones(len(weights)), 0)
    assert not strategy.state["centre"].any()
    advance(strategy, lambda weights: np.where(weights[:, 0] > 0, np.nan, 1.0), 1)
    assert np.isfinite(strategy.state["centre"]).all()
    assert strategy.state["centre"][0] < 0


def test_the_gradient_agrees_with_the_true_one():
    slope = np.linspace(-1, 1, 10)
    strategy = antithetic(population=2000)
    advance(strategy, lambda weights: weights @ slope, 0)
    assert np.corrcoef(strategy.state["centre"], slope)[0, 1] > 0.98


def test_what_a_pair_shares_cancels():
    plain, offset = antithetic(), antithetic()
    advance(plain, closeness, 0)
    advance(offset, lambda weights: closeness(weights) + 1000 * np.arange(10).repeat(2), 0)
    np.testing.assert_allclose(offset.state["centre"], plain.state["centre"], atol=1e-9)


def test_only_weights_in_use_are_credited_and_larger_sigmas_step_further():
    used = np.broadcast_to(np.arange(10) < 6, (20, 1, 10))
    even, uneven = antithetic(), antithetic(sigmas=np.where(np.arange(10) < 3, 0.4, 0.1))
    for strategy in (even, uneven):
        advance(strategy, lambda weights: np.arange(20.0) ** 2, 0, used)
    assert even.state["centre"][:6].all() and not even.state["centre"][6:].any()
    np.testing.assert_allclose(uneven.state["centre"][:6] / even.state["centre"][:6], [4, 4, 4, 1, 1, 1])


def test_under_noise_the_average_beats_the_centre_and_decay_bounds_the_drift():
    noise = np.random.default_rng(0)
    noisy, drifting, anchored = antithetic(), antithetic(), antithetic(decay=0.1)
    for generation in range(300):
        advance(noisy, lambda weights: closeness(weights) + noise.normal(size=20), generation)
        for strategy in (drifting, anchored):
            advance(strategy, lambda weights: noise.normal(size=20), generation)
    assert closeness(noisy.state["champion"]) > closeness(noisy.state["centre"]) / 2
    assert anchored.state["centre"].std() < drifting.state["centre"].std() / 3
