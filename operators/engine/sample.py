"""The first sample: it feeds the features, is charged to the budget and seeds the islands."""

from dataclasses import dataclass

import numpy as np

from ...jit.checked import checked_helpers
from ...problems.arrays import Floats
from ...problems.constraints import align
from ...problems.problem import Problem
from ...problems.returns import residual_table
from ...problems.space import Space
from ..pipeline.text import DEFAULT_SAMPLE, Step
from ..plugins.entries import fault
from .island import INFEASIBLE
from .order import ordering_keys
from .seeds import stream

MAX_DEFAULT_SAMPLE = 400


@dataclass(frozen=True)
class Sample:
    x: Floats
    """Points in the unit cube, one per row."""
    values: Floats
    """Each point's cost, then its constraint values."""
    points: Floats | None = None
    """The points in the box, if they came from there: the way to the cube and back is not exact."""
    residuals: Floats | None = None
    """Those of a least-squares problem, one row per point."""

    @property
    def costs(self) -> Floats:
        """The engine's ordering keys."""
        keys = np.empty(len(self.values))
        ordering_keys(np.array(self.values, order="C"), keys)
        return keys

    @property
    def typical_cost(self) -> float:
        """The median key of the feasible points, or else of those that did not fail."""
        costs = np.sort(self.costs)
        comparable = costs[costs < (INFEASIBLE if costs[0] < INFEASIBLE else np.inf)]
        return float(comparable[len(comparable) // 2]) if len(comparable) else np.inf

    def in_box(self, space: Space) -> Floats:
        return space.to_box(self.x) if self.points is None else self.points

    def joined(self, other: "Sample") -> "Sample":
        """The points of both, which came from the cube."""
        values = align([*self.values, *other.values])[0]
        if self.residuals is None or other.residuals is None:
            return Sample(np.vstack([self.x, other.x]), values)
        residuals = residual_table([*self.residuals, *other.residuals])[0]
        return Sample(np.vstack([self.x, other.x]), values, None, residuals)


def sample_points(space: Space, budget: int, seed: int, step: Step = DEFAULT_SAMPLE, batch: int = 1) -> Floats:
    """The centre of the cube, then the step's points; no two are the same point of an integer box."""
    dim, settings = space.free_dim, step.settings()
    wanted = min(round(float(settings.get("per_dim", 3)) * dim), budget // 10)
    if "per_dim" not in dict(step.knobs):
        wanted = min(wanted, MAX_DEFAULT_SAMPLE)
    count = min(-(-max(wanted, 1) // batch) * batch, budget) if dim else 1
    x = np.full((count, dim), 0.5)
    if count > 1:
        try:
            with checked_helpers:
                drawn = np.asarray(step.operator.function(stream(seed, 0), count - 1, dim), dtype=float)
        except Exception as error:
            raise fault(step.operator, f"raised {type(error).__name__}: {error}", error) from error
        if drawn.shape != (count - 1, dim) or not np.isfinite(drawn).all():
            raise fault(step.operator, f"must return finite points of shape {(count - 1, dim)}")
        x[1:] = drawn.clip(0, 1)
    return x if space.combinations is None else distinct_points(space, x)


def first_points(
    space: Space, budget: int, seed: int, step: Step, batch: int, x0: Floats | None
) -> tuple[Floats, Floats]:
    """The first sample with the rows of `x0` at its head, in the cube and in the box."""
    x = sample_points(space, budget, seed, step, batch)
    points = space.to_box(x)
    if x0 is None:
        return x, points
    given = np.atleast_2d(x0)[: budget if space.free_dim else 1]
    # The given points displace the last drawn ones, so that the centre stays.
    drawn = np.flatnonzero([not (point == given).all(axis=1).any() for point in points])
    drawn = drawn[: max(len(x) - len(given), 0)]
    return np.vstack([space.to_unit(given), x[drawn]]), np.vstack([given, points[drawn]])


def distinct_points(space: Space, x: Floats) -> Floats:
    return x[np.sort(np.unique(space.to_box(x), axis=0, return_index=True)[1])]


def take_sample(problem: Problem, budget: int, seed: int, step: Step = DEFAULT_SAMPLE) -> Sample:
    return evaluate_sample(problem, sample_points(problem.space, budget, seed, step))


def evaluate_sample(problem: Problem, x: Floats) -> Sample:
    """At these points of the unit cube."""
    values, residuals = problem.measure(problem.space.to_box(x))
    return Sample(x, values, None, residuals)
