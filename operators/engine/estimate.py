"""Under noise the lowest cost seen is mostly luck. This chooses a point by estimate, and spends evaluations on it."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.constraints import is_failure
from ...problems.recheck import is_round
from .evaluations import Entries, Evaluations
from .island import INFEASIBLE
from .log import TOLD
from .loop import NEVER
from .noise import NoiseCheck
from .order import violation
from .smoothing import Candidates, promising

_LATEST = 4096  # evaluations among which to choose
_FEWEST_DRAWS = 2
_DRAWS_PER_CANDIDATE, _MOST_CANDIDATES = 3, 8
_PRIOR_DRAWS = 3  # What a candidate's neighbours are worth, in evaluations of its own.
_STALE = 1.05


class Estimate(NamedTuple):
    point: Floats
    cost: float
    violation: float
    error: float
    """The standard error of the cost; NaN if unknown."""
    residuals: Floats


class Estimator:
    """Keeps a `reserve` of the budget if the objective is noisy, and finds out in time whether it is.

    Half the reserve goes to a race between candidates. The winner gets the rest, and only those evaluations make its
    estimate, since the ones that it won with were lucky.
    """

    def __init__(self, budget: int, check: NoiseCheck) -> None:
        self._check, self.asked, self.begun, self.finished = check, False, False, False
        self._budget = budget
        self._plan(budget, _reserve(budget))
        self.leader: Floats | None = None
        self._drawn_from = NEVER  # the first id of the winner's own evaluations
        self._last: tuple[int, Estimate | None] = (0, None)

    def _plan(self, end: int, reserve: int) -> None:
        self._end, self._reserve = end, reserve * (reserve >= _FEWEST_DRAWS)

    def wind_up(self, log: Evaluations, left: int) -> None:
        if not self.begun and log.committed + left < self._end:
            reserve = min(_reserve(log.committed + left), left)
            self._plan(log.committed + left, reserve)

    @property
    def search_budget(self) -> int:
        may_be_noisy = self._check.noisy or (self.asked and self._check.point is not None)
        return self._end - self._reserve if may_be_noisy and self._reserve else self._budget

    @property
    def pause_at(self) -> int:
        """When to ask about noise at the latest."""
        return (
            NEVER if self.asked or self._check.noisy is not None or not self._reserve else self._end - 2 * self._reserve
        )

    def ask_about_noise(self, log: Evaluations) -> None:
        self.asked = True
        if log.best_key < np.inf and not (log.looks_exact and not is_round(log.best[1][0])):
            self._check.ask_about_noise(log)

    def is_due(self, log: Evaluations) -> bool:
        return bool(self._check.noisy and self._reserve and not self.begun and log.committed >= self.search_budget)

    def make_sure(self, log: Evaluations) -> Generator[Floats, Floats, None]:
        left = self._end - log.committed
        count = min(max(left // 2 // _DRAWS_PER_CANDIDATE, 1), _MOST_CANDIDATES)
        if left < _FEWEST_DRAWS or (found := _candidates(log, count)) is None:
            self._reserve = 0
            return
        self.begun, self.leader = True, found.points[0]
        rivals, draws = np.arange(len(found.points)), [list[Floats]() for _ in found.points]
        rounds = math.ceil(math.log2(len(rivals)))
        for _ in range(rounds):  # Successive halving (Karnin, Koren and Somekh 2013).
            entrants = np.tile(rivals, max(left // 2 // rounds // len(rivals), 1))
            for rival, values in zip(entrants, (yield found.points[entrants]), strict=True):
                draws[rival].append(values)
            standings = [_standing(np.array(draws[rival]), found.costs[rival]) for rival in rivals]
            rivals = rivals[sorted(range(len(rivals)), key=standings.__getitem__)][: (len(rivals) + 1) // 2]
            self.leader = found.points[rivals[0]]
        self._drawn_from = log.next_id
        if log.committed < self._end:
            yield np.tile(self.leader, (self._end - log.committed, 1))
        self.finished = True

    def estimate(self, log: Evaluations, roughly: bool = False) -> Estimate | None:
        """None unless the objective is noisy and a point is feasible. `roughly` allows one that is a little old."""
        check = self._check
        if not check.noisy:
            return None
        if roughly and self._last[1] and log.spent < _STALE * self._last[0]:
            return self._last[1]
        point, first = (check.checked, check.checked_from) if check.met else (self.leader, self._drawn_from)
        later = log.latest(max(log.next_id - first, 0))
        own = later.ids[(later.points == point).all(axis=1) & (later.keys < np.inf)] if len(later.ids) else later.ids
        found = _mean(log, own) if len(own) >= _FEWEST_DRAWS else _smoothed(log)
        self._last = log.spent, found
        return found


def _reserve(budget: int) -> int:
    return min(budget // 8, int(4 * math.sqrt(budget)))


def _usable(log: Evaluations) -> Entries:
    latest = log.latest(_LATEST)
    return Entries._make(column[(latest.status >= TOLD) & (latest.keys < INFEASIBLE)] for column in latest)


def _candidates(log: Evaluations, count: int) -> Candidates | None:
    usable = _usable(log)
    return promising(usable, log.choices, count) if len(usable.ids) else None


def _standing(values: Floats, prior: float) -> tuple[bool, float, float]:
    """A point that mostly fails comes last."""
    usable = values[~is_failure(values)]
    if 2 * len(usable) < len(values):
        return True, 0.0, prior
    cost = (_PRIOR_DRAWS * prior + usable[:, 0].sum()) / (_PRIOR_DRAWS + len(usable))
    return False, violation(usable.mean(axis=0)[None], 0), cost


def _mean(log: Evaluations, ids: Ints) -> Estimate:
    own = log.entries(ids)
    values, error = own.values.mean(axis=0), own.values[:, 0].std(ddof=1) / math.sqrt(len(ids))
    residuals = log.residuals(ids).mean(axis=0)
    return Estimate(own.points[0], float(values[0]), violation(values[None], 0), float(error), residuals)


def _smoothed(log: Evaluations) -> Estimate | None:
    if (found := _candidates(log, 1)) is None:
        return None
    return Estimate(found.points[0], float(found.costs[0]), 0.0, float(found.errors[0]), log.residuals(found.ids)[0])
