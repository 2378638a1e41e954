import itertools
import runpy
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, permutations, product
from pathlib import Path

import numpy as np
import pytest
import torch
from optloom.agents import allowance
from optloom.agents.routing.decoder import layout_of, untrained_policy
from optloom.agents.routing.gradients import greedy_costs
from optloom.agents.routing.policy import shipped_route_policy
from optloom.agents.routing.recombination import cheapest_path
from optloom.agents.routing.sampler import Sampler
from optloom.agents.routing.solver import PIPELINES, RouteBuilder
from optloom.agents.solver import SolverOptions
from optloom.problems.errors import InputError
from optloom.problems.routing import problem as problems
from optloom.problems.routing.environment import Action
from optloom.problems.routing.feasibility import check
from optloom.problems.routing.generator import generated_routing
from optloom.problems.routing.parts import divided
from optloom.problems.routing.problem import KINDS, Routing, cvrp, split_delivery, time_windows, tsp
from optloom.problems.routing.rules import Capacitated, SplitDelivery, TimeWindows, Tour
from optloom.problems.routing.timetable import timetable
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.spatial.distance import cdist

ORDERS = runpy.run_path(Path(__file__).parents[2] / "examples" / "pickup_and_delivery.py")["random_orders"]


def solved(problem, pipeline=None, budget=16, seed=0, policy="default", **options):
    """The solver itself passes every solution through the independent check."""
    builder = RouteBuilder(SolverOptions(pipeline, policy, **options))
    with builder.ready():
        return builder.solve(problem, budget, seed)


def with_limits(problem, rng, slack=1.3):
    """One-way distances that break the triangle inequality, travel times of their own, and limits that bind."""
    distances, durations = (problem.distances * rng.uniform(0.5, 1, problem.distances.shape) for _ in range(2))
    service = problem.data.get("service", np.append(0, rng.uniform(0, 50, problem.dim)))
    limits = {"max_distance": distances[0] + distances[:, 0], "max_duration": durations[0] + durations[:, 0] + service}
    data = problem.data | {"service": service} | {name: slack * trips.max() for name, trips in limits.items()}
    return replace(problem, distances=distances, durations=durations, data=data)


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


@pytest.mark.parametrize("kind", KINDS[1:3])
def test_so_do_those_with_limits_and_travel_times(kind):
    for index in range(3):
        problem = with_limits(generated_routing(kind, 5, 1, index), np.random.default_rng(index), 1.1)
        assert solved(problem, budget=64).solution["cost"] == pytest.approx(cheapest_of_all(problem))


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("kind", KINDS[1:])
def test_every_pipeline_keeps_the_limits(kind, pipeline):
    for index in range(3):
        problem = with_limits(generated_routing(kind, 25, 2, index), np.random.default_rng(index))
        built = solved(problem, pipeline, 8)
        assert check(problem, built.solution) == built.trace.costs[-1]


def shortest_tour(distances):
    """By integer programming, with Miller, Tucker and Zemlin's constraints."""
    n = len(distances)
    degrees = np.hstack(
        [np.vstack([np.kron(np.eye(n), np.ones(n)), np.kron(np.ones(n), np.eye(n))]), np.zeros((2 * n, n))]
    )
    order = np.zeros(((n - 1) * (n - 2), n * n + n))
    for row, (a, b) in zip(order, permutations(range(1, n), 2), strict=True):
        row[[a * n + b, b * n + a, n * n + a, n * n + b]] = n - 1, n - 3, 1, -1
    bounds = Bounds(0, np.append(1 - np.eye(n), np.full(n, n)))
    rules = LinearConstraint(degrees, 1, 1), LinearConstraint(order, ub=n - 2)
    return milp(
        np.append(distances, np.zeros(n)), constraints=rules, bounds=bounds, integrality=np.arange(n * n + n) < n * n
    ).fun


@pytest.mark.parametrize("one_way", [False, True])
def test_tours_reach_the_optimum_of_an_integer_program(one_way):
    distances = np.random.default_rng(0).integers(1, 1000, (18, 18))
    distances = distances if one_way else distances + distances.T
    assert solved(tsp("t", distances=distances), "nearest", 256).solution["cost"] == pytest.approx(
        shortest_tour(distances)
    )


def test_the_tour_of_a_grid_has_no_diagonal():
    points = np.random.default_rng(0).permutation(list(product(range(20), repeat=2)))
    assert solved(tsp("grid", points), "nearest", 32).solution["cost"] == pytest.approx(400)
    alone = cvrp("from a depot", points, demand=np.zeros(400), capacity=1, vehicles=1)
    assert solved(alone, "nearest", 32).solution["cost"] == pytest.approx(400)


def test_splitting_saves_a_vehicle_and_no_stop_is_repeated():
    problem = split_delivery("s", [(0, 0), (100, 0), (100, 1), (100, 2)], demand=[0, 2, 2, 2], capacity=3)
    solution = solved(problem).solution
    assert sorted(map(sorted, solution["routes"])) == [[1, 2], [2, 3]] and sum(map(sum, solution["amounts"])) == 6


@pytest.mark.parametrize("seed", range(3))
def test_a_fleet_that_is_exactly_full_is_packed(seed):
    rng = np.random.default_rng(seed)
    loads = [[a, b, 100 - a - b] for a, b in rng.integers(25, 42, (8, 2))]
    demand = [0, *rng.permutation(np.ravel(loads))]
    problem = cvrp("full", rng.uniform(0, 100, (25, 2)), demand=demand, capacity=100, vehicles=8)
    assert len(solved(problem, "nearest", 512).solution["routes"]) == 8


