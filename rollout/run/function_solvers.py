"""The solvers of functions: a pipeline, named or designed, and an outside optimizer."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.designer.record import Design
from ...agents.designer.users import DesignFunction, ask_designer
from ...agents.designer.vocabulary import operator_token
from ...agents.designing import Designing, check_features, recorded_designs, sample_features
from ...agents.policy import Policy, load_policy, pack
from ...agents.solver import Solved, Solver, SolverOptions, Start
from ...features import DESIGNER_FEATURES, ELA_FEATURES, ela
from ...operators.engine.outcome import Outcome
from ...operators.engine.problem_episode import problem_episode
from ...operators.engine.sample import Sample, sample_points
from ...operators.pipeline.registry import all_operators
from ...operators.pipeline.text import DEFAULT_SAMPLE, Pipeline
from ...operators.plugins.discovery import plugin_operators
from ...operators.plugins.faults import name_of
from ...operators.plugins.features import plugin_features
from ...problems.arrays import Floats
from ...problems.benchmarks.coco_suites import CocoObjective
from ...problems.digests import value_digest
from ...problems.errors import InputError
from ...problems.files import import_file
from ...problems.problem import Problem
from .baselines import run_baseline
from .probes import kept_probes, shows_noise, with_probes
from .time_limit import OutOfTime, sample_in_time, time_limited

MAX_ELA_DIM = 100
_DESIGNERS = tuple(f"designer.{name}" for name in DESIGNER_FEATURES)
_SETTINGS: dict[str, Any] = dict.fromkeys(("pipeline", "policy", "controller", "baseline"))


class PipelineSolver(Solver[Problem]):
    """`source` is the pipeline of every episode, or the policy or the user's function that designs one for each."""

    samples_first = True

    def __init__(self, options: SolverOptions) -> None:
        pipeline, policy, controller = options.pipeline, options.policy, options.controller
        self._device, self._time_limit = options.device, options.time_limit
        if not isinstance(pipeline, str | Pipeline | None):
            given = type(pipeline).__name__
            raise InputError(f"the pipeline must be a preset's name, a text or a Pipeline, not {given}")
        named = Pipeline.parse(pipeline) if isinstance(pipeline, str) else pipeline
        self.settings = _SETTINGS | {"pipeline": str(named) if named else None}
        self.source: Pipeline | Policy | DesignFunction
        self.controller: Any = None
        if callable(policy) or re.fullmatch(r".+\.py:.*", str(policy), re.IGNORECASE):
            if named:
                raise InputError("give a pipeline or a function that designs one, not both")
            self.source, self.files = _read_function(policy, "a designer of your own must be a function or")
            self.name, self.settings["policy"], policy = name_of(self.source), _described(self.source), "default"
        elif not isinstance(policy, str | os.PathLike | Policy):
            raise InputError(f"the policy must be a name, a path, a Policy or a function, not {type(policy).__name__}")
        else:
            self.source = named or load_policy(policy)
            self.name = str(pipeline) if named else "policy" if isinstance(policy, Policy) else Path(policy).stem
        if isinstance(self.source, Policy):
            self.designer = self.source.designer
            check_features(self.designer)
        if self.designer or controller is True:
            used = self.source if isinstance(self.source, Policy) else load_policy(policy)
            digest = value_digest((pack(used)[0], used.designer.tokens, used.designer.features))
            self.settings["policy"] = " ".join(filter(None, [self.settings["policy"], digest]))
            self.controller = None if controller is False else used.controller
        elif policy != "default":
            load_policy(policy)  # A policy that was asked for is checked even if it goes unused.

        if controller is True and self.controller is None:
            raise InputError("the controller was asked for, but the policy has none")
        self.settings["controller"] = "off" if self.controller is None else "on"
        if not isinstance(controller, bool | None):
            self.controller, files = _read_function(controller, "the controller must be on, off, a function or")
            self.files, self.settings["controller"] = [*self.files, *files], _described(self.controller)
        if controller is not None:
            self.name += f", controller {self.settings['controller'].split()[0]}"
        self._added = plugin_features()  # Last, as the files above may declare some.
        self.feature_names = (*_DESIGNERS, *(added.name for added in self._added), *ELA_FEATURES)

    def ready(self) -> AbstractContextManager[None]:
        all_operators()
        return nullcontext()

    def plugins(self) -> dict[str, str]:
        used = plugin_operators()
        if isinstance(self.source, Policy):
            used = [operator for operator in used if operator_token(operator.name) in self.source.designer.tokens]
        elif isinstance(self.source, Pipeline):
            used = [operator for operator in used if operator.name in self.source.operator_names()]
        digests = {operator.name: value_digest((operator.function, repr(operator.knobs))) for operator in used}
        return digests | {f"feature {added.name}": value_digest(added.function) for added in self._added}

    def begin(self, repeat: int) -> Start:
        return Start(repeat, self.source if isinstance(self.source, Pipeline) else None)

    def sample(self, start: Start, problem: Problem, budget: int, seed: int) -> Start:
        """The first design is made here too, on the worker, unless it needs the driver's device."""
        x = sample_points(problem.space, budget, seed, start.pipeline.sample if start.pipeline else DEFAULT_SAMPLE)
        _reseed(problem, seed)
        with time_limited(problem, self._time_limit) as limited:
            sample = sample_in_time(limited, x)
            probed = with_probes(limited, sample, start.repeat, budget) or sample
        start = start._replace(sample=probed, features=self._features(sample, budget, seed))
        if isinstance(self.source, Policy):
            return self._designed([start])[0] if self._device == "cpu" else start
        pipeline = start.pipeline or self._ask(np.asarray(start.features), sample, budget)
        return start._replace(pipeline=pipeline, designs=(Design(str(pipeline), len(probed.x)),))

    def design(self, starts: list[Start]) -> list[Start]:
        return self._designed(starts) if self.designer and starts and self._device != "cpu" else starts

    def _designed(self, starts: list[Start]) -> list[Start]:
        assert self.designer
        seen = np.array([np.asarray(start.features)[: len(_DESIGNERS) + len(self._added)] for start in starts])
        spent = [len(start.sample.x) if start.sample else 0 for start in starts]
        pairs = zip(starts, recorded_designs(self.designer, seen, spent, self._device, self._added), strict=True)
        return [start._replace(pipeline=pipeline, designs=(design,)) for start, (pipeline, design) in pairs]

    def ask_users_designer(self, sample: Sample, budget: int, seed: int) -> Pipeline:
        """For a search outside a run."""
        return self._ask(self._features(sample, budget, seed), sample, budget)

    def _features(self, sample: Sample, budget: int, seed: int) -> Floats:
        """Under `feature_names`. The ELA features come last, as they may be left out."""
        features = sample_features(sample, budget, self._added)
        if 0 < sample.x.shape[1] <= MAX_ELA_DIM:
            spread = sample.without_probes
            features = np.append(features, list(ela(spread.x, spread.values[:, 0], seed=seed).values()))
        return features

    def _ask(self, features: Floats, sample: Sample, budget: int) -> Pipeline:
        assert callable(self.source)
        named = dict.fromkeys(self.feature_names, np.nan)
        named.update(zip(self.feature_names, features.tolist(), strict=False))
        return ask_designer(self.source, {"dim": sample.x.shape[1], "budget": budget, **named})

    def finish(self, start: Start, problem: Problem, budget: int, seed: int) -> Solved:
        assert start.pipeline
        _reseed(problem, seed // 2**16)
        designing = Designing(self.designer, budget, self._added, start.designs) if self.designer else None
        steering = {"controller": self.controller, "redesign": designing and designing.redesign}
        with time_limited(problem, self._time_limit and self._time_limit - start.seconds, begun=True) as limited:
            episode = problem_episode(limited, start.pipeline, budget, seed, sample=start.sample, **steering)
            try:
                episode.advance(limited)
            except OutOfTime as late:
                if len(late.optloom_values):
                    episode.tell(late.optloom_values)
        designs = designing.designs if designing else start.designs
        return _solved(str(episode.pipeline), problem, episode.outcome(), start.sample, designs)

    def solve(self, problem: Problem, budget: int, seed: int) -> Solved:
        [start] = self.design([self.sample(self.begin(0), problem, budget, seed)])
        return self.finish(start, problem, budget, seed)


class Baseline(Solver[Problem]):
    """An outside optimizer `(fun, bounds, budget, seed)`."""

    feature_names = (*_DESIGNERS, *ELA_FEATURES)

    def __init__(self, options: SolverOptions) -> None:
        if options.pipeline is not None or options.controller or options.policy != "default":
            raise InputError("a baseline runs by itself: leave out the pipeline, policy and controller")
        self._optimizer, self.files = _read_function(options.baseline, "the baseline must be a function or")
        self._time_limit = options.time_limit
        self.name, self.settings = name_of(self._optimizer), _SETTINGS | {"baseline": _described(self._optimizer)}

    def finish(self, start: Start, problem: Problem, budget: int, seed: int) -> Solved:
        _reseed(problem, seed)
        with time_limited(problem, self._time_limit) as limited:
            probes = with_probes(limited, None, start.repeat, budget)
            outcome = run_baseline(self._optimizer, limited, budget, seed, probes)
        return _solved(self.name, problem, outcome, probes)

    def solve(self, problem: Problem, budget: int, seed: int) -> Solved:
        return self.finish(self.begin(0), problem, budget, seed)


def _reseed(problem: Problem, seed: int) -> None:
    """So that a suite's noise does not depend on what the process ran before."""
    if isinstance(problem.fun, CocoObjective):
        problem.fun.reseed(seed)


def _solved(
    pipeline: str, problem: Problem, outcome: Outcome, sample: Sample | None, designs: Sequence[Design] = ()
) -> Solved:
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
        designs=designs,
        islands=outcome.islands,
        operators=outcome.pipeline.operator_names() if outcome.pipeline else (),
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


def _described(function: Any) -> str:
    return f"{name_of(function)} {value_digest(function)}"
