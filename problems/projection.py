"""Moves points onto the constraints that must hold before the objective is called: linear and `keep_feasible` ones."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .arrays import Flags, Floats
from .constraints import EQUALITY_TOLERANCE, Constraint
from .errors import InputError
from .space import Space

_ROUNDING = 32 * np.finfo(float).eps
_NEWTON_STEPS, _BISECTIONS, _STARTS = 20, 30, 50
_OVERSHOOT = 1e-3  # of a curved constraint's shortfall, so that Newton's steps end inside it
_DIFFERENCE = 1e-7  # of a variable's range
_MILP_NODES = 10_000
_REMEMBERED_BYTES = 2**24


class _Box(NamedTuple):
    lower: Floats
    upper: Floats
    scale: Floats
    """The lengths that count as equal distances; 0 for a variable that may not move."""


class Projection:
    """To the nearest point that meets linear constraints, and by Newton's steps onto curved ones.

    Where that fails, a point retreats towards the `anchor`. The same point is always moved to the same place.
    """

    def __init__(self, space: Space, constraints: Sequence[Constraint]) -> None:
        self._space, self._curved = space, [limit for limit in constraints if limit.matrix is None]
        rows = [limit.linear_form() for limit in constraints if limit.matrix is not None]
        empty = (np.empty((0, space.dim)), np.empty(0), np.empty(0, bool))
        self._A, self._b, self._equal = (np.concatenate(part) for part in zip(empty, *rows, strict=True))
        for i in np.flatnonzero(space.unordered & self._A.any(axis=0)):
            raise InputError(f"a LinearConstraint weighs {space.label(int(i))}, whose values have no order")
        self._moves: dict[bytes, Floats] = {}  # A search of integers comes back to the same points.
        self._inexact = self._A[:, space.free & ~space.whole].any(axis=1)

    @classmethod
    def of(cls, space: Space, constraints: Sequence[Constraint]) -> "Projection | None":
        held = [limit for limit in constraints if limit.kept or limit.matrix is not None]
        return cls(space, held) if held else None

    @cached_property
    def anchor(self) -> Floats:
        """A point that meets the constraints. Without one, no search can begin."""
        space, rng = self._space, np.random.default_rng(0)
        drawn = np.vstack([np.full(space.free_dim, 0.5), rng.random((_STARTS * bool(self._curved), space.free_dim))])
        for start in (*(() if space.x0 is None else space.x0), *space.to_box(drawn)):
            if (found := self._moved(start, self._box(space, start, *space.limits))) is not None:
                return found
        if self._curved:
            raise InputError("no point was found that meets the keep_feasible constraints; give one as x0")
        kind = " of whole numbers" * bool(space.whole.any())
        raise InputError(f"no point{kind} within the bounds meets the linear constraints")

    def holds(self, point: Floats) -> bool:
        return bool((self._A @ point + self._b >= 0).all() and (self._curved_values(point)[0] >= 0).all())

    def in_cube(self, space: Space, x: Floats) -> Floats:
        """Points of the unit cube, which stands for this space's present box."""
        x = np.fmin(np.fmax(x, 0), 1)
        points = space.to_box(x)
        rows = np.flatnonzero(~self._well_inside(points, self._margins(space.lower, space.upper)))
        if len(rows):
            x[rows] = space.to_unit([self._move(space, points[row], space.lower, space.upper) for row in rows])
        return x

    def within_limits(self, space: Space, points: Floats) -> Floats:
        """Points that may move anywhere within the bounds. Those that meet the constraints stay as they are."""
        moved = [point if self.holds(point) else self._move(space, point, *space.limits) for point in points]
        return np.array(moved, float).reshape(-1, space.dim)

    def _margins(self, *corners: Floats) -> Floats:
        """What rounding may take from each linear value, here or on the way to the cube and back."""
        margins = _ROUNDING * (abs(self._A) @ np.max(np.abs(corners), axis=0) + abs(self._b)) * self._inexact
        return np.asarray(np.where(self._equal, np.minimum(margins, EQUALITY_TOLERANCE / 4), margins))

    def _well_inside(self, points: Floats, margins: Floats) -> Flags:
        """An equality is met to rounding, although its values would allow more."""
        least = np.where(self._equal & self._inexact, EQUALITY_TOLERANCE - 2 * margins, margins / 2)
        inside: Flags = (points @ self._A.T + self._b >= least).all(axis=1)
        for row in np.flatnonzero(inside) if self._curved else ():
            inside[row] = (self._curved_values(points[row])[0] >= 0).all()
        return inside

    def _curved_values(self, point: Floats) -> tuple[Floats, Flags]:
        """And which of them belong to equalities."""
        values = [limit.at(point) for limit in self._curved]
        equal = [limit.equalities(len(own)) for limit, own in zip(self._curved, values, strict=True)]
        return np.concatenate([np.empty(0), *values]), np.concatenate([np.empty(0, bool), *equal])

    @staticmethod
    def _box(space: Space, point: Floats, lower: Floats, upper: Floats) -> _Box:
        start, stop = space.warped(np.array([space.lower, space.upper]))
        return _Box(lower, upper, (stop / 2 - start / 2) * np.where(space.log, point, 1) * ~space.unordered)

    def _move(self, space: Space, point: Floats, lower: Floats, upper: Floats) -> Floats:
        if not space.integer.all():
            return self._moved_or_retreated(space, point, lower, upper)
        key = np.concatenate([point, lower, upper, space.lower, space.upper]).tobytes()
        if len(self._moves) * len(key) > _REMEMBERED_BYTES:
            self._moves.clear()
        if key not in self._moves:
            self._moves[key] = self._moved_or_retreated(space, point, lower, upper)
        return self._moves[key]

    def _moved_or_retreated(self, space: Space, point: Floats, lower: Floats, upper: Floats) -> Floats:
        anchor = self.anchor
        if (found := self._moved(point, self._box(space, point, lower, upper))) is not None:
            return found
        inside, outside, found = 0.0, 1.0, anchor
        for _ in range(_BISECTIONS):
            share = (inside + outside) / 2
            between = self._rounded(anchor + share * (point - anchor))
            if (outside - inside) * abs(point - anchor).max() < 0.5 and self._space.integer.all():
                break
            inside, outside, found = (share, outside, between) if self.holds(between) else (inside, share, found)
        return found

    def _rounded(self, point: Floats) -> Floats:
        return np.where(self._space.whole, np.floor(point + 0.5), point)

    def _moved(self, point: Floats, box: _Box) -> Floats | None:
        whole = self._space.whole
        relaxed = self._newton(point, box)
        x = self._rounded(relaxed)
        if whole.any():
            reals = box._replace(scale=box.scale * ~whole)
            x = self._newton(self._unit_steps(x, relaxed, box), reals)
            if (self._A @ x + self._b < 0).any():
                x = self._newton(self._nearest_whole(point, box), reals)
        return x if self.holds(x) else None

    def _newton(self, point: Floats, box: _Box) -> Floats:
        """Shortest steps onto the linearised constraints, which may fail. Only linear ones take integers as real."""
        x, room = point, 1.0
        for _ in range(_NEWTON_STEPS if box.scale.any() else 0):
            corners = (x, np.maximum(box.lower, x - 2 * box.scale), np.minimum(box.upper, x + 2 * box.scale))
            margins, (curved, equal) = room * self._margins(*corners), self._curved_values(x)
            values, slopes = self._A @ x + self._b, self._A
            aims = np.where(self._equal, EQUALITY_TOLERANCE - margins, margins)
            slack = np.where(self._inexact, np.where(self._equal, margins, margins / 2), EQUALITY_TOLERANCE)
            if (values >= aims - slack).all() and (curved >= equal * EQUALITY_TOLERANCE / 2).all():
                break
            if self._curved:
                own = self._slopes(x, curved, box)
                beyond = _OVERSHOOT * np.maximum(-curved, 0) + room * _ROUNDING * abs(own) @ np.max(
                    np.abs(corners), axis=0
                )
                aims = np.append(aims, np.where(equal, EQUALITY_TOLERANCE * (1 - _OVERSHOOT), beyond))
                values, slopes = np.append(values, curved), np.vstack([slopes, own])
            aims[: len(self._b)] -= (self._equal & ~self._inexact) * EQUALITY_TOLERANCE / 4
            step = _shortest_step(slopes, aims - values, x, box)
            if step is None and not room:
                break
            if step is None:  # The constraints may leave no room for a margin.
                room = 0.0
            else:
                x = (x + (self._whole_step(step) if self._curved else step)).clip(box.lower, box.upper)
        return x

    def _whole_step(self, step: Floats) -> Floats:
        """The integers that move most are rounded onwards, so that a short step is not lost."""
        sizes = abs(step) * self._space.whole
        onwards = np.copysign(np.ceil(sizes - 1e-9), step)
        return np.where(self._space.whole, np.where(sizes > sizes.max() / 2, onwards, step.round()), step)

    def _slopes(self, x: Floats, values: Floats, box: _Box) -> Floats:
        slopes = np.zeros((len(values), len(x)))
        for i in np.flatnonzero(box.scale):
            near, step = x.copy(), 1.0 if self._space.whole[i] else _DIFFERENCE * box.scale[i]
            near[i] += step if x[i] + step <= box.upper[i] else -step
            if (others := self._curved_values(near)[0]).shape == values.shape and near[i] != x[i]:
                with np.errstate(invalid="ignore"):
                    slopes[:, i] = np.nan_to_num((others - values) / (near[i] - x[i]), posinf=0, neginf=0)
        return slopes

    def _unit_steps(self, x: Floats, goal: Floats, box: _Box) -> Floats:
        """Move integers by 1 while that lowers the shortfall of the rows that hold only them; towards `goal` first."""
        A, b, x = self._A[~self._inexact], self._b[~self._inexact], x.copy()
        axes = np.tile(np.flatnonzero(self._space.whole & (box.scale > 0)), 2)
        signs = np.repeat([1.0, -1.0], len(axes) // 2)
        for _ in range(len(axes) if len(A) else 0):
            values, ends = A @ x + b, x[axes] + signs
            shortfalls = np.maximum(-values[:, None] - A[:, axes] * signs, 0).sum(axis=0)
            shortfalls[(ends < box.lower[axes]) | (ends > box.upper[axes])] = np.inf
            if not shortfalls.min() < np.maximum(-values, 0).sum():
                break
            move = np.where(shortfalls <= shortfalls.min() * (1 + 1e-9), abs(ends - goal[axes]), np.inf).argmin()
            x[axes[move]] = ends[move]
        return x

    def _nearest_whole(self, point: Floats, box: _Box) -> Floats:
        """The point that meets the linear constraints at the least sum of distances, or this one if there is none."""
        from scipy import sparse
        from scipy.optimize import Bounds, LinearConstraint, milp

        dim, movable = len(point), box.scale > 0
        eye, none = sparse.eye_array(dim), np.zeros(dim)
        blocks: Any = [[sparse.csr_array(self._A), None], [eye, eye], [-eye, eye]]
        rows: Any = sparse.block_array(blocks)
        found = milp(
            np.append(none, box.scale[movable].min(initial=1) / np.where(movable, box.scale, np.inf)),
            integrality=np.append(self._space.whole, none),
            bounds=Bounds(
                np.append(np.where(movable, box.lower, point), none),
                np.append(np.where(movable, box.upper, point), none + np.inf),
            ),
            constraints=LinearConstraint(
                rows, np.concatenate([self._equal * EQUALITY_TOLERANCE - self._b, point, -point])
            ),
            options={"node_limit": _MILP_NODES, "mip_rel_gap": 0.5},
        )
        return point if found.x is None else self._rounded(found.x[:dim]).clip(box.lower, box.upper)


def _shortest_step(slopes: Floats, gaps: Floats, x: Floats, box: _Box) -> Floats | None:
    """The shortest step with `slopes @ step >= gaps` that stays in the box; None if there is none.

    This is least-distance programming by non-negative least squares (Lawson and Hanson 1974, chapter 23), on the
    rows that turn out to matter.
    """
    from scipy.optimize import nnls

    movable = box.scale > 0
    scale, G = box.scale[movable], slopes[:, movable] * box.scale[movable]
    lengths = np.linalg.norm(G, axis=1)
    if np.isnan(gaps).any() or (gaps == np.inf).any():
        return None
    G, h = G[lengths > 0] / lengths[lengths > 0, None], gaps[lengths > 0] / lengths[lengths > 0]
    if not (unit := h.max(initial=0)) > 0:
        return None
    dim = len(scale)
    with np.errstate(over="ignore"):
        h = np.concatenate([h, (box.lower - x)[movable] / scale, (x - box.upper)[movable] / scale]) / unit
    used = h > -1 / dim
    while True:
        bounds = np.flatnonzero(used[len(G) :])
        E = np.zeros((dim + 1, used.sum()))
        E[:dim, : E.shape[1] - len(bounds)], E[dim] = G[used[: len(G)]].T, h[used]
        E[bounds % dim, np.arange(E.shape[1] - len(bounds), E.shape[1])] = np.where(bounds < dim, 1, -1)
        target = np.append(np.zeros(dim), 1)
        residual = E @ nnls(E, target, maxiter=30 * sum(E.shape))[0] - target
        if residual[dim] > -1e-13:
            return None
        z = -residual[:dim] / residual[dim]
        broken = ~used & (np.concatenate([G @ z, z, -z]) < h)
        if not broken.any():
            step = np.zeros(len(x))
            step[movable] = z * unit * scale
            return step
        used |= broken
