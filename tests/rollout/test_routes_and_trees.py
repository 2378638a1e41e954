"""Routes and trees, through the commands and functions that serve every kind of problem."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import optloom
import pytest
from optloom.problems import InputError
from optloom.problems.packets import generated_rules
from optloom.problems.routing.feasibility import check
from optloom.problems.routing.files import read_solution
from optloom.problems.routing.problem import tsp
from optloom.rollout import cli
from optloom.rollout.storage.solutions import file_stems
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SAMPLES = Path(__file__).parent / "samples"
NEAREST = {"pipeline": "nearest", "budget": 8, "workers": 0}
SQUARE = "DIMENSION: 4\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 3 4\n3 0 4\n4 3 0\n"
RULES = "".join(f"@10.0.{n}.0/24\t0.0.0.0/0\t0 : 65535\t{n} : {n}\t0x06/0xFF\t0x0000/0x0000\n" for n in range(40))
OWN_RULES = """
import optloom
from optloom.problems.routing.rules import Rules

class Tolls(Rules):
    def cost_at_start(self):
        return {toll}

class Closed(Rules):
    def allowed_tasks(self):
        return self.demand.open & False

problems = [optloom.Routing("line", rules, coordinates=[(0, 0), (1, 0), (2, 0)]) for rules in (Tolls, Closed)]
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def square(name="square", optimum=14):
    return tsp(name, [(0, 0), (3, 4), (0, 4), (3, 0)], optimum=optimum)


@pytest.mark.parametrize("name", ["tsp", "cvrp", "time-windows", "split-delivery"])
def test_stored_routes_are_feasible_and_have_the_reported_cost(name):
    problems = optloom.suite(name, count=2, dims=[9, 12])
    results = optloom.run(problems, repeats=2, out="run", **NEAREST)
    assert [problem.dim for problem in results.problems] == [9, 12]
    for place, repeat in np.ndindex(results.shape):
        written = read_solution(f"run/solutions/{problems[place].name}.r{repeat}.sol")
        assert written["routes"] == optloom.load("run").solution(place, repeat)["routes"]
        assert check(problems[place], written) == written["cost"] == results.best_cost[place, repeat]
    np.testing.assert_array_equal(results.curves[..., -1], results.best_cost)
    np.testing.assert_allclose(results.reward, 1 - results.best_cost / results.start_cost)
    assert np.isnan(results.gap).all() and np.isnan(results.score).all() and (results.evaluations == 8).all()


def test_gaps_are_relative_and_a_best_known_cost_can_be_beaten():
    results = optloom.run([square("a", 12.5), square("b", 14), square("c", 16)], out="run", **NEAREST)
    assert results.gap[:, 0].tolist() == [12, 0, -12.5]
    assert results.score[:, 0] == pytest.approx([10 / 51, 1, 1])
    assert [(row["gap"], row["routes"]) for row in read_csv("run/results.csv")][2] == ("-12.5", "1")
    assert "-12.50%" in results.summary()
    assert optloom.compare("run").standings[0].gap == pytest.approx(-0.5 / 3)
    assert (
        EventAccumulator("run/tensorboard").Reload().Scalars("5_median_gap_percent_by_problem/a (number 0)")[-1].value
        == 12
    )


def test_files_are_known_by_content_and_solutions_among_them_are_passed_over(capsys):
    for name, text in {"one.TSP": SQUARE, "one.sol": "Route #1: 1 3 2 4\n", "two": SQUARE}.items():
        Path(name).write_text(text)
    arguments = "rollout --problems one.TSP one.sol two --pipeline nearest --budget 4 --workers 0 --out run"
    assert cli.main(arguments.split()) == 0
    results = optloom.load("run")
    assert [(problem.name, problem.optimum) for problem in results.problems] == [("one", 14), ("two", None)]
    assert results.solution(0, 1) == results.solution(1, 1)
    assert cli.main(["problems", "one.TSP", "two"]) == 0
    assert "best known" in capsys.readouterr().out


def test_trees_are_stored_and_classify_packets():
    Path("acl").write_text(RULES)
    results = optloom.run("acl", pipeline="learned(rate=0)", policy="untrained", budget=10, workers=0, out="run")
    trees = results.solution(0)["trees"]
    tree = optloom.Tree.load("run/solutions/acl.r0.json")
    assert tree.to_data() == trees[0] and len(list(Path("run/solutions").iterdir())) == len(trees)
    assert tree.classify([[(10 << 24) + (7 << 8), 0, 0, port, 6] for port in (7, 8)]).tolist() == [7, -1]
    [row] = read_csv("run/results.csv")
    assert float(row["best_cost"]) == int(row["accesses"]) == tree.measures.accesses
    assert results.trade_offs(0).tolist() == [[tree["bytes_per_rule"], tree["accesses"]] for tree in trees]


def test_a_users_rules_reach_the_workers_and_an_edit_is_noticed(assert_same_results):
    Path("mine.py").write_text(OWN_RULES.format(toll=100.0))
    terms = {"policy": "untrained", "budget": 16}
    results = optloom.run("mine.py", workers=1, out="run", **terms)
    assert results.status[:, 0].tolist() == ["ok", "infeasible"] and results.best_cost[:, 0].tolist() == [104, np.inf]
    assert results.solution(1) is None and "no feasible solution" in results.summary()
    assert_same_results(results, optloom.run("mine.py", workers=0, **terms))
    Path("mine.py").write_text(OWN_RULES.format(toll=5.0))
    with pytest.raises(InputError, match="the data or rules of 'line'"):
        optloom.compare([results, optloom.run("mine.py", workers=0, **terms)])


