"""A run's database file: its format, its checksums, and older formats.

Version 1 lacks the kind, `solutions` and `maps`. Version 2 lacks `checksums`, the `designer`, an episode's
`_NEW_COLUMNS`, and the status 'infeasible'; its `solutions` has columns for the facts of every kind, which do no harm.
"""

import json
import marshal
import sqlite3
import weakref
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...problems.errors import InputError
from ...problems.kinds import KINDS, Kind
from .schema import DATABASE, EPISODE_COLUMNS, INFEASIBLE, OK, ProblemRecord, reading, solution_columns

FORMAT_VERSION = 3
_APPLICATION = int.from_bytes(b"loom")
_PATIENCE_SECONDS = 600  # A reader of a large run holds the writer up.
_TABLES = {
    "run": "key TEXT PRIMARY KEY, value TEXT NOT NULL",
    "problems": f"problem INTEGER PRIMARY KEY, {', '.join(ProblemRecord._fields)}, digest, UNIQUE (identity)",
    "episodes": f"{', '.join(EPISODE_COLUMNS)}, PRIMARY KEY (problem, repeat)",
    "solutions": "{}, PRIMARY KEY (problem, repeat)",  # the kind's `solution_columns`
    "maps": "problem INTEGER PRIMARY KEY, coordinates",
}
_KIND_IN_VERSION_1 = "functions"
_NEW_COLUMNS = {"noisy": "0", "probes": "x''", "designs": "x''", "islands": "x''"}
_WAS_INFEASIBLE = f"status = '{OK}' AND violation > 0"


def checksum(rows: Iterable[tuple[Any, ...]]) -> int:
    """A sum over rows, so that a table's can follow its changes. Version 2 of `marshal` depends on values alone."""
    return sum(zlib.crc32(marshal.dumps(row, 2)) for row in rows)


def _table_checksum(database: sqlite3.Connection, table: str) -> int:
    return checksum(database.execute(f"SELECT * FROM {table}"))


def store_checksums(database: sqlite3.Connection, only: str | None = None) -> None:
    for table in [only] if only else _TABLES:
        database.execute("INSERT OR REPLACE INTO checksums VALUES (?, ?)", (table, _table_checksum(database, table)))


def add_to_checksum(database: sqlite3.Connection, table: str, change: int) -> None:
    database.execute("UPDATE checksums SET total = total + ? WHERE name = ?", (change, table))


def create_tables(database: sqlite3.Connection, kind: Kind) -> None:
    """Make those that are missing. The caller's transaction must end with `store_checksums`."""
    database.execute(f"PRAGMA application_id = {_APPLICATION}")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    for table, columns in (_TABLES | {"checksums": "name TEXT PRIMARY KEY, total"}).items():
        database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns.format(solution_columns(kind))})")


def is_old(database: sqlite3.Connection) -> bool:
    return bool(_pragma(database, "user_version") < FORMAT_VERSION)


def upgrade(database: sqlite3.Connection, kind: Kind) -> None:
    """Bring an older format up to date. The caller's transaction must end with `store_checksums`."""
    database.execute("DROP VIEW temp.episodes")
    for column, value in _NEW_COLUMNS.items():
        database.execute(f"ALTER TABLE episodes ADD COLUMN {column} DEFAULT {value}")
    database.execute(f"UPDATE episodes SET status = '{INFEASIBLE}' WHERE {_WAS_INFEASIBLE}")
    create_tables(database, kind)


def _read_as_new(database: sqlite3.Connection) -> None:
    """A view hides the older table from this connection alone, so the file is not touched."""
    values = _NEW_COLUMNS | {"status": f"CASE WHEN {_WAS_INFEASIBLE} THEN '{INFEASIBLE}' ELSE status END"}
    columns = ", ".join(f"{values.get(column, column)} AS {column}" for column in EPISODE_COLUMNS)
    database.execute(f"CREATE TEMP VIEW episodes AS SELECT {columns} FROM main.episodes")


