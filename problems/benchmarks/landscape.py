"""The one kernel that evaluates every generated problem, and the description that it reads.

A landscape combines terms. A term looks at x through a frame (a shift and a linear map), warps and scales a slice of
the result, and applies a shape. The combined error then passes walls and monotone distortions, which all keep 0 at
the optimum and stay non-negative elsewhere: that is why the optimum is known.
"""

import math
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from ...jit.kernels import bare_kernel, fast_kernel
from ...jit.views import span
from ..arrays import Floats, Ints
from .elementary import exp, log
from .planted import fit_error, pairs_error
from .shapes import Shape, chained_error, kinked_error, oscillate, rippled_error, scattered_error, smooth_error

# Closer than this counts as on the optimum, so that even a cusp can be solved with the precision of the unit cube.
_SNAP = 1e-13
_LOG_FLOOR = 1e-8
_POWER_KNEE = 1e-4
_SCRATCH = 128  # holds the peaks of a Gallagher function, or the residuals of a fit
_HEADER = 3
_PER_TERM = 8
_SAME_FRAME, _DIAGONAL, _MATRIX = range(3)


class Combination(IntEnum):
    SUM = 0
    LOG_MEAN = 1  # a weighted sum of log-errors, as in MA-BBOB
    LOWEST = 2


@dataclass(frozen=True)
class Frame:
    """z = matrix @ (x - shift). A one-dimensional matrix is a diagonal."""

    shift: Floats
    matrix: Floats

    def apply(self, points: Floats) -> Floats:
        moved = points - self.shift
        return moved * self.matrix if self.matrix.ndim == 1 else moved @ self.matrix.T


@dataclass(frozen=True)
class Term:
    """weight * shape(scales * warp(z[start : start + len(scales)])) + floor."""

    shape: Shape
    frame: Frame
    start: int
    scales: Floats
    data: Floats
    weight: float = 1.0
    floor: float = 0.0
    oscillating: bool = False
    asymmetry: float = 0.0
    bend: float = 0.0


@dataclass(frozen=True)
class Wall:
    """With d = x - optimum, the side where normal @ d + curvature * |d|^2 exceeds the margin costs extra.

    That side pays `step` (NaN for a failing region) and `slope` per unit. The other pays `pull` per unit of distance
    from the wall, which makes it an active constraint; a wall that pulls must have no margin.
    """

    normal: Floats
    curvature: float = 0.0
    margin: float = 0.0
    step: float = 0.0
    slope: float = 0.0
    pull: float = 0.0


@dataclass
class Landscape:
    """The first term's shift is the optimum, and `offset` is its cost."""

    terms: list[Term]
    combination: Combination = Combination.SUM
    walls: list[Wall] = field(default_factory=list)
    power: float = 1.0
    terrace: float = 0.0  # the height of a plateau's step, in natural logarithms of the error
    noise: float = 0.0  # the standard deviation of the error's logarithm
    scale: float = 1.0
    offset: float = 0.0

    def pack(self) -> tuple[Floats, Ints]:
        reals = [np.array([self.power, self.terrace, self.noise, self.scale, self.offset]), self.terms[0].frame.shift]
        for wall in self.walls:
            reals += [np.array([wall.curvature, wall.margin, wall.step, wall.slope, wall.pull]), wall.normal]
        ints = [len(self.terms), self.combination, len(self.walls)]
        frame = None
        for term in self.terms:
            frame_at, kind = sum(map(len, reals)), _SAME_FRAME
            if term.frame is not frame:
                frame = term.frame
                dim = len(frame.shift)
                kind = _DIAGONAL if frame.matrix.ndim == 1 else _MATRIX
                reals += [frame.shift, frame.matrix.ravel(), np.zeros(-dim % 4 * dim if kind == _MATRIX else 0)]
            term_at = sum(map(len, reals))
            reals += [np.array([term.weight, term.floor, term.asymmetry, term.bend]), term.scales, term.data]
            ints += [
                kind,
                frame_at,
                term.shape,
                term.start,
                len(term.scales),
                term.oscillating,
                term_at,
                len(term.data),
            ]
        return np.concatenate(reals), np.array(ints, dtype=np.int64)


@bare_kernel
def _subtract(x: Floats, shift: Floats, out: Floats) -> None:
    for i in range(len(x)):
        gap = x[i] - shift[i]
        out[i] = 0.0 if abs(gap) < _SNAP else gap


@bare_kernel
def _multiply(x: Floats, factors: Floats, out: Floats) -> None:
    for i in range(len(x)):
        out[i] = x[i] * factors[i]


@bare_kernel
def _rotate(matrix: Floats, moved: Floats, z: Floats) -> None:
    """Four rows at a time, which share their loads. The matrix is padded to suit.

    One point at a time, unlike BLAS, so that a cost never depends on the batch that it came in.
    """
    dim = len(moved)
    for i in range(0, dim, 4):
        a, b = span(matrix, i * dim, dim), span(matrix, (i + 1) * dim, dim)
        c, d = span(matrix, (i + 2) * dim, dim), span(matrix, (i + 3) * dim, dim)
        za = zb = zc = zd = 0.0
        for j in range(dim):
            here = moved[j]
            za += a[j] * here
            zb += b[j] * here
            zc += c[j] * here
            zd += d[j] * here
        z[i], z[i + 1], z[i + 2], z[i + 3] = za, zb, zc, zd


