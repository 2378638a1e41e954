import base64
import csv
import json
import re
import shutil
import sqlite3
from contextlib import closing
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import optloom
import pytest
from optloom import Problem, compare, export
from optloom.problems import InputError
from optloom.rollout import cli
from optloom.rollout.reporting.statistics import expected_running_time, holm, mean_ranks, paired_tests
from optloom.rollout.storage.database import store_checksums
from scipy import optimize, stats

NAMES = ["=1+1", "<script>alert(1)</script>", "$x$ and $\\bad$", "_球 & co", "../up", "plain"]


def bowl(x):
    return float((x - 1) @ (x - 1)) + 7


def problems(optimum=7.0, fun=bowl):
    return [Problem(fun, [(-5, 5)] * (2 + i % 2), name=name, optimum=optimum) for i, name in enumerate(NAMES)]


def guessing(fun, bounds, budget, seed):
    fun(np.random.default_rng(seed).uniform(*bounds.T, (budget, len(bounds))))


def descent(fun, bounds, budget, seed):
    optimize.minimize(fun, np.random.default_rng(seed).uniform(*bounds.T), bounds=bounds)


def fragile(fun, bounds, budget, seed):
    if len(bounds) == 3:
        raise RuntimeError("<b>broken</b>")
    descent(fun, bounds, budget, seed)


def roll(baseline, chosen=None, **settings):
    return optloom.run(chosen or problems(), baseline=baseline, **{"budget": 60, "repeats": 3, "workers": 0} | settings)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    labels = {guessing: "<i>$a$</i>", descent: "_descent", fragile: "=fragile"}
    return [roll(baseline, out=root / baseline.__name__, label=label) for baseline, label in labels.items()]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_holm_equals_its_definition():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    p = np.random.default_rng(0).random(12).round(1) ** 3
    assert holm(p) == pytest.approx([min(1, max((p >= q).sum() * q for q in p[p <= own])) for own in p])


def test_ranks_and_tests_equal_scipy():
    losses = np.random.default_rng(0).integers(0, 6, (3, 40)) + np.array([[0.0], [2], [0]])
    assert mean_ranks(losses) == pytest.approx(stats.rankdata(losses, axis=0).mean(axis=1))
    first = paired_tests("abc", losses, signs_only=False)[0]
    assert first.p == pytest.approx(stats.wilcoxon(losses[0], losses[1]).pvalue) and first.better == "a"
    assert (first.wins, first.ties) == ((losses[0] < losses[1]).sum(), (losses[0] == losses[1]).sum())
    [signs] = paired_tests("ab", np.array([[np.inf, np.inf, 5, 5, 5], [np.inf, 1, 1, 1, 1]]), signs_only=True)
    assert (signs.wins, signs.ties, signs.losses, signs.better, signs.p) == (0, 1, 4, "b", pytest.approx(2 / 16))


def test_expected_running_time_charges_misses():
    hits = np.array([[10, 40, np.inf], [20, np.inf, np.inf]])
    assert expected_running_time(hits, np.array([100, 80])).tolist() == [15, 120, np.inf]


def test_standings_agree_with_the_runs(runs):
    comparison = compare(runs[:2])
    slow, fast = comparison.standings
    assert (slow.score, fast.score) == pytest.approx([run.score.mean() for run in runs[:2]])
    assert slow.reached == np.isfinite(runs[0].hits).mean()
    assert (slow.speed_up, fast.solved, fast.score_rank, slow.final_rank) == (1, 1, 1, 2)
    assert fast.speed_up == pytest.approx(1 / compare(runs[1::-1]).standings[1].speed_up) and fast.speed_up > 2
    [test] = comparison.tests["score"]
    assert (test.losses, test.better, test.p_holm) == (6, "_descent", pytest.approx(2 / 64))


def test_failed_episodes_count_as_misses(runs):
    comparison = compare(runs[1:])
    whole, broken = comparison.standings
    assert (broken.failed, broken.solved) == (9, 0.5)
    assert broken.score == pytest.approx(np.nansum(runs[2].score) / 18) and broken.score < whole.score
    assert "=fragile has failed episodes (9 error)" in comparison.table()


