import gymnasium
import numpy as np
import optloom
import pytest
from gymnasium.utils.env_checker import check_env
from optloom.agents import CONTROL_ENVIRONMENT
from optloom.agents.environment import as_controller
from optloom.agents.evaluation import evaluate
from optloom.agents.gym.games import Game, find_environment
from optloom.agents.gym.matches import new_players
from optloom.operators import Pipeline, initial_weights, run_episode
from optloom.problems.errors import InputError
from optloom.problems.measures import area, reward

PIPELINE = Pipeline.parse("lhs | start > bfgs > hop | start > cma")
PROBLEMS = optloom.suite("generated-train", count=6, dims=[3])
KINK = optloom.Problem(lambda x: np.abs(x - 0.3).sum(), [(-1, 1)] * 3)
BUDGET = 400


def make(problems=PROBLEMS, **arguments):
    return gymnasium.make(
        CONTROL_ENVIRONMENT, problems=problems, **{"pipeline": PIPELINE, "budget": BUDGET} | arguments
    )


def finish(env, act, problem=0):
    observation, _ = env.reset(options={"problem": problem, "episode_seed": 5})
    rewards, over = [], False
    while not over:
        observation, gain, over, truncated, info = env.step(act(observation))
        assert observation in env.observation_space and not truncated
        rewards.append(gain)
    return rewards, info


def restless(observations):
    return np.tanh(observations[:, 6:7] * np.linspace(-1, 1, 32)).astype(np.float32)


def idle(observations):
    return np.zeros((4, 32), np.float32)


@pytest.mark.filterwarnings("error")
def test_it_passes_gymnasiums_checker():
    check_env(make("generated-train", dims=[3]).unwrapped)


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize(("act", "controller"), [(idle, None), (restless, as_controller(restless))])
def test_rewards_sum_to_the_score_of_the_same_episode_run_directly(index, act, controller):
    rewards, info = finish(make(), act, index)
    outcome = run_episode(PROBLEMS[index], PIPELINE, BUDGET, 5, controller=controller)
    assert (info["best_cost"], info["evaluations"]) == (outcome.cost, outcome.evaluations)
    assert sum(rewards) == pytest.approx(area(outcome.trace.hits(PROBLEMS[index].optimum), 3, BUDGET))
    assert len(rewards) > 1 and min(rewards) >= 0


def test_actions_change_the_search():
    assert finish(make(KINK), idle) != finish(make(KINK), restless)


def test_without_an_optimum_rewards_sum_to_the_share_of_the_gap_closed():
    outcome = run_episode(KINK, PIPELINE, BUDGET, 5)
    expected = reward(outcome.start_cost, outcome.cost, None, outcome.sample_median)
    assert sum(finish(make(KINK), idle)[0]) == pytest.approx(expected) and expected > 0


def test_a_search_that_ends_in_its_first_sample_is_one_step():
    assert finish(make(optloom.Problem(lambda x: 0.0, [(0, 1)], optimum=0.0)), idle)[0] == [1.0]


def test_suggested_actions_are_those_of_the_compiled_controller():
    random = np.random.default_rng(0)
    weights = {k: v + random.normal(0, 0.1, v.shape) for k, v in initial_weights(PIPELINE.operator_names(), 0).items()}
    env = make(KINK)
    _, info = finish(env, lambda _: env.unwrapped.suggest(weights))
    steered, plain = (run_episode(KINK, PIPELINE, BUDGET, 5, controller=own) for own in (weights, None))
    assert info["best_cost"] == steered.cost != plain.cost


def test_vector_lanes_are_single_environments_with_consecutive_seeds():
    envs = gymnasium.make_vec(CONTROL_ENVIRONMENT, 3, problems=PROBLEMS, pipeline=PIPELINE, budget=BUDGET)
    np.testing.assert_array_equal(envs.reset(seed=4)[0][2], make().reset(seed=6)[0])
    found = evaluate(lambda batch: [restless(row) for row in batch], envs, episodes=2)
    assert found.completed == 6 and 0 <= found.min_return < found.max_return <= 1


def test_vector_lanes_are_truncated_at_max_episode_steps():
    task = {"problems": PROBLEMS, "pipeline": PIPELINE, "budget": BUDGET}
    envs = gymnasium.make_vec(CONTROL_ENVIRONMENT, 2, max_episode_steps=2, **task)
    envs.reset(seed=4)
    truncated = [envs.step(np.zeros(envs.action_space.shape, np.float32))[3].tolist() for _ in range(5)]
    assert truncated == [[step in (1, 4)] * 2 for step in range(5)]
    with pytest.raises(InputError, match="max_episode_steps"):
        gymnasium.make_vec(CONTROL_ENVIRONMENT, 2, max_episode_steps=0, **task)


def test_an_outside_controller_rolls_out_on_ray_as_in_process():
    # A lambda travels by value, as a script's functions do; workers cannot import this module.
    controller = as_controller(lambda seen: np.tanh(seen[:, 6:7] * np.linspace(-1, 1, 32)))
    settings = {"pipeline": str(PIPELINE), "budget": BUDGET}
    here, there = (optloom.run(PROBLEMS, controller=controller, workers=n, **settings) for n in (0, 2))
    np.testing.assert_array_equal(here.best_cost, there.best_cost)
    assert not np.array_equal(here.best_cost, optloom.run(PROBLEMS, workers=0, **settings).best_cost)


def test_an_evolved_agent_serves_as_a_controller():
    game = Game(find_environment(CONTROL_ENVIRONMENT, '{"pipeline": "cma", "dims": [3], "budget": 400}'))
    (agent,) = new_players(game, 4, False, np.random.default_rng(0))
    assert finish(make(KINK), as_controller(agent)) == finish(make(KINK), idle)
    agent.weights[:] += np.random.default_rng(0).normal(0, 0.3, agent.weights.shape)
    assert finish(make(KINK), as_controller(agent)) != finish(make(KINK), idle)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="at least one problem"):
        make([])
    with pytest.raises(InputError, match="below 6"):
        make().reset(options={"problem": 6})
    with pytest.raises(InputError, match="shape"):
        finish(make(), lambda _: np.zeros(3, np.float32))
