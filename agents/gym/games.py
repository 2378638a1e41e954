"""Gymnasium environments for one player or two, described so that they can travel to workers."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ...problems.errors import InputError
from ...problems.files import import_file
from ..agent import Agent
from .interface import MASK_KEY, Interface

Env = gymnasium.Env[Any, Any]
OPPONENT_REWARD_KEY = "opponent_reward"


def find_environment(name: str, arguments: str = "{}") -> EnvSpec:
    """From a registered id, `module:id`, or `FILE.py:NAME` of a class or function. `arguments` is a JSON object."""
    try:
        keywords = json.loads(arguments)
    except ValueError:
        keywords = None
    if not isinstance(keywords, dict):
        raise InputError(f"the environment's arguments must be a JSON object, not {arguments!r}")
    file, _, attribute = name.rpartition(":")
    source: str | EnvSpec = name
    if file.endswith(".py"):
        maker = getattr(import_file(Path(file)), attribute, None)
        if not callable(maker):
            raise InputError(f"{file} has no class or function {attribute!r}")
        source = EnvSpec(attribute, entry_point=maker)
    try:
        env = gymnasium.make(source, disable_env_checker=True, **keywords)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise InputError(f"cannot make the environment {name!r}: {str(error).splitlines()[0]}") from error
    env.close()
    assert env.spec is not None
    return env.spec


@dataclass(frozen=True)
class Game:
    """With two players, observations, actions and masks are pairs, and the reward is the first player's.

    The second's is `info["opponent_reward"]`, or else the negative. With a `disturbance`, any environment with
    continuous observations becomes such a game.
    """

    spec: EnvSpec
    players: int = 1
    disturbance: float = 0.0

    def make(self) -> Env:
        env = gymnasium.make(self.spec)
        return Disturbed(env, self.disturbance) if self.disturbance else env

    def interfaces(self, env: Env) -> list[Interface]:
        sees, does = env.observation_space, env.action_space
        if self.players == 1:
            return [Interface(sees, does)]
        if not (isinstance(sees, spaces.Tuple) and isinstance(does, spaces.Tuple) and len(sees) == len(does) == 2):
            raise InputError(f"{self.spec.id} is not for two players: observations and actions must be Tuples of two")
        return [Interface(*own) for own in zip(sees, does, strict=True)]

    def split(self, observation: Any, info: dict[str, Any]) -> list[tuple[Any, Any]]:
        """Each player's observation and mask."""
        if self.players == 1:
            return [(observation, info.get(MASK_KEY))]
        return list(zip(observation, info.get(MASK_KEY, (None, None)), strict=True))

    def lanes(self, count: int, *, opponent: Agent | None = None, limit: int | None = None) -> SyncVectorEnv:
        """The game as the first player sees it, undisturbed, with episodes of at most `limit` steps."""

        def make() -> Env:
            env = gymnasium.make(self.spec)
            if opponent is not None:
                env = _Against(env, self, opponent)
            return gymnasium.wrappers.TimeLimit(env, limit) if limit else env

        return SyncVectorEnv([make] * count, autoreset_mode=AutoresetMode.SAME_STEP)


class Disturbed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A second player shifts each number that the first observes next, by up to `size`."""

    def __init__(self, env: Env, size: float) -> None:
        super().__init__(env)
        true = env.observation_space
        if not isinstance(true, spaces.Box):
            raise InputError(f"a disturbance needs Box observations, not {type(true).__name__}")
        seen = spaces.Box(-np.inf, np.inf, true.shape, np.float64)
        self.observation_space = spaces.Tuple([seen, true])
        self.action_space = spaces.Tuple([env.action_space, spaces.Box(-size, size, true.shape, np.float64)])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return (observation, observation), {MASK_KEY: (info.get(MASK_KEY), None)}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action[0])
        masks = {MASK_KEY: (info.get(MASK_KEY), None)}
        return (observation + action[1], observation), reward, terminated, truncated, masks


class _Against(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A two-player game with its second player fixed."""

    def __init__(self, env: Env, game: Game, opponent: Agent) -> None:
        super().__init__(env)
        ours, self._theirs = game.interfaces(env)
        opponent.check_fits(self._theirs)
        self.observation_space, self.action_space = ours.observation_space, ours.action_space
        self._game, self._opponent = game, opponent

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._memory = np.zeros((1, self._opponent.network.hidden))
        return self._view(*self.env.reset(seed=seed, options=options))

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        theirs, (seen, mask) = self._theirs, self._their_view
        outputs, self._memory = self._opponent.predict(theirs.flat(seen)[None], self._memory)
        reply = theirs.action(theirs.decide(theirs.stretch(outputs[0]), mask))
        observations, reward, terminated, truncated, info = self.env.step((action, reply))
        observation, info = self._view(observations, info)
        return observation, reward, terminated, truncated, info

    def _view(self, observations: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        (observation, mask), self._their_view = self._game.split(observations, info)
        return observation, {} if mask is None else {MASK_KEY: mask}
