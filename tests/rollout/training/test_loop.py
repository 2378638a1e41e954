"""What the one loop promises, for every trainer."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from optloom.agents.agent import load_agent
from optloom.agents.gym.evolution import flatten
from optloom.agents.policy import load_policy, pack
from optloom.agents.routing.policy import load_route_policy
from optloom.agents.trees.network import load_tree_policy
from optloom.rollout.cli import main
from optloom.rollout.training import loop, routes, trees
from optloom.rollout.training.agent import AgentTrainer
from optloom.rollout.training.checkpoint import load_checkpoint
from optloom.rollout.training.controller import ControllerTrainer
from optloom.rollout.training.designer import DesignerTrainer

EVOLUTION = "--population 4 --validation-count 2 --validate-every 1 --generations"
# For each: its class, its command up to the length, a short and a full length, and how to read what it exports.
TRAINERS = {
    "designer": (
        DesignerTrainer,
        "policy --problems kinks.py --effort 0.001 --imitate-effort 1e-7 --controller-effort 0.001 --rounds",
        (1, 2),
        lambda folder: pack(load_policy(folder))[0],
    ),
    "controller": (
        ControllerTrainer,
        f"controller --problems kinks.py --policy untrained --pipeline cma {EVOLUTION}",
        (2, 4),
        lambda folder: {"0": flatten(load_policy(folder).controller)},
    ),
    "agent": (
        AgentTrainer,
        f"agent --env Pendulum-v1 --hidden 2 --horizon 10 --recurrent --transfer environment memory {EVOLUTION}",
        (2, 4),
        lambda folder: {"0": load_agent(folder).weights},
    ),
    "routes": (
        routes.RouteTrainer,
        "routes --problems towns.tsp --shards 1 --steps",
        (2, 4),
        lambda folder: load_route_policy(folder).weights,
    ),
    "trees": (trees.TreeTrainer, "trees --problems edge.rules --shards 1 --budget", (3, 7), load_tree_policy),
}


@pytest.fixture(autouse=True)
def small(tmp_path, monkeypatch):
    with ZipFile(Path(__file__).with_name("runs-v1.zip")) as samples:
        samples.extractall(tmp_path, ["kinks.py", "towns.tsp", "edge.rules"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(routes, "_TASKS_PER_SHARD", 20)
    monkeypatch.setattr(routes, "_STEPS_PER_VALIDATION", 1)
    monkeypatch.setattr(routes, "_rate_share", lambda _: 1)  # The schedule follows --steps, which an extension changes.
    monkeypatch.setattr(trees, "_JOBS_PER_VALIDATION", 1)


@pytest.mark.parametrize("name", TRAINERS)
def test_a_training_resumes_extends_and_exports_its_best_weights(name, monkeypatch, capsys):
    trainer, command, (short, full), exported = TRAINERS[name]

    def train(out, length):
        return main(["train", *command.split(), str(length), "--workers", "0", "--out", out])

    def left_in(out):
        (arrays, record), best = load_checkpoint(Path(out), trainer.kind)
        record.pop("seconds", None)
        record.get("history", {}).pop("seconds", None)
        return arrays, record, best.score, exported(out)

    assert train("whole", full) == 0

    # Every step is interrupted once, just before its checkpoint.
    save, saves = loop.save_checkpoint, count()

    def save_at_the_second_attempt(folder, *arguments):
        if folder.name == "stopped" and next(saves) % 2 == 0:
            raise KeyboardInterrupt
        save(folder, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "save_checkpoint", save_at_the_second_attempt)
        statuses = list(iter(lambda: train("stopped", full), 0))
    assert set(statuses) == {130} and len(statuses) >= 5
    assert capsys.readouterr().err.count("the same command resumes the training in stopped") == len(statuses)
    np.testing.assert_equal(left_in("stopped"), left_in("whole"))

    assert train("extended", short) == 0
    assert left_in("extended")[1] != left_in("whole")[1]
    assert train("extended", full) == 0
    np.testing.assert_equal(left_in("extended"), left_in("whole"))

    # The second validation is made the best, and it stays so through an extension.
    validate, seen = trainer.validate, []

    def scripted(self):
        seen.append(validate(self))
        return replace(seen[-1], score={2: 5.0, 3: np.nan}.get(len(seen), 1.0))

    monkeypatch.setattr(trainer, "validate", scripted)
    assert train("peaked", short) == train("peaked", full) == 0
    np.testing.assert_equal(exported("peaked"), seen[1].weights)
    assert not np.array_equal(flatten(seen[1].weights), flatten(seen[-1].weights))


def test_a_checkpoint_that_lacks_a_part_is_refused(monkeypatch, capsys):
    command = ["train", *TRAINERS["agent"][1].split(), "1", "--workers", "0"]
    monkeypatch.setattr(AgentTrainer, "state", lambda _: ({}, {}))
    assert [main(command), main(command)] == [0, 2]
    assert "checkpoint.safetensors is damaged" in capsys.readouterr().err
