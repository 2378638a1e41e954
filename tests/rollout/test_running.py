import csv
import json
import re
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import optloom
import pytest
from numba.core.compiler_lock import global_compiler_lock
from optloom import Pipeline, Problem
from optloom.agents.policy import load_policy, save_policy
from optloom.operators.engine.problem_episode import run_episode
from optloom.operators.engine.seeds import episode_seed
from optloom.operators.engine.weights import initial_weights
from optloom.problems import InputError
from optloom.rollout.reporting import charts
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

BOX = [(-5, 5)] * 3
QUICK = {"pipeline": "cma", "budget": 200, "workers": 0}


def bowl(x):
    return float(((x - 1) ** 2).sum())


def read_csv(folder):
    with (folder / "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_board(folder):
    return EventAccumulator(str(folder / "tensorboard"), size_guidance={"scalars": 0}).Reload()


def test_worker_counts_agree_and_repeats_differ(assert_same_results):
    options = {"count": 6, "dims": [3, 5], "budget": "60D", "repeats": 2, "policy": "untrained"}
    alone, *others = (optloom.run("generated", workers=workers, **options) for workers in (0, 2, 1))
    assert alone.ok.all()
    for other in others:
        assert_same_results(alone, other)
    assert (alone.features[:, 0] != alone.features[:, 1]).any(axis=1).all()
    assert (alone.best_cost[:, 0] != alone.best_cost[:, 1]).any()


def test_an_episode_depends_on_its_problem_and_not_on_its_neighbours():
    problems = optloom.suite("generated", count=3, dims=[4])
    results = optloom.run(problems, repeats=2, seed=7, **QUICK)
    direct = run_episode(problems[2], Pipeline.parse("cma"), 200, episode_seed(7, problems[2].identity, 1))
    np.testing.assert_array_equal(results.trace(2, 1).costs, direct.trace.costs)
    np.testing.assert_array_equal(optloom.run(problems[2], repeats=2, seed=7, **QUICK).curves[0], results.curves[2])


@pytest.mark.parametrize("budget", [1, 2, 7, 131])
def test_the_budget_counts_every_call(budget):
    costs = []
    problem = Problem(lambda x: costs.append(bowl(x)) or costs[-1], BOX)
    results = optloom.run(problem, policy="untrained", budget=budget, workers=0)
    assert results.evaluations[0, 0] == len(costs) == budget
    np.testing.assert_array_equal(results.curves[0, 0], np.minimum.accumulate(costs)[results.marks[0] - 1])
    assert results.best_cost[0, 0] == min(costs) == bowl(results.best_x[0, 0])
    assert np.isnan(results.score).all()


def test_the_folder_holds_the_run(tmp_path, assert_same_results):
    names = ["=1+1", "<script>alert(1)</script>", 'a,"b"\nc']
    problems = [Problem(bowl, BOX, name=name, optimum=0) for name in names]
    results = optloom.run(problems, repeats=2, out=tmp_path, **QUICK)
    assert_same_results(results, optloom.load(tmp_path))
    assert [problem.name for problem in results.problems] == names
    np.testing.assert_allclose(results.reward, 1 - results.best_cost / results.start_cost)
    assert results.hits.shape == (3, 2, 51)
    assert np.isfinite(results.features[..., results.feature_names.index("ela_meta.lin_simple.adj_r2")]).all()
    assert results.operator_counts == Counter(Pipeline.parse("cma").operator_names() * 6)

    rows = read_csv(tmp_path)
    assert [row["problem"] for row in rows[::2]] == ["'=1+1", *names[1:]]
    assert [float(row["score"]) for row in rows] == results.score.ravel().tolist()
    assert Pipeline.parse(rows[0]["pipeline"]) == Pipeline.parse("cma")
    assert json.loads((tmp_path / "settings.json").read_text())["versions"]["numpy"] == np.__version__

    board = read_board(tmp_path)
    assert board.Scalars("8_episodes_so_far/mean_reward")[-1].value == pytest.approx(results.reward.mean())
    reached = board.Scalars("1_targets_reached/D3, by evaluations")[-1]
    assert (reached.step, reached.value) == (200, pytest.approx(np.isfinite(results.hits).mean()))
    assert board.Histograms("7_episodes/reward")[0].histogram_value.num == 6
    shown = board.Tensors("run/1_summary")[0].tensor_proto.string_val[0].decode()
    assert "&lt;script&gt;" in shown
    assert "<script>" not in shown


def test_tensorboard_does_not_grow_with_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(charts, "_POINTS", 10)
    monkeypatch.setattr(charts, "_EPISODES", 20)
    optloom.run("generated", count=200, dims=[2], out=tmp_path, **QUICK | {"budget": 10})
    board = read_board(tmp_path)
    assert len(board.Scalars("8_episodes_so_far/mean_reward")) == 10
    assert len(board.Scalars("6_by_problem_number/reward")) == 20
    assert 15 <= board.Histograms("7_episodes/reward")[0].histogram_value.num <= 25
    assert sum(tag.startswith("5_") for tag in board.Tags()["scalars"]) == 24


def test_failures_are_named_and_left_out_of_means(tmp_path):
    def broken(x):
        raise RuntimeError("no licence")

    def stubborn(x):
        while True:
            try:
                time.sleep(100)
            except Exception:
                continue

    funs = [bowl, broken, lambda x: np.empty(10**15), stubborn, lambda x: np.nan, lambda x: None, lambda x: exit(3)]
    results = optloom.run([Problem(fun, BOX) for fun in funs], timeout=2, out=tmp_path, **QUICK)
    assert results.status[:, 0].tolist() == ["ok", "error", "memory", "timeout", "error", "error", "error"]
    assert results.causes[1, 0] == f"RuntimeError at test_running.py:{broken.__code__.co_firstlineno + 1}: no licence"
    assert "NaN" in results.causes[4, 0]
    assert np.isnan(results.reward[1:]).all()
    assert np.isnan(results.curves[1:]).all()
    overall = next(line for line in results.summary().splitlines() if line.startswith("all"))
    assert overall.split()[1:4] == ["7", "6", f"{results.reward[0, 0]:.4f}"]
    assert [row["cause"] for row in read_csv(tmp_path)] == results.causes[:, 0].tolist()


def test_compilation_does_not_count_against_the_timeout():
    waits = [1.5]

    def compiles_once(x):
        while waits:
            with global_compiler_lock:
                time.sleep(waits.pop())
        return bowl(x)

    assert optloom.run(Problem(compiles_once, BOX), timeout=1, **QUICK | {"budget": 10}).ok.all()


def test_no_feasible_point_is_a_result_that_says_so(tmp_path):
    calls = []
    problem = Problem(bowl, BOX, optimum=0, constraints=lambda x: calls.append(x) or x[0] - 6)
    for _ in range(2):
        results = optloom.run(problem, out=tmp_path, **QUICK)
    assert len(calls) == 200 + 1 and results.finished.all() and not results.ok.any()
    [standing] = optloom.compare(results).standings
    assert (standing.failed, standing.reached, standing.score) == (0, 0, 0)
    assert (results.status[0, 0], results.best_cost[0, 0], results.reward[0, 0]) == ("infeasible", np.inf, 0)
    assert results.violation[0, 0] == 6 - results.best_x[0, 0, 0]
    assert "no feasible point" in results.summary()


def guess(fun, bounds, budget, seed):
    rng = np.random.default_rng(seed)
    while True:
        fun(rng.uniform(*np.transpose(bounds)))


METHODS = [{"pipeline": "cma"}, {"baseline": guess}]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("declared", [True, None])
def test_lucky_noise_gets_no_score(tmp_path, method, declared):
    rng = np.random.default_rng(0)
    noisy = Problem(lambda x: bowl(x) + 10 * rng.normal(), BOX, name="noisy", optimum=0, noisy=declared)
    options = {"budget": 200, "repeats": 2, "workers": 0} | method
    results = optloom.run(noisy, out=tmp_path, **options)
    assert results.noisy.all() and np.isnan(results.score).all() and np.isnan(results.hits).all()
    assert (results.best_cost < 0).all() and "lucky draws" in results.summary() and "100%" not in results.summary()
    assert [(row["score"], row["noisy"]) for row in read_csv(tmp_path)] == [("", "1")] * 2
    assert not [tag for tag in read_board(tmp_path).Tags()["scalars"] if re.search("score|reached|error", tag)]

    alone = optloom.compare([results, optloom.run(noisy, seed=1, **options)])
    assert np.isnan([(row.score, row.solved) for row in alone.standings]).all() and "no scores" in alone.table()
    mixed = optloom.run([noisy, Problem(bowl, BOX, optimum=0)], **options)
    assert optloom.compare(mixed).standings[0].score == pytest.approx(mixed.score[1].mean())
    if declared and "baseline" in method:
        alone.write_report(tmp_path / "report.html")
        assert not re.search(r"\bnan\b", re.sub(r"base64,\S+", "", (tmp_path / "report.html").read_text()))


@pytest.mark.parametrize("method", METHODS)
def test_a_noise_free_cost_scores_the_search(method):
    rng = np.random.default_rng(0)
    problem = Problem(lambda x: bowl(x) + 10 * rng.normal(), BOX, optimum=0, noise_free=bowl)
    results = optloom.run(problem, budget=200, workers=0, **method)
    assert results.best_cost[0, 0] == bowl(results.best_x[0, 0]) and results.evaluations[0, 0] == 200
    assert results.score[0, 0] > 0 and not results.noisy.any()


@pytest.mark.parametrize("method", METHODS)
def test_a_cost_below_the_optimum_is_reported(method):
    with pytest.warns(RuntimeWarning, match="below the stated optimum"):
        results = optloom.run(Problem(bowl, BOX, optimum=20), budget=200, workers=0, **method)
    assert "below the stated optimum" in results.summary()
    assert "below the stated optimum" in optloom.compare(results).table()


def test_fixed_and_many_variables():
    results = optloom.run([Problem(bowl, [(2, 2)] * 3), Problem(bowl, [(-5, 5)] * 150)], **QUICK)
    assert results.ok.all()
    assert results.best_cost[0, 0] == 3
    assert np.isfinite(results.features[1, 0]).tolist() == [n.startswith("designer.") for n in results.feature_names]


def test_the_controller_steers_named_pipelines_only_when_asked(tmp_path):
    rng = np.random.default_rng(0)
    weights = initial_weights(Pipeline.parse("cma").operator_names(), 0)
    steering = {name: (array + rng.normal(size=array.shape)).astype(array.dtype) for name, array in weights.items()}
    save_policy(replace(load_policy("untrained"), controller=steering), tmp_path / "policy.safetensors")
    options = QUICK | {"budget": 1000, "policy": tmp_path / "policy.safetensors"}
    seen = []

    def watch(observations):
        from optloom.operators.engine.weights import MAX_CONTROLS

        seen.append(observations)
        return np.zeros((len(observations), MAX_CONTROLS))

    default, off, on, watched = (
        optloom.run(Problem(bowl, BOX), controller=choice, **options).best_cost[0, 0]
        for choice in (None, False, True, watch)
    )
    assert default == off == watched != on
    assert seen


def test_a_baseline_runs_under_the_same_budget():
    results = optloom.run(Problem(bowl, BOX, optimum=0), baseline=guess, budget=50, repeats=2, workers=0)
    assert (results.label, results.pipelines[0, 0], results.evaluations.tolist()) == ("guess", "guess", [[50, 50]])
    assert (results.score > 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"problems": []}, "no problems"),
        ({"problems": [bowl]}, "Problem objects"),
        ({"problems": Problem(bowl, BOX), "count": 2}, "named suite"),
        ({"problems": ["generated", "generated"], "count": 1}, "given twice"),
        ({"count": 10**6, "repeats": 100}, "limit of 10,000,000 episodes"),
        ({"budget": 10**12}, "limit"),
        ({"dims": [10**6]}, "dimension"),
        ({"repeats": 0}, "repeats"),
        ({"seed": -1}, "seed"),
        ({"timeout": float("nan")}, "timeout"),
        ({"workers": -1}, "workers"),
        ({"address": "auto"}, "workers=0"),
        ({"baseline": bowl}, "by itself"),
        ({"controller": "maybe"}, "on, off"),
        ({"controller": True, "policy": "untrained"}, "has none"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        optloom.run(**QUICK | options)
