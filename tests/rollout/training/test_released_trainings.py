"""`runs-v1.zip` holds what optloom 0.2.0 left of four trainings, with their inputs and without TensorBoard.

The routes were interrupted after step 50, and the rest stopped short of the commands below. `sparse.safetensors` is the
shipped TSP policy with most weights near zero, so that its checkpoint packs small. `recipe-v1.zip` holds the
default recipe of 0.2.0, which had the controller stage, interrupted in its last step.
"""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from optloom.agents.agent import load_agent
from optloom.agents.policy import load_policy
from optloom.agents.routing.policy import load_route_policy
from optloom.agents.trees.network import load_tree_policy
from optloom.operators import Pipeline
from optloom.problems.packets import Tree, read_rules
from optloom.problems.packets.checking import check
from optloom.rollout import cli
from optloom.rollout.training.checkpoint import load_checkpoint
from optloom.rollout.training.designer import DesignerTrainer
from optloom.rollout.training.options import DesignerOptions
from optloom.rollout.training.routes import RouteTrainer
from optloom.rollout.training.workspace import Workspace
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

EVOLUTION = "--population 4 --validation-count 2 --validate-every 1 --generations 4"
COMMANDS = {
    "policy": "--problems kinks.py --effort 0.001 --imitate-effort 1e-7 --rounds 1",
    "routes": "--problems towns.tsp --policy sparse.safetensors --steps 52 --shards 1",
    "trees": "--problems edge.rules --budget 20 --shards 1",
    "agent": f"--env CartPole-v1 --hidden 2 --horizon 25 --recurrent --transfer environment memory {EVOLUTION}",
    "controller": f"--problems kinks.py --policy untrained --pipeline cma {EVOLUTION}",
}


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    for name in ("runs-v1.zip", "recipe-v1.zip"):
        with ZipFile(Path(__file__).with_name(name)) as samples:
            samples.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)


def train(kind, out):
    return cli.main(["train", kind, *COMMANDS[kind].split(), "--workers", "0", "--out", out])


def resumed(kind, tag):
    """The steps that the resumed run took, with the figure at each."""
    assert train(kind, kind) == 0
    return {event.step: event.value for event in EventAccumulator(f"{kind}/tensorboard").Reload().Scalars(tag)}


def test_what_the_trainings_exported_still_loads():
    routes, agent = load_route_policy("routes"), load_agent("agent")
    assert (routes.family, routes.record["steps_done"]) == ("tsp", 50)
    assert agent.network.recurrent and agent.record["generation"] == 2
    assert load_policy("controller").record["controller"]["validation_speed_up"] == pytest.approx(1.053, abs=1e-3)
    assert not np.array_equal(load_tree_policy("trees")["logit"], load_tree_policy()["logit"])
    tree = Tree.load("trees/trees/edge.json")
    assert (tree.measures.accesses, tree.measures.updates) == (4, 12)
    check(read_rules("edge.rules"), [tree], 2000)


def test_routes_resume():
    before = load_route_policy("routes").weights["gains.bias"]
    assert resumed("routes", "samples/cost") == pytest.approx({51: 346.8, 52: 346.9}, rel=0.01)
    (arrays, _), best = load_checkpoint(Path("routes"), RouteTrainer.kind)
    assert 0 < np.abs(arrays["weights/gains.bias"] - before).max() < 1e-4
    assert load_route_policy("routes").record["steps_done"] == 52 and best.step in (50, 52)


def test_trees_resume():
    costs = resumed("trees", "best_cost/edge")
    assert min(costs) > 10 and max(costs) == 20 and max(costs.values()) <= 4
    check(read_rules("edge.rules"), [Tree.load("trees/trees/edge.json")], 2000)


def test_an_agent_resumes_to_the_weights_of_an_unbroken_training():
    assert list(resumed("agent", "fitness/mean")) == [3, 4] and train("agent", "whole") == 0
    np.testing.assert_allclose(load_agent("agent").weights, load_agent("whole").weights, atol=1e-9)


def test_a_controller_resumes():
    before = load_policy("controller").record["controller"]["validation_speed_up"]
    assert list(resumed("controller", "fitness/mean")) == [3, 4]
    assert load_policy("controller").record["controller"]["validation_speed_up"] >= before


def test_the_recipe_resumes_with_its_controller_stage():
    assert train("policy", "designer") == 0
    entries = load_policy("designer").record["validation"]
    assert [entry["after"] for entry in entries] == ["imitate", "schedule 1", "controller 1", "reinforce 1"]
    assert "imitate/loss" not in EventAccumulator("designer/tensorboard").Reload().Tags()["scalars"]
    assert load_checkpoint(Path("designer"), DesignerTrainer.kind)[1].score == max(own["fitness"] for own in entries)


def test_a_stored_checkpoint_of_the_first_format_still_loads():
    options = DesignerOptions(out=Path(__file__).parent / "checkpoint-v1")
    trainer = DesignerTrainer(options, Workspace(options))
    trainer.restore(load_checkpoint(options.out, trainer.kind)[0])
    state = trainer.recipe.state
    assert (state.steps_done, state.finalists, state.table.shape) == (3, (Pipeline.parse("cma"),), (1, 2))
    assert state.population.hall_of_fame == state.finalists
