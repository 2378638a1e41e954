import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import optloom
import pytest
import scipy.optimize
from optloom import minimize
from optloom.agents.designing import Designing
from optloom.agents.policy import load_policy
from optloom.operators.engine.problem_episode import run_episode
from optloom.operators.engine.weights import initial_weights
from optloom.operators.pipeline.registry import all_operators
from optloom.problems import InputError
from optloom.problems.compiled import Rosenbrock

BOX = [(-3, 4)] * 3


def never(x):
    raise AssertionError("the objective was called")


@pytest.fixture(scope="module")
def steering_policy():
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.3, w.shape) for name, w in initial_weights(all_operators(), 0).items()}
    return replace(load_policy(), controller=weights)


def test_the_result_describes_the_calls(recorder):
    fun = recorder()
    result = minimize(fun, BOX, budget="100D", seed=1)
    best = np.argmin(fun.costs)
    assert isinstance(result, scipy.optimize.OptimizeResult)
    assert (result.nfev, len(fun.costs), result.fun, result.success) == (300, 300, fun.costs[best], True)
    assert result.x.tolist() == fun.points[best].tolist()
    lowest = np.minimum.accumulate(fun.costs)
    steps = np.flatnonzero(np.diff(lowest, prepend=np.inf))
    assert result.curve.tolist() == np.column_stack([steps + 1, lowest[steps]]).tolist()


def test_it_designs_and_steers_as_a_rollout_does(rugged, steering_policy):
    problem = optloom.Problem(rugged, BOX)
    designing = Designing(steering_policy.designer, 400)
    outcome = run_episode(
        problem, designing.first, 400, 5, controller=steering_policy.controller, redesign=designing.redesign
    )
    result = minimize(rugged, BOX, budget=400, seed=5, policy=steering_policy)
    assert (result.pipeline, result.controller) == (str(outcome.pipeline), True)
    assert result.curve[:, 1].tolist() == outcome.trace.costs.tolist()


def test_the_result_names_all_that_repeats_the_run(recorder, steering_policy, assert_identical):
    calls = [recorder() for _ in range(3)]
    settings = {"budget": 600, "policy": steering_policy}
    first = minimize(calls[0], BOX, **settings)
    settings |= {"seed": first.seed, "pipeline": first.pipeline}
    assert_identical(first, minimize(calls[1], BOX, controller=first.controller, **settings))
    assert not minimize(calls[2], BOX, **settings).controller
    assert calls[0].distinct == calls[1].distinct != calls[2].distinct


@pytest.mark.parametrize(
    "extra", [{"time_limit": 1000}, {"callback": lambda result: None}, {"progress": True}, {"workers": 0}]
)
def test_watching_a_search_does_not_change_it(rugged, assert_identical, extra):
    assert_identical(minimize(rugged, BOX, budget=500, seed=2), minimize(rugged, BOX, budget=500, seed=2, **extra))


def test_plain_vectorized_and_compiled_objectives_agree(assert_identical):
    valley, settings = Rosenbrock(3), {"budget": 600, "seed": 3, "pipeline": "portfolio"}
    compiled = minimize(valley, BOX, **settings)
    assert_identical(compiled, minimize(lambda x: valley(x), BOX, **settings))
    assert_identical(compiled, minimize(lambda x: valley(x), BOX, vectorized=True, **settings))
    assert_identical(compiled, minimize(lambda x, f: f(x), scipy.optimize.Bounds([-3] * 3, 4), args=valley, **settings))


def test_x0_comes_first_digit_for_digit_and_can_be_the_result(recorder):
    x0 = [[0.1, 1e-3 / 3, 2.0], [np.pi / 10, 0.7, 5.0]]
    fun = recorder(lambda x: float(x.tolist() != x0[1]))
    box = [(-3.3, 4.1), (1e-5, 1), (0, 9)]
    result = minimize(fun, box, budget=60, x0=x0, log_scale=[0, 1, 0], integrality=[0, 0, 1], seed=0)
    assert np.array(fun.points[:2]).tolist() == x0
    assert (result.x.tolist(), result.fun, result.nfev) == (x0[1], 0, 60)


def test_the_search_continues_from_a_good_x0():
    def well(x):
        return min(np.sum((x - 3.3) ** 2), 0.01)

    assert minimize(well, BOX, budget=150, x0=[3.31, 3.28, 3.33], pipeline="portfolio", seed=0).fun < 1e-10


