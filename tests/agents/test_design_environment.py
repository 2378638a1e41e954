import runpy
from pathlib import Path

import gymnasium
import numpy as np
import optloom
import optloom.agents
import pytest
from gymnasium.utils.env_checker import check_env
from optloom.agents.designer.decoder import syntax_of
from optloom.operators import Pipeline, episode_seed
from optloom.operators.plugins import features as registry
from optloom.problems.errors import InputError

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
PROBLEMS = optloom.suite("generated", count=3, dims=[3])
MENUS = [["cma", "random", "bfgs"], None]


@pytest.fixture(autouse=True)
def own_features(monkeypatch):
    monkeypatch.setattr(registry, "_FEATURES", {})


def make(pipelines):
    return gymnasium.make("optloom/Design-v0", problems=PROBLEMS, pipelines=pipelines, budget=150).unwrapped


@pytest.mark.parametrize("pipelines", MENUS)
def test_gymnasium_accepts_it(pipelines):
    check_env(make(pipelines), skip_render_check=True)


@pytest.mark.parametrize("pipelines", MENUS)
def test_a_policy_earns_in_a_run_what_it_earned_here(pipelines):
    @optloom.feature
    def lowest(x, y):
        return 1e9 * y.min()

    env = make(pipelines)
    weights = np.random.default_rng(0).normal(size=(env.action_space.n, *env.observation_space.shape))

    def act(observation):
        return (weights @ observation).argmax()  # It knows no masks.

    results = optloom.run(PROBLEMS, policy=env.as_designer(act), budget=150, workers=0)
    for place, problem in enumerate(PROBLEMS):
        seen, _ = env.reset(options={"problem": place, "episode_seed": episode_seed(0, problem.identity, 0)})
        assert abs(seen[env.feature_names.index("lowest")]) == 10
        done = False
        while not done:
            seen, earned, done, _, info = env.step(act(seen))
        assert (earned, info["pipeline"]) == (results.score[place, 0], results.pipelines[place, 0])
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_the_masks_let_any_pipeline_be_spelled():
    env, wanted = make(None), Pipeline.parse("portfolio")
    seen, info = env.reset(seed=0)
    for token in syntax_of(env.actions).vocabulary.spell(wanted):
        assert info["action_mask"][token] == env.action_masks()[token] == seen[len(env.feature_names) + token] == 1
        seen, _, done, _, info = env.step(token)
    assert done and info["pipeline"] == str(wanted)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="must be a list"):
        make("cma")
    env = make(["cma"])
    env.reset()
    with pytest.raises(InputError, match="from 0 to 0, not 1"):
        env.step(1)


def test_the_examples_run():
    runs = runpy.run_path(EXAMPLES / "torch_designer.py")["main"](updates=6, count=12, workers=0)
    assert runs[-1].ok.all() and runs[-1].score.mean() >= min(run.score.mean() for run in runs[:-1])
    results = optloom.run(PROBLEMS, policy=f"{EXAMPLES / 'my_designer.py'}:by_smoothness", budget=400, workers=0)
    assert (
        results.ok.all()
        and np.isfinite(results.features[..., results.feature_names.index("neighbour_correlation")]).all()
    )
