"""A routing problem from a table of stops, as an analyst keeps it in a spreadsheet."""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..lines import MAX_NUMBER, Line, plain_stem
from .columns import HEADINGS, columns_of, find_header
from .delimited import Numbers, Row, rows_of, table_lines
from .matrix_files import name_key, read_matrix
from .metrics import on_earth
from .problem import MAX_TASKS, PlaceError, Routing, cvrp, split_delivery, time_windows

OPEN_END = 1e8  # in place of a due time that is left empty
_CLOCK = re.compile(r"(\d{1,2}):([0-5]\d)(?::([0-5]\d))?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)
_DEPOT_NAMES = ("depot", "warehouse")
_log = logging.getLogger("optloom")

FilePath = str | PathLike[str]


@dataclass(frozen=True)
class Stops:
    """A problem with what people need to read its routes. `names` begin with the depot's."""

    problem: Routing
    names: Sequence[str]
    unit: str = ""  # of distances, if it is known
    has_times: bool = True  # whether travel times are known
    has_clock: bool = False  # whether times are minutes, shown as 8:30
    has_loads: bool = True
    is_geographic: bool = False  # whether the coordinates are kilometres east and north of the depot
    headings: Mapping[str, str] = field(default_factory=dict)  # of the columns that were read, by role


def clock_minutes(text: str) -> float | None:
    """Of 8:30, 08:30:00 or 8:30 PM; None if it is no such time."""
    if not (found := _CLOCK.fullmatch(text.strip())) or (found[4] and int(found[1]) > 12):
        return None
    hours = int(found[1]) % 12 + 12 * (found[4].lower() == "p") if found[4] else int(found[1])
    return 60 * hours + int(found[2]) + int(found[3] or 0) / 60


def is_stop_table(head: Sequence[Line]) -> bool:
    """By its first lines, which must name coordinates."""
    found = find_header(head[0].path, [line.text for line in head], {})
    return found is not None and bool(columns_of(found[1], {}).keys() & {"x", "latitude"})


class _Table:
    """The rows of stops in the file's order, and the values of their cells."""

    def __init__(self, path: Path, chosen: Mapping[str, str], encoding: str, decimal: str | None) -> None:
        lines = table_lines(path, encoding)
        if not (found := find_header(path, lines, chosen)):
            example = "name, latitude, longitude, demand"
            raise InputError(f"{path} has no row of headings, such as {example}; --columns names yours")
        separator, self.header = found
        self.columns = columns_of(self.header, chosen)
        self.rows = [row for row in rows_of(path, lines, separator) if row.line.number > self.header.line.number]
        if not 2 <= len(self.rows) <= MAX_TASKS + 1:
            raise self.header.line.error(f"expected a depot and 1 to {MAX_TASKS:,} stops, not {len(self.rows):,} rows")
        for row in self.rows:
            if len(row.cells) > len(self.header.cells):
                counts = f"{len(row.cells)} cells under {len(self.header.cells)} headings"
                raise row.line.error(f"{counts}; a value that holds {separator!r} needs quotation marks")
        numeric = [column.number for role, column in self.columns.items() if role != "name"]
        self.numbers = Numbers([[row.cell(number) for number in numeric] for row in self.rows], separator, decimal)
        names = (self.cell(row, "name") or f"line {row.line.number}" for row in self.rows)
        self.names = [unicodedata.normalize("NFC", name) for name in names]
        if _TOTAL.fullmatch(self.names[-1]):
            raise self.rows[-1].line.error(
                f"{self.names[-1]!r} looks like a row of totals: remove it, or rename the stop"
            )
        self.has_clock = False

    def cell(self, row: Row, role: str) -> str:
        return row.cell(self.columns[role].number) if role in self.columns else ""

    def depot(self, name: str | None) -> int:
        wanted = _DEPOT_NAMES if name is None else (name_key(name),)
        found = [number for number, own in enumerate(self.names) if name_key(own) in wanted]
        if len(found) > 1:
            raise self.rows[found[1]].line.error(
                f"this row may be the depot, as may line {self.rows[found[0]].line.number}"
            )
        if name is not None and not found:
            raise self.header.line.error(f"no row has the depot's name {name!r:.40}")
        return found[0] if found else 0

    def values(self, role: str, least: float = -MAX_NUMBER, most: float = MAX_NUMBER) -> Floats:
        return np.array(
            [self.numbers.read(row.line, self.cell(row, role), f"the {role}", least, most) for row in self.rows]
        )

    def demands(self, depot: int) -> Floats:
        cells = [self.cell(row, "demand") or ("0" if row is self.rows[depot] else "") for row in self.rows]
        return np.array([self.numbers.read(r.line, c, "the demand", 0) for r, c in zip(self.rows, cells, strict=True)])

    def minutes(self, row: Row, cell: str, role: str, default: float) -> float:
        if not cell:
            return default
        if (minutes := clock_minutes(cell)) is not None:
            return minutes
        return self.numbers.read(row.line, cell, f"the {role} time", 0, OPEN_END) * self.columns[role].minutes

    def windows(self) -> tuple[Floats, Floats]:
        roles, windows = ("window",) * 2 if "window" in self.columns else ("ready", "due"), []
        written = [self._window_cells(row) for row in self.rows]
        self.has_clock = any(clock_minutes(cell) is not None for cells in written for cell in cells)
        for row, cells in zip(self.rows, written, strict=True):
            for cell in cells:
                if self.has_clock and cell and clock_minutes(cell) is None:
                    raise row.line.error(f"other windows are times of day, so write {cell[:40]!r} as one, such as 8:30")
            ready, due = map(self.minutes, (row, row), cells, roles, (0, OPEN_END))
            if due < ready:
                raise row.line.error(f"the window ends at {cells[1]}, before {cells[0]}; write 1:00 next day as 25:00")
            windows.append((ready, due))
        ready_times, due_times = np.array(windows).T
        return ready_times, due_times

    def unused_headings(self) -> list[str]:
        used = {column.number for column in self.columns.values()}
        return [heading[:40] for number, heading in enumerate(self.header.cells) if heading and number not in used]

    def blamed(self, error: PlaceError, number: int) -> InputError:
        """In the table's own words."""
        row, name = self.rows[number], repr(self.names[number][:40])
        cause = re.sub(r"(task|place) \d+", lambda _: name, str(error), count=1)
        if error.timing and error.place:
            ready, due = self._window_cells(row)
            window = f"from {ready or 'any time'} to {due or 'any time'}"
            cause = f"no vehicle can serve {name} {window} within the depot's hours"
        return row.line.error(cause if error.place else f"{cause}; --depot names another row")

    def _window_cells(self, row: Row) -> list[str]:
        if not (cell := self.cell(row, "window")):
            return [self.cell(row, "ready"), self.cell(row, "due")]
        if len(ends := re.split(r"\s*(?:-|\u2013|to)\s*", cell)) != 2:
            raise row.line.error(f"expected a window such as 8:00-12:00, not {cell[:40]!r}")
        return ends


def read_stops(
    path: FilePath,
    *,
    capacity: float | None = None,
    vehicles: int | None = None,
    shift: float | str | None = None,
    max_distance: float | None = None,
    speed: float | None = None,
    distances: FilePath | None = None,
    durations: FilePath | None = None,
    split: bool = False,
    depot: str | None = None,
    columns: Mapping[str, str] | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Stops:
    """Read a table of stops. The result's `problem` is one for `optloom.run`.

    The columns are known by their headings, in any letter case, and others are left out with a warning. A heading such
    as `service (s)` or `due (h)` gives a unit of time other than minutes. Cells may stand between commas, semicolons,
    tabs or bars, and under titles. A number that could mean two things, such as `1,250` where no other cell shows the
    decimal mark, is refused with its line. So is a stop that no vehicle can serve.

    Columns:
        name: Also stop, customer or id.
        latitude, longitude: Degrees; also lat, lon or lng. Distances are then kilometres along great circles.
        x, y: Points in a plane; also easting and northing.
        demand: What the stop receives; also quantity, weight or load.
        ready, due: When service may begin; also earliest and latest, or one column `window` with `8:00-12:00`. An
            empty cell means any time. The depot's window is the working day.
        service: How long service takes; also service time or duration.

    Args:
        path: The table.
        capacity: What a vehicle carries. Without demands, windows and limits, one vehicle makes one round trip.
        vehicles: The most routes.
        shift: The longest time from leaving the depot to returning, as "8:00" or minutes. A vehicle sets out late if
            that saves waiting.
        max_distance: The longest route.
        speed: The distance in an hour. Windows and shifts need it or `durations`. The exception is a table with x and
            y and plain numbers as times, where a unit of distance takes a unit of time.
        distances: A file with a matrix, for up to 3,000 stops. It has a row for each stop that a trip leaves, and a
            column for each that it reaches. With names above or beside it, they may be in any order, and with both it
            may hold other places too. Without names it follows the table.
        durations: Likewise, of travel times in minutes. With neither coordinates nor distances, they are the cost.
        split: Whether several vehicles may share a demand. It does not go with windows.
        depot: Its name. By default it is the row named Depot or Warehouse, else the first.
        columns: Headings of your own, such as `{"demand": "Crates"}`.
        decimal: The decimal mark, for a file that does not show it.
        encoding: That of the files.
    """
    file = Path(path).expanduser()
    table = _Table(file, columns or {}, encoding, decimal)
    first, known = table.depot(depot), table.columns.keys()
    order = [first, *range(first), *range(first + 1, len(table.rows))]
    terms = _geometry(table, order, {"distances": distances, "durations": durations}, encoding, decimal)
    terms |= {name: values[order] for name, values in _needs(table, first, capacity is not None).items()}
    if (is_timed := "due" in terms) and split:
        raise table.header.line.error("deliveries with time windows cannot be split")
    is_geographic, has_pace = "latitude" in known, speed is not None or durations is not None
    in_minutes = is_geographic or table.has_clock or has_pace or clock_minutes(str(shift)) is not None
    if in_minutes and not has_pace and (is_timed or shift is not None):
        raise table.header.line.error("windows and shifts need travel times: give --speed or --durations")
    if capacity is None and not is_timed and shift is None and max_distance is None:
        vehicles = vehicles or 1  # One round trip is then the shortest.
    limits = {"max_duration": _shift_minutes(shift), "max_distance": max_distance, "speed": speed and speed / 60}
    make: Any = time_windows if is_timed else split_delivery if split else cvrp
    try:
        problem = make(
            plain_stem(file), capacity=1 if capacity is None else capacity, vehicles=vehicles, **limits, **terms
        )
    except PlaceError as error:
        raise table.blamed(error, order[error.place]) from None
    if unused := table.unused_headings():
        _log.warning("optloom: %s: these columns are not used: %s", file.name, ", ".join(map(repr, unused)))
    return Stops(
        problem,
        [table.names[row] for row in order],
        "km" if is_geographic and distances is None else "",
        has_pace or is_timed or shift is not None,
        in_minutes,
        capacity is not None,
        is_geographic,
        {role: table.columns[role].heading for role in HEADINGS if role in known},
    )


def _geometry(
    table: _Table, order: list[int], matrices: Mapping[str, FilePath | None], encoding: str, decimal: str | None
) -> dict[str, Any]:
    """A problem's coordinates, distances and durations, as far as they are given."""
    terms: dict[str, Any] = {}
    if "latitude" in table.columns:
        terms = on_earth(table.values("latitude", -90, 90)[order], table.values("longitude", -180, 360)[order])
    elif "x" in table.columns:
        terms["coordinates"] = np.column_stack([table.values("x"), table.values("y")])[order]
    for key, path in matrices.items():
        if path is not None:
            matrix = read_matrix(Path(path).expanduser(), table.names, key[:-1], encoding, decimal)
            terms[key] = matrix[np.ix_(order, order)]
    if not terms:
        raise table.header.line.error("expected columns x and y, or latitude and longitude; or give --distances")
    return terms if "coordinates" in terms else {"distances": terms.get("durations")} | terms


def _needs(table: _Table, depot: int, has_capacity: bool) -> dict[str, Floats]:
    """Demands, service times and any windows, in the file's order."""
    if "demand" in table.columns and not has_capacity:
        raise table.header.line.error("the stops have demands, so `optloom route` needs the vehicles' --capacity")
    if has_capacity and "demand" not in table.columns:
        raise table.header.line.error("there is a capacity, but no column of demands: give --columns demand HEADING")
    service = [table.minutes(row, table.cell(row, "service"), "service", 0) for row in table.rows]
    needs = {"demand": table.demands(depot) if has_capacity else np.zeros(len(service)), "service": np.array(service)}
    if table.columns.keys() & {"ready", "due", "window"}:
        needs["ready"], needs["due"] = table.windows()
    return needs


def _shift_minutes(shift: float | str | None) -> float | None:
    if not isinstance(shift, str):
        return shift
    if not (minutes := clock_minutes(shift)) and not re.fullmatch(r"\d+(\.\d*)?", shift):
        raise InputError(f"the shift must be hours and minutes, such as 8:00, or minutes, not {shift!r:.40}")
    return minutes or float(shift)
