"""Writing a run folder: one writer at a time, results as they arrive, and nothing overwritten."""

import csv
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any, TextIO

from filelock import FileLock, Timeout

from ..problems.errors import InputError
from .records import DATABASE, OK, SCHEMA, EpisodeRecord, ProblemRecord, connect, is_empty, read_header, reading

BOARD_FOLDER = "tensorboard"
CSV_COLUMNS = (
    *("problem", "dim", "repeat", "budget", "evaluations", "reward", "score", "best_cost", "seconds", "status"),
    *("pipeline", "family", "optimum", "violation", "generations", "cause"),
)
_CSV_QUERY = f"SELECT name, {', '.join(CSV_COLUMNS[1:])} FROM episodes JOIN problems USING (problem)"
_OWN_FILES = ("results.csv", "operators.csv", "settings.json", BOARD_FOLDER)
_PAGE = 4096

# A problem's record, and a digest of what the record leaves out.
Described = tuple[ProblemRecord, str]


def spreadsheet_safe(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str) and (value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value


def _write_rows(file: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(file).writerows(map(spreadsheet_safe, row) for row in rows)


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self._database = database

    def create(self, header: dict[str, Any], problems: Iterable[Described]) -> None:
        with self._database as database:
            database.execute("BEGIN")
            for statement in SCHEMA:
                database.execute(statement)
            database.executemany("INSERT INTO run VALUES (?, ?)", [(k, json.dumps(v)) for k, v in header.items()])
            for index, (record, digest) in enumerate(problems):
                try:
                    database.execute("INSERT INTO problems VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (index, *record, digest))
                except sqlite3.IntegrityError:
                    raise InputError(f"the problem {record.name!r} with dim {record.dim} is given twice") from None

    def check_same(self, header: dict[str, Any], problems: Iterable[Described]) -> None:
        with reading(self.folder):
            stored = dict(read_header(self._database)["settings"])
        difference = _difference(stored, json.loads(json.dumps(header["settings"]))) or self._other_problem(problems)
        if difference:
            raise InputError(f"{self.folder} holds a run with other settings ({difference}); choose another folder")

    def _other_problem(self, problems: Iterable[Described]) -> str:
        rows = self._database.execute("SELECT * FROM problems ORDER BY problem")
        for row, described in zip_longest(rows, problems):
            if row is None or described is None:
                return "the number of problems differs"
            record, digest = described
            if difference := _difference(ProblemRecord(*row[1:-1])._asdict(), record._asdict()):
                return f"problem {row[0]}: {difference}"
            if row[-1] != digest:
                return f"the code, arguments or bounds of the problem {record.name!r} changed"
        return ""

    def finished(self) -> Iterator[tuple[float, float | None, float]]:
        """Reward, score and best cost of each finished episode, in the order of arrival."""
        query = "SELECT reward, score, best_cost FROM episodes WHERE status = ? ORDER BY rowid"
        return self._database.execute(query, (OK,))

    def pending(self, problems: int, repeats: int) -> Iterator[tuple[int, int]]:
        """(problem, repeat) of each missing or failed episode, read a page at a time."""
        query = "SELECT problem, repeat FROM episodes WHERE (problem, repeat) BETWEEN (?, ?) AND (?, ?) AND status = ?"
        for start in range(0, problems * repeats, _PAGE):
            page = [divmod(index, repeats) for index in range(start, min(start + _PAGE, problems * repeats))]
            done = set(self._database.execute(query, (*page[0], *page[-1], OK)))
            yield from (key for key in page if key not in done)

    def add(self, records: Sequence[EpisodeRecord]) -> None:
        with writing(self.folder):
            with self._database as database:
                last = database.execute("SELECT coalesce(max(rowid), 0) FROM episodes").fetchone()[0]
                # A new row takes the next rowid even where it replaces the last one, so the new rows can be found.
                places = ", ".join("?" * (1 + len(EpisodeRecord._fields)))
                database.executemany(
                    f"INSERT OR REPLACE INTO episodes (rowid, {', '.join(EpisodeRecord._fields)}) VALUES ({places})",
                    [(rowid, *record) for rowid, record in enumerate(records, last + 1)],
                )
            with (self.folder / "results.csv").open("a", encoding="utf-8", newline="") as file:
                _write_rows(file, database.execute(f"{_CSV_QUERY} WHERE episodes.rowid > ?", (last,)))

    def write_results(self, *, failed_too: bool) -> None:
        """results.csv anew, in order. Failed rows are left out while they are tried again."""
        query = f"{_CSV_QUERY} WHERE ? OR status = ? ORDER BY episodes.problem, repeat"
        with writing(self.folder), _replacing(self.folder / "results.csv") as file:
            _write_rows(file, [CSV_COLUMNS])
            _write_rows(file, self._database.execute(query, (failed_too, OK)))

    def write_operators(self, counts: dict[str, int]) -> None:
        with writing(self.folder), _replacing(self.folder / "operators.csv") as file:
            _write_rows(file, [("operator", "count"), *counts.items()])

    def write_settings(self) -> None:
        header = read_header(self._database)
        with writing(self.folder), _replacing(self.folder / "settings.json") as file:
            print(json.dumps({key: header[key] for key in ("label", "settings", "versions")}, indent=2), file=file)


@contextmanager
def open_store(folder: Path, header: dict[str, Any], problems: Iterable[Described]) -> Iterator[Store]:
    """Begin a run in `folder`, or resume the one there if it has the same settings and problems."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the run needs a folder")
    with ExitStack() as stack:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(folder / ".lock", timeout=0))
            except Timeout:
                raise InputError(f"another run is writing to {folder}") from None
            strangers = [name for name in _OWN_FILES if (folder / name).exists()]
            if strangers and not ((folder / DATABASE).exists() and (folder / DATABASE).stat().st_size):
                raise InputError(f"{folder} has {strangers[0]} but no run to resume; choose another folder")
            database = stack.enter_context(closing(connect(folder)))
            store = Store(folder, database)
            (store.create if is_empty(database) else store.check_same)(header, problems)
        store.write_settings()
        store.write_results(failed_too=False)
        yield store
