"""Lays out the figure in which a kind draws what the runs built."""

import math

import numpy as np
from matplotlib.figure import Figure

from ...problems.kinds.kind import MapFigure, TradeOffFigure
from ..storage.summary import printable
from .measured_runs import MeasuredRun
from .panels import columns_for, look, panels
from .standings import ComparedRuns

MOST_PROBLEMS = 12
MOST_RUNS = 4  # whose solutions are drawn
_PANEL_INCHES = 3.0


def _best_episode(method: MeasuredRun, place: int) -> tuple[int, int]:
    return int(np.flatnonzero(method.rows == place)[0]), int(method.final_errors[place].argmin())


def solutions_figure(comparison: ComparedRuns) -> Figure | None:
    match drawing := comparison.kind.figure:
        case MapFigure():
            return _maps(comparison, drawing)
        case TradeOffFigure():
            return _trade_offs(comparison, drawing)
    return None


def _maps(comparison: ComparedRuns, drawing: MapFigure) -> Figure | None:
    """Each run's best solution for the first problems that have coordinates."""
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
            solution = method.run.solution(*(episode := _best_episode(method, place)))
            drawing.draw(axes, points, solution)
            result = f"{method.run.best_cost[episode]:.8g}" if solution else "no solution"
            axes.set_title(
                f"{printable(comparison.problems[place].name, 32)}\n{printable(method.label, 24)}: {result}",
                size=9,
                y=1,
            )
    return figure


def _trade_offs(comparison: ComparedRuns, drawing: TradeOffFigure) -> Figure:
    """For the first problems, the alternatives that each run's best episode kept."""
    names = [problem.name for problem in comparison.problems[:MOST_PROBLEMS]]
    figure, grid = panels(names, comparison.labels, *drawing.axis_labels)
    for place, axes in enumerate(grid):
        for number, method in enumerate(comparison.methods):
            drawing.draw(axes, method.run.trade_offs(*_best_episode(method, place)), look(number))
    return figure
