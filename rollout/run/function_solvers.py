"""The solvers of functions: a pipeline, named or designed, and an outside optimizer."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.designer.vocabulary import operator_token
from ...agents.designing import design, sample_features
from ...agents.policy import Policy, load_policy, pack
from ...agents.solver import Solved, Solver, SolverOptions, Start
from ...features import DESIGNER_FEATURES, ELA_FEATURES, ela
from ...operators.engine.episode import problem_episode
from ...operators.engine.outcome import Outcome
from ...operators.engine.sample import Sample, sample_points
from ...operators.pipeline.registry import all_operators
from ...operators.pipeline.text import DEFAULT_SAMPLE, Pipeline
from ...operators.plugins.discovery import plugin_operators
from ...problems.digests import value_digest
from ...problems.errors import InputError
from ...problems.files import import_file
from ...problems.problem import Problem
from .baselines import run_baseline
from .probes import kept_probes, shows_noise, with_probes
from .time_limit import OutOfTime, evaluate_in_time, time_limited

FEATURE_NAMES = (*(f"designer.{name}" for name in DESIGNER_FEATURES), *ELA_FEATURES)
MAX_ELA_DIM = 100
_SETTINGS: dict[str, Any] = dict.fromkeys(("pipeline", "policy", "controller", "baseline"))


class PipelineSolver(Solver[Problem]):
    """`source` is the pipeline of every episode, or the policy that designs one for each."""

    feature_names, samples_first = FEATURE_NAMES, True

    def __init__(self, options: SolverOptions) -> None:
        pipeline, policy, controller = options.pipeline, options.policy, options.controller
        self._device, self._time_limit = options.device, options.time_limit
        if not isinstance(pipeline, str | Pipeline | None):
            given = type(pipeline).__name__
            raise InputError(f"the pipeline must be a preset's name, a text or a Pipeline, not {given}")
        if not isinstance(policy, str | os.PathLike | Policy):
            raise InputError(f"the policy must be a name, a path or a Policy, not {type(policy).__name__}")
        named = Pipeline.parse(pipeline) if isinstance(pipeline, str) else pipeline
        self.source: Pipeline | Policy = named or load_policy(policy)
        self.name = str(pipeline) if named else "policy" if isinstance(policy, Policy) else Path(policy).stem
        self.settings = _SETTINGS | {"pipeline": str(named) if named else None}
        self.controller: Any = None
        if named is None or controller is True:
            used = self.source if isinstance(self.source, Policy) else load_policy(policy)
            self.settings["policy"] = value_digest((pack(used)[0], used.designer.tokens, used.designer.features))
            self.controller = None if controller is False else used.controller
        elif policy != "default":
            load_policy(policy)  # A policy that was asked for is checked even if it goes unused.

        if controller is True and self.controller is None:
            raise InputError("the controller was asked for, but the policy has none")
        self.settings["controller"] = "off" if self.controller is None else "on"
        if not isinstance(controller, bool | None):
            self.controller, self.files = _read_function(controller, "the controller must be on, off, a function or")
            self.settings["controller"] = _described(self.controller)
        if controller is not None:
            self.name += f", controller {self.settings['controller'].split()[0]}"

    def ready(self) -> AbstractContextManager[None]:
        all_operators()
        return nullcontext()

    def plugins(self) -> dict[str, str]:
        if isinstance(self.source, Policy):
            tokens = self.source.designer.tokens
        else:
            tokens = tuple(map(operator_token, self.source.operator_names()))
        used = (operator for operator in plugin_operators() if operator_token(operator.name) in tokens)
        return {operator.name: value_digest((operator.function, repr(operator.knobs))) for operator in used}

    def begin(self, repeat: int) -> Start:
        return Start(repeat, self.source if isinstance(self.source, Pipeline) else None)

    def sample(self, start: Start, problem: Problem, budget: int, seed: int) -> Start:
        x = sample_points(problem.space, budget, seed, start.pipeline.sample if start.pipeline else DEFAULT_SAMPLE)
        with time_limited(problem, self._time_limit) as limited:
            values = evaluate_in_time(limited, problem.space.to_box(x))
            sample = Sample(x[: len(values)], values)
            probed = with_probes(limited, sample, start.repeat, budget)
        features = sample_features(sample, budget)
        if 0 < problem.space.free_dim <= MAX_ELA_DIM:
            features = np.append(features, list(ela(sample.x, sample.values[:, 0], seed=seed).values()))
        return start._replace(sample=probed, features=features)

    def design(self, starts: list[Start]) -> list[Start]:
        if isinstance(self.source, Pipeline) or not starts:
            return starts
        seen = np.array([np.asarray(start.features)[: len(DESIGNER_FEATURES)] for start in starts])
        pipelines = design(self.source, seen, self._device)
        return [start._replace(pipeline=pipeline) for start, pipeline in zip(starts, pipelines, strict=True)]

    def finish(self, start: Start, problem: Problem, budget: int, seed: int) -> Solved:
        assert start.pipeline
        with time_limited(problem, self._time_limit and self._time_limit - start.seconds, begun=True) as limited:
            episode = problem_episode(
                limited, start.pipeline, budget, seed, sample=start.sample, controller=self.controller
            )
            try:
                episode.advance(limited)
            except OutOfTime as late:
                if len(late.optloom_values):
                    episode.tell(late.optloom_values)
        return _solved(str(start.pipeline), problem, episode.outcome(), start.sample)

    def solve(self, problem: Problem, budget: int, seed: int) -> Solved:
        [start] = self.design([self.sample(self.begin(0), problem, budget, seed)])
        return self.finish(start, problem, budget, seed)


class Baseline(Solver[Problem]):
    """An outside optimizer `(fun, bounds, budget, seed)`."""

    feature_names = FEATURE_NAMES

    def __init__(self, options: SolverOptions) -> None:
        if options.pipeline is not None or options.controller or options.policy != "default":
            raise InputError("a baseline runs by itself: leave out the pipeline, policy and controller")
        self._optimizer, self.files = _read_function(options.baseline, "the baseline must be a function or")
        self._time_limit = options.time_limit
        self.name, self.settings = _name_of(self._optimizer), _SETTINGS | {"baseline": _described(self._optimizer)}

    def finish(self, start: Start, problem: Problem, budget: int, seed: int) -> Solved:
        with time_limited(problem, self._time_limit) as limited:
            probes = with_probes(limited, None, start.repeat, budget)
            outcome = run_baseline(self._optimizer, limited, budget, seed, probes)
        return _solved(self.name, problem, outcome, probes)

    def solve(self, problem: Problem, budget: int, seed: int) -> Solved:
        return self.finish(self.begin(0), problem, budget, seed)


def _solved(pipeline: str, problem: Problem, outcome: Outcome, sample: Sample | None) -> Solved:
    failed = not len(outcome.trace.costs) and not (problem.constraints and np.isfinite(outcome.cost))
    return Solved(
        pipeline,
        outcome.trace,
        outcome.evaluations,
        outcome.generations,
        outcome.start_cost,
        outcome.violation,
        "every cost was NaN or infinite" if failed else "no feasible point was found",
        point=outcome.x,
        sample_median=outcome.sample_median,
        noisy=outcome.noisy or (problem.noise_free is None and shows_noise(sample)),
        probes=kept_probes(problem, sample),
        failed=failed,
    )


def _read_function(given: Any, what: str) -> tuple[Callable[..., Any], list[str]]:
    """A callable, or one named as FILE:NAME; and that file, if any."""
    if callable(given):
        return given, []
    file, _, name = str(given).rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"{what} FILE:NAME, such as mine.py:my_function, not {given!r:.80}")
    function = getattr(import_file(file), name, None)
    if not callable(function):
        raise InputError(f"{file} defines no function named {name}")
    return function, [file]


def _name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _described(function: Any) -> str:
    return f"{_name_of(function)} {value_digest(function)}"
