"""The formulas behind generated problems. Each takes any number of variables, is 0 at z = 0 and is never negative.

Sources: Hansen et al. 2009 (BBOB) and the CEC 2014 to 2022 suites. Formulas whose optimum lies elsewhere are moved
to 0 and multiplied out, so that small errors do not drown in rounding. Scaling of variables is left to the caller.
"""

import math
from enum import IntEnum, auto

import numpy as np

from ...jit.kernels import bare_kernel, inlined
from ...jit.views import span
from ..arrays import Floats
from .elementary import exp, log, positive_part, ripple, sin_turns

TURN = 1 / math.tau
SCHWEFEL_OPTIMUM = 420.968746359982
_SCHWEFEL_DEPTH = 418.98288727242  # rounded down, so that the error at the optimum is clipped to exactly 0
_DOUBLINGS = 2.0 ** np.arange(1, 33)
_HALVINGS = 1 / _DOUBLINGS


class Shape(IntEnum):
    """In groups, one for each function that evaluates them."""

    # smooth_error
    SQUARES = auto()
    PARTIAL_SUMS = auto()
    DIFFERENT_POWERS = auto()
    ROSENBROCK = auto()
    ZAKHAROV = auto()
    ATTRACTIVE_SECTOR = auto()
    EXPONENTIALS = auto()
    # kinked_error
    SHARP_RIDGE = auto()
    STEP_ELLIPSOID = auto()
    HAPPY_CAT = auto()
    HGBAT = auto()
    LARGEST = auto()
    SLOPE = auto()
    ABSOLUTES = auto()
    # rippled_error
    GRIEWANK = auto()
    LEVY = auto()
    RASTRIGIN = auto()
    BUECHE_RASTRIGIN = auto()
    STEP_RASTRIGIN = auto()
    ACKLEY = auto()
    LUNACEK = auto()
    # chained_error
    GRIEWANK_ROSENBROCK = auto()
    SCHAFFER_F6 = auto()
    SCHAFFER_F7 = auto()
    # scattered_error
    WEIERSTRASS = auto()
    KATSUURA = auto()
    MODIFIED_SCHWEFEL = auto()
    BBOB_SCHWEFEL = auto()
    PEAKS = auto()
    # planted.py
    PAIRS = auto()
    FIT = auto()


@inlined
def oscillate(x: float) -> float:
    """BBOB's T_osz: a smooth, monotone wobble at every scale."""
    phase = log(abs(x)) * TURN
    first, second = (10.0, 7.9) if x > 0 else (5.5, 3.1)
    return x * exp(0.049 * (sin_turns(first * phase) + sin_turns(second * phase)))


@bare_kernel
def _squares(z: Floats) -> float:
    total = 0.0
    for i in range(len(z)):
        total += z[i] * z[i]
    return total


@bare_kernel
def _ripples(z: Floats) -> float:
    total = 0.0
    for i in range(len(z)):
        total += ripple(z[i])
    return total


@inlined
def _valley(this: float, following: float) -> float:
    across = this * (this + 2) - following
    return 100 * across * across + this * this


@inlined
def _schwefel_error(y: float) -> float:
    return positive_part(_SCHWEFEL_DEPTH - y * sin_turns(math.sqrt(abs(y)) * TURN))


@bare_kernel
def _peaks(z: Floats, data: Floats, depths: Floats) -> float:
    """Gallagher's. `data` holds -log(height / 10) of each peak, then their centres and widths along each variable."""
    count = len(data) // (2 * len(z) + 1)
    for k in range(count):
        depths[k] = data[k]
    for i in range(len(z)):
        centres, widths, here = span(data, (2 * i + 1) * count, count), span(data, (2 * i + 2) * count, count), z[i]
        for k in range(count):
            depths[k] += widths[k] * (here - centres[k]) * (here - centres[k])
    least = depths[0]
    for k in range(count):
        least = depths[k] if depths[k] < least else least
    error = oscillate(-10 * math.expm1(-least))
    return error * error


@bare_kernel
def smooth_error(shape: int, z: Floats, following: Floats, data: Floats) -> float:
    """Bowls and valleys. `following` is z rolled left by one."""
    size = len(z)
    total = other = 0.0
    if shape == Shape.PARTIAL_SUMS:
        for i in range(size):
            other += z[i]
            total += other * other
        return total
    if shape == Shape.DIFFERENT_POWERS:
        for i in range(size):
            total += z[i] * z[i] * exp(data[i] * log(abs(z[i])))
        return math.sqrt(total)
    if shape == Shape.ROSENBROCK:
        for i in range(max(size - 1, 1)):
            total += _valley(z[i], following[i])
        return total
    if shape == Shape.ZAKHAROV:
        for i in range(size):
            other += data[i] * z[i]
        return _squares(z) + other * other * (1 + other * other)
    if shape == Shape.ATTRACTIVE_SECTOR:
        for i in range(size):
            total += z[i] * z[i] * (1e4 if z[i] > 0 else 1.0)
        return math.pow(oscillate(total), 0.9)
    if shape == Shape.EXPONENTIALS:
        for i in range(size):
            total += positive_part(exp(z[i] if z[i] < 40 else 40.0) - 1 - z[i]) + positive_part(z[i] - 40)
        return total
    return _squares(z)


