"""Evolves a small policy for a Gymnasium environment: `optloom train agent`."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...agents.agent import AGENT_FILE, save_agent
from ...agents.evaluation import evaluate
from ...agents.gym.evolution import Offspring
from ...agents.gym.games import Game, find_environment
from ...agents.gym.matches import Inheritance, Rules, join, new_players, play
from ...agents.nn.decoding import check_device
from ...agents.nn.storage import under_prefix, with_prefix
from ...problems.arrays import Floats, Ints
from ...problems.errors import InputError
from .checkpoint import State, Validation
from .evolution import EvolutionTrainer, Scores
from .options import AgentOptions
from .workspace import Workspace

AGENT_FILES = (AGENT_FILE, "opponent.safetensors")
MAX_WEIGHTS = 10**9  # in a generation
CHUNKS_PER_WORKER = 2
# Training and validation draw their episodes' seeds from ranges of their own, so a user's small seeds are unseen.
SEED_RANGE = 2**29
TRAINING_SEEDS, VALIDATION_SEEDS = SEED_RANGE, 2 * SEED_RANGE


class AgentTrainer(EvolutionTrainer):
    """Evolves one agent for each player of the environment."""

    options: AgentOptions

    def __init__(self, options: AgentOptions, workspace: Workspace) -> None:
        if options.device == "cuda" and options.address is None:
            check_device(options.device)
        game = Game(find_environment(options.env, options.env_arguments), options.populations, options.disturbance)
        random = np.random.default_rng([options.seed, 0])
        self._training_offset, self._validation_offset = random.integers(SEED_RANGE, size=2).tolist()
        players = new_players(game, options.hidden, options.recurrent, random)
        size = max(len(player.weights) for player in players)
        if size * options.population > MAX_WEIGHTS:
            raise InputError(f"{options.population:,} agents of {size:,} weights exceed {MAX_WEIGHTS:,} in all")
        self.rules = Rules(
            game, players, options.horizon, "environment" in options.transfer, "memory" in options.transfer
        )
        self.inheritances: list[list[Inheritance]] = []
        starts = [(player.weights, np.full(len(player.weights), options.sigma)) for player in players]
        super().__init__(options, workspace, starts)

    @cached_property
    def _shared_rules(self) -> Any:
        return self.workspace.pool.share(self.rules)

    def play(self, populations: Sequence[Offspring], episodes: Ints, parent_slots: Sequence[Ints]) -> Scores:
        options, pool = self.options, self.workspace.pool
        seeds = TRAINING_SEEDS + (self._training_offset + episodes) % SEED_RANGE
        inherited = [self._inherit(*slots) for slots in zip(*parent_slots, strict=True) if self.inheritances]
        # A gathered batch's size must not follow the number of workers, since rounding can depend on it.
        size = options.gather if options.device else -(-options.population // (CHUNKS_PER_WORKER * pool.size))
        parts = [slice(start, start + size) for start in range(0, options.population, size)]
        shared, slots = pool.share(populations), range(options.population)
        calls = [
            (self._shared_rules, shared, slots[part], seeds[part], inherited[part], options.device) for part in parts
        ]
        played = join(pool.map(play, calls, num_gpus=int(options.device == "cuda")))
        self.inheritances = played.inheritances
        return Scores(played.fitness, {"steps": played.steps})

    def _inherit(self, *slots: int) -> list[Inheritance]:
        """The environment comes from the first player's parent, and each player's memory from its own."""
        memories = [[lane.memory[player] for lane in self.inheritances[slot]] for player, slot in enumerate(slots)]
        lanes = zip(self.inheritances[slots[0]], np.stack(memories, axis=1), strict=True)
        return [replace(lane, memory=memory) for lane, memory in lanes]

    def measure(self, champions: Sequence[Floats]) -> dict[str, float]:
        options = self.options
        agent, *others = (replace(own, weights=champions[index]) for index, own in enumerate(self.rules.players))
        opponent = others[0] if others and not options.disturbance else None
        seed = VALIDATION_SEEDS + self._validation_offset
        with closing(self.rules.game.lanes(options.validation_count, opponent=opponent, limit=options.horizon)) as envs:
            found = asdict(evaluate(agent, envs, horizon=options.horizon, seed=seed, episodes=1))
        figures = {name: found[name] for name in ("min_return", "max_return", "mean_length")}
        return figures | {"score": found["mean_return"]}

    def state(self) -> State:
        arrays, record = super().state()
        if lanes := [lane for slot in self.inheritances for lane in slot]:
            columns = {
                "memories": np.stack([lane.memory for lane in lanes]),
                "seeds": np.array([lane.seed for lane in lanes]),
                "lengths": np.array([len(lane.decisions) for lane in lanes]),
                "decisions": np.concatenate([lane.decisions for lane in lanes]),
                "observations": np.stack([lane.observation for lane in lanes]),
            }
            arrays |= with_prefix("inherited", columns)
        return arrays, record

    def restore(self, state: State) -> None:
        super().restore(state)
        if saved := under_prefix("inherited", state[0]):
            decisions = np.split(saved["decisions"], np.cumsum(saved["lengths"])[:-1])
            rows = zip(saved["memories"], saved["seeds"].tolist(), decisions, saved["observations"], strict=True)
            lanes, count = [Inheritance(*row) for row in rows], self.options.episodes
            self.inheritances = [lanes[start : start + count] for start in range(0, len(lanes), count)]

    def export(self, best: Validation) -> None:
        record = self.workspace.record | {"generation": best.step, "validation": best.score}
        for index, (player, name) in enumerate(zip(self.rules.players, AGENT_FILES, strict=False)):
            save_agent(replace(player, weights=best.weights[str(index)], record=record), self.workspace.folder / name)

    def report(self, best: Validation) -> int:
        print(f"mean return {best.score:.6g} in validation, at generation {best.step}: {self.options.out / AGENT_FILE}")
        return 0
