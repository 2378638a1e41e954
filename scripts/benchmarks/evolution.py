"""Neuroevolution: time to solve CartPole-v1 at each worker count, and gathered against one-by-one evaluation."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import gymnasium
import numpy as np
import tyro
from optloom.agents.agent import load_agent
from optloom.agents.evaluation import evaluate
from optloom.agents.gym.evolution import Antithetic
from optloom.agents.gym.games import Game, find_environment
from optloom.agents.gym.matches import Rules, new_players, play
from optloom.rollout.training.agent import AgentTrainer
from optloom.rollout.training.loop import train
from optloom.rollout.training.options import AgentOptions

UNSEEN_EPISODES = 100


@dataclass(frozen=True)
class Options:
    workers: tuple[int, ...] = (0, 1, 2)
    seeds: int = 3
    """Independent CartPole trainings."""
    hidden: tuple[int, ...] = (16, 256)
    """Sizes of the recurrent agents whose evaluation is timed."""
    population: int = 128
    devices: tuple[str, ...] = ("cpu",)
    """Add cuda on a machine that has it."""


def cartpole(options):
    print("| Seed | Workers | Generation | Seconds | Unseen mean return | Same weights |\n|---|---|---|---|---|---|")
    first = {}
    for workers in options.workers:
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as folder:
                started = perf_counter()
                own = AgentOptions(env="CartPole-v1", out=Path(folder), workers=workers, seed=seed, target=500)
                _, best = train(AgentTrainer, own)
                seconds, agent = perf_counter() - started, load_agent(folder)
            unseen = evaluate(agent, gymnasium.make_vec("CartPole-v1", UNSEEN_EPISODES, "sync"), episodes=1)
            same = np.array_equal(first.setdefault(seed, agent.weights), agent.weights)
            print(
                f"| {seed} | {workers} | {best.step} | {seconds:.1f} | {unseen.mean_return:.1f} | {same} |",
                flush=True,
            )


def gathering(options):
    import torch

    torch.set_num_threads(1)
    print("\n| Hidden units | Evaluation | µs per step | Largest difference in return |\n|---|---|---|---|")
    game = Game(find_environment("Pendulum-v1"))
    for hidden in options.hidden:
        random = np.random.default_rng(0)
        players = new_players(game, hidden, True, random)
        start = players[0].weights
        # Small enough that the recurrent state is not chaotic, which would magnify rounding.
        sigmas = np.full(len(start), 0.4 / np.sqrt(hidden))
        populations = [Antithetic(start, sigmas, options.population, 0, 0, 0).ask(random)]
        rules, seeds, reference = Rules(game, players, 200), np.zeros((options.population, 1), int), None
        for device in (None, *options.devices):
            play(rules, populations, range(2), seeds[:2], device=device)
            started = perf_counter()
            played = play(rules, populations, range(options.population), seeds, device=device)
            per_step = 1e6 * (perf_counter() - started) / played.steps
            reference = reference or played
            difference = np.abs(played.fitness - reference.fitness).max()
            name = f"gathered, {device}" if device else "one by one"
            print(f"| {hidden} | {name} | {per_step:.1f} | {difference:.1g} |", flush=True)


if __name__ == "__main__":
    chosen = tyro.cli(Options)
    cartpole(chosen)
    gathering(chosen)
