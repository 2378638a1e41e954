import re
import shutil
import sqlite3
from contextlib import closing
from functools import partial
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
    assert fun.calls == 100 + 2 * 3  # Each resume evaluates one stored point of each problem.
    assert len((tmp_path / "results.csv").read_text().splitlines()) == 7


def test_ctrl_c_keeps_what_has_arrived(tmp_path, assert_same_results):
    with pytest.raises(KeyboardInterrupt):
        run_flaky(Flaky(KeyboardInterrupt, at=450), tmp_path)
    stopped = optloom.load(tmp_path)
    kept = stopped.ok.sum()
    assert kept >= 3
    assert (stopped.status == "missing").sum() == 6 - kept
    assert f"not run yet: {6 - kept}" in stopped.summary()
    fun = Flaky()
    assert_same_results(run_flaky(fun, tmp_path), run_flaky(Flaky(), None))
    assert fun.calls == 100 * (6 - kept) + stopped.ok.any(axis=1).sum()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"budget": "60D"}, "budget was '100' and is now '60D'"),
        ({"repeats": 3}, "repeats was 2"),
        ({"pipeline": "bfgs"}, "pipeline was"),
        ({"problems": Problem(np.sum, BOX, name="other")}, "name was 'sum' and is now 'other'"),
        ({"problems": Problem(np.sum, [(-5, 6)] * 2)}, "bounds of the problem 'sum' changed"),
        ({"problems": Problem(lambda x: x[0], BOX, name="sum")}, "the problem 'sum' changed: a point that cost"),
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
    with pytest.raises(InputError, match=r"a point that cost .* now costs"):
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
        (execute("PRAGMA user_version = 4"), "format version 4"),
        (execute("PRAGMA application_id = 0"), "not the database of an optloom run"),
        (execute("DROP TABLE episodes"), "damaged"),
        (execute("UPDATE run SET value = '{'"), "damaged"),
        (execute("UPDATE episodes SET trace_costs = x'00'"), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-10]), "damaged"),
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


def bowl(x):
    return float(((x - 1) ** 2).sum())


def test_a_folder_of_version_1_takes_new_episodes(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "run")
    problems = [Problem(bowl, BOX, optimum=0), Problem(bowl, BOX, name="broken")]
    results = optloom.run(problems, out=folder, **QUICK | {"budget": 60})
    assert optloom.load(folder).ok.all() and "began with optloom 0.1.0" in results.summary()
    np.testing.assert_array_equal(results.curves[0], optloom.load(SAMPLE).curves[0])


def test_an_interrupted_folder_of_version_2_opens_and_resumes(tmp_path):
    def resume(fun):
        problems = [
            Problem(bowl, BOX, optimum=0),
            Problem(bowl, BOX, name="walled", constraints=lambda x: x[0] - 6),
            Problem(fun, BOX, name="late"),
        ]
        return optloom.run(problems, out=folder, **QUICK | {"budget": 60})

    folder = shutil.copytree(SAMPLE.with_name("run-v2-functions"), tmp_path / "run")
    old = optloom.load(SAMPLE.with_name("run-v2-functions"))
    assert old.status.tolist() == [["ok", "ok"], ["infeasible", "infeasible"], ["ok", "missing"]]
    with pytest.raises(InputError, match="'late' changed"):
        resume(lambda x: bowl(x - 1))
    assert (folder / "run.sqlite").read_bytes() == (old.folder / "run.sqlite").read_bytes()
    fun = Flaky()
    resume(fun)
    assert fun.calls == 1 + 60
    new = resume(bowl)
    assert new.status.tolist() == [["ok", "ok"], ["infeasible", "infeasible"], ["ok", "ok"]]
    for name in ("curves", "best_x", "features", "violation", "seconds"):
        np.testing.assert_array_equal(getattr(new, name)[old.finished], getattr(old, name)[old.finished])


def everything(results):
    names = "status causes pipelines reward score best_cost start_cost violation seconds evaluations generations"
    arrays = [getattr(results, name) for name in [*names.split(), "noisy", "gap", "best_x", "features", "hits"]]
    keys = list(np.ndindex(results.shape))
    arrays += [part for key in keys for part in vars(results.trace(*key)).values()]
    built = [results.solution(*key) for key in keys if results.kind.facts]
    arrays += results.maps(99).values()
    return repr([[array.tolist() for array in arrays], built, results.problems, results.settings, results.summary()])