def test_the_order_of_problems_and_the_number_of_repeats_may_differ(runs):
    comparison = compare([runs[0], roll(guessing, problems()[::-1]), roll(guessing, repeats=5)])
    assert comparison.tests["score"][0].ties == 6 and comparison.tests["score"][0].p_holm == 1
    assert comparison.standings[2].episodes == 30 and comparison.labels[1:] == ["guessing (2)", "guessing (3)"]


def test_unknown_optima_are_measured_in_any_units():
    def comparison(scale):
        chosen = [Problem(lambda x: scale * bowl(x), [(-5, 5)] * 2)]
        return compare([roll(guessing, chosen, repeats=8, seed=seed, budget=200) for seed in (0, 1)])

    plain, scaled = comparison(1), comparison(2.0**-40)
    assert plain.standings == scaled.standings and 0 < plain.standings[0].score < 1
    assert sum(row.solved for row in plain.standings) == 1 / 8
    assert plain.paired_by == "episode" and "No optimum is known" in plain.table()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fun", [lambda x: np.nan, lambda x: 1.0, lambda x: 1e308 * np.sign(x[0])])
def test_degenerate_runs_still_give_a_report(tmp_path, fun):
    compare(roll(guessing, [Problem(fun, [(-1, 1)] * 3)], budget=2)).write_report(tmp_path / "report.html")
    assert not re.search(r"\bnan\b", Page(tmp_path / "report.html").text)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"budget": 61}, "budgets differ.*60 and 61"),
        ({"chosen": problems()[:4]}, "only .* has '../up' .* and 1 more"),
        ({"chosen": problems(optimum=6.0)}, "optima 7.0 and 6.0"),
        ({"chosen": problems(fun=lambda x: 8.0)}, "gave .* and .8.0. at the same point"),
    ],
)
def test_other_problems_or_budgets_are_refused(runs, settings, cause):
    with pytest.raises(InputError, match=cause):
        compare([runs[0], roll(guessing, **settings)])


def test_an_unfinished_run_is_refused_but_can_be_exported(runs, tmp_path, capsys):
    folder = shutil.copytree(runs[0].folder, tmp_path / "run")
    with closing(sqlite3.connect(folder / "run.sqlite")) as database, database:
        database.execute("DELETE FROM episodes WHERE problem = 1 OR repeat = 2")
        store_checksums(database)
    with pytest.raises(InputError, match="unfinished: 8 episodes"):
        compare([runs[1], folder])
    assert cli.main(["export", str(folder)]) == 0
    assert "unfinished: 8" in capsys.readouterr().out and len(list(folder.glob("export/ioh/*.json"))) == 5


def test_the_report_is_self_contained_and_names_stay_text(runs, tmp_path, capsys):
    folders = [str(run.folder) for run in runs]
    assert cli.main(["compare", *folders, "--out", str(tmp_path / "new" / "report.html")]) == 0
    assert "Holm p" in capsys.readouterr().out
    page = Page(tmp_path / "new" / "report.html")
    assert not page.tags & {"script", "i", "link"} and all(link.startswith(("#", "data:")) for link in page.links)
    assert all(name in page.text for name in [*NAMES, "<i>$a$</i>", "<b>broken</b>"])
    drawings = [base64.b64decode(link.split(",")[1]) for link in page.links if link.startswith("data:")]
    written = {text for svg in drawings for text in ElementTree.fromstring(svg).itertext()}
    assert len(drawings) == 6 and written >= {*NAMES, "<i>$a$</i>", "_descent"}


