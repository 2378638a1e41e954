"""F3, F5 and F9 of CEC 2022 as the organisers' code computes them. ioh has their data, but other formulas.

Source: Kumar, Price, Mohamed, Hadi and Suganthan (2021). Where the report and the code differ, this follows the code,
which gave the published results.
"""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats

_SIGMAS = np.array([10.0, 20, 30, 40, 50])
_BIASES = np.array([0.0, 200, 300, 100, 400])


def _rotated(y: Floats, matrices: Floats) -> Floats:
    """Without BLAS, whose rounding would depend on the size of the batch."""
    return np.asarray((matrices * y[..., None, :]).sum(axis=-1))


def _schaffer(x: Floats, shifts: Floats, _: Floats) -> Any:
    """Schaffer's F7, neither scaled nor rotated."""
    squares = (x - shifts[0]) ** 2
    s = np.sqrt(squares[:, :-1] + squares[:, 1:])
    return 600 + (np.sqrt(s) * (1 + np.sin(50 * s**0.2) ** 2)).mean(axis=1) ** 2


def _levy(x: Floats, shifts: Floats, matrices: Floats) -> Any:
    """Rotated, and not scaled."""
    w = 1 + _rotated(x - shifts[0], matrices[0]) / 4
    inner = ((w[:, :-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:, :-1] + 1) ** 2)).sum(axis=1)
    last = (w[:, -1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[:, -1]) ** 2)
    return 900 + (np.sin(np.pi * w[:, 0]) ** 2 + inner + last)


def _composition(x: Floats, shifts: Floats, matrices: Floats) -> Any:
    """Rosenbrock, an ellipsoid, a bent cigar and a discus, all rotated, and an ellipsoid that is not."""
    dim = x.shape[1]
    y = x[:, None] - shifts[:5]
    z = _rotated(y[:, :4], matrices[:4])
    r, squares, steepness = 1 + 0.02048 * z[:, 0], z**2, np.logspace(0, 6, dim)
    parts = [
        (100 * (r[:, :-1] ** 2 - r[:, 1:]) ** 2 + (r[:, :-1] - 1) ** 2).sum(axis=1),
        1e-6 * (steepness * squares[:, 1]).sum(axis=1),
        1e-26 * (squares[:, 2, 0] + 1e6 * squares[:, 2, 1:].sum(axis=1)),
        1e-6 * (1e6 * squares[:, 3, 0] + squares[:, 3, 1:].sum(axis=1)),
        1e-6 * (steepness * y[:, 4] ** 2).sum(axis=1),
    ]
    apart = np.maximum((y**2).sum(axis=2), 1e-198)  # A part weighs 1e99 at its own optimum.
    weights = np.exp(-apart / (2 * dim * _SIGMAS**2)) / np.sqrt(apart)
    weights[~weights.any(axis=1)] = 1
    return 2300 + (weights * (np.column_stack(parts) + _BIASES)).sum(axis=1) / weights.sum(axis=1)


CORRECTED = {3: _schaffer, 5: _levy, 9: _composition}


def corrected_function(number: int, dim: int) -> Callable[[ArrayLike], Any]:
    """The cost of one point, or the costs of a batch."""
    data = files("ioh") / "static" / "cec_transformations" / "2022"
    shifts, matrices = (
        np.loadtxt((data / name).read_text().splitlines(), ndmin=2)
        for name in (f"shift_data_{number}.txt", f"M_{number}_D{dim}.txt")
    )
    shifts, matrices = shifts[:, :dim], matrices.reshape(-1, dim, dim)

    def costs(x: ArrayLike) -> Any:
        values = CORRECTED[number](np.atleast_2d(x), shifts, matrices)
        return values if np.ndim(x) == 2 else float(values[0])

    return costs
