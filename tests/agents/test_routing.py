import runpy
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, permutations, product
from pathlib import Path

import numpy as np
import pytest
import torch
from optloom.agents.routing.decoder import layout_of, untrained_policy
from optloom.agents.routing.gradients import greedy_costs
from optloom.agents.routing.policy import shipped_route_policy
from optloom.agents.routing.sampler import Sampler
from optloom.agents.routing.solutions import Drafts, polished
from optloom.agents.routing.solver import PIPELINES, RouteBuilder
from optloom.agents.solver import SolverOptions
from optloom.problems.errors import InputError
from optloom.problems.routing.feasibility import check
from optloom.problems.routing.generator import generated_routing
from optloom.problems.routing.instance_arrays import instance_arrays
from optloom.problems.routing.problem import KINDS, cvrp, split_delivery, time_windows, tsp
from scipy.spatial.distance import cdist


def solved(problem, pipeline=None, budget=16, seed=0, policy="default"):
    return RouteBuilder(SolverOptions(pipeline, policy)).solve(problem, budget, seed)


def cheapest_of_all(problem):
    best = np.inf
    for order in permutations(range(1, problem.dim + 1)):
        for cuts in product([False, True], repeat=problem.dim - 1):
            bounds = [0, *(1 + np.flatnonzero(cuts)), problem.dim]
            with suppress(InputError):
                best = min(best, check(problem, {"routes": [order[a:b] for a, b in pairwise(bounds)]}))
    return best


@pytest.mark.parametrize("kind", KINDS[:3])
def test_small_problems_reach_the_optimum_of_an_exhaustive_search(kind):
    for index in range(3):
        problem = generated_routing(kind, 5, 1, index)
        assert solved(problem, budget=32).solution["cost"] == cheapest_of_all(problem)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lopsided", [False, True])
def test_local_search_keeps_every_row_feasible_and_never_lengthens_it(kind, lopsided):
    rng = np.random.default_rng(0)
    for index in range(3):
        problem = generated_routing(kind, 25, 2, index)
        if lopsided:
            problem = replace(problem, distances=problem.distances * rng.uniform(0.5, 1, (26, 26)))
        before = Sampler(problem, untrained_policy(problem), rng, "cpu").draw(16)
        after = polished(before, instance_arrays(problem), rng)
        assert (after.costs <= before.costs + 1e-6).all() and after.costs.mean() < before.costs.mean()
        assert [check(problem, after.solution(row, problem)) for row in range(16)] == pytest.approx(after.costs)


def test_a_polished_tour_has_no_better_reversal():
    rng, problem = np.random.default_rng(0), generated_routing("tsp", 20, 0, 0)
    starts = np.array([[*rng.permutation(20) + 1, 0] for _ in range(5)])
    tours = polished(Drafts(starts, np.zeros(starts.shape), np.zeros(5)), instance_arrays(problem), rng)
    for row, cost in enumerate(tours.costs):
        [tour] = tours.solution(row, problem)["routes"]
        others = (tour[:i] + tour[i:j][::-1] + tour[j:] for i in range(20) for j in range(i, 21))
        assert min(check(problem, {"routes": [other]}) for other in others) == cost


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize(
    ("problem", "cost"),
    [
        (tsp("one", [(3, 4)]), 0),
        (tsp("two", [(0, 0), (3, 4)]), 10),
        (tsp("a point", np.ones((6, 2))), 0),
        (tsp("one way", distances=[[0, 1, 9], [9, 0, 1], [1, 9, 0]]), 3),
        (tsp("tiny", 1e-12 * np.array([(0, 0), (1, 1), (0, 1), (1, 0)])), 4e-12),
        (tsp("huge", 1e12 * np.array([(0, 0), (1, 1), (0, 1), (1, 0)])), 4e12),
        (cvrp("no demand", [(0, 0), (3, 4), (3, 4)], demand=[0, 0, 0], capacity=1), 10),
        (cvrp("tenths", [(0, 0), *[(3, 4)] * 3], demand=[0, 0.1, 0.1, 0.1], capacity=0.3, vehicles=1), 10),
        (split_delivery("too much", [(0, 0), (3, 4), (3, 4)], demand=[0, 5, 1], capacity=2), 30),
        (time_windows("exact", [(0, 0), (3, 4)], demand=[0, 1], capacity=1, ready=[0, 5], due=[10, 5]), 10),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_odd_problems(problem, cost, pipeline):
    assert solved(problem, pipeline, 32).solution["cost"] == pytest.approx(cost, abs=0, rel=1e-9)


def test_parts_of_a_demand_that_follow_each_other_are_one_stop():
    problem = split_delivery("s", [(0, 0), (3, 4), (6, 8)], demand=[0, 6, 4], capacity=7)
    drafts = Drafts(np.array([[1, 1, 2, 0, 2, 2, 0]]), np.array([[2.0, 4, 1, 0, 1, 2, 0]]), np.array([40.0]))
    assert drafts.solution(0, problem) == {"routes": [[1, 2], [2]], "amounts": [[6, 1], [3]]}


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_fleet_that_cannot_be_packed_gives_no_solution(pipeline):
    built = solved(cvrp("c", np.eye(4, 2), demand=[0, 2, 2, 2], capacity=3, vehicles=2), pipeline)
    assert built.solution is None and not len(built.trace.costs)


def test_an_episode_follows_its_seed_and_budget_and_leaves_global_state_alone():
    problem, state = generated_routing("cvrp", 30, 0, 0), torch.get_rng_state()
    first, again, other = (solved(problem, budget=131, seed=seed) for seed in (1, 1, 2))
    assert first.solution == again.solution and first.start_cost == again.start_cost != other.start_cost
    assert first.steps == 131 and 1 == first.trace.evaluations[0] <= first.trace.evaluations[-1] <= 131
    assert (np.diff(first.trace.costs) < 0).all() and first.trace.costs[-1] == check(problem, first.solution)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("kind", KINDS[:3])
def test_the_shipped_weights_beat_untrained_ones(kind):
    problems = [generated_routing(kind, 40, 3, index) for index in range(16)]
    ratios = greedy_costs(shipped_route_policy(kind), problems) / greedy_costs(untrained_policy(problems[0]), problems)
    assert ratios.mean() < 0.92


def test_a_layout_is_recovered_from_distances_alone():
    points = np.random.default_rng(0).uniform(0, 50, (9, 2))
    layout = layout_of(tsp("t", distances=cdist(points, points)))[1:]
    assert cdist(layout, layout) == pytest.approx(cdist(points, points))


def test_rules_of_ones_own_get_no_local_search_and_refuse_a_policy_that_does_not_fit():
    problem = runpy.run_path(Path(__file__).parents[2] / "examples" / "pickup_and_delivery.py")["problems"][0]
    built = solved(problem, budget=400)
    assert (
        built.solution["cost"] == pytest.approx(check(problem, built.solution))
        and built.trace.costs[-1] < built.start_cost
    )
    with pytest.raises(InputError, match="nearest knows only"):
        solved(problem, "nearest")
    with pytest.raises(InputError, match="a policy for tsp does not fit"):
        Sampler(problem, shipped_route_policy("tsp"), np.random.default_rng(0), "cpu")
