"""Quadratic models of the cost and the constraints, or of residuals, through the evaluations near a centre.

As in NEWUOA (Powell 2006), each Hessian changes by the least Frobenius norm that fits the points. Departure: a point
may be missed by about the cube of its distance, as Taylor's remainder allows. Then far or badly placed points do no
harm, any of the log's will serve, and the same linear system says in which direction the gradient is least certain.
"""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel
from ....jit.structs import Indices, Matrix, Struct, Vector
from ....problems.arrays import Floats
from ...engine.log import Log, row_of
from ..algebra import add_scaled, apply, cholesky, combine_rows, solve, solve_transposed
from ..common import copy_values, dot, ranking

_GRADIENT_VARIANCE = 1e7  # Over the Hessian's. It stands for infinity, which would need an indefinite system.
_ROUNDING, _WILD, _EXPLODED = 1e-14, 4.0, 1e6
_LATEST = 1024  # evaluations that are searched for neighbours


class Interpolation(Struct):
    axes: Indices  # The continuous ones. Vectors and matrices below span only these.
    centre: Vector  # On all axes.
    centre_id: int  # In the log, or -1. It joins the points once the centre has moved on.
    values: Vector  # The cost and the constraint values there.
    residuals: Vector  # Empty unless they are modelled.
    radius: float
    T: Matrix  # The trust region is |T d| <= radius.
    # The points: their ids in the log, their offsets d from the centre, and z = T d / radius.
    ids: Indices
    seen: int
    d: Matrix
    z: Matrix
    U: Matrix  # The Cholesky factor of the system.
    # The models. A row of `hessians` is one output's matrix.
    gradients: Matrix
    hessians: Matrix
    jacobian: Matrix  # Of the residuals, transposed.
    walls: Matrix  # Normals of planes that the engine keeps every point on, as for a linear equality.


@bare_kernel
def _in_same_cells(log: Log, row: int, centre: Floats) -> bool:
    steps, same = log.shared.integer_steps, True
    for axis in range(len(steps)):
        same &= steps[axis] == 0 or int(log.x[row, axis] / steps[axis]) == int(centre[axis] / steps[axis])
    return same


@fast_kernel
def gather(model: Interpolation, log: Log, most: int) -> None:
    """Keep the `most` useful of the present points and those that any island has evaluated since."""
    first, n = max(model.seen, log.oldest, log.count - _LATEST), len(model.axes)
    held, old_centre = len(model.ids) + (0 <= model.centre_id < first), model.centre_id
    size, model.centre_id = held + log.count - first, -1
    ids, d, z, ranks, count = np.empty(size, np.int64), np.empty((size, n)), np.empty((size, n)), np.empty(size), 0
    for place in range(size):
        id = model.ids[place] if place < len(model.ids) else old_centre if place < held else first + place - held
        row = row_of(log, id)
        usable = id >= log.oldest and log.keys[row] < np.inf and _in_same_cells(log, row, model.centre)
        if usable and (not len(model.residuals) or math.isfinite(log.residuals[row, 0])):
            for k in range(n):
                d[count, k] = log.x[row, model.axes[k]] - model.centre[model.axes[k]]
            apply(model.T, d[count], z[count])
            distance = math.sqrt(dot(z[count], z[count])) / model.radius
            ids[count], ranks[count] = id, distance if distance > 1 else -id  # Within the region, the newest.
            model.centre_id = id if distance == 0 else model.centre_id
            count += 1e-4 < distance < 1e30  # Finite differences would crowd out the others.
    kept = ranking(ranks[:count])[:most]
    model.ids, model.d, model.z = np.empty(len(kept), np.int64), np.empty((len(kept), n)), np.zeros((len(kept), n))
    for place in range(len(kept)):
        model.ids[place] = ids[kept[place]]
        copy_values(d[kept[place]], model.d[place])
        add_scaled(model.z[place], 1 / model.radius, z[kept[place]])
    model.seen = log.settled_below


@bare_kernel
def _similarity(product: float) -> float:
    """Of two points whose z have this product: Powell's (3.11), plus the gradient's share."""
    return product * (_GRADIENT_VARIANCE + 0.5 * product)


