"""The two remote tasks. Each takes a chunk of episodes, and lets one that fails fail alone."""

import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...agents.builders import Builder
from ...agents.designing import sample_features
from ...features import DESIGNER_FEATURES, ELA_FEATURES, ela
from ...operators.engine.episode import run_episode
from ...operators.engine.sample import Sample, take_sample
from ...operators.engine.seeds import episode_seed
from ...operators.pipeline.registry import all_operators
from ...operators.pipeline.text import DEFAULT_SAMPLE, Pipeline
from ...problems.arrays import Floats
from ...problems.kinds import FUNCTIONS, Construction
from ...problems.measures import Trace, reward
from ...problems.problem import Problem
from ...problems.suites import resolve_budget
from ..cluster.worker import users_place
from ..storage.schema import INFEASIBLE, OK, EpisodeRecord
from ..storage.solutions import solution_record
from .baselines import run_baseline
from .deadline import Deadline, TimedOut
from .probes import kept_probes, shows_noise, with_probes

FEATURE_NAMES = (*(f"designer.{name}" for name in DESIGNER_FEATURES), *ELA_FEATURES)
MAX_ELA_DIM = 100
_MOST_ANSWER_BYTES = 8_000_000


@dataclass(frozen=True)
class Job:
    """What all episodes of a run share. It travels to each worker once."""

    problems: Sequence[Any]
    budget: int | str | None
    seed: int
    pipeline: Pipeline | None
    controller: Any
    baseline: Callable[..., Any] | None
    method: str
    timeout: float | None
    remote: bool
    builder: Builder | None = None


@dataclass(frozen=True)
class Work:
    """An episode on its way: `ray_ela` adds the sample and its features, and the designer the pipeline."""

    problem: int
    repeat: int
    pipeline: Pipeline | None = None
    sample: Sample | None = None
    features: Floats | None = None
    seconds: float = 0.0


class Answer(NamedTuple):
    """One item for each of the chunk's first episodes. A chunk that proves too long leaves the rest undone."""

    items: list[Work | EpisodeRecord]
    seconds: float


def ray_ela(job: Job, chunk: Sequence[Work], time_slice: float) -> Answer:
    """Evaluate each episode's first sample and compute its features."""
    return _work_through(job, chunk, time_slice, _take_sample)


def ray_all(job: Job, chunk: Sequence[Work], time_slice: float) -> Answer:
    """Run each episode to its end."""
    with job.builder.ready() if job.builder else nullcontext():
        return _work_through(job, chunk, time_slice, _build if job.builder else _search)


_Stage = Callable[[Job, Work, Any, Deadline], Work | EpisodeRecord]


def _work_through(job: Job, chunk: Sequence[Work], time_slice: float, stage: _Stage) -> Answer:
    if not job.builder:
        all_operators()  # Loads the library before any episode's clock starts.
    problem_at = lru_cache(maxsize=1)(job.problems.__getitem__)
    items: list[Work | EpisodeRecord] = []
    seconds, size = 0.0, 0
    for work in chunk:
        start = time.perf_counter()
        deadline = Deadline(job.timeout and job.timeout - work.seconds, lethal=job.remote)
        try:
            item = stage(job, work, problem_at(work.problem), deadline)
        except (Exception, TimedOut, SystemExit) as error:
            if isinstance(error, SystemExit) and job.remote:
                raise  # This is also how Ray stops a worker whose node is leaving.
            item = failure(replace(work, seconds=work.seconds + deadline.seconds), *_diagnose(error, job, deadline))
        items.append(item)
        seconds += time.perf_counter() - start
        size += _size(item)
        if seconds > time_slice or size > _MOST_ANSWER_BYTES:
            break
    return Answer(items, seconds)


def _size(item: Work | EpisodeRecord) -> int:
    if isinstance(item, Work):
        return item.sample.x.nbytes if item.sample else 0
    return len(item.solution.solution) if item.solution else 0


def _features(problem: Problem, sample: Sample, budget: int, seed: int) -> Floats:
    seen = sample_features(sample, budget)
    if not 0 < problem.space.free_dim <= MAX_ELA_DIM:
        return seen
    return np.append(seen, list(ela(sample.x, sample.values[:, 0], seed=seed).values()))


def _terms(job: Job, work: Work, problem: Problem) -> tuple[int, int]:
    return resolve_budget(problem, job.budget), episode_seed(job.seed, problem.identity, work.repeat)


