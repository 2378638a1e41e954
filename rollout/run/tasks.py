"""The remote tasks. `ray_ela` and `ray_all` each take a chunk of episodes, and let one that fails fail alone."""

import time
import traceback
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...agents.solver import Solved, Solver, Start
from ...operators.engine.seeds import episode_seed
from ...problems.kinds import AnyProblem, Kind
from ...problems.probes import StoredPoint
from ...problems.suites import resolve_budget
from ..cluster.worker import Sealed, users_place
from ..storage.records import pack_designs, pack_islands
from ..storage.schema import INFEASIBLE, OK, Described, EpisodeRecord, pack_floats
from ..storage.solutions import solution_record
from .config import describe
from .deadline import Deadline, TimedOut

_MOST_ANSWER_BYTES = 8_000_000
_RECHECK_ATTEMPTS = 3  # An objective may fail now and then.


class Job(NamedTuple):
    """What all episodes of a run share. It travels to each worker once."""

    kind: Kind
    problems: Sequence[AnyProblem]
    solver: Solver[Any]
    budget: int | str | None
    seed: int
    timeout: float | None
    remote: bool


class Work(NamedTuple):
    """An episode on its way. A start that has its pipeline is sealed, since the driver only passes it on."""

    problem: int
    repeat: int
    start: Start | Sealed[Start] | None = None

    def opened(self, solver: Solver[Any]) -> Start:
        return self.start.open() if isinstance(self.start, Sealed) else self.start or solver.begin(self.repeat)


class Answer(NamedTuple):
    """One item for each of the chunk's first episodes. A chunk that proves too long leaves the rest undone."""

    items: list[Work | EpisodeRecord]
    seconds: float


def ray_ela(job: Job, chunk: Sequence[Work], time_slice: float) -> Answer:
    """Evaluate each episode's first sample and compute its features."""
    with job.solver.ready():
        return _work_through(job, chunk, time_slice, job.solver.sample)


def ray_all(job: Job, chunk: Sequence[Work], time_slice: float) -> Answer:
    """Run each episode to its end."""
    with job.solver.ready():
        return _work_through(job, chunk, time_slice, job.solver.finish)


def _work_through(
    job: Job, chunk: Sequence[Work], time_slice: float, stage: Callable[[Start, Any, int, int], Start | Solved]
) -> Answer:
    problem_at = lru_cache(maxsize=1)(job.problems.__getitem__)
    items: list[Work | EpisodeRecord] = []
    seconds, size = 0.0, 0
    for work in chunk:
        began = time.perf_counter()
        start = work.opened(job.solver)
        deadline = Deadline(job.timeout and job.timeout - start.seconds, lethal=job.remote)
        item: Work | EpisodeRecord
        try:
            problem: Any = problem_at(work.problem)
            budget = resolve_budget(problem, job.budget)
            seed = episode_seed(job.seed, job.kind.seed_key(problem), work.repeat)
            with deadline:
                done = stage(start, problem, budget, seed)
            if isinstance(done, Start):
                done = done._replace(seconds=start.seconds + deadline.seconds)
                item = work._replace(start=Sealed(done) if done.pipeline else done)
                size += done.sample.x.nbytes if done.sample else 0
            else:
                item = _with_result(job.kind, bare_record(work.problem, start, deadline.seconds), problem, budget, done)
                size += len(item.solution.packed) if item.solution else 0
        except (Exception, TimedOut, SystemExit) as error:
            if isinstance(error, SystemExit) and job.remote:
                raise  # This is also how Ray stops a worker whose node is leaving.
            item = with_status(bare_record(work.problem, start, deadline.seconds), *_diagnose(error, job, deadline))
        items.append(item)
        seconds += time.perf_counter() - began
        if seconds > time_slice or size > _MOST_ANSWER_BYTES:
            break
    return Answer(items, seconds)


def _with_result(kind: Kind, bare: EpisodeRecord, problem: AnyProblem, budget: int, solved: Solved) -> EpisodeRecord:
    if solved.failed:
        return with_status(bare, "error", solved.cause)._replace(evaluations=int(solved.steps))
    trace, start = solved.trace, float(solved.start_cost)
    status, cause, best = (OK, "", float(trace.costs[-1])) if len(trace.costs) else (INFEASIBLE, solved.cause, np.inf)
    return with_status(bare, status, cause)._replace(
        pipeline=solved.pipeline,
        operators=" ".join(solved.operators),
        evaluations=int(solved.steps),
        generations=int(solved.rounds),
        reward=kind.reward(start, best, problem.optimum, solved.sample_median),
        score=None if solved.noisy else kind.score(trace, problem.optimum, problem.dim, budget),
        best_cost=best,
        violation=float(solved.violation),
        start_cost=start,
        best_x=pack_floats(solved.point),
        trace_evaluations=np.asarray(trace.evaluations, "<i8").tobytes(),
        trace_costs=pack_floats(trace.costs),
        noisy=solved.noisy,
        probes=solved.probes,
        designs=pack_designs(solved.designs),
        islands=pack_islands(solved.islands),
        solution=solution_record(kind, solved.solution) if solved.solution else None,
    )


def bare_record(problem: int, start: Start, seconds: float = 0.0) -> EpisodeRecord:
    """An episode's record without any result: with a status, all that a failed one gets."""
    pipeline = start.pipeline
    return EpisodeRecord(
        problem,
        start.repeat,
        OK,
        "",
        start.seconds + seconds,
        str(pipeline or ""),
        " ".join(pipeline.operator_names()) if pipeline else "",
        features=pack_floats(start.features),
    )


def with_status(record: EpisodeRecord, status: str, cause: str) -> EpisodeRecord:
    return record._replace(status=status, cause=" ".join(cause.split()).encode(errors="replace").decode())


def _diagnose(error: BaseException, job: Job, deadline: Deadline) -> tuple[str, str]:
    """A status and a cause, with the last line of the user's code that was reached."""
    place = users_place((frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)[::-1])
    if deadline.expired:
        return "timeout", f"it ran past the timeout of {job.timeout:g} s{place}"
    cause = f"{type(error).__name__}{place}: {str(error)[:1000]}".removesuffix(": ")
    return "memory" if isinstance(error, MemoryError) else "error", cause


def describe_some(job: Job, indices: range) -> list[Described]:
    """One problem at a time, since each may be large."""
    return [described for index in indices for described in describe(job.kind, [job.problems[index]], job.budget)]


def recheck(job: Job, chunk: list[StoredPoint]) -> str:
    """Evaluate stored points again. Describes the first change, if there is one."""
    for stored in chunk:
        problem = job.problems[stored.problem]
        for _ in range(_RECHECK_ATTEMPTS):
            try:
                with Deadline(job.timeout, lethal=job.remote):
                    change = job.kind.change(problem, stored)
                break
            except (Exception, TimedOut) as error:
                change = f"a point that had a cost now raises {error!r:.200}"
        if change:
            return f"the problem {problem.name!r} changed: {change}"
    return ""
