"""Train a controller with an outside library's PPO, then roll it out on Ray in place of ours.

pip install stable-baselines3
python examples/ppo_controller.py [STEPS]
"""

import sys

import gymnasium
import numpy as np
import optloom
import torch
from optloom.agents.environment import as_controller
from optloom.operators import MAX_CONTROLS, MAX_ISLANDS
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

TASK = {"pipeline": "lhs | start > bfgs > hop | start > cma > ipop", "dims": [5], "budget": "200D"}


def with_textbook_knobs(priorities):
    """Column 0 of an island's action is its priority. Zeros leave its knobs alone."""
    actions = np.zeros((MAX_ISLANDS, MAX_CONTROLS), np.float32)
    actions[:, 0] = priorities
    return actions


def make_environment():
    env = gymnasium.make("optloom/Control-v0", **TASK)
    return gymnasium.wrappers.TransformAction(env, with_textbook_knobs, gymnasium.spaces.Box(-1, 1, (MAX_ISLANDS,)))


def main(steps=100_000):
    torch.set_num_threads(1)
    envs = make_vec_env(make_environment, n_envs=8, seed=0)
    model = PPO("MlpPolicy", envs, n_steps=256, batch_size=512, gamma=1.0, seed=0, device="cpu")
    network = model.learn(steps).policy

    controller = as_controller(lambda seen: with_textbook_knobs(network.predict(seen, deterministic=True)[0]))
    for name, choice in {"textbook": None, "PPO": controller}.items():
        results = optloom.run("generated", count=100, controller=choice, **TASK)
        print(f"{name}: mean score {results.score.mean():.4f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
