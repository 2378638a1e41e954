"""First samples. Each has `per_dim` points per variable, within a tenth of the budget; the first is the centre."""

import numpy as np

from ...problems.arrays import Floats
from ..pipeline.knobs import Knob
from ..pipeline.registry import operator

_sample = operator("sample", per_dim=Knob(0, 1000, 3, steered=False, designed=False))


@_sample
def lhs(rng: np.random.Generator, count: int, dim: int) -> Floats:
    """A Latin hypercube (McKay et al. 1979)."""
    return (rng.random((count, dim)).argsort(axis=0) + rng.random((count, dim))) / count


@_sample
def uniform(rng: np.random.Generator, count: int, dim: int) -> Floats:
    """Independent uniform points."""
    return rng.random((count, dim))


@_sample
def gaussian(rng: np.random.Generator, count: int, dim: int) -> Floats:
    """Normal points about the centre, with a fifth of the box as deviation."""
    return rng.normal(0.5, 0.2, (count, dim))


@_sample
def sobol(rng: np.random.Generator, count: int, dim: int) -> Floats:
    """A scrambled Sobol sequence."""
    from scipy.stats import qmc

    return qmc.Sobol(dim, rng=rng).random_base2((count - 1).bit_length())[:count]


@_sample
def halton(rng: np.random.Generator, count: int, dim: int) -> Floats:
    """A scrambled Halton sequence."""
    from scipy.stats import qmc

    return np.ascontiguousarray(qmc.Halton(dim, rng=rng).random(count))
