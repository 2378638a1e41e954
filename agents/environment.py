"""`optloom/Control-v0`: one search per episode, paused at each of the controller's decisions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from numpy.typing import NDArray

from ..operators import MAX_CONTROLS, MAX_ISLANDS, OBSERVATIONS, PAUSE, Episode, Outcome, Pipeline, Sample
from ..operators.engine.problem_episode import problem_episode
from ..operators.engine.weights import OBSERVATION_BOUND, Weights
from ..problems.arrays import Floats
from ..problems.errors import InputError
from ..problems.measures import area, reward
from ..problems.problem import Problem
from ..problems.suites import function_suite, resolve_budget
from .agent import Agent
from .designing import design, sample_features
from .gym.interface import Interface
from .policy import Policy, load_policy

SUITE_SIZES = {"generated-train": 100_000, "wide-train": 100_000}

Singles = NDArray[np.float32]


def _spaces() -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    observations = spaces.Box(-OBSERVATION_BOUND, OBSERVATION_BOUND, (MAX_ISLANDS, len(OBSERVATIONS)), np.float32)
    return observations, spaces.Box(-1, 1, (MAX_ISLANDS, MAX_CONTROLS), np.float32)


def _observed(observations: Floats) -> Singles:
    return np.clip(observations, -OBSERVATION_BOUND, OBSERVATION_BOUND).astype(np.float32)


class ProblemDraws:
    """The problems of an environment, and the draw of one for each episode."""

    def __init__(
        self,
        problems: str | Problem | Sequence[Problem],
        budget: int | str | None,
        count: int | None,
        dims: Sequence[int] | None,
    ) -> None:
        if isinstance(problems, str):
            problems = function_suite(problems, count=SUITE_SIZES.get(problems) if count is None else count, dims=dims)
        self.problems, self._budget = [problems] if isinstance(problems, Problem) else problems, budget
        if not len(self.problems):
            raise InputError("the environment needs at least one problem")
        resolve_budget(self.problems[0], budget)

    def draw(self, rng: np.random.Generator, options: dict[str, Any] | None) -> tuple[Problem, int, int]:
        """A problem, its budget and a seed."""
        drawn = {"problem": rng.integers(len(self.problems)), "episode_seed": rng.integers(2**62)}
        chosen = drawn | (options or {})
        if chosen.keys() != drawn.keys() or not 0 <= chosen["problem"] < len(self.problems):
            raise InputError(f"options are 'episode_seed' and 'problem', below {len(self.problems)}, not {options}")
        problem = self.problems[int(chosen["problem"])]
        return problem, resolve_budget(problem, self._budget), int(chosen["episode_seed"])


def episode_score(problem: Problem, outcome: Outcome, budget: int) -> float:
    """Its `score` so far, or its `reward` if the problem's optimum is unknown."""
    trace = outcome.trace
    if problem.optimum is not None:
        return area(trace.hits(problem.optimum), problem.dim, budget)
    return reward(outcome.start_cost, trace.costs[-1] if len(trace.costs) else np.inf, None, outcome.sample_median)


