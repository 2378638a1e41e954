"""A quadratic model of recent evaluations, in the coordinates of a strategy's distribution.

It is fitted to a power of the cost, chosen by Box-Cox likelihood, so it also suits cones and flat-bottomed bowls.
A ridge pulls it towards a round bowl, which makes it useful long before it has a point for every coefficient.
Between full fits each new point costs one update of a Cholesky factor.
"""

import math

import numpy as np

from ...problems.arrays import Floats
from ...problems.compiling import bare_kernel, fast_kernel, kernel
from ..state import Island, Memory
from .algebra import (
    add_outer_product,
    add_scaled,
    apply,
    cholesky,
    column_products,
    combine_rows,
    inverse_transposed,
    rescale,
    row_products,
    solve,
    solve_transposed,
)
from .common import copy_values, dot, ranking

# A fit takes the cube of this in time. It allows all pair terms up to 25 variables; above, only squares.
MAX_TERMS = 360
_NEW_POINT_WEIGHT = 2.0  # Against the best point of the last full fit.
_WARP_STEPS = 3

MODEL_MEMORY = {
    **dict.fromkeys(("points", "basis", "factor"), "matrix"),
    **dict.fromkeys(("costs", "anchor", "moments", "coefficients", "terms", "z"), "vector"),
    **dict.fromkeys(("lowest", "spread", "power", "offset"), float),
    **dict.fromkeys(("stored", "warp_steps"), int),
    "pairs": bool,
}


