"""What the designer sees of a problem: features that mean something on a sample of about 4 D points.

None changes when the costs or the box are shifted or scaled. Where a cost would let one outlier decide, its rank is
used. Each lies in [-1, 1], apart from the two sizes, and is 0 where the sample does not define it.
"""

import math

import numpy as np

from ..jit.kernels import summing_kernel
from .ela.distribution import skewness_and_kurtosis
from .ela.information import tour_slopes, turn_rate
from .ela.moments import Floats, correlation, standardized
from .ela.neighbours import nearest_better

_LANDSCAPE_FEATURES = (
    "log_dim",
    "log_budget_per_dim",
    "failed_share",
    "tied_share",
    "skewness",
    "kurtosis",
    "tail_ratio",
    "centre_rank",
    "centre_distance_cor",
    "best_distance_cor",
    "nbc_mean_ratio",
    "nbc_coeff_var",
    "nbc_fitness_cor",
    "turn_rate",
    "linear_r2",
    "bowl_r2",
    "separable_r2",
    "linear_rank_r2",
    "bowl_rank_r2",
    "separable_rank_r2",
    "separable_digits",
    "slope_concentration",
    "convexity",
)
# What the episode knows beside the sample's costs. Each is 0 for a cheap, exact function of real variables.
TRAIT_FEATURES = (
    "expensive",  # From 0 at a budget of 3,000 evaluations to 1 at 30.
    "constraints",  # From 0.5 for one to 1 for very many.
    "equalities",  # 1 if there are any.
    "residuals",  # 1 for least squares.
    "integer_share",
    "choice_share",
    "coarse_inputs",  # 1 if a step as short as a finite difference changes nothing.
    "coarse_outputs",  # The costs' last digit against their spread, from 0 at 1e-10 to 1 at 1.
    "roughness",  # What that short step changes against the spread, on the same scale.
)
# What the sample's probes show of the landscape.
PROBE_FEATURES = (
    "separability",  # From 0 if halves of the variables interact strongly, to 1 if their effects add up exactly.
    "parabola_fit",  # Along one line through the centre, on the same scale.
    "steepness",  # The slope at one point against the spread of the costs; -1 on a plateau.
)
DESIGNER_FEATURES = (*_LANDSCAPE_FEATURES, *TRAIT_FEATURES, *PROBE_FEATURES)
FACT_FEATURES = (*_LANDSCAPE_FEATURES[:2], *TRAIT_FEATURES[:6])  # They need no cost.
SAMPLE_FEATURES = (*_LANDSCAPE_FEATURES[3:], *PROBE_FEATURES)  # They are 0 on a sample of a few points.
_SIZES, _FAILED, _SHAPE, _MODELS = slice(0, 2), 2, slice(3, 14), slice(14, len(_LANDSCAPE_FEATURES))
RIDGE = 1e-12  # Keeps the factorisation alive when terms coincide, as the square of a binary variable does with it.
MAX_DIGITS = 8
MOST_POINTS = 4096  # The distances of all pairs would take seconds on a huge first batch.


