"""The rows of a run's database."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...problems.arrays import Floats
from ...problems.errors import InputError
from ...problems.kinds import Kind
from ...problems.measures import SOLVED_ERROR, Trace

DATABASE = "run.sqlite"
OK = "ok"
INFEASIBLE = "infeasible"
MISSING = "missing"
FINISHED = f"status IN ('{OK}', '{INFEASIBLE}')"


class ProblemRecord(NamedTuple):
    name: str
    identity: str
    family: str
    dim: int
    budget: int
    optimum: float | None


class Described(NamedTuple):
    record: ProblemRecord
    digest: str  # of what the record leaves out
    coordinates: bytes = b""


class SolutionRecord(NamedTuple):
    """An episode's routes or trees, and what tables say of them: of trees, about the best."""

    routes: int | None = None
    accesses: int | None = None
    bytes_per_rule: float | None = None
    update_cost: int | None = None
    trade_offs: bytes = b""  # each tree's bytes per rule and accesses
    solution: bytes = b""  # JSON, by zlib. Last, so that reading the others need not pass over it


class EpisodeRecord(NamedTuple):
    """`problem` is an index. Arrays are little-endian 64-bit numbers; a failed episode has no measures."""

    problem: int
    repeat: int
    status: str
    cause: str
    seconds: float
    pipeline: str = ""
    operators: str = ""
    evaluations: int = 0
    generations: int = 0
    reward: float | None = None
    score: float | None = None
    best_cost: float | None = None
    violation: float | None = None
    start_cost: float | None = None
    best_x: bytes = b""
    trace_evaluations: bytes = b""
    trace_costs: bytes = b""
    features: bytes = b""
    noisy: bool = False  # its costs are lucky draws, so it has no score
    probes: bytes = b""  # see `pack_probes`
    solution: SolutionRecord | None = None  # has a table of its own, since it can be large


EPISODE_COLUMNS = EpisodeRecord._fields[:-1]
GAP = "100.0 * (best_cost - optimum) / coalesce(nullif(abs(optimum), 0), 1)"
ERROR = "CASE WHEN NOT noisy THEN best_cost - optimum END"
BELOW_OPTIMUM = f"{ERROR} < -{SOLVED_ERROR} - 1e-9 * abs(optimum)"


def episode_tables(kind: Kind) -> str:
    return "episodes JOIN problems USING (problem)" + " LEFT JOIN solutions USING (problem, repeat)" * kind.built


def read_trace(evaluations: bytes, costs: bytes) -> Trace:
    return Trace(np.frombuffer(evaluations, "<i8"), np.frombuffer(costs, "<f8"))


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


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (sqlite3.Error, zlib.error, ValueError, TypeError, LookupError) as error:
        raise InputError(f"{folder / DATABASE} is damaged: {' '.join(str(error).split())[:200]}") from error
