"""Plays the agents of a generation in their environments: one by one, or gathered into batched forward passes."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.errors import InputError
from ..agent import Agent, Network, forward
from .evolution import Offspring, unflatten
from .games import OPPONENT_REWARD_KEY, Env, Game
from .interface import Interface

# An inherited episode is replayed, so one that never ends would cost more in every generation.
MAX_INHERITED_STEPS = 10_000
PROBE_STEPS = 1000

Forward = Callable[[Floats, Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Rules:
    game: Game
    players: tuple[Agent, ...]  # their networks and input scales; the weights come from the populations
    horizon: int
    keep_environment: bool = False
    keep_memory: bool = False


@dataclass(frozen=True)
class Inheritance:
    """What one lane leaves to a child. The environment is held as the way to it, so no state is ever pickled."""

    memory: Floats  # (players, hidden)
    seed: int
    decisions: Floats  # (steps since the reset with that seed, all players' decisions)
    observation: Floats  # the first player's, to tell whether a replay arrived at the same place


@dataclass(frozen=True)
class Played:
    fitness: Floats  # (players, slots, episodes)
    steps: int
    inheritances: list[list[Inheritance]]  # by slot and episode; empty if nothing is kept


class _Lane:
    """One environment, and the record of its current episode."""

    def __init__(self, env: Env, game: Game, interfaces: Sequence[Interface]) -> None:
        self.env, self.game, self.interfaces = env, game, interfaces
        self.decisions: list[Floats] = []

    def reset(self, seed: int) -> None:
        self.seed, self.decisions = seed, []
        self.views = self.game.split(*self.env.reset(seed=seed))

    def step(self, decisions: Sequence[Floats]) -> tuple[Any, bool]:
        """Each player's reward, and whether the episode ended."""
        actions = [interface.action(own) for interface, own in zip(self.interfaces, decisions, strict=True)]
        alone = len(actions) == 1
        observation, reward, terminated, truncated, info = self.env.step(actions[0] if alone else tuple(actions))
        self.decisions.append(decisions[0] if alone else np.concatenate(decisions))
        self.views = self.game.split(observation, info)
        rewards = float(reward) if alone else (float(reward), float(info.get(OPPONENT_REWARD_KEY, -float(reward))))
        return rewards, terminated or truncated

    def observation(self, player: int) -> Floats:
        return self.interfaces[player].flat(self.views[player][0])

    def replay(self, inheritance: Inheritance) -> None:
        self.reset(inheritance.seed)
        first = self.interfaces[0].decision_size
        for row in inheritance.decisions:
            self.step([row[:first], row[first:]][: len(self.interfaces)])
        if not np.array_equal(self.observation(0), inheritance.observation, equal_nan=True):
            raise InputError(f"environment transfer needs {self.game.spec.id} to repeat itself from a seed and actions")

    def inheritance(self, memory: Floats, with_environment: bool) -> Inheritance:
        width = sum(interface.decision_size for interface in self.interfaces)
        decisions = np.reshape(self.decisions if with_environment else [], (-1, width))
        return Inheritance(memory, self.seed, decisions, self.observation(0))


def new_players(game: Game, hidden: int, recurrent: bool, random: np.random.Generator) -> tuple[Agent, ...]:
    """Untrained agents whose inputs are standardised by what random play observes."""
    with game.make() as env:
        interfaces = game.interfaces(env)
        lane, ended, seen = _Lane(env, game, interfaces), True, []
        for _ in range(PROBE_STEPS):
            if ended:
                lane.reset(int(random.integers(2**31)))
            seen.append([lane.observation(player) for player in range(game.players)])
            scores = [interface.stretch(random.uniform(-1, 1, interface.outputs)) for interface in interfaces]
            _, ended = lane.step([own.decide(scores[p], lane.views[p][1]) for p, own in enumerate(interfaces)])
    players = []
    for player, interface in enumerate(interfaces):
        rows = np.array([step[player] for step in seen])
        rows[~np.isfinite(rows)] = 0
        spread = np.where(rows.std(axis=0) > 1e-6, rows.std(axis=0), 1.0)
        network = Network(interface.inputs, hidden, interface.outputs, interface.choices, recurrent)
        players.append(Agent(network, network.initial_weights(random), rows.mean(axis=0), spread))
    return tuple(players)


