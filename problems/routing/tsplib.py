"""TSPLIB's format, and its extension by CVRPLIB."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats
from ..lines import MAX_NUMBER, Line
from .conventions import EUCLIDEAN_WEIGHTS, FORMULAS, ROUNDINGS, TENTHS, Instance, metric_of, on_a_map, with_lines
from .problem import MAX_MATRIX_TASKS, MAX_TASKS, Routing, cvrp, split_delivery, time_windows, tsp

KEYWORD = re.compile(r"([a-z][a-z_]*)\s*:?\s*(.*)", re.IGNORECASE | re.ASCII)
_TYPES: dict[str, Callable[..., Routing]] = {
    "TSP": tsp,
    "ATSP": tsp,
    "CVRP": cvrp,
    "ACVRP": cvrp,
    "DCVRP": cvrp,
    "VRPTW": time_windows,
    "CVRPTW": time_windows,
    "SDVRP": split_delivery,
}
_REMARKS = ("NAME", "COMMENT", "BEST_KNOWN", "DISPLAY_DATA_TYPE", "NODE_COORD_TYPE")
_GEOMETRY = (
    *("TYPE", "DIMENSION", "EDGE_WEIGHT_TYPE", "EDGE_WEIGHT_FORMAT", "SCALE"),
    *("NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION"),
)
_LIMITS = {"VEHICLES_MAX_DISTANCE": "max_distance", "VEHICLES_MAX_DURATION": "max_duration"}
_FLEET = ("CAPACITY", "DEMAND_SECTION", "DEPOT_SECTION", "SERVICE_TIME", "SERVICE_TIME_SECTION", "DISTANCE", *_LIMITS)
KEYWORDS = (*_REMARKS, *_GEOMETRY, *_FLEET, "VEHICLES", "TIME_WINDOW_SECTION")
_UNSUPPORTED = {
    "FIXED_EDGES_SECTION": "fixed edges",
    "EDGE_DATA_FORMAT": "an incomplete graph",
    "EDGE_DATA_SECTION": "an incomplete graph",
    "PICKUP_AND_DELIVERY_SECTION": "pickups",
    "BACKHAUL_SECTION": "backhauls",
    "PRIZE_SECTION": "optional customers",
    "RELEASE_TIME_SECTION": "release times",
}
# Whether a triangle is the upper one, read row by row. Reading one by columns is reading the other by rows.
_TRIANGLES = {
    f"{side}{diagonal}_{order}": ((side == "UPPER") == (order == "ROW"), bool(diagonal))
    for side in ("UPPER", "LOWER")
    for diagonal in ("", "_DIAG")
    for order in ("ROW", "COL")
}


@dataclass
class _Entry:
    """A keyword's line, the text after the keyword and, for a section, the lines below."""

    keyword: str
    line: Line
    text: str
    rows: list[Line] = field(default_factory=list)

    def choice(self, names: Sequence[str]) -> str:
        word = (self.text.upper().split() or [""])[0]
        if word not in names:
            raise self.line.error(f"{self.keyword} must be one of {', '.join(names)}, not {self.text[:40]!r}")
        return word


class _Entries(dict[str, _Entry]):
    def __init__(self, lines: Iterable[Line]) -> None:
        section = None
        for line in lines:
            self.end, found = line, KEYWORD.match(line.text)
            if not found:
                if section is None:
                    raise line.error(f"expected a keyword, such as DIMENSION, not {line.text[:40]!r}")
                if len(section.rows) > MAX_TASKS and section.keyword != "EDGE_WEIGHT_SECTION":
                    raise line.error(f"there are more nodes than the limit of {MAX_TASKS:,}")
                section.rows.append(line)
                continue
            keyword, text = found[1].upper(), found[2]
            if keyword == "EOF":
                break
            self._check(keyword, line)
            if keyword == "DIMENSION":  # At once, so that a file that is too large is read no further.
                line.whole(text, keyword, 1, MAX_TASKS + 1)
            self[keyword] = _Entry(keyword, line, text)
            section = self[keyword] if keyword.endswith("_SECTION") else None
            if section and text:
                section.rows.append(Line(line.path, line.number, text))

    def _check(self, keyword: str, line: Line) -> None:
        if keyword in _UNSUPPORTED:
            raise line.error(f"{keyword} asks for {_UNSUPPORTED[keyword]}, which optloom does not read from a file")
        if keyword not in KEYWORDS:
            raise line.error(f"expected numbers or a keyword that optloom knows, not {line.text[:40]!r}")
        if keyword in self and keyword not in _REMARKS:
            raise line.error(f"{keyword} was already given in line {self[keyword].line.number}")

    def __missing__(self, keyword: str) -> _Entry:
        raise self.end.error(f"the file ends without {keyword}")


