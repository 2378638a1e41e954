"""Users' designers and features, in runs and in fine-tuning."""

import json
from types import SimpleNamespace

import numpy as np
import optloom
import pytest
from optloom.agents.policy import load_policy, save_policy
from optloom.operators import all_operators, take_sample
from optloom.operators.engine.seeds import episode_seed
from optloom.operators.plugins import features as registry
from optloom.problems.errors import InputError
from optloom.rollout.cli import main
from optloom.rollout.training.verdicts import Gain
from scipy import stats

MINE = """import numpy as np
import optloom


@optloom.feature
def spread(x, y):
    if x.shape[1] == 4:
        return 1 / 0
    return np.ptp(y)


def by_size(features):
    if features["dim"] == 5:
        return features["sprad"]
    assert features["spread"] > 0 and features["budget"] == 200 and "ela_meta.lin_simple.adj_r2" in features
    return "bfgs" if features["dim"] == 2 else optloom.Pipeline.parse("start > cma")
"""
SMALL = {"count": 2, "dims": [2, 3], "budget": 200, "workers": 0}


@pytest.fixture(autouse=True)
def own_plugins(monkeypatch):
    monkeypatch.setattr(registry, "_FEATURES", {})
    before = dict(all_operators())
    yield
    all_operators().clear()
    all_operators().update(before)


def test_a_designer_and_a_feature_run_on_ray_and_their_faults_name_the_line(tmp_path):
    (mine := tmp_path / "mine.py").write_text(MINE)
    problems = optloom.suite("bbob", count=4, dims=[2, 3, 4, 5])
    results = optloom.run(problems, policy=f"{mine}:by_size", budget=200, workers=1, out=tmp_path / "run")
    assert results.label == "by_size" and results.status[:, 0].tolist() == ["ok", "ok", "error", "error"]
    assert results.pipelines[:2, 0].tolist() == ["lhs | start > bfgs > hop", "lhs | start > cma"]
    assert f"feature 'spread' ({mine}, line 8) raised ZeroDivisionError" in results.causes[2, 0]
    assert f"designer 'by_size' ({mine}, line 14) raised KeyError: 'sprad'; did you mean" in results.causes[3, 0]

    sample = take_sample(problems[0], 200, episode_seed(0, problems[0].identity, 0))
    assert results.features[0, 0, results.feature_names.index("spread")] == np.ptp(sample.values)
    named = optloom.run(problems[1], pipeline="cma", budget=200, workers=0)
    assert named.trace(0).costs.tolist() == results.trace(1).costs.tolist()

    mine.write_text(MINE.replace("np.ptp", "np.std"))
    with pytest.raises(InputError, match="feature spread"):
        optloom.run(problems, policy=f"{mine}:by_size", budget=200, workers=0, out=tmp_path / "run")


@pytest.mark.parametrize(("answer", "cause"), [(None, "must return a pipeline"), ("cmaa", "did you mean 'cma'")])
def test_a_designer_that_returns_no_pipeline_is_named(answer, cause):
    def mine(features):
        return answer

    [[found], _] = optloom.run("bbob", policy=mine, **SMALL).causes
    assert f"designer 'mine' ({__file__}, line {mine.__code__.co_firstlineno})" in found and cause in found


def test_a_designer_is_steered_only_if_that_is_asked_for():
    plain, steered = (optloom.run("bbob", policy=lambda _: "portfolio", controller=on, **SMALL) for on in (None, True))
    assert (plain.settings["controller"], steered.settings["controller"]) == ("off", "on")
    named = optloom.run("bbob", pipeline="portfolio", controller=True, **SMALL)
    np.testing.assert_array_equal(steered.curves, named.curves)


@pytest.mark.parametrize(
    ("options", "cause"), [({"policy": "mine.py:"}, "FILE:NAME"), ({"policy": len, "pipeline": "cma"}, "not both")]
)
def test_a_designer_that_cannot_be_used_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        optloom.run("bbob", **options, **SMALL)


@pytest.mark.parametrize("returned", [None, "1", [1, 2], 1j])
def test_a_feature_must_return_one_number(returned):
    @optloom.feature
    def odd(x, y):
        return returned

    assert "must return one number" in optloom.run("bbob", pipeline="cma", **SMALL).causes[0, 0]


