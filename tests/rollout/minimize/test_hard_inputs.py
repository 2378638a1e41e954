"""Inputs that have broken other optimizers."""

import random
from decimal import Decimal

import numpy as np
import pytest
from optloom import minimize
from optloom.problems import InputError
from scipy.optimize import LinearConstraint, NonlinearConstraint

BOX = [(-5, 5)] * 4
BOTH = pytest.mark.parametrize("pipeline", [None, "portfolio"])


def ellipsoid(x):
    return float(np.sum(10 ** np.linspace(0, 3, len(x)) * np.cumsum(x - 1.3) ** 2))


@BOTH
@pytest.mark.parametrize("failure", [np.nan, np.inf, -np.inf])
def test_failures_on_half_the_box_rank_worst_and_are_charged(recorder, failure, pipeline):
    fun = recorder(lambda x: failure if x[0] <= 0.5 else ellipsoid(x))
    result = minimize(fun, BOX, budget=1500, seed=0, pipeline=pipeline)
    assert result.success and result.nfev == len(fun.costs) == 1500
    assert result.fun == min(filter(np.isfinite, fun.costs)) == ellipsoid(result.x)
    assert result.fun < 1e-8


@BOTH
def test_nan_everywhere_ends_at_the_budget_and_says_so(recorder, pipeline):
    fun = recorder(lambda x: np.nan)
    result = minimize(fun, BOX, budget=700, seed=0, pipeline=pipeline)
    assert not result.success and "NaN" in result.message and np.isnan(result.fun)
    assert result.nfev == len(fun.costs) == 700 and tuple(result.x) in fun.distinct


@BOTH
@pytest.mark.parametrize("batch", [1, 8])
def test_a_budget_is_never_passed(recorder, pipeline, batch):
    for budget in (1, 2, 7, 53, 101):
        fun = recorder()
        result = minimize(fun, BOX, budget=budget, seed=0, pipeline=pipeline, batch=batch, x0=np.eye(4)[:3])
        assert (result.nfev, len(fun.costs), result.fun) == (budget, budget, min(fun.costs))


@BOTH
def test_one_variable(pipeline):
    result = minimize(lambda x: (x - 1.3) ** 2, [(-5, 5)], budget=300, seed=0, pipeline=pipeline, x0=0.1)
    assert result.x.shape == (1,) and result.fun < 1e-12


@BOTH
def test_fixed_variables_are_passed_and_the_rest_searched(recorder, pipeline):
    fun = recorder(lambda x: np.sum((x - 1) ** 2))
    box = [(0.1, 0.1), (-5, 5), (7, 7), (-5, 5)]
    result = minimize(fun, box, budget=300, seed=0, pipeline=pipeline, x0=[0.1, 3, 7, 3])
    assert {(x[0], x[2]) for x in fun.points} == {(0.1, 7)}
    assert result.x[[1, 3]] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("extra", [{}, {"noisy": True}, {"x0": [[2, 0.1]] * 2, "batch": 4}])
def test_a_box_of_one_point_costs_one_call(recorder, extra):
    fun = recorder()
    result = minimize(fun, [(2, 2), (0.1, 0.1)], **extra)
    assert (result.x.tolist(), result.nfev, len(fun.costs), result.success) == ([2, 0.1], 1, 1, True)


@pytest.mark.parametrize("pair", [(0, np.inf), (np.nan, 1), (2, 1), (None, 1)])
def test_bad_bounds_name_the_variable(recorder, pair):
    with pytest.raises(InputError, match="variable 1"):
        minimize(recorder(fail_at=1), [(0, 1), pair])


