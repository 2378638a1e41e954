"""What the suites from other libraries share."""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import InputError


def suite_library(name: str) -> Any:
    """One that the extra `suites` installs."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"this suite needs {error.name}: pip install 'optloom[suites]'") from error


def checked_points(x: ArrayLike, dim: int) -> Floats:
    """One point or a batch. The libraries would answer a wrong shape with NaN, or read past its end."""
    points = np.asarray(x, dtype=float)
    if points.ndim not in (1, 2) or points.shape[-1] != dim:
        raise InputError(f"expected points of {dim} variables, not the shape {points.shape}")
    return points