@pytest.mark.parametrize(("suite", "pipeline", "size"), [("bbob", "cma", 2), ("cvrp", "nearest", 9)])
def test_no_damage_changes_a_loaded_number(tmp_path, suite, pipeline, size):
    options = {"count": 4, "dims": [size], "pipeline": pipeline, "budget": 30, "repeats": 3, "workers": 0}
    truth = everything(optloom.run(suite, out=tmp_path, **options))
    path, rng = tmp_path / "run.sqlite", np.random.default_rng(0)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    copies = [whole[:length] for length in rng.integers(len(whole), size=30)]
    for sector in rng.integers(len(whole) // 512, size=100):
        copies.append(np.where(np.arange(len(whole)) // 512 == sector, 0, whole))
    # Among the bytes in use, and in the format version.
    for place, bit in [*zip(rng.choice(np.flatnonzero(whole), 300), rng.integers(8, size=300), strict=True), (63, 0)]:
        copies.append(whole.copy())
        copies[-1][place] ^= 1 << bit
    refused = 0
    for copy in copies:
        path.write_bytes(copy.tobytes())
        try:
            assert everything(optloom.load(tmp_path)) == truth
        except InputError:
            refused += 1
    assert refused > 300


@pytest.mark.parametrize("loss", ["DELETE FROM episodes WHERE repeat = 1", "UPDATE episodes SET reward = 1"])
def test_a_damaged_run_is_neither_loaded_nor_resumed(tmp_path, loss):
    run_flaky(Flaky(), tmp_path)
    execute(loss)(tmp_path / "run.sqlite")
    before = contents(tmp_path)
    for use in (optloom.load, partial(run_flaky, Flaky())):
        with pytest.raises(InputError, match="'episodes' does not match its checksum"):
            use(tmp_path)
    assert contents(tmp_path) == before


def test_the_stored_sample_of_version_3_loads():
    results = optloom.load(SAMPLE.with_name("run-v3"))
    assert results.status.tolist() == [["ok"], ["infeasible"], ["ok"]]
    assert results.noisy[:, 0].tolist() == [False, False, True]
    assert results.best_cost[0, 0] == bowl(results.best_x[0, 0])


def test_nothing_newer_than_sqlite_3_26_is_used(tmp_path, monkeypatch):
    known = "abs avg coalesce count instr length max min nullif round substr sum"
    # What SQLite calls by itself to alter a table.
    known += " printf like sqlite_rename_test sqlite_drop_column raise"
    newer = r"\b(NULLS|FILTER|RETURNING|MATERIALIZED|STRICT|GENERATED ALWAYS|DROP COLUMN|(RIGHT|FULL|OUTER) JOIN)\b"
    newer += r"|sqlite_schema|->|IS (NOT )?DISTINCT|^UPDATE.* FROM |^VACUUM INTO"
    functions, statements, connect = set(), set(), sqlite3.connect

    def note(action, _, name, *__):
        functions.update([name] * (action == sqlite3.SQLITE_FUNCTION))
        return sqlite3.SQLITE_OK

    def watched(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_authorizer(note)
        database.set_trace_callback(lambda text: statements.add(re.sub(r"'[^']*'", "", text)))
        return database

    monkeypatch.setattr(sqlite3, "connect", watched)
    shutil.copytree(SAMPLE, tmp_path / "old")
    problems = [Problem(bowl, BOX, optimum=0), Problem(bowl, BOX, name="broken")]
    for results in (
        optloom.run(problems, out=tmp_path / "old", **QUICK | {"budget": 60}),
        optloom.run("tsp", count=31, dims=[4], pipeline="nearest", budget=1, workers=0, out=tmp_path / "routes"),
    ):
        optloom.compare([results, results]).table()
        optloom.export(results, results.folder / "export")
    assert {"avg", "nullif"} <= functions <= set(known.split())
    assert not [text for text in statements if re.search(newer, text)]


def test_reading_and_comparing_runs_does_not_import_numba(processes):
    program = f"import sys, optloom; optloom.compare({str(SAMPLE)!r}).table(); assert 'numba' not in sys.modules"
    status, _, errors = processes.finish(processes.start("-c", program))
    assert status == 0, errors
