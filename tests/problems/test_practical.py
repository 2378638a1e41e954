"""The training world of expensive functions keeps its promise of a known optimum."""

import copy

import numpy as np
import pytest
from optloom import Pipeline
from optloom.operators.engine.problem_episode import run_episode
from optloom.problems.benchmarks.practical import KINDS, PRACTICAL_DIMS, practical_problem
from optloom.problems.benchmarks.programs import Program
from scipy import optimize


@pytest.mark.parametrize("index", range(2 * len(KINDS)))
def test_no_search_ends_below_the_optimum(index):
    problem = practical_problem("train", index, PRACTICAL_DIMS, 0)
    pipeline = Pipeline.parse("lhs | start > trust_region > hop | start > exchange > hop | start > cma")
    outcome = run_episode(problem, pipeline, 300, 0)
    assert problem.budget >= 5 * problem.dim
    assert outcome.evaluations > 0
    assert (outcome.trace.costs >= problem.optimum - 1e-6 * (1 + abs(problem.optimum))).all()


@pytest.mark.parametrize("index", [index for index in range(60) if KINDS[index % len(KINDS)] == "constrained"])
def test_the_planted_point_is_feasible_and_optimal(index):
    problem = practical_problem("train", index, PRACTICAL_DIMS, 0)
    cost, *margins = problem.evaluate(problem.fun.inequalities.solution[None])[0]
    assert cost == pytest.approx(problem.optimum, abs=1e-8)
    assert min(margins) >= 0


def test_noise_differs_between_calls_and_starts_again_in_a_copy():
    fun = practical_problem("train", KINDS.index("noisy"), (3,), 0).fun
    x = np.zeros((1, 3))
    first = fun(x)
    assert fun(x) != first
    assert copy.copy(fun)(x) == first


@pytest.mark.parametrize("seed", range(12))
def test_a_program_is_solved_at_its_planted_point_and_nowhere_lower(seed):
    program = Program(2 + seed % 5, np.random.default_rng(seed))
    fun, margins = (lambda x: program(x[None])[0]), (lambda x: program.margins(x[None])[0])
    assert fun(program.solution) == pytest.approx(0, abs=1e-12)
    assert margins(program.solution).min() > -1e-12
    bounds, limits = optimize.Bounds(program.lower), {"type": "ineq", "fun": margins}
    found = optimize.minimize(fun, program.start, method="SLSQP", bounds=bounds, constraints=limits)
    assert found.fun > -1e-6 or margins(found.x).min() < 0