def read_tsplib(name: str, lines: Iterable[Line]) -> Instance:
    entries = _Entries(lines)
    make = _maker(entries)
    weights = entries["EDGE_WEIGHT_TYPE"].choice([*FORMULAS, "EXPLICIT"])
    rounding = TENTHS if make is time_windows and weights == "EUC_2D" else EUCLIDEAN_WEIGHTS.get(weights)
    if _scale(entries) != 1:
        rounding = None
    return Instance(partial(_problem, name, entries, make, weights), rounding, _stated_cost(entries))


def _scale(entries: _Entries) -> float:
    """Distances are rounded to 1 / SCALE. They stay in the units of the file's coordinates and times."""
    scale = entries.get("SCALE")
    return scale.line.whole(scale.text, "SCALE", 1, 10**9) if scale else 1


def _stated_cost(entries: _Entries) -> Decimal | None:
    """The unrounded sets have theirs as the whole comment. A whole number there could as well be a year."""
    for keyword, form in (("BEST_KNOWN", r"\d{1,12}(\.\d+)?"), ("COMMENT", r"\d{1,12}\.\d+")):
        if keyword in entries and re.fullmatch(form, text := entries[keyword].text.strip('"() ')):
            return Decimal(text)
    return None


def _problem(name: str, entries: _Entries, make: Callable[..., Routing], weights: str, rounding: str | None) -> Routing:
    depots = int(make is not tsp)
    size = entries["DIMENSION"].line.whole(entries["DIMENSION"].text, "DIMENSION", 1 + depots, MAX_TASKS + depots)
    fleet = entries.get("VEHICLES")
    vehicles = fleet and fleet.line.whole(fleet.text, "VEHICLES", 1, 10**9)
    depot = _depot(entries, size)
    order = [depot, *range(depot), *range(depot + 1, size)]
    distances, points = _geometry(entries, order, weights, rounding)
    if make is tsp:
        if fleet and vehicles != 1:
            raise fleet.line.error(f"a TSP has one vehicle, not {vehicles}")
        return tsp(name, points, distances=distances)

    data: dict[str, Any] = {"demand": _table(entries["DEMAND_SECTION"], size, "the demand", least=0)[order, 0]}
    data["capacity"] = entries["CAPACITY"].line.value(entries["CAPACITY"].text, "CAPACITY", 1 / MAX_NUMBER)
    # In the sets without windows that have DISTANCE, a route's service times count towards it.
    for keyword, limit in {"DISTANCE": "max_distance" if make is time_windows else "max_duration", **_LIMITS}.items():
        if (entry := entries.get(keyword)) and (value := entry.line.value(entry.text, keyword, 0)):
            data[limit] = min(value, data.get(limit, value))
    if make is time_windows:
        windows = _table(entries["TIME_WINDOW_SECTION"], size, "the ready time", "the due time", least=0)
        data["ready"], data["due"] = windows[order].T
    if make is time_windows or "max_duration" in data:  # Otherwise service times cannot matter.
        if service := entries.get("SERVICE_TIME_SECTION"):
            data["service"] = _table(service, size, "the service time", least=0)[order, 0]
        elif service := entries.get("SERVICE_TIME"):
            data["service"] = service.line.value(service.text, "SERVICE_TIME", 0)
    timed = _rows_of(entries["TIME_WINDOW_SECTION"], order) if make is time_windows else []
    with with_lines(_rows_of(entries["DEMAND_SECTION"], order), timed, (fleet or entries["CAPACITY"]).line):
        return make(name, points, distances=distances, vehicles=vehicles, **data)


def _rows_of(section: _Entry, order: list[int]) -> list[Line]:
    by_node = sorted(section.rows, key=lambda row: float(row.text.split()[0]))
    return [by_node[node] for node in order]


