import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import optloom
import pytest
from optloom import Problem
from optloom.agents.designer.attribution import influences, runners_up
from optloom.agents.designer.gradients import Learner
from optloom.agents.designing import recorded_designs
from optloom.agents.policy import Policy, input_names, untrained_designer
from optloom.operators import Pipeline, all_operators
from optloom.problems.errors import InputError
from optloom.rollout.cli import main
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SAMPLES = Path(__file__).with_name("samples")
BOX = [(-2, 3)] * 3
MIX = "start > bfgs > hop | start > cma > ipop | start > cma > ipop"


def bowl(x):
    return float(x @ x)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return optloom.run("bbob", count=20, dims=[2, 5], budget="300D", repeats=2, workers=0, out=folder)


def test_the_islands_and_the_first_sample_add_up_to_each_episode(run):
    for key in np.ndindex(run.shape):
        found = run.explain(*key)
        sample, *islands = found.islands
        design = found.designs[0]
        assert sum(island.evaluations for island in found.islands) == run.evaluations[key]
        assert sum(island.improvements for island in found.islands) == len(run.trace(*key).costs)
        assert (sample.evaluations, design.pipeline) == (design.evaluations, run.pipelines[key].split(" ; ")[0])
        assert len(found.designs) == 1 + run.pipelines[key].count(";")
        assert sum(island.gain for island in islands) == pytest.approx(1) and sample.gain == 0
        assert (np.diff(found.spent, axis=0) >= 0).all() and 0 < design.probability <= 1


def test_the_record_is_what_the_operators_did(monkeypatch):
    def own(at):
        def search(island, knobs):
            if not island.resumed:
                island.trial = np.column_stack([np.full(3, at), island.rng.random((3, 2))])
                return optloom.EVALUATE

        monkeypatch.setitem(all_operators(), name := f"at_{round(10 * at)}", None)
        del all_operators()[name]
        return optloom.operator("search", name=name)(search)

    own(0.2), own(0.4)
    calls = []
    problem = Problem(lambda x: calls.append((x[0], bowl(x[1:]))) or calls[-1][1], BOX)
    results = optloom.run(problem, pipeline="start > at_2 | start > at_4", budget=200, workers=0)
    places, costs = np.array(calls).T
    makers = np.isclose(places, -1) + 2 * np.isclose(places, 0)
    found = results.explain(0)
    assert [island.evaluations for island in found.islands] == np.bincount(makers).tolist()
    improved = costs < np.minimum.accumulate(np.append(np.inf, costs))[:-1]
    assert found.improvers.tolist() == makers[improved].tolist()
    assert found.spent.tolist() == [
        np.bincount(makers[:count], minlength=3).tolist() for count in found.spent.sum(axis=1)
    ]


@pytest.mark.parametrize("budget", [1, 7, 400])
def test_hard_episodes_are_explained_and_drawn(budget, tmp_path):
    rng = np.random.default_rng(0)
    problems = [
        Problem(lambda x: bowl(x) + rng.normal(), BOX, name="noisy", optimum=0),
        Problem(bowl, BOX, name="$walled$", constraints=lambda x: x[0] - 9),
        Problem(lambda x: 1e308 * np.sin(x[0]), BOX, name="huge"),
        Problem(bowl, BOX, name="scored", optimum=0, noise_free=bowl),
        Problem(bowl, [(1, 1)], name="fixed"),
        Problem(lambda x: np.nan, BOX, name="failing"),
    ]
    results = optloom.run(problems, pipeline=MIX, budget=budget, workers=0)
    assert results.explain(5) is None and "Failed episodes, which are left out: 1" in str(optloom.explain(results))
    for place in range(5):
        assert sum(island.evaluations for island in results.explain(place).islands) == results.evaluations[place, 0]
        assert problems[place].name in str(optloom.explain(results, place))
    for place in {1: [None], 7: [1], 400: [None, 0, 2]}[budget]:
        optloom.explain(results, place).save_figure(tmp_path / "figure.svg")


def test_an_episode_with_sixteen_islands_is_drawn(tmp_path):
    stages = "".join(f"; after {10 * size}D: start(size={size}) > cma" for size in range(5, 20))
    results = optloom.run("bbob", count=16, dims=[3], budget="210D", pipeline=f"cma{stages}", workers=0)
    assert len(results.explain(15, 0).islands) == 17
    optloom.explain(results, problem=15).save_figure(tmp_path / "many.png")
    assert (tmp_path / "many.png").read_bytes().startswith(b"\x89PNG")