def test_evaluated_points_are_free_and_not_repeated(recorder):
    before, after = recorder(), recorder()
    first = minimize(before, BOX, budget=100, seed=0)
    second = minimize(after, BOX, budget=100, seed=0, evaluated=(before.points, before.costs))
    assert second.nfev == len(after.costs) == 100 and second.fun <= first.fun
    assert after.distinct.isdisjoint(map(tuple, before.points[:9]))


def test_an_evaluated_point_may_already_meet_the_target():
    result = minimize(never, BOX, evaluated=([0.1, 0.2, 0.3], -1.0), target=0)
    assert (result.x.tolist(), result.fun, result.nfev, result.success) == ([0.1, 0.2, 0.3], -1, 0, True)


def test_success_says_whether_the_target_was_reached():
    reached = minimize(lambda x: x @ x, BOX, target=1e-6, pipeline="portfolio", seed=0)
    assert reached.success and reached.fun <= 1e-6 and reached.nfev < 200 and "target was reached" in reached.message
    missed = minimize(lambda x: x @ x, BOX, target=-1, budget=50, seed=0)
    assert not missed.success and missed.nfev == 50 and "not reached" in missed.message


@pytest.mark.parametrize("calls", [1, 5, 333])
def test_no_evaluation_starts_after_the_time_limit(recorder, monkeypatch, calls):
    fun = recorder()
    monkeypatch.setattr(time, "monotonic", lambda: float(len(fun.costs)))
    result = minimize(fun, BOX, time_limit=calls - 0.5, seed=0)
    assert (result.nfev, len(fun.costs), result.fun) == (calls, calls, min(fun.costs))
    assert result.success and "time limit" in result.message


def test_a_callback_sees_the_result_so_far_and_can_stop(recorder):
    def raising(intermediate_result):
        assert (intermediate_result.nfev, intermediate_result.fun) == (len(fun.costs), min(fun.costs))
        if intermediate_result.nfev >= 40:
            raise StopIteration

    def given_the_point(xk):
        return xk.shape == (3,) and len(fun.costs) >= 40

    for callback in (raising, given_the_point, lambda result: result.nfev >= 40):
        fun = recorder()
        result = minimize(fun, BOX, callback=callback, seed=0)
        assert 40 <= result.nfev == len(fun.costs) < 400 and not result.success and "callback" in result.message


def test_the_bar_shows_only_when_wanted(rugged, capsys):
    minimize(rugged, BOX, budget=200)
    assert "200/200" not in capsys.readouterr().err
    minimize(rugged, BOX, budget=200, progress=True)
    assert "200/200" in capsys.readouterr().err


