import json
import shutil

import numpy as np
import pytest
from optloom.agents.nn.storage import save_arrays
from optloom.agents.policy import load_policy, pack
from optloom.operators import Pipeline
from optloom.rollout.cli import main
from optloom.rollout.training.checkpoint import CHECKPOINT_FILE, SETTINGS_FILE, kept_settings, load_checkpoint
from optloom.rollout.training.designer import DesignerTrainer
from optloom.rollout.training.options import Options
from optloom.rollout.training.workspace import Workspace
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

PROBLEMS = """
import numpy as np
from optloom import Problem

problems = [
    Problem(lambda x, c=c: np.abs(x - c).sum(axis=1), [(-1, 2)] * 2, name=f"kink {c}", vectorized=True, budget=120)
    for c in (0.1, 0.4, 0.9, 1.3)
]
"""


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    problems = tmp_path_factory.mktemp("input") / "kinks.py"
    problems.write_text(PROBLEMS)

    def train(out, *flags, workers=0, controller=True):
        common = ["--problems", str(problems), "--effort", "0.001", "--imitate-effort", "1e-7", "--rounds", "1"]
        flags = ["--controller-effort", "0.001", *flags] if controller else flags
        return main(["train", *common, "--workers", str(workers), "--out", str(out), *flags])

    return train


@pytest.fixture(scope="module")
def finished(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    assert command(folder) == 0
    return folder


def checkpoint(folder):
    (arrays, record), _ = load_checkpoint(folder, DesignerTrainer.kind)
    return arrays | record


def assert_same_training(folder, other):
    ours, theirs = checkpoint(folder), checkpoint(other)
    np.testing.assert_equal(pack(load_policy(folder))[0], pack(load_policy(other))[0])
    np.testing.assert_equal(ours["table"], theirs["table"])
    assert ours["history"]["validation"] == theirs["history"]["validation"]
    assert ours["history"]["episodes"] == theirs["history"]["episodes"]


def test_a_training_leaves_the_best_policy_its_record_a_portfolio_and_curves(finished):
    record = load_policy(finished).record
    assert record == json.loads((finished / "record.json").read_text())
    assert [entry["after"] for entry in record["validation"]] == [
        "imitate",
        "schedule 1",
        "controller 1",
        "reinforce 1",
    ]
    assert checkpoint(finished)["validated"].mean() == max(entry["fitness"] for entry in record["validation"])
    assert str(finished.parent) not in json.dumps(record)
    assert str(Pipeline.parse((finished / "portfolio.txt").read_text())) == record["finalists"][0]["pipeline"]
    tags = EventAccumulator(str(finished / "tensorboard")).Reload().Tags()["scalars"]
    assert {"search/best_fitness", "imitate/loss", "reinforce/states", "validation/fitness"} <= set(tags)


def test_the_controller_stage_is_left_out_unless_it_is_asked_for(command, tmp_path):
    assert command(tmp_path, controller=False) == 0
    record = load_policy(tmp_path).record
    assert [entry["after"] for entry in record["validation"]] == ["imitate", "schedule 1", "reinforce 1"]
    assert not (tmp_path / "controller-1").exists()


def test_further_rounds_are_as_large_as_the_first(command, finished, tmp_path):
    flags = "--policy", str(finished), "--stages", "reinforce", "--reinforce-effort", "0.016"
    assert command(tmp_path, *flags) == command(tmp_path, *flags, "--rounds", "2") == 0
    updates = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("reinforce/states")
    assert [event.step for event in updates] == [1, 2, 3, 4]


def test_two_workers_train_the_same_weights(command, finished, tmp_path):
    assert command(tmp_path, workers=2) == 0
    assert_same_training(tmp_path, finished)


def test_the_search_runs_alone_and_finds_the_same(command, tmp_path):
    alone, before_imitation = tmp_path / "alone", tmp_path / "before"
    assert command(alone, "--stages", "search") == command(before_imitation, "--stages", "search", "imitate") == 0
    assert (alone / "portfolio.txt").read_text() == (before_imitation / "portfolio.txt").read_text()
    assert not (alone / "policy.safetensors").exists()


def test_fine_tuning_keeps_only_the_gains_that_are_shown(command, finished, tmp_path):
    assert command(tmp_path, "--policy", str(finished), "--stages", "imitate", "reinforce") == 0
    record = load_policy(tmp_path).record
    assert record["started_from"] == load_policy(finished).record
    assert record["validation"][0]["after"] == "start"
    assert all(entry["kept"] == (entry["low"] > 1) for entry in record["validation"][1:])
    kept = [entry for entry in record["validation"] if entry["kept"]]
    assert checkpoint(tmp_path)["validated"].mean() == kept[-1]["fitness"]
    same = np.array_equal(*(load_policy(own).designer.weights["token_bias"] for own in (tmp_path, finished)))
    assert same == (len(kept) == 1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--search-effort", "0"], "--search-effort must be above 0"),
        (["--controller-effort", "nan"], "--controller-effort must be above 0"),
        (["--seed", "-1"], "--seed"),
        (["--stages", "polish"], "polish"),
        (["--policy", "missing.safetensors"], "no policy at"),
        (["--plugin", "missing.py"], "missing.py"),
        (["--pipeline", "start > cmaa"], "cmaa"),
        (["--budget", "lots"], "lots"),
    ],
)
def test_bad_input_is_one_line_and_creates_nothing(command, tmp_path, capsys, flags, cause):
    assert command(tmp_path / "out", *flags) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


def test_a_folder_is_protected(command, finished, tmp_path, capsys):
    def refusal(out, *flags):
        assert command(out, *flags) == 2
        return capsys.readouterr().err

    assert "seed = 0, not 1" in refusal(finished, "--seed", "1")
    with Workspace(Options(out=tmp_path / "busy")) as busy:
        busy.claim({})
        assert "another training" in refusal(tmp_path / "busy")
    assert "not a training's" in refusal(tmp_path)
    damaged = shutil.copytree(finished, tmp_path / "damaged")
    (damaged / CHECKPOINT_FILE).write_bytes(b"half")
    assert "damaged" in refusal(damaged)


def test_other_starting_weights_or_presets_are_refused(command, finished, tmp_path, capsys):
    folder = shutil.copytree(finished, tmp_path / "out")
    save_arrays(folder / SETTINGS_FILE, {}, kept_settings(folder) | {"starting point": "b7ab"}, "training settings")
    assert command(folder) == 2 and "starting point" in capsys.readouterr().err
