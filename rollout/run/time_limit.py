"""Ends the search on a function after some seconds, between two calls of the objective, so that nothing is lost."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...operators.engine.sample import Sample, evaluate_sample
from ...problems.arrays import Floats
from ...problems.problem import Problem
from .deadline import Deadline


class OutOfTime(Exception):
    """`Problem.evaluate` adds the rows of its batch that were finished in time."""

    optloom_values: Floats = np.empty((0, 1))
    optloom_residuals: Floats | None = None


@contextmanager
def time_limited(problem: Problem, seconds: float | None, begun: bool = False) -> Iterator[Problem]:
    """The problem with an objective that raises `OutOfTime` after `seconds`, compilation aside.

    Unless the episode has `begun`, the first call is always made, so that there is a result.
    """
    if seconds is None:
        yield problem
        return

    def timed(*arguments: Any) -> Any:
        nonlocal begun
        if begun and clock.elapsed >= seconds:
            raise OutOfTime
        begun = True
        return problem.fun(*arguments)

    timed.__module__ = getattr(problem.fun, "__module__", "")  # `Problem.builtin` reads it.
    limited = copy.copy(problem)
    limited.fun = timed
    with Deadline(None, lethal=False) as clock:
        yield limited


def evaluate_in_time(problem: Problem, points: Floats) -> Floats:
    """The values of the first points: all, unless the time runs out."""
    try:
        return problem.evaluate(points)
    except OutOfTime as late:
        return late.optloom_values


def sample_in_time(problem: Problem, x: Floats) -> Sample:
    """Likewise, for points of the unit cube."""
    try:
        return evaluate_sample(problem, x)
    except OutOfTime as late:
        return Sample(x[: len(late.optloom_values)], late.optloom_values, None, late.optloom_residuals)