def test_a_feature_sees_no_failed_point_and_cannot_change_the_search():
    problem = optloom.Problem(lambda x: x @ x if x[0] < 0.5 else np.nan, [(-1, 2)] * 3)
    before = optloom.run(problem, budget=300, workers=0)

    @optloom.feature
    def vandal(x, y):
        assert np.isfinite(y).all() and len(x) == len(y)
        x[:], y[:] = 0, 0
        return np.inf

    after = optloom.run(problem, budget=300, workers=0)
    assert np.isnan(after.features[0, 0, after.feature_names.index("vandal")])
    np.testing.assert_array_equal(before.curves, after.curves)
    with pytest.raises(InputError, match=r"must take \(x, y\)"):
        optloom.feature(abs)


def test_the_interval_is_students_over_problems():
    gains = np.random.default_rng(0).normal(0.1, 0.3, (6, 5))
    cases = [SimpleNamespace(problem=SimpleNamespace(identity=str(place // 5))) for place in range(30)]
    interval = stats.ttest_1samp(gains.mean(axis=1), 0).confidence_interval()
    assert Gain.of(gains.ravel(), cases) == pytest.approx(np.exp([gains.mean(), *interval]))
    interval = stats.ttest_1samp(gains[0], 0).confidence_interval()
    assert Gain.of(gains[0], cases[:5])[1:] == pytest.approx(np.exp(interval))


TUNING = """import numpy as np
import optloom


def needle(at, level):
    # On the first sample the two kinds differ only by their level, which no built-in feature sees.
    return lambda x: level + (np.abs(x - at).max(axis=1) > 1e-3)


problems = [
    optloom.Problem(needle(at, level), [(0, 1)] * 2, name=f"{at} {n}", vectorized=True, budget=40, optimum=level)
    for n in range(12)
    for at, level in ((0.1, 0), (0.9, 1000))
]


def visit(island, at):
    if not island.resumed:
        island.trial = np.clip(at + 1e-4 * island.rng.normal(size=(40, 2)), 0, 1)
        return optloom.EVALUATE


@optloom.operator("search")
def low(island, knobs):
    return visit(island, 0.1)


@optloom.operator("search")
def high(island, knobs):
    return visit(island, 0.9)


@optloom.operator("search")
def useless(island, knobs):
    return visit(island, 0.3)


@optloom.feature
def level(x, y):
    return y.min()


@optloom.feature
def unrelated(x, y):
    return x[-1, 0]
"""


def test_fine_tuning_learns_from_a_feature_and_gives_a_verdict_on_each_plugin(tmp_path, capsys):
    (mine := tmp_path / "mine.py").write_text(TUNING)
    save_policy(load_policy("untrained"), start := tmp_path / "start.safetensors")
    flags = f"--problems {mine} --plugin {mine} --policy {start} --stages search imitate --effort 0.02 --workers 0"
    pipelines = ["--pipeline", "start > low", "start > high"]
    assert main(["train", *flags.split(), *pipelines, "--imitate-effort", "0.001", "--out", str(tmp_path / "out")]) == 0
    record = json.loads((tmp_path / "out" / "record.json").read_text())
    verdicts = {verdict["plug-in"]: verdict for verdict in record["verdicts"]}
    assert {name for name, verdict in verdicts.items() if verdict["kept"]} == {"low", "high", "level"}
    assert all(verdicts[name]["speed_up"] > 1.3 for name in ("low", "high", "level"))
    assert verdicts["useless"]["tried"] >= 3 and verdicts["useless"]["low"] <= 1
    printed = capsys.readouterr().out
    assert "The feature level was kept" in printed and "The operator useless was not kept" in printed

    policy = load_policy(tmp_path / "out")
    assert optloom.run(mine, policy=policy, workers=0).reward.min() == 1
    del registry._FEATURES["unrelated"]
    assert optloom.run(mine, policy=policy, workers=0).reward.min() == 1
    del registry._FEATURES["level"]
    with pytest.raises(InputError, match="reads the feature 'level'"):
        optloom.run("bbob", policy=policy, **SMALL)
