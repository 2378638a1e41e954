"""Quasi-Newton curvature, dense or of limited memory, and the step that it gives within bounds and constraints.

Symbols and numbers are those of Nocedal and Wright (2006): s is a step, y the change of the gradient, B the Hessian.
"""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel
from ....problems.arrays import Floats, Ints
from ..algebra import add_scaled, apply, cholesky, combine_rows, solve
from ..common import copy_values, dot

# Steps aim inside a constraint, so that they end feasible: by the first, plus a present shortfall up to the second.
_MARGIN, _OVERSHOOT = 2e-16, 1e-13
_RIDGE = 1e-13


@fast_kernel
def update_hessian(B: Floats, s: Floats, y: Floats, relax: float) -> None:
    """Damped BFGS (procedure 18.2). Departure: a B that proves too stiff is instead scaled down, by at most `relax`."""
    Bs = np.empty(len(s))
    apply(B, s, Bs)
    sBs, sy = dot(s, Bs), dot(s, y)
    if not (0 < sBs < np.inf and math.isfinite(sy)):
        return
    scale = min(max(sy / sBs, relax), 1.0) if sy > 0 else 1.0
    if sy <= 0 or (relax == 1 and sy < 0.2 * sBs):
        theta = 0.8 * sBs / (sBs - sy)  # (18.15)
        for i in range(len(s)):
            y[i] = theta * y[i] + (1 - theta) * Bs[i]
        sy = 0.2 * sBs
    for i in range(len(s)):
        old, new = Bs[i] / sBs, y[i] / sy
        for j in range(len(s)):
            B[i, j] = scale * (B[i, j] - old * Bs[j]) + new * y[j]  # (18.16)


@fast_kernel
def limited_memory_step(steps: Floats, changes: Floats, stored: int, x: Floats, gradient: Floats, out: Floats) -> None:
    """The two-loop recursion (algorithm 7.4). Departure: only over the variables that no bound holds."""
    dim, count = len(x), min(stored, len(steps))
    free, alpha, sy = np.empty(dim), np.zeros(count), np.zeros(count)
    for i in range(dim):
        free[i] = not ((x[i] <= 0 and gradient[i] > 0) or (x[i] >= 1 and gradient[i] < 0))
        out[i] = -gradient[i] * free[i]
    gamma = 0.0
    for age in range(count):
        s, y = steps[(stored - 1 - age) % len(steps)], changes[(stored - 1 - age) % len(steps)]
        yy = 0.0
        for i in range(dim):
            sy[age] += free[i] * s[i] * y[i]
            yy += free[i] * y[i] ** 2
        if sy[age] > 0:
            gamma = gamma or sy[age] / yy  # (7.20)
            alpha[age] = dot(s, out) / sy[age]
            for i in range(dim):
                out[i] -= alpha[age] * free[i] * y[i]
    gamma = gamma or 0.1 * math.sqrt(dim / dot(out, out))  # Without a pair, a tenth of the box on each axis.
    for i in range(dim):
        out[i] *= gamma
    for age in range(count - 1, -1, -1):
        if sy[age] > 0:
            s, y = steps[(stored - 1 - age) % len(steps)], changes[(stored - 1 - age) % len(steps)]
            weight = alpha[age] - dot(y, out) / sy[age]
            for i in range(dim):
                out[i] += weight * free[i] * s[i]


@fast_kernel
def constrained_step(
    directions: Floats, x: Floats, values: Floats, jacobian: Floats, step: Floats, multipliers: Floats
) -> None:
    """Minimise the quadratic model within the box and the linearised constraints; writes the last two arguments.

    In the conjugate `directions` of the Hessian this is a projection onto a polyhedron.
    """
    dim, constraints = len(x), len(values) - 1
    point = np.empty(dim)
    apply(directions, jacobian[0], point)
    for i in range(dim):
        point[i] = -point[i]
    combine_rows(point, directions, step)
    inside = constraints == 0
    for i in range(dim):
        inside &= 0 <= x[i] + step[i] <= 1
    if inside:
        return
    count = constraints + 2 * dim
    normals, floors, norms = np.empty((count, dim)), np.empty(count), np.empty(count)
    for row in range(constraints):
        apply(directions, jacobian[1 + row], normals[row])
        slope, shortfall = math.sqrt(dot(jacobian[1 + row], jacobian[1 + row])), -values[1 + row]
        floors[row] = shortfall + _MARGIN * slope + min(max(shortfall, 0.0), _OVERSHOOT * slope)
    for i in range(dim):
        for j in range(dim):
            normals[constraints + i, j], normals[constraints + dim + i, j] = directions[j, i], -directions[j, i]
        floors[constraints + i], floors[constraints + dim + i] = -x[i], x[i] - 1
    for row in range(count):
        norms[row] = math.sqrt(dot(normals[row], normals[row]))
        inverse = 1 / norms[row] if norms[row] > 0 else 0.0
        floors[row] *= inverse
        for j in range(dim):
            normals[row, j] *= inverse
    weights = _project(normals, floors, point)
    if constraints:  # Bounds are met exactly below; constraints need the projection's own error removed.
        _refine(normals, floors, weights, point)
    combine_rows(point, directions, step)
    for row in range(constraints):
        multipliers[row] = weights[row] / norms[row] if norms[row] > 0 else 0.0
    for i in range(dim):
        if weights[constraints + i] > 0 or weights[constraints + dim + i] > 0:
            step[i] = (weights[constraints + dim + i] > 0) - x[i]


