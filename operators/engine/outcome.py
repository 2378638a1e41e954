"""What an episode found."""

from dataclasses import dataclass, replace

import numpy as np

from ...problems.arrays import Floats
from ...problems.measures import Trace
from ..pipeline.text import Pipeline
from .evaluations import violation
from .island import INFEASIBLE
from .sample import Sample


@dataclass(frozen=True)
class Outcome:
    x: Floats
    """The best point, in the problem's box: the best feasible one, or else the least infeasible."""
    cost: float
    """Its cost; NaN if no evaluation gave a finite one."""
    violation: float
    """The sum of its constraints' shortfalls."""
    evaluations: int
    generations: int
    trace: Trace
    start_cost: float
    """The best feasible cost of the first sample; infinite if it had none."""
    sample_median: float
    pipeline: Pipeline | None
    """None if the episode ended before one was designed, or an outside optimizer ran it."""
    island_evaluations: tuple[int, ...] = ()
    noisy: bool = False
    """Whether `cost` and `trace` are the luckiest draws of a noisy objective, which nothing may be scored on."""

    def including(self, points: Floats, values: Floats) -> "Outcome":
        """The outcome with the finished points of a batch that the episode has not been told."""
        outcome = self
        keys = Sample(points, np.vstack([np.zeros_like(values[:1]), values])).costs
        keys[0] = Sample(outcome.x, np.array([[outcome.cost, -outcome.violation]])).costs[0]
        better = np.flatnonzero(keys[1:] < np.minimum.accumulate(keys)[:-1])
        feasible = better[keys[1 + better] < INFEASIBLE]
        trace = Trace(
            np.append(outcome.trace.evaluations, outcome.evaluations + 1 + feasible),
            np.append(outcome.trace.costs, values[feasible, 0]),
        )
        if len(better):
            best = int(better[-1])
            outcome = replace(outcome, x=points[best], cost=float(values[best, 0]), violation=violation(values, best))
        elif not outcome.evaluations and np.isnan(outcome.cost):
            outcome = replace(outcome, x=points[0])
        return replace(outcome, evaluations=outcome.evaluations + len(values), trace=trace)
