"""The box of a space with open bounds: probes from x0 set its size, and it grows when the best point nears an edge."""

from collections.abc import Generator

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.projection import Projection
from ...problems.space import REACH, Space
from .evaluations import Evaluations
from .island import INFEASIBLE
from .sample import Sample

_GROWTH = 5.0  # The box comes to reach this many times as far as the best point has moved.
_STEP, _LONG_STEP = 3.0, 10.0  # Factors between the probes along a variable. A log scale takes the roots of all three.
_STRAIGHT = 0.8  # of the gain that a straight slope would give
_MARGIN = 0.05  # of the box, along an open edge
_OF_LARGEST, _OF_COST = 1e-3, 1e-4  # A change of the cost is small below either share.
_FLAT_REACH = 1e6  # How far to look if nothing changes the cost.
_PATIENCE = 1.5  # After a false alarm, the evaluations must grow by this factor before the next.


class OpenBox:
    """It only grows, so every point of the log stays inside. `space` is replaced each time."""

    def __init__(self, space: Space, projection: Projection | None) -> None:
        assert space.x0 is not None
        self.space, self.scouted, self._projection = space, False, projection
        self._centre, self._watched_from = space.x0[0], 0

    @property
    def edges(self) -> tuple[Floats, int]:
        """The corners in the cube between which the best point may lie, and the evaluations from which it must."""
        space = self.space
        ends = np.array([space.lower, space.upper])
        can_grow = space.moved(ends, np.array([[-1], [1]]) * (abs(space.warped(ends)) + 1)) != ends
        corners = np.where(can_grow, [[_MARGIN], [1 - _MARGIN]], [[0], [1]])
        return np.ascontiguousarray(corners[:, space.free], float), self._watched_from

    def cover(self, points: Floats) -> None:
        space = self.space
        if ((points < space.lower) | (points > space.upper)).any():
            none = np.zeros(space.dim)
            self.space = space.grown(points.min(axis=0), none).grown(points.max(axis=0), none)

    def widen(self) -> None:
        space = self.space
        self.space = space.grown(self._centre, space.warped(space.upper) - space.warped(space.lower))

    def scout(self, x0: Floats) -> Generator[Floats, Floats, None]:
        """Probe from x0 along all open variables at once, and centre the box where each did best."""
        self.scouted, space, start = True, self.space, x0[0]
        axes, scale = np.flatnonzero(space.open), space.scale
        upwards = space.moved(start, scale / 2) - start >= start - space.moved(start, -scale / 2)
        steps = np.where(upwards, scale, -scale) / 2
        keys = _keys((yield np.vstack([x0, self._along(start, axes, steps)])))
        cost, keys = keys[0], keys[len(x0) :]
        if cost == np.inf:
            return
        changes = abs(keys - cost)[(keys < np.inf) & ((keys < INFEASIBLE) == (cost < INFEASIBLE))]
        small = max(_OF_LARGEST * changes.max(initial=0), _OF_COST * abs(cost))
        farthest = np.maximum(scale, 1) * (1 if changes.any() else _FLAT_REACH) * ~space.log
        lines = {axis: _line(steps[axis], small, farthest[axis], 1 + space.log[axis]) for axis in axes}
        for line in lines.values():
            next(line)
        taken, reach = np.zeros(space.dim), REACH * scale
        while len(axes):
            going, before = [], space.moved(start, steps)
            for axis, key in zip(axes, keys, strict=True):
                step, taken[axis], unfelt = lines[axis].send(float(cost) - float(key))
                steps[axis], reach[axis] = step, max(reach[axis], REACH * unfelt)
                going += [axis] * bool(step)
            ends = space.moved(start, steps)
            axes = np.array([axis for axis in going if ends[axis] != before[axis]], np.int64)
            if len(axes):
                keys = _keys((yield self._along(start, axes, steps)))
        self._centre = space.moved(start, taken)
        self.space = self.space.grown(self._centre, np.maximum(reach, np.where(space.log, 1, REACH) * abs(taken)))

    def test_edges(self, log: Evaluations) -> Generator[Floats, Floats, None]:
        """Grow around the best point, unless the variables that have reached an edge do as well at the centre."""
        space, best, cost, (lower, upper) = self.space, log.best[0], log.best_key, self.edges[0]
        x, outside = space.to_unit(best), np.zeros(space.dim, bool)
        outside[space.free] = (x < lower) | (x > upper)
        way = space.warped(best) - space.warped(self._centre)
        axes, self._watched_from = np.flatnonzero(outside), int(_PATIENCE * log.spent) + 1
        if len(axes) and (_keys((yield self._along(best, axes, -way))) > cost).any():
            half = (space.warped(space.upper) - space.warped(space.lower)) / 2
            self.space = self.space.grown(best, np.maximum(_GROWTH ** (1 / (1 + space.log)) * abs(way), half))
            self._centre, self._watched_from = best, 0

    def _along(self, start: Floats, axes: Ints, steps: Floats) -> Floats:
        points = np.tile(start, (len(axes), 1))
        points[np.arange(len(axes)), axes] = self.space.moved(start, steps)[axes]
        return self._projection.within_limits(self.space, points) if self._projection else points


def _line(step: float, small: float, farthest: float, root: int) -> Generator[tuple[float, float, float], float, None]:
    """Is sent each step's gain. Yields the next step or 0, the best step, and the longest that hardly mattered."""
    taken = best = unfelt = 0.0
    turned = False
    while True:
        gain = yield step, taken, unfelt
        if gain > best:
            straight = taken and gain / best > _STRAIGHT * step / taken  # The bottom is still far away.
            factor = (_LONG_STEP if straight else _STEP if gain > 1.5 * best else 0) ** (1 / root)
            taken, best, step = step, gain, step * factor
        elif abs(gain) <= small and abs(step) < farthest and turned:
            unfelt, step, turned = abs(step), -step * _LONG_STEP, False
        elif turned or taken:
            step = 0.0
        else:
            step, turned = -step, True


def _keys(values: Floats) -> Floats:
    return Sample(values[:, :0], values).costs
