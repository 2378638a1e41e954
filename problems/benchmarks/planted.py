"""Pair potentials and least-squares fits that are built around a chosen solution, where their error is 0."""

import math

import numpy as np

from ...jit.kernels import bare_kernel, inlined
from ...jit.views import span
from ..arrays import Floats
from .elementary import exp, sin_turns

SPRING, MORSE, SOFT_CORE = range(3)
SIGMOID, BUMP, WAVE, DECAY = range(4)
_CORE = 0.3


def plant_pairs(law: int, solution: Floats, rng: np.random.Generator) -> Floats:
    """Law, axes and stiffness; the solution; then (first, second, rest length, strength) of each pair.

    The variables are particles on a line, in a plane or in space. Close pairs matter most.
    """
    size = len(solution)
    axes = 1 if size < 6 else 2 if size < 9 else int(rng.integers(2, 4))
    particles = solution[: size // axes * axes].reshape(-1, axes)
    first, second = np.nonzero(np.tri(len(particles), k=-1))
    lengths = np.linalg.norm(particles[first] - particles[second], axis=1)
    kept = np.argsort(lengths)[: 4 * size]
    pairs = np.column_stack([first * axes, second * axes, lengths, 1 / (1 + (lengths / rng.uniform(2, 8)) ** 2)])
    return np.concatenate([[law, axes, rng.uniform(0.3, 1.2)], solution, pairs[kept].ravel()])


@bare_kernel
def pairs_error(z: Floats, data: Floats) -> float:
    law, axes, stiffness, size = data[0], int(data[1]), data[2], len(z)
    solution, pairs = span(data, 3, size), span(data, 3 + size, len(data) - 3 - size)
    total = 0.0
    for i in range(size // axes * axes if len(pairs) else 0, size):  # variables that no pair holds
        total += z[i] * z[i]
    for at in range(0, len(pairs), 4):
        first, second, rest = int(pairs[at]), int(pairs[at + 1]), pairs[at + 2]
        square = 0.0
        for axis in range(axes):
            gap = (solution[first + axis] - solution[second + axis]) + (z[first + axis] - z[second + axis])
            square += gap * gap
        strain = math.sqrt(square) - rest
        if law == MORSE:
            strain = 1 - exp(-stiffness * strain)
        elif law == SOFT_CORE:
            ratio = (rest * rest + _CORE) / (square + _CORE)
            strain = 1 - ratio * ratio
        total += pairs[at + 3] * strain * strain
    return total


def plant_fit(curve: int, solution: Floats, rng: np.random.Generator) -> Floats:
    """Curve; the solution; then the times and the observations.

    The model is a sum of curves. Each takes three variables: its height, its rate and its position.
    """
    times = np.sort(rng.uniform(-1, 1, 16 + 4 * min(len(solution) // 2, 28)))
    height, rate, position = np.append(solution, np.ones(-len(solution) % 3)).reshape(-1, 3).T
    phase = rate * times[:, None] + 0.4 * position
    curves = {
        SIGMOID: lambda: np.tanh(phase),
        BUMP: lambda: np.exp(-(phase**2)),
        WAVE: lambda: np.sin(3 * phase),
        DECAY: lambda: np.exp(-0.5 * phase),
    }
    return np.concatenate([[curve], solution, times, (curves[curve]() * height).sum(axis=1)])


@inlined
def _parameter(z: Floats, solution: Floats, index: int) -> float:
    return float(solution[index] + z[index]) if index < len(z) else 1.0


@bare_kernel
def fit_error(z: Floats, data: Floats, residuals: Floats) -> float:
    curve, size = data[0], len(z)
    count = (len(data) - 1 - size) // 2
    solution, times, observed = span(data, 1, size), span(data, 1 + size, count), span(data, 1 + size + count, count)
    for k in range(count):
        residuals[k] = observed[k]
    for i in range(0, size, 3):
        height, rate = _parameter(z, solution, i), _parameter(z, solution, i + 1)
        position = 0.4 * _parameter(z, solution, i + 2)
        if curve == WAVE:
            for k in range(count):
                residuals[k] -= height * sin_turns(3 / math.tau * (rate * times[k] + position))
            continue
        for k in range(count):
            phase = rate * times[k] + position
            value = exp(phase * (-phase if curve == BUMP else -0.5 if curve == DECAY else 2.0))
            residuals[k] -= height * (1 - 2 / (value + 1) if curve == SIGMOID else value)
    total = 0.0
    for k in range(count):
        total += residuals[k] * residuals[k]
    return total