def _maker(entries: _Entries) -> Callable[..., Routing]:
    """The maker of the file's kind of problem, once it is sure that this kind uses all that the file holds."""
    timed = "TIME_WINDOW_SECTION" in entries
    kind = entries["TYPE"].choice(list(_TYPES)) if "TYPE" in entries else "CVRP" if "CAPACITY" in entries else "TSP"
    make = time_windows if timed and _TYPES[kind] is cvrp else _TYPES[kind]
    unused = [*(_FLEET if make is tsp else ()), *(() if make is time_windows else ("TIME_WINDOW_SECTION",))]
    for keyword in unused:
        if keyword in entries:
            raise entries[keyword].line.error(f"{keyword} does not belong in a file of TYPE {kind}")
    return make


def _geometry(entries: _Entries, order: list[int], weights: str, rounding: str | None) -> tuple[Any, Floats | None]:
    """Distances, and places on a plane if the file has any, for the nodes in this order."""
    size = len(order)
    if weights == "EXPLICIT":
        shown = entries.get("NODE_COORD_SECTION") or entries.get("DISPLAY_DATA_SECTION")
        return _matrix(entries, size)[np.ix_(order, order)], _table(shown, size, "x", "y")[order] if shown else None
    if "EDGE_WEIGHT_SECTION" in entries:
        raise entries["EDGE_WEIGHT_SECTION"].line.error(f"given weights need EDGE_WEIGHT_TYPE EXPLICIT, not {weights}")
    points = _table(entries["NODE_COORD_SECTION"], size, *("xyz" if weights.endswith("3D") else "xy"))[order]
    metric = metric_of(points, *(ROUNDINGS[rounding] if rounding else (FORMULAS[weights], _scale(entries))))
    return metric, on_a_map(points) if weights == "GEO" else points if points.shape[1] == 2 else None


def _table(section: _Entry, size: int, *names: str, least: float = -MAX_NUMBER) -> Floats:
    """A row for each node, in any order."""
    table = np.full((size, len(names)), np.nan)
    for row in section.rows:
        node, *words = row.words("the node", *names)
        place = row.whole(node, "the node", 1, size) - 1
        if not np.isnan(table[place, 0]):
            raise row.error(f"node {place + 1} is listed twice")
        table[place] = [row.value(word, name, least) for word, name in zip(words, names, strict=True)]
    if len(section.rows) < size:
        absent = np.isnan(table[:, 0]).argmax() + 1
        raise (section.rows or [section.line])[-1].error(f"{section.keyword} ends without node {absent} of {size}")
    return table


def _matrix(entries: _Entries, size: int) -> Floats:
    layout, section = entries["EDGE_WEIGHT_FORMAT"].choice(["FULL_MATRIX", *_TRIANGLES]), entries["EDGE_WEIGHT_SECTION"]
    if size > MAX_MATRIX_TASKS + 1:
        raise section.line.error(f"a matrix is read for at most {MAX_MATRIX_TASKS:,} tasks")
    given = np.ones((size, size), dtype=bool)
    if layout in _TRIANGLES:
        upper, diagonal = _TRIANGLES[layout]
        given = np.triu(given, 1 - diagonal) if upper else np.tril(given, diagonal - 1)
    wanted, count, parts = int(given.sum()), 0, [np.empty(0)]
    for row in section.rows:
        parts.append(_weights(row))
        if (count := count + len(parts[-1])) > wanted:
            raise row.error(f"a {layout} of {size} nodes has {wanted:,} weights, and this line goes beyond them")
    if count < wanted:
        raise (section.rows or [section.line])[-1].error(
            f"a {layout} of {size} nodes has {wanted:,} weights, but the section ends after {count:,}"
        )
    matrix = np.zeros((size, size))
    matrix[given] = np.concatenate(parts)
    return np.where(given, matrix, matrix.T)


def _weights(row: Line) -> Floats:
    """A matrix can hold millions of numbers, so they are read one by one only to name a fault."""
    with suppress(ValueError):
        values = np.array(row.text.split(), dtype=float)
        if values.min() >= 0 and values.max() <= MAX_NUMBER:
            return values
    return np.array([row.value(word, "a weight", 0) for word in row.text.split()])


def _depot(entries: _Entries, size: int) -> int:
    section = entries.get("DEPOT_SECTION")
    listed = [(row, word) for row in (section.rows if section else ()) for word in row.text.split() if word != "-1"]
    if len(listed) > 1:
        raise listed[1][0].error("this is a second depot, and optloom reads files with one")
    return listed[0][0].whole(listed[0][1], "the depot", 1, size) - 1 if listed else 0
