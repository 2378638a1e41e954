"""Small statistics that the feature sets share. An undefined one is NaN."""

import math

import numpy as np
from numpy.typing import NDArray

from ...jit.kernels import summing_kernel

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def standardized(values: Floats) -> tuple[Floats, Floats]:
    """Each column at mean 0 and variance 1, and the divisors that were used. A constant column becomes 0."""
    # Exactly 0 in a constant column, which subtracting the mean does not promise. Halves cannot overflow.
    shifted = values / 2 - values[0] / 2
    reach = np.abs(shifted).max(axis=0)
    reach = reach + (reach == 0)
    shifted /= reach  # Squares neither overflow nor vanish.
    shifted -= shifted.sum(axis=0) / len(values)
    spread = np.sqrt((shifted * shifted).sum(axis=0) / len(values))
    spread = spread + (spread == 0)
    return shifted / spread, reach * spread * 2


def deviation(values: Floats) -> float:
    """The sample standard deviation."""
    centred = values - values.sum() / np.float64(len(values))
    return np.sqrt(centred @ centred / (len(values) - 1))  # type: ignore[no-any-return]


@summing_kernel
def correlation(first: Floats, second: Floats) -> float:
    """Pearson's."""
    first_mean, second_mean = first.sum() / len(first), second.sum() / len(second)
    product, first_square, second_square = 0.0, 0.0, 0.0
    for i in range(len(first)):
        product += (first[i] - first_mean) * (second[i] - second_mean)
        first_square += (first[i] - first_mean) ** 2
        second_square += (second[i] - second_mean) ** 2
    return product / math.sqrt(first_square * second_square)


def adjusted_r2(unexplained: float, count: int, terms: int) -> float:
    """From the share of variance that a model with an intercept and `terms` more coefficients leaves."""
    return 1 - unexplained * (count - 1) / (count - terms - 1) if count != terms + 1 else np.nan
