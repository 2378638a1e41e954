"""Train a small torch network to choose a pipeline, in `optloom/Design-v0`, and roll it out in place of our designer.

python examples/torch_designer.py [UPDATES]
"""

import sys

import gymnasium
import numpy as np
import optloom
import optloom.agents  # registers the environment
import torch

PIPELINES = ["bfgs", "bipop-cma", "lq-cma", "nelder-mead", "de"]
TASK = {"dims": [2, 5], "budget": "200D"}
PROBLEMS_PER_UPDATE, TRIES = 8, 3


def train(env, updates):
    """REINFORCE. Problems differ more than pipelines do, so the tries on one problem are each other's baseline."""
    rng, sizes = np.random.default_rng(0), (env.observation_space.shape[0], 32, env.action_space.n)
    network = torch.nn.Sequential(torch.nn.Linear(*sizes[:2]), torch.nn.Tanh(), torch.nn.Linear(*sizes[1:]))
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(updates):
        optimizer.zero_grad()
        for seed in rng.integers(2**31, size=PROBLEMS_PER_UPDATE).tolist():
            choice = torch.distributions.Categorical(logits=network(torch.from_numpy(env.reset(seed=seed)[0])))
            actions, rewards = choice.sample((TRIES,)), torch.zeros(TRIES)
            for number, action in enumerate(actions.tolist()):
                env.reset(seed=seed)
                rewards[number] = env.step(action)[1]
            loss = -(choice.log_prob(actions) * (rewards - rewards.mean())).mean() - 0.005 * choice.entropy()
            loss.backward()
        optimizer.step()
    return network


def main(updates=150, count=100, workers=None):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    env = gymnasium.make("optloom/Design-v0", pipelines=PIPELINES, **TASK)
    network = train(env, updates)
    designer = env.unwrapped.as_designer(lambda seen: network(torch.from_numpy(seen)).argmax())

    terms = {"problems": "generated", "count": count, "workers": workers, **TASK}
    runs = [optloom.run(pipeline=name, **terms) for name in PIPELINES]
    runs.append(optloom.run(policy=designer, label="my network", **terms))
    for results in runs:
        print(f"{results.label}: mean score {results.score.mean():.4f}")
    return runs


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
