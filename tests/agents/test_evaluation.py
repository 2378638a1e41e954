import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from optloom.agents.agent import Agent, Network, load_agent, save_agent
from optloom.agents.evaluation import evaluate
from optloom.agents.gym.interface import Interface
from optloom.problems.errors import InputError


class Countdown(gymnasium.Env):
    """Pays `pay` times the action at each of `length` steps. The best action is forbidden after the first step."""

    observation_space = spaces.Box(0, 100, (1,))
    action_space = spaces.Discrete(3, start=1)

    def __init__(self, length, truncates=False, pay=-1.0, masked=False):
        self.length, self.truncates, self.pay, self.masked = length, truncates, pay, masked

    def view(self):
        mask = np.array([1, 1, self.time == 0], np.int8) * (self.time < self.length)
        return np.float32([self.time]), {"action_mask": mask} if self.masked else {}

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.view()

    def step(self, action):
        self.time += 1
        over, (observation, info) = self.time == self.length, self.view()
        return observation, self.pay * action, over and not self.truncates, over and self.truncates, info


def lanes(*envs, mode=AutoresetMode.SAME_STEP):
    return SyncVectorEnv([lambda env=env: env for env in envs], autoreset_mode=mode)


def highest(observations):
    return np.tile([0.0, 1.0, 2.0], (len(observations), 1))


def agent_for(inputs, choices, seed=0):
    network = Network(inputs, 4, sum(choices), choices, recurrent=True)
    size = len(network.initial_weights(np.random.default_rng(0)))
    return Agent(network, np.random.default_rng(seed).normal(size=size), np.zeros(inputs), np.ones(inputs))


def test_counts_and_returns():
    found = evaluate(highest, lanes(Countdown(2), Countdown(3, truncates=True), Countdown(50)), horizon=7)
    assert (found.steps, found.transitions) == (7, 21)
    assert (found.completed, found.truncated, found.unfinished) == (5, 2, 3)
    assert (found.mean_return, found.min_return, found.max_return, found.mean_length) == (-7.2, -9, -6, 2.4)
    assert found.std_return == pytest.approx(np.std([6, 6, 6, 9, 9]))


def test_no_completed_episode_is_none_and_nan_spoils_every_statistic():
    found = evaluate(highest, lanes(Countdown(50)), horizon=7)
    assert (found.completed, found.mean_return, found.min_return, found.max_return) == (0, None, None, None)
    found = evaluate(highest, lanes(Countdown(2), Countdown(2, pay=np.nan)), horizon=2)
    assert np.isnan([found.mean_return, found.min_return, found.max_return]).all()


def test_a_quota_of_episodes_does_not_favour_short_ones():
    found = evaluate(highest, lanes(Countdown(1), Countdown(9)), episodes=1)
    assert (found.steps, found.transitions, found.completed, found.mean_return) == (9, 10, 2, -15)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_masks_hold_in_every_autoreset_mode(mode):
    envs = lanes(Countdown(3, masked=True), Countdown(2, masked=True), mode=mode)
    found = evaluate(highest, envs, episodes=2)
    assert (found.transitions, found.min_return, found.max_return) == (10, -(3 + 2 + 2), -(3 + 2))


def test_a_forbidden_action_loses_even_to_minus_infinity():
    interface = Interface(spaces.Discrete(2), spaces.MultiDiscrete([2, 3]))
    decision = interface.decide(np.array([5, -np.inf, 0, 9, 1]), (np.array([0, 1]), np.array([1, 0, 1])))
    assert interface.action(decision).tolist() == [1, 2]
    with pytest.raises(InputError, match="forbids every action"):
        interface.decide(np.zeros(5), np.array([1, 1, 0, 0, 0]))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 2]]),
        spaces.MultiBinary(3),
        spaces.Box(np.float32([0.1, -np.inf, 0]), np.float32([0.7, np.inf, np.inf])),
        spaces.Box(0, 9, (2, 2), np.int64),
    ],
)
def test_actions_lie_in_their_space(space):
    interface = Interface(spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(0, 1, (2,))), space)
    assert interface.inputs == 5
    for outputs in np.random.default_rng(0).normal(0, 2, (20, interface.outputs)):
        assert interface.action(interface.decide(interface.stretch(outputs))) in space


def test_it_agrees_with_a_plain_loop_and_memory_ends_with_the_episode():
    agent, env, returns = agent_for(4, (2,)), gymnasium.make("CartPole-v1"), []
    for seed in (7, None, 8, None):
        (observation, _), memory, total, over = env.reset(seed=seed), np.zeros((1, 4)), 0, False
        while not over:
            outputs, memory = agent.predict(observation[None], memory)
            observation, reward, *ends, _ = env.step(int(outputs.argmax()))
            total, over = total + reward, any(ends)
        returns.append(total)
    found = evaluate(agent, gymnasium.make_vec("CartPole-v1", 2, "sync"), seed=7, episodes=2)
    assert (found.mean_return, found.min_return, found.max_return) == (np.mean(returns), min(returns), max(returns))


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        (highest, {"horizon": 0}, "horizon must be at least 1"),
        (highest, {"horizon": 10**11}, "at most"),
        (highest, {"seed": -1}, "seed must be at least 0"),
        (agent_for(4, (2,)), {}, "4 inputs and 2 discrete actions, but the environment has 1 inputs and 3"),
        (lambda observations: np.zeros((1, 2)), {}, r"shape \(1, 2\)"),
        ("default", {}, "not str"),
    ],
)
def test_refusals(policy, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(policy, lanes(Countdown(2)), **options)


def test_an_agent_survives_its_file_and_a_damaged_one_is_refused(tmp_path):
    agent = agent_for(4, (2,))
    save_agent(agent, tmp_path / "agent")
    loaded = load_agent(tmp_path / "agent")
    assert loaded.network == agent.network
    np.testing.assert_array_equal(loaded.weights, agent.weights)
    save_agent(Agent(agent.network, agent.weights[:-1], agent.centre, agent.spread), tmp_path / "short")
    with pytest.raises(InputError, match="damaged"):
        load_agent(tmp_path / "short")
