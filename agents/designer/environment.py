"""`optloom/Design-v0`: the designer's choices, for any RL library. The reward comes from running the design."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium import spaces

from ...features.designer import DESIGNER_FEATURES
from ...operators import PRESETS, Pipeline, run_episode, take_sample
from ...operators.plugins.features import plugin_features
from ...problems.arrays import Flags, Floats
from ...problems.errors import InputError
from ...problems.problem import Problem
from ..designing import sample_features
from ..environment import ProblemDraws, Singles, episode_score
from .decoder import DONE, Place, syntax_of
from .users import DesignFunction, with_default_sample
from .vocabulary import registry_tokens

FEATURE_BOUND = 10.0


class _Draft(Protocol):
    """A design on its way."""

    pipeline: Pipeline | None

    def allowed(self) -> Flags: ...
    def seen(self) -> Floats: ...
    def take(self, action: int) -> None: ...


class _Pick:
    """One choice among whole pipelines."""

    def __init__(self, pipelines: Sequence[Pipeline]) -> None:
        self._pipelines = pipelines
        self.pipeline: Pipeline | None = None

    def allowed(self) -> Flags:
        return np.ones(len(self._pipelines), bool)

    def seen(self) -> Floats:
        return np.empty(0)

    def take(self, action: int) -> None:
        self.pipeline = self._pipelines[action]


class _Writing:
    """One token at a time, under the grammar."""

    def __init__(self, tokens: tuple[str, ...]) -> None:
        self._syntax, self._place = syntax_of(tokens), Place()
        self._row: list[int] = []
        self._written = np.zeros((2, len(tokens)))  # in the open island, and in all
        self.pipeline: Pipeline | None = None

    def allowed(self) -> Flags:
        return self._syntax.moves(self._place)[1].copy()

    def seen(self) -> Floats:
        return np.concatenate([self.allowed(), *self._written])

    def take(self, action: int) -> None:
        """A library that knows no masks may pick a forbidden token. That stands for the next allowed one."""
        moves, allowed = self._syntax.moves(self._place)
        token = (action + int(np.roll(allowed, -action).argmax())) % len(allowed)
        self._row.append(token)
        self._written[:, token] = 1
        if moves[token].left != self._place.left:
            self._written[0] = 0
        self._place = moves[token]
        if self._place == DONE:
            self.pipeline = self._syntax.vocabulary.read(self._row)


def _observed(features: Floats, draft: _Draft) -> Singles:
    """Users' features have any scale, so they are compressed."""
    own = len(DESIGNER_FEATURES)
    values = np.concatenate([features[:own], np.arcsinh(np.nan_to_num(features[own:])), draft.seen()])
    return np.asarray(values.clip(-FEATURE_BOUND, FEATURE_BOUND), np.float32)


class DesignEnv(gymnasium.Env[Singles, np.int64]):
    """An observation begins with the features of a problem's first sample, under `feature_names`.

    An action picks one of `pipelines`. With `pipelines=None` it writes one token, and the observation goes on with
    three flags for each token: allowed now, written in this island, written at all. `actions` names them all.
    The last step runs the design, and its reward is the episode's `score`, or its `reward` if no optimum is known.
    `reset` draws a problem and a seed, unless `options` fix them: `{"problem": index, "episode_seed": seed}`.

    The features are the built-in designer's, and then the inverse hyperbolic sine of yours. `action_masks()` and
    `info["action_mask"]` give the allowed actions. A forbidden token stands for the next allowed one, so a library
    without masks works too. The same `seed` gives the same problem and search, so designs can be compared in pairs.
    `problems`, `count`, `dims` and `budget` are as in `optloom.run`.
    """

    def __init__(
        self,
        problems: str | Problem | Sequence[Problem] = "generated-train",
        *,
        pipelines: Sequence[str | Pipeline] | None = tuple(PRESETS),
        budget: int | str | None = None,
        count: int | None = None,
        dims: Sequence[int] | None = None,
        render_mode: None = None,
    ) -> None:
        self._draws, self._added = ProblemDraws(problems, budget, count, dims), plugin_features()
        self.feature_names = (*(f"designer.{name}" for name in DESIGNER_FEATURES), *(own.name for own in self._added))
        self._new_draft: Callable[[], _Draft]
        if pipelines is None:
            self.actions = tuple(registry_tokens())
            self._new_draft = partial(_Writing, self.actions)
        elif isinstance(pipelines, str) or not len(pipelines):
            raise InputError(f"pipelines must be a list of presets or texts, or None, not {pipelines!r:.60}")
        else:
            self.actions = tuple(map(str, pipelines))
            self._new_draft = partial(_Pick, [with_default_sample(pipeline) for pipeline in pipelines])
        self._draft: _Draft = self._new_draft()
        width = len(self.feature_names) + len(self._draft.seen())
        self.observation_space = spaces.Box(-FEATURE_BOUND, FEATURE_BOUND, (width,), np.float32)
        self.action_space = spaces.Discrete(len(self.actions))
        self._running = False

    def action_masks(self) -> Flags:
        """The actions that are allowed now."""
        return self._draft.allowed()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Singles, dict[str, Any]]:
        super().reset(seed=seed)
        self.problem, self._budget, self._seed = self._draws.draw(self.np_random, options)
        self._sample = take_sample(self.problem, self._budget, self._seed)
        self._features = sample_features(self._sample, self._budget, self._added)
        self._draft, self._running = self._new_draft(), True
        return _observed(self._features, self._draft), {"problem": self.problem.name} | self._mask()

    def step(self, action: np.int64) -> tuple[Singles, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("call reset first")
        if action not in self.action_space:
            raise InputError(f"an action is a whole number from 0 to {len(self.actions) - 1}, not {action!r:.40}")
        self._draft.take(int(action))
        observation, pipeline = _observed(self._features, self._draft), self._draft.pipeline
        if pipeline is None:
            return observation, 0.0, False, False, self._mask()
        self._running = False
        outcome = run_episode(self.problem, pipeline, self._budget, self._seed, sample=self._sample)
        facts = {"pipeline": str(pipeline), "evaluations": outcome.evaluations, "best_cost": outcome.cost}
        return observation, episode_score(self.problem, outcome, self._budget), True, False, facts | self._mask()

    def _mask(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks().astype(np.int8)}

    def as_designer(self, act: Callable[[Singles], Any]) -> DesignFunction:
        """From a function of observations to actions, one for `policy=`. It observes exactly what it did here."""
        names, new_draft = self.feature_names, self._new_draft

        def designer(features: dict[str, float]) -> Pipeline:
            seen, draft = np.array([features[name] for name in names]), new_draft()
            while draft.pipeline is None:
                draft.take(int(act(_observed(seen, draft))))
            return draft.pipeline

        designer.__wrapped__ = act  # type: ignore[attr-defined]  # An error then names the user's line.
        return designer
