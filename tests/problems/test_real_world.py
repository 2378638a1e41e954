import pickle
from itertools import product

import numpy as np
import pytest
from optloom.problems import suite
from scipy.optimize import approx_fprime, minimize

PROBLEMS = {problem.name: problem for problem in suite("real-world")}
PUBLISHED = {
    "speed-reducer": 2994.4245,
    "spring": 0.0126652,
    "pressure-vessel": 5885.3328,
    "welded-beam": 1.6702177,
    "three-bar-truss": 263.89584,
    "solar-single-diode": 9.86022e-4,
    "solar-double-diode": 9.82485e-4,
    "kowalik": 3.075056e-4,
    "meyer": 87.945855,
    "osborne-1": 5.464895e-5,
    "osborne-2": 4.01377e-2,
    "ratkowsky": 8786.4049,
    "bard": 8.21487e-3,
    "fm-sound": 0,
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_published_solution_is_feasible_and_has_the_published_cost(name):
    problem = PROBLEMS[name]
    cost, *margins = problem.evaluate(problem.optimum_x[None])[0]
    assert cost == pytest.approx(PUBLISHED[name], rel=5e-6, abs=1e-20)
    assert problem.optimum == pytest.approx(PUBLISHED[name], rel=5e-6)
    assert min(margins, default=0) > -1e-6
    assert (problem.space.lower <= problem.optimum_x).all() and (problem.optimum_x <= problem.space.upper).all()


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_optimum_is_exact_enough_for_the_finest_target(name):
    problem = PROBLEMS[name]
    start, scale = problem.optimum_x, abs(problem.optimum) or 1

    def values(factors):
        return problem.evaluate((start * factors)[None])[0]

    ones = np.ones(problem.dim)
    bounds = np.sort([problem.space.lower / start, problem.space.upper / start], axis=0).T
    if problem.constraints:
        limits = {"type": "ineq", "fun": lambda factors: values(factors)[1:]}
        settings = {"method": "SLSQP", "constraints": limits, "options": {"ftol": 1e-13}}
    else:
        simplex = np.vstack([ones, ones - 1e-7 * np.eye(problem.dim)])
        settings = {"method": "Nelder-Mead", "options": {"initial_simplex": simplex, "xatol": 1e-10, "maxfev": 1500}}
    best = minimize(lambda factors: values(factors)[0] / scale, ones, bounds=bounds, **settings).x
    if problem.constraints:  # SLSQP ends a little off the active constraints; one Newton step lands on them
        active, free = np.append(False, values(best)[1:] < 1e-6), (abs(bounds - best[:, None]) > 1e-9).all(axis=1)
        slopes = approx_fprime(best, values)[active][:, free]
        best[free] -= np.linalg.lstsq(slopes, values(best)[active])[0]
    cost, *margins = values(best)
    assert cost == pytest.approx(problem.optimum, rel=0, abs=3e-9)
    assert min(margins, default=0) > -1e-12


@pytest.mark.parametrize(("atoms", "energy"), [(5, -9.103852), (7, -16.505384), (10, -28.422532), (13, -44.326801)])
def test_a_fragment_of_the_icosahedron_relaxes_to_the_published_energy(atoms, energy):
    golden = (1 + 5**0.5) / 2
    shell = np.array([np.roll([0, a, b * golden], turn) for a, b, turn in product((-1, 1), (-1, 1), range(3))])
    axis = {5: [0, 0, 1], 7: shell[0], 10: [1, 1, 1], 13: [1, 1, 1]}[atoms]
    start = np.vstack([np.zeros(3), 0.57 * shell[np.argsort(-shell @ axis)[: atoms - 1]]])
    problem = PROBLEMS[f"lennard-jones-{atoms}"]
    relaxed = minimize(problem.fun, start.ravel(), jac="3-point")
    assert relaxed.fun == pytest.approx(energy, abs=1e-6)
    assert relaxed.fun == pytest.approx(problem.optimum, rel=0, abs=1e-9)
    assert abs(relaxed.x).max() < 2


@pytest.mark.parametrize("name", PROBLEMS)
def test_any_point_of_the_box_can_be_evaluated_and_none_beats_the_optimum(name):
    problem = pickle.loads(pickle.dumps(PROBLEMS[name]))
    rng = np.random.default_rng(0)
    unit = np.vstack([rng.random((300, problem.dim)), rng.integers(0, 3, (100, problem.dim)) / 2])
    values = problem.evaluate(problem.space.to_box(unit))
    feasible = (values[:, 1:] >= 0).all(axis=1)
    assert not (values[feasible, 0] < problem.optimum).any()
    assert problem.budget == 2000 * problem.dim