@fast_kernel
def factorise(model: Interpolation, log: Log, remainder: float) -> bool:
    """A point well outside the region counts for less if its cost rises _WILD times as steeply as the median one's.

    So does a near one that is _EXPLODED times as steep again, as where a simulation diverges.
    """
    z, count = model.z, len(model.z)
    U, slopes, spans = np.empty((count, count)), np.empty(count), np.empty(count)
    for i in range(count):
        for j in range(i, count):
            U[i, j] = _similarity(dot(z[i], z[j]))
        square = dot(z[i], z[i])
        U[i, i] += _ROUNDING * count * U[i, i] + remainder * square**3
        spans[i] = square + math.sqrt(square)
        slopes[i] = abs(log.values[row_of(log, model.ids[i]), 0] - model.values[0]) / spans[i]
    usual = slopes[ranking(slopes)[(count - 1) // 2]] if count else 0.0
    for i in range(count if usual > 0 else 0):
        excess = min(slopes[i] / (_WILD * usual), 1e70)
        U[i, i] += (spans[i] * excess * (excess - 1)) ** 2 if excess > (1 if spans[i] > 4 else _EXPLODED) else 0.0
    model.U = U
    return cholesky(U, 0.0, U)


@bare_kernel
def curvature(hessian: Floats, d: Floats) -> float:
    """d' H d / 2, for a flat Hessian."""
    total, n = 0.0, len(d)
    for k in range(n):
        total += d[k] * dot(hessian[k * n : (k + 1) * n], d)
    return 0.5 * total


@fast_kernel
def _duals(model: Interpolation) -> Floats:
    """For each point the vector whose product with an offset is the product of their z."""
    duals = np.zeros(model.z.shape)
    for i in range(len(duals)):
        for k in range(len(model.T)):
            add_scaled(duals[i], model.z[i, k] / model.radius, model.T[k])
    return duals


@fast_kernel
def fit_values(model: Interpolation, log: Log, first: int) -> None:
    """Update the model of each output from the `first` on."""
    count, n = model.d.shape
    duals, y, old = _duals(model), np.empty(count), np.empty(count)
    for output in range(first, len(model.values)):
        hessian = model.hessians[output]
        for i in range(count):
            y[i] = log.values[row_of(log, model.ids[i]), output] - model.values[output]
            old[i] = curvature(hessian, model.d[i])
        solve_transposed(model.U, y)
        solve_transposed(model.U, old)
        # Departure: the old Hessian is scaled down as far as the points ask, or one wild point would linger for long.
        kept = dot(old, y) / dot(old, old)
        kept = min(kept, 1.0) if kept > 0 else 0.0
        for i in range(count):
            y[i] = log.values[row_of(log, model.ids[i]), output] - model.values[output]
            y[i] -= kept * curvature(hessian, model.d[i]) if kept else 0.0
        solve(model.U, y)
        for k in range(n * n):
            hessian[k] = kept * hessian[k] if kept else 0.0
        for i in range(count):
            for k in range(n):
                add_scaled(hessian[k * n : (k + 1) * n], y[i] * duals[i, k], duals[i])
            y[i] *= _GRADIENT_VARIANCE
        combine_rows(y, duals, model.gradients[output])


@bare_kernel
def _combine_residuals(model: Interpolation, log: Log, weights: Floats, out: Floats) -> None:
    """Add the points' differences from the centre's residuals to `out`, each times its weight."""
    for i in range(len(weights)):
        residuals = log.residuals[row_of(log, model.ids[i])]
        for k in range(len(out)):
            out[k] += weights[i] * (residuals[k] - model.residuals[k])


@fast_kernel
def fit_residuals(model: Interpolation, log: Log) -> None:
    """Make the cost's model that of Gauss and Newton: the gradient J'r, and the Hessian J'J."""
    count, n = model.d.shape
    duals, weights, J = _duals(model), np.empty(count), np.zeros((n, len(model.residuals)))
    for k in range(n):
        for i in range(count):
            weights[i] = _GRADIENT_VARIANCE * duals[i, k]
        solve(model.U, weights)
        _combine_residuals(model, log, weights, J[k])
    for k in range(n):
        apply(J, J[k], model.hessians[0, k * n : (k + 1) * n])
    apply(J, model.residuals, model.gradients[0])
    model.jacobian = J


@fast_kernel
def residuals_at(model: Interpolation, log: Log, d: Floats) -> Floats:
    """By their quadratic models."""
    z, weights, predicted = np.empty(len(d)), np.empty(len(model.z)), model.residuals.copy()
    apply(model.T, d, z)
    for i in range(len(weights)):
        weights[i] = _similarity(dot(model.z[i], z) / model.radius)
    solve(model.U, weights)
    _combine_residuals(model, log, weights, predicted)
    return predicted


@bare_kernel
def clear_of(orthonormal: Floats, z: Floats) -> None:
    for row in range(len(orthonormal)):
        add_scaled(z, -dot(orthonormal[row], z), orthonormal[row])


@fast_kernel
def least_certain(model: Interpolation, z: Floats, closed: Floats) -> float:
    """Turn the random direction `z` to where the gradient's variance is highest, at unit length; return that.

    It stays clear of the orthonormal directions `closed`.
    """
    weights, along, variance = np.empty(len(model.z)), np.empty(len(z)), 0.0
    if len(closed) >= len(z):
        return 0.0
    clear_of(closed, z)
    for _ in range(5):
        apply(model.z, z, weights)
        solve(model.U, weights)
        combine_rows(weights, model.z, along)
        before = dot(z, z)
        add_scaled(z, -_GRADIENT_VARIANCE, along)
        clear_of(closed, z)
        length = math.sqrt(dot(z, z))
        variance = _GRADIENT_VARIANCE * length / math.sqrt(before)
        for k in range(len(z)):
            z[k] /= length
    return variance
