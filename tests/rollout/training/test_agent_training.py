from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from optloom.agents.agent import load_agent
from optloom.agents.evaluation import evaluate
from optloom.agents.gym.evolution import Antithetic
from optloom.agents.gym.games import Game, find_environment
from optloom.agents.gym.matches import Rules, new_players, play
from optloom.agents.nn.storage import load_arrays
from optloom.problems.errors import InputError
from optloom.rollout.training.agent import AgentTrainer
from optloom.rollout.training.checkpoint import CHECKPOINT_FILE
from optloom.rollout.training.evolution import episode_numbers
from optloom.rollout.training.loop import train
from optloom.rollout.training.options import AgentOptions
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

ENVIRONMENTS = """
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple

class Clock(gymnasium.Env):
    '''Pays the time since its reset.'''
    observation_space, action_space = Box(-np.inf, np.inf, (1,), float), Box(-1, 1, (1,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.ones(1), {}

    def step(self, action):
        self.time += 1
        return self.observe(), self.pay(action[0]), False, False, {}

    def observe(self):
        return np.ones(1)

    def pay(self, action):
        return self.time

class Echo(Clock):
    def pay(self, action):
        return action

class Broken(Clock):
    def pay(self, action):
        return np.nan

class Unrepeatable(Clock):
    def observe(self):
        return np.random.default_rng().random(1)

class Tug(gymnasium.Env):
    '''The first player gains by pulling to 1, and the second by pulling to -1.'''
    observation_space, action_space = Tuple([Discrete(1), Discrete(2)]), Tuple([Box(-1, 1, (1,), float)] * 2)

    def reset(self, *, seed=None, options=None):
        return (0, 1), {}

    def step(self, action):
        return (0, 1), action[0][0] + action[1][0], True, False, {}

class Guarded(Clock):
    action_space = Discrete(4)

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"action_mask": np.int8([0, 1, 1, 0])}

    def step(self, action):
        assert action in (1, 2)
        return np.ones(1), action, True, False, {"action_mask": np.zeros(4, np.int8)}
"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    file = tmp_path_factory.mktemp("environments") / "environments.py"
    file.write_text(ENVIRONMENTS)
    return lambda name: f"{file}:{name}"


def options(out, env="CartPole-v1", **changes):
    small = {"workers": 0, "population": 6, "generations": 4, "horizon": 25, "hidden": 4, "validation_count": 2}
    return AgentOptions(out=out, env=env, **small | {"validate_every": 2} | changes)


def evolve_agent(options):
    return train(AgentTrainer, options)[1]


def checkpoint(folder):
    return load_arrays(folder / CHECKPOINT_FILE, AgentTrainer.kind)


def logged(folder, tag):
    return [event.value for event in EventAccumulator(str(folder / "tensorboard")).Reload().Scalars(tag)]


def trained(out, env, tag="fitness/mean", **changes):
    evolve_agent(options(out, env, **changes))
    return logged(out, tag)


def test_cartpole_is_solved_on_unseen_seeds(tmp_path):
    evolve_agent(AgentOptions(env="CartPole-v1", out=tmp_path, workers=0, generations=30, target=500))
    envs = gymnasium.make_vec("CartPole-v1", 20, "sync")
    assert evaluate(load_agent(tmp_path / "agent.safetensors"), envs, episodes=1).mean_return >= 475


EVERYTHING = {
    "strategy": "truncation",
    "population": 7,
    "parents": 3,
    "episodes": 2,
    "recurrent": True,
    "transfer": ("environment", "fitness", "memory"),
    "populations": 2,
    "disturbance": 0.05,
}


def test_workers_do_not_change_the_result(tmp_path):
    for workers in (0, 2):
        evolve_agent(options(tmp_path / str(workers), workers=workers, **EVERYTHING))
    np.testing.assert_equal(checkpoint(tmp_path / "0"), checkpoint(tmp_path / "2"))


@pytest.mark.parametrize("changes", [{"env": "Pendulum-v1", "transfer": ("environment",)}, EVERYTHING])
def test_an_interrupted_training_resumes_exactly(tmp_path, monkeypatch, changes):
    evolve_agent(options(tmp_path / "whole", **changes))
    calls, original = iter(range(99)), AgentTrainer.play

    def interrupted(*arguments):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(AgentTrainer, "play", interrupted)
    with pytest.raises(KeyboardInterrupt):
        evolve_agent(options(tmp_path / "parts", **changes))
    evolve_agent(options(tmp_path / "parts", **changes))
    assert next(calls) == 5
    np.testing.assert_equal(checkpoint(tmp_path / "parts"), checkpoint(tmp_path / "whole"))
    with pytest.raises(InputError, match="sigma"):
        evolve_agent(options(tmp_path / "parts", sigma=0.5, **changes))


def test_seeds_give_independent_trainings_and_global_state_is_untouched(tmp_path):
    before = np.random.get_state()
    first, second = (trained(tmp_path / str(seed), "Pendulum-v1", seed=seed) for seed in (0, 1))
    assert not set(first) & set(second)
    np.testing.assert_equal(np.random.get_state(), before)


def test_agents_share_episodes_and_generations_do_not():
    assert episode_numbers(options("unused", population=4, episodes=2), 1).tolist() == [[2, 3]] * 4
    assert episode_numbers(options("unused", population=4, own_episodes=True), 1).tolist() == [[2], [2], [3], [3]]


def test_environment_transfer_continues_the_episode(tmp_path, own):
    assert trained(tmp_path / "off", own("Clock"), horizon=2) == [3, 3, 3, 3]
    assert trained(tmp_path / "on", own("Clock"), horizon=2, transfer=("environment",)) == [3, 7, 11, 15]


def test_fitness_transfer_sums_along_the_lineage(tmp_path, own):
    changes = {"horizon": 2, "strategy": "truncation"}
    assert trained(tmp_path / "off", own("Clock"), **changes) == [3, 3, 3, 3]
    assert trained(tmp_path / "on", own("Clock"), transfer=("fitness",), **changes) == [3, 6, 9, 12]


def test_children_inherit_from_their_own_parent(tmp_path, own):
    evolve_agent(chosen := options(tmp_path, own("Echo"), strategy="truncation", transfer=("environment", "fitness")))
    arrays, _ = checkpoint(tmp_path)
    actions = arrays["inherited/decisions"].reshape(chosen.population, -1)
    np.testing.assert_allclose(arrays["lineage_fitness"].ravel(), actions.sum(axis=1))
    assert len(set(actions[:, 0])) == 1 and len(set(actions[:, -1])) == chosen.population


def test_memory_transfer_continues_the_recurrent_state(tmp_path, own):
    # With no learning, only the inherited memory can make a later generation differ from the one without it.
    changes = {"horizon": 1, "recurrent": True, "learning_rate": 0.0, "sigma": 0.5, "tag": "fitness/best"}
    without = trained(tmp_path / "off", own("Echo"), **changes)
    inherited = trained(tmp_path / "on", own("Echo"), transfer=("memory",), **changes)
    assert inherited[0] == without[0] and inherited[1:] != without[1:]


def offspring_of(agent, seed):
    return Antithetic(agent.weights, np.full(len(agent.weights), 0.3), 6, 0, 0, 0).ask(np.random.default_rng(seed))


def test_two_inherited_halves_equal_one_whole():
    game = Game(find_environment("Pendulum-v1"))
    players = new_players(game, 4, True, np.random.default_rng(0))
    half, arguments = (
        Rules(game, players, 10, True, True),
        ([offspring_of(players[0], 0)], range(6), np.ones((6, 1), int)),
    )
    first, whole = play(half, *arguments), play(replace(half, horizon=20), *arguments)
    np.testing.assert_allclose(first.fitness + play(half, *arguments, first.inheritances).fitness, whole.fitness)
    forgetful = play(replace(half, keep_memory=False), *arguments, first.inheritances)
    assert not np.allclose(first.fitness + forgetful.fitness, whole.fitness)


@pytest.mark.parametrize("strategy", ["es", "truncation"])
def test_two_populations_each_learn_their_side(tmp_path, own, strategy):
    evolve_agent(options(tmp_path, own("Tug"), populations=2, strategy=strategy, generations=20, population=16))
    arrays, _ = checkpoint(tmp_path)
    for index, (name, seen, side) in enumerate([("agent", [1.0], 1), ("opponent", [0.0, 1.0], -1)]):
        agent = replace(load_agent(tmp_path / f"{name}.safetensors"), weights=arrays[f"strategy{index}/champion"])
        assert side * agent.predict(np.array([seen]), None)[0].item() > 0.8


def test_masks_hold_in_training_and_validation(tmp_path, own):
    assert evolve_agent(options(tmp_path, own("Guarded"))).score == 2


def test_the_best_validated_agent_is_kept(tmp_path, monkeypatch):
    scores, champions = [1.0, 2.0, 5.0, float("nan"), 3.0], []

    def scripted(trainer, weights):
        champions.append(weights[0])
        return {"score": scores[len(champions) - 1]}

    monkeypatch.setattr(AgentTrainer, "measure", scripted)
    assert trained(tmp_path, "Pendulum-v1", "validation/score", validate_every=1) == [1, 2, 5, 3]
    kept = load_agent(tmp_path)
    assert (kept.record["generation"], kept.record["validation"]) == (2, 5)
    assert [np.array_equal(kept.weights, weights) for weights in champions] == [False, False, True, False, False]


@pytest.mark.parametrize(("env", "players"), [("CartPole-v1", 1), ("Pendulum-v1", 2)])
def test_gathered_play_agrees_with_one_by_one(env, players):
    game = Game(find_environment(env), players, 0.1 * (players - 1))
    agents = new_players(game, 8, True, np.random.default_rng(0))
    populations = [offspring_of(agent, seed) for seed, agent in enumerate(agents)]
    arguments = Rules(game, agents, 40, keep_memory=True), populations, range(6), np.arange(12).reshape(6, 2)
    single, gathered = play(*arguments), play(*arguments, device="cpu")
    assert len(np.unique(single.fitness)) > 3 and single.steps == gathered.steps
    np.testing.assert_allclose(gathered.fitness, single.fitness, rtol=1e-9)
    np.testing.assert_allclose(gathered.inheritances[5][1].memory, single.inheritances[5][1].memory, atol=1e-9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"population": 5}, "must be even"),
        ({"population": 10**9}, "population must be from 2 to"),
        ({"horizon": 0}, "horizon must be from 1"),
        ({"sigma": float("nan")}, "sigma must be"),
        ({"transfer": ("fitness",)}, "needs the truncation"),
        ({"transfer": ("memory",)}, "--recurrent"),
        ({"populations": 2}, "not for two players"),
        ({"disturbance": 0.1}, "--populations 2"),
        ({"env": "CartPol-v1"}, "cannot make the environment"),
        ({"env_arguments": "{oops"}, "JSON object"),
        ({"env_arguments": '{"mass": 1}'}, "mass"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        evolve_agent(options(tmp_path / "out", **changes))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "message"), [("Broken", "NaN"), ("Unrepeatable", "repeat itself"), ("No", "no class")]
)
def test_faulty_environments_are_named(tmp_path, own, name, message):
    with pytest.raises(InputError, match=message):
        evolve_agent(options(tmp_path, own(name), transfer=("environment",)))