def test_probabilities_are_those_that_training_computes():
    designer, features = untrained_designer(), np.random.default_rng(0).uniform(-1, 1, (1, len(input_names())))
    [(pipeline, design)] = recorded_designs(designer, features, [0])

    def probability(text):
        examples = Learner(designer, 0).examples(design.inputs[None], [Pipeline.parse(text)])
        weights = Learner(designer, 0).descent.tensors
        return float(examples.chosen(examples.distributions(weights)).sum().detach().double().exp())

    others = runners_up(designer, design)
    assert len(others) == 3 and design.pipeline not in dict(others)
    for text, p in [(design.pipeline, design.probability), *others]:
        assert p == pytest.approx(probability(text), rel=1e-3)
    choices = replace(design, tokens=designer.tokens).choices
    assert {choice.island for choice in choices} == set(range(len(pipeline.islands) + 1))
    assert all(choice.probability >= choice.runner_up_probability > 0 for choice in choices)
    assert not runners_up(
        replace(designer, tokens=tuple(name.replace("start", "gone") for name in designer.tokens)), design
    )


def test_only_the_feature_that_a_designer_reads_moves_its_choice():
    designer = untrained_designer()
    for name in set(designer.features) - {"convexity"}:
        designer = designer.without(name)
    designer.weights["feature_in"] *= 30
    features = np.full((2, len(input_names())), 0.8)
    features[1, input_names().index("convexity")] = 0
    (ours, design), (blind, _) = recorded_designs(designer, features, [0, 0])
    first, *rest = influences(designer, design)
    assert ours != blind and first.feature == "convexity" and first.decisive and first.effect != 0
    assert not any(abs(other.effect) > 1e-4 for other in rest)
    stored = optloom.run(Problem(bowl, BOX), policy=Policy(designer), budget=300, workers=0).explain(0)
    assert stored.influences()[0].feature == "convexity"


def test_the_command_explains_a_run_a_problem_and_an_episode(run, capsys):
    def printed(*flags):
        assert main(["explain", str(run.folder), *flags]) == 0
        return capsys.readouterr().out

    assert "20 problems x 2 repeats" in printed()
    assert "(problem 3;" in printed("--problem", run.problems[3].name, "--out", str(run.folder / "figure.pdf"))
    text = printed("--problem", "3", "--repeat", "1")
    assert all(
        word in text
        for word in (run.pipelines[3, 1].split(": ")[-1], "Runners-up", "effect", f"{run.evaluations[3, 1]:,}")
    )
    assert {"explain.png", "figure.pdf", "explain-problem3-repeat1.png"} <= {path.name for path in run.folder.iterdir()}
    assert all(word in str(optloom.explain(run)) for word in ("first sample", "bbob-f07", "mean effect"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--problem bbob-f04", "did you mean 'bbob-f04-"),
        ("--problem 20", "0 to 19"),
        ("--repeat 2", "0 to 1"),
        ("--out run.sqlite", ".png"),
    ],
)
def test_a_bad_choice_is_one_line(run, capsys, flags, cause):
    assert main(["explain", str(run.folder), *flags.split()]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("sample", "says"),
    [
        ("run-v1", "lack what each island"),
        ("run-v2-functions", "lack what each island"),
        ("run-v2", "no designs or islands"),
    ],
)
def test_older_folders_say_what_they_lack(sample, says, tmp_path, capsys):
    folder = shutil.copytree(SAMPLES / sample, tmp_path / "run")
    assert main(["explain", str(folder)]) == 0
    printed = capsys.readouterr().out
    assert says in printed and optloom.load(folder).pipelines[0, 0] in printed
    with pytest.raises(InputError, match=says):
        optloom.explain(folder).save_figure(tmp_path / "figure.png")


def test_tensorboard_puts_quality_first_and_shows_the_islands(run):
    board = EventAccumulator(str(run.folder / "tensorboard"), {"scalars": 0}).Reload()
    tags = sorted(board.Tags()["scalars"])
    groups = list(dict.fromkeys(tag.partition("/")[0].partition(",")[0] for tag in tags))
    assert groups[:4] == [
        "1_targets_reached",
        "2_median_log10_error",
        "3_median_log10_error_by_family",
        "4_operator_use",
    ]
    assert board.Scalars("1_targets_reached/all, by % of budget")[-1].value == pytest.approx(
        np.isfinite(run.hits).mean()
    )
    errors = np.log10(np.maximum(run.best_cost[14] - run.problems[14].optimum, 1e-8))
    assert board.Scalars(f"{groups[2]}, by % of budget/bbob-f15")[-1].value == pytest.approx(np.median(errors))
    shares = [[event.value for event in board.Scalars(tag)] for tag in tags if tag.startswith("4_")]
    np.testing.assert_allclose(np.sum(shares, axis=0), 1, rtol=1e-5)
    assert b"found the best" in board.Tensors("run/2_islands_and_designs")[0].tensor_proto.string_val[0]
