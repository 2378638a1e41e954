"""Moves episodes through `ray_ela`, the designer and `ray_all`, with a bounded window and no barrier between them.

Episodes travel in chunks of about 1 s, sized from the times seen so far. A worker hands back what is left of a chunk
that proves three times as long. When a worker dies, each episode of its chunk runs again alone, and then in a process
of its own, which reveals the signal and the line. An episode is tried four times at most.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice, starmap
from typing import Any

from ...agents.solver import Start
from ...problems.errors import InputError
from ...problems.probes import StoredPoint
from ..cluster import ATTEMPTS, Pool, workers_pool
from ..cluster.worker import TaskLost
from ..storage.schema import Described, EpisodeRecord
from .config import describe
from .tasks import Answer, Job, Work, bare_record, describe_some, ray_all, ray_ela, recheck, with_status

Task = Callable[[Job, Sequence[Work], float], Answer]

MAX_CHUNK = 256
_CHUNK_SECONDS, _LAST_CHUNK_SECONDS = 1.0, 0.1  # A task costs the driver about 5 ms.
_TASKS_PER_SECOND = 40  # On a large cluster, chunks grow until the driver handles no more than this.
_SAMPLES_AHEAD = 16  # Sampling makes at most this many search chunks at a time, so that few samples wait in memory.
_DESCRIBED_AT_ONCE = 500


@dataclass(frozen=True)
class _Chunk:
    task: Task
    works: Sequence[Work]
    attempt: int = 1


@dataclass
class _Timing:
    """Recent episodes and the seconds that they took."""

    growth: int
    episodes: float = 0.0
    seconds: float = 0.0

    def add(self, answer: Answer) -> None:
        self.episodes = 0.8 * self.episodes + len(answer.items)
        self.seconds = 0.8 * self.seconds + answer.seconds

    def fitting(self, seconds: float) -> int:
        """How many episodes fit into `seconds`, but not many more than were seen lately."""
        return int(min(seconds * self.episodes / max(self.seconds, 1e-9), self.growth * self.episodes, MAX_CHUNK)) or 1


class Scheduler:
    """Chunks follow the clock, and results do not: each episode depends on its own seed alone."""

    def __init__(self, pool: Pool, job: Job, pending: Iterator[tuple[int, int]], count: int):
        self._pool = pool
        self._job = pool.share(job)
        self._solver = job.solver
        self._first_task: Task = ray_ela if job.solver.samples_first else ray_all
        self._fresh = starmap(Work, pending)
        self._unsearched = count
        self._queues: dict[Task, deque[Work]] = {ray_ela: deque(), ray_all: deque()}
        # In this process a chunk costs little, and Ctrl-C loses less of a small one.
        growth, self._last_seconds = (8, _LAST_CHUNK_SECONDS) if job.remote else (2, 0.0)
        self._timings = {task: _Timing(growth) for task in self._queues}
        self._retries: deque[_Chunk] = deque()
        self._submitted: dict[Any, _Chunk] = {}

    def batches(self) -> Iterator[list[EpisodeRecord]]:
        """The records that have arrived, at least once a second while workers are busy; so a batch may be empty."""
        self._fill_window()
        while self._submitted:
            records = self._collect(self._pool.wait(list(self._submitted), timeout=1))
            self._fill_window()
            yield records

    def _fill_window(self) -> None:
        seconds = max(_CHUNK_SECONDS, self._pool.size / _TASKS_PER_SECOND)
        while len(self._submitted) < self._pool.window and (chunk := self._next_chunk(seconds)):
            ticket = self._pool.submit(chunk.task, (self._job, chunk.works, 3 * seconds), apart=chunk.attempt > 2)
            self._submitted[ticket] = chunk

    def _next_chunk(self, seconds: float) -> _Chunk | None:
        if self._retries:
            return self._retries.popleft()
        # Chunks shrink towards the end, so that the workers finish together.
        fair_share = max(
            self._unsearched // (2 * self._pool.window), self._timings[ray_all].fitting(self._last_seconds)
        )
        size = min(self._timings[ray_all].fitting(seconds), fair_share)
        task = ray_all if self._queues[ray_all] else self._first_task
        if task is ray_ela:
            size = min(self._timings[ray_ela].fitting(seconds), _SAMPLES_AHEAD * size, 2 * fair_share)
        queue = self._queues[task]
        if task is self._first_task:
            queue.extend(islice(self._fresh, max(size - len(queue), 0)))
        works = [queue.popleft() for _ in range(min(size, len(queue)))]
        if task is ray_all:
            self._unsearched -= len(works)
        return _Chunk(task, works) if works else None

    def _collect(self, tickets: list[Any]) -> list[EpisodeRecord]:
        items: list[Work | EpisodeRecord] = []
        for ticket in tickets:
            chunk = self._submitted.pop(ticket)
            try:
                answer: Answer = self._pool.result(ticket)
            except TaskLost as loss:
                items += self._retry(chunk, loss)
                continue
            items += answer.items
            undone = chunk.works[len(answer.items) :]
            self._queues[chunk.task].extendleft(reversed(undone))
            self._timings[chunk.task].add(answer)
            if chunk.task is ray_all:
                self._unsearched += len(undone)
            else:
                self._unsearched -= sum(isinstance(item, EpisodeRecord) for item in answer.items)
        sampled = [item for item in items if isinstance(item, Work)]
        starts = iter(self._solver.design([work.start for work in sampled if isinstance(work.start, Start)]))
        self._queues[ray_all].extend(
            work._replace(start=next(starts)) if isinstance(work.start, Start) else work for work in sampled
        )
        return [item for item in items if isinstance(item, EpisodeRecord)]

    def _retry(self, chunk: _Chunk, loss: TaskLost) -> list[EpisodeRecord]:
        """A lost chunk's episodes go again one by one, and then in a process of their own, which names the cause."""
        if loss.explained or chunk.attempt == ATTEMPTS:
            records = (bare_record(work.problem, work.opened(self._solver)) for work in chunk.works)
            return [with_status(record, loss.status, str(loss)) for record in records]
        self._retries.extend(_Chunk(chunk.task, [work], chunk.attempt + 1) for work in chunk.works)
        return []


