"""Tables as spreadsheets save them: rows that name themselves in errors, and numbers with either decimal mark."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..lines import MAX_NUMBER, Line, text_lines

SEPARATORS = (";", "\t", "|", ",", " ")
MOST_TITLE_ROWS = 30
_OTHER_MARK = {".": ",", ",": "."}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # such as 1,234
_WRITTEN = {
    mark: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{other} '\xa0\u202f]\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)([eE][+-]?\d+)?"
    )
    for mark, other in _OTHER_MARK.items()
}


class Row(NamedTuple):
    line: Line
    cells: list[str]  # stripped, and without the empty ones at the end

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def table_lines(path: Path, encoding: str) -> list[str]:
    try:
        return list(text_lines(path, "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding, "strict"))
    except (UnicodeError, LookupError):
        fix = "save it as CSV UTF-8, or give its --encoding, such as cp1252 or utf-16"
        raise InputError(f"{path} is no text in the encoding {encoding}: {fix}") from None


def rows_of(path: Path, lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Without the empty ones, and the fences around a table that was pasted as code."""
    reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    try:
        for written in reader:
            cells = [cell.strip() for cell in written]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not cells[0].startswith("```"):
                yield Row(Line(path, number, ""), cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise Line(path, number, "").error(f"{error}; is a quotation mark left open?") from None


class Numbers:
    """Reads the numbers of one table. Whether 1,234 is above a thousand is told by `decimal`, or by the other cells."""

    def __init__(self, cells: Sequence[Sequence[str]], separator: str, decimal: str | None) -> None:
        if decimal not in (None, *_WRITTEN):
            raise InputError(f"the decimal mark must be a point or a comma, not {decimal!r:.20}")
        self._cells, self._separator, self._decimal = cells, separator, decimal

    @cached_property
    def _mark(self) -> str | None:
        """The one that the table shows."""
        shown, marks, has_whole = set(), set(), False
        for cell in {cell for row in self._cells for cell in row}:
            fitting = [mark for mark, form in _WRITTEN.items() if form.fullmatch(cell)]
            shown |= set(fitting) if len(fitting) == 1 else set()
            marks |= {cell[-4]} if _EITHER.fullmatch(cell) else set()
            has_whole |= cell.isdecimal() and int(cell) > 0
        # Semicolons come from where a point groups thousands, and there 1.200 would stand beside 950.
        if not shown and marks == {"."} and not (self._separator == ";" and has_whole):
            return "."
        return shown.pop() if len(shown) == 1 else None

    def read(self, line: Line, cell: str, what: str, least: float = -MAX_NUMBER, most: float = MAX_NUMBER) -> float:
        marks = [mark for mark, form in _WRITTEN.items() if form.fullmatch(cell) and self._decimal in (None, mark)]
        if not marks:
            raise line.error(f"{what} must be a number, not {cell[:40]!r}")
        values = {mark: float(re.sub(rf"[^\deE+\-{mark}]", "", cell).replace(",", ".")) for mark in marks}
        possible = {value for value in values.values() if least <= value <= most}
        if len(possible) > 1 and not self._mark:
            fix = "give --decimal . or --decimal ,"
            raise line.error(f"{what} {cell!r} may be {min(possible):g} or {max(possible):g}: {fix}")
        if not possible:
            raise line.error(f"{what} must be from {least:g} to {most:g}, not {cell:.40}")
        return values[self._mark] if len(possible) > 1 and self._mark else possible.pop()

    def read_all(self, line: Line, cells: Sequence[str], what: str) -> Floats:
        """None is negative. A matrix can hold millions, so they are read one by one only if they need it."""
        with suppress(ValueError):
            values = np.array(cells, dtype=float)
            plain = "." not in "".join(cells) or self._decimal == "." or (not self._decimal and self._separator != ";")
            if plain and values.min() >= 0 and values.max() <= MAX_NUMBER:
                return values
        return np.array([self.read(line, cell, what, 0) for cell in cells])