def connect(folder: Path, verify: bool = True) -> sqlite3.Connection:
    """Open a run's database. It may be empty, if its run was killed before it began."""
    database = sqlite3.connect(folder / DATABASE, timeout=_PATIENCE_SECONDS, check_same_thread=False)
    try:
        with reading(folder), database:
            database.execute("PRAGMA trusted_schema = OFF")
            database.execute("BEGIN")  # A writer must not come between the checks.
            if is_empty(database):
                return database
            if _pragma(database, "application_id") != _APPLICATION:
                raise InputError(f"{folder / DATABASE} is not the database of an optloom run")
            if (version := _pragma(database, "user_version")) > FORMAT_VERSION:
                raise InputError(f"{folder} has format version {version}, and this optloom reads {FORMAT_VERSION}")
            if verify:
                _verify(database, (folder / DATABASE).stat().st_size)
            if is_old(database):
                _read_as_new(database)
    except InputError:
        database.close()
        raise
    return database


def _verify(database: sqlite3.Connection, size: int) -> None:
    # SQLite reads the missing end of a page as zeros.
    if size < (whole := _pragma(database, "page_count") * _pragma(database, "page_size")):
        raise sqlite3.DatabaseError(f"it has {size:,} of its {whole:,} bytes")
    if (verdict := _pragma(database, "integrity_check(1)")) != "ok":  # This holds each index against its table.
        raise sqlite3.DatabaseError(verdict)
    if is_old(database):
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'checksums'").fetchall():
            raise sqlite3.DatabaseError("its format version does not fit its tables")
        return
    stored = dict(database.execute("SELECT name, total FROM checksums"))
    for table in _TABLES:
        if stored.get(table) != _table_checksum(database, table):
            raise sqlite3.DatabaseError(f"the table '{table}' does not match its checksum")


def is_empty(database: sqlite3.Connection) -> bool:
    return not _pragma(database, "page_count")


def read_header(database: sqlite3.Connection) -> dict[str, Any]:
    """`settings`, `versions`, `label`, `kind`, `feature_names`, and the `designer` if there is one."""
    stored = {key: json.loads(value) for key, value in database.execute("SELECT key, value FROM run")}
    return {"kind": _KIND_IN_VERSION_1} | stored


def _pragma(database: sqlite3.Connection, name: str) -> Any:
    [(value,)] = database.execute(f"PRAGMA {name}")
    return value


def stored_kind(folder: Path, header: dict[str, Any]) -> Kind:
    if (name := header["kind"]) not in KINDS:
        raise InputError(f"{folder} holds a run of the unknown kind {name!r:.40}: import the file that adds it")
    return KINDS[name]


class StoredRun:
    """A run's header, and its tables for reading."""

    def __init__(self, folder: Path, verify: bool = True) -> None:
        self.folder = folder
        self._database = connect(folder, verify)
        weakref.finalize(self, self._database.close)
        with reading(folder):
            if is_empty(self._database):
                raise InputError(f"{folder / DATABASE} is empty: the run never began, or the file is damaged")
            header = read_header(self._database)
            self.settings: dict[str, Any] = dict(header["settings"])
            self.versions: dict[str, str] = dict(header["versions"])
            self.kind = stored_kind(folder, header)
            self.label = str(header["label"])
            self.feature_names: tuple[str, ...] = tuple(header["feature_names"])
            self.shape: tuple[int, int] = (self.one("SELECT count(*) FROM problems"), int(self.settings["repeats"]))

    def rows(self, query: str, *parameters: Any) -> Iterator[Any]:
        """The rows of an SQL query on the run's tables, without holding them in memory."""
        with reading(self.folder):
            yield from self._database.execute(query, parameters)

    def one(self, query: str, *parameters: Any) -> Any:
        [(value,)] = self.rows(query, *parameters)
        return value