def play(
    rules: Rules,
    populations: Sequence[Offspring],
    slots: Sequence[int],
    seeds: Ints,
    inheritances: Sequence[Sequence[Inheritance]] = (),
    device: str | None = None,
) -> Played:
    """Play these slots, of one offspring per player, on the episodes `seeds` (slots, episodes).

    Without a `device` they play one after another in NumPy. With one they advance together, and each step is one
    batched torch forward pass per player.
    """
    together = len(slots) if device else 1
    with ExitStack() as stack:
        envs = [stack.enter_context(rules.game.make()) for _ in range(together * seeds.shape[1])]
        interfaces = rules.game.interfaces(envs[0])
        lanes = [_Lane(env, rules.game, interfaces) for env in envs]
        parts = []
        for start in range(0, len(slots), together):
            part = slice(start, start + together)
            passes = [
                _forward_pass(agent.network, np.stack([offspring.weights(slot) for slot in slots[part]]), device)
                for agent, offspring in zip(rules.players, populations, strict=True)
            ]
            parts.append(_play_together(rules, passes, lanes, seeds[part], inheritances[part]))
    return join(parts)


def join(parts: Sequence[Played]) -> Played:
    fitness = np.concatenate([part.fitness for part in parts], axis=1)
    return Played(fitness, sum(part.steps for part in parts), [slot for part in parts for slot in part.inheritances])


def _forward_pass(network: Network, weights: Floats, device: str | None) -> Forward:
    layers = unflatten(weights, network.shapes)
    if device is None:
        return lambda inputs, memory: forward(layers, inputs, memory, np.tanh)

    import torch

    tensors = {name: torch.tensor(layer, device=device) for name, layer in layers.items()}

    def on_device(inputs: Floats, memory: Floats) -> tuple[Floats, Floats]:
        remembered = torch.as_tensor(memory, device=device) if network.recurrent else None
        outputs, hidden = forward(tensors, torch.as_tensor(inputs, device=device), remembered, torch.tanh)
        return outputs.cpu().numpy(), hidden.cpu().numpy() if network.recurrent else memory

    return on_device


def _play_together(
    rules: Rules,
    passes: Sequence[Forward],
    lanes: Sequence[_Lane],
    seeds: Ints,
    inheritances: Sequence[Sequence[Inheritance]],
) -> Played:
    """Arrays keep their shape as lanes finish, since a matrix product's rounding can depend on it."""
    slots, episodes = seeds.shape
    players, interfaces = rules.players, lanes[0].interfaces
    observations = [np.zeros((slots, episodes, agent.network.inputs)) for agent in players]
    memory = np.zeros((len(players), slots, episodes, players[0].network.hidden))
    fitness = np.zeros((len(players), slots, episodes))
    by_place = dict(zip(np.ndindex(slots, episodes), lanes, strict=True))
    restarts = dict.fromkeys(by_place, 0)
    for (slot, episode), lane in by_place.items():
        if inheritances and rules.keep_environment:
            lane.replay(inheritances[slot][episode])
        else:
            lane.reset(int(seeds[slot, episode]))
        if inheritances and rules.keep_memory:
            memory[:, slot, episode] = inheritances[slot][episode].memory

    running, steps = dict(by_place), 0
    for _ in range(rules.horizon):
        scores = []
        for player, agent in enumerate(players):
            for place, lane in running.items():
                observations[player][place] = lane.observation(player)
            outputs, hidden = passes[player](agent.standardise(observations[player]), memory[player])
            scores.append(interfaces[player].stretch(outputs))
            for place in running if agent.network.recurrent else ():
                memory[player][place] = hidden[place]
        steps += len(running)
        for place, lane in list(running.items()):
            rewards, ended = lane.step(
                [own.decide(scores[p][place], lane.views[p][1]) for p, own in enumerate(interfaces)]
            )
            fitness[:, *place] += rewards
            if not rules.keep_environment:
                if ended:
                    del running[place]
            elif ended or len(lane.decisions) >= MAX_INHERITED_STEPS:
                restarts[place] += 1
                lane.reset(int(np.random.default_rng([int(seeds[place]), restarts[place]]).integers(2**31)))
                if not rules.keep_memory:
                    memory[:, *place] = 0
        if not running:
            break

    left = [
        [
            by_place[slot, episode].inheritance(memory[:, slot, episode], rules.keep_environment)
            for episode in range(episodes)
        ]
        for slot in range(slots if rules.keep_environment or rules.keep_memory else 0)
    ]
    return Played(fitness, steps, left)
