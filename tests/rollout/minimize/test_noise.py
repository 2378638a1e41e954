import itertools
import time

import numpy as np
import pytest
from optloom import least_squares, minimize

BOX = [(-5, 5)] * 4


def bowl(x):
    return float(np.sum((x - 2) ** 2))


@pytest.mark.parametrize("noisy", [None, True])
@pytest.mark.parametrize("budget", [50, 300])
def test_the_estimate_is_the_mean_of_fresh_evaluations_and_has_no_bias(recorder, noisy, budget):
    scores = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        fun = recorder(lambda x, rng=rng: bowl(x) + rng.normal())
        result = minimize(fun, BOX, budget=budget, seed=seed, noisy=noisy, pipeline="cma")
        assert result.nfev == len(fun.costs) == budget and result.success
        means = {np.mean(fun.costs[-count:]): fun.costs[-count:] for count in range(2, budget // 8 + 1)}
        [draws] = [own for mean, own in means.items() if mean == pytest.approx(result.fun, rel=1e-12)]
        assert result.standard_error == pytest.approx(np.std(draws, ddof=1) / len(draws) ** 0.5)
        assert (np.array(fun.points[-len(draws) :]) == result.x).all()
        scores.append((result.fun - bowl(result.x)) * len(draws) ** 0.5)
    assert abs(np.mean(scores)) < 3 / 12**0.5


def test_the_luckiest_point_is_not_the_result():
    rng = np.random.default_rng(0)
    result = minimize(lambda x: bowl(x) * (1 + 0.5 * rng.normal()), BOX, seed=0)
    assert result.curve[-1, 1] < -1 and bowl(result.x) < 1e-2


@pytest.mark.parametrize("fun", [bowl, lambda x: bowl(x) + np.sin(1e9 * x).sum(), lambda x: round(bowl(x))])
def test_an_exact_function_pays_two_evaluations_at_most(recorder, fun):
    calls = recorder(fun)
    result = minimize(calls, BOX, budget=50, seed=0, pipeline="random")
    assert len(calls.distinct) >= 48 and (result.fun, result.standard_error) == (min(calls.costs), 0)


def test_a_search_that_is_stopped_early_gives_an_estimate_too():
    rng = np.random.default_rng(0)
    result = minimize(lambda x: bowl(x) + rng.normal(), BOX, callback=lambda result: result.nfev > 500, seed=0)
    assert result.curve[-1, 1] < -1.5 and abs(result.fun - bowl(result.x)) < 0.8 and result.standard_error < 1


def test_the_end_of_a_time_limit_goes_to_the_estimate(recorder, monkeypatch):
    rng = np.random.default_rng(0)
    fun = recorder(lambda x: bowl(x) + rng.normal())
    monkeypatch.setattr(time, "monotonic", lambda: float(len(fun.costs)))
    result = minimize(fun, BOX, time_limit=400, seed=0, pipeline="cma")
    assert 380 <= result.nfev <= 401 and (np.array(fun.points[-10:]) == result.x).all() and "time" in result.message


def test_constraints_failures_and_residuals_under_noise():
    rng = np.random.default_rng(0)

    def residuals(x):
        return np.nan if rng.random() < 0.1 else x - 2 + 0.1 * rng.normal(size=4)

    result = least_squares(residuals, BOX, constraints=lambda x: 1 - x[0], budget=800, seed=0, pipeline="cma")
    assert result.success and result.x[0] <= 1 and bowl(result.x) < 1.5
    assert result.fun == pytest.approx(result.x - 2, abs=0.06)


def test_noise_that_sets_in_late_cannot_meet_a_target_by_luck():
    rng, calls = np.random.default_rng(0), itertools.count()

    def fun(x):
        return 1 + 1e-3 * np.sin(1e9 * x).sum() + (next(calls) > 100) * rng.normal()

    result = minimize(fun, BOX, budget=400, target=0, seed=0, pipeline="cma")
    assert result.curve[-1, 1] < 0 and not result.success and "noisy" in result.message
