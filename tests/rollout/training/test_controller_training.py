from dataclasses import replace
from functools import partial

import numpy as np
import optloom
import pytest
from optloom.agents.gym.evolution import unflatten
from optloom.agents.nn.storage import load_arrays
from optloom.agents.policy import load_policy
from optloom.operators import Pipeline, initial_weights, run_episode
from optloom.problems.errors import InputError
from optloom.rollout import cli
from optloom.rollout.cluster import Pool, workers_pool
from optloom.rollout.training.cases import Cases, reference_targets
from optloom.rollout.training.checkpoint import CHECKPOINT_FILE
from optloom.rollout.training.controller import ControllerTrainer
from optloom.rollout.training.fitness import Scorer
from optloom.rollout.training.loop import train
from optloom.rollout.training.options import ControllerEvolution

PIPELINE = Pipeline.parse("lhs | start > bfgs > hop | start > cma")
SMALL = ControllerEvolution(out=None, generations=4, population=6, validate_every=2, validation_count=4)


def bowl(centre, optimum=0.0, power=2):
    def cost(x):
        return (abs(x - centre) ** power).sum(axis=1)

    return optloom.Problem(cost, [(-1, 1)] * 4, name=f"bowl{centre}", optimum=optimum, budget=300, vectorized=True)


CENTRES = (0.1, -0.4, 0.7)
KINKS = [bowl(centre, power=1) for centre in CENTRES]


def evolved(folder, settings=SMALL, *, pool=None, policy=None, problems=KINKS, pipelines=(PIPELINE,)):
    policy = policy or load_policy("untrained")
    cases = Cases([problems], (1.0,), settings.seed, targets=reference_targets(problems, settings.seed, Scorer(Pool())))
    make = partial(ControllerTrainer, policy=policy, streams=[cases, cases], pipelines=pipelines)
    trainer, best = train(make, replace(settings, out=folder), pool or Pool())
    return trainer.policy_with(best)


def checkpoint(folder):
    return load_arrays(folder / CHECKPOINT_FILE, ControllerTrainer.kind)


def test_it_learns_which_island_deserves_the_evaluations(tmp_path):
    # The island that solves a bowl at once is given a tiny share, which only the priority heads can undo.
    starved = Pipeline.parse("lhs | start(share=0.1) > bfgs | start(share=10) > cma")
    settings = replace(SMALL, generations=10, population=24, learning_rate=0.5, validate_every=5)
    policy = evolved(tmp_path, settings, problems=[bowl(centre) for centre in CENTRES], pipelines=[starved])
    assert policy.record["controller"]["validation_speed_up"] > 1.2
    saved = load_policy(tmp_path).controller
    np.testing.assert_equal(saved, policy.controller)
    steered, plain = (run_episode(bowl(0.33), starved, 300, 1, controller=weights) for weights in (saved, None))
    assert steered.evaluations < plain.evaluations


def test_heads_that_cannot_matter_stay_as_they_were(tmp_path):
    start = initial_weights(["start", "bfgs", "hop", "cma"], 0)
    evolved(tmp_path, policy=replace(load_policy("untrained"), controller=start), pipelines=[Pipeline.parse("cma")])
    centre = unflatten(checkpoint(tmp_path)[0]["strategy0/centre"], {name: a.shape for name, a in start.items()})
    moved = {name for name in start if not np.array_equal(start[name], centre[name])}
    assert moved == {name for name in initial_weights(["start", "cma"], 0) if not name.endswith(".priority")}


@pytest.mark.parametrize(
    "changes",
    [
        {"own_episodes": False, "episodes": 2},
        {"strategy": "truncation", "transfer": ("fitness",), "populations": 2},
    ],
)
def test_a_continued_training_equals_a_whole_one(tmp_path, changes):
    settings = replace(SMALL, **changes)
    evolved(tmp_path / "whole", settings)
    evolved(tmp_path / "parts", replace(settings, generations=2))
    evolved(tmp_path / "parts", settings)
    np.testing.assert_equal(checkpoint(tmp_path / "parts"), checkpoint(tmp_path / "whole"))
    with pytest.raises(InputError, match="problems"):
        evolved(tmp_path / "parts", settings, problems=KINKS[:2])


def test_workers_do_not_change_the_result(tmp_path):
    evolved(tmp_path / "here")
    with workers_pool(2) as pool:
        evolved(tmp_path / "there", pool=pool)
    np.testing.assert_equal(checkpoint(tmp_path / "here"), checkpoint(tmp_path / "there"))


def test_it_needs_no_known_optimum_and_follows_the_designer(tmp_path, monkeypatch):
    monkeypatch.setattr("optloom.rollout.training.cases.REFERENCE_PRESETS", ("cma",))
    monkeypatch.setattr("optloom.rollout.training.fitness._play", lambda *_: (0.0, PIPELINE))
    policy = evolved(tmp_path, problems=[bowl(0.2, optimum=None, power=1)], pipelines=())
    assert policy.record["controller"]["validation_speed_up"] >= 1
    assert checkpoint(tmp_path)[0]["strategy0/velocity"].any()


def test_the_command_trains_on_a_file_and_refuses_routes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("optloom.rollout.training.cases.REFERENCE_PRESETS", ("cma",))
    file = tmp_path / "mine.py"
    file.write_text("import optloom\nproblem = optloom.Problem(lambda x: abs(x).sum(), [(-1, 2)] * 2, budget=100)")
    small = ["--generations", "1", "--population", "2", "--validation-count", "2", "--pipeline", "cma"]
    command = ["train", "controller", "--workers", "0", "--out", str(tmp_path / "out"), *small, "--problems"]
    assert cli.main([*command, str(file)]) == 0
    assert load_policy(tmp_path / "out").record["controller"]["validation_speed_up"] > 0
    assert cli.main([*command, "tsp"]) == 2 and "needs functions" in capsys.readouterr().err


def test_transfers_that_it_has_no_use_for_are_refused(tmp_path):
    with pytest.raises(InputError, match="only fitness"):
        evolved(tmp_path, replace(SMALL, transfer=("memory",)))
