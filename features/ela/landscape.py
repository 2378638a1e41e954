"""`ela`: the six feature sets that need nothing but a sample."""

import numpy as np
from numpy.typing import ArrayLike

from .distribution import DISTRIBUTION, PRINCIPAL_COMPONENTS, cost_distribution, principal_components
from .information import INFORMATION_CONTENT, information_content
from .meta_model import META_MODEL, meta_model
from .moments import Floats
from .neighbours import DISPERSION, NEAREST_BETTER, dispersion, nearest_better

ELA_FEATURES = META_MODEL + DISTRIBUTION + INFORMATION_CONTENT + NEAREST_BETTER + DISPERSION + PRINCIPAL_COMPONENTS
MAX_POINTS = 100_000
MAX_VARIABLES = 5_000


def ela(x: ArrayLike, y: ArrayLike, *, seed: int = 0) -> dict[str, float]:
    """Landscape features of the points `x` (n, D) and their costs `y` (n,), under pflacco's names.

    Points whose cost is NaN or infinite are left out. A feature that the sample does not define is NaN. The seed picks
    the first point of the tour that the `ic.*` features follow, and affects nothing else.

    >>> x = np.random.default_rng(0).uniform(-5, 5, (200, 2))
    >>> round(ela(x, (x**2).sum(axis=1))["ela_meta.quad_simple.adj_r2"], 6)
    1.0

    A model with products that has more coefficients than there are points has an adjusted R² of 1. A wrong shape, an
    `x` that is not finite, or more than 100,000 points or 5,000 variables raises a `ValueError`.

    Time grows with the square of the number of points, but no distance matrix is stored. The models with products are
    fitted by conjugate gradients without their design matrix. Where that converges slowly, as with clustered points,
    the matrix is built, with 8 bytes for each point and each of about 2·D² coefficients.
    """
    points, costs = _checked(x, y)
    if len(costs) < 2:
        return dict.fromkeys(ELA_FEATURES, np.nan)
    order = costs.argsort(kind="stable")
    by_cost = points[order], costs[order]
    with np.errstate(all="ignore"):
        values = [
            *meta_model(points, costs),
            *cost_distribution(by_cost[1]),
            *information_content(points, costs, int(seed)),
            *nearest_better(*by_cost),
            *dispersion(*by_cost),
            *principal_components(points, costs),
        ]
    return {name: float(value) for name, value in zip(ELA_FEATURES, values, strict=True)}


def _checked(x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    points, costs = np.asarray(x, dtype=np.float64), np.asarray(y, dtype=np.float64)
    if points.ndim != 2 or points.shape[1] == 0:
        raise ValueError(f"x must have the shape (points, variables), not {points.shape}")
    if costs.shape not in ((len(points),), (len(points), 1)):
        raise ValueError(f"y must hold one cost for each of the {len(points)} points, but has the shape {costs.shape}")
    if len(points) > MAX_POINTS or points.shape[1] > MAX_VARIABLES:
        raise ValueError(
            f"x has the shape {points.shape}; the limits are {MAX_POINTS} points, {MAX_VARIABLES} variables"
        )
    if not np.isfinite(points).all():
        raise ValueError(f"x must be finite, but row {np.argwhere(~np.isfinite(points))[0, 0]} is not")
    finite = np.isfinite(costs.ravel())
    return points[finite], costs.ravel()[finite]
