"""Gaussian-process regression with a learned metric, noise level and warping of the costs.

Symbols and numbers are those of Rasmussen and Williams (2006). The kernel is the rational quadratic (4.19), with
alpha = 1, of the distance |A (x - x')|, to which a choice adds a constant where its options differ. The amplitude has
a closed form; the other hyperparameters climb the posterior by Rprop (Riedmiller and Braun 1993), as points arrive.
"""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel
from ....jit.structs import Indices, Matrix, Struct, Vector
from ....problems.arrays import Floats
from ..algebra import add_scaled, apply, cholesky, inverse_transposed, solve_factor, solve_transposed, unsigned_range
from ..common import copy_values, dot

_OPTIONS_APART = 1e12  # Along a choice's axis, so that its cap always applies.
_LEAST_NOISE, _MOST_NOISE = -28.0, 1.0  # Logarithms of the noise's variance over the amplitude's.
_MEAN_VARIANCE = 6.0  # Of the unknown mean, over the amplitude's.
_FIRST_LENGTH = 0.4  # of the box
# Normal priors, as (mean, deviation), set on generated problems: on the log noise of an objective that seems exact and
# of one that does not, on log delta, and on the log of the data's spread over a length scale.
_EXACT_NOISE, _ROUGH_NOISE, _DELTA, _SPREAD = (-17.0, 5.0), (-8.0, 3.0), (0.3, 1.6), (0.3, 0.7)
_CHOICE_SPREAD = (-0.35, 0.9)  # Options are thought more alike than the ends of a range.
_UNCORRELATED = 10.0  # The weight of the prior against correlations.
# Rprop. Its steps are logarithms of factors on A; the other kinds are scaled.
_SHORTEST_STEP, _LONGEST_STEP, _GROWTH, _SHRINKING = 0.02, 0.2, 1.2, 0.5
_ROTATION_STEP, _NOISE_STEP, _DELTA_STEP = 0.25, 6.0, 3.0


class GaussianProcess(Struct):
    choices: Indices
    noisy: bool
    # The hyperparameters. Costs are modelled as log(cost - lowest + delta), which is linear if delta is large.
    A: Matrix
    log_noise: float
    log_delta: float  # Relative to the geometric mean of the costs' heights above the lowest.
    rprop: Matrix  # The last step of each: those of A, then a row with the other two.
    # The data. `n` rows are in use, and more may follow.
    n: int
    centre: Vector
    z: Matrix  # A (x - centre), one column for each point.
    caps: Vector  # The most that each axis adds to a squared distance.
    U: Matrix  # The Cholesky factor of the covariance.
    whitened: Matrix  # inverse(U.T) @ y for each output: the warped cost, then the constraints.
    means: Vector
    amplitudes: Vector
    warped: Vector


@bare_kernel
def covariance(square: float) -> float:
    """Of two points at this squared distance."""
    return _MEAN_VARIANCE + 1 / (1 + 0.5 * square)


@bare_kernel
def covariance_slope(square: float) -> float:
    return -0.5 / (1 + 0.5 * square) ** 2


@fast_kernel
def reset_hyperparameters(gp: GaussianProcess) -> None:
    dim = len(gp.choices)
    gp.A, gp.rprop, gp.log_delta = np.zeros((dim, dim)), np.zeros((dim + 1, dim + 1)), 0.0
    gp.log_noise = _ROUGH_NOISE[0] if gp.noisy else _EXACT_NOISE[0]
    for k in range(dim):
        gp.A[k, k] = 1 / math.sqrt(dim) / (1.0 if gp.choices[k] else _FIRST_LENGTH)


@bare_kernel
def embed(gp: GaussianProcess, x: Floats, z: Floats) -> None:
    for k in range(len(x)):
        total = 0.0
        for j in range(len(x)):
            total += gp.A[k, j] * (x[j] - gp.centre[j])
        z[k] = _OPTIONS_APART * min(int(x[k] * gp.choices[k]), gp.choices[k] - 1) if gp.choices[k] else total


@bare_kernel
def squared_distances(gp: GaussianProcess, z: Floats, squares: Floats) -> None:
    """From the embedded point to the first `len(squares)` of the data."""
    for i in range(len(squares)):
        squares[i] = 0.0
    for k in range(len(z)):
        row, cap, here = gp.z[k], gp.caps[k], z[k]
        for i in range(len(squares)):
            square = (row[i] - here) ** 2
            squares[i] += square if square < cap else cap


