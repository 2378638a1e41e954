import csv
import shutil
import subprocess

import numpy as np
import optloom
import pytest
from optloom.rollout.cli import main
from optloom.rollout.reporting.latex import escaped, scientific
from optloom.rollout.reporting.panels import look, marker
from optloom.rollout.reporting.statistics import bootstrap, friedman, rank_sum_test
from scipy import stats

LABELS = ["random", "=cma_(μ,λ) 100% & #1", r"[é] \input{x} ~^<$> 漢"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    terms = {"count": 6, "dims": [2, 3], "budget": 300, "repeats": 6, "workers": 0}
    runs = [optloom.run("bbob", pipeline=name, out=folder / name, **terms) for name in ("random", "cma", "pso")]
    arguments = [*(str(run.folder) for run in runs), "--labels", *LABELS, "--out", str(folder / "report.html")]
    assert main(["compare", *arguments, "--tables", str(folder / "tables")]) == 0
    return runs, folder / "tables"


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_each_function_has_its_mean_deviation_and_mark(saved):
    runs, folder = saved
    table = rows(folder / "errors.csv")
    assert len(table) == 18 and {row["verdict"] for row in table} >= {"", "better", "similar"}
    for place, problem in enumerate(runs[0].problems):
        errors = [np.where((own := run.best_cost[place] - problem.optimum) > 1e-8, own, 0) for run in runs]
        first, second, _ = (row for row in table if row["function"] == problem.family)
        assert [float(second[name]) for name in ("mean", "deviation")] == pytest.approx(
            [errors[1].mean(), errors[1].std(ddof=1)]
        )
        p = stats.mannwhitneyu(errors[1], errors[0], method=stats.PermutationMethod()).pvalue
        assert float(second["p"]) == pytest.approx(p) and first["p"] == ""
        assert (second["verdict"] == "better") == (p < 0.05 and np.median(errors[1]) < np.median(errors[0]))
    assert second["run"] == f"'{LABELS[1]}"
    assert rf"{scientific(errors[0].mean())} \pm" in (folder / f"errors-{problem.dim}.tex").read_text()


def test_speed_ups_are_those_of_the_standings_within_their_intervals(saved):
    runs, folder = saved
    [row] = [row for row in rows(folder / "speed-ups.csv") if row["group"] == "all problems"][:1]
    assert 1 < float(row["low"]) < float(row["speed_up"]) < float(row["high"])
    assert float(row["speed_up"]) == optloom.compare(runs).standings[1].speed_up
    values = np.random.default_rng(0).normal(size=200)
    interval = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    assert bootstrap(values)[1:] == pytest.approx(interval, abs=0.015)


def test_friedman_agrees_with_scipy_and_with_demsar():
    losses = np.random.default_rng(0).integers(4, size=(4, 14)) + np.array([[0], [0], [1], [1]])
    ours, theirs = friedman(losses), stats.friedmanchisquare(*losses)
    assert (ours.statistic, ours.p) == pytest.approx((theirs.statistic, theirs.pvalue))
    assert ours.critical_difference == pytest.approx(1.25, abs=0.005)  # his example: 4 classifiers, 14 data sets
    assert friedman(np.zeros((2, 3))).p == 1


@pytest.mark.parametrize(("ours", "theirs", "p"), [(1, 1, 1), (1, 9, 0.2), (3, 3, 0.1), (4, 4, 2 / 70)])
def test_few_tied_episodes_get_their_exact_p(ours, theirs, p):
    assert rank_sum_test(np.zeros(ours), np.full(theirs, np.inf)) == (pytest.approx(p), True)


def test_users_text_stays_text_in_latex():
    assert escaped(r"\a_{b}%") == r"\textbackslash{}a\_\{b\}\%" and escaped("μé漢") == r"$\mu$éU+6F22"
    assert [scientific(value) for value in (0.0, -1234.0, np.inf)] == ["0", r"-1.23\mathrm{e}{+03}", r"\infty"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_tables_compile(saved):
    done = subprocess.run(["pdflatex", "-halt-on-error", "tables"], cwd=saved[1], capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-2000:]


def test_no_two_runs_look_alike_in_grey():
    assert len({(look(run)["linestyle"], marker(run)) for run in range(30)}) == 30
    assert len({look(run)["linestyle"] for run in range(7)}) == 7
