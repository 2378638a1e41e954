"""Routing as a kind of problem."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Floats
from ..digests import class_digest
from ..errors import InputError
from ..lines import Line
from .kind import Kind, MapFigure, Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..routing.problem import Routing


def _draw(axes: "Axes", points: Floats, solution: Solution | None) -> None:
    """Legs to and from the depot are faint, since they would hide the rest."""
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection

    routes = solution["routes"] if solution else []
    colours = colormaps["tab10"](np.arange(len(routes)) % 10)
    if np.isnan(points[0]).any():
        routes = [[*route, route[0]] for route in routes]
    else:
        legs = [points[[route[0], 0, route[-1]]] for route in routes]
        axes.add_collection(LineCollection(legs, colors=colours, linewidths=0.6, alpha=0.35))
        axes.plot(*points[0], "ks", markersize=5, zorder=3)
    axes.add_collection(LineCollection([points[route] for route in routes], colors=colours, linewidths=1.2))
    axes.plot(*points[1:].T, ".", color="#333333", markersize=3 if len(points) < 500 else 1)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_axis_off()


class Routes(Kind):
    name, plural, size = "routes", "routing problems", "tasks"
    file_formats = ("TSPLIB", "CVRPLIB", "Solomon", "CSV of stops")
    options = (*Kind.options, "rounding")
    policy_alone = ("learned-raw", 128)
    facts = ("routes",)
    figure = MapFigure(
        "The best routes",
        "Each run's best episode and its cost, for at most {problems} problems and {runs} runs. The\n"
        "square is the depot, and the legs to and from it are faint.",
        _draw,
    )

    def owns(self, item: object) -> bool:
        from ..routing.problem import Routing

        return isinstance(item, Routing)

    def is_companion(self, path: Path) -> bool:
        from ..routing.files import is_companion

        return is_companion(path)

    def read(self, path: Path, head: Sequence[Line], rounding: str | None) -> "Routing | None":
        from ..routing.files import is_routing, read_routing
        from ..routing.stops import is_stop_table, read_stops

        if is_routing(head):
            return read_routing(path, rounding=rounding)
        if not is_stop_table(head):
            return None
        if rounding:
            raise InputError(f"rounding is for TSPLIB, CVRPLIB and Solomon files, and {path} is a table of stops")
        return read_stops(path).problem

    def digest(self, problem: "Routing") -> str:
        return problem.digest() + (class_digest(problem.rules) if isinstance(problem.rules, type) else "")

    def facts_of(self, solution: Solution) -> list[int]:
        return [len(solution["routes"])]

    def map_of(self, problem: "Routing") -> Floats | None:
        """A tour's depot is no place, and is NaN."""
        points: Floats | None = problem.coordinates
        return np.vstack([(np.nan, np.nan), points[1:]]) if points is not None and problem.rules == "tsp" else points

    def solution_file(self, stem: str, number: int = 1) -> str:
        return f"{stem}.sol"

    def solution_texts(self, solution: Solution) -> list[str]:
        from ..routing.solution_files import solution_text

        return [solution_text(solution)]


ROUTES = Routes()
