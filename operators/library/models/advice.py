"""What a quadratic model tells a strategy: where its minimum is, and the covariance that its curvature suggests."""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel
from ....jit.simd import get_pack, pack_size, set_pack
from ....problems.arrays import Floats
from ...engine.island import Island
from ..algebra import combine_rows
from ..common import dot
from .quadratic_model import Model
from .tiles import TILE_ROWS, Padded, divide, factorise, padded, substitute, subtract_products

_LEAST_DAMPING = 0.02  # Of the Hessian's typical eigenvalue.
_DAMPING_GROWTH, _DAMPING_TRIES = 4, 12


@bare_kernel
def _curvature(model: Model, axis: int) -> float:
    dim, coefficients = len(model.anchor), model.coefficients
    return float(2 * coefficients[0, 1] / dim + math.sqrt(2) * coefficients[0, 2 + dim + axis])


@bare_kernel
def _factor_hessian(model: Model, damping: float, factor: Padded) -> bool:
    """With the gradient as its right-hand side. Without pairs, only the diagonal is written."""
    dim, coefficients = len(model.anchor), model.coefficients[0]
    for i in range(dim):
        factor[i, i], factor[i, dim] = _curvature(model, i) + damping, coefficients[2 + i]
        if not 0 < factor[i, i] < np.inf:
            return False
    if not model.pairs:
        for i in range(dim):
            factor[i, i] = math.sqrt(factor[i, i])
        return True
    for i in range(dim):
        pairs = coefficients[2 + 2 * dim + i * (i - 1) // 2 :]
        for j in range(i):
            factor[j, i] = pairs[j]
    return factorise(factor, dim)


@fast_kernel
def advise(model: Model, island: Island, reach: float, with_covariance: bool) -> None:
    """Hint at the model's minimum within `reach` deviations, and at the covariance that its curvature suggests."""
    dim, squares = island.dim, 0.0
    for axis in range(dim):
        squares += _curvature(model, axis) ** 2
    for term in range(2 + 2 * dim, model.terms):
        squares += model.coefficients[0, term] ** 2
    least, width = _LEAST_DAMPING * math.sqrt(squares / dim), padded(dim + 1, 8)
    factor, solution, damping = np.zeros((len(model.basis), width)), np.empty((1, width)), 0.0
    step = solution[0, :dim]
    for _ in range(_DAMPING_TRIES):  # Levenberg-Marquardt
        if _factor_hessian(model, damping, factor):
            if model.pairs:
                substitute(factor, dim, dim, solution)
            else:
                for axis in range(dim):
                    step[axis] = factor[axis, dim] / factor[axis, axis] ** 2
            if dot(step, step) <= reach * reach * dim:
                hint = np.empty(model.basis.shape[1])
                combine_rows(step, model.basis, hint)
                for axis in range(dim):
                    hint[axis] = min(max(model.anchor[axis] - hint[axis], 0.0), 1.0)
                island.hint = hint[:dim]
                break
        damping = max(_DAMPING_GROWTH * damping, least)
    if with_covariance and _factor_hessian(model, max(2 * damping, least), factor):
        island.hint_covariance = _covariance(model, factor, island.frame)


@fast_kernel
def _covariance(model: Model, factor: Padded, frame: Floats) -> Floats:
    """The inverse of a factored Hessian, in the cube's coordinates and with the volume of `frame`."""
    dim, rows, log_volume = len(frame), model.basis.copy(), 0.0
    for i in range(dim):
        log_volume += math.log(frame[i, i] * factor[i, i] / rows[i, i])
    if model.pairs:
        divide(factor, dim, rows)
    else:
        for i in range(dim):
            for column in range(0, rows.shape[1], pack_size(rows)):
                set_pack(rows, i, column, 1 / factor[i, i] * get_pack(rows, i, column))
    products, covariance, scale = np.zeros(rows.shape), np.empty((dim, dim)), -math.exp(2 * log_volume / dim)
    for i in range(0, dim, TILE_ROWS):
        for j in range(0, dim, 8):  # Without pairs the rows stay triangular.
            subtract_products(rows, rows, dim if model.pairs else min(i + TILE_ROWS, j + 8, dim), products, i, j)
    for i in range(dim):
        for j in range(dim):
            covariance[i, j] = scale * products[i, j]
    return covariance