@pytest.mark.parametrize("pipeline", [None, "portfolio", "cma", "de"])
def test_batches_are_filled(pipeline):
    sizes = []

    def bowl(x):
        sizes.append(len(x))
        return np.sum((x - 1) ** 4, axis=1)

    minimize(bowl, BOX, budget=800, batch=8, vectorized=True, pipeline=pipeline, seed=0)
    assert sum(sizes) == 800 and sum(-(-size // 8) for size in sizes) <= 1.35 * 100


def test_a_log_scale_finds_a_small_value():
    result = minimize(lambda x: np.sum(np.log(x / 3e-7) ** 2), [(1e-9, 1e3)] * 2, log_scale=True, pipeline="portfolio")
    assert result.x == pytest.approx(3e-7, rel=1e-4)


@pytest.mark.parametrize("noisy", [None, True])
def test_noise_is_not_mistaken_for_a_slope(noisy):
    rng = np.random.default_rng(0)

    def error(seed):
        settings = {"budget": 1500, "noisy": noisy, "pipeline": "portfolio", "seed": seed}
        x = minimize(lambda x: np.sum((x - 2) ** 2) + 0.01 * rng.normal(), [(-5, 5)] * 5, **settings).x
        return np.sum((x - 2) ** 2)

    assert np.median([error(seed) for seed in range(3)]) < 0.03


@pytest.mark.parametrize("dim", [2, 10, 1000])
def test_twenty_evaluations_per_variable_solve_a_bowl(dim):
    centre = np.random.default_rng(dim).uniform(-4, 4, dim)
    result = minimize(
        lambda x: (x - centre) @ (x - centre), [(-5, 5)] * dim, budget="20D", pipeline="portfolio", seed=0
    )
    assert result.fun < 1e-6


@pytest.mark.parametrize("method_options", [{"budget": 200, "seed": 0}, {"maxfev": 200, "rng": 0, "disp": False}])
def test_it_is_a_method_for_scipy(assert_identical, method_options):
    def fun(x, shift):
        return np.sum((x - shift) ** 2)

    seen, shared = [], {"args": (1.5,), "constraints": {"type": "ineq", "fun": lambda x: 2 - x.sum()}}
    bounds = scipy.optimize.Bounds(-3, 4)
    result = scipy.optimize.minimize(
        fun, [0, 0.1, 9], method=minimize, bounds=bounds, callback=seen.append, options=method_options, **shared
    )
    assert_identical(result, minimize(fun, BOX, x0=[0, 0.1, 4], budget=200, seed=0, **shared))
    assert seen[-1].tolist() == result.x.tolist()


def test_scipy_is_told_what_does_not_apply(rugged):
    with pytest.warns(RuntimeWarning, match="does not use jac, tol"):
        scipy.optimize.minimize(rugged, [0] * 3, method=minimize, bounds=BOX, jac=never, tol=1, options={"budget": 9})


@pytest.mark.parametrize("bounds", [[(-3, 4)], np.array([[-3, 4]]), scipy.optimize.Bounds(-3, 4)])
def test_scipy_may_give_one_pair_of_bounds_and_unknown_options(rugged, bounds):
    with pytest.warns(RuntimeWarning, match="does not use ftol"):
        result = scipy.optimize.minimize(
            rugged, [0] * 3, method=minimize, bounds=bounds, options={"ftol": 1, "maxfev": 9}
        )
    assert (result.x.shape, result.nfev) == ((3,), 9)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"x0": [0, 0]}, "3 numbers"),
        ({"x0": [0, 9, 0]}, "variable 1, outside"),
        ({"x0": [0, np.nan, 0]}, "variable 1, outside"),
        ({"x0": [0, 0, 0.5], "integrality": True}, "variable 2, which is an integer"),
        ({"x0": "centre"}, "real numbers"),
        ({"evaluated": np.zeros((2, 3))}, r"\(points, costs\)"),
        ({"evaluated": (np.zeros((2, 3)), [1.0])}, "each of 2 points"),
        ({"evaluated": ([0, 0, 0], 1), "constraints": never}, "lack constraint values"),
        ({"seed": -1}, "seed"),
        ({"seed": 1.5}, "seed"),
        ({"budget": 0}, "budget"),
        ({"budget": 10**12}, "limit"),
        ({"target": np.nan}, "target"),
        ({"time_limit": 0}, "time_limit"),
        ({"batch": 0}, "batch"),
        ({"workers": -2}, "workers"),
        ({"workers": map}, "workers"),
        ({"gpus_per_call": -1}, "gpus_per_call"),
        ({"callback": 3}, "callback"),
        ({"noisy": "no"}, "noisy"),
        ({"pipeline": "cmaa"}, "did you mean"),
        ({"policy": "missing.safetensors"}, "no policy"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(given, cause):
    with pytest.raises(InputError, match=cause):
        minimize(never, BOX, **given)


def test_ctrl_c_at_any_moment_arrives_as_itself_with_the_best_point():
    def interrupt(*_):
        raise KeyboardInterrupt

    def valley(x):
        if len(costs) == 200:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
        costs.append(cost := abs(x[0] - 1) + abs(x[1] - x[0] ** 2))
        return cost

    costs = [0] * 201
    minimize(valley, BOX, budget=20_000, pipeline="cma")
    previous = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        for seed in range(30):
            costs = []
            with pytest.raises(KeyboardInterrupt) as caught:
                minimize(valley, BOX, budget=10**7, pipeline="cma", seed=seed)
            result = caught.value.optloom_result
            assert len(costs) - 7 <= result.nfev <= len(costs)  # It may fall just as a generation is handed over.
            assert result.fun == min(costs[: result.nfev]) == valley(result.x)
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_a_thousand_variables_need_little_memory_and_neither_ray_nor_torch():
    program = """
import sys, numpy as np, optloom, psutil
optloom.minimize(lambda x: x @ x, [(-5, 4)] * 2, budget=500)
before, weights, peak = psutil.Process().memory_info().rss, np.linspace(1, 100, 1000), []
watch = lambda result: peak.append(psutil.Process().memory_info().rss)
result = optloom.minimize(lambda x: weights @ (x - 1) ** 2, [(-5, 4)] * 1000, budget="20D", seed=0, callback=watch)
assert result.nfev == 20_000 and result.fun < result.curve[0, 1]
assert max(peak) - before < 300e6, max(peak) - before
assert not {"ray", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