def test_tasks_wait_until_a_fleet_below_the_cheapest_one_serves_them():
    free = generated_routing("time-windows", 60, 0, 2)
    cheapest = solved(free, budget=64).solution
    built = solved(replace(free, data=free.data | {"vehicles": len(cheapest["routes"]) - 1}), budget=128)
    assert len(built.solution["routes"]) < len(cheapest["routes"])


def test_a_late_departure_keeps_a_shift_short():
    terms = {"demand": [0, 1, 1], "capacity": 9, "ready": [0, 50, 80], "due": [200, 60, 90], "service": 5}
    line = [(0, 0), (10, 0), (20, 0)]
    problem = time_windows("one shift", line, max_duration=55, **terms)
    assert solved(problem).solution["routes"] == [[1, 2]]
    assert timetable(problem, [0, 1, 2, 0]) == [(50, 50, 50), (60, 60, 65), (75, 80, 85), (105, 105, 105)]
    shorter = time_windows("two shifts", line, max_duration=54, **terms)
    assert all(len(solved(shorter, pipeline).solution["routes"]) == 2 for pipeline in PIPELINES)
    with pytest.raises(InputError, match="route 1 has a duration of 55"):
        check(shorter, {"routes": [[1, 2]]})


@pytest.mark.parametrize("kind", KINDS)
def test_distances_by_formula_give_the_routes_of_their_matrix(kind, monkeypatch):
    tabled = generated_routing(kind, 150, 0, 2)
    monkeypatch.setattr(problems, "_MOST_TABLED_PLACES", 10)
    computed = generated_routing(kind, 150, 0, 2)
    assert not isinstance(computed.distances, np.ndarray) and (np.asarray(computed.distances) == tabled.distances).all()
    built = solved(computed, budget=8)
    assert check(tabled, built.solution) == built.solution["cost"] < built.start_cost


def test_a_large_problem_needs_no_matrix():
    solved(generated_routing("cvrp", 5, 0, 0), "nearest", 1)
    tracemalloc.start()
    built = solved(generated_routing("cvrp", 6000, 0, 0), "nearest", time_limit=1e-9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert built.solution and peak < 6000**2


def test_parts_hold_each_task_once_and_lie_together():
    problem = tsp("line", np.random.default_rng(0).permutation([(x, 0) for x in range(101)]))
    parts = divided(problem, 30)
    assert sorted(np.concatenate(parts)) == list(range(1, 102)) and sorted(map(len, parts)) == [25, 25, 25, 26]
    assert all(np.ptp(problem.coordinates[part, 0]) == len(part) - 1 for part in parts)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_time_limit_replaces_the_budget_unless_one_is_given(pipeline, monkeypatch):
    problem, ticks = generated_routing("cvrp", 12, 0, 0), itertools.count()
    monkeypatch.setattr(allowance, "now", lambda: next(ticks))
    assert solved(problem, pipeline, 2, time_limit=30).steps == 2 and next(ticks) > 30
    assert solved(problem, pipeline, 3, time_limit=10**9, has_budget=True).steps == 3
    late = solved(problem, pipeline, 10**9, time_limit=0.5, has_budget=True)
    assert late.solution and late.steps <= 128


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


def test_rebuilding_beats_independent_constructions_under_rules_of_ones_own():
    problem = ORDERS(0, 25)
    rebuilt, independent = (solved(problem, pipeline, 768) for pipeline in ("learned", "learned-independent"))
    assert rebuilt.solution["cost"] == pytest.approx(check(problem, rebuilt.solution))
    assert rebuilt.solution["cost"] < independent.solution["cost"]
    assert rebuilt.solution == solved(problem, budget=768).solution


@pytest.mark.parametrize(
    ("kind", "rules"), list(zip(KINDS, (Tour, Capacitated, TimeWindows, SplitDelivery), strict=True))
)
def test_rebuilding_comes_near_the_compiled_search_under_the_same_rules(kind, rules):
    problem = generated_routing(kind, 16, 0, 0)
    own = Routing("own", rules, problem.distances, problem.coordinates, problem.data)
    assert check(problem, solved(own, budget=1024).solution) <= 1.05 * solved(problem, budget=64).solution["cost"]


def test_the_cheapest_path_joins_the_best_stretch_of_each_row():
    actions = np.array([[0, 2, 3, 4, 5, 6, 1, 7], [0, 3, 2, 4, 6, 5, 1, 7]])
    kinds = np.tile([Action.START, *[Action.TASK] * 5, Action.END, Action.FINISH], (2, 1))
    costs = np.array([[0, 1, 1, 1, 5, 5, 1, 2.0], [0, 4, 4, 1, 2, 2, 1, 2]])
    path, cost = cheapest_path(actions, kinds, costs, 0, np.random.default_rng(0))
    assert (path.tolist(), cost) == ([0, 2, 3, 4, 6, 5, 1], 10)


def test_rules_of_ones_own_refuse_nearest_and_a_policy_that_does_not_fit():
    with pytest.raises(InputError, match="nearest knows only"):
        solved(ORDERS(0), "nearest")
    with pytest.raises(InputError, match="a policy for tsp does not fit"):
        Sampler.of(ORDERS(0), shipped_route_policy("tsp"), np.random.default_rng(0), "cpu")