def described_problems(job: Job, workers: int | None, address: str | None) -> Iterator[Described]:
    """In order. A suite makes each problem on demand, which for a large one is the workers' job."""
    count = len(job.problems)
    if not job.remote or count <= _DESCRIBED_AT_ONCE or isinstance(job.problems, list):
        yield from describe(job.kind, job.problems, job.budget)
        return
    with ExitStack() as stack:
        try:
            pool = stack.enter_context(workers_pool(workers, address))
        except OSError as error:  # The store would blame its disk.
            raise InputError(str(error)) from error
        shared, early, due = pool.share(job), {}, 0
        chunks = ((shared, range(count)[at : at + _DESCRIBED_AT_ONCE]) for at in range(0, count, _DESCRIBED_AT_ONCE))
        for index, chunk in pool.as_completed(describe_some, chunks):
            early[index] = chunk
            while due in early:
                yield from early.pop(due)
                due += 1


def first_change(pool: Pool, job: Job, stored: Iterable[StoredPoint]) -> str:
    """Evaluate the stored points again, where the episodes run. Describes a change, if there is one."""
    shared, points = pool.share(job), iter(stored)
    size = min(max(len(job.problems) // (4 * pool.window), 1), MAX_CHUNK)
    chunks: Iterator[list[StoredPoint]] = iter(lambda: list(islice(points, size)), [])
    try:
        answers = pool.as_completed(recheck, ((shared, chunk) for chunk in chunks))
        return next((change for _, change in answers if change), "")
    except TaskLost as loss:
        return f"a stored point could not be evaluated again: {loss}"
