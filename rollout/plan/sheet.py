"""The route sheet: a row for each stop of each route, and a line for each route."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...problems.atomic import replacing
from ...problems.kinds.kind import Solution
from ...problems.routing.problem import TSP
from ...problems.routing.stops import OPEN_END, Stops
from ...problems.routing.timetable import Times, timetable
from ..storage.summary import printable, table
from ..storage.tables import write_rows


class Trip(NamedTuple):
    """A route with its return. Each list has an entry for each of `places`."""

    places: list[int]
    amounts: list[float]
    legs: list[float]  # the distances that lead there
    times: list[Times]


def trips_of(stops: Stops, solution: Solution) -> list[Trip]:
    problem, trips = stops.problem, []
    demand = problem.data.get("demand", np.zeros(problem.dim + 1))
    for number, route in enumerate(solution["routes"]):
        places = [*route, route[0]] if problem.rules == TSP else [0, *route, 0]
        amounts = [0, *solution["amounts"][number], 0] if "amounts" in solution else demand[places].tolist()
        legs = [0.0, *problem.distances[np.array(places[:-1]), np.array(places[1:])].tolist()]
        trips.append(Trip(places, amounts, legs, timetable(problem, places)))
    return trips


def _number(value: float, decimals: int = 3) -> float:
    rounded = round(float(value), decimals)
    return int(rounded) if rounded.is_integer() else rounded


def _time(stops: Stops, value: float) -> str | float:
    return "{:02}:{:02}".format(*divmod(round(value), 60)) if stops.has_clock else _number(value)


def _with_unit(stops: Stops, heading: str) -> str:
    return f"{heading} ({stops.unit})" if stops.unit else heading


def sheet_rows(stops: Stops, trips: Sequence[Trip]) -> list[dict[str, Any]]:
    """Stop 0 is the departure. The load is what is on board on leaving."""
    data, rows = stops.problem.data, []
    for route, trip in enumerate(trips, 1):
        loads, driven = sum(trip.amounts) - np.cumsum(trip.amounts), np.cumsum(trip.legs)
        for stop, (place, amount, leg, times) in enumerate(zip(*trip, strict=True)):
            row: dict[str, Any] = {"route": route, "stop": stop, "name": stops.names[place]}
            if stops.has_loads:
                row |= {"delivered": _number(amount, 9), "load": _number(loads[stop], 9)}
            row |= {_with_unit(stops, "leg"): _number(leg), _with_unit(stops, "distance"): _number(driven[stop])}
            if stops.has_times:
                shown = (stop > 0, 0 < stop < len(loads) - 1, stop < len(loads) - 1)
                row |= {
                    key: _time(stops, t) if on else "" for key, t, on in zip(Times._fields, times, shown, strict=True)
                }
            for key in ("ready", "due") if "due" in data else ():
                row[key] = _time(stops, data[key][place]) if data[key][place] < OPEN_END else ""
            rows.append(row)
    return rows


def write_sheet(path: Path, stops: Stops, trips: Sequence[Trip]) -> None:
    """With a byte order mark, by which spreadsheets know UTF-8."""
    rows = sheet_rows(stops, trips)
    with replacing(path, "w", encoding="utf-8-sig", newline="") as file:
        write_rows(file, [list(rows[0]), *(list(row.values()) for row in rows)])


def overview(stops: Stops, trips: Sequence[Trip], most: int = 40) -> str:
    """A table of the first routes, and the total of all."""

    def cells(label: str, some: Sequence[Trip]) -> list[str]:
        count = sum(len(trip.places) - 2 + (stops.problem.rules == TSP) for trip in some)
        load = [f"{sum(sum(trip.amounts) for trip in some):.10g}"] if stops.has_loads else []
        return [label, str(count), *load, f"{sum(sum(trip.legs) for trip in some):.2f}"]

    times = ["leaves", "returns"] if stops.has_times else []
    rows = [["route", "stops", *(["load"] if stops.has_loads else []), _with_unit(stops, "distance"), *times]]
    for number, trip in enumerate(trips[:most], 1):
        ends = (trip.times[0].departure, trip.times[-1].arrival)[: len(times)]
        rows.append([*cells(str(number), [trip]), *(str(_time(stops, end)) for end in ends)])
    rows.append([*cells(f"all {len(trips)}", trips), *("" for _ in times)])
    read = ", ".join(role if role == own.lower() else f"{role} from {own!r}" for role, own in stops.headings.items())
    about = printable(f"Columns: {read}. Depot: {stops.names[0]}") + "\n\n" if read else ""
    return about + table(rows)
