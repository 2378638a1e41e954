"""A quadratic model of recent evaluations, in the coordinates of a strategy's distribution.

It is fitted to a power of the cost, chosen by Box-Cox likelihood, so it also suits cones and flat-bottomed bowls.
A ridge pulls it towards a round bowl, which makes it useful long before it has a point for every coefficient.
Between full fits new points update a Cholesky factor.
"""

import math

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel, kernel
from ....jit.simd import get_number, get_pack, pack_size, set_pack, zero_pack
from ....jit.structs import Matrix, Struct, Vector
from ....problems.arrays import Floats
from ....problems.benchmarks.elementary import exp, log
from ...engine.island import Island
from ..common import copy_values, ranking
from .tiles import TILE_ROWS, Padded, add_rows, divide, factorise, gram, padded, substitute

# A fit takes the cube of this in time. It allows all pair terms up to 25 variables; above, only squares.
MAX_TERMS = 360
_NEW_POINT_WEIGHT = 2.0  # Against the best point of the last full fit.
# The warps that a fit compares, as steps from the last one's power and offset.
_POWER_STEPS, _OFFSET_STEPS = np.array([0, -1, 1, -2, 2, 0, 0]), np.array([0, 0, 0, 0, 0, -1, 1])
_WARPS = len(_POWER_STEPS)
_MIN_POWER, _MAX_POWER, _MIN_OFFSET, _MAX_OFFSET = 0.125, 4.0, 1e-3, 3.0
_LEVERAGE = 1 / 15
_SINGLE_ROUNDING, _DOUBLE_ROUNDING = 3e-6, 1e-11  # Added to the diagonal, relatively, to keep it positive definite.
_BOWL_RIDGE = 1e-3  # The share of the ridge on the terms of a round bowl.


class Model(Struct):
    # A ring of evaluations, and how many have entered it.
    points: Matrix
    costs: Vector
    stored: int
    # A point is anchor + z @ basis.
    anchor: Vector
    basis: Matrix
    terms: int
    pairs: bool
    factor: Matrix  # Of the normal equations, with their right-hand side.
    coefficients: Matrix  # One row.
    # The Box-Cox transformation (Box and Cox 1964) of (cost - lowest) / spread + offset.
    lowest: float
    spread: float
    offset: float
    power: float


