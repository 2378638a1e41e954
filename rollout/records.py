"""The rows of a run's database, and its format."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..problems.errors import InputError
from ..problems.kinds import FUNCTIONS, Kind
from ..problems.measures import Trace

FORMAT_VERSION = 2  # Version 1 lacks the kind, `solutions` and `maps`, which a run of functions does not use.
DATABASE = "run.sqlite"
OK = "ok"
MISSING = "missing"
_APPLICATION = int.from_bytes(b"loom")
_PATIENCE_SECONDS = 600  # A reader of a large run holds the writer up.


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
    solution: SolutionRecord | None = None  # has a table of its own, since it can be large


EPISODE_COLUMNS = EpisodeRecord._fields[:-1]
GAP = "100.0 * (best_cost - optimum) / iif(optimum, abs(optimum), 1)"
SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE run (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    f"""CREATE TABLE problems (problem INTEGER PRIMARY KEY, {", ".join(ProblemRecord._fields)}, digest,
        UNIQUE (identity))""",
    f"CREATE TABLE episodes ({', '.join(EPISODE_COLUMNS)}, PRIMARY KEY (problem, repeat))",
    f"""CREATE TABLE solutions (problem, repeat, {", ".join(SolutionRecord._fields)},
        PRIMARY KEY (problem, repeat))""",
    "CREATE TABLE maps (problem INTEGER PRIMARY KEY, coordinates)",
)


def episode_tables(kind: Kind) -> str:
    return "episodes JOIN problems USING (problem)" + " LEFT JOIN solutions USING (problem, repeat)" * kind.built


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


def connect(folder: Path) -> sqlite3.Connection:
    """Open a run's database and check it. It may be empty, if its run was killed before it began."""
    database = sqlite3.connect(folder / DATABASE, timeout=_PATIENCE_SECONDS, check_same_thread=False)
    try:
        with reading(folder):
            database.execute("PRAGMA trusted_schema = OFF")
            if is_empty(database):
                return database
            if _pragma(database, "application_id") != _APPLICATION:
                raise InputError(f"{folder / DATABASE} is not the database of an optloom run")
            if (version := _pragma(database, "user_version")) > FORMAT_VERSION:
                raise InputError(f"{folder} has format version {version}, and this optloom reads {FORMAT_VERSION}")
            if (verdict := _pragma(database, "quick_check(1)")) != "ok":
                raise sqlite3.DatabaseError(verdict)
    except InputError:
        database.close()
        raise
    return database


def is_empty(database: sqlite3.Connection) -> bool:
    return not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]


def read_header(database: sqlite3.Connection) -> dict[str, Any]:
    """`settings`, `versions`, `label`, `kind` and `feature_names`."""
    stored = {key: json.loads(value) for key, value in database.execute("SELECT key, value FROM run")}
    return {"kind": FUNCTIONS.name} | stored


def _pragma(database: sqlite3.Connection, name: str) -> Any:
    return database.execute(f"PRAGMA {name}").fetchone()[0]
