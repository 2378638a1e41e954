"""How well linear and quadratic models fit a sample (Mersmann et al., 2011).

Each model spans the same functions after a shift or scaling of a variable, so all are fitted to standardized ones,
where their terms are nearly orthogonal.
"""

import numpy as np

from .moments import Floats, adjusted_r2, standardized

META_MODEL = tuple(
    f"ela_meta.{name}"
    for name in (
        "lin_simple.adj_r2",
        "lin_simple.intercept",
        "lin_simple.coef.min",
        "lin_simple.coef.max",
        "lin_simple.coef.max_by_min",
        "lin_w_interact.adj_r2",
        "quad_simple.adj_r2",
        "quad_simple.cond",
        "quad_w_interact.adj_r2",
    )
)
# R² errs by up to the squared gradient over the least eigenvalue. A slow descent betrays a small eigenvalue, so the
# bound on the squared gradient, relative to the residual, tightens with each step.
FIRST_TOLERANCE = 1e-8
TIGHTENING = 0.88
TIGHTENING_STEPS = 200
# A direct solution costs as much as a step or more for each coefficient, so large models get more steps.
STEPS_PER_COEFFICIENT = 0.5
PERFECT_FIT = 1e-11


def meta_model(x: Floats, y: Floats) -> list[float]:
    (linear, x_scales), (target, y_scale) = standardized(x), standardized(y)
    squares, square_scales = standardized(linear * linear)
    quadratic = np.hstack([linear, squares])
    slopes, linear_r2 = _fit(linear, target)
    coefficients, quadratic_r2 = _fit(quadratic, target)
    slopes *= y_scale / x_scales
    steepness = np.abs(slopes)
    curvature = np.abs(coefficients[x.shape[1] :]) / square_scales / (x_scales / x_scales.max()) ** 2
    return [
        linear_r2,
        y.mean() - x.mean(axis=0) @ slopes,
        steepness.min(),
        steepness.max(),
        steepness.max() / steepness.min(),
        _fit_with_products(linear, target),
        quadratic_r2,
        curvature.max() / curvature.min(),
        _fit_with_products(quadratic, target),
    ]


def _fit(terms: Floats, target: Floats) -> tuple[Floats, float]:
    """Least-squares coefficients of centred terms, and the adjusted R²."""
    coefficients = np.zeros(terms.shape[1])
    solved = False
    if len(terms) > terms.shape[1]:  # The normal equations are much quicker, and accurate unless they lose rank.
        coefficients[:], _, rank, _ = np.linalg.lstsq(terms.T @ terms, terms.T @ target, rcond=1e-7)
        solved = bool(rank == terms.shape[1])
    if not solved:
        coefficients[:] = np.linalg.lstsq(terms, target)[0]
    residual = target - terms @ coefficients
    return coefficients, adjusted_r2(float(residual @ residual / (target @ target)), *terms.shape)


def _fit_with_products(terms: Floats, target: Floats) -> float:
    """Adjusted R² of the model that holds the terms and the product of each two different ones.

    The model is a quadratic form in (1, terms) with a zero diagonal. Conjugate gradients on that form (CGLS) cost two
    small matrix products a step and never build the design matrix, which has 820 columns at D = 20.
    """
    count, size = len(terms), terms.shape[1] * (terms.shape[1] + 1) // 2
    if count <= size + 1:  # The model interpolates.
        return adjusted_r2(0.0, count, size) if target.any() else np.nan
    factors = np.vstack([np.ones(count), terms.T])
    products = factors * factors
    variances = products @ products.T / count - (factors @ factors.T / count) ** 2
    preconditioner = np.triu(np.where(variances > 1e-12, 1 / variances, 0), 1)

    residual, direction, previous = target.copy(), np.zeros_like(variances), np.inf
    for step in range(max(TIGHTENING_STEPS, int(STEPS_PER_COEFFICIENT * size))):
        gradient = np.multiply(factors, residual, out=products) @ factors.T
        scaled = gradient * preconditioner
        steepness = np.vdot(gradient, scaled)
        left = residual @ residual
        tolerance = FIRST_TOLERANCE * TIGHTENING ** min(step, TIGHTENING_STEPS)
        if left <= PERFECT_FIT * count or steepness <= tolerance * count * left:
            return adjusted_r2(float(left / (target @ target)), count, size)
        direction = scaled + steepness / previous * direction
        change = np.einsum("ij,ij->j", np.matmul(direction, factors, out=products), factors)
        change -= change.mean()
        residual -= steepness / (change @ change) * change
        previous = steepness
    # Clustered samples and nearly square systems are too ill-conditioned for the iteration.
    first, second = np.triu_indices(len(factors), 1)
    return _fit(standardized((factors[first] * factors[second]).T)[0], target)[1]