def designer_features(x_unit: Floats, y: Floats, dim: int, budget: int, **traits: float) -> Floats:
    """The values of `DESIGNER_FEATURES` for points in the unit cube, the first at its centre. Always finite.

    `traits` gives those of `TRAIT_FEATURES` and `PROBE_FEATURES` that are not 0, apart from `expensive`.

    Up to two of the sample's points are near copies of another, which measure the traits. The other features leave them
    out. A NaN or infinite cost ranks worst.

    Features:
        log_dim, log_budget_per_dim: 0 at D = 10, and at 1,000 evaluations per variable.
        failed_share, tied_share: Costs that are not finite, and costs that equal the next better one.
        skewness, kurtosis, tail_ratio: The shape of the costs, and the worse half's range against the better half's.
        centre_rank: -1 if the centre is the best point, and 1 if it is the worst.
        centre_distance_cor, best_distance_cor: The correlation of rank with the distance from the centre, and from
            the best other point.
        nbc_mean_ratio, nbc_coeff_var, nbc_fitness_cor, turn_rate: Three `nbc` features and `ic.m0`, on ranks and
            without the centre.
        linear_r2, bowl_r2, separable_r2: The adjusted R² of a plane, of a plane plus one curvature, and with one
            curvature for each variable.
        linear_rank_r2, bowl_rank_r2, separable_rank_r2: The same models, fitted to ranks.
        separable_digits: How many digits of the variance the richest model explains; 1 stands for eight or more.
        slope_concentration: The steepest variable's share of the squared gradient.
        convexity: The balance of upward and downward curvatures.
        expensive: From 0 at a budget of 3,000 evaluations to 1 at 30.
        constraints: From 0.5 for one constraint to 1 for very many.
        equalities, residuals: 1 if there are equalities, and 1 for least squares.
        integer_share, choice_share: The shares of integer and of unordered variables.
        coarse_inputs: 1 if a step as short as a finite difference changes nothing.
        coarse_outputs, roughness: The costs' last digit, and what that short step changes, against their spread.
            They run from 0 at 1e-10 to 1 at 1.
    """
    features = np.zeros(len(DESIGNER_FEATURES))
    traits["expensive"] = math.log10(3000 / max(budget, 1)) / 2
    bounded = (min(max(traits.get(name, 0.0), 0.0), 1.0) for name in TRAIT_FEATURES)
    features[_MODELS.stop :] = [*bounded, *(traits.get(name, 0.0) for name in PROBE_FEATURES)]
    dim = max(dim, 1)
    features[_SIZES] = math.log10(dim) - 1, (math.log10(max(budget, 1) / dim) - 3) / 1.5
    x, y = np.asarray(x_unit, dtype=np.float64), np.asarray(y, dtype=np.float64)
    stride = -(-len(y) // max(MOST_POINTS, 4 * dim)) or 1
    x, y = x[::stride], y[::stride]
    finite = np.isfinite(y)
    features[_FAILED] = 1 - np.count_nonzero(finite) / max(len(y), 1)
    if len(y) < 4 or x.shape[1] == 0 or not finite.any():
        return features

    keys = np.where(finite, y, np.inf)
    order = keys.argsort(kind="stable")
    x, keys = x[order], keys[order]
    ranks = (keys.searchsorted(keys) + keys.searchsorted(keys, side="right") - 1) / (len(y) - 1) - 1
    with np.errstate(all="ignore"):
        # Failures count as the worst finite cost.
        scores = standardized(np.minimum(keys, y[finite].max()))[0]
        features[_SHAPE] = _shape(x, scores, ranks, centre=int(order.argmin()))
        if scores[0] < scores[-1]:
            features[_MODELS] = _models(x, scores, ranks)
    features[~np.isfinite(features)] = 0
    features[_FAILED:] = np.maximum(np.minimum(features[_FAILED:], 1), -1)
    return features


def _shape(x: Floats, scores: Floats, ranks: Floats, centre: int) -> list[float]:
    """Features of the costs' distribution and of distances, for points sorted by cost."""
    count = len(ranks)
    skewness, kurtosis = skewness_and_kurtosis(scores) if scores[0] < scores[-1] else (0.0, 0.0)
    median = scores[count // 2]
    # In many dimensions the centre is the nearest neighbour of every point, and would hide all others.
    others = np.arange(count) != centre
    outer, outer_ranks = x[others], ranks[others]
    _, mean_ratio, _, variation, follower_correlation = nearest_better(outer, outer_ranks)
    return [
        np.count_nonzero(ranks[1:] == ranks[:-1]) / (count - 1),
        math.asinh(skewness) / 3,
        math.asinh(kurtosis) / 5,
        np.tanh(np.log10((scores[-1] - median) / (median - scores[0])) / 2),
        ranks[centre],
        correlation(outer_ranks, _distances(outer, x[centre])),
        correlation(outer_ranks[1:], _distances(outer[1:], outer[0])),
        np.tanh(5 * (mean_ratio - 0.9)),
        np.tanh(5 * variation - 0.5),
        follower_correlation,
        np.tanh(4 * (turn_rate(tour_slopes(outer, outer_ranks, 0)) - 0.6)),
    ]


def _distances(x: Floats, origin: Floats) -> Floats:
    steps = x - origin
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", steps, steps)))


def _models(x: Floats, scores: Floats, ranks: Floats) -> Floats:
    """Fits of three nested models, to costs and to ranks: linear, with one common curvature, with one per variable."""
    count, dim = x.shape
    features = np.zeros(len(DESIGNER_FEATURES))[_MODELS]
    sizes = [size for size in (dim, dim + 1, 2 * dim) if size < count - 1]
    if not sizes:
        return features
    terms = np.empty((2 * dim + 2, count))
    terms[:dim] = x.T - 0.5
    terms[dim:-2] = terms[:dim] ** 2
    terms[dim], terms[-2], terms[-1] = terms[dim:-2].sum(axis=0), scores, ranks
    terms -= terms.sum(axis=1, keepdims=True) / count
    unexplained, coefficients = np.empty((sizes[-1], 2)), np.empty(sizes[-1])
    _fit_nested(terms @ terms.T, RIDGE * count, unexplained, coefficients)
    for model, size in enumerate(sizes):
        features[model:6:3] = 1 - unexplained[size - 1] * ((count - 1) / (count - 1 - size))
    features[6] = -math.log10(min(max(1 - features[len(sizes) - 1], 10.0**-MAX_DIGITS), 1)) / MAX_DIGITS
    effects = coefficients[:dim] ** 2
    features[7] = effects.max() / effects.sum()
    if len(sizes) == 3 and features[6] > 0:
        curvatures = coefficients[dim:]
        curvatures[1:] += curvatures[0]
        features[8] = curvatures.sum() / (np.abs(curvatures).sum() + 1e-3)
    return features


@summing_kernel
def _fit_nested(gram: Floats, ridge: float, unexplained: Floats, coefficients: Floats) -> None:
    """Least squares by a Cholesky factorisation, which overwrites `gram`. Its last two rows are the targets.

    Row k of `unexplained` gets the targets' shares of variance that terms 0 to k leave; `coefficients` gets the first
    target's fit by all `len(coefficients)` terms.
    """
    size, target = len(coefficients), len(gram) - 2
    for k in range(size):
        gram[k, k] += ridge
        for row in range(k, size + 2):
            i = row if row < size else target + row - size
            rest = gram[i, k]
            for j in range(k):
                rest -= gram[i, j] * gram[k, j]
            gram[i, k] = math.sqrt(rest) if i == k else rest / gram[k, k]
        for t in range(2):
            gain = gram[target + t, k] ** 2 / gram[target + t, target + t]
            unexplained[k, t] = (unexplained[k - 1, t] if k else 1.0) - gain
    for k in range(size - 1, -1, -1):
        rest = gram[target, k]
        for j in range(k + 1, size):
            rest -= gram[j, k] * coefficients[j]
        coefficients[k] = rest / gram[k, k]
