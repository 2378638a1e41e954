"""Solomon's format for time windows, which Gehring and Homberger's larger instances share."""

from collections.abc import Iterable, Sequence
from itertools import dropwhile, islice

import numpy as np

from ..lines import MAX_NUMBER, NUMBER, Line
from .conventions import ROUNDINGS, TENTHS, Instance, metric_of, with_lines
from .problem import MAX_TASKS, Routing, time_windows

_COLUMNS = ("x", "y", "the demand", "the ready time", "the due date", "the service time")


def _heading(line: Line) -> str:
    return line.text.upper().split()[0]


def is_solomon(head: Sequence[Line]) -> bool:
    """A table of stops may have a title or a column that begins with one of these words, but not both."""
    headings = [line.text.upper() for line in head if _heading(line) in ("VEHICLE", "CUSTOMER", "CUST")]
    return "VEHICLE" in headings or len(headings) > 1


def read_solomon(name: str, every_line: Iterable[Line]) -> Instance:
    lines = list(islice(every_line, 2 * MAX_TASKS))
    rest = list(dropwhile(lambda line: _heading(line) != "VEHICLE", lines))
    table = list(dropwhile(lambda line: not _heading(line).startswith("CUST"), rest))
    if not table:
        raise lines[-1].error(f"the file ends without {'the heading CUSTOMER' if rest else 'the heading VEHICLE'}")
    fleet = rest[: len(rest) - len(table)]
    given = [(line, word) for line in fleet for word in line.text.split() if not word.isalpha()]
    if len(given) != 2:
        raise fleet[-1].error("expected two values under VEHICLE: the number of vehicles and their capacity")
    vehicles = given[0][0].whole(given[0][1], "the number of vehicles", 1, 10**9)
    capacity = given[1][0].value(given[1][1], "the capacity", 1 / MAX_NUMBER)

    rows = list(dropwhile(lambda line: not any(map(NUMBER.match, line.text.split())), table))
    if len(rows) < 2:
        raise lines[-1].error("the file ends without a depot and a customer")
    if len(rows) > MAX_TASKS + 1:
        raise rows[MAX_TASKS + 1].error(f"there are more customers than the limit of {MAX_TASKS:,}")
    values = np.array([_customer(row, place) for place, row in enumerate(rows)])
    points, data = values[:, :2], dict(zip(("demand", "ready", "due", "service"), values[:, 2:].T, strict=True))

    def problem(rounding: str | None) -> Routing:
        distances = metric_of(points, *ROUNDINGS[rounding or TENTHS])
        with with_lines(rows, rows, given[0][0]):
            return time_windows(name, points, distances=distances, capacity=capacity, vehicles=vehicles, **data)

    return Instance(problem, TENTHS)


def _customer(row: Line, place: int) -> list[float]:
    number, *words = row.words("the number", *_COLUMNS)
    if row.value(number, "the number") != place:
        raise row.error(f"expected {f'customer {place}' if place else 'the depot, number 0'}, not {number:.40}")
    return [row.value(w, what, -MAX_NUMBER if what in "xy" else 0) for w, what in zip(words, _COLUMNS, strict=True)]
