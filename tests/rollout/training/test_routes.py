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
from optloom.rollout.training.route_options import RouteOptions

PROBLEMS = """
from optloom.problems.routing.generator import generated_routing
problems = [generated_routing("time-windows", 8, 0, index) for index in range(8)]
"""


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "_TASKS_PER_SHARD", 64)
    (tmp_path / "mine.py").write_text(PROBLEMS)
    return RouteOptions(problems=(str(tmp_path / "mine.py"),), out=tmp_path / "run", steps=4, shards=1, workers=0)


def test_training_on_ones_own_problems_shortens_their_routes(options):
    routes.train_routes(replace(options, steps=40))
    problems = suite(options.problems[0])
    before, after = (greedy_costs(p, problems) for p in (untrained_policy(problems[0]), load_route_policy(options.out)))
    assert after.mean() < 0.95 * before.mean()


def test_a_stopped_run_resumes_to_the_same_weights(options, tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "_STEPS_PER_CHECKPOINT", 2)
    whole, lesson = routes.train_routes(replace(options, out=tmp_path / "whole")), routes._shard_lesson

    def interrupted(source, policy, seed, device):
        if seed[1] == 4:
            raise KeyboardInterrupt
        return lesson(source, policy, seed, device)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(routes, "_shard_lesson", interrupted)
        routes.train_routes(options)
    assert load_route_policy(options.out).record["steps_done"] == 2
    resumed = routes.train_routes(options)
    assert all(np.array_equal(array, resumed.weights[name]) for name, array in whole.weights.items())
    with pytest.raises(InputError, match="steps = 4, not 5"):
        routes.train_routes(replace(options, steps=5))


def test_a_run_is_not_resumed_with_other_rules(options, tmp_path):
    example = (Path(__file__).parents[3] / "examples" / "pickup_and_delivery.py").read_text()
    (tmp_path / "mine.py").write_text(example)
    routes.train_routes(options := replace(options, steps=1))
    routes.train_routes(options)
    (tmp_path / "mine.py").write_text(example.replace("return 50.0", "return 500.0"))
    with pytest.raises(InputError, match="was trained with problems"):
        routes.train_routes(options)


def test_solutions_among_the_files_are_passed_over(options, tmp_path):
    nodes = "NODE_COORD_SECTION\n1 0 0\n2 3 4\n3 6 8\n"
    (tmp_path / "a.tsp").write_text(f"TYPE: TSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: EUC_2D\n{nodes}")
    (tmp_path / "a.sol").write_text("Route #1: 1 2 3\nCost 20\n")
    files = tuple(map(str, sorted(tmp_path.glob("a.*"))))
    assert routes.train_routes(replace(options, problems=files, steps=1)).family == "tsp"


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
        routes.train_routes(replace(options, **change))
    assert not options.out.exists()
