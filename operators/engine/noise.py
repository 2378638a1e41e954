"""Keeps lucky noise out of scores, and out of the decision to stop.

An episode on a problem with a known optimum follows these rules, whoever searches:

- With `problem.noise_free`, the outcome is made of `problem.without_noise` values, and those end the episode.
- Otherwise `NoiseCheck.of(problem)` begins when the best cost reaches its `target`, and when only its `reserve` is left
  of the budget. The episode ends if the target is `met`, and the outcome takes the check's `noisy`.
"""

import math
from collections.abc import Generator

import numpy as np

from ...problems.arrays import Floats
from ...problems.measures import SOLVED_ERROR
from ...problems.problem import Problem
from ...problems.recheck import differ, is_round

CONFIRMATIONS = 10  # A point whose median cost misses the target passes them all once in 1,000 tries at most.
_ROUNDING = 1e-12
_TRIES = 3  # for a point whose evaluation fails

Evaluated = tuple[Floats, Floats]  # a point of the box, and its row of values


def solved_cost(problem: Problem) -> float:
    """The highest cost within SOLVED_ERROR of the optimum; minus infinity if that is unknown."""
    if problem.optimum is None:
        return -math.inf
    target = problem.optimum + SOLVED_ERROR
    return target if target - problem.optimum <= SOLVED_ERROR else float(np.nextafter(target, -np.inf))


class NoiseCheck:
    """Evaluates the best point again, to learn whether the objective is noisy and whether it really meets `target`.

    After `begin`, evaluate `point` and `tell` its values, until `point` is None. A noisy point must meet the target
    CONFIRMATIONS times running. If the target is an `optimum`, no noisy point meets it.
    """

    def __init__(self, target: float, noisy: bool | None, optimum: bool = False) -> None:
        self._target, self._optimum = target, optimum
        self.noisy, self.met = noisy, False
        self.point: Floats | None = None

    @classmethod
    def of(cls, problem: Problem) -> "NoiseCheck":
        return cls(solved_cost(problem), problem.noisy or (False if problem.builtin else problem.noisy), optimum=True)

    @property
    def target(self) -> float:
        return -math.inf if self._optimum and self.noisy else self._target

    @property
    def reserve(self) -> int:
        """Evaluations to keep for a last check, since even a search that misses the optimum gets a score."""
        return int(self._optimum and self.noisy is None and self._target > -math.inf)

    def begin(self, best: Evaluated, other: Evaluated | None = None) -> None:
        """An `other` point is tried too if the best one's cost could repeat by chance."""
        self._steps = self._check(best, other)
        self.point = next(self._steps, None)

    def tell(self, values: Floats) -> None:
        try:
            self.point = self._steps.send(values)
        except StopIteration:
            self.point = None

    def _check(self, best: Evaluated, other: Evaluated | None) -> Generator[Floats, Floats, None]:
        x, values = best
        if self.noisy is None:
            self.noisy = yield from _varies(*best)
            if other and not self.noisy and is_round(values[0]):
                self.noisy = yield from _varies(*other)
        for _ in range(CONFIRMATIONS if self.noisy else 0):
            if not self._meets(values):
                return
            values = yield x
        self.met = self._meets(values)

    def _meets(self, values: Floats) -> bool:
        return bool(-math.inf < values[0] <= self.target and (values[1:] >= 0).all())


def _varies(x: Floats, before: Floats) -> Generator[Floats, Floats, bool]:
    for _ in range(_TRIES):
        values = yield x
        if math.isfinite(values[0]):
            return differ(values, before, _ROUNDING)
    return False
