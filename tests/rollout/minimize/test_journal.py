import json
import resource
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from optloom import Optimizer, Problem, minimize
from optloom.problems import InputError
from optloom.problems.recheck import changed
from optloom.rollout.minimize import evaluator

BOX = [(-3, 4)] * 3
CHECK = 1  # the call that shows a journal to be of this function
STORED = Path(__file__).with_name("journal_version_1.jsonl")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs" / "journal.jsonl"


def entries(path):
    return [line for line in map(json.loads, path.read_text().splitlines()) if "x" in line]


@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"pipeline": "portfolio", "batch": 4, "x0": [0.1, 0.2, 0.3], "constraints": lambda x: [x[0] - 1, np.inf]},
        {"integrality": True},
        {"integrality": True, "noisy": True},
        {"evaluated": ([1, 1, 1], 3.0)},
    ],
)
def test_a_noisy_run_without_a_seed_resumes_to_the_identical_result(
    path, recorder, rugged, assert_identical, monkeypatch, extra
):
    def noisy():
        noise = iter(np.random.default_rng(0).normal(0, 0.1, 150))
        return recorder(lambda x: next(noise) + (np.nan if x[1] > 3 else rugged(x)))

    def check_with_other_noise(_, *arguments):
        # The journal's check gets noise of its own, so that the search sees that of the unbroken run.
        return changed(Problem(lambda x: rugged(x) + rng.normal(0, 0.1), BOX, **limits).evaluate, *arguments)

    fun, settings, rng = noisy(), {"budget": 150} | extra, np.random.default_rng(1)
    limits = {"constraints": extra.get("constraints")}
    monkeypatch.setattr(evaluator, "changed", check_with_other_noise)
    for fun.fail_at in (2, 6, 6, 10, 47, 150):
        with pytest.raises(RuntimeError):
            minimize(fun, BOX, journal=path, seed=0 if fun.fail_at == 2 else None, **settings)
        assert len(entries(path)) == fun.fail_at - 1
    fun.fail_at = None
    resumed = minimize(fun, BOX, journal=path, **settings)
    assert len(fun.costs) == 150
    assert_identical(resumed, minimize(noisy(), BOX, seed=resumed.seed, **settings))
    assert_identical(resumed, minimize(recorder(fail_at=1), BOX, journal=path, **settings))


def test_a_killed_process_loses_nothing(path, processes, recorder, assert_identical):
    program = f"""
import itertools, os, optloom
calls = itertools.count(1)
fun = lambda x: os.kill(os.getpid(), 9) if next(calls) == 58 else abs(x - 1).sum()
optloom.minimize(fun, {BOX}, budget=120, journal={str(path)!r})
"""
    assert processes.finish(processes.start("-c", program))[0] == -signal.SIGKILL
    fun = recorder(lambda x: abs(x - 1).sum())
    resumed = minimize(fun, BOX, budget=120, journal=path)
    assert len(fun.costs) == CHECK + 120 - 57
    assert_identical(resumed, minimize(fun, BOX, budget=120, seed=resumed.seed))


def test_a_write_may_be_torn_anywhere(path, recorder, assert_identical):
    settings = {"budget": 12, "seed": 0, "pipeline": "cma", "journal": path}
    whole, written = minimize(recorder(), BOX, **settings), path.read_bytes()
    ends = [place for place, byte in enumerate(written) if byte == ord("\n")]
    for cut in [*range(0, ends[3], 7), *ends]:
        path.write_bytes(written[:cut])
        fun = recorder()
        assert_identical(whole, minimize(fun, BOX, **settings))
        assert (
            len(fun.costs) == CHECK * (cut >= ends[2]) + sum(end > cut for end in ends[2:])
            and path.read_bytes() == written
        )


@pytest.mark.parametrize("change", [{"seed": 1}, {"pipeline": "portfolio"}, {"batch": 5}, {"x0": [1, 1, 1]}])
def test_on_another_path_its_entries_count_as_evaluated(path, tmp_path, recorder, assert_identical, change):
    first, settings = recorder(fail_at=61), {"budget": 150, "seed": 0, "pipeline": "cma"}
    with pytest.raises(RuntimeError):
        minimize(first, BOX, journal=path, **settings)
    copy, second = shutil.copy(path, tmp_path / "copy"), recorder()
    result = minimize(second, BOX, journal=path, **settings | change)
    assert (result.nfev, len(second.costs), len(entries(path))) == (150, CHECK + 90, 150)
    assert result.fun == min(first.costs + second.costs) and result.curve[0].tolist() == [1, first.costs[0]]
    assert set(map(tuple, second.points[CHECK:])).isdisjoint(map(tuple, first.points[:9]))

    with pytest.raises(RuntimeError):
        minimize(recorder(fail_at=30), BOX, journal=copy, **settings | change)
    assert_identical(result, minimize(recorder(), BOX, journal=copy, **settings | change))


def test_a_larger_budget_continues_and_a_smaller_one_costs_nothing(path, recorder):
    fun = recorder()
    for resumes, (budget, spent) in enumerate(((30, 30), (205, 205), (300, 300), (10, 300))):
        result = minimize(fun, BOX, budget=budget, journal=path)
        assert (result.nfev, len(fun.costs), result.fun) == (spent, spent + CHECK * resumes, min(fun.costs))


def test_two_runs_cannot_share_it(path, rugged):
    with Optimizer(BOX, journal=path):
        (link := path.with_name("link")).symlink_to(path)
        for name in (path, link):
            with pytest.raises(InputError, match="another run"):
                minimize(rugged, BOX, journal=name)
    assert minimize(rugged, BOX, budget=5, journal=path).nfev == 5


