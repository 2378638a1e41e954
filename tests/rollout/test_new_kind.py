"""A kind of problem that the package knows nothing of, written in one file of the user's."""

import csv
import json
import sqlite3
from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np
import optloom
import pytest
from optloom.problems import InputError
from optloom.problems.files import import_file
from optloom.problems.kinds import KINDS
from optloom.rollout import cli

KNAPSACK = '''
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from optloom.agents.solver import Solved, Solver
from optloom.problems.digests import value_digest
from optloom.problems.kinds.kind import Kind, MapFigure
from optloom.rollout.run.solvers import add_kind


@dataclass(frozen=True)
class Knapsack:
    """The cost is the value that is left behind."""

    name: str
    items: tuple  # of (weight, value)
    capacity: int
    optimum: float | None = None
    family, budget = "knapsack", 60
    dim = property(lambda self: len(self.items))
    identity = property(lambda self: f"knapsack/{self.name}")

    def digest(self):
        return value_digest((self.items, self.capacity))


class Knapsacks(Kind):
    name, plural, size = "knapsacks", "knapsack problems", "items"
    file_formats = ("knapsack",)
    facts = ("weight",)
    figure = MapFigure(
        "The packed items", "Value against weight.", lambda axes, items, best: axes.plot(*items[best["packed"]].T, "o")
    )

    def owns(self, item):
        return isinstance(item, Knapsack)

    def read(self, path, head, rounding):
        if head[0].text.startswith("CAPACITY_OF_SACK"):
            items = tuple(map(tuple, np.loadtxt(path, int, skiprows=1).tolist()))
            return Knapsack(path.stem, items, int(head[0].text.split()[1]))

    def map_of(self, problem):
        return np.array(problem.items, float)


class Packer(Solver):
    """Packs the items in random orders."""

    def __init__(self, options):
        self.name = options.pipeline or "random"
        self.settings = {"pipeline": self.name}

    def solve(self, problem, budget, seed):
        if Path(f"{problem.name}.busy").exists():
            raise OSError("busy")
        rng, (weights, values) = np.random.default_rng(seed), np.array(problem.items).T
        improvements, best = [(0, np.inf)], None
        for step in range(1, budget + 1):
            order = np.arange(problem.dim) if self.name == "listed" else rng.permutation(problem.dim)
            packed = order[weights[order].cumsum() <= problem.capacity]
            if (cost := values.sum() - values[packed].sum()) < improvements[-1][1]:
                improvements.append((step, cost))
                best = {"packed": sorted(packed.tolist()), "weight": int(weights[packed].sum())}
        return Solved.built(self.name, improvements[1:], budget, 1, best)


add_kind(Knapsacks(), Packer)
problems = [
    Knapsack("small", ((5, 1), (4, 7), (3, 5), (2, 2)), 7, optimum=3),
    Knapsack("large", ((9, 2), (6, 8), (1, 1), (4, 6), (3, 3)), 10),
]
'''


@pytest.fixture(autouse=True)
def knapsack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("knapsack.py").write_text(KNAPSACK)
    yield import_file("knapsack.py")
    KINDS.pop("knapsacks", None)


def least_cost(problem):
    weights, values = np.array(problem.items).T
    choices = np.array(list(product((0, 1), repeat=problem.dim)))
    return values.sum() - (choices @ values)[choices @ weights <= problem.capacity].max()


def test_it_is_rolled_out_and_stored(knapsack, capsys):
    assert cli.main(["rollout", "--problems", "knapsack.py", "--workers", "0", "--out", "run"]) == 0
    assert capsys.readouterr().out.split()[:6] == ["problem", "items", "episodes", "failed", "constructions", "seconds"]
    results = optloom.load("run")
    assert results.best_cost.tolist() == [[least_cost(problem)] * 2 for problem in knapsack.problems]
    assert results.gap[0].tolist() == [0, 0] and np.isnan(results.gap[1]).all()
    best = {"packed": [1, 2], "weight": 7}
    assert results.solution(0, 1) == json.loads(Path("run/solutions/small.r1.json").read_text()) == best
    with closing(sqlite3.connect("run/run.sqlite")) as database:
        assert not {"routes", "accesses"} & {row[1] for row in database.execute("PRAGMA table_info(solutions)")}


def test_workers_give_the_same_results(assert_same_results):
    assert_same_results(*(optloom.run("knapsack.py", repeats=3, workers=workers) for workers in (1, 0)))


def test_it_resumes_and_refuses_other_data(knapsack, assert_same_results):
    Path("large.busy").touch()
    assert optloom.run(knapsack.problems, workers=0, out="run").status.tolist() == [["ok"], ["error"]]
    Path("large.busy").rename("small.busy")
    resumed = optloom.run(knapsack.problems, workers=0, out="run")
    Path("small.busy").unlink()
    assert_same_results(resumed, optloom.run(knapsack.problems, workers=0))
    small, large = knapsack.problems
    with pytest.raises(InputError, match="of the problem 'large' changed"):
        optloom.run([small, knapsack.Knapsack("large", large.items, 11)], workers=0, out="run")


def test_it_is_compared_drawn_and_exported():
    runs = [optloom.run("knapsack.py", pipeline=name, workers=0) for name in ("random", "listed")]
    comparison = optloom.compare(runs)
    assert [row.gap for row in comparison.standings] == pytest.approx([0, (100 * 11 / 3 + 100 * 12 / 6) / 2])
    comparison.write_report("report.html")
    assert 'alt="The packed items"' in Path("report.html").read_text(encoding="utf-8")
    written = [path.name for path in optloom.export(runs[0], "out")]
    assert written == ["episodes.csv", "ioh", "results.npz", "solutions", "traces.csv"]
    assert [row["weight"] for row in csv.DictReader(Path("out/episodes.csv").read_text().splitlines())] == ["7", "10"]


def test_it_reads_its_own_files_and_keeps_to_its_options():
    Path("bag.txt").write_text("CAPACITY_OF_SACK 3\n2 5\n3 4\n")
    assert optloom.run("bag.txt", workers=0).solution(0) == {"packed": [0], "weight": 2}
    with pytest.raises(InputError, match="knapsack problems take a pipeline and a policy, but no baseline"):
        optloom.run("bag.txt", baseline=print, workers=0)


def test_a_run_of_an_unknown_kind_is_a_clear_error():
    optloom.run("knapsack.py", workers=0, out="run")
    del KINDS["knapsacks"]
    with pytest.raises(InputError, match="unknown kind 'knapsacks': import the file"):
        optloom.load("run")