def _take_sample(job: Job, work: Work, problem: Problem, deadline: Deadline) -> Work:
    budget, seed = _terms(job, work, problem)
    with deadline:
        sample = take_sample(problem, budget, seed, job.pipeline.sample if job.pipeline else DEFAULT_SAMPLE)
        features = _features(problem, sample, budget, seed)
        probed = with_probes(problem, sample, work.repeat, budget)
    return replace(work, sample=probed, features=features, seconds=deadline.seconds)


def _search(job: Job, work: Work, problem: Problem, deadline: Deadline) -> EpisodeRecord:
    budget, seed = _terms(job, work, problem)
    with deadline:
        if work.pipeline is None:
            assert job.baseline is not None
            work = replace(work, sample=with_probes(problem, None, work.repeat, budget))
            outcome = run_baseline(job.baseline, problem, budget, seed, work.sample)
        else:
            outcome = run_episode(problem, work.pipeline, budget, seed, sample=work.sample, controller=job.controller)
    work = replace(work, seconds=work.seconds + deadline.seconds)
    trace, optimum = outcome.trace, problem.optimum
    if not len(trace.costs) and not (problem.constraints and np.isfinite(outcome.cost)):
        return failure(work, "error", "every cost was NaN or infinite")._replace(evaluations=int(outcome.evaluations))
    noisy = outcome.noisy or (problem.noise_free is None and shows_noise(work.sample))
    return _finished(work, trace, "no feasible point was found")._replace(
        pipeline=str(work.pipeline or job.method),
        evaluations=int(outcome.evaluations),
        generations=int(outcome.generations),
        reward=reward(outcome.start_cost, _best(trace), optimum, outcome.sample_median),
        score=None if noisy else FUNCTIONS.score(trace, optimum, problem.dim, budget),
        violation=float(outcome.violation),
        start_cost=float(outcome.start_cost),
        best_x=np.asarray(outcome.x, "<f8").tobytes(),
        noisy=noisy,
        probes=kept_probes(problem, work.sample),
    )


def _build(job: Job, work: Work, problem: Construction, deadline: Deadline) -> EpisodeRecord:
    assert job.builder is not None
    # Seeded by content, so that a file gives the same result under any name.
    budget, seed = resolve_budget(problem, job.budget), episode_seed(job.seed, problem.digest(), work.repeat)
    with deadline:
        built = job.builder.build(problem, budget, seed)
    kind, start, work = job.builder.kind, float(built.start_cost), replace(work, seconds=deadline.seconds)
    bound = start - abs(start) if problem.optimum is None else problem.optimum
    return _finished(work, built.trace, "no construction was feasible and complete")._replace(
        pipeline=built.pipeline,
        evaluations=int(built.constructions),
        generations=int(built.rounds),
        reward=reward(start, _best(built.trace), bound, np.nan) if built.solution else 0.0,
        score=kind.score(built.trace, problem.optimum, problem.dim, budget),
        violation=0.0 if built.solution else np.inf,
        start_cost=start,
        solution=solution_record(kind, built.solution) if built.solution else None,
    )


def _best(trace: Trace) -> float:
    return float(trace.costs[-1]) if len(trace.costs) else np.inf


def _finished(work: Work, trace: Trace, if_empty: str) -> EpisodeRecord:
    status, cause = (OK, "") if len(trace.costs) else (INFEASIBLE, if_empty)
    return _record(work, status, cause)._replace(
        best_cost=_best(trace),
        trace_evaluations=np.asarray(trace.evaluations, "<i8").tobytes(),
        trace_costs=np.asarray(trace.costs, "<f8").tobytes(),
    )


def _record(work: Work, status: str, cause: str) -> EpisodeRecord:
    return EpisodeRecord(
        work.problem,
        work.repeat,
        status,
        cause,
        work.seconds,
        operators=" ".join(work.pipeline.operator_names()) if work.pipeline else "",
        features=b"" if work.features is None else np.asarray(work.features, "<f8").tobytes(),
    )


def failure(work: Work, status: str, cause: str) -> EpisodeRecord:
    storable = " ".join(cause.split()).encode(errors="replace").decode()
    return _record(work, status, storable)._replace(pipeline=str(work.pipeline or ""))


def _diagnose(error: BaseException, job: Job, deadline: Deadline) -> tuple[str, str]:
    """A status and a cause, with the last line of the user's code that was reached."""
    place = users_place((frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)[::-1])
    if deadline.expired:
        return "timeout", f"it ran past the timeout of {job.timeout:g} s{place}"
    cause = f"{type(error).__name__}{place}: {str(error)[:1000]}".removesuffix(": ")
    return "memory" if isinstance(error, MemoryError) else "error", cause
