import numpy as np
import pytest
from optloom import Problem
from optloom.operators import MAX_CONTROLS, MAX_ISLANDS, OBSERVATIONS, Pipeline, initial_weights, run_episode
from optloom.operators.engine.layout import plan
from optloom.operators.engine.weights import HEAD_SIZE
from optloom.problems import InputError
from optloom.problems.compiled import Rosenbrock

PIPELINE = Pipeline.parse(
    "start > cma > ipop | start > difference > menu(binomial, exponential) > clip > greedy > migrate"
)
PROBLEM = Problem(Rosenbrock(5), [(-5, 5)] * 5)


def run(controller, problem=PROBLEM, budget=1500):
    return run_episode(problem, PIPELINE, budget, 0, controller=controller)


def constant(**heads):
    return {name.replace("__", "."): value * np.eye(HEAD_SIZE)[len(OBSERVATIONS)] for name, value in heads.items()}


def test_zero_weights_change_nothing():
    plain = run(None).trace.costs.tolist()
    assert run(initial_weights(PIPELINE.operator_names(), 0)).trace.costs.tolist() == plain
    assert run(lambda _: np.zeros((MAX_ISLANDS, MAX_CONTROLS))).trace.costs.tolist() == plain


def test_a_priority_moves_the_budget():
    first, second = run(constant(cma__priority=-1)).island_evaluations
    assert first < second / 10


@pytest.mark.parametrize("head", ["cma__growth", "binomial__preference", "difference__scale"])
def test_each_kind_of_head_changes_the_search(head):
    def points(controller):
        seen = []
        run(controller, Problem(lambda x: seen.append(x.tolist()) or x @ x, [(-4, 6)] * 5), 500)
        return seen

    assert points(constant(**{head: 0.5})) != points(None)


def test_the_compiled_network_equals_a_numpy_one():
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.1, w.shape) for name, w in initial_weights(PIPELINE.operator_names(), 0).items()}

    def naive(observations):
        seen = np.column_stack([observations, np.ones(MAX_ISLANDS)])
        hidden = seen @ weights["hidden"].T
        inputs, actions = np.hstack([seen, hidden / (1 + abs(hidden))]), np.zeros((MAX_ISLANDS, MAX_CONTROLS))
        for lane, chain in enumerate(PIPELINE.islands):
            for column, names in enumerate(plan(chain).heads):
                actions[lane, column] = np.mean([weights[name] for name in names], axis=0) @ inputs[lane]
        return actions

    np.testing.assert_allclose(run(weights, budget=500).trace.costs, run(naive, budget=500).trace.costs, rtol=1e-6)


def observations_of(fun):
    seen = []

    def watch(observations):
        seen.append(observations)
        return np.zeros((MAX_ISLANDS, MAX_CONTROLS))

    run(watch, Problem(fun, [(-5, 5)] * 5), 600)
    return np.array(seen)


def test_observations_ignore_the_shift_and_scale_of_costs():
    plain = observations_of(Rosenbrock(5))
    np.testing.assert_allclose(observations_of(lambda x: 1e-9 * Rosenbrock(5)(x) - 1e-6), plain, atol=1e-5)
    assert (plain[:, 0].std(axis=0) > 0).sum() > len(OBSERVATIONS) / 2


@pytest.mark.parametrize("fun", [lambda x: np.nan, lambda x: 1.0, lambda x: np.inf if x[0] > 0 else 1e300 * x[1]])
def test_observations_stay_finite(fun):
    assert np.isfinite(observations_of(fun)).all()


@pytest.mark.parametrize("controller", [{"cma.growth": np.zeros(3)}, lambda _: np.zeros(3)])
def test_a_misshapen_controller_is_an_error(controller):
    with pytest.raises(InputError, match="shape"):
        run(controller)
