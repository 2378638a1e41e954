import time

import optloom
import pytest


class Slow:
    def __init__(self):
        self.costs = []

    def __call__(self, x):
        time.sleep(0.002)
        self.costs.append(float(x @ x))
        return self.costs[-1]


def one_batch(fun, bounds, budget, seed):
    fun([bounds[:, 0] + step / budget for step in range(budget)])


@pytest.mark.parametrize("options", [{}, {"pipeline": "cma"}, {"baseline": one_batch}])
@pytest.mark.parametrize("seconds", [1e-9, 0.01, 0.15])
@pytest.mark.parametrize("constraints", [None, lambda x: [5 - x[0], 5 - x[1]]])
def test_every_evaluation_that_was_made_in_time_is_kept(options, seconds, constraints):
    problem = optloom.Problem(slow := Slow(), [(-1, 2)] * 8, constraints=constraints)
    results = optloom.run(problem, budget=50_000, time_limit=seconds, workers=0, **options)
    assert results.ok.all() and results.settings["time_limit"] == seconds
    assert 1 <= results.evaluations[0, 0] == len(slow.costs) <= 1 + seconds / 0.002
    assert results.best_cost[0, 0] == min(slow.costs)


def test_a_compiled_objective_is_cut_short_too_and_an_ample_limit_changes_nothing():
    options = {"count": 1, "dims": [40], "pipeline": "de", "workers": 0}
    assert 0 < optloom.run("generated", budget=10**8, time_limit=0.05, **options).evaluations[0, 0] < 10**7
    free, limited = (optloom.run("generated", budget=3000, time_limit=limit, **options) for limit in (None, 1000))
    assert "different time limits: 1000 s, none" in optloom.compare([free, limited]).table()
    assert free.trace(0).costs.tolist() == limited.trace(0).costs.tolist()


@pytest.mark.parametrize("seconds", [0, -1, "10", float("nan")])
def test_a_bad_limit_is_refused(seconds):
    with pytest.raises(ValueError, match="the time limit must be above 0"):
        optloom.run(time_limit=seconds)