@pytest.mark.parametrize(
    ("edit", "change", "cause"),
    [
        (str, {"bounds": [(-3, 5)] * 3}, "other bounds"),
        (str, {"integrality": True}, "other integers"),
        (str, {"constraints": sum}, "lack constraint values"),
        (lambda text: text.replace('"version": 2', '"version": 3'), {}, "version 3"),
        (lambda text: text.replace('"n": 3,', '"n": 3'), {}, "line 5: damaged"),
        (lambda text: text.replace("[0.5, 0.5, 0.5]", "[0.5, 0.5, 50]"), {}, "line 3: x has 50.0"),
        (lambda text: text.replace("\n", " "), {}, "line 1: damaged"),
        (lambda text: "my thesis", {}, "not a journal"),
        (lambda text: '{"format": "other"}\n', {}, "not a journal"),
        (lambda text: "[1, 2]\n", {}, "not a journal"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_and_left_alone(path, recorder, edit, change, cause):
    minimize(recorder(), BOX, budget=10, journal=path)
    path.write_text(text := edit(path.read_text()))
    with pytest.raises(InputError, match=cause):
        minimize(recorder(fail_at=1), **{"bounds": BOX, "journal": path} | change)
    assert path.read_text() == text


def test_a_folder_is_not_a_journal(tmp_path, rugged):
    with pytest.raises(InputError, match="not a file"):
        minimize(rugged, BOX, journal=tmp_path)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_version_1_stays_readable(tmp_path, recorder, encoding, newline):
    (path := tmp_path / "old.jsonl").write_text(STORED.read_text(), encoding=encoding, newline=newline)
    stored = {tuple(entry["x"]): [entry["cost"], *entry["constraints"]] for entry in entries(STORED)}
    fun = recorder(lambda x: stored.get(tuple(x), [100.0])[0])
    limits = {"constraints": lambda x: stored.get(tuple(x), [0, 1])[1:], "integrality": [0, 1]}
    result = minimize(fun, [(-3, 4), (0, 9)], budget=20, journal=path, **limits)
    assert (len(fun.costs), result.nfev, result.x.tolist(), result.fun) == (CHECK + 14, 20, [1.25, 3], 0.0625)


@dataclass
class Bowl:
    centre: float = 1.0
    weight: float = 1.0
    offset: float = 100.0

    def __call__(self, x):
        return self.offset + self.weight * np.sum((x - self.centre) ** 2)


@pytest.mark.parametrize("budget", [30, 300])
@pytest.mark.parametrize("other", [Bowl(centre=0.0), Bowl(centre=1.001), Bowl(weight=1.01), Bowl(offset=100.001)])
def test_a_changed_objective_is_refused_and_nothing_is_lost(path, assert_identical, other, budget):
    settings = {"budget": budget, "seed": 0, "journal": path}
    first, text = minimize(lambda x, f: f(x), BOX, args=Bowl(), **settings), path.read_text()
    with pytest.raises(InputError, match="another objective") as caught:
        minimize(lambda x, f: f(x), BOX, args=other, **settings | {"budget": 400})
    assert path.read_text() == text and not hasattr(caught.value, "optloom_result")
    assert_identical(first, minimize(Bowl(), BOX, **settings))


def test_a_changed_constraint_is_refused(path):
    minimize(Bowl(), BOX, constraints=lambda x: x[0] - 2, budget=50, seed=0, journal=path)
    with pytest.raises(InputError, match="constraint values"):
        minimize(Bowl(), BOX, constraints=lambda x: x[0] - 3, budget=50, seed=0, journal=path)


def test_a_mended_or_noisy_objective_resumes(path, rugged):
    minimize(lambda x: np.nan if x[0] > 0 else rugged(x), BOX, budget=50, seed=0, journal=path)
    assert minimize(rugged, BOX, budget=80, journal=path).nfev == 80
    rng, other = np.random.default_rng(0), path.with_name("noisy")
    for budget in range(20, 400, 20):
        assert minimize(lambda x: rugged(x) + rng.normal(), BOX, budget=budget, seed=0, journal=other).nfev == budget


def save_a_copy_over(path, text):
    path.with_name("draft").write_text(text, encoding="utf-8-sig", newline="\r\n")
    path.with_name("draft").replace(path)


@pytest.mark.parametrize("saved_at", [10, 30, 60])
@pytest.mark.parametrize("save", [save_a_copy_over, Path.write_text, lambda path, text: path.unlink()])
def test_an_editor_that_saves_an_older_copy_loses_nothing(path, recorder, rugged, assert_identical, save, saved_at):
    def meddle(x):
        if len(fun.costs) + 1 == 10:
            meddle.text = path.read_text()
        if len(fun.costs) + 1 == saved_at:
            save(path, meddle.text)
        return rugged(x)

    fun, settings = recorder(meddle), {"budget": 60, "seed": 0, "journal": path}
    first, again = minimize(fun, BOX, **settings), recorder()
    assert_identical(first, minimize(again, BOX, **settings))
    assert len(again.costs) == CHECK and len(path.read_text().splitlines()) == 62


def test_a_full_disk_loses_neither_the_result_nor_the_journal(path, recorder, assert_identical):
    settings, fun = {"budget": 90, "seed": 0}, recorder()
    whole, limits = minimize(recorder(), BOX, **settings), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            minimize(fun, BOX, journal=path, **settings)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    result = caught.value.optloom_result
    assert (result.nfev, result.fun, len(entries(path))) == (len(fun.costs), min(fun.costs), len(fun.costs) - 1)
    assert str(path) in caught.value.__notes__[0]
    assert_identical(whole, minimize(recorder(), BOX, journal=path, **settings))
