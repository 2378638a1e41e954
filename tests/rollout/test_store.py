import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import optloom
import pytest
from optloom import Problem
from optloom.agents.policy import Policy, untrained_designer
from optloom.problems import InputError

SAMPLE = Path(__file__).parent / "samples" / "run-v1"
BOX = [(-5, 5)] * 2
QUICK = {"pipeline": "cma", "budget": 100, "repeats": 2, "workers": 0}
FILE = "import optloom\nproblems = [optloom.Problem(lambda x: x @ x + {}, [(-1, 2)] * 2)]\n"


class Flaky:
    """Counts its calls, and raises `trouble` at the call numbered `at`."""

    def __init__(self, trouble=None, at=None):
        self.trouble, self.at, self.calls = trouble, at, 0

    def __call__(self, x):
        self.calls += 1
        if self.calls == self.at:
            raise self.trouble
        return float(((x - 1) ** 2).sum())


def run_flaky(fun, out):
    return optloom.run([Problem(fun, BOX, name=name) for name in "abc"], out=out, **QUICK)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_resuming_does_only_failed_episodes(tmp_path, assert_same_results):
    assert run_flaky(Flaky(OSError, at=250), tmp_path).ok.sum() == 5
    fun = Flaky()
    assert_same_results(run_flaky(fun, tmp_path), run_flaky(Flaky(), None))
    run_flaky(fun, tmp_path)
    assert fun.calls == 100
    assert len((tmp_path / "results.csv").read_text().splitlines()) == 7


def test_ctrl_c_keeps_what_has_arrived(tmp_path, assert_same_results):
    with pytest.raises(KeyboardInterrupt):
        run_flaky(Flaky(KeyboardInterrupt, at=450), tmp_path)
    partial = optloom.load(tmp_path)
    kept = partial.ok.sum()
    assert kept >= 3
    assert (partial.status == "missing").sum() == 6 - kept
    assert f"not run yet: {6 - kept}" in partial.summary()
    fun = Flaky()
    assert_same_results(run_flaky(fun, tmp_path), run_flaky(Flaky(), None))
    assert fun.calls == 100 * (6 - kept)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"budget": "60D"}, "budget was '100' and is now '60D'"),
        ({"repeats": 3}, "repeats was 2"),
        ({"pipeline": "bfgs"}, "pipeline was"),
        ({"problems": Problem(np.sum, BOX, name="other")}, "name was 'sum' and is now 'other'"),
        ({"problems": Problem(np.sum, [(-5, 6)] * 2)}, "bounds of the problem 'sum' changed"),
        ({"problems": Problem(lambda x: x[0], BOX, name="sum")}, "code"),
    ],
)
def test_other_settings_are_refused_and_nothing_is_touched(tmp_path, change, named):
    options = QUICK | {"problems": Problem(np.sum, BOX), "out": tmp_path}
    optloom.run(**options)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=named):
        optloom.run(**options | change)
    assert contents(tmp_path) == before
    assert optloom.run(**options, timeout=100).ok.all()


def test_an_edited_file_or_policy_is_another_setting(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(FILE.format(1))
    options = {"budget": 50, "workers": 0, "out": tmp_path / "run"}
    optloom.run(file, policy=Policy(untrained_designer(0)), **options)
    with pytest.raises(InputError, match="policy was"):
        optloom.run(file, policy=Policy(untrained_designer(1)), **options)
    file.write_text(FILE.format(2))
    with pytest.raises(InputError, match=r"files changed: mine\.py"):
        optloom.run(file, policy=Policy(untrained_designer(0)), **options)


def test_other_peoples_files_are_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("precious")
    with pytest.raises(InputError, match="no run to resume"):
        run_flaky(Flaky(), tmp_path)
    with pytest.raises(InputError, match="is a file"):
        run_flaky(Flaky(), tmp_path / "results.csv")
    assert (tmp_path / "results.csv").read_text() == "precious"


def test_the_stored_sample_of_version_1_loads():
    results = optloom.load(SAMPLE)
    assert [problem.name for problem in results.problems] == ["bowl", "broken"]
    assert results.status.tolist() == [["ok", "ok"], ["error", "error"]]
    assert results.evaluations[0].tolist() == [60, 60]
    np.testing.assert_allclose(results.best_cost[0], ((results.best_x[0] - 1) ** 2).sum(axis=1))
    np.testing.assert_array_equal(results.curves[0, :, -1], results.best_cost[0])
    assert results.features.shape == (2, 2, len(results.feature_names))
    assert "ZeroDivisionError" in results.summary()


def execute(statement):
    def change(path):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(statement)

    return change


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (execute("PRAGMA user_version = 3"), "format version 3"),
        (execute("PRAGMA application_id = 0"), "not the database of an optloom run"),
        (execute("DROP TABLE episodes"), "damaged"),
        (execute("UPDATE run SET value = '{'"), "damaged"),
        (execute("UPDATE episodes SET trace_costs = x'00'"), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: path.write_bytes(b"not a database" * 100), "damaged"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.unlink(), "not a run folder"),
    ],
)
def test_a_damaged_or_newer_folder_is_a_clear_error(tmp_path, damage, message):
    folder = shutil.copytree(SAMPLE, tmp_path / "run")
    damage(folder / "run.sqlite")
    with pytest.raises(InputError, match=message):
        optloom.load(folder).curves  # noqa: B018


def test_a_folder_of_version_1_takes_new_episodes(tmp_path, assert_same_results):
    run_flaky(Flaky(OSError, at=250), tmp_path)
    for change in ("DROP TABLE solutions", "DROP TABLE maps", "DELETE FROM run WHERE key = 'kind'"):
        execute(change)(tmp_path / "run.sqlite")
    execute("PRAGMA user_version = 1")(tmp_path / "run.sqlite")
    assert_same_results(run_flaky(Flaky(), tmp_path), run_flaky(Flaky(), None))


def test_reading_and_comparing_runs_does_not_import_numba(processes):
    program = f"import sys, optloom; optloom.compare({str(SAMPLE)!r}).table(); assert 'numba' not in sys.modules"
    status, _, errors = processes.finish(processes.start("-c", program))
    assert status == 0, errors
