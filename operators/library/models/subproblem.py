"""The step that minimises the models within the trust region, the box and the constraints, and the region's shape."""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel
from ....jit.structs import Matrix, Vector
from ....problems.arrays import Floats
from ....problems.constraints import EQUALITY_TOLERANCE
from ...engine.log import Log
from ..algebra import add_scaled, apply, cholesky, column_products, combine_rows, inverse_transposed, rescale, trace
from ..common import copy_values, dot
from ..local.newton_step import constrained_step
from .interpolation import Interpolation, clear_of, curvature, residuals_at

_NORMAL_SHARE = 0.66  # Of the radius, that a step may spend on becoming feasible (Omojokun 1989).
_WALL_STIFFNESS, _ACTIVE_STIFFNESS = 1e5, 100.0  # Over the Hessian's.
_NEARLY_FEASIBLE = 0.01  # radii
_ROUNDNESS, _WORST_CONDITION = 0.17, 1e11


class Subproblem(Interpolation):
    M: Matrix  # T'T
    B: Matrix  # inverse(T).T, whose rows are the region's axes.
    H: Matrix  # The Lagrangian's Hessian.
    multipliers: Vector
    errors: Vector  # Of each output's model, at the last step.
    step: Vector


@bare_kernel
def length_of(model: Subproblem, d: Floats) -> float:
    """In radii."""
    total = 0.0
    for k in range(len(d)):
        total += dot(model.T[k], d) ** 2
    return math.sqrt(total) / model.radius


@fast_kernel
def set_metric(model: Subproblem, M: Floats) -> None:
    T = np.empty(M.shape)
    if cholesky(M, 0.0, T):
        model.M, model.T, model.B = M, T, inverse_transposed(T)


@fast_kernel
def closed_directions(model: Subproblem) -> Floats:
    """The normals of the `walls` as orthonormal directions of z."""
    closed = np.empty(model.walls.shape)
    for row in range(len(closed)):
        apply(model.B, model.walls[row], closed[row])
        clear_of(closed[:row], closed[row])
        rescale(closed[row : row + 1], 1 / math.sqrt(dot(closed[row], closed[row])))
    return closed


@fast_kernel
def _scaled_hessian(model: Subproblem) -> tuple[Floats, float]:
    """B H, and the squared Frobenius norm of B H B', which is the Hessian along the region's axes."""
    n, BH, stiffness = len(model.M), np.empty(model.M.shape), 0.0
    for k in range(n):
        combine_rows(model.B[k], model.H, BH[k])
        for j in range(n):
            stiffness += dot(BH[k], model.B[j]) ** 2
    return BH, stiffness


@fast_kernel
def adapt_metric(model: Subproblem, rate: float) -> None:
    """Narrow the region where the Hessian is stiffest, at constant volume, so that it comes to fit the valley.

    At rest, M is the Hessian with its eigenvalues made positive; _ROUNDNESS pulls it towards a ball.
    """
    BH, stiffness = _scaled_hessian(model)
    n, width, M = len(BH), 0.0, column_products(BH)
    for k in range(n):
        width += dot(model.B[k], model.B[k])
    if not 1e-200 < stiffness < 1e200:
        return
    rescale(M, rate / stiffness * (trace(model.M) * width < _WORST_CONDITION))
    for k in range(n):
        add_scaled(M[k], 1 - rate * (1 + _ROUNDNESS) / n, model.M[k])
        M[k, k] += rate * _ROUNDNESS / width
    set_metric(model, M)


@bare_kernel
def _is_equality(model: Subproblem, j: int) -> bool:
    """Whether this output is one side of an equality's band."""
    band = False
    for other in (j - 1, j + 1):
        width = model.values[j] + model.values[other] if 0 < other < len(model.values) else 0.0
        band |= abs(width - 2 * EQUALITY_TOLERANCE) < 1e-12 * (1 + abs(model.values[j]))
    return band


@bare_kernel
def _aim_inside(model: Subproblem, values: Floats) -> None:
    """Tighten the constraints: an equality to the inner half of its band, and a broken one by its model's error.

    From a point that is nearly feasible all are tightened alike, or mending one would break the next by as little.
    """
    outside = 0.0
    for j in range(1, len(values)):
        outside = max(outside, -values[j] / (math.sqrt(dot(model.gradients[j], model.gradients[j])) + 1e-300))
    outside = outside + 1e-15 if 0 < outside < _NEARLY_FEASIBLE * model.radius else 0.0
    for j in range(1, len(values)):
        band = _is_equality(model, j)
        margin = outside * math.sqrt(dot(model.gradients[j], model.gradients[j]))
        values[j] -= EQUALITY_TOLERANCE / 2 if band else max(min(-values[j], model.errors[j]), margin)


@fast_kernel
def _relax(model: Subproblem, x: Floats, values: Floats) -> None:
    """Ask of each linearised constraint only what the shortest step towards them all can reach."""
    gradients, normal = model.gradients.copy(), np.empty(len(x))
    for k in range(len(x)):
        gradients[0, k] = 0.0
    constrained_step(model.B, x, values, gradients, normal, np.empty(len(values) - 1))
    share = min(1.0, _NORMAL_SHARE / length_of(model, normal))
    for k in range(len(x)):
        normal[k] = min(max(share * normal[k], -x[k]), 1 - x[k])
    for j in range(1, len(values)):
        values[j] -= min(values[j] + dot(gradients[j], normal), 0.0)


