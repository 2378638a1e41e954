"""Evolves a small policy for a Gymnasium environment: `optloom train agent`."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.agent import AGENT_FILE, Agent, save_agent
from ...agents.evaluation import evaluate
from ...agents.gym.evolution import Brood
from ...agents.gym.games import Game, find_environment
from ...agents.gym.matches import Legacy, Rules, join, new_players, play
from ...agents.nn.storage import Arrays, under_prefix, with_prefix
from ...problems.arrays import Floats, Ints
from ...problems.errors import InputError
from ..cluster import Pool, workers_pool
from .evolution import Best, Scores, check_settings, evolve
from .evolution_options import AgentOptions

AGENT_FILES = (AGENT_FILE, "opponent.safetensors")
MAX_BROOD_WEIGHTS = 10**9
CHUNKS_PER_WORKER = 2
# Training and validation draw their episodes' seeds from ranges of their own, so a user's small seeds are unseen.
SEED_RANGE = 2**29
TRAINING_SEEDS, VALIDATION_SEEDS = SEED_RANGE, 2 * SEED_RANGE


class GymArena:
    def __init__(self, options: AgentOptions, pool: Pool) -> None:
        self.options, self.pool = options, pool
        spec = find_environment(options.env, options.env_arguments)
        game = Game(spec, options.populations, options.disturbance)
        random = np.random.default_rng([options.seed, 0])
        self._training_offset, self._validation_offset = random.integers(SEED_RANGE, size=2).tolist()
        players = new_players(game, options.hidden, options.recurrent, random)
        size = max(len(player.weights) for player in players)
        if size * options.population > MAX_BROOD_WEIGHTS:
            raise InputError(f"{options.population:,} agents of {size:,} weights exceed {MAX_BROOD_WEIGHTS:,} in all")
        self.rules = Rules(
            game, players, options.horizon, "environment" in options.transfer, "memory" in options.transfer
        )
        self._shared_rules = pool.share(self.rules)
        self.starts: Sequence[Floats] = [player.weights for player in players]
        self.sigmas: Sequence[Floats] = [np.full(len(start), options.sigma) for start in self.starts]
        self.legacies: list[list[Legacy]] = []

    def play(self, broods: Sequence[Brood], episodes: Ints, forebears: Sequence[Ints] | None) -> Scores:
        options = self.options
        seeds = TRAINING_SEEDS + (self._training_offset + episodes) % SEED_RANGE
        inherited = (
            [self._inherit(*slots) for slots in zip(*forebears, strict=True)] if forebears and self.legacies else []
        )
        # A gathered batch's size must not follow the number of workers, since rounding can depend on it.
        size = options.gather if options.device else -(-options.population // (CHUNKS_PER_WORKER * self.pool.size))
        parts = [slice(start, start + size) for start in range(0, options.population, size)]
        shared, slots = self.pool.share(broods), range(options.population)
        calls = [
            (self._shared_rules, shared, slots[part], seeds[part], inherited[part], options.device) for part in parts
        ]
        played = join(self.pool.map(play, calls, num_gpus=int(options.device == "cuda")))
        self.legacies = played.legacies
        return Scores(played.fitness, figures={"steps": played.steps})

    def _inherit(self, *slots: int) -> list[Legacy]:
        """The environment comes from the first player's parent, and each player's memory from its own."""
        return [
            replace(legacy, memory=np.stack([self.legacies[own][episode].memory[p] for p, own in enumerate(slots)]))
            for episode, legacy in enumerate(self.legacies[slots[0]])
        ]

    def _agents(self, weights: Sequence[Floats]) -> list[Agent]:
        return [replace(player, weights=own) for player, own in zip(self.rules.players, weights, strict=True)]

    def validate(self, champions: Sequence[Floats]) -> dict[str, float]:
        options = self.options
        agent, *others = self._agents(champions)
        opponent = others[0] if others and not options.disturbance else None
        seed = VALIDATION_SEEDS + self._validation_offset
        with closing(self.rules.game.lanes(options.validation_count, opponent=opponent, limit=options.horizon)) as envs:
            found = asdict(evaluate(agent, envs, horizon=options.horizon, seed=seed, episodes=1))
        return {"score": found["mean_return"]} | {
            name: found[name] for name in ("min_return", "max_return", "mean_length")
        }

    def export(self, best: Best, folder: Path) -> None:
        settings = {
            name: value for name, value in asdict(self.options).items() if name not in ("out", "workers", "address")
        }
        record: dict[str, Any] = {"settings": settings, "generation": best.generation, "validation": best.score}
        for agent, name in zip(self._agents(best.weights), AGENT_FILES, strict=False):
            save_agent(replace(agent, record=record), folder / name)

    def state(self) -> Arrays:
        lanes = [legacy for slot in self.legacies for legacy in slot]
        if not lanes:
            return {}
        columns = {
            "memories": np.stack([lane.memory for lane in lanes]),
            "seeds": np.array([lane.seed for lane in lanes]),
            "lengths": np.array([len(lane.decisions) for lane in lanes]),
            "decisions": np.concatenate([lane.decisions for lane in lanes]),
            "observations": np.stack([lane.observation for lane in lanes]),
        }
        return with_prefix("legacies", columns)

    def restore(self, state: Arrays) -> None:
        if not (self.rules.keep_environment or self.rules.keep_memory):
            return
        saved, count = under_prefix("legacies", state), self.options.episodes
        decisions = np.split(saved["decisions"], np.cumsum(saved["lengths"])[:-1])
        rows = zip(saved["memories"], saved["seeds"].tolist(), decisions, saved["observations"], strict=True)
        lanes = [Legacy(*row) for row in rows]
        self.legacies = [lanes[start : start + count] for start in range(0, len(lanes), count)]


def _check(options: AgentOptions) -> None:
    check_settings(options)
    if "memory" in options.transfer and not options.recurrent:
        raise InputError("memory transfer needs an agent that has a memory: add --recurrent")
    if options.disturbance and options.populations != 2:
        raise InputError("a disturbance is played by a second population: add --populations 2")
    if options.device == "cuda" and options.address is None:
        from ...agents.designing import check_device  # It loads the engine, which agents do not otherwise need.

        check_device(options.device)


def evolve_agent(options: AgentOptions) -> Best:
    """Train as `optloom train agent` does. The best agent is `agent.safetensors` in `options.out`."""
    _check(options)
    # Before Ray starts: a wrong name fails at once, and a user's file is known in time to travel.
    find_environment(options.env, options.env_arguments)
    with workers_pool(options.workers, options.address) as pool:
        return evolve(GymArena(options, pool), options, options.out, {})


def main(options: AgentOptions) -> int:
    best = evolve_agent(options)
    print(f"mean return {best.score:.6g} in validation, at generation {best.generation}: {options.out / AGENT_FILE}")
    return 0
