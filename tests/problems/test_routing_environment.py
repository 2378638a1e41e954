import runpy
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from optloom.agents.nn.decoding import decode, sampler
from optloom.problems.errors import InputError
from optloom.problems.routing.environment import Action, Routes
from optloom.problems.routing.feasibility import check
from optloom.problems.routing.generator import generated_routing
from optloom.problems.routing.problem import KINDS, MAX_TASKS, Routing, cvrp, split_delivery, time_windows, tsp
from optloom.problems.routing.rules import Capacitated, Charge, Rules
from optloom.problems.routing.variables import TaskValue, WorkerValue

LINE = [(0, 0), (1, 0), (2, 0), (3, 0)]


def at_random(problems, samples):
    routes = Routes(problems, samples)
    decode(routes, lambda _: torch.zeros(routes.allowed().shape), sampler(np.random.default_rng(0)))
    return routes


def solutions(routes):
    for steps in zip(*(column.tolist() for column in routes.steps()), strict=True):
        solution = {"routes": [], "amounts": [], "workers": [], "cost": sum(steps[3])}
        for action, index, amount, _ in zip(*steps, strict=True):
            if action == Action.START:
                solution["routes"].append([])
                solution["amounts"].append([])
                solution["workers"].append(index)
            elif action == Action.TASK:
                solution["routes"][-1].append(index)
                solution["amounts"][-1].append(amount)
        yield solution


