"""Figures of what runs built: routes on their map, and the trade-offs among trees."""

import math

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from ...problems.arrays import Floats
from ..storage.summary import printable
from .comparison import Comparison
from .measured_runs import Method
from .panels import columns_for, look, panels

MOST_PROBLEMS = 12
MOST_RUNS = 4  # whose routes are drawn
_PANEL_INCHES = 3.0


def _best_episode(method: Method, place: int) -> tuple[int, int]:
    return int(np.flatnonzero(method.rows == place)[0]), int(method.final_errors[place].argmin())


def routes_figure(comparison: Comparison) -> Figure | None:
    """Each run's best routes for the first problems that have coordinates."""
    methods = comparison.methods[:MOST_RUNS]
    maps = methods[0].run.maps(MOST_PROBLEMS)
    if not maps:
        return None
    columns = (
        columns_for(len(maps)) if len(methods) == 1 else 4 if len(methods) == 2 and len(maps) > 1 else len(methods)
    )
    rows = math.ceil(len(maps) * len(methods) / columns)
    figure = Figure(figsize=(_PANEL_INCHES * columns, (_PANEL_INCHES + 0.3) * rows))
    figure.subplots_adjust(0.01, 0.02 / rows, 0.99, 1 - 0.14 / rows, 0.06, 0.2)
    for place, points in maps.items():
        for method in methods:
            axes = figure.add_subplot(rows, columns, len(figure.axes) + 1)
            solution = method.run.solution(*_best_episode(method, place))
            _draw_routes(axes, points, solution["routes"] if solution else [])
            result = f"{solution['cost']:.8g}" if solution else "no solution"
            axes.set_title(
                f"{printable(comparison.problems[place].name, 32)}\n{printable(method.label, 24)}: {result}",
                size=9,
                y=1,
            )
    return figure


def _draw_routes(axes: Axes, points: Floats, routes: list[list[int]]) -> None:
    """Legs to and from the depot are faint, since they would hide the rest."""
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


def trees_figure(comparison: Comparison) -> Figure:
    """For the first problems, the trees that each run's best episode kept. The one of least cost is ringed."""
    names = [problem.name for problem in comparison.problems[:MOST_PROBLEMS]]
    figure, grid = panels(names, comparison.labels, "bytes per rule", "memory accesses")
    for place, axes in enumerate(grid):
        for number, method in enumerate(comparison.methods):
            if len(trees := method.run.trade_offs(*_best_episode(method, place))):
                sizes, accesses = trees[trees[:, 0].argsort()].T
                style = look(number)
                axes.step(sizes, np.minimum.accumulate(accesses), where="post", linewidth=1, **style)
                axes.plot(sizes, accesses, "o", color=style["color"], markersize=3)
                axes.plot(*trees[0], "o", color=style["color"], markersize=8, fillstyle="none")
        axes.margins(0.1)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4))
        axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, min_n_ticks=1))
    return figure
