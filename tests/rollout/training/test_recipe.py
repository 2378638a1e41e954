import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from optloom.agents.nn.storage import save_arrays
from optloom.agents.policy import load_policy, pack
from optloom.operators import Pipeline
from optloom.rollout.cli import main
from optloom.rollout.training.checkpoint import Checkpoint
from optloom.rollout.training.folder import CHECKPOINT_FILE, SETTINGS_FILE, kept_settings, training_folder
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

    def train(out, *flags, workers=0):
        common = ["--problems", str(problems), "--effort", "0.001", "--imitate-effort", "1e-7", "--rounds", "1"]
        return main(["train", *common, "--workers", str(workers), "--out", str(out), *flags])

    return train


@pytest.fixture(scope="module")
def finished(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert command(folder) == 0
    return folder


def assert_same_run(folder, other):
    ours, theirs = (Checkpoint.load(run) for run in (folder, other))
    np.testing.assert_equal(pack(load_policy(folder))[0], pack(load_policy(other))[0])
    np.testing.assert_equal(ours.table, theirs.table)
    assert ours.history["validation"] == theirs.history["validation"]
    assert ours.history["episodes"] == theirs.history["episodes"]


def test_a_run_leaves_the_best_policy_its_record_a_portfolio_and_curves(finished):
    record = load_policy(finished).record
    assert record == json.loads((finished / "record.json").read_text())
    assert [entry["after"] for entry in record["validation"]] == [
        "imitate",
        "schedule 1",
        "controller 1",
        "reinforce 1",
    ]
    assert Checkpoint.load(finished).validated.mean() == max(entry["fitness"] for entry in record["validation"])
    assert str(finished.parent) not in json.dumps(record)
    assert str(Pipeline.parse((finished / "portfolio.txt").read_text())) == record["finalists"][0]["pipeline"]
    tags = EventAccumulator(str(finished / "tensorboard")).Reload().Tags()["scalars"]
    assert {"search/best_fitness", "imitate/loss", "reinforce/fitness", "validation/fitness"} <= set(tags)


def test_a_run_that_is_stopped_in_every_step_equals_an_undisturbed_one(command, finished, tmp_path, monkeypatch):
    save, attempts = Checkpoint.save, []

    def save_at_the_second_attempt(state, folder):
        attempts.append(state.steps_done)
        if attempts.count(state.steps_done) == 1:
            raise KeyboardInterrupt
        save(state, folder)

    monkeypatch.setattr(Checkpoint, "save", save_at_the_second_attempt)
    steps = Checkpoint.load(finished).steps_done
    assert [command(tmp_path) for _ in range(steps + 1)] == [130] * steps + [0]
    assert_same_run(tmp_path, finished)


def test_two_workers_train_the_same_weights(command, finished, tmp_path):
    assert command(tmp_path, workers=2) == 0
    assert_same_run(tmp_path, finished)


def test_the_search_runs_alone_and_finds_the_same(command, tmp_path):
    alone, before_imitation = tmp_path / "alone", tmp_path / "before"
    assert command(alone, "--stages", "search") == command(before_imitation, "--stages", "search", "imitate") == 0
    assert (alone / "portfolio.txt").read_text() == (before_imitation / "portfolio.txt").read_text()
    assert not (alone / "policy.safetensors").exists()


def test_fine_tuning_never_returns_a_policy_that_validates_worse(command, finished, tmp_path):
    assert command(tmp_path, "--policy", str(finished), "--stages", "imitate", "reinforce") == 0
    record = load_policy(tmp_path).record
    assert record["started_from"] == load_policy(finished).record
    assert record["validation"][0]["after"] == "start"
    assert Checkpoint.load(tmp_path).validated.mean() >= record["validation"][0]["fitness"]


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
    assert command(tmp_path / "run", *flags) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "run").exists()


def test_a_folder_is_protected(command, finished, tmp_path, capsys):
    def refusal(out, *flags):
        assert command(out, *flags) == 2
        return capsys.readouterr().err

    assert "seed = 0, not 1" in refusal(finished, "--seed", "1")
    with training_folder(tmp_path / "busy", {}):
        assert "another run" in refusal(tmp_path / "busy")
    assert "not a training run's" in refusal(tmp_path)
    damaged = shutil.copytree(finished, tmp_path / "damaged")
    (damaged / CHECKPOINT_FILE).write_bytes(b"half")
    assert "damaged" in refusal(damaged)


@pytest.mark.parametrize(("name", "status"), [("starting weights and presets", 0), ("starting point", 2)])
def test_only_a_run_of_version_0_1_resumes_under_other_presets(command, finished, tmp_path, name, status):
    folder = shutil.copytree(finished, tmp_path / "run")
    settings = kept_settings(folder)
    del settings["starting point"]
    save_arrays(folder / SETTINGS_FILE, {}, settings | {name: "b7abd362a2d2"}, "training settings")
    assert [command(folder), command(folder), command(folder, "--seed", "1")] == [status, status, 2]


def test_a_stored_checkpoint_of_the_first_format_still_loads():
    state = Checkpoint.load(Path(__file__).parent / "checkpoint-v1")
    assert (state.steps_done, state.finalists, state.table.shape) == (3, (Pipeline.parse("cma"),), (1, 2))