def take(routes, *actions):
    for action in actions:
        routes.step(torch.tensor([action]))
    return routes.allowed()[0].nonzero().flatten().tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_any_allowed_actions_give_routes_that_pass_the_independent_check(kind):
    problems = [generated_routing(kind, 12, 0, index) for index in range(12)]
    routes = at_random(problems, 8)
    assert routes.feasible().all()
    for row, solution in enumerate(solutions(routes)):
        assert check(problems[row // 8], solution) == pytest.approx(solution["cost"])


def test_the_actions_are_starts_ends_tasks_and_finish():
    routes = Routes([cvrp("line", LINE, demand=[0, 1, 2, 1], capacity=2)], 1)
    assert take(routes) == [0]
    assert take(routes, 0) == [2, 3, 4]
    assert take(routes, 2) == [1, 4]
    assert take(routes, 4, 1, 0, 3) == [1]
    assert take(routes, 1) == [5] and not routes.finished()
    assert take(routes, 5, 5) == [5] and routes.feasible()
    assert routes.steps().cost.tolist() == [[0, 1, 2, 3, 0, 2, 2, 0, 0]]


@pytest.mark.parametrize("actions", [[2], [0, 1], [0, 2, 2], [0, 2, 3], [0, 5], [-6], [6]])
def test_a_masked_action_is_an_error(actions):
    with pytest.raises(InputError, match=f"action {actions[-1]} is masked in row 0"):
        take(Routes([cvrp("line", LINE, demand=[0, 1, 2, 1], capacity=2)], 1), *actions)


def test_running_out_of_workers_is_infeasible():
    routes = Routes([cvrp("line", LINE, demand=[0, 1, 2, 1], capacity=2, vehicles=2)], 1)
    assert take(routes, 0, 2, 1, 0, 3, 1) == [5]
    assert routes.finished() and not routes.feasible()


class NeverHome(Rules):
    def allowed_end(self):
        return False


def test_a_forbidden_end_stays_shut_when_tasks_run_out():
    routes = at_random([Routing("line", NeverHome, coordinates=LINE)], 2)
    assert not routes.feasible().any() and not (routes.steps().action == Action.END).any()


@pytest.mark.parametrize(
    ("method", "answer", "cause"),
    [
        ("allowed_tasks", lambda self: self.demand.open[..., 1:], r"samples, 4\), not torch.bool .* \(1, 2, 3\)"),
        ("allowed_tasks", lambda self: self.demand.open[0], r"not torch.bool of the shape \(2, 4\)"),
        ("allowed_tasks", lambda self: self.demand.open.long(), "booleans .* not torch.int64"),
        ("allowed_tasks", lambda self: self.demand.open.numpy(), "not ndarray"),
        ("allowed_starts", lambda self: True, "types of worker.*not bool"),
        ("allowed_end", lambda self: self.demand.open.any(2), r"samples, 1\), not .* \(1, 2\)"),
        ("complete", lambda self: None, "not NoneType"),
        ("amount", lambda self, event: self.demand.left, "numbers"),
        ("cost_at_start", lambda self: self.edges.to_each, r"numbers .* \(1, 2, 4\)"),
        ("cost_at_end", lambda self: Charge(1.0, self.demand.open), "booleans"),
        ("__init__", lambda self, batch: None, "call super"),
    ],
)
def test_a_wrong_answer_from_the_rules_names_its_method(method, answer, cause):
    with pytest.raises(InputError, match=rf"Mine\.{method} must .*{cause}"):
        at_random([Routing("line", type("Mine", (Rules,), {method: answer}), coordinates=LINE)], 2)


def test_missing_data_is_named():
    with pytest.raises(InputError, match=r"the rules read 'demand', but .* only \['demands'\]"):
        Routes([Routing("line", Capacitated, coordinates=LINE, data={"demands": [0, 1, 1, 1]})], 1)


class MixedFleet(Capacitated):
    def __init__(self, batch):
        super().__init__(batch)
        self.fee = WorkerValue(batch, batch["fee"])
        self.toll = TaskValue(batch, batch["toll"])

    def cost_at_start(self):
        return self.fee.now

    def cost_at_task(self):
        return Charge(self.edges.last_to_this + self.toll.now, feasible=self.edges.last_to_this < 3)

    def cost_at_finish(self):
        return self.workers.left.sum(2, keepdim=True)


def test_types_of_worker_and_every_cost_and_flag():
    data = {"demand": [0, 2, 2, 2], "capacity": [1, 6], "vehicles": [1, 2], "fee": [5, 70], "toll": [0, 100, 0, 0]}
    problem = Routing("line", MixedFleet, coordinates=LINE, data=data)
    assert check(problem, {"routes": [[1, 2, 3]], "workers": [1]}) == 70 + 100 + 6 + 2
    with pytest.raises(InputError, match="infeasible"):
        check(problem, {"routes": [[3, 2, 1]], "workers": [1]})
    too_small = Routes([problem], 1)
    assert take(too_small, 0) == [7] and not too_small.feasible()


def test_the_example_fetches_each_parcel_before_delivering_it():
    problem = runpy.run_path(Path(__file__).parents[2] / "examples" / "pickup_and_delivery.py")["problems"][0]
    routes = at_random([problem], 20)
    assert routes.feasible().all()
    for solution in solutions(routes):
        assert sorted(task for route in solution["routes"] for task in route) == list(range(1, 25))
        cost = 0
        for route in solution["routes"]:
            assert all(route.index(task) < route.index(task + 12) for task in route if task <= 12)
            assert np.cumsum(problem.data["weight"][route]).max() <= 10
            cost += 50 + sum(problem.distances[edge] for edge in pairwise([0, *route, 0]))
        assert cost == pytest.approx(solution["cost"])


WINDOWS = {"demand": [0, 1, 1, 1], "capacity": 2, "ready": [0, 5, 0, 0], "due": [20, 9, 6, 9], "service": 1}


@pytest.mark.parametrize(
    ("problem", "solution", "cause"),
    [
        (tsp("line", LINE), {"routes": [[1, 2, 3]]}, "task 4 is not served"),
        (tsp("line", LINE), {"routes": [[1, 2], [3, 4]]}, "2 routes are more than the 1"),
        (tsp("line", LINE), {"routes": [[1, 2, 3, 4, 2]]}, "task 2 is served more than once"),
        (tsp("line", LINE), {"routes": [[0, 1, 2, 3]]}, "no task 0"),
        (time_windows("line", LINE, **WINDOWS), {"routes": [[3, 2, 1]]}, "route 1 carries 3"),
        (time_windows("line", LINE, **WINDOWS), {"routes": [[3], [1, 2]]}, "route 2 reaches place 2 at 7"),
        (
            split_delivery("line", LINE[:2], demand=[0, 3], capacity=2),
            {"routes": [[1], [1]], "amounts": [[2], [0.5]]},
            "task 1 gets 2.5",
        ),
    ],
)
def test_the_check_names_the_broken_rule(problem, solution, cause):
    with pytest.raises(InputError, match=cause):
        check(problem, solution)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tsp("t"), "needs coordinates or distances"),
        (lambda: tsp("t", [(0, np.nan)]), "coordinates must be finite"),
        (lambda: tsp("t", np.zeros((MAX_TASKS + 1, 2))), "from 1 to 50,000 tasks"),
        (lambda: tsp("t", distances=[[0, -1], [1, 0]]), "place 0 to place 1 is negative"),
        (lambda: tsp("t", distances=[[0, 1]]), "must have the shape"),
        (lambda: cvrp("c", LINE, demand=[1, 1, 1], capacity=2), "4 numbers, the depot's first"),
        (lambda: cvrp("c", LINE, demand=[0, 1, 3, 1], capacity=2), "task 2 needs 3"),
        (lambda: cvrp("c", LINE, demand=[0, 2, 2, 2], capacity=2, vehicles=2), "does not fit into 2 vehicles"),
        (lambda: time_windows("w", LINE, **WINDOWS | {"due": [20, 9, 1, 9]}), "no vehicle can serve place 2"),
        (lambda: Routing("r", "vrp", coordinates=LINE), "the rules must be"),
    ],
)
def test_bad_data_names_its_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