def test_resuming_restores_files_and_refuses_other_data():
    optloom.run(square(), out="run", **NEAREST)
    shutil.rmtree("run/solutions")
    optloom.run(square(), out="run", **NEAREST)
    assert read_solution("run/solutions/square.r0.sol")["cost"] == 14
    with pytest.raises(InputError, match="data or rules of the problem 'square' changed"):
        optloom.run(tsp("square", np.eye(4, 2), optimum=14), out="run", **NEAREST)
    with pytest.raises(InputError, match="holds a run of routing problems"):
        optloom.run("bbob", count=1, pipeline="cma", workers=0, out="run")


def test_a_timeout_fails_the_episode():
    results = optloom.run("tsp", count=1, timeout=0.05, **NEAREST | {"budget": 10**9})
    assert results.status[0, 0] == "timeout" and results.solution(0) is None


def test_file_names_are_safe_and_distinct():
    names = ["../up", "A b", "a/b", "", "größe", "x" * 300]
    assert file_stems(names) == ["up", "A_b~1", "a_b~2", "problem", "größe", "x" * 50]
    optloom.run([square("../up"), square("../up")], out="run", **NEAREST)
    assert sorted(path.name for path in Path().rglob("*.sol")) == ["up.r0.sol", "up_2.r0.sol"]


def test_routes_are_compared_drawn_and_exported():
    problems = [
        square("<b>$x$"),
        replace(square("no map"), coordinates=None),
        *optloom.suite("cvrp", count=1, dims=[9]),
    ]
    runs = [optloom.run(order, **NEAREST) for order in (problems, problems[::-1])]
    comparison = optloom.compare(runs)
    assert [row.gap for row in comparison.standings] == [0, 0] and "No best known cost" in comparison.table()
    comparison.write_report("report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert 'alt="The best routes"' in page and "<b>$x$" not in page and "evaluations" not in page
    optloom.export(runs[0], "out")
    assert np.load("out/results.npz")["gap"][0, 0] == float(read_csv("out/episodes.csv")[0]["gap"]) == 0
    assert read_solution("out/solutions/no_map.r0.sol")["cost"] == 14


def test_trees_of_different_costs_are_compared_with_a_warning():
    rules = generated_rules("access", 100)
    comparison = optloom.compare(
        [optloom.run(rules, pipeline=name, workers=0) for name in ("hicuts", "hicuts(size=1)")]
    )
    assert "weigh a tree's cost differently" in comparison.table()
    assert "trees.svg" in [path.name for path in comparison.save_figures("figures")]


def test_evaluate_runs_a_policy_alone(capsys):
    Path("square.tsp").write_text(SQUARE)
    Path("acl").write_text(RULES)
    for file, pipeline in (("square.tsp", "learned-raw"), ("acl", "learned(rate=0)")):
        assert cli.main(["evaluate", "--problems", file, "--policy", "untrained", "--budget", "10", "--json"]) == 0
        [episode] = json.loads(capsys.readouterr().out)["episodes"]
        assert (episode["pipeline"], episode["budget"], episode["status"]) == (pipeline, 10, "ok")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rollout --problems tsp bbob", "need runs of their own"),
        ("rollout --problems tsp --pipeline cma", "learned"),
        ("rollout --problems tsp --controller on", "no controller"),
        ("rollout --problems tsp --device cuda --workers 2", "only from this process"),
        ("rollout --problems tsp --dims 1", "2 to 10000"),
        ("rollout --problems best.sol", "holds solutions and no problem"),
        ("rollout --problems absent.vrp", "cannot read absent.vrp"),
        ("rollout --problems .", "is a folder"),
        ("evaluate --problems bbob", "for functions use"),
        ("evaluate --problems tsp --lanes 2", "--lanes is for environments"),
    ],
)
def test_bad_input_is_one_line(arguments, cause, capsys):
    assert cli.main(arguments.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line and not Path("runs").exists()


def test_the_stored_samples_of_version_2_load():
    trees = optloom.load(SAMPLES / "run-v2-trees")
    assert optloom.Tree.from_data(trees.solution(0)["trees"][0]).measures.accesses == trees.best_cost[0, 0] == 5
    assert trees.trade_offs(0).tolist() == [[37.1, 5]]
    results = optloom.load(SAMPLES / "run-v2")
    assert (results.kind.name, results.gap.tolist()) == ("routes", [[12]])
    assert check(square(), results.solution(0)) == 14
    assert results.maps(1)[0][1:].tolist() == [[0, 0], [3, 4], [0, 4], [3, 0]]


@pytest.mark.parametrize(
    ("sample", "problem", "terms"),
    [
        ("run-v2", square(optimum=12.5), NEAREST),
        ("run-v2-trees", generated_rules("access", 40), {"pipeline": "hicuts", "workers": 0}),
    ],
)
def test_a_folder_of_version_2_takes_new_solutions(sample, problem, terms):
    old = optloom.load(SAMPLES / sample)
    with closing(sqlite3.connect(shutil.copytree(old.folder, Path("run")) / "run.sqlite")) as database:
        database.executescript("DELETE FROM episodes; DELETE FROM solutions")
    optloom.run(problem, out="run", **terms)
    assert optloom.compare([old, "run"]).standings[1].gap == optloom.compare(old).standings[0].gap
    optloom.export(old, "old", "csv")
    [before], [after] = read_csv("old/episodes.csv"), read_csv("run/results.csv")
    assert before | {"seconds": ""} == after | {"seconds": ""}


def test_reading_and_drawing_them_imports_neither_numba_nor_torch(processes):
    program = f"""
import sys, optloom
for sample in {[str(SAMPLES / name) for name in ("run-v2", "run-v2-trees")]}:
    optloom.compare(sample).write_report("report.html")
assert not {{"numba", "torch"}} & set(sys.modules)
"""
    status, _, errors = processes.finish(processes.start("-c", program))
    assert status == 0, errors
