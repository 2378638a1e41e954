"""What an episode stores of its objective, so that a change to that can be noticed."""

from typing import NamedTuple

import numpy as np

from .arrays import Floats


class StoredPoint(NamedTuple):
    """What one finished episode tells of its objective."""

    problem: int
    probes: bytes
    best_x: bytes
    best_cost: float
    violation: float


class Probes(NamedTuple):
    """Evaluations of one episode by which its objective is known. A row is a point in the box, then its values."""

    typical: Floats  # a row to evaluate again on resuming, or none
    shared: Floats  # rows at points that other runs of the problem evaluate too
    steady: bool  # whether the objective is known to have no noise


def pack_probes(probes: Probes) -> bytes:
    """The number of typical rows, the length of a row and `steady`; then all rows."""
    return np.concatenate(
        [(*probes.typical.shape, probes.steady), probes.typical, probes.shared], axis=None, dtype="<f8"
    ).tobytes()


def read_probes(packed: bytes) -> Probes:
    numbers = np.frombuffer(packed, "<f8") if packed else np.array([0, 1.0, 0])
    rows = numbers[3:].reshape(-1, int(numbers[1]))
    return Probes(rows[: int(numbers[0])], rows[int(numbers[0]) :], bool(numbers[2]))
