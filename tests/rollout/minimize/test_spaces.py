"""Named variables, open bounds, and the history of a search."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from optloom import Choice, Integer, Optimizer, Problem, Real, minimize, run
from optloom.problems import InputError
from optloom.rollout.minimize.history import LONGEST

SPACE = {"rate": Real(1e-5, 1, log=True), "depth": Integer(1, 12), "loss": Choice("l1", None, (2, 3), abs)}
START = {"loss": abs, "rate": 0.5, "depth": 2}


def tuning(p):
    return np.log10(p["rate"] / 1e-3) ** 2 + abs(p["depth"] - 7) + (p["loss"] is not None)


def bowl(x, centre=1.0):
    return float(np.sum((x - centre) ** 2))


def test_names_reach_the_function_its_constraints_the_callback_and_the_result(recorder):
    fun, seen = recorder(tuning), []
    limits = [lambda p: 5 - p["depth"], {"type": "ineq", "fun": lambda p: p["rate"] - 1e-2}]
    result = minimize(fun, SPACE, x0=START, constraints=limits, callback=lambda x: seen.append(x), budget=400, seed=0)
    assert fun.points[0] == START and seen[-1] == result.x and list(result.x) == list(SPACE)
    assert result.x == {"rate": pytest.approx(1e-2, rel=1e-2), "depth": 5, "loss": None}
    assert {(type(p["rate"]), type(p["depth"])) for p in fun.points} == {(float, int)}
    assert pd.DataFrame(result.history)[list(SPACE)].to_dict("records") == fun.points


def test_ask_and_tell_journals_and_known_points_take_dicts(tmp_path, assert_identical):
    settings = {"budget": 40, "seed": 0, "evaluated": ([START], [tuning(START)])}
    for _ in range(8):
        with Optimizer(SPACE, journal=tmp_path / "lab", **settings) as optimizer:
            for _ in range(5):
                [point] = optimizer.ask(1)
                optimizer.tell(point, tuning(point))
    assert_identical(optimizer.result, minimize(tuning, SPACE, **settings))
    for other in ({"loss": Choice(None, "l1", (2, 3), abs)}, {"rate": Real(1e-5, 2)}):
        with pytest.raises(InputError, match="it is for other"):
            Optimizer(SPACE | other, journal=tmp_path / "lab")


def test_a_vectorized_function_gets_a_dict_of_arrays(assert_identical):
    def together(p):
        return [tuning(dict(zip(p, row, strict=True))) for row in zip(*p.values(), strict=True)]

    settings = {"budget": 60, "seed": 0}
    assert_identical(minimize(together, SPACE, vectorized=True, **settings), minimize(tuning, SPACE, **settings))


def test_a_named_problem_can_be_rolled_out():
    problem = Problem(tuning, SPACE, optimum=0, optimum_x={"rate": 1e-3, "depth": 7, "loss": None}, budget=2500)
    results = run([problem], workers=0, pipeline="de")
    assert problem.space.choices.tolist() == [0, 0, 4] and results.best_x[0, 0] == pytest.approx(
        problem.optimum_x, 1e-2
    )


def test_true_and_one_are_different_options():
    space = {"a": Choice([1, True, 0.5])}
    assert minimize(lambda p: 0, space, x0={"a": True}, budget=1).x["a"] is True


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"bounds": {}}, "no variables"),
        ({"bounds": {"a": (0, 1)}}, "'a' must be Real"),
        ({"bounds": {1: Real(0, 1)}}, "name must be text"),
        ({"bounds": {"a": Real(2, 1)}}, "'a' .* lower one is above"),
        ({"bounds": {"a": Real("0", 1)}}, "'a' .* must be numbers"),
        ({"bounds": {"a": Real(0, 1, log=True)}}, "'a' .* positive"),
        ({"bounds": {"a": Real(0, None)}}, "'a' .* x0"),
        ({"bounds": {"a": Integer(0.2, 0.8)}}, "'a' .* hold none"),
        ({"bounds": {"a": Choice()}}, "'a' .* without options"),
        ({"bounds": {"a": Choice("x", "y", "x")}}, "'a' .* 'x' twice"),
        ({"integrality": True}, "use Integer"),
        ({"x0": [0.5, 2, 1]}, "x0 must be a dict"),
        ({"x0": {"rate": 0.5}}, "lacks the variable 'depth'"),
        ({"x0": START | {"size": 1}}, "'size', which is not among"),
        ({"x0": START | {"loss": "l3"}}, "'l3' for variable 'loss'"),
        ({"x0": START | {"depth": 2.5}}, "'depth', which is an integer"),
        ({"x0": START | {"rate": 3}}, "'rate', outside"),
        ({"x0": START | {"rate": "3"}}, "'rate', which must be a number"),
        ({"constraints": scipy.optimize.LinearConstraint([0, 1, 1], ub=3)}, "'loss', whose values have no order"),
    ],
)
def test_a_wrong_space_or_point_is_named(recorder, given, cause):
    with pytest.raises(InputError, match=cause):
        minimize(recorder(fail_at=1), **{"bounds": SPACE} | given)


@pytest.mark.parametrize("pair", [(None, None), (-np.inf, np.inf), (-1e20, 1e20), (-1e15, None)])
@pytest.mark.parametrize("centre", [[1, 1, 1], [-2e6, 3e5, 40], [1e-4, -1e3, 1e-4]])
def test_open_bounds_follow_the_optimum_and_stay_near_it(recorder, pair, centre):
    fun = recorder(lambda x: bowl(x, np.array(centre)))
    result = minimize(fun, [pair] * 3, x0=[2, 0, 3], budget=600, seed=0)
    assert fun.points[0].tolist() == [2, 0, 3] and result.fun == min(fun.costs) < 1e-8
    assert np.abs(fun.points).max() < 200 * max(np.abs(centre).max(), 3)


def test_the_box_grows_along_a_valley_that_no_axis_shows():
    def valley(x):
        return 1e4 * (x[0] - x[1]) ** 2 + (x[0] + x[1] - 2000) ** 2 / 1e3

    assert minimize(valley, [(None, None)] * 2, x0=[1, 1], seed=0).x == pytest.approx([1000, 1000], abs=1e-2)


@pytest.mark.parametrize("x0", [[1e-9, 1], [1e-9, 1e-9], [0, 0], [5e3, 1e-3]])
def test_a_start_of_the_wrong_size_and_an_optimum_on_the_closed_side(x0):
    result = minimize(lambda x: bowl(x, np.array([3, -1])), [(0, None)] * 2, x0=x0, budget=500, seed=0)
    assert result.x == pytest.approx([3, 0], abs=1e-3)


def test_a_variable_that_does_not_matter_does_not_blow_the_box_up(recorder):
    fun = recorder(lambda x: np.sum(abs(x[:2] - 1)))
    assert minimize(fun, [(None, None)] * 4, x0=[2] * 4, budget=3000, seed=0, pipeline="de").fun < 1e-3
    assert np.abs(fun.points).max() < 100


def test_open_integers_and_log_scales(recorder):
    fun = recorder(lambda p: (p["n"] - 4321) ** 2 + np.log(p["k"] / 1e9) ** 2)
    result = minimize(fun, {"n": Integer(0, None), "k": Real(1e-3, None, log=True)}, x0={"n": 3, "k": 1}, seed=0)
    assert result.x == {"n": 4321, "k": pytest.approx(1e9, rel=1e-3)}
    settings = {"integrality": True, "x0": [0, 0], "budget": 1000, "seed": 0}
    assert minimize(lambda x: bowl(x, -777), [(None, 5)] * 2, **settings).fun == 0


def test_a_cost_without_a_lower_bound_ends_at_a_finite_point():
    result = minimize(lambda x: -x[0], [(0, None)], x0=[1], budget=500, seed=0)
    assert 1e100 < result.x[0] < np.inf and result.nfev == 500


def test_an_open_search_resumes_and_scipy_needs_no_bounds(tmp_path, recorder, assert_identical):
    settings = {"bounds": [(None, None)] * 2, "x0": [1, 1], "budget": 200, "seed": 0}

    def far(x):
        return scipy.optimize.rosen(x - 40)

    with pytest.raises(RuntimeError):
        minimize(recorder(far, fail_at=120), journal=tmp_path / "lab", **settings)
    whole = scipy.optimize.minimize(far, [1, 1], method=minimize, options={"budget": 200, "seed": 0})
    assert_identical(whole, minimize(far, journal=tmp_path / "lab", **settings))
    assert minimize(far, journal=tmp_path / "lab", **settings | {"budget": 1500}).fun < 1e-6


def test_the_history_has_a_row_for_each_call(recorder):
    fun, early = recorder(lambda p: np.nan if p["cost"] > 3 else p["cost"] ** 2), []
    space, known = {"cost": Real(-5, 5)}, ([{"cost": 1}], [1], [[0, 0]])
    limits = {"constraints": lambda p: [p["cost"] - 1, 9], "evaluated": known}
    result = minimize(fun, space, budget=50, seed=0, callback=early.append, **limits)
    table = pd.DataFrame(pickle.loads(pickle.dumps(result)).history)
    assert list(table) == ["evaluation", "cost_", "violation", "constraint0", "constraint1", "island", "cost"]
    np.testing.assert_equal(table.cost_.tolist(), fun.costs)
    assert table.evaluation.tolist() == list(range(1, 51)) and table[["cost"]].to_dict("records") == fun.points
    np.testing.assert_equal(table.violation.tolist(), (1 - table.cost).clip(0).mask(table.cost > 3).tolist())
    assert len(early[0]["history"]["cost"]) == early[0].nfev < 50


def test_the_history_of_a_long_search_holds_its_end():
    result = minimize(lambda x: np.cos(x).sum(axis=1), [(-5, 5)] * 2, vectorized=True, budget=40_000, pipeline="de")
    assert result.history["evaluation"].tolist() == list(range(40_001 - LONGEST, 40_001))
