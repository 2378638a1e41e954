"""An episode that gives new points while others are pending, and takes values in any order."""

from collections import deque

import numpy as np

from ...problems.arrays import Floats, Ints
from ..pipeline.text import Pipeline
from . import tables
from .driver import Driver
from .episode import NO_VALUES, Episode
from .evaluations import NO_IDS
from .log import TOLD
from .seeds import stream
from .stages import Stages

# The spare islands: a Gaussian process while evaluations are few, and then as many evolution strategies as it takes.
_MODEL, _MODEL_UNTIL, _MODEL_MOST_DIM = "start > gp(until=1000000)", 500, 50
_PIPELINES_SHARE = 1 / 3  # of the slots, beside that model
_STRATEGY = "start(radius=0.1) > cma > ipop"
_STREAM = 1
_NEARBY, _TRIES = 0.05, 100
_PATIENCE = 4  # rounds of all slots that the islands' start waits for one slow probe


class Dispatcher:
    """Takes over an episode at any moment, with the points that are `out` already.

    An island goes on as soon as its own trials have their values, and one that reads the log does not wait at all.
    Spare islands fill the slots that the pipeline's cannot. The same calls in the same order give the same points.
    """

    def __init__(self, episode: Episode, out: Ints) -> None:
        self._episode, self._log, self._rng = episode, episode.log, stream(episode.seed, _STREAM)
        self.points: dict[int, Floats] = {}  # of all that are pending
        self.out = dict.fromkeys(out.tolist())
        self._owners: dict[int, tuple[Driver, int]] = {}
        self._queue, self._spare_queue = deque[int](), deque[int]()
        self._spares: list[Driver] = []
        self._space, self._modelled, self._longest, self._spares_made = episode.space, True, 1, 0
        self._own, self._missing, self._others = episode.own_ids, set(episode.own_ids.tolist()), list[int]()
        ids = NO_IDS if episode.done else episode.asked
        self._enter(ids, None if len(self._own) else episode.driver, self._queue)
        episode.asynchronous = True
        if episode.driver:
            episode.driver.set_asynchronous()
        for id in ids[self._log.entries(ids).status == TOLD].tolist():
            self._settle(id)

    def take(self, count: int) -> list[int]:
        """The ids of new points. There are fewer only if the budget or the box has no more."""
        taken: list[int] = []
        while len(taken) < count and self._log.spent + len(self.out) < self._episode.budget:
            if self._episode.widen_if_full():
                self._episode.go_on()
                self._watch_own()
            if self._episode.done or (id := self._next()) is None:
                break
            self.out[id] = None
            taken.append(id)
        return taken

    def tell(self, id: int, values: Floats, residuals: Floats | None) -> None:
        """One row of each."""
        self._log.tell(np.array([id]), values, residuals=residuals)
        self._settle(id)
        episode, missing = self._episode, len(self._missing)
        if episode.done:
            return
        self._watch_own()
        slots = len(self.out) + missing
        late = episode.check.point is None and not episode.driver
        late = late and len(self._others) >= (_PATIENCE * slots if episode.probing else missing)
        if len(self._own) and (late or not self._missing):
            episode.take_own(np.array(self._others, np.int64))
        else:
            episode.go_on()
        self._watch_own()

    def add(self, point: Floats) -> int:
        """Enter a point that nobody asked for; `tell` follows."""
        [id] = self._log.propose(self._episode.to_unit(point[None]), point[None]).tolist()
        self.points[id] = point
        return int(id)

    def _settle(self, id: int) -> None:
        self._log.pin(self._longest)
        if owner := self._owners.pop(id, None):
            owner[0].book(id, owner[1])
        else:
            self._log.tell(np.array([id]), NO_VALUES, settled=True)
        del self.points[id]
        self.out.pop(id, None)
        if id in self._missing:
            self._missing.remove(id)
        elif len(self._own) and not self._episode.driver:
            self._others.append(id)

    def _watch_own(self) -> None:
        """The episode's own points go before all others."""
        if (ids := self._episode.own_ids) is not self._own:
            self._own, self._missing, self._others = ids, set(ids.tolist()), []
            self._enter(ids, None, self._queue)
            self._queue.rotate(len(ids))

    def _enter(self, ids: Ints, driver: Driver | None, queue: deque[int]) -> None:
        entries, listed = self._log.entries(ids), ids.tolist()
        self.points.update(zip(listed, entries.points, strict=True))
        if driver:  # A spare has one lane, and its island no number.
            self._owners.update(
                (id, (driver, max(lane, 0))) for id, lane in zip(listed, entries.island.tolist(), strict=True)
            )
        self._longest = max(self._longest, len(ids))
        queue.extend(listed)

    def _pop(self, queue: deque[int]) -> int | None:
        while queue:
            if (id := queue.popleft()) in self.points and id not in self.out:
                return id
        return None

    def _next(self) -> int | None:
        episode, stop = self._episode, None
        if self._is_the_models_turn() and (id := self._from_spares()) is not None:
            return id
        while (id := self._pop(self._queue)) is None and episode.driver and stop != tables.BLOCKED:
            before, stop = stop, self._pull(episode.driver, self._queue)
            if stop == before == tables.FINISHED:
                break
            if stop not in (tables.NEEDS_VALUES, tables.BLOCKED):
                episode.go_on(stop=stop)
                self._watch_own()
            if episode.done:
                return None
        if id is None:
            id = self._from_spares()
        return self._filler() if id is None else id

    @property
    def _may_model(self) -> bool:
        return self._log.spent < _MODEL_UNTIL and self._episode.space.free_dim <= _MODEL_MOST_DIM

    def _is_the_models_turn(self) -> bool:
        """A pipeline without a model that allows for pending points makes poor use of many slots."""
        driver = self._episode.driver
        if not driver or len(self._own) or not self._may_model or driver.program.reads_log:
            return False
        taken = sum(id in self._owners and self._owners[id][0] is driver for id in self.out)
        return taken >= _PIPELINES_SHARE * (len(self.out) + 1)

    def _pull(self, driver: Driver, queue: deque[int]) -> int:
        stop = driver.resume(NO_VALUES)
        if stop == tables.NEEDS_VALUES:
            self._enter(driver.asked(), driver, queue)
        return stop

    def _from_spares(self) -> int | None:
        episode = self._episode
        if (id := self._pop(self._spare_queue)) is not None or not episode.driver:
            return id
        modelled = self._may_model
        if episode.space is not self._space or modelled != self._modelled:
            self._space, self._modelled, self._spares = episode.space, modelled, []
        for place in range(len(self.out) + 1):
            if place == len(self._spares):
                self._spares_made += 1
                pipeline = Pipeline.parse(_MODEL if modelled and not place else _STRATEGY)
                self._spares.append(
                    episode.new_driver(Stages(pipeline, self._space.free_dim, episode.budget), spare=self._spares_made)
                )
            if self._pull(self._spares[place], self._spare_queue) != tables.BLOCKED or not self._log.has_room:
                break
        return self._pop(self._spare_queue)

    def _filler(self) -> int | None:
        """For the moments at which no island may run: before they start, and while the best point is made sure of."""
        episode, log, space = self._episode, self._log, self._episode.space
        leader = episode.estimator.leader if episode.estimator else None
        for attempt in range(_TRIES if log.committed < episode.budget else 0):
            if leader is not None:
                x, points = space.to_unit(leader[None]), leader[None]
            else:
                x = self._rng.random((1, space.free_dim))
                if episode.driver and not attempt:
                    x = (space.to_unit(log.best[0]) + _NEARBY * (2 * x - 1)).clip(0, 1)
                x = episode.projection.in_cube(space, x) if episode.projection else x
                points = space.to_box(x)
            first = log.next_id
            if log.propose(x, points, recall=leader is None)[0] == first:
                self.points[first] = points[0]
                return first
        return None