class ControlEnv(gymnasium.Env[Singles, Singles]):
    """Row i of an observation describes island i, and row i of an action steers it; zeros are textbook behaviour.

    An episode's rewards sum to its `score`, or to its `reward` if the problem's optimum is unknown. `reset` draws a
    problem and a seed, unless `options` fix them: `{"problem": index, "episode_seed": seed}`. With `pipeline=None`,
    `policy` designs one for each problem.

    An observation has 4 rows, with the columns `optloom.operators.OBSERVATIONS`; absent islands are zeros. An action
    has 4 rows of 32 numbers in [-1, 1]. Column 0 is the island's priority, and the next are its knobs and menu
    preferences. An episode terminates when the budget is spent or the problem is solved, and is never truncated.

    Args:
        problems, count, dims: A suite's name, a Python file, a `Problem` or a list, as in `optloom.run`.
        pipeline, policy: A preset or a text. With None, the action's columns change with each problem's design.
        budget: As 5000 or "2000D"; by default each problem's own.
    """

    def __init__(
        self,
        problems: str | Problem | Sequence[Problem] = "generated-train",
        *,
        pipeline: str | Pipeline | None = "portfolio",
        policy: str | Policy = "default",
        budget: int | str | None = None,
        count: int | None = None,
        dims: Sequence[int] | None = None,
        render_mode: None = None,
    ) -> None:
        self._draws = ProblemDraws(problems, budget, count, dims)
        self.problems = self._draws.problems
        self._source = load_policy(policy) if pipeline is None else Pipeline.parse(str(pipeline))
        self.observation_space, self.action_space = _spaces()
        self._episode: Episode | None = None

    @property
    def episode(self) -> Episode:
        if self._episode is None:
            raise gymnasium.error.ResetNeeded("call reset first")
        return self._episode

    @property
    def controls(self) -> list[list[str]]:
        """For each island of this episode, the names of its action's first columns. The rest have no effect."""
        return self.episode.controls

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Singles, dict[str, Any]]:
        super().reset(seed=seed)
        self.problem, budget, episode_seed = self._draws.draw(self.np_random, options)
        problem, source = self.problem, self._source
        pipeline = source if isinstance(source, Pipeline) else partial(_design, source, budget)
        self._episode = problem_episode(problem, pipeline, budget, episode_seed, controller=PAUSE)
        self._paid, self._observations = 0.0, np.zeros((MAX_ISLANDS, len(OBSERVATIONS)))
        outcome = self._advance()
        return _observed(self._observations), _info(outcome) | {
            "problem": problem.name,
            "pipeline": str(outcome.pipeline),
        }

    def step(self, action: Singles) -> tuple[Singles, float, bool, bool, dict[str, Any]]:
        # A search can end within its first sample. Its one step then pays for that.
        if not self.episode.done:
            self.episode.act(action)
        outcome = self._advance()
        earned = episode_score(self.problem, outcome, self.episode.budget)
        gain, self._paid = earned - self._paid, earned
        # The budget is part of the task and is observed, so its end is a termination.
        return _observed(self._observations), gain, self.episode.done, False, _info(outcome) | {"score": earned}

    def suggest(self, weights: Weights | None) -> Floats:
        """What the compiled controller with these weights would do now."""
        if weights is None or self.episode.done:
            return np.zeros((MAX_ISLANDS, MAX_CONTROLS))
        return self.episode.suggest(weights)

    def _advance(self) -> Outcome:
        observations = self.episode.advance(self.problem)
        if observations is not None:
            self._observations = observations
        return self.episode.outcome()


def _info(outcome: Outcome) -> dict[str, Any]:
    return {"evaluations": outcome.evaluations, "best_cost": outcome.cost}


def _design(policy: Policy, budget: int, sample: Sample) -> Pipeline:
    return design(policy, sample_features(sample, budget)[None])[0]


class ControlVectorEnv(SyncVectorEnv):
    """`num_envs` searches side by side, each truncated after `max_episode_steps`. The rest is `ControlEnv`'s."""

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **arguments: Any,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs must be at least 1, not {num_envs}")
        limit = None if max_episode_steps == -1 else max_episode_steps  # as `gymnasium.make` reads it
        if limit is not None and limit < 1:
            raise InputError(f"max_episode_steps must be at least 1, not {limit}")

        def lane() -> gymnasium.Env[Singles, Singles]:
            env = ControlEnv(**arguments)
            return env if limit is None else TimeLimit(env, limit)

        super().__init__([lane] * num_envs, autoreset_mode=autoreset_mode)


def as_controller(policy: Agent | Callable[[Singles], Any]) -> Callable[[Floats], Any]:
    """A policy trained on the environment, for `optloom.run(controller=...)`. It observes exactly what it did there."""
    if not isinstance(policy, Agent):
        return lambda observations: policy(_observed(observations))
    interface = Interface(*_spaces())
    policy.check_fits(interface)
    if policy.network.recurrent:
        raise InputError("a controller is a function of the observations alone, so the agent cannot be recurrent")

    def act(observations: Floats) -> Any:
        outputs, _ = policy.predict(interface.flat(_observed(observations))[None], None)
        return interface.action(interface.decide(outputs[0]))

    return act