@fast_kernel
def fit(gp: GaussianProcess, x: Floats, values: Floats, room: int, learn: bool) -> None:
    """Condition on the rows of `x` and their (cost, constraint values), with `room` for more points.

    With `learn`, the hyperparameters take one step afterwards, and the next `fit` must come before any prediction.
    """
    n, dim = x.shape
    size, z = n + room, np.empty(dim)
    gp.n, gp.z, gp.caps, gp.U = n, np.empty((dim, size)), np.empty(dim), np.empty((size, size))
    for k in range(dim):
        gp.caps[k] = gp.A[k, k] ** 2 if gp.choices[k] else np.inf
    squares, K = np.empty((n, n)), np.empty((n, n))
    for i in range(n):
        embed(gp, x[i], z)
        for k in range(dim):
            gp.z[k, i] = z[k]
        squares_i = squares[i, : i + 1]
        squared_distances(gp, z, squares_i)
        for j in range(i + 1):
            K[j, i] = covariance(squares_i[j])
    while not cholesky(K, math.exp(gp.log_noise), gp.U[:n]) and gp.log_noise < _MOST_NOISE:
        gp.log_noise += 2
    outputs = values.shape[1]
    gp.whitened, gp.means, gp.amplitudes = np.zeros((outputs, size)), np.zeros(outputs), np.empty(outputs)
    gp.warped, slopes = np.empty(n), np.empty(n)
    _warp(gp, values, slopes)
    for output in range(outputs):
        y = gp.whitened[output, :n]
        for i in range(n):
            y[i] = min(values[i, output], 1e100) if output else gp.warped[i]
            gp.means[output] += y[i] / n
        for i in range(n):
            y[i] -= gp.means[output]
        solve_transposed(gp.U, y)
        gp.amplitudes[output] = math.sqrt(dot(y, y) / n) or 1e-9 * abs(gp.means[output]) + 1e-100
    if learn:
        _learn(gp, x, squares, slopes)


@fast_kernel
def _warp(gp: GaussianProcess, values: Floats, slopes: Floats) -> None:
    """Write `gp.warped`, and its `slopes` against log delta."""
    n, lowest = len(values), np.inf
    for i in range(n):
        lowest = min(lowest, values[i, 0])
    typical, count = 0.0, 0
    for i in range(n):
        if values[i, 0] > lowest:
            typical, count = typical + math.log(min(values[i, 0] - lowest, 1e300)), count + 1
    delta = math.exp(gp.log_delta + typical / max(count, 1))
    for i in range(n):
        height = min((values[i, 0] - lowest) / delta, 1e100)
        gp.warped[i], slopes[i] = math.log1p(height), -height / (1 + height)


@bare_kernel
def _prior_slope(value: float, prior: tuple[float, float]) -> float:
    return (prior[0] - value) / prior[1] ** 2


@fast_kernel
def _learn(gp: GaussianProcess, x: Floats, squares: Floats, slopes: Floats) -> None:
    """The gradient of the log likelihood is the sum of W * dK / 2, with W = alpha alpha' - inverse(K) (5.9)."""
    n, dim = x.shape
    alpha, variance = gp.whitened[0, :n].copy(), gp.amplitudes[0] ** 2
    if not dot(alpha, alpha) > 0:
        return
    solve_factor(gp.U, alpha)
    rows, W = inverse_transposed(gp.U[:n]), np.zeros((n, n))
    for k in range(n):
        for i in range(k + 1):
            add_scaled(W[i], -rows[k, i], rows[k, : i + 1])
    gradient = np.zeros((dim + 1, dim + 1))
    for i in range(n):
        add_scaled(W[i], alpha[i] / variance, alpha[: i + 1])
        gradient[dim, 0] += 0.5 * W[i, i] * math.exp(gp.log_noise)
        # The warp's own slope belongs to the likelihood, or a flat warp would always look best.
        gradient[dim, 1] -= alpha[i] / variance * slopes[i] + 1 + slopes[i]
        W[i, i] = 0.0
        for j in range(i):
            W[i, j] = W[j, i] = W[i, j] * covariance_slope(squares[i, j])
    gradient[dim, 0] += _prior_slope(gp.log_noise, _ROUGH_NOISE if gp.noisy else _EXACT_NOISE)
    gradient[dim, 1] += 1 + _prior_slope(gp.log_delta, _DELTA)  # The lowest point's slope would grow without limit.
    _metric_gradient(gp, W, gradient)
    _add_metric_prior(gp, x, gradient)
    _climb(gp, gradient)