@bare_kernel
def kinked_error(shape: int, z: Floats, data: Floats) -> float:
    size = len(z)
    total = 0.0
    if shape == Shape.SHARP_RIDGE:
        return float(z[0] * z[0] + 100 * math.sqrt(_squares(span(z, 1, size - 1))))
    if shape == Shape.STEP_ELLIPSOID:
        for i in range(size):
            stepped = np.floor(0.5 + z[i]) if abs(z[i]) > 0.5 else np.floor(0.5 + 10 * z[i]) * 0.1
            total += data[i] * stepped * stepped
        return float(0.1 * max(1e-4 * abs(z[0]), total))
    if shape == Shape.HAPPY_CAT or shape == Shape.HGBAT:
        squares = _squares(z)
        for i in range(size):
            total += z[i]
        if shape == Shape.HAPPY_CAT:
            groove = math.sqrt(abs(squares - 2 * total))
        else:
            groove = abs((squares - total) * (squares - 3 * total + 2 * size))
        return math.sqrt(groove) + 0.5 * squares / size
    if shape == Shape.LARGEST:
        for i in range(size):
            total = max(total, abs(z[i]))
        return total
    for i in range(size):
        total += positive_part(z[i]) if shape == Shape.SLOPE else abs(z[i])
    return total


@bare_kernel
def rippled_error(shape: int, z: Floats, data: Floats) -> float:
    """A bowl under regular ripples. Overwrites z."""
    size = len(z)
    if shape == Shape.GRIEWANK:
        product = 1.0
        for i in range(size):
            product *= 1 - ripple(z[i] * data[i])
        return _squares(z) / 4000 + positive_part(1 - product)
    if shape == Shape.LEVY:
        last = 0.25 * z[size - 1]
        total = 0.5 * ripple(0.25 * z[0]) + last * last * (1 + 0.5 * ripple(2 * last))
        for i in range(size - 1):
            total += z[i] * z[i] / 16 * (1 + 5 * ripple(0.25 * z[i] + 1 / math.pi))
        return float(total)
    if shape == Shape.BUECHE_RASTRIGIN:
        for i in range(0, size, 2):
            z[i] = 10 * z[i] if z[i] > 0 else z[i]
    if shape == Shape.STEP_RASTRIGIN:
        for i in range(size):
            z[i] = 0.5 * np.floor(2 * z[i] + 0.5) if abs(z[i]) > 0.5 else z[i]
    bowl, ripples = _squares(z), _ripples(z)
    if shape == Shape.ACKLEY:
        return -20 * math.expm1(-0.2 * math.sqrt(bowl / size)) - math.e * math.expm1(-ripples / size)
    if shape == Shape.LUNACEK:
        steepness, distance, decoy = data[0], data[1], 0.0
        for i in range(size):
            decoy += (z[i] + distance) * (z[i] + distance)
        bowl = min(bowl, size + steepness * decoy)
    return bowl + 10 * ripples


@bare_kernel
def chained_error(shape: int, z: Floats, following: Floats) -> float:
    """Rugged functions of neighbouring variables."""
    size = len(z)
    total = 0.0
    if shape == Shape.GRIEWANK_ROSENBROCK:
        for i in range(size):
            valley = _valley(z[i], following[i])
            total += valley * valley / 4000 + ripple(valley * TURN)
        return total
    if shape == Shape.SCHAFFER_F6:
        for i in range(size):
            square = z[i] * z[i] + following[i] * following[i]
            fading = 0.001 * square * (2 + 0.001 * square)
            total += 0.5 * (fading + ripple(math.sqrt(square) / math.pi)) / (1 + fading)
        return total
    pairs = max(size - 1, 1)
    for i in range(pairs):
        square = z[i] * z[i] + following[i] * following[i]
        total += math.sqrt(math.sqrt(square)) * (1 + 0.5 * ripple(50 / math.pi * exp(0.1 * log(square))))
    return (total / pairs) * (total / pairs)


@bare_kernel
def scattered_error(shape: int, z: Floats, data: Floats, work: Floats) -> float:
    """Many basins with little overall trend."""
    size = len(z)
    total = 0.0
    if shape == Shape.WEIERSTRASS:  # twelve octaves, as in BBOB, each from the last by the triple-angle formula
        for i in range(size):
            sine, weight = sin_turns(0.5 * z[i]), 2.0
            for _ in range(12):
                total += weight * sine * sine
                sine *= 3 - 4 * sine * sine
                weight *= 0.5
        return total
    if shape == Shape.KATSUURA:
        for i in range(size):
            teeth = 0.0
            for k in range(32):
                stretched = z[i] * _DOUBLINGS[k]
                teeth += abs(stretched - np.rint(stretched)) * _HALVINGS[k]
            total += log(1 + (i + 1) * teeth)
        return 10 / (size * size) * math.expm1(data[0] * total)
    if shape == Shape.MODIFIED_SCHWEFEL:
        for i in range(size):
            y = z[i] + SCHWEFEL_OPTIMUM
            outside = positive_part(abs(y) - 500)
            folded = math.copysign(500 * np.ceil(abs(y) / 500) - abs(y), y)
            total += _schwefel_error(folded if outside > 0 else y) + outside * outside * 1e-4 / size
        return total
    if shape == Shape.BBOB_SCHWEFEL:
        previous = 0.0
        for i in range(size):
            y = 100 * data[i] * (z[i] + 0.25 * previous) + SCHWEFEL_OPTIMUM
            outside, previous = positive_part(abs(y) - 500), z[i]
            total += 0.01 * (_schwefel_error(y) / size + outside * outside)
        return total
    return _peaks(z, data, work)
