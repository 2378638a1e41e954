"""The rows of a run's database."""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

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
    """In its table, the facts have the columns that the kind names."""

    facts: Sequence[float]
    trade_offs: bytes
    packed: bytes  # JSON, by zlib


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
    designs: bytes = b""  # see `pack_designs`
    islands: bytes = b""  # see `pack_islands`
    solution: SolutionRecord | None = None  # has a table of its own, since it can be large


EPISODE_COLUMNS = EpisodeRecord._fields[:-1]
_ERROR = "CASE WHEN NOT noisy THEN best_cost - optimum END"
_DERIVED = {"error": _ERROR, "gap": "100.0 * (best_cost - optimum) / coalesce(nullif(abs(optimum), 0), 1)"}
BELOW_OPTIMUM = f"{_ERROR} < -{SOLVED_ERROR} - 1e-9 * abs(optimum)"


def sql(column: str) -> str:
    """A column of `episode_tables`, or the expression for a measure that follows from them."""
    return _DERIVED.get(column, column)


def episode_tables(kind: Kind) -> str:
    return "episodes JOIN problems USING (problem)" + " LEFT JOIN solutions USING (problem, repeat)" * bool(kind.facts)


def solution_columns(kind: Kind) -> str:
    """The solution is last, so that reading the others need not pass over it."""
    return ", ".join(["problem", "repeat", *kind.facts, "trade_offs", "solution"])


def pack_floats(values: ArrayLike | None) -> bytes:
    return b"" if values is None else np.asarray(values, "<f8").tobytes()


def read_trace(evaluations: bytes, costs: bytes) -> Trace:
    return Trace(np.frombuffer(evaluations, "<i8"), np.frombuffer(costs, "<f8"))


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (sqlite3.Error, zlib.error, ValueError, TypeError, LookupError) as error:
        raise InputError(f"{folder / DATABASE} is damaged: {' '.join(str(error).split())[:200]}") from error
