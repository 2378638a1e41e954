"""`Solver`: what a run asks of any method, on any kind of problem."""

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..operators.engine.outcome import IslandRecord
from ..operators.engine.sample import Sample
from ..operators.pipeline.text import Pipeline
from ..problems.arrays import Floats
from ..problems.errors import InputError
from ..problems.kinds.kind import Solution
from ..problems.measures import Trace
from .designer.record import Design
from .designer.users import DesignFunction
from .policy import Designer, Policy

P_contra = TypeVar("P_contra", contravariant=True)


class SolverOptions(NamedTuple):
    """The arguments of `run` that choose the solver, as they were given."""

    pipeline: str | Pipeline | None = None
    policy: str | os.PathLike[str] | Policy | DesignFunction = "default"
    controller: bool | str | Callable[..., Any] | None = None
    baseline: str | Callable[..., Any] | None = None
    device: str = "cpu"
    time_limit: float | None = None  # seconds for each episode, after which the best so far is its result
    has_budget: bool = False  # whether one was given, and is not just the problem's own

    def names(self, plural: str) -> tuple[str | None, str | os.PathLike[str]]:
        """The pipeline and the policy, for a kind that takes only their names."""
        if not isinstance(self.pipeline, str | None) or not isinstance(self.policy, str | os.PathLike):
            raise InputError(f"for {plural} the pipeline must be a text, and the policy a name or a path")
        return self.pipeline, self.policy


class Start(NamedTuple):
    """What is known of an episode before its search: `ray_ela` adds the sample, and the designer the pipeline."""

    repeat: int = 0
    pipeline: Pipeline | None = None
    sample: Sample | None = None
    features: Floats | None = None
    designs: tuple[Design, ...] = ()
    seconds: float = 0.0  # that the episode has taken so far


@dataclass(frozen=True)
class Solved:
    """An episode's result. Steps are what the budget counts."""

    pipeline: str  # what ran, as `--pipeline` reads it
    trace: Trace  # each improvement, and the step (from 1) that made it; empty if nothing was feasible
    steps: int
    rounds: int
    start_cost: float
    violation: float
    cause: str  # why the trace is empty, if it is
    solution: Solution | None = None
    point: ArrayLike = ()
    sample_median: float = np.nan
    noisy: bool = False  # its costs are lucky draws
    probes: bytes = b""
    failed: bool = False
    designs: Sequence[Design] = ()
    islands: IslandRecord | None = None
    operators: Sequence[str] = ()  # of all its islands

    @classmethod
    def built(
        cls,
        pipeline: str,
        improvements: Sequence[tuple[int, float]],
        steps: int,
        rounds: int,
        solution: Solution | None,
        start_cost: float | None = None,
    ) -> Self:
        """From pairs of a construction and its cost. `start_cost` is by default the first of those."""
        counts, costs = np.array(improvements).reshape(-1, 2).T
        start = min(costs[:1], default=np.inf) if start_cost is None else start_cost
        trace, cause = Trace(counts.astype(np.int64), costs), "no construction was feasible and complete"
        return cls(pipeline, trace, steps, rounds, float(start), 0.0 if solution else np.inf, cause, solution)


class Solver(Protocol[P_contra]):
    """A subclass needs a name, its settings and `solve`. It is pickled once for each worker."""

    name: str
    settings: dict[str, Any]  # whatever decides the results, as JSON holds it
    files: Sequence[str] = ()  # the user's, which decide them too
    feature_names: Sequence[str] = ()
    designer: Designer | None = None  # the network behind its designs, which a run keeps to explain them
    samples_first: bool = False  # whether an episode goes through `ray_ela` and `design`
    needs_driver: bool = False  # whether it holds a device that workers cannot use

    @abstractmethod
    def solve(self, problem: P_contra, budget: int, seed: int) -> Solved:
        """One whole episode. The same arguments give the same result."""

    def ready(self) -> AbstractContextManager[None]:
        """Held while episodes run. Slow imports belong here, before any episode's clock starts."""
        return nullcontext()

    def plugins(self) -> dict[str, str]:
        """Digests of the plug-ins that can take part."""
        return {}

    def begin(self, repeat: int) -> Start:
        """A run does `solve` in stages: this, `sample` on a worker, `design` on the driver, and `finish`."""
        return Start(repeat)

    def sample(self, start: Start, problem: P_contra, budget: int, seed: int) -> Start:
        return start

    def design(self, starts: list[Start]) -> list[Start]:
        return starts

    def finish(self, start: Start, problem: P_contra, budget: int, seed: int) -> Solved:
        return self.solve(problem, budget, seed)
