import copy
from contextlib import suppress

import numpy as np
import pytest
from optloom.problems import InputError, Problem
from optloom.rollout.run.baselines import INFEASIBLE, run_baseline
from scipy import optimize


def logged(fun=lambda x: float(x @ x), bounds=((-5, 5),) * 3, **settings):
    calls = []

    def objective(x):
        calls.append(x.copy())
        return fun(x)

    return Problem(objective, bounds, **settings), calls


def batches(fun, bounds, budget, seed):
    rng = np.random.default_rng(seed)
    while True:
        assert fun(rng.uniform(*bounds.T, (5, len(bounds)))).shape == (5,)


def scipy_de(fun, bounds, budget, seed):
    optimize.differential_evolution(fun, bounds, rng=seed)


def stubborn(fun, bounds, budget, seed):
    for x in np.random.default_rng(seed).uniform(*bounds.T, (budget + 10, len(bounds))):
        with suppress(BaseException):
            copy.deepcopy(fun)(list(x))


def wrapping(fun, bounds, budget, seed):
    try:
        batches(fun, bounds, budget, seed)
    except BaseException as error:
        raise RuntimeError("the callback failed") from error


OPTIMIZERS = [batches, scipy_de, stubborn, wrapping]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("budget", [1, 2, 7, 103])
def test_the_budget_is_hard_and_the_trace_is_true(optimizer, budget):
    problem, calls = logged()
    outcome = run_baseline(optimizer, problem, budget, seed=0)
    costs = [x @ x for x in calls]
    assert len(calls) == outcome.evaluations == budget
    assert outcome.cost == min(costs) and (outcome.x == calls[np.argmin(costs)]).all()
    assert (outcome.trace.best_at(np.arange(1, budget + 1)) == np.minimum.accumulate(costs)).all()
    assert outcome.cost <= outcome.start_cost <= outcome.sample_median


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_an_error_of_the_objective_reaches_the_caller(optimizer):
    with pytest.raises(ZeroDivisionError):
        run_baseline(optimizer, logged(lambda x: 1 // 0)[0], 50, seed=0)


def test_a_known_optimum_ends_the_search():
    def lbfgs(fun, bounds, budget, seed):
        optimize.minimize(fun, bounds[:, 1], bounds=bounds)

    outcome = run_baseline(lbfgs, logged(optimum=0.0)[0], 1000, seed=0)
    # One more evaluation shows that the cost was no lucky draw.
    assert outcome.cost <= 1e-8 and outcome.evaluations == outcome.trace.evaluations[-1] + 1 < 100
    steady = run_baseline(lbfgs, logged(optimum=0.0, noisy=False)[0], 1000, seed=0)
    assert steady.evaluations == outcome.evaluations - 1


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(("budget", "optimum"), [(2, 0), (7, 50), (103, 50), (103, -1000)])
def test_noise_is_found_within_the_budget_and_ends_no_search(optimizer, budget, optimum):
    rng = np.random.default_rng(0)
    problem, calls = logged(lambda x: x @ x + rng.normal(), optimum=optimum)
    outcome = run_baseline(optimizer, problem, budget, seed=0)
    assert outcome.noisy and len(calls) == outcome.evaluations == budget and outcome.generations == 1


def test_an_early_stop_is_restarted_with_the_rest_of_the_budget_and_a_new_seed():
    starts = []

    def short(fun, bounds, budget, seed):
        starts.append((budget, seed))
        if budget >= 4:
            fun(np.zeros((4, 3)))
        bounds[:] = 0

    outcome = run_baseline(short, logged()[0], 14, seed=0)
    assert [budget for budget, _ in starts] == [14, 10, 6, 2] and outcome.evaluations == 12
    assert starts[0][1] == 0 and len({seed for _, seed in starts}) == outcome.generations == 4
    run_baseline(short, logged()[0], 14, seed=0)
    assert starts[:4] == starts[4:]


def test_points_are_clipped_and_rounded():
    problem, calls = logged(bounds=[(-5, 5), (2, 2), (0, 9)], integrality=[False, False, True])
    run_baseline(lambda fun, *_: fun([[7, 0, 3.6], [np.nan, 3, -np.inf]]), problem, 2, seed=0)
    assert np.array(calls).tolist() == [[5, 2, 4], [-5, 2, 0]]


def test_failed_costs_rank_worst():
    answers = []
    problem = Problem(lambda x: [np.nan, -np.inf, 3.0, np.inf, 5.0][int(x[0])], [(0, 4)])
    outcome = run_baseline(lambda fun, *_: answers.extend(fun(x) for x in range(5)), problem, 5, seed=0)
    assert answers == [np.inf, np.inf, 3, np.inf] and outcome.cost == 3 and outcome.x == [2]
    nothing = run_baseline(batches, logged(lambda x: np.nan)[0], 10, seed=0)
    assert np.isnan(nothing.cost) and nothing.evaluations == 10 and not len(nothing.trace.costs)


def test_infeasible_points_rank_by_violation_behind_feasible_ones():
    answers = []
    problem, _ = logged(bounds=[(-5, 5)], constraints=lambda x: x - 2)
    outcome = run_baseline(lambda fun, *_: answers.extend(fun([x]) for x in (0, 1, 3, 0)), problem, 4, seed=0)
    assert answers == [3 * INFEASIBLE, 2 * INFEASIBLE, 9]
    assert (outcome.cost, outcome.violation, outcome.trace.evaluations.tolist()) == (9, 0, [3])
    none_feasible = run_baseline(lambda fun, *_: fun([[0], [1]]), problem, 2, seed=0)
    assert (none_feasible.cost, none_feasible.violation, len(none_feasible.trace.costs)) == (1, 1, 0)


def test_cost_and_constraints_share_one_charge():
    def slsqp(fun, bounds, budget, seed):
        limits = {"type": "ineq", "fun": lambda x: fun.constraints(x) - 1e-10}
        optimize.minimize(fun.cost, [4, 3, 2], bounds=bounds, constraints=limits, method="SLSQP", tol=1e-12)

    problem, calls = logged(constraints=lambda x: x.sum() - 3, optimum=3.0, noisy=False)
    outcome = run_baseline(slsqp, problem, 500, seed=0)
    assert outcome.cost == pytest.approx(3, abs=1e-8) and outcome.violation == 0
    assert len({x.tobytes() for x in calls}) == len(calls) == outcome.evaluations


def test_circling_among_remembered_points_still_ends():
    def circling(fun, *_):
        while True:
            fun.cost([1, 1, 1])

    assert run_baseline(circling, logged(constraints=lambda x: x)[0], 3, seed=0).evaluations == 3


@pytest.mark.parametrize(
    ("optimizer", "cause"),
    [(lambda *_: None, "without calling"), (lambda fun, *_: fun([1, 2]), r"3 variables.*\(2,\)")],
)
def test_a_faulty_baseline_is_named(optimizer, cause):
    with pytest.raises(InputError, match=cause):
        run_baseline(optimizer, logged()[0], 10, seed=0)