@kernel
def open_model(model: Model, dim: int, population: int, depth: float) -> None:
    """The terms are 1, the squared length of z, z itself, its squares, and then its pairs if there is room."""
    model.pairs = 2 + dim * (dim + 3) // 2 <= MAX_TERMS
    model.terms = 2 + (dim * (dim + 3) // 2 if model.pairs else 2 * dim)
    capacity, width = max(int(depth * model.terms), 2 * population), padded(model.terms + _WARPS, 8)
    model.points, model.costs, model.stored = np.empty((capacity, dim)), np.empty(capacity), 0
    model.factor, model.coefficients = np.zeros((width, width)), np.zeros((1, width))
    model.basis = np.zeros((padded(dim, TILE_ROWS), padded(dim, 8)))
    model.power, model.offset = 1.0, 0.1


@bare_kernel
def store(model: Model, point: Floats, cost: float) -> None:
    place = model.stored % len(model.costs)
    copy_values(point, model.points[place])
    model.costs[place] = cost
    model.stored += 1


@bare_kernel
def warped(model: Model, cost: float) -> float:
    """A cost on the model's scale."""
    power, offset, above = model.power, model.offset, (cost - model.lowest) / model.spread
    return float(above * offset ** (power - 1) if above < 0 else ((above + offset) ** power - offset**power) / power)


@bare_kernel
def unwarped(model: Model, value: float) -> float:
    power, offset = model.power, model.offset
    above = value * offset ** (1 - power) if value < 0 else (value * power + offset**power) ** (1 / power) - offset
    return float(model.lowest + model.spread * above)


@fast_kernel
def _coordinates(model: Model, points: Floats) -> Padded:
    """A column of z for each point."""
    anchor = model.anchor
    z = np.zeros((len(model.basis), padded(len(points), 8)))
    for row in range(len(points)):
        for axis in range(len(anchor)):
            z[axis, row] = points[row, axis] - anchor[axis]
    divide(model.basis, len(anchor), z)
    return z


@fast_kernel
def predict(model: Model, points: Floats) -> Floats:
    z, dim, coefficients = _coordinates(model, points), len(model.anchor), model.coefficients
    values, bowl = np.empty((1, z.shape[1])), coefficients[0, 1] / dim
    for column in range(0, z.shape[1], pack_size(z)):
        value, place = coefficients[0, 0] + zero_pack(z), 2 + 2 * dim
        for i in range(dim):
            own = get_pack(z, i, column)
            slope = coefficients[0, 2 + i] + (bowl + math.sqrt(0.5) * coefficients[0, 2 + dim + i]) * own
            for j in range(i * model.pairs):
                slope += get_number(coefficients, 0, place + j) * get_pack(z, j, column)
            value, place = value + slope * own, place + i
        set_pack(values, 0, column, value)
    return values.reshape(values.size)[: len(points)]


@fast_kernel
def _design(model: Model, points: Floats, weights: Floats, leverage: float) -> Padded:
    """A column of weighted terms for each point, with room below for targets. Row 0 holds the final weights.

    Far points would dominate a fit by their leverage alone: at a squared length of 1 / `leverage` the weight halves.
    """
    z, dim, terms = _coordinates(model, points), len(model.anchor), model.terms
    design = np.empty((terms + _WARPS, z.shape[1]))
    for row in range(2):
        for column in range(z.shape[1]):
            design[row, column] = 0
    for axis in range(dim):
        for column in range(z.shape[1]):
            value = design[2 + axis, column] = z[axis, column]
            design[1, column] += value * value
    for column in range(len(points)):
        length = design[1, column] / dim
        weight = design[0, column] = weights[column] / (1 + (leverage * length) ** 2)
        design[1, column] = weight * length
    for i in range(dim - 1, -1, -1):  # Downwards, since the pairs need the earlier rows unweighted.
        place = 2 + 2 * dim + i * (i - 1) // 2
        for column in range(0, z.shape[1], pack_size(design)):
            own = get_pack(design, 2 + i, column)
            weighted = get_pack(design, 0, column) * own
            set_pack(design, 2 + i, column, weighted)
            set_pack(design, 2 + dim + i, column, math.sqrt(0.5) * weighted * own)
        for j in range(i * model.pairs):
            for column in range(0, z.shape[1], pack_size(design)):
                set_pack(design, place + j, column, get_pack(design, 2 + i, column) * get_pack(design, 2 + j, column))
    return design


@fast_kernel
def absorb(model: Model, points: Floats, costs: Floats, unusable: float) -> None:
    """Update the fitted model for more points, except those that cost `unusable` or more."""
    design, terms = _design(model, points, np.full(len(points), _NEW_POINT_WEIGHT), 0.0), model.terms
    for first in range(0, len(points), TILE_ROWS):
        rows = np.zeros((TILE_ROWS if len(points) - first > 2 else 2, len(model.factor)))
        for column in range(first, min(first + TILE_ROWS, len(points))):
            if costs[column] < unusable:
                row = rows[column - first]
                for term in range(terms):
                    row[term] = get_number(design, term, column)
                row[terms] = _NEW_POINT_WEIGHT * warped(model, costs[column])
        add_rows(model.factor, terms, rows)
    substitute(model.factor, terms, terms, model.coefficients)


@bare_kernel
def _warp(model: Model, index: int) -> tuple[float, float]:
    """The power and the offset of one of the warps that a fit compares."""
    power = model.power * exp(0.5 * math.log(2) * _POWER_STEPS[index])
    offset = model.offset * exp(math.log(3) * _OFFSET_STEPS[index])
    return min(max(power, _MIN_POWER), _MAX_POWER), min(max(offset, _MIN_OFFSET), _MAX_OFFSET)


@fast_kernel
def _add_targets(model: Model, costs: Floats, design: Padded) -> Floats:
    """Write a row of weighted targets for each warp. Returns the mean logarithm of each warp's slope."""
    slopes, logs, stretch = np.empty(_WARPS), np.empty(len(costs)), 0.0
    lowest, scale, weights = model.lowest, 1 / model.spread, design[0]
    for index in range(_WARPS):
        power, offset = _warp(model, index)
        if _POWER_STEPS[index] == 0:  # The others share the first one's offset.
            stretch = 0.0
            for row in range(len(costs)):
                logs[row] = log((costs[row] - lowest) * scale + offset)
                stretch += logs[row]
        targets, base = design[model.terms + index], offset**power
        for row in range(len(costs)):
            targets[row] = weights[row] * (exp(power * logs[row]) - base) / power
        for row in range(len(costs), len(targets)):
            targets[row] = 0
        slopes[index] = (power - 1) * stretch / len(costs)
    return slopes


@fast_kernel
def fit(model: Model, island: Island, ridge: float, focus: float, rough: bool) -> bool:
    """Fit anew about the attempt's best point. The worst point has `focus` times less weight than the best.

    Each warp's targets are one more right-hand side of the factorisation, so comparing them costs next to nothing.
    A `rough` fit sums in single precision, which takes half the time and serves a model that errs by a percent.
    """
    count, terms, factor = min(model.stored, len(model.costs)), model.terms, model.factor
    costs = model.costs[:count]
    order = ranking(costs)
    model.lowest, model.spread = costs[order[0]], costs[order[count // 2]] - costs[order[0]]
    if not model.spread > 0:
        return False
    model.anchor = island.best_x.copy()
    basis, frame, radius = model.basis, island.frame, island.radius
    for i in range(island.dim):
        for j in range(island.dim):
            basis[i, j] = radius * frame[i, j] if j >= i else 0.0
    weights, weight, fading = np.empty(count), 1.0, focus ** (-1 / count)
    for rank in range(count):
        weights[order[rank]], weight = weight, weight * fading
    design = _design(model, model.points[:count], weights, _LEVERAGE)
    slopes, squares = _add_targets(model, costs, design), np.empty(_WARPS)
    if rough:
        gram(design.astype(np.float32), factor)
    else:
        gram(design, factor)
    for index in range(_WARPS):
        squares[index] = factor[terms + index, terms + index]
    for term in range(terms):
        factor[term, term] *= 1 + (_SINGLE_ROUNDING if rough else _DOUBLE_ROUNDING)
        factor[term, term] += ridge * (1 if term >= 2 + island.dim else _BOWL_RIDGE)
    if not (factorise(factor, terms) and _choose_warp(model, squares, slopes)):
        return False
    substitute(factor, terms, terms, model.coefficients)
    return True


@bare_kernel
def _choose_warp(model: Model, squares: Floats, slopes: Floats) -> bool:
    """Keep only the likeliest warp and its right-hand side, if any is finite. `squares` sums their squared targets."""
    factor, terms, chosen, lowest = model.factor, model.terms, 0, np.inf
    for index in range(_WARPS):
        left = squares[index]
        for term in range(terms):
            left -= get_number(factor, term, terms + index) ** 2
        misfit = math.log(max(left, 1e-13 * squares[index])) - 2 * slopes[index]
        if misfit < lowest:  # Never so if its targets overflowed.
            chosen, lowest = index, misfit
    model.power, model.offset = _warp(model, chosen)
    for term in range(terms):
        factor[term, terms] = factor[term, terms + chosen]
        for index in range(1, _WARPS):
            factor[term, terms + index] = 0.0
    return lowest < np.inf
