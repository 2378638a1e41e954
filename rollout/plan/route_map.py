"""A map of routes, true to scale, with a legend."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...problems.arrays import Floats
from ...problems.atomic import replacing
from ...problems.routing.problem import TSP
from ...problems.routing.stops import Stops
from ..storage.summary import printable
from .sheet import Trip

_MOST_NAMED, _MOST_IN_LEGEND = 60, 20
_COLOURS = colormaps["tab20"](np.arange(20).reshape(10, 2).T.ravel())  # the strong ones first


def _draw_trip(axes: Axes, stops: Stops, trip: Trip, number: int) -> None:
    """Legs to and from the depot are dashed, since they would hide the rest."""
    points, colour = stops.problem.coordinates[trip.places], _COLOURS[number % len(_COLOURS)]
    is_tour, few = stops.problem.rules == TSP, stops.problem.dim <= _MOST_NAMED
    load = f", load {sum(trip.amounts):.6g}" if stops.has_loads else ""
    label = f"{number + 1}: {sum(trip.legs):,.1f} {stops.unit}".strip() + load if number < _MOST_IN_LEGEND else None
    size = min(5, 40 / stops.problem.dim**0.45)
    axes.plot(
        *(points if is_tour else points[1:-1]).T,
        "o-",
        color=colour,
        markersize=size,
        linewidth=size / 4 + 0.4,
        label=label,
    )
    for leg in () if is_tour else (points[:2], points[-2:]):
        axes.plot(*leg.T, "--", color=colour, linewidth=size / 5, alpha=0.7 if few else 0.35, zorder=1)
    if few:
        middle, step = points[:2].mean(axis=0), 0.01 * (points[1] - points[0])
        axes.annotate("", middle + step, middle, arrowprops={"arrowstyle": "-|>", "color": colour})


def route_map(stops: Stops, trips: Sequence[Trip]) -> Figure:
    problem = stops.problem
    points: Floats = problem.coordinates
    figure = Figure(figsize=(11, 8), layout="constrained")
    axes = figure.add_subplot()
    if problem.rules != TSP:
        axes.plot(*points[0], "ks", markersize=8, zorder=3, label="depot")
    for number, trip in enumerate(trips):
        _draw_trip(axes, stops, trip, number)
    for place in range(problem.rules == TSP, len(points)) if problem.dim <= _MOST_NAMED else ():
        name = printable(stops.names[place], 24)
        axes.annotate(name, points[place], (5, 5), textcoords="offset points", size=8, parse_math=False)
    total = f"{sum(sum(trip.legs) for trip in trips):,.1f} {stops.unit}".strip()
    axes.set_title(
        f"{printable(problem.name, 60)}: {len(trips)} route{'s' * (len(trips) > 1)}, {total}", parse_math=False
    )
    axes.set_xlabel("km east of the depot" if stops.is_geographic else "x")
    axes.set_ylabel("km north of the depot" if stops.is_geographic else "y")
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.12)
    cut = f" (the first {_MOST_IN_LEGEND}; colours repeat)" if len(trips) > _MOST_IN_LEGEND else ""
    figure.legend(loc="outside right upper", title=f"Routes{cut}", frameon=False)
    return figure


def write_map(path: Path, stops: Stops, trips: Sequence[Trip]) -> None:
    with replacing(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The sheet has the names that the font cannot show.
        route_map(stops, trips).savefig(file, format="png", dpi=150)
