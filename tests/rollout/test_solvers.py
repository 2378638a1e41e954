import numpy as np
import optloom
import pytest
from optloom.agents.solver import SolverOptions
from optloom.operators.engine.seeds import episode_seed
from optloom.problems.kinds import kind_of
from optloom.problems.packets import generated_rules
from optloom.rollout.run.solvers import read_solver

BOWL = optloom.Problem(lambda x: x @ x, [(-1, 2)] * 3)


def random_search(fun, bounds, budget, seed):
    fun(np.random.default_rng(seed).uniform(*bounds.T, (budget, len(bounds))))


@pytest.mark.parametrize(
    ("problem", "options"),
    [
        (BOWL, {}),
        (BOWL, {"pipeline": "cma"}),
        (BOWL, {"baseline": random_search}),
        (optloom.suite("cvrp", dims=[12])[0], {"pipeline": "nearest"}),
        (generated_rules("access", 60), {"pipeline": "learned(rate=0)"}),
    ],
)
def test_solve_gives_what_a_run_does_in_stages(problem, options):
    kind = kind_of(problem)
    results = optloom.run(problem, budget=60, seed=5, workers=0, **options)
    solved = read_solver(kind, SolverOptions(**options)).solve(problem, 60, episode_seed(5, kind.seed_key(problem), 0))
    assert results.ok.all() and (solved.pipeline, solved.steps) == (results.pipelines[0, 0], results.evaluations[0, 0])
    np.testing.assert_array_equal(solved.trace.costs, results.trace(0).costs)