@BOTH
@pytest.mark.parametrize(
    ("widths", "scale", "shift"), [([1e-9, 1e9, 1, 1], 1, 0), (1, 1e-12, 0), (1, 1e12, 0), (1, 1, -100)]
)
def test_scales_do_not_matter(widths, scale, shift, pipeline):
    def cost_of_target(widths, scale, shift):
        box, settings = np.array(BOX) * np.reshape(widths, (-1, 1)), {"pipeline": pipeline, "budget": 3000}
        results = [
            minimize(
                lambda x: ellipsoid(x / widths) * scale + shift, box, target=1e-8 * scale + shift, seed=s, **settings
            )
            for s in range(5)
        ]
        assert all(result.success for result in results)
        return np.median([result.nfev for result in results])

    assert cost_of_target(widths, scale, shift) <= 1.5 * cost_of_target(1, 1, 0)


@BOTH
def test_a_corner_is_found_and_no_call_leaves_the_box(recorder, pipeline):
    fun, box = recorder(lambda x: x[0] - x[1] + (x[2] + 9) ** 2), np.array([(0.1, 0.7), (-1 / 3, 0.3), (-2.2, 5)])
    result = minimize(fun, box, budget=600, seed=0, pipeline=pipeline)
    assert (box[:, 0] <= fun.points).all() and (fun.points <= box[:, 1]).all()
    assert result.x.tolist() == [0.1, 0.3, -2.2]


