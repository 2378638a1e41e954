"""Sine, exponential and logarithm as polynomials. Loops over these vectorise; loops that call libm do not."""

import math

import numpy as np

from ...jit.kernels import inlined

_SINE = np.array([(-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(9, -1, -1)])
_EXPONENTIAL = np.array([1 / math.factorial(k) for k in range(12, -1, -1)])
_LOGARITHM = np.array([2 / (2 * k + 1) for k in range(9, -1, -1)])
_LN_2 = math.log(2)
_BITS_OF_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inlined
def sin_turns(turns: float) -> float:
    """sin(2 pi turns)."""
    angle = turns - np.rint(turns)
    folded = math.copysign(0.5, angle) - angle
    angle = folded if abs(angle) > 0.25 else angle
    square, total = angle * angle, 0.0
    for k in range(10):
        total = total * square + _SINE[k]
    return float(total * angle)


@inlined
def ripple(turns: float) -> float:
    """1 - cos(2 pi turns), without cancellation near 0."""
    sine = sin_turns(0.5 * turns)
    return 2 * sine * sine


@inlined
def exp(x: float) -> float:
    """Saturates at exp(-700) and exp(700)."""
    x = x if x > -700.0 else -700.0
    x = x if x < 700.0 else 700.0
    twos = np.rint(x * (1 / _LN_2))
    rest, total = x - twos * _LN_2, 0.0
    for k in range(13):
        total = total * rest + _EXPONENTIAL[k]
    return float(total * np.int64((np.int32(twos) + 1023) << 52).view(np.float64))


@inlined
def log(x: float) -> float:
    """For x >= 0; about -709 at 0."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _BITS_OF_ROOT_HALF) >> 52
    mantissa = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    square, total = ratio * ratio, 0.0
    for k in range(10):
        total = total * square + _LOGARITHM[k]
    return float(total * ratio + np.int32(twos) * _LN_2)


@inlined
def positive_part(x: float) -> float:
    return x if x > 0.0 else 0.0