@kernel
def open_model(model: Memory, dim: int, population: int, depth: float) -> None:
    model.pairs = 2 + dim * (dim + 3) // 2 <= MAX_TERMS
    terms = 2 + (dim * (dim + 3) // 2 if model.pairs else 2 * dim)
    capacity = max(int(depth * terms), 2 * population)
    model.points, model.costs, model.stored = np.empty((capacity, dim)), np.empty(capacity), 0
    model.factor, model.z = np.empty((terms, terms)), np.empty(dim)
    model.moments, model.coefficients, model.terms = np.zeros(terms), np.zeros(terms), np.empty(terms)
    model.power, model.offset = 1.0, 0.1


@bare_kernel
def store(model: Memory, point: Floats, cost: float) -> None:
    place = model.stored % len(model.costs)
    copy_values(point, model.points[place])
    model.costs[place] = cost
    model.stored += 1


@bare_kernel
def _expand(model: Memory, point: Floats) -> None:
    """Write a point's terms: 1, the squared length, z, then the squares and pairs of z."""
    z, terms, dim = model.z, model.terms, len(point)
    for i in range(dim):
        z[i] = point[i] - model.anchor[i]
    solve_transposed(model.basis, z)
    terms[0], terms[1] = 1.0, dot(z, z) / dim
    place = 2 + 2 * dim
    for i in range(dim):
        terms[2 + i], terms[2 + dim + i] = z[i], math.sqrt(0.5) * z[i] * z[i]
        if model.pairs:
            products = terms[place:]
            for j in range(i):
                products[j] = z[i] * z[j]
            place += i


@bare_kernel
def _warp(model: Memory, cost: float, power: float, offset: float) -> float:
    above = (cost - model.lowest) / model.spread
    if above < 0:
        return float(above * offset ** (power - 1))
    return float(((above + offset) ** power - offset**power) / power)


@bare_kernel
def warped(model: Memory, cost: float) -> float:
    """A cost on the model's scale."""
    return _warp(model, cost, model.power, model.offset)


@bare_kernel
def unwarped(model: Memory, value: float) -> float:
    power, offset = model.power, model.offset
    above = value * offset ** (1 - power) if value < 0 else (value * power + offset**power) ** (1 / power) - offset
    return float(model.lowest + model.spread * above)


@bare_kernel
def predict(model: Memory, point: Floats) -> float:
    _expand(model, point)
    return dot(model.terms, model.coefficients)


@bare_kernel
def absorb(model: Memory, point: Floats, cost: float) -> None:
    """Add a point to the fitted model; `resolve` then updates the coefficients."""
    _expand(model, point)
    terms = model.terms
    for term in range(len(terms)):
        terms[term] *= _NEW_POINT_WEIGHT
    add_scaled(model.moments, _NEW_POINT_WEIGHT * warped(model, cost), terms)
    add_outer_product(model.factor, terms)


@bare_kernel
def resolve(model: Memory) -> None:
    copy_values(model.moments, model.coefficients)
    solve(model.factor, model.coefficients)


@fast_kernel
def fit(model: Memory, island: Island, ridge: float, focus: float) -> bool:
    """Fit anew about the run's best point. The worst point has `focus` times less weight than the best."""
    count, size = min(model.stored, len(model.costs)), len(model.terms)
    costs = model.costs[:count]
    order = ranking(costs)
    model.lowest, model.spread = costs[order[0]], costs[order[count // 2]] - costs[order[0]]
    if not model.spread > 0:
        return False
    model.anchor, model.basis = island.best_x.copy(), island.frame.copy()
    rescale(model.basis, island.radius)
    design, weights = np.empty((size, count)), np.empty(count)
    for rank in range(count):
        weights[order[rank]] = focus ** (-rank / count)
    for row in range(count):
        _expand(model, model.points[row])
        # Far points would dominate by their leverage alone.
        weights[row] /= 1 + (model.terms[1] / 15) ** 2
        for term in range(size):
            design[term, row] = weights[row] * model.terms[term]
    gram = model.factor
    row_products(design, design, gram, True)
    for term in range(size):
        gram[term, term] += 1e-11 * gram[term, term] + ridge * (1 if term >= 2 + island.dim else 1e-3)
    if not cholesky(gram, 0.0, gram):
        return False
    for _ in range(_WARP_STEPS):
        _choose_warp(model, design, weights)
    resolve(model)
    return True


@fast_kernel
def _choose_warp(model: Memory, design: Floats, weights: Floats) -> None:
    """Climb one step in the likelihood of the power, or at every other call of the offset; sets the moments."""
    count, size = len(weights), len(design)
    targets, moments, explained = np.empty(count), np.empty(size), np.empty(size)
    model.warp_steps += 1
    first_power, first_offset, lowest = model.power, model.offset, np.inf
    for step in (0, -1, 1):
        power = min(max(first_power * math.sqrt(2) ** (step * (model.warp_steps % 2)), 0.125), 4.0)
        offset = min(max(first_offset * 3.0 ** (step * (1 - model.warp_steps % 2)), 1e-3), 3.0)
        stretch = 0.0
        for row in range(count):
            targets[row] = weights[row] * _warp(model, model.costs[row], power, offset)
            stretch += math.log((model.costs[row] - model.lowest) / model.spread + offset)
        apply(design, targets, moments)
        copy_values(moments, explained)
        solve_transposed(model.factor, explained)
        total = dot(targets, targets)
        misfit = math.log(max(total - dot(explained, explained), 1e-13 * total)) - 2 * (power - 1) * stretch / count
        if step == 0 or misfit < lowest:
            lowest, model.power, model.offset = misfit, power, offset
            copy_values(moments, model.moments)


@fast_kernel
def _hessian(model: Memory) -> Floats:
    """Its upper triangle, in the model's coordinates."""
    coefficients, dim = model.coefficients, len(model.z)
    hessian, place = np.zeros((dim, dim)), 2 + 2 * dim
    for i in range(dim):
        hessian[i, i] = 2 * coefficients[1] / dim + math.sqrt(2) * coefficients[2 + dim + i]
        for j in range(i * model.pairs):
            hessian[j, i] = coefficients[place]
            place += 1
    return hessian


@fast_kernel
def advise(model: Memory, island: Island, reach: float, with_covariance: bool) -> None:
    """Hint at the model's minimum within `reach` deviations, and at the covariance that its curvature suggests."""
    dim, hessian = island.dim, _hessian(model)
    size = math.sqrt(dot(hessian.reshape(dim * dim), hessian.reshape(dim * dim)) / dim)
    factor, step, damping = np.empty((dim, dim)), np.empty(dim), 0.0
    for _ in range(12):
        if cholesky(hessian, damping, factor):
            copy_values(model.coefficients[2 : 2 + dim], step)
            solve(factor, step)
            if dot(step, step) <= reach * reach * dim:
                hint = np.empty(dim)
                combine_rows(step, model.basis, hint)
                for axis in range(dim):
                    hint[axis] = min(max(model.anchor[axis] - hint[axis], 0.0), 1.0)
                island.hint = hint
                break
        damping = max(4 * damping, 0.02 * size)
    if with_covariance and cholesky(hessian, max(2 * damping, 0.02 * size), factor):
        directions, rows, log_volume = inverse_transposed(factor), np.empty((dim, dim)), 0.0
        for i in range(dim):
            combine_rows(directions[i], model.basis, rows[i])
            log_volume += math.log(island.frame[i, i] * factor[i, i] / model.basis[i, i])
        rescale(rows, math.exp(log_volume / dim))
        island.hint_covariance = column_products(rows)
