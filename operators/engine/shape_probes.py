"""Four points of the first sample that test, exactly, whether the objective is separable, and quadratic."""

import math

import numpy as np

from ...problems.arrays import Flags, Floats
from .traits import PROBES

_SAME = 1e-12  # in the unit cube


def shape_probes(point: Floats, half: Flags) -> Floats:
    """The point and the centre with `half` of their variables swapped; then two more points of their line."""
    return np.array([np.where(half, point, 0.5), np.where(half, 0.5, point), 1 - point, (point + 0.5) / 2])


def shape_features(x: Floats, y: Floats) -> tuple[float, float]:
    """How exactly the costs pass the two tests, from 0 to 1; 0 too if the sample lacks the probes."""
    centres = np.flatnonzero((x == 0.5).all(axis=1))
    if not len(centres) or len(x) < centres[0] + 6:
        return 0.0, 0.0
    c = int(centres[0])
    swapped = np.flatnonzero(abs(x[c + 2 : -3] + x[c + 3 : -2] - x[c] - x[c + 1]).max(axis=1) < _SAME)
    if not len(swapped):
        return 0.0, 0.0
    (centre, point), (first, second, mirror, middle) = y[c : c + 2], y[c + 2 + swapped[0] :][:4]
    with np.errstate(all="ignore"):
        interaction = (centre - first) + (point - second)
        # A parabola through -1, 0 and 1 has these weights at 1/2.
        bend = (middle - centre) - 0.375 * (point - centre) + 0.125 * (mirror - centre)
        return _exactness(interaction, [centre, point, first, second]), _exactness(
            bend, [centre, point, mirror, middle]
        )


def steepness(x: Floats, y: Floats) -> float:
    """The slope at the sample's first probe against the spread of its costs, on a log scale; 0 without a probe."""
    distances, finite = abs(np.diff(x, axis=0)).max(axis=1, initial=0), np.sort(y[np.isfinite(y)])
    rows = np.flatnonzero(abs(distances - PROBES[0]) < 1e-3 * PROBES[0])
    if not (len(rows) and len(finite)):
        return 0.0
    with np.errstate(all="ignore"):
        slope = (
            abs(y[rows[0] + 1] - y[rows[0]]) / PROBES[0] / (finite[-1 - len(finite) // 4] - finite[len(finite) // 4])
        )
        return float(np.nan_to_num(np.tanh(np.log10(slope / math.sqrt(x.shape[1])) / 2 - 0.3)))


def _exactness(error: float, costs: list[float]) -> float:
    digits = -np.log10(abs(error) / (np.max(costs) - np.min(costs)) + 1e-300)
    return float(np.tanh(digits / 3)) if digits > 0 else 0.0
