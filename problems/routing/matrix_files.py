"""A table of distances or travel times between stops, with or without their names."""

import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from .delimited import MOST_TITLE_ROWS, SEPARATORS, Numbers, Row, rows_of, table_lines

MAX_MATRIX_STOPS = 3000


def name_key(name: str) -> str:
    """Names match whatever their letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def read_matrix(path: Path, names: Sequence[str], what: str, encoding: str, decimal: str | None) -> Floats:
    """A row is where a trip begins, and a column where it ends. They come back in the order of `names`."""
    if (size := len(names)) > MAX_MATRIX_STOPS + 1:
        raise InputError(f"a matrix is read for at most {MAX_MATRIX_STOPS:,} stops, not {size - 1:,}")
    lines = table_lines(path, encoding)
    separator, rows = _picked_by_name(path, lines, names) or _as_written(path, lines, size)
    if not rows:
        raise InputError(f"{path} is empty")
    body, above = rows[-size:], rows[:-size]
    width = max(len(row.cells) for row in body)
    if len(body) < size or width not in (size, size + 1):
        found = f"{len(rows):,} rows of up to {width:,} cells"
        raise rows[-1].line.error(f"the depot and the stops need {size:,} rows of {size:,} {what}s, not {found}")
    labelled = width > size
    heads = above[-1] if above and len(above[-1].cells) >= size else None
    if heads and (len(heads.cells) > size + 1 or heads.cells[:2] == ["0", body[0].cells[0]] != ["0", "0"]):
        raise heads.line.error(f"the first row is too long, or a row too many, for {size:,} stops with the depot")
    by_column = _order([(heads, cell) for cell in heads.cells[-size:]], names) if heads else None
    by_row = _order([(row, row.cells[0]) for row in body], names) if labelled else None
    by_row, by_column = by_row or by_column or list(range(size)), by_column or by_row or list(range(size))

    numbers = Numbers([row.cells[labelled:] for row in body], separator, decimal)
    matrix = np.empty((size, size))
    for row, origin in zip(body, by_row, strict=True):
        cells, own = [row.cell(column) for column in range(labelled, width)], by_column.index(origin)
        cells[own] = "0" if cells[own] in ("", "-") else cells[own]
        matrix[origin, by_column] = numbers.read_all(row.line, cells, f"a {what}")
    for stop in np.flatnonzero(matrix.diagonal() * np.ptp(matrix.diagonal())).tolist():
        cause = f"the {what} from {names[stop]!r:.40} to itself is {matrix[stop, stop]:g}"
        raise body[by_row.index(stop)].line.error(f"{cause}: are rows and columns in the same order?")
    return matrix


def _as_written(path: Path, lines: Sequence[str], size: int) -> tuple[str, list[Row]]:
    """The separator that gives the last rows about the right length, and all rows."""
    last = [line for line in lines if line.strip("".join(SEPARATORS) + "\n")][-3:]
    widths = {mark: max((len(row.cells) for row in rows_of(path, last, mark)), default=0) for mark in SEPARATORS}
    separator = min(SEPARATORS, key=lambda mark: abs(widths[mark] - size - 0.5))
    return separator, list(rows_of(path, lines, separator))


def _picked_by_name(path: Path, lines: Sequence[str], names: Sequence[str]) -> tuple[str, list[Row]] | None:
    """If a row and a column each name every stop once: only their part of the table, which may hold more."""
    wanted = sorted(map(name_key, names))
    known = set(wanted)

    def naming(cells: Iterable[str]) -> list[int]:
        found = {number: key for number, cell in enumerate(cells) if (key := name_key(cell)) in known}
        return list(found) if sorted(found.values()) == wanted else []

    for separator in SEPARATORS:
        for heads in rows_of(path, lines[:MOST_TITLE_ROWS], separator):
            if not (columns := naming(heads.cells)):
                continue
            body = [row for row in rows_of(path, lines, separator) if row.line.number > heads.line.number]
            width = max((len(row.cells) for row in body), default=0)
            for label in {0, width - 1} - set(columns) if width <= len(heads.cells) else ():
                if numbers := naming(row.cell(label) for row in body):
                    rows = (heads, *(body[number] for number in numbers))
                    return separator, [Row(row.line, [row.cell(own) for own in (label, *columns)]) for row in rows]
            return None
    return None


def _order(labels: Sequence[tuple[Row, str]], names: Sequence[str]) -> list[int]:
    """The stop that each label names. Labels that only count, from 0 or 1, follow the order of the stops."""
    keys, known = [name_key(label) for _, label in labels], [name_key(name) for name in names]
    counting = [[str(number + first) for number in range(len(names))] for first in (0, 1)]
    if keys == known or (keys in counting and sorted(keys) != sorted(known)):
        return list(range(len(names)))
    left = {key: stop for stop, key in enumerate(known)}
    order = []
    for (row, label), key in zip(labels, keys, strict=True):
        if key not in left:
            raise row.line.error(f"{label[:40]!r} {'is given twice' if key in known else 'is the name of no stop'}")
        order.append(left.pop(key))
    return order
