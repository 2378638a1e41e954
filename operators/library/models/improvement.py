"""The expected improvement under a Gaussian process, times the chance of being feasible, and its maximisation.

It is kept as a logarithm, which still has a slope where the improvement underflows (Ament et al. 2023).
"""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel
from ....jit.structs import Vector
from ....problems.arrays import Floats
from ..algebra import add_scaled, apply, combine_rows, solve_factor
from ..common import copy_values, dot
from .gaussian_process import GaussianProcess, covariance_slope, predict

_FAR = 6.0  # deviations, beyond which the series of Mills' ratio is used
_WARINESS = 3.0  # The power of the chance of success.
_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


class Improvement(GaussianProcess):
    incumbent: float  # The warped cost to improve on; infinite while nothing is feasible.
    optimism: float  # A factor on the cost's deviation.
    reach: float  # The trust region's squared radius, in the metric.
    succeeded: int  # How many of the points did. The next `failed` ones failed.
    failed: int
    # Of the latest point.
    point: Vector
    squares: Vector
    v: Vector
    predicted: Vector
    pull: Vector  # The score's slope against v, and then against the squared distances.


@bare_kernel
def _log_normal_tail(u: float) -> tuple[float, float]:
    """log Phi(u), and phi(u) / Phi(u)."""
    log_density = -0.5 * u * u - _LOG_ROOT_TAU
    if u < -_FAR:
        ratio = -u / (1 - 1 / u**2 + 3 / u**4 - 15 / u**6)
        return log_density - math.log(ratio), ratio
    chance = 0.5 * math.erfc(-u / math.sqrt(2))
    return math.log(chance), math.exp(log_density) / chance


@bare_kernel
def _log_success(model: Improvement, slopes: Floats) -> float:
    """The chance that an evaluation succeeds, by Shepard's interpolation (1968), which needs no length scale.

    Adds its slopes against the squared distances to `slopes`, unless that is empty.
    """
    good, every, unit = 1e-300, 1e-300, model.reach if model.reach < np.inf else 1.0
    for i in range(model.succeeded + model.failed):
        weight = (model.squares[i] / unit + 1e-20) ** -3
        good, every = good + weight * (i < model.succeeded), every + weight
    for i in range(model.succeeded + model.failed if len(slopes) else 0):
        slope = -3 / unit * (model.squares[i] / unit + 1e-20) ** -4
        slopes[i] += _WARINESS * slope * ((i < model.succeeded) / good - 1 / every)
    return _WARINESS * math.log(good / every)


@bare_kernel
def score(model: Improvement, x: Floats, gradient: Floats) -> float:
    """Writes the `gradient` too, unless that is empty."""
    n, z, pull, means = model.n, model.point, model.pull, model.predicted
    variance = predict(model, x, z, model.squares, model.v, means)
    total, by_log_deviation = 0.0, 0.0
    for i in range(n):
        pull[i] = 0.0
    for output in range(model.incumbent == np.inf, len(means)):
        deviation = model.amplitudes[output] * math.sqrt(variance) * (1.0 if output else model.optimism)
        u = min(max((means[output] if output else model.incumbent - means[0]) / deviation, -1e30), 1e30)
        log_chance, slope = _log_normal_tail(u)
        total += log_chance
        if not output:  # The improvement is deviation * Phi(u) * (u + phi(u) / Phi(u)).
            gain = u + slope if u >= -_FAR else -1 / u + 2 / u**3
            total, slope, by_log_deviation = total + math.log(deviation * gain), 1 / gain, 1.0
        by_log_deviation -= slope * u
        add_scaled(pull, (slope if output else -slope) / deviation, model.whitened[output, :n])
    outside = 0.0
    for k in range(len(z)):
        outside += 0.0 if model.choices[k] else z[k] ** 2 / model.reach
    if len(gradient):
        add_scaled(pull, -by_log_deviation / variance, model.v[:n])
        solve_factor(model.U, pull[:n])
        for i in range(n):
            pull[i] *= covariance_slope(model.squares[i])
    if model.failed:
        total += _log_success(model, pull[: n if len(gradient) else 0])
    if len(gradient):
        for k in range(len(z)):
            along, row = -4 * outside * z[k] / model.reach, model.z[k]
            for i in range(n):
                along += 2 * pull[i] * (z[k] - row[i])
            z[k] = 0.0 if model.choices[k] else along
        combine_rows(z, model.A, gradient)
    return total - outside**2  # A soft wall, which keeps the score smooth.


@fast_kernel
def ascend(model: Improvement, x: Floats, H: Floats, evaluations: int) -> None:
    """Move `x` uphill in the unit cube by projected BFGS. `H` is the first inverse Hessian, and is overwritten."""
    dim = len(x)
    gradient, new_gradient, free = np.empty(dim), np.empty(dim), np.empty(dim)
    step, trial, Hy = np.empty(dim), np.empty(dim), np.empty(dim)
    value, length, first = score(model, x, gradient), 1.0, True
    for _ in range(evaluations):
        for k in range(dim):
            free[k] = 0.0 if (x[k] <= 0 and gradient[k] < 0) or (x[k] >= 1 and gradient[k] > 0) else gradient[k]
        apply(H, free, step)
        rise = dot(step, free)
        if not rise * length > 1e-4:
            return
        for k in range(dim):
            moved = step[k] * length * (min(1.0, 0.3 / math.sqrt(rise)) if first else 1.0) if free[k] else 0.0
            trial[k] = min(max(x[k] + moved, 0.0), 1.0)
            step[k] = trial[k] - x[k]
        reached = score(model, trial, new_gradient)
        if not reached > value:
            length *= 0.25
            continue
        for k in range(dim):
            gradient[k], free[k] = new_gradient[k], (gradient[k] - new_gradient[k]) * (step[k] != 0)
        copy_values(trial, x)
        sy, value, length, first = dot(step, free), reached, min(3 * length, 1.0), False
        if sy > 0:
            apply(H, free, Hy)
            weight = (1 + dot(free, Hy) / sy) / sy
            for k in range(dim):
                add_scaled(H[k], weight * step[k] - Hy[k] / sy, step)
                add_scaled(H[k], -step[k] / sy, Hy)
