from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from optloom.agents.routing.decoder import untrained_policy
from optloom.agents.routing.gradients import greedy_costs
from optloom.agents.routing.policy import load_route_policy
from optloom.problems.errors import InputError
from optloom.problems.suites import suite
from optloom.rollout.training import routes
from optloom.rollout.training.loop import train
from optloom.rollout.training.options import RouteOptions

PROBLEMS = """
from optloom.problems.routing.generator import generated_routing
problems = [generated_routing("time-windows", 8, 0, index) for index in range(8)]
"""


def train_routes(options):
    train(routes.RouteTrainer, options)
    return load_route_policy(options.out)


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "_TASKS_PER_SHARD", 64)
    (tmp_path / "mine.py").write_text(PROBLEMS)
    return RouteOptions(problems=(str(tmp_path / "mine.py"),), out=tmp_path / "out", steps=4, shards=1, workers=0)


def test_training_on_ones_own_problems_shortens_their_routes(options):
    train_routes(replace(options, steps=40))
    problems = suite(options.problems[0])
    before, after = (greedy_costs(p, problems) for p in (untrained_policy(problems[0]), load_route_policy(options.out)))
    assert after.mean() < 0.95 * before.mean()


def test_feasible_routes_count_before_short_ones(options, monkeypatch):
    costs = iter([[np.nan, np.nan], [1.0, np.nan], [7.0, 9.0], [2.0, np.nan], [8.0, 9.0]])
    monkeypatch.setattr(routes, "_STEPS_PER_VALIDATION", 1)
    monkeypatch.setattr(routes, "greedy_costs", lambda *_: np.array(next(costs)))
    record = train_routes(options).record
    assert (record["step"], record["validation"], record["steps_done"]) == (2, -8, 4)


def test_a_policy_is_kept_though_no_route_is_feasible(options, monkeypatch):
    monkeypatch.setattr(routes, "greedy_costs", lambda *_: np.array([np.nan]))
    policy = train_routes(replace(options, steps=1))
    assert policy.weights and policy.record["step"] == 1


def test_a_training_is_not_resumed_with_other_rules(options, tmp_path):
    example = (Path(__file__).parents[3] / "examples" / "pickup_and_delivery.py").read_text()
    (tmp_path / "mine.py").write_text(example)
    train_routes(options := replace(options, steps=1))
    train_routes(options)
    (tmp_path / "mine.py").write_text(example.replace("return 50.0", "return 500.0"))
    with pytest.raises(InputError, match="was trained with problems"):
        train_routes(options)


def test_solutions_among_the_files_are_passed_over(options, tmp_path):
    nodes = "NODE_COORD_SECTION\n1 0 0\n2 3 4\n3 6 8\n"
    (tmp_path / "a.tsp").write_text(f"TYPE: TSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: EUC_2D\n{nodes}")
    (tmp_path / "a.sol").write_text("Route #1: 1 2 3\nCost 20\n")
    files = tuple(map(str, sorted(tmp_path.glob("a.*"))))
    assert train_routes(replace(options, problems=files, steps=1)).family == "tsp"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"steps": 0}, "--steps must be"),
        ({"rate": 0.0}, "--rate must be"),
        ({"problems": ("real-world",)}, "--problems takes"),
        ({"problems": ("tsp", "cvrp")}, "the same rules"),
        ({"policy": "missing"}, "no routing policy file"),
    ],
)
def test_bad_options_write_nothing(options, change, cause):
    with pytest.raises(InputError, match=cause):
        train_routes(replace(options, **change))
    assert not options.out.exists()