@fast_kernel
def _project(normals: Floats, floors: Floats, point: Floats) -> Floats:
    """Move `point` to the nearest one with normals @ point >= floors, by an active set on the dual.

    Returns the multipliers. A slight ridge makes contradictory constraints give a compromise.
    """
    count, dim = normals.shape
    start, weights, slack = point.copy(), np.zeros(count), np.empty(count)
    active, size = np.empty(dim + 2, np.int64), 0
    gram, factor, wanted = np.empty((dim + 2, dim + 2)), np.empty((dim + 2, dim + 2)), np.empty(dim + 2)
    for _ in range(3 * dim + 10):
        apply(normals, point, slack)
        worst, shortfall = -1, 1e-14 * math.sqrt(dot(point, point))
        for row in range(count):
            if weights[row] == 0 and floors[row] - slack[row] > shortfall:
                worst, shortfall = row, floors[row] - slack[row]
        if worst < 0 or size == len(active):
            break
        active[size], size, known = worst, size + 1, size
        while size:
            for k in range(known, size):  # Extend the lower Cholesky factor of the active normals' Gram matrix.
                for j in range(k + 1):
                    gram[k, j] = dot(normals[active[k]], normals[active[j]]) - dot(factor[k, :j], factor[j, :j])
                    factor[k, j] = gram[k, j] / factor[j, j] if j < k else math.sqrt(max(gram[k, k], 0.0) + _RIDGE)
            for k in range(size):
                shortfall = floors[active[k]] - dot(normals[active[k]], start)
                wanted[k] = (shortfall - dot(factor[k, :k], wanted[:k])) / factor[k, k]
            for k in range(size - 1, -1, -1):
                wanted[k] /= factor[k, k]
                add_scaled(wanted, -wanted[k], factor[k, :k])
            known = _approach(weights, active[:size], wanted)
            if known < 0:
                break
            size -= 1
            copy_values(active[known + 1 : size + 1], active[known:size])
        copy_values(start, point)
        for k in range(size):
            add_scaled(point, weights[active[k]], normals[active[k]])
    return weights


@fast_kernel
def _refine(normals: Floats, floors: Floats, weights: Floats, point: Floats) -> None:
    """Move `point` onto its active planes, which the ridge and cancellation leave it slightly short of."""
    rows, wanted, size = np.empty_like(normals), np.empty(len(floors)), 0
    for row in range(len(floors)):
        if weights[row] > 0:
            copy_values(normals[row], rows[size])
            wanted[size] = floors[row] - dot(normals[row], point)
            size += 1
    factor = np.empty((size, size))
    for row in range(size):
        apply(rows[:size], rows[row], factor[row])
    if cholesky(factor, _RIDGE, factor):
        solve(factor, wanted[:size])
        for row in range(size):
            add_scaled(point, wanted[row], rows[row])


@bare_kernel
def _approach(weights: Floats, active: Ints, wanted: Floats) -> int:
    """Move the active weights towards `wanted` until one reaches 0, and give its place; -1 if none does."""
    blocking, share = -1, 1.0
    for k in range(len(active)):
        if wanted[k] <= 0 and weights[active[k]] <= share * (weights[active[k]] - wanted[k]):
            blocking, share = k, weights[active[k]] / (weights[active[k]] - wanted[k] + 1e-300)
    for k in range(len(active)):
        weights[active[k]] = 0.0 if k == blocking else weights[active[k]] + share * (wanted[k] - weights[active[k]])
    return blocking
