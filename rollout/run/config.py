"""Checks a run's input, before anything is started or written."""

import numbers
import os
import platform
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...agents.builders import Builder, read_builder
from ...agents.policy import Policy, load_policy, pack
from ...operators.pipeline.text import Pipeline
from ...problems.digests import value_digest
from ...problems.errors import InputError
from ...problems.files import import_file
from ...problems.kinds import AnyProblem, Kind
from ...problems.selection import Name
from ...problems.suites import MAX_SEED, resolve_budget
from ..storage.schema import Described, ProblemRecord
from ..storage.solutions import map_of

MAX_EPISODES = 10_000_000
MAX_TIMEOUT = 10_000_000


def describe(kind: Kind, problems: Sequence[AnyProblem], budget: int | str | None) -> Iterator[Described]:
    for problem in problems:
        fields = problem.name, problem.identity, problem.family, problem.dim
        record = ProblemRecord(*fields, resolve_budget(problem, budget), problem.optimum)
        yield Described(record, kind.digest(problem), map_of(problem))


def check_numbers(problems: int, repeats: int, seed: int, timeout: float | None, in_process: bool) -> None:
    if not isinstance(repeats, numbers.Integral) or repeats < 1:
        raise InputError(f"repeats must be a whole number, 1 or more, not {repeats!r}")
    if problems * int(repeats) > MAX_EPISODES:
        raise InputError(f"{problems:,} problems x {repeats:,} repeats is above the limit of {MAX_EPISODES:,} episodes")
    if not isinstance(seed, numbers.Integral) or not 0 <= seed <= MAX_SEED:
        raise InputError(f"the seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    if timeout is None:
        return
    if not isinstance(timeout, numbers.Real) or not 0 < timeout <= MAX_TIMEOUT:
        raise InputError(f"the timeout must be above 0 and at most {MAX_TIMEOUT:,} seconds, not {timeout!r}")
    if not hasattr(signal, "SIGALRM") or (in_process and threading.current_thread() is not threading.main_thread()):
        raise InputError("a timeout needs SIGALRM, and with workers=0 a call from the main thread")


def read_function(given: Any, what: str) -> tuple[Callable[..., Any], list[str]]:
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


@dataclass(frozen=True)
class Method:
    """What runs on each problem: a pipeline, a policy's designs, a baseline, or a builder of routes or trees."""

    name: str
    settings: dict[str, Any]
    files: list[str]
    pipeline: Pipeline | None = None
    designer: Policy | None = None
    controller: Any = None
    baseline: Callable[..., Any] | None = None
    builder: Builder | None = None


def _name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def read_method(pipeline: str | Pipeline | None, policy: Name | Policy, controller: Any, baseline: Any) -> Method:
    settings: dict[str, Any] = dict.fromkeys(("pipeline", "policy", "controller", "baseline"))
    if baseline is not None:
        if pipeline is not None or controller or policy != "default":
            raise InputError("a baseline runs by itself: leave out the pipeline, policy and controller")
        optimizer, files = read_function(baseline, "the baseline must be a function or")
        settings["baseline"] = f"{_name_of(optimizer)} {value_digest(optimizer)}"
        return Method(_name_of(optimizer), settings, files, baseline=optimizer)

    if not isinstance(pipeline, str | Pipeline | None):
        raise InputError(f"the pipeline must be a preset's name, a text or a Pipeline, not {type(pipeline).__name__}")
    if not isinstance(policy, str | os.PathLike | Policy):
        raise InputError(f"the policy must be a name, a path or a Policy, not {type(policy).__name__}")
    named = Pipeline.parse(pipeline) if isinstance(pipeline, str) else pipeline
    needs_policy = named is None or controller is True
    # A policy that was asked for is checked even if it goes unused.
    loaded = load_policy(policy) if needs_policy or policy != "default" else None
    name = str(pipeline) if named else "policy" if isinstance(policy, Policy) else Path(policy).stem
    settings["pipeline"] = str(named) if named else None
    if loaded and needs_policy:
        settings["policy"] = value_digest((pack(loaded)[0], loaded.designer.tokens, loaded.designer.features))

    files = []
    if controller is None or isinstance(controller, bool):
        steering = loaded.controller if loaded and needs_policy and controller is not False else None
        if controller and steering is None:
            raise InputError("the controller was asked for, but the policy has none")
        settings["controller"] = "off" if steering is None else "on"
    else:
        function, files = read_function(controller, "the controller must be on, off, a function or")
        steering = function  # type: ignore[assignment]
        settings["controller"] = f"{_name_of(function)} {value_digest(function)}"
    if controller is not None:
        name += f", controller {settings['controller'].split()[0]}"
    return Method(name, settings, files, named, None if named else loaded, steering)


def read_building(kind: Kind, pipeline: Any, policy: Any, device: str, **for_functions: Any) -> Method:
    for name, given in for_functions.items():
        if given:
            raise InputError(f"{kind.plural} take a pipeline and a policy, but no {name}")
    if not isinstance(pipeline, str | None) or not isinstance(policy, str | os.PathLike):
        raise InputError(f"for {kind.plural} the pipeline must be a text, and the policy a name or a path")
    builder = read_builder(kind, pipeline, policy, device)
    return Method(builder.method.name, builder.settings, [], builder=builder)


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("optloom", "numpy", "scipy", "numba", "ray", "ioh")}
    return libraries | {"python": platform.python_version(), "machine": f"{platform.system()} {platform.machine()}"}