@pytest.mark.parametrize("vectorized", [False, True])
def test_an_untidy_objective_changes_nothing(assert_identical, vectorized):
    buffer = np.empty(10_000)

    def tidy(x):
        return np.sum((x - 1) ** 4, axis=-1)

    def untidy(x):
        costs = buffer[: x.size // 4]
        costs[:], x[:] = tidy(x), np.nan
        return costs

    settings = {"budget": 400, "seed": 0, "vectorized": vectorized, "x0": [0.1] * 4}
    assert_identical(minimize(tidy, BOX, **settings), minimize(untidy, BOX, **settings))


def test_an_objective_may_keep_its_arguments():
    kept = []
    minimize(lambda x: kept.append((x, x.copy())) or ellipsoid(x), BOX, budget=3000, seed=0, pipeline="cma")
    assert all((x == copy).all() for x, copy in kept)


def test_any_kind_of_number_is_a_cost(assert_identical):
    import torch

    def result(kind):
        return minimize(lambda x: kind(round(ellipsoid(x)) % 10**6), BOX, budget=200, seed=0)

    for kind in (
        int,
        np.float32,
        np.int64,
        Decimal,
        np.atleast_1d,
        lambda y: torch.tensor(y + 0.0, requires_grad=True),
    ):
        assert_identical(result(kind), result(float))


@pytest.mark.parametrize("calls", [0, 150])
@pytest.mark.parametrize(("wrong", "cause"), [(None, "None"), ("1.5", "'1.5'"), ([1, 2], r"\(2,\)"), (1j, "1j")])
def test_anything_else_is_an_error_that_says_what_came(recorder, wrong, cause, calls):
    fun = recorder(lambda x: ellipsoid(x) if len(fun.costs) < calls else wrong)
    with pytest.raises(InputError, match=cause) as caught:
        minimize(fun, BOX, seed=0)
    assert caught.value.optloom_result.nfev == calls


@pytest.mark.parametrize("error", [ZeroDivisionError, StopIteration, KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("fail_at", [2, 9, 13, 58, 403])
def test_an_error_reaches_the_caller_with_the_best_point(recorder, error, fail_at):
    fun = recorder(lambda x: -float(len(fun.costs)), fail_at, error)
    with pytest.raises(error, match="out of order") as caught:
        minimize(fun, BOX, seed=0, noisy=False)
    result = caught.value.optloom_result
    assert (result.nfev, result.fun, result.success) == (fail_at - 1, fun.costs[-1], False)
    assert result.x.tolist() == fun.points[-1].tolist() and result.curve[-1].tolist() == [result.nfev, result.fun]
    assert str(result.fun) in caught.value.__notes__[0]


def test_seed_0_is_honoured_and_global_random_state_is_left_alone(recorder):
    def points(seed, global_seed):
        random.seed(global_seed), np.random.seed(global_seed)
        before, fun = (random.getstate(), np.random.get_state()), recorder()
        minimize(fun, BOX, budget=100, seed=seed)
        np.testing.assert_equal((random.getstate(), np.random.get_state()), before)
        return fun.distinct

    assert points(0, 1) == points(0, 2) != points(1, 2)
    assert points(None, 1) != points(None, 1)
    assert points(np.random.default_rng(3), 1) == points(np.random.default_rng(3), 2)


@BOTH
@pytest.mark.parametrize(
    "limit", [lambda x: x.sum() - 8, LinearConstraint(np.ones(4), lb=8), NonlinearConstraint(np.mean, 2, 9)]
)
def test_the_result_is_the_best_feasible_point(recorder, limit, pipeline):
    fun = recorder(lambda x: x @ x)
    result = minimize(fun, BOX, constraints=limit, budget=800, seed=0, pipeline=pipeline)
    assert result.success and result.violation == 0 and result.x.sum() >= 8 - 1e-14
    assert result.fun <= min(x @ x for x in fun.points if x.sum() >= 8 + 1e-14)
    assert result.fun == pytest.approx(16, abs=1e-5)


@BOTH
def test_no_feasible_point_is_reported(recorder, pipeline):
    fun = recorder()
    result = minimize(fun, BOX, constraints=lambda x: x[0] - 6, budget=300, seed=0, target=1e9, pipeline=pipeline)
    assert not result.success and "No feasible point" in result.message and result.nfev == 300
    assert result.violation == pytest.approx(min(6 - x[0] for x in fun.points)) and not len(result.curve)


@pytest.mark.parametrize("pipeline", [None, "portfolio", "bfgs", "cma"])
@pytest.mark.parametrize(("dim", "top", "budget"), [(1, 1, 50), (2, 4, 500), (3, 9, 990), (3, 9, 5000), (9, 1, 600)])
def test_no_integer_point_is_paid_for_twice(recorder, pipeline, dim, top, budget):
    fun, count = recorder(), (top + 1) ** dim
    settings = {"budget": budget, "seed": 0, "pipeline": pipeline, "x0": [[1] * dim] * 2}
    result = minimize(fun, [(0, top)] * dim, integrality=True, **settings)
    assert result.nfev == len(fun.costs) == len(fun.distinct) == min(budget, count)
    assert result.success and ("Every point" in result.message) == (budget >= count)
    assert result.fun == min(fun.costs) and all((x == x.round()).all() for x in fun.points)


def test_evaluated_integer_points_are_not_paid_for(recorder):
    fun, known = recorder(), [(a, b) for a in range(5) for b in range(4)]
    minimize(fun, [(0, 4)] * 2, integrality=True, evaluated=(known, np.arange(20)), batch=4)
    assert sorted(map(tuple, fun.points)) == [(a, 4) for a in range(5)]


@BOTH
def test_integers_mix_with_continuous_variables(pipeline):
    goal = np.array([3.3, -2.2, 0.77, 1.4])
    result = minimize(lambda x: np.sum((x - goal) ** 2), BOX, integrality=[1, 1, 0, 0], pipeline=pipeline, seed=0)
    assert result.x == pytest.approx([3, -2, 0.77, 1.4], abs=1e-4)


@BOTH
@pytest.mark.parametrize("wrap", [lambda limit: limit, lambda limit: NonlinearConstraint(limit, [0, 0, 0], np.inf)])
@pytest.mark.parametrize("edge", [-0.5, 3])
def test_a_failed_constraint_may_be_one_nan(wrap, edge, pipeline):
    limit = wrap(lambda x: np.nan if x[0] > edge else x[1:] - 1)
    result = minimize(lambda x: (x[0] + 2) ** 2 + x[1:] @ x[1:], BOX, constraints=limit, seed=0, pipeline=pipeline)
    assert result.fun == pytest.approx(3, abs=1e-6)