def test_the_report_shows_which_operators_ran_where(tmp_path):
    designed = optloom.run("generated", count=6, dims=[2, 3], policy="untrained", budget=1, workers=0)
    compare(designed).write_report(tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    assert designed.operator_counts and all(name in text for name in designed.operator_counts)


def test_figures_are_saved_as_files(runs, tmp_path):
    paths = compare(roll(guessing, problems()[:1])).save_figures(tmp_path, "png")
    assert [path.name for path in paths] == ["ecdf.png", "convergence.png", "ert.png"]
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in paths)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["compare", "nowhere"], "not a run folder"),
        (["compare"], "runs"),
        (["compare", "RUN", "--out", "notes.txt"], "must end in .html"),
        (["compare", "RUN", "--labels", "a", "b"], "labels"),
        (["export", "RUN", "--format", "xlsx"], "xlsx"),
    ],
)
def test_bad_commands_give_one_line(runs, arguments, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli.main([str(runs[0].folder) if word == "RUN" else word for word in arguments]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line.lower() and not list(tmp_path.iterdir())


def read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_csv_and_numpy_exports_hold_the_run(runs, tmp_path):
    run = runs[2]
    export(run, tmp_path, ["csv", "numpy"])
    episodes = read_table(tmp_path / "episodes.csv")
    assert [row["problem"] for row in episodes[::3]] == ["'=1+1", *NAMES[1:]]
    assert [row["status"] for row in episodes] == run.status.ravel().tolist()
    first = [row for row in read_table(tmp_path / "traces.csv") if (row["problem"], row["repeat"]) == ("'=1+1", "0")]
    assert [float(row["best_cost"]) for row in first] == run.trace(0, 0).costs.tolist()
    assert [float(row["value"]) for row in read_table(tmp_path / "best_points.csv")[:2]] == list(run.best_x[0, 0, :2])
    arrays = dict(np.load(tmp_path / "results.npz", allow_pickle=False))
    assert arrays["problem"].tolist() == NAMES
    assert (arrays["pipelines"][arrays["pipeline_index"]] == run.pipelines).all()
    np.testing.assert_array_equal(arrays["curves"], run.curves)


def test_features_are_exported_under_their_names(tmp_path):
    run = optloom.run(problems()[:1], pipeline="bfgs", budget=100, workers=0)
    export(run, tmp_path, "csv")
    [row] = read_table(tmp_path / "features.csv")
    np.testing.assert_array_equal([float(row[name]) for name in run.feature_names], run.features[0, 0])


def test_iohanalyzer_export_holds_every_episode(runs, tmp_path):
    run = runs[2]
    export(run, tmp_path, "ioh")
    headers = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("ioh/*.json"))]
    assert [header["function_name"] for header in headers] == NAMES
    for place, header in enumerate(headers):
        [scenario] = header["scenarios"]
        blocks = (tmp_path / "ioh" / scenario["path"]).read_text().split("evaluations raw_y\n")[1:]
        for repeat, (block, entry) in enumerate(zip(blocks, scenario["runs"], strict=True)):
            rows = np.loadtxt(block.splitlines(), ndmin=2)
            assert (rows[0, 0], rows[-1, 0], rows[-1, 1]) == (1, entry["evals"], entry["best"]["y"])
            expected = (run.evaluations[place, repeat], run.best_cost[place, repeat] - 7)
            assert tuple(rows[-1]) == (expected if run.ok[place, repeat] else (60, 1e300))


def test_iohanalyzer_export_keeps_the_numbers_of_bbob(tmp_path):
    export(roll(guessing, optloom.suite("bbob", dims=[2], seed=1)[5:9], repeats=1), tmp_path, "ioh")
    for header in (json.loads(path.read_text()) for path in tmp_path.glob("ioh/*.json")):
        assert header["function_name"] == f"bbob-f{header['function_id']:02}"
        assert all(entry["instance"] > 100 for entry in header["scenarios"][0]["runs"])


def test_iohanalyzer_export_keeps_iohs_numbers_in_a_mixed_run(tmp_path):
    mine = optloom.Problem(np.sum, [(0, 1)], name="mine", family="mine-f7")
    problems = [mine, *optloom.suite("bbob", dims=[2])[6:8], *optloom.suite("cec2022", dims=[10])[1:3]]
    export(roll(guessing, problems, repeats=1), tmp_path, "ioh")
    headers = [json.loads(path.read_text()) for path in tmp_path.glob("ioh/*.json")]
    numbers = {header["function_name"]: header["function_id"] for header in headers}
    assert numbers == {"mine-f7": 10001, "bbob-f07": 7, "bbob-f08": 8, "cec2022-f02": 1002, "cec2022-f03": 1003}
    assert {header["scenarios"][0]["runs"][0]["instance"] for header in headers} == {1}


def test_export_overwrites_nothing(runs, tmp_path):
    (tmp_path / "traces.csv").write_text("mine")
    with pytest.raises(InputError, match=r"traces\.csv exists"):
        export(runs[0], tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
