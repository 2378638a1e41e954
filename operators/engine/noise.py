"""Keeps lucky noise out of scores, and out of the decision to stop.

An episode on a problem with a known optimum follows these rules, whoever searches:

- With `problem.noise_free`, the outcome is made of `problem.without_noise` values, and those end the episode.
- Otherwise `NoiseCheck.of(problem)` says when the optimum is reached, and whether the outcome is noisy.
"""

import math
from collections.abc import Generator

from ...problems.arrays import Floats
from ...problems.measures import SOLVED_ERROR
from ...problems.problem import Problem
from ...problems.recheck import differ, is_round
from .evaluations import Evaluations

CONFIRMATIONS = 10  # A point whose median cost misses the target passes them all once in 1,000 tries at most.
_ROUNDING = 1e-12
_TRIES = 3  # for a point whose evaluation fails


def solved_cost(problem: Problem) -> float:
    """The highest cost within SOLVED_ERROR of the optimum; minus infinity if that is unknown."""
    if problem.optimum is None:
        return -math.inf
    target = problem.optimum + SOLVED_ERROR
    return target if target - problem.optimum <= SOLVED_ERROR else math.nextafter(target, -math.inf)


class NoiseCheck:
    """Evaluates the best point again, to learn whether the objective is noisy and whether it really meets `target`.

    After `begin`, evaluate `point` and `tell` its values, until `point` is None. A noisy point must meet the target
    CONFIRMATIONS times running. If the target is an `optimum`, no noisy point meets it.
    """

    def __init__(self, target: float | None, noisy: bool | None, optimum: bool = False) -> None:
        self._target, self._optimum = -math.inf if target is None else target, optimum
        self.noisy, self.met = noisy, False
        self.point: Floats | None = None
        self.checked: Floats | None = None
        self.checked_from = 0  # The id from which the log holds that point's confirmations.
        self._luckiest = math.inf

    @classmethod
    def of(cls, problem: Problem) -> "NoiseCheck":
        """For the costs that an episode is scored on."""
        exact = problem.noise_free or (problem.builtin and not problem.noisy)
        return cls(solved_cost(problem), False if exact else problem.noisy, optimum=True)

    @property
    def threshold(self) -> float:
        """The best cost at which a check is due. After one has failed, only a lower cost is worth another."""
        return -math.inf if self._optimum and self.noisy else min(self._target, self._luckiest)

    @property
    def reserve(self) -> int:
        """Evaluations to keep for a last check, since even a search that misses the optimum gets a score."""
        return int(self._optimum and self.noisy is None and self._target > -math.inf)

    def begin(self, log: Evaluations, last: bool) -> None:
        """Begin a check if one is due, or if this is the `last` chance to learn what the reserve is kept for."""
        if log.best_key <= self.threshold or (last and self.reserve and log.best_key < math.inf):
            self._steps = self._check(log)
            self.point = next(self._steps, None)

    def ask_about_noise(self, log: Evaluations) -> None:
        """Begin to learn only whether the objective is noisy."""
        self._steps = self._look_for_noise(log)
        self.point = next(self._steps, None)

    def tell(self, values: Floats) -> None:
        try:
            self.point = self._steps.send(values)
        except StopIteration:
            self.point = None

    def _learn(self, log: Evaluations) -> Generator[Floats, Floats, None]:
        x, values = log.best
        if self.noisy is None:
            varies = yield from _varies(x, values)
            if not varies and is_round(values[0]):  # It could have repeated by chance.
                varies = yield from _varies(*log.typical())
            self.noisy = varies

    def _look_for_noise(self, log: Evaluations) -> Generator[Floats, Floats, None]:
        yield from self._learn(log)
        self.noisy = self.noisy or None  # That these points repeat says nothing for one that will meet the target.

    def _check(self, log: Evaluations) -> Generator[Floats, Floats, None]:
        x, values = log.best
        yield from self._learn(log)
        self.checked, self.checked_from = x, log.next_id
        for _ in range(CONFIRMATIONS if self.noisy else 0):
            if self._optimum or not self._meets(values):
                break
            values = yield x
        self.met = self._meets(values) and not (self._optimum and self.noisy)
        self._luckiest = math.nextafter(log.best_key, -math.inf)

    def _meets(self, values: Floats) -> bool:
        return bool(-math.inf < values[0] <= self._target and (values[1:] >= 0).all())


def _varies(x: Floats, before: Floats) -> Generator[Floats, Floats, bool]:
    for _ in range(_TRIES):
        values = yield x
        if math.isfinite(values[0]):
            return differ(values, before, _ROUNDING)
    return False