@bare_kernel
def _warp(z: Floats, y: Floats, oscillating: int, asymmetry: float, bend: float) -> None:
    """From z to y. Each warp keeps 0 where it is."""
    size = len(y)
    y[0] = z[0]
    for i in range(size - 1):
        y[i + 1] = z[i + 1] + bend * z[i] * z[i]
    if oscillating:
        for i in range(size):
            y[i] = oscillate(y[i])
    if asymmetry:  # BBOB's T_asy, with its growth capped so that wide boxes stay finite
        growth = asymmetry / max(size - 1, 1)
        for i in range(size):
            root = math.sqrt(abs(y[i]))
            factor = exp(growth * np.int32(i) * (root if root < 4 else 4.0) * log(abs(y[i])))
            y[i] = y[i] * factor if y[i] > 0 else y[i]


@bare_kernel
def _shape_error(shape: int, z: Floats, following: Floats, data: Floats, work: Floats) -> float:
    if shape <= Shape.EXPONENTIALS:
        return smooth_error(shape, z, following, data)
    if shape <= Shape.ABSOLUTES:
        return kinked_error(shape, z, data)
    if shape <= Shape.LUNACEK:
        return rippled_error(shape, z, data)
    if shape <= Shape.SCHAFFER_F7:
        return chained_error(shape, z, following)
    if shape <= Shape.PEAKS:
        return scattered_error(shape, z, data, work)
    return pairs_error(z, data) if shape == Shape.PAIRS else fit_error(z, data, work)


@bare_kernel
def _wall_error(moved: Floats, wall: Floats) -> float:
    curvature, margin, step, slope, pull = wall[0], wall[1], wall[2], wall[3], wall[4]
    beyond = -margin
    for i in range(len(moved)):
        beyond += moved[i] * (wall[5 + i] + curvature * moved[i])
    return float(step + slope * beyond if beyond > 0 else -pull * beyond)


@bare_kernel
def _hashed_normal(x: Floats) -> float:
    """Nearly standard normal, and unrelated between any two points: SplitMix64's mixer over the bits of x."""
    state = np.uint64(0x9E3779B97F4A7C15)
    for i in range(len(x)):
        state ^= np.float64(x[i]).view(np.uint64)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    total = 0.0
    for bits in range(0, 64, 16):
        total += float((state >> np.uint64(bits)) & np.uint64(0xFFFF))
    return (total / 0xFFFF - 2) * math.sqrt(3)


@bare_kernel
def _cost(x: Floats, reals: Floats, ints: Ints, scratch: Floats) -> float:
    dim, combination = len(x), ints[1]
    moved, z = span(scratch, 0, dim), span(scratch, dim, dim + 4)
    work = span(scratch, 3 * dim + 8, _SCRATCH)
    error = math.inf if combination == Combination.LOWEST else 0.0
    for index in range(ints[0]):
        term = span(ints, _HEADER + _PER_TERM * index, _PER_TERM)
        frame_kind, frame_at, shape, start, size = term[0], term[1], term[2], term[3], term[4]
        oscillating, at, data_size = term[5], term[6], term[7]
        weight, floor, asymmetry, bend = reals[at], reals[at + 1], reals[at + 2], reals[at + 3]
        scales, data = span(reals, at + 4, size), span(reals, at + 4 + size, data_size)
        if frame_kind != _SAME_FRAME:
            _subtract(x, span(reals, frame_at, dim), moved)
            matrix = span(reals, frame_at + dim, dim * dim if frame_kind == _MATRIX else dim)
            if frame_kind == _MATRIX:
                _rotate(matrix, moved, z)
            else:
                _multiply(moved, matrix, z)
        source, y, following = span(z, start, size), span(scratch, 2 * dim + 4, size), span(scratch, 2 * dim + 5, size)
        if oscillating or asymmetry or bend:
            _warp(source, y, oscillating, asymmetry, bend)
            source = y
        _multiply(source, scales, y)
        following[size - 1] = y[0]
        part = _shape_error(shape, y, following, data, work)
        if combination == Combination.SUM:
            error += weight * part
        elif combination == Combination.LOG_MEAN:
            error += weight * math.log1p(part / _LOG_FLOOR)
        else:
            error = min(error, weight * part + floor)
    if combination == Combination.LOG_MEAN:
        error = _LOG_FLOOR * math.expm1(error)

    power, terrace, noise, scale, offset = reals[0], reals[1], reals[2], reals[3], reals[4]
    if power != 1:  # linear below the knee, where a root's infinite slope would put small errors out of reach
        error = math.pow(_POWER_KNEE, power) * math.expm1(power * math.log1p(error / _POWER_KNEE))
    if ints[2]:
        _subtract(x, span(reals, 5, dim), moved)
        for index in range(ints[2]):
            error += _wall_error(moved, span(reals, (5 + dim) * (index + 1), 5 + dim))
    if terrace and error > 0:
        error = math.exp(terrace * np.ceil(math.log(error) / terrace))
    if noise:
        error *= math.exp(noise * _hashed_normal(x))
    return float(offset + scale * error)


@fast_kernel
def evaluate_landscape(x: Floats, reals: Floats, ints: Ints, out: Floats) -> None:
    scratch = np.empty(3 * x.shape[1] + 8 + _SCRATCH)
    for row in range(x.shape[0]):
        out[row] = _cost(span(x[row], 0, x.shape[1]), reals, ints, scratch)
