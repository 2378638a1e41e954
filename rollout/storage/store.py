"""Writing a run folder: one writer at a time, results as they arrive, and nothing overwritten."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ...problems.atomic import replacing
from ...problems.digests import digests_differ
from ...problems.errors import InputError
from ...problems.kinds import KINDS, Kind
from ...problems.probes import StoredPoint
from .database import (
    add_to_checksum,
    checksum,
    connect,
    create_tables,
    is_empty,
    is_old,
    read_header,
    store_checksums,
    stored_kind,
    upgrade,
)
from .schema import (
    DATABASE,
    EPISODE_COLUMNS,
    FINISHED,
    Described,
    EpisodeRecord,
    ProblemRecord,
    pack_floats,
    reading,
    solution_columns,
)
from .solutions import SOLUTIONS_FOLDER, SolutionFiles
from .tables import IN_ORDER, episode_columns, episode_query, write_rows, write_table

BOARD_FOLDER = "tensorboard"
OPERATORS_FILE = "operators.csv"
_OWN_FILES = ("results.csv", OPERATORS_FILE, "settings.json", BOARD_FOLDER)
_PAGE = 4096
_STORED_POINTS = f"SELECT min(repeat), {', '.join(StoredPoint._fields)} FROM episodes WHERE {FINISHED} GROUP BY problem"

Recheck = Callable[[Iterable[StoredPoint]], str]


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"cannot write to {folder}: {cause}. If the disk is full, make room and resume; stored results are safe"
        ) from error


def _difference(stored: dict[str, Any], given: dict[str, Any]) -> str:
    def describe(name: str) -> str:
        old, new = stored.get(name), given.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            return f"{name} changed: {', '.join(key for key in old | new if old.get(key) != new.get(key))}"
        return f"{name} was {old!r} and is now {new!r}"

    return "; ".join(describe(name) for name in stored | given if stored.get(name) != given.get(name))


class Store:
    def __init__(self, folder: Path, database: sqlite3.Connection, kind: Kind) -> None:
        self.folder = folder
        self.kind = kind
        self._database = database
        self._solution_files: SolutionFiles | None = None
        self._feature_names: tuple[Sequence[str], Sequence[str]] = (), ()  # those of new records, and the run's

    def create(self, header: dict[str, Any], problems: Iterable[Described]) -> None:
        with self._database as database:
            database.execute("BEGIN")
            create_tables(database, self.kind)
            database.executemany("INSERT INTO run VALUES (?, ?)", [(k, json.dumps(v)) for k, v in header.items()])
            for index, (record, digest, coordinates) in enumerate(problems):
                try:
                    database.execute("INSERT INTO problems VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (index, *record, digest))
                except sqlite3.IntegrityError:
                    raise InputError(f"the problem {record.name!r} with dim {record.dim} is given twice") from None
                if coordinates:
                    database.execute("INSERT INTO maps VALUES (?, ?)", (index, coordinates))
            store_checksums(database)

    def resume(self, header: dict[str, Any], problems: Callable[[], Iterable[Described]], recheck: Recheck) -> None:
        """Refuse another run's folder, and leave it as it is. Bring this run's up to date."""
        database = self._database
        with reading(self.folder):
            stored_header = read_header(database)
            stored, kind = dict(stored_header["settings"]), stored_kind(self.folder, stored_header)
        if kind.name != self.kind.name:
            raise InputError(f"{self.folder} holds a run of {kind.plural}; choose another folder")
        given = json.loads(json.dumps(header["settings"]))
        stored.pop("optloom", None)  # Before format 3 the version was a setting, and objectives' files had digests.
        if old := is_old(database):
            stored["files"] = {name: stored["files"].get(name, digest) for name, digest in given["files"].items()}
        difference = _difference(stored, given) or self._other_problem(problems())
        if not difference and kind.rechecks and database.execute(f"{_STORED_POINTS} LIMIT 1").fetchall():
            with closing(database.execute(_STORED_POINTS)) as rows:
                difference = recheck(StoredPoint(*row[1:]) for row in rows)
        if difference:
            raise InputError(f"{self.folder} holds a run with other settings ({difference}); choose another folder")
        self._feature_names = tuple(header["feature_names"]), tuple(stored_header["feature_names"])
        versions, now = stored_header["versions"], header["versions"]["optloom"]
        if now != versions["optloom"]:
            versions["resumed with"] = now
        with writing(self.folder), database:
            database.execute("BEGIN")
            if old:
                upgrade(database, kind)
                digests = ((described.digest, index) for index, described in enumerate(problems()))
                database.executemany("UPDATE problems SET digest = ? WHERE problem = ?", digests)
            for key, value in (("settings", given), ("versions", versions), ("designer", header.get("designer"))):
                database.execute("INSERT OR REPLACE INTO run VALUES (?, ?)", (key, json.dumps(value)))
            store_checksums(database, None if old else "run")

    def _other_problem(self, problems: Iterable[Described]) -> str:
        rows = self._database.execute("SELECT * FROM problems ORDER BY problem")
        for row, described in zip_longest(rows, problems):
            if row is None or described is None:
                return "the number of problems differs"
            record, digest, _ = described
            if difference := _difference(ProblemRecord(*row[1:-1])._asdict(), record._asdict()):
                return f"problem {row[0]}: {difference}"
            if digests_differ(row[-1], digest):
                return f"{self.kind.content} of the problem {record.name!r} changed"
        return ""

    def finished(self) -> Iterator[tuple[float, float | None]]:
        """Reward and score of each finished episode, in the order of arrival."""
        return self._database.execute(f"SELECT reward, score FROM episodes WHERE {FINISHED} ORDER BY rowid")

    def pending(self, problems: int, repeats: int) -> Iterator[tuple[int, int]]:
        """(problem, repeat) of each missing or failed episode, read a page at a time."""
        query = f"SELECT problem, repeat FROM episodes WHERE (problem, repeat) BETWEEN (?, ?) AND (?, ?) AND {FINISHED}"
        for start in range(0, problems * repeats, _PAGE):
            page = [divmod(index, repeats) for index in range(start, min(start + _PAGE, problems * repeats))]
            done = set(self._database.execute(query, (*page[0], *page[-1])))
            yield from (key for key in page if key not in done)

    def add(self, records: Sequence[EpisodeRecord]) -> None:
        solved = [(record.problem, record.repeat, record.solution) for record in records if record.solution]
        with writing(self.folder):
            with self._database as database:
                last = database.execute("SELECT coalesce(max(rowid), 0) FROM episodes").fetchone()[0]
                replaced = self._checksum("episodes", records)
                # A new row takes the next rowid even where it replaces the last one, so the new rows can be found.
                places = ", ".join("?" * (1 + len(EPISODE_COLUMNS)))
                database.executemany(
                    f"INSERT OR REPLACE INTO episodes (rowid, {', '.join(EPISODE_COLUMNS)}) VALUES ({places})",
                    [(rowid, *self._with_own_features(record)[:-1]) for rowid, record in enumerate(records, last + 1)],
                )
                for problem, repeat, (facts, *arrays) in solved:
                    row = (problem, repeat, *facts, *arrays)
                    columns, places = solution_columns(self.kind), ", ".join("?" * len(row))
                    database.execute(f"INSERT INTO solutions ({columns}) VALUES ({places})", row)
                # As they are stored, which is not always as they were given: NaN becomes NULL.
                added = checksum(database.execute("SELECT * FROM episodes WHERE rowid > ?", (last,)))
                add_to_checksum(database, "episodes", added - replaced)
                if solved:
                    add_to_checksum(database, "solutions", self._checksum("solutions", solved))
            with (self.folder / "results.csv").open("a", encoding="utf-8", newline="") as file:
                write_rows(file, database.execute(f"{episode_query(self.kind)} WHERE episodes.rowid > ?", (last,)))
            if self._solution_files:
                for problem, repeat, solution in solved:
                    self._solution_files.write(problem, repeat, solution.packed)

    def _with_own_features(self, record: EpisodeRecord) -> EpisodeRecord:
        """A run that another version began keeps its list of features."""
        given, own = self._feature_names
        if given == own or not record.features:
            return record
        values = dict(zip(given, np.frombuffer(record.features, "<f8"), strict=False))
        return record._replace(features=pack_floats([values.get(name, np.nan) for name in own]))

    def _checksum(self, table: str, keyed: Iterable[tuple[Any, ...]]) -> int:
        query = f"SELECT * FROM {table} WHERE problem = ? AND repeat = ?"
        return checksum(row for item in keyed for row in self._database.execute(query, item[:2]))

    def keep_solution_files(self) -> None:
        """Write those that an interruption left out, and from now on each as it arrives."""
        if SOLUTIONS_FOLDER not in self.kind.outputs:
            return
        names = [name for (name,) in self._database.execute("SELECT name FROM problems ORDER BY problem")]
        self._solution_files = files = SolutionFiles(self.folder, self.kind, names)
        query = "SELECT solution FROM solutions WHERE problem = ? AND repeat = ?"
        for key in self._database.execute("SELECT problem, repeat FROM solutions"):
            if not files.path(*key).exists():
                files.write(*key, *self._database.execute(query, key).fetchone())

    def write_results(self, *, failed_too: bool) -> None:
        """results.csv anew, in order. Failed rows are left out while they are tried again."""
        query = f"{episode_query(self.kind)} WHERE ? OR {FINISHED} {IN_ORDER}"
        with writing(self.folder):
            rows = self._database.execute(query, (failed_too,))
            write_table(self.folder / "results.csv", episode_columns(self.kind), rows)

    def write_settings(self) -> None:
        header = read_header(self._database)
        with writing(self.folder), replacing(self.folder / "settings.json", "w") as file:
            print(json.dumps({key: header[key] for key in ("label", "settings", "versions")}, indent=2), file=file)


@contextmanager
def open_store(
    folder: Path, header: dict[str, Any], problems: Callable[[], Iterable[Described]], recheck: Recheck
) -> Iterator[Store]:
    """Begin a run in `folder`, or resume the one there if it has the same settings and problems."""
    kind = KINDS[header["kind"]]
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the run needs a folder")
    with ExitStack() as stack:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(folder / ".lock", timeout=0))
            except Timeout:
                raise InputError(f"another run is writing to {folder}") from None
            strangers = [name for name in _OWN_FILES + kind.outputs if (folder / name).exists()]
            if strangers and not ((folder / DATABASE).exists() and (folder / DATABASE).stat().st_size):
                raise InputError(f"{folder} has {strangers[0]} but no run to resume; choose another folder")
            database = stack.enter_context(closing(connect(folder)))
            store = Store(folder, database, kind)
            if fresh := is_empty(database):
                store.create(header, problems())
        if not fresh:
            store.resume(header, problems, recheck)
        store.write_settings()
        store.write_results(failed_too=False)
        yield store
