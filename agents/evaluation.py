"""Greedy evaluation: a policy plays a seeded vector environment, for a fixed number of steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate
from numpy.typing import ArrayLike

from ..problems.arrays import Flags, Floats
from ..problems.errors import InputError
from .agent import Agent
from .gym.interface import MASK_KEY, Interface

MAX_TRANSITIONS = 10**10


@dataclass(frozen=True)
class Evaluation:
    """Statistics are over completed episodes: None if there is none, and all NaN if one return is NaN.

    Attributes:
        steps, transitions: Steps of the vector environment, and those of its lanes that were not spent on a reset.
        completed: Episodes that terminated or were truncated.
        truncated: Those of them that did not terminate.
        unfinished: Episodes that the horizon cut off.
        mean_return, min_return, max_return, std_return, mean_length: The statistics.
    """

    steps: int
    transitions: int
    completed: int  # terminated or truncated
    truncated: int  # those of the completed that did not terminate
    unfinished: int  # begun, and cut off by the horizon
    mean_return: float | None
    min_return: float | None
    max_return: float | None
    std_return: float | None
    mean_length: float | None


def evaluate(
    policy: Agent | Callable[[Any], ArrayLike],
    envs: VectorEnv[Any, Any, Any],
    *,
    horizon: int = 1000,
    seed: int = 1,
    episodes: int | None = None,
) -> Evaluation:
    """Reset `envs` with `seed` and take the policy's best allowed action for `horizon` steps. `envs` stays open.

    A callable policy maps the batch of observations to logits (lanes, options), or to continuous actions.
    `info["action_mask"]` is honoured. A fixed horizon completes more short episodes than long ones; with `episodes`,
    only that many count in each lane, and the evaluation ends once all lanes have them.
    """
    if not isinstance(envs, VectorEnv):
        raise InputError(f"evaluation needs a vector environment (gymnasium.make_vec), not {type(envs).__name__}")
    lanes = envs.num_envs
    check_extent(horizon, lanes, seed, episodes)
    interface = Interface(envs.single_observation_space, envs.single_action_space)
    actor = _Actor(policy, envs, interface)
    autoreset = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))

    tally = _Tally(lanes, episodes or horizon)
    resetting = np.zeros(lanes, dtype=bool)
    observations, info = envs.reset(seed=seed)
    while tally.steps < horizon and tally.counting.any():
        observations, rewards, terminated, truncated, info = envs.step(actor.act(observations, info, resetting))
        ended = np.logical_or(terminated, truncated)
        tally.add(~resetting, rewards, ended, terminated)
        actor.forget(ended | resetting)
        if autoreset is AutoresetMode.NEXT_STEP:
            resetting = ended
        elif autoreset is AutoresetMode.DISABLED and ended.any():
            observations, fresh = envs.reset(options={"reset_mask": ended})
            for lane in np.flatnonzero(ended) if MASK_KEY in info and MASK_KEY in fresh else ():
                info[MASK_KEY][lane] = fresh[MASK_KEY][lane]
    return tally.report()


def check_extent(horizon: int, lanes: int, seed: int, episodes: int | None) -> None:
    for name, value, least in (
        ("horizon", horizon, 1),
        ("lanes", lanes, 1),
        ("seed", seed, 0),
        ("episodes", episodes, 1),
    ):
        if value is not None and value < least:
            raise InputError(f"{name} must be at least {least}, not {value}")
    if horizon * lanes > MAX_TRANSITIONS:
        raise InputError(f"horizon times lanes must be at most {MAX_TRANSITIONS:,}, not {horizon * lanes:,}")


class _Actor:
    """Turns either kind of policy into a batch of actions."""

    def __init__(
        self, policy: Agent | Callable[[Any], ArrayLike], envs: VectorEnv[Any, Any, Any], interface: Interface
    ) -> None:
        if isinstance(policy, Agent):
            policy.check_fits(interface)
        elif not callable(policy):
            raise InputError(f"the policy must be an Agent or a function of observations, not {type(policy).__name__}")
        self.policy, self.envs, self.interface = policy, envs, interface
        self.memory = np.zeros((envs.num_envs, policy.network.hidden if isinstance(policy, Agent) else 0))

    def forget(self, lanes: Flags) -> None:
        self.memory[lanes] = 0

    def act(self, observations: Any, info: dict[str, Any], resetting: Flags) -> Any:
        interface, space = self.interface, self.interface.action_space
        masked = np.logical_and(info.get(f"_{MASK_KEY}", MASK_KEY in info), ~resetting)
        actions = [
            interface.action(interface.decide(scores, info[MASK_KEY][lane] if masked[lane] else None))
            for lane, scores in enumerate(self._scores(observations))
        ]
        batch: Any = create_empty_array(space, len(actions))
        return concatenate(space, actions, batch)

    def _scores(self, observations: Any) -> Floats:
        interface, lanes = self.interface, self.envs.num_envs
        if isinstance(self.policy, Agent):
            rows = np.stack([interface.flat(row) for row in iterate(self.envs.observation_space, observations)])
            outputs, self.memory = self.policy.predict(rows, self.memory)
            return interface.stretch(outputs)
        scores = np.asarray(self.policy(observations), dtype=np.float64)
        if scores.shape[:1] != (lanes,) or scores.size != lanes * interface.outputs:
            kind = "logits" if interface.choices else "actions"
            raise InputError(
                f"the policy returned shape {scores.shape}, not {lanes} rows of {interface.outputs} {kind}"
            )
        return scores.reshape(lanes, -1)


class _Tally:
    def __init__(self, lanes: int, quota: int) -> None:
        self.steps = self.transitions = self.truncated = self.completed_length = 0
        self.returns: list[float] = []
        self.running_return = np.zeros(lanes)
        self.running_length = np.zeros(lanes, dtype=np.int64)
        self.wanted = np.full(lanes, quota)

    @property
    def counting(self) -> Flags:
        return self.wanted > 0

    def add(self, stepped: Flags, rewards: Floats, ended: Flags, terminated: Flags) -> None:
        counted = stepped & self.counting
        self.steps += 1
        self.transitions += int(counted.sum())
        self.running_return[counted] += np.asarray(rewards)[counted]
        self.running_length += counted
        completed = ended & counted
        self.returns += self.running_return[completed].tolist()
        self.truncated += int((completed & np.logical_not(terminated)).sum())
        self.completed_length += int(self.running_length[completed].sum())
        self.running_return[completed] = self.running_length[completed] = 0
        self.wanted -= completed

    def report(self) -> Evaluation:
        count = len(self.returns)
        mean, least, most, spread = (
            float(f(self.returns)) if count else None for f in (np.mean, np.min, np.max, np.std)
        )
        unfinished = int(np.count_nonzero(self.running_length))
        length = self.completed_length / count if count else None
        return Evaluation(
            self.steps, self.transitions, count, self.truncated, unfinished, mean, least, most, spread, length
        )