@fast_kernel
def _first_order_multipliers(model: Subproblem, x: Floats) -> Floats:
    """Those of a steepest descent along the constraints. A step's own would feed on the Hessian that they weight."""
    values, multipliers = model.values.copy(), np.zeros(len(model.multipliers))
    for j in range(1, len(values)):
        values[j] = 0.0 if _is_equality(model, j) else max(values[j], 0.0)
    directions, step = model.B.copy(), np.empty(len(x))
    apply(directions, model.gradients[0], step)
    if len(multipliers) and dot(step, step) > 0:
        rescale(directions, math.sqrt(model.radius / math.sqrt(dot(step, step))))
        constrained_step(directions, x, values, model.gradients, step, multipliers)
    return multipliers


@fast_kernel
def _augment(model: Subproblem, values: Floats, multipliers: Floats, H: Floats, gradient: Floats) -> None:
    """Add the squares of the active constraints to the model, since the Lagrangian is convex only along them.

    That changes no step which stays on them, and spares it the damping that a convex whole would need.
    """
    stiffness, scaled = _ACTIVE_STIFFNESS * math.sqrt(_scaled_hessian(model)[1]), np.empty(len(H))
    for j in range(1, len(values)):
        normal = model.gradients[j]
        apply(model.B, normal, scaled)
        square = dot(scaled, scaled)
        near = values[j] < _NEARLY_FEASIBLE * model.radius * math.sqrt(square) + 2 * EQUALITY_TOLERANCE
        if square > 0 and near and (multipliers[j - 1] > 0 or _is_equality(model, j)):
            add_scaled(gradient, stiffness / square * values[j], normal)
            for k in range(len(H)):
                add_scaled(H[k], stiffness / square * normal[k], normal)


@fast_kernel
def _damped_step(model: Subproblem, x: Floats, values: Floats, H: Floats, gradients: Floats) -> Floats:
    """Search for the damping at which the step of H + damping M is about a radius long; return those directions."""
    n, factor, directions = len(x), np.empty(model.M.shape), model.B
    scale = 1e-300
    for k in range(n):
        scale += abs(dot(model.B[k], model.gradients[0])) / model.radius
        scale += 2 * abs(curvature(model.H.reshape(n * n), model.B[k]))
    if scale < 1e-200:
        scale = 1.0
    closed, stiff = closed_directions(model), np.empty(model.walls.shape)
    for row in range(len(closed)):
        combine_rows(closed[row], model.T, stiff[row])
    stiff = column_products(stiff)
    low, high, damping = 0.0, np.inf, 1e-11 * scale
    for _ in range(30):
        for k in range(n):
            copy_values(H[k], factor[k])
            add_scaled(factor[k], damping, model.M[k])
            add_scaled(factor[k], _WALL_STIFFNESS * scale, stiff[k])
        length = np.inf
        if cholesky(factor, 0.0, factor):
            directions = inverse_transposed(factor)
            constrained_step(directions, x, values, gradients, model.step, model.multipliers)
            length = length_of(model, model.step)
        if length <= 1.05 and (length > 0.9 or not low or damping < 1.05 * low):
            break
        low, high = (low, damping) if length <= 1 else (damping, high)
        guess = damping * length**1.5
        if high == np.inf:
            damping = max(10 * low, 0.1 * scale)
        else:
            damping = guess if 1.2 * low < guess < high / 1.2 else math.sqrt(max(low, 1e-3 * high) * high)
    return directions


@fast_kernel
def choose_step(model: Subproblem, log: Log, restoring: bool) -> None:
    """Set `step` and the `multipliers`. The step bends along the models' curvature of constraints and residuals.

    If `restoring`, it is the shortest one to a feasible point, whatever that costs.
    """
    n, outputs = len(model.axes), len(model.values)
    x, values, step = np.empty(n), model.values.copy(), np.zeros(n)
    for k in range(n):
        x[k] = model.centre[model.axes[k]]
    H, multipliers = model.hessians[0].copy(), _first_order_multipliers(model, x)
    for j in range(1, outputs):
        add_scaled(H, -multipliers[j - 1], model.hessians[j])
    model.H, model.step = H.reshape((n, n)), step
    augmented, gradients = model.H.copy(), model.gradients.copy()
    if outputs > 1:
        _aim_inside(model, values)
        _relax(model, x, values)
        _augment(model, values, multipliers, augmented, gradients[0])
    if restoring:
        rescale(augmented, 0.0)
        rescale(gradients[:1], 0.0)
    directions = _damped_step(model, x, values, augmented, gradients)
    if outputs > 1 or len(model.residuals):
        bent, pull, plain = step.copy(), gradients[0].copy(), np.empty(0 if restoring else len(model.residuals))
        for _ in range(2):
            shifted = values.copy()
            for j in range(1, outputs):
                shifted[j] += curvature(model.hessians[j], bent)
            if len(plain):
                predicted = residuals_at(model, log, bent)
                combine_rows(bent, model.jacobian, plain)
                add_scaled(predicted, -1.0, plain)
                apply(model.jacobian, predicted, gradients[0])
                add_scaled(gradients[0], 1.0, pull)
                add_scaled(gradients[0], -1.0, model.gradients[0])
            constrained_step(directions, x, shifted, gradients, bent, np.empty(outputs - 1))
        add_scaled(bent, -1.0, step)
        if length_of(model, bent) < 0.7 * length_of(model, step):
            add_scaled(step, 1.0, bent)
    share = min(1.0, 1.5 / length_of(model, step))
    for k in range(n):
        step[k] = min(max(share * step[k], -x[k]), 1 - x[k])
