"""Constraints that come with the cost, those that hold at every call, and least squares."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from optloom import Problem, least_squares, minimize, run
from optloom.problems import InputError
from scipy.optimize import LinearConstraint, NonlinearConstraint

BOX = [(-5, 5)] * 4
TIMES = np.linspace(0, 4, 30)
DATA = 3 * np.exp(-0.7 * TIMES) + 0.5 + 0.02 * np.sin(40 * TIMES)


def bowl(x):
    return np.sum((x - 1) ** 2, axis=-1)


def decay(p):
    return p[0] * np.exp(-p[1] * TIMES) + p[2] - DATA


@pytest.mark.parametrize("vectorized", [False, True])
def test_one_call_may_give_the_cost_and_the_constraints(assert_identical, vectorized):
    def first(x):
        return -x[..., :2]

    def second(x):
        return x[..., 2] - 2

    settings = {"budget": 300, "seed": 0, "vectorized": vectorized}
    together = minimize(lambda x: (bowl(x), first(x)), BOX, constraints=[second, True], **settings)
    assert_identical(together, minimize(bowl, BOX, constraints=[first, second], **settings))
    assert together.fun == pytest.approx(3, abs=1e-4)


def test_a_failed_simulation_may_return_a_lone_nan():
    result = minimize(
        lambda x: np.nan if x[0] < 0.5 else (bowl(x), x[1] - 2), BOX, constraints=True, budget=900, seed=0
    )
    assert result.fun == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [(1.0, "must return .cost, constraint values."), ((1, [1, 2]), "2 values, after 1"), ((1, True), "margin")],
)
def test_a_wrong_pair_is_named_and_loses_nothing(recorder, wrong, cause):
    fun = recorder(lambda x: (bowl(x), x[0]) if len(fun.costs) < 20 else wrong)
    with pytest.raises(InputError, match=cause) as caught:
        minimize(fun, BOX, constraints=True, seed=0)
    assert caught.value.optloom_result.nfev == 20
    with pytest.raises(InputError, match="say constraints=True"):
        minimize(lambda x: (1.0, [1, 2]), BOX)


def test_an_equality_is_met_within_its_tolerance():
    result = minimize(np.sum, BOX, constraints={"type": "eq", "fun": lambda x: x @ x - 4}, budget=1500, seed=0)
    assert result.success and abs(result.x @ result.x - 4) <= 1e-6 and result.fun == pytest.approx(-4, abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_a_point_is_moved_to_the_nearest_one_that_slsqp_finds(seed):
    rng = np.random.default_rng(seed)
    A, inside = rng.normal(size=(4, 6)), rng.uniform(-0.5, 0.5, 6)
    limits = [LinearConstraint(A[:3], ub=A[:3] @ inside + 0.1), LinearConstraint(A[3], *[A[3] @ inside] * 2)]
    problem = Problem(sum, [(-1, 1)] * 6, constraints=limits)
    for x in rng.uniform(-1, 1, (5, 6)):
        nearest = scipy.optimize.minimize(
            lambda z, x=x: (z - x) @ (z - x), inside, bounds=[(-1, 1)] * 6, constraints=limits, tol=1e-12
        )
        assert problem.projection.within_limits(problem.space, x[None])[0] == pytest.approx(nearest.x, abs=1e-5)


@pytest.mark.parametrize("pipeline", [None, "cma", "trust-region"])
def test_linear_constraints_hold_at_every_call(recorder, pipeline):
    fun, rows = recorder(bowl), scipy.sparse.csr_array([[1.0, 1, 1, 1], [1, -1, 0, 0]])
    limit = LinearConstraint(rows, [-np.inf, 1], [2, 1])
    result = minimize(fun, BOX, constraints=limit, x0=[5] * 4, budget=400, seed=0, pipeline=pipeline)
    x = np.array(fun.points)
    assert x.sum(axis=1).max() <= 2 and abs(x[:, 0] - x[:, 1] - 1).max() < 1e-11
    assert result.nfev == len(x) == 400 and result.history["x0"].tolist() == x[:, 0].tolist()
    assert result.fun == pytest.approx(1.5, abs=1e-4)


@pytest.mark.parametrize(
    ("limit", "best"),
    [
        (NonlinearConstraint(lambda x: x @ x, -np.inf, 1, keep_feasible=True), 1),
        (NonlinearConstraint(lambda x: bowl(x), 4, 9, keep_feasible=True), 4),
        (NonlinearConstraint(lambda x: np.nan if x[0] > 0.5 else 1, 0, 2, keep_feasible=True), 0.25),
    ],
)
def test_the_objective_is_never_called_where_keep_feasible_forbids(recorder, limit, best):
    fun = recorder(bowl)
    budget = 300 if best >= 1 else 1000  # A constraint that only fails shows a model nothing of its boundary.
    result = minimize(fun, BOX, constraints=limit, budget=budget, seed=0)
    assert all(limit.lb <= limit.fun(x) <= limit.ub for x in fun.points) and len(fun.points) >= budget - 3
    assert result.fun == pytest.approx(best, abs=1e-3 if best < 1 else 1e-4)


def test_rollouts_and_baselines_keep_feasible_too(recorder):
    fun = recorder(bowl)
    problem = Problem(fun, BOX, constraints=LinearConstraint(np.ones(4), ub=-1, keep_feasible=True), budget=200)
    assert run([problem], workers=0).best_cost[0, 0] == pytest.approx(6.25, abs=1e-4)
    assert np.isnan(problem.evaluate(np.ones((1, 4)))[0, 0]) and np.sum(fun.points, axis=1).max() <= -1


def test_integers_meet_linear_constraints(recorder):
    price = np.random.default_rng(9).integers(1, 100, (4, 4))
    A, fun = np.vstack([np.repeat(np.eye(4), 4, 1), np.tile(np.eye(4), 4)]), recorder(price.ravel().dot)
    result = minimize(
        fun, [(0, 1)] * 16, integrality=True, constraints=LinearConstraint(A, 1, 1), seed=0, pipeline="de"
    )
    assert (np.array(fun.points) @ A.T == 1).all() and len(fun.distinct) == result.nfev == 24
    assert result.fun == price[scipy.optimize.linear_sum_assignment(price)].sum() and "feasible point" in result.message

    fun = recorder(bowl)
    minimize(fun, [(0, 9)] * 3, integrality=[1, 1, 0], constraints=LinearConstraint([31, 17, 1], 100, 100), budget=40)
    assert np.array(fun.points) @ [31, 17, 1] == pytest.approx(100, abs=1e-9)


def test_a_feasible_set_far_from_x0_under_open_bounds():
    result = minimize(bowl, [(0, None)] * 2, x0=[1, 1], constraints=LinearConstraint([1, 2], 5003), budget=300, seed=0)
    assert result.x == pytest.approx([1001, 2001], abs=1e-2)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"constraints": LinearConstraint(np.ones(4), 21)}, "no point within the bounds"),
        ({"constraints": LinearConstraint([2, 4, 0, 0], 3, 3), "integrality": True}, "no point of whole numbers"),
        ({"constraints": NonlinearConstraint(bowl, -2, -1, keep_feasible=True)}, "give one as x0"),
        ({"constraints": LinearConstraint([np.nan] * 4, 0)}, "finite"),
    ],
)
def test_constraints_that_cannot_be_kept_are_refused_before_any_call(recorder, given, cause):
    with pytest.raises(InputError, match=cause):
        minimize(recorder(fail_at=1), BOX, **given)


@pytest.mark.parametrize(
    "extra", [{}, {"bounds": [(0, None)] * 3, "x0": [1, 1, 1]}, {"budget": 40_000, "pipeline": "cma"}]
)
def test_least_squares_agrees_with_scipy(extra):
    ours = least_squares(decay, **{"bounds": [(0, 9)] * 3, "budget": 300, "seed": 0} | extra)
    theirs = scipy.optimize.least_squares(decay, [1, 1, 1])
    assert ours.x == pytest.approx(theirs.x, abs=1e-4) and ours.cost == pytest.approx(theirs.cost, rel=1e-6)
    assert ours.fun.tolist() == decay(ours.x).tolist() and ours.curve[-1, 1] == ours.cost


def test_least_squares_resumes_with_its_residuals(tmp_path, recorder, assert_identical):
    settings = {"bounds": [(0, 9)] * 3, "budget": 60, "seed": 0, "evaluated": ([[1, 1, 1]], [decay([1, 1, 1])], [1])}
    settings["constraints"] = lambda p: 2 - p[0]
    with pytest.raises(RuntimeError) as caught:
        least_squares(recorder(decay, fail_at=25), journal=tmp_path / "fit", **settings)
    assert caught.value.optloom_result.fun.tolist() == decay(caught.value.optloom_result.x).tolist()
    assert_identical(least_squares(decay, journal=tmp_path / "fit", **settings), least_squares(decay, **settings))
    with pytest.raises(InputError, match="have residuals"):
        minimize(sum, [(0, 9)] * 3, journal=tmp_path / "fit", constraints=sum)


@pytest.mark.parametrize(("wrong", "cause"), [([1, 2], "2 residuals, after 30"), ([], "no residuals"), (None, "None")])
def test_wrong_residuals_are_named_and_lose_nothing(recorder, wrong, cause):
    fun = recorder(lambda p: np.nan if len(fun.costs) < 2 else decay(p) if len(fun.costs) < 20 else wrong)
    with pytest.raises(InputError, match=cause) as caught:
        least_squares(fun, [(0, 9)] * 3, seed=0)
    assert caught.value.optloom_result.nfev == 20


def test_a_linear_equality_of_huge_numbers():
    result = minimize(
        lambda x: bowl(x / 1e11),
        [(0, 1e12)] * 3,
        constraints=LinearConstraint([0.1, 0.3, 0.7], 1.1e11, 1.1e11),
        budget=150,
        seed=0,
    )
    assert result.success and result.x @ [0.1, 0.3, 0.7] == pytest.approx(1.1e11, rel=1e-11) and result.fun < 1e-6


def test_a_kept_constraint_gets_whole_numbers_too(recorder):
    fun, limit = recorder(lambda x: bowl(x - 8)), recorder(lambda x: x @ x)
    ball = NonlinearConstraint(limit, 0, 50, keep_feasible=True)
    result = minimize(fun, [(0, 20)] * 3, integrality=True, constraints=ball, budget=25, seed=0)
    assert (np.array(limit.points) % 1 == 0).all() and max(x @ x for x in fun.points) <= 50 and result.fun < 90
