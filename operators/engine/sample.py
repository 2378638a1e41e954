"""The first sample: it feeds the features, is charged to the budget and seeds the islands."""

from dataclasses import dataclass

import numpy as np

from ...jit.checked import checked_helpers
from ...problems.arrays import Floats
from ...problems.constraints import align
from ...problems.problem import Problem
from ...problems.projection import Projection
from ...problems.returns import residual_table
from ...problems.space import Space
from ..pipeline.text import DEFAULT_SAMPLE, Step
from ..plugins.entries import fault
from .island import INFEASIBLE
from .order import ordering_keys
from .seeds import stream
from .shape_probes import shape_probes
from .traits import PROBES

MAX_DEFAULT_SAMPLE = 400
_POINTS_PER_PROBE = 6
_FEWEST_AFTER_SCOUTS = 3  # the centre, a drawn point and its probe
_FEWEST_FOR_SHAPE, _SHAPE_ROWS = 12, slice(2 + len(PROBES), 6 + len(PROBES))
_SAME = 1e-14  # in the unit cube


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
    space: Space | None = None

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

    @property
    def without_probes(self) -> "Sample":
        """The points that speak for the landscape, with their values."""
        kept = np.append(True, abs(np.diff(self.x, axis=0)).max(axis=1, initial=0) > 2 * max(PROBES))
        return self if kept.all() else Sample(self.x[kept], self.values[kept])

    def in_box(self, space: Space) -> Floats:
        return space.to_box(self.x) if self.points is None else self.points

    def joined(self, other: "Sample") -> "Sample":
        """The points of both, which came from the cube."""
        values = align([*self.values, *other.values])[0]
        if self.residuals is None or other.residuals is None:
            return Sample(np.vstack([self.x, other.x]), values, space=self.space)
        residuals = residual_table([*self.residuals, *other.residuals])[0]
        return Sample(np.vstack([self.x, other.x]), values, None, residuals, self.space)


def sample_points(space: Space, budget: int, seed: int, step: Step = DEFAULT_SAMPLE, batch: int = 1) -> Floats:
    """The centre of the cube, then the step's points; no two are the same point of an integer box.

    Unless the step says how many it wants, one or two of them give way to probes of the first one. In a sample of
    twelve, four more give way to its `shape_probes`.
    """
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
    if "per_dim" not in dict(step.knobs) and not space.integer.all():
        for row, distance in enumerate(PROBES[: count // _POINTS_PER_PROBE], 2):
            x[row] = x[row - 1] + np.copysign(distance, 0.5 - x[row - 1]) * ~space.integer
    if "per_dim" not in dict(step.knobs) and count >= _FEWEST_FOR_SHAPE:
        half = stream(seed, 0, 1).permutation(dim) < dim / 2
        x[_SHAPE_ROWS] = shape_probes(x[1], half)
    return x if space.combinations is None else distinct_points(space, x)


def first_points(
    space: Space,
    budget: int,
    seed: int,
    step: Step,
    batch: int,
    x0: Floats | None,
    projection: Projection | None = None,
    scouts: int = 0,
    modelled: bool = False,
) -> tuple[Floats, Floats]:
    """The first sample with the rows of `x0` at its head, in the cube and in the box.

    The evaluations of `scouts` stand in for as many of its points; and for all, if constraints or residuals will be
    `modelled` around `x0`.
    """
    x = _allowed(space, projection, sample_points(space, budget, seed, step, batch))
    points = space.to_box(x)
    if x0 is None or not len(x0):
        return x, points
    given = np.atleast_2d(x0)[: budget if space.free_dim else 1]
    # The given points displace the last drawn ones, so that the centre stays.
    given_x = space.to_unit(given)
    drawn = np.flatnonzero(
        [
            not ((point == given).all(axis=1) | (abs(unit - given_x) < _SAME).all(axis=1)).any()
            for unit, point in zip(x, points, strict=True)
        ]
    )
    drawn = drawn[: max(len(x) - len(given), 0)]
    drawn = drawn[drawn < (0 if scouts and modelled else max(len(x) - scouts, _FEWEST_AFTER_SCOUTS))]
    return np.vstack([given_x, x[drawn]]), np.vstack([given, points[drawn]])


def _allowed(space: Space, projection: Projection | None, x: Floats) -> Floats:
    return distinct_points(space, projection.in_cube(space, x)) if projection else x


def distinct_points(space: Space, x: Floats) -> Floats:
    return x[np.sort(np.unique(space.to_box(x), axis=0, return_index=True)[1])]


def take_sample(problem: Problem, budget: int, seed: int, step: Step = DEFAULT_SAMPLE) -> Sample:
    """Evaluate an episode's first sample, which is charged to its budget."""
    return evaluate_sample(
        problem, _allowed(problem.space, problem.projection, sample_points(problem.space, budget, seed, step))
    )


def evaluate_sample(problem: Problem, x: Floats) -> Sample:
    """At these points of the unit cube, once they are moved onto the constraints that must hold."""
    x = problem.projection.in_cube(problem.space, x) if problem.projection else x
    values, residuals = problem.measure(problem.space.to_box(x))
    return Sample(x, values, None, residuals, problem.space)
