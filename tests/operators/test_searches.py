"""Whole searches: against SciPy, and on problems that each method is known to solve."""

import numpy as np
import pytest
from optloom import Pipeline, Problem
from optloom.operators import Episode, run_episode
from optloom.problems.compiled import Rosenbrock
from scipy.optimize import minimize, rosen


def asked(text, fun, dim, budget, batch=1):
    problem = Problem(fun, [(-5, 5)] * dim)
    episode, batches = Episode(problem.space, budget, 0, Pipeline.parse(text), batch=batch), []
    while not episode.done:
        batches.append(episode.ask().copy())
        episode.tell(problem.evaluate(batches[-1]))
    return batches


def rippled(x):
    return rosen(x) + 30 * np.sin(9 * x).sum()


@pytest.mark.parametrize("fun", [rosen, rippled])
@pytest.mark.parametrize("coefficients", ["adaptive", "classic"])
def test_nelder_mead_evaluates_the_same_points_as_scipy(coefficients, fun):
    ours = np.vstack(
        asked(f"lhs(per_dim=0) | start(radius=0.07) > nelder_mead(coefficients={coefficients})", tilted(fun), 4, 150)
    )
    theirs = []
    options = {"initial_simplex": ours[:5], "adaptive": coefficients == "adaptive", "maxfev": 150, "xatol": 0}
    minimize(lambda x: theirs.append(x.copy()) or tilted(fun)(x), ours[0], method="Nelder-Mead", options=options)
    np.testing.assert_allclose(ours, theirs[:150], atol=1e-9)


def tilted(fun):
    """Without ties, which each implementation may break in its own way."""
    return lambda x: fun(x) + x @ np.sqrt(np.arange(2, 2 + len(x)))


def test_nelder_mead_uses_a_batch_to_need_fewer_rounds():
    def rounds(batch):
        batches = asked("start > nelder_mead > hop", lambda x: ((x - 1) ** 2).sum(), 9, 8000, batch)
        return next(count for count, x in enumerate(batches) if ((x - 1) ** 2).sum(axis=1).min() < 1e-8)

    assert rounds(1) > 1.2 * rounds(4) > 1.5 * rounds(12)


def test_mmes_learns_a_long_axis_that_a_diagonal_cannot():
    axis = np.full(60, 60**-0.5)

    def cigar(x):
        along = (x - 1) @ axis
        return along**2 + 1e4 * (((x - 1) - along[:, None] * axis) ** 2).sum(axis=1)

    problem = Problem(cigar, [(-5, 5)] * 60, vectorized=True, optimum=0)
    mixture, diagonal = (
        run_episode(problem, Pipeline.parse(f"start > {name}"), 40_000, 0) for name in ("mmes", "sep_cma")
    )
    assert mixture.cost <= 1e-8 < diagonal.cost


@pytest.mark.parametrize("preset", ["lshade", "jso", "nelder-mead"])
def test_presets_solve_rosenbrock(preset):
    problem = Problem(Rosenbrock(8), [(-5, 10)] * 8, optimum=0)
    assert run_episode(problem, Pipeline.parse(preset), 60_000, 0).cost <= 1e-8


def rastrigin(x):
    return ((x - 1.3) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 1.3))).sum(axis=1)


@pytest.mark.parametrize("text", ["de", "lshade", "lsrtde", "ga", "start(size=20) > clpso > clip > greedy"])
def test_populations_find_the_basin_that_random_search_misses(text):
    problem = Problem(rastrigin, [(-5, 5)] * 4, vectorized=True, optimum=0)
    found, blind = (run_episode(problem, Pipeline.parse(name), 40_000, 0).cost for name in (text, "random"))
    assert found < 0.01 < 1 < blind
