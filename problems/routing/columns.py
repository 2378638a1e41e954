"""The columns of a table of stops, known by their headings."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from .delimited import MOST_TITLE_ROWS, SEPARATORS, Row, rows_of
from .matrix_files import name_key

# Headings without spaces, signs or units. Where two names are given, the earlier one wins.
HEADINGS = {
    "name": "name stopname customername locationname stop customer client location place city site store label id "
    "stopid customerid custno node address",
    "x": "x xcoord xcoordinate coordx easting",
    "y": "y ycoord ycoordinate coordy northing",
    "latitude": "latitude lat",
    "longitude": "longitude lon lng long",
    "demand": "demand demands quantity qty load weight volume pallets parcels amount",
    "ready": "ready readytime earliest earliesttime earliestarrival open opens opening opentime from start starttime "
    "windowstart windowopen windowfrom timewindowstart twstart twearly twopen timefrom",
    "due": "due duetime duedate latest latesttime latestarrival close closes closing closetime to until end endtime "
    "deadline windowend windowclose windowto timewindowend twend twlate twclose timeto",
    "window": "window timewindow",
    "service": "service servicetime serviceduration duration stoptime dwell dwelltime",
}
_ROLES = {heading: (role, rank) for role, text in HEADINGS.items() for rank, heading in enumerate(text.split())}
_MINUTES = {"s": 1 / 60, "sec": 1 / 60, "seconds": 1 / 60, "h": 60.0, "hr": 60.0, "hrs": 60.0, "hours": 60.0}
_UNITS = {*_MINUTES, "min", "mins", "minutes", "kg", "t", "l", "m3", "units", "km", "m", "deg", "degrees"}


class Column(NamedTuple):
    number: int
    heading: str
    minutes: float  # in the unit that the heading gives for a time


def _words(heading: str) -> tuple[str, str]:
    """The heading without its unit, and the unit."""
    text, *bracketed = re.split(r"[(\[]", name_key(heading), maxsplit=1)
    words = re.findall(r"[^\W_]+", text)
    unit = words.pop() if len(words) > 1 and words[-1] in _UNITS else "".join(bracketed).strip(")] .")
    return "".join(words), unit


def _claims(row: Row, chosen: Mapping[str, str]) -> dict[str, list[tuple[int, int]]]:
    """For each role, the rank and the number of each column that may have it."""
    own = {name_key(heading): (role, -1) for role, heading in chosen.items()}
    claims: dict[str, list[tuple[int, int]]] = {}
    for number, heading in enumerate(row.cells):
        if found := own.get(name_key(heading)) or _ROLES.get(_words(heading)[0]):
            claims.setdefault(found[0], []).append((found[1], number))
    return claims


def find_header(path: Path, lines: Sequence[str], chosen: Mapping[str, str]) -> tuple[str, Row] | None:
    """The separator and the row that show the most known headings."""
    top = lines[:MOST_TITLE_ROWS]
    tried = [(separator, row) for separator in SEPARATORS for row in rows_of(path, top, separator)]
    best = max(tried, key=lambda own: len(_claims(own[1], chosen)), default=None)
    return best if best and _claims(best[1], chosen) else None


def columns_of(header: Row, chosen: Mapping[str, str]) -> dict[str, Column]:
    """By role. `chosen` gives the headings of roles whose own are not known."""
    claims, columns = _claims(header, chosen), {}
    for role, heading in chosen.items():
        if role not in HEADINGS:
            raise InputError(f"a column may be {', '.join(HEADINGS)}, not {role!r:.40}")
        if name_key(heading) not in map(name_key, header.cells):
            raise header.line.error(f"no column has the heading {heading!r:.40}")
    for role, found in claims.items():
        (rank, number), *others = sorted(found)
        for other_rank, other in others:
            if other_rank == rank or (rank > 0 and role != "name"):
                both = f"{header.cells[number]!r:.40} and {header.cells[other]!r:.40}"
                raise header.line.error(f"both {both} may be the {role}: choose with --columns {role} HEADING")
        columns[role] = Column(number, header.cells[number], _MINUTES.get(_words(header.cells[number])[1], 1.0))
    for one, another in (("x", "y"), ("y", "x"), ("latitude", "longitude"), ("longitude", "latitude")):
        if one in columns and another not in columns:
            raise header.line.error(f"there is a column for {one}, but none for {another}")
    if "window" in columns and columns.keys() & {"ready", "due"}:
        raise header.line.error("give time windows in one column or in two, not both ways")
    return columns
