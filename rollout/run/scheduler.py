"""Moves episodes through `ray_ela`, the designer and `ray_all`, with a bounded window and no barrier between them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from ...features import DESIGNER_FEATURES
from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Floats
from ..cluster import ATTEMPTS, Pool
from ..cluster.worker import TaskLost
from ..storage.schema import EpisodeRecord
from .tasks import Answer, Job, Work, failure, ray_all, ray_ela

Design = Callable[[Floats], list[Pipeline]]
Task = Callable[[Job, Sequence[Work], float], Answer]

MAX_CHUNK = 256
_CHUNK_SECONDS = 0.4
_TASKS_PER_SECOND = 100  # On a large cluster, chunks grow until the driver handles no more than this.
_SAMPLES_AHEAD = 16  # Sampling makes at most this many search chunks at a time, so that few samples wait in memory.


@dataclass(frozen=True)
class _Chunk:
    task: Task
    works: Sequence[Work]
    attempt: int = 1


@dataclass
class _Pace:
    """Recent episodes and the seconds that they took."""

    episodes: float = 0.0
    seconds: float = 0.0

    def add(self, answer: Answer) -> None:
        self.episodes = 0.8 * self.episodes + len(answer.items)
        self.seconds = 0.8 * self.seconds + answer.seconds

    def fitting(self, seconds: float) -> int:
        """How many episodes fit into `seconds`, but not many more than were seen lately."""
        return int(min(seconds * self.episodes / max(self.seconds, 1e-9), 2 * self.episodes, MAX_CHUNK)) or 1


class Scheduler:
    """Chunks follow the clock, and results do not: each episode depends on its own seed alone."""

    def __init__(self, pool: Pool, job: Job, design: Design | None, pending: Iterator[tuple[int, int]], count: int):
        self._pool = pool
        self._job = pool.share(job)
        self._design = design
        self._first_task: Task = ray_all if job.baseline or job.builder else ray_ela
        self._fresh = (Work(problem, repeat, job.pipeline) for problem, repeat in pending)
        self._unsearched = count
        self._queues: dict[Task, deque[Work]] = {ray_ela: deque(), ray_all: deque()}
        self._paces: dict[Task, _Pace] = {ray_ela: _Pace(), ray_all: _Pace()}
        self._retries: deque[_Chunk] = deque()
        self._flying: dict[Any, _Chunk] = {}

    def batches(self) -> Iterator[list[EpisodeRecord]]:
        """The records that have arrived, at least once a second while workers are busy; so a batch may be empty."""
        self._fill_window()
        while self._flying:
            records = self._collect(self._pool.wait(list(self._flying), timeout=1))
            self._fill_window()
            yield records

    def _fill_window(self) -> None:
        seconds = max(_CHUNK_SECONDS, self._pool.size / _TASKS_PER_SECOND)
        while len(self._flying) < self._pool.window and (chunk := self._next_chunk(seconds)):
            ticket = self._pool.submit(chunk.task, (self._job, chunk.works, 3 * seconds), apart=chunk.attempt > 2)
            self._flying[ticket] = chunk

    def _next_chunk(self, seconds: float) -> _Chunk | None:
        if self._retries:
            return self._retries.popleft()
        # Chunks shrink towards the end, so that the workers finish together.
        fair_share = max(self._unsearched // (2 * self._pool.window), 1)
        size = min(self._paces[ray_all].fitting(seconds), fair_share)
        task = ray_all if self._queues[ray_all] else self._first_task
        if task is ray_ela:
            size = min(self._paces[ray_ela].fitting(seconds), _SAMPLES_AHEAD * size, 2 * fair_share)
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
            chunk = self._flying.pop(ticket)
            try:
                answer: Answer = self._pool.result(ticket)
            except TaskLost as loss:
                items += self._retry(chunk, loss)
                continue
            items += answer.items
            undone = chunk.works[len(answer.items) :]
            self._queues[chunk.task].extendleft(reversed(undone))
            self._paces[chunk.task].add(answer)
            if chunk.task is ray_all:
                self._unsearched += len(undone)
            else:
                self._unsearched -= sum(isinstance(item, EpisodeRecord) for item in answer.items)
        self._queues[ray_all].extend(self._designed([item for item in items if isinstance(item, Work)]))
        return [item for item in items if isinstance(item, EpisodeRecord)]

    def _designed(self, works: list[Work]) -> list[Work]:
        if self._design is None or not works:
            return works
        seen = np.array([np.asarray(work.features)[: len(DESIGNER_FEATURES)] for work in works])
        return [replace(work, pipeline=pipeline) for work, pipeline in zip(works, self._design(seen), strict=True)]

    def _retry(self, chunk: _Chunk, loss: TaskLost) -> list[EpisodeRecord]:
        """A lost chunk's episodes go again one by one, and then in a process of their own, which names the cause."""
        if loss.explained or chunk.attempt == ATTEMPTS:
            return [failure(work, loss.status, str(loss)) for work in chunk.works]
        self._retries.extend(_Chunk(chunk.task, [work], chunk.attempt + 1) for work in chunk.works)
        return []
