import numpy as np
import pytest
from optloom import Pipeline, Problem, minimize
from optloom.operators import run_episode, take_sample

BOX = [(-5, 5)] * 4
NOISES = {
    "added": lambda rng, cost: cost + rng.normal(),
    "clipped": lambda rng, cost: max(cost + rng.normal(), 0),
    "counts": lambda rng, cost: rng.poisson(cost + 1),
    "slight": lambda rng, cost: cost + 1e-4 * rng.normal(),
}


def bowl(x):
    return np.sum((x - 1) ** 2, axis=-1)


def noisy_bowl(noise, seed=0):
    rng, calls = np.random.default_rng(seed), []
    return (lambda x: calls.append(x) or NOISES[noise](rng, bowl(x))), calls


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("noisy", [None, True])
@pytest.mark.parametrize("pipeline", ["portfolio", "cma"])
def test_luck_does_not_end_an_episode(noise, noisy, pipeline):
    for budget in (2, 30, 800):
        fun, calls = noisy_bowl(noise, seed=budget // 10)  # Counts can repeat by chance, and then pass as exact.
        outcome = run_episode(Problem(fun, BOX, optimum=0, noisy=noisy), Pipeline.parse(pipeline), budget, 0)
        assert outcome.noisy and outcome.evaluations == len(calls) == budget


@pytest.mark.parametrize(("noisy", "repeats"), [(None, 1), (False, 0)])
@pytest.mark.parametrize("budget", [12, 2000])
def test_an_exact_objective_pays_one_evaluation_unless_it_says_so(noisy, repeats, budget):
    calls = []
    problem = Problem(lambda x: calls.append(tuple(x)) or np.pi + bowl(x), BOX, optimum=np.pi, noisy=noisy)
    outcome = run_episode(problem, Pipeline.parse("cma"), budget, 0)
    assert not outcome.noisy and outcome.evaluations == len(calls) == len(set(calls)) + repeats
    assert outcome.cost - np.pi <= 1e-8 if budget == 2000 else len(calls) == budget


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("vectorized", [False, True])
def test_a_noise_free_cost_scores_the_search_and_does_not_guide_it(sampled, vectorized):
    def episode(**options):
        rng, points = np.random.default_rng(0), []

        def fun(x):
            points.extend(np.atleast_2d(x))
            return bowl(x) + rng.normal(size=x.shape[:-1])

        problem = Problem(fun, BOX, optimum=0, vectorized=vectorized, **options)
        sample = take_sample(problem, 500, 0) if sampled else None
        return run_episode(problem, Pipeline.parse("cma"), 500, 0, sample=sample), np.array(points)

    outcome, points = episode(noise_free=bowl)
    assert (points == episode(noisy=True)[1]).all()
    assert not outcome.noisy and outcome.evaluations == 500 and outcome.start_cost == bowl(points[:12]).min()
    assert outcome.cost == bowl(outcome.x) == bowl(points).min()
    assert outcome.trace.costs.tolist() == sorted(set(np.minimum.accumulate(bowl(points))), reverse=True)


def test_a_noise_free_cost_ends_the_episode_at_the_optimum():
    rng = np.random.default_rng(0)
    problem = Problem(lambda x: bowl(x) * np.exp(0.1 * rng.normal()), BOX, optimum=0, noise_free=bowl)
    outcome = run_episode(problem, Pipeline.parse("cma"), 8000, 0)
    assert bowl(outcome.x) <= 1e-8 and outcome.evaluations < 2000


@pytest.mark.parametrize("noisy", [None, True])
def test_minimize_stops_at_a_target_only_if_it_is_really_met(noisy):
    for seed in range(5):
        missed = minimize(noisy_bowl("added", seed)[0], BOX, target=-0.5, budget=600, seed=seed, noisy=noisy)
        assert missed.curve[-1, 1] < -0.5 and missed.nfev == 600 and not missed.success and "noisy" in missed.message
        met = minimize(noisy_bowl("slight", seed)[0], BOX, target=0.1, budget=600, seed=seed, noisy=noisy)
        assert met.success and met.nfev < 600 and bowl(met.x) < 0.1