@fast_kernel
def _metric_gradient(gp: GaussianProcess, W: Floats, gradient: Floats) -> None:
    """Against G in A <- (I + G) A, given each pair's slope `W` against its squared distance."""
    n, dim, pulls = len(W), len(gp.choices), np.empty(len(W))
    for k in range(dim):
        z, cap = gp.z[k], gp.caps[k]
        for i in range(n):
            total, here, row = 0.0, z[i], W[i]
            if gp.choices[k]:
                for j in unsigned_range(0, n):
                    total += row[j] * (z[j] != here)
                gradient[k, k] += total * cap
            else:
                for j in unsigned_range(0, n):
                    total += row[j] * (here - z[j])
            pulls[i] = 2 * total
        for other in range(dim):
            if not (gp.choices[k] or gp.choices[other]):
                gradient[k, other] = dot(pulls, gp.z[other])


@fast_kernel
def _add_metric_prior(gp: GaussianProcess, x: Floats, gradient: Floats) -> None:
    """Each length scale is log-normal about the data's spread, and the correlations of A'A are LKJ distributed."""
    n, dim = x.shape
    A, spread = gp.A, 1e-30
    for i in range(n):
        for k in range(dim):
            spread += (x[i, k] - gp.centre[k]) ** 2 / n if not gp.choices[k] else 0.0
    for k in range(dim):
        weight = 0.0
        for i in range(dim):
            weight += A[i, k] ** 2
        log_spread = 0.5 * math.log(weight * (dim if gp.choices[k] else spread))
        pull = (_UNCORRELATED - _prior_slope(log_spread, _CHOICE_SPREAD if gp.choices[k] else _SPREAD)) / weight
        gradient[k, k] += _UNCORRELATED
        for i in range(dim):
            for j in range(dim):
                gradient[i, j] -= pull * A[i, k] * A[j, k]


@fast_kernel
def _climb(gp: GaussianProcess, gradient: Floats) -> None:
    dim, steps = len(gp.choices), gp.rprop
    for i in range(dim + 1):
        for j in range(dim + 1):
            agrees = gradient[i, j] * steps[i, j]
            size = abs(steps[i, j]) * (_GROWTH if agrees > 0 else _SHRINKING) if agrees else _LONGEST_STEP
            steps[i, j] = math.copysign(min(max(size, _SHORTEST_STEP), _LONGEST_STEP), gradient[i, j])
    A = gp.A.copy()
    for i in range(dim):
        add_scaled(A[i], math.expm1(steps[i, i]), gp.A[i])
        for j in range(dim):
            if i != j and not (gp.choices[i] or gp.choices[j]):
                add_scaled(A[i], steps[min(i, j), max(i, j)] * _ROTATION_STEP / math.sqrt(dim), gp.A[j])
    gp.A = A
    gp.log_noise = min(max(gp.log_noise + _NOISE_STEP * steps[dim, 0], _LEAST_NOISE), _MOST_NOISE)
    gp.log_delta += _DELTA_STEP * steps[dim, 1]


@bare_kernel
def predict(gp: GaussianProcess, x: Floats, z: Floats, squares: Floats, v: Floats, means: Floats) -> float:
    """Write the embedded point, its squared distances, v (algorithm 2.1) and each output's mean.

    Returns the variance, as a share of the amplitude's.
    """
    n = gp.n
    embed(gp, x, z)
    squared_distances(gp, z, squares[:n])
    for i in range(n):
        v[i] = covariance(squares[i])
    solve_transposed(gp.U, v[:n])
    apply(gp.whitened, v[:n], means)
    add_scaled(means, 1.0, gp.means)
    return max(covariance(0.0) - dot(v[:n], v), 1e-15)


@fast_kernel
def suppose(gp: GaussianProcess, x: Floats, lowest: float) -> None:
    """Add a point without values, as if its cost were the mean, raised towards `lowest` by up to 3 deviations."""
    n, z, v, means = gp.n, np.empty(len(x)), np.empty(gp.n), np.empty(len(gp.means))
    deviation = math.sqrt(predict(gp, x, z, np.empty(n), v, means) + math.exp(gp.log_noise) + 1e-12)
    copy_values(z, gp.z[:, n])
    copy_values(v, gp.U[:, n])
    gp.U[n, n], gp.n = deviation, n + 1
    gp.whitened[0, n] = min(max(0.0, (lowest - means[0]) / deviation), 3 * gp.amplitudes[0])
