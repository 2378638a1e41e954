"""A figure as a grid of panels, with one look for each run."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..storage.summary import printable

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888")
# So that lines differ in grey too. The counts share no factor, so no two runs have the same pair.
_DASHES = ["-", *((0, dash) for dash in ((5, 2), (1, 1), (6, 1.5, 1, 1.5), (2.5, 1), (9, 2), (4, 1, 1, 1, 1, 1)))]
_MARKERS = "osv^DxP*<"


def look(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}


def marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def add_markers(lines: Sequence[Line2D]) -> None:
    """To one line for each run. Each begins elsewhere, so that the markers of equal curves stay apart."""
    for run, line in enumerate(lines):
        stride = max(np.size(line.get_xdata()) // 6, 1)
        line.set(marker=marker(run), markersize=4, markevery=(run * stride // len(lines), stride))


def columns_for(panels: int) -> int:
    return panels if panels <= 4 else 3 if panels in (5, 6, 9) else 4


def panels(
    titles: Sequence[str], labels: Sequence[str], x_label: str, y_label: str, marked: bool = False
) -> tuple[Figure, list[Axes]]:
    """A panel for each title, under a legend of the runs' labels. Lines take the runs' looks in turn."""
    columns = columns_for(len(titles))
    rows, width = math.ceil(len(titles) / columns), (7.0, 9.0, 10.5, 10.5)[columns - 1]
    legend_columns = max(1, min(len(labels), int(width / (0.9 + 0.075 * max(map(len, labels))))))
    # In inches. Fixed margins, because Matplotlib's layout engines take longer than the drawing.
    panel_height, row_gap, bottom = 2.3 if rows == 1 else 1.7, 0.75, 0.5
    top = 0.5 + 0.2 * math.ceil(len(labels) / legend_columns)
    height = top + rows * panel_height + (rows - 1) * row_gap + bottom
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(
        0.7 / width, bottom / height, 1 - 0.2 / width, 1 - top / height, 0.24, row_gap / panel_height
    )
    looks = [look(number) for number in range(len(labels))]
    for number, title in enumerate(titles):
        axes = figure.add_subplot(rows, columns, number + 1)
        axes.set_prop_cycle(color=[one["color"] for one in looks], linestyle=[one["linestyle"] for one in looks])
        text = textwrap.fill(printable(title, 60), 32, break_on_hyphens=False)
        axes.set_title(text, size=10 if len(title) < 28 else 8, y=1)
        for axis, label, outer in (
            (axes.xaxis, x_label, number >= len(titles) - columns),
            (axes.yaxis, y_label, number % columns == 0),
        ):
            if outer:
                axis.set_label_text(label)
            else:
                axis.set_label_coords(0, 0)  # Placing even an empty label would measure every tick.
    handles = [Line2D([], [], **one, marker=marker(run) * marked, markersize=4) for run, one in enumerate(looks)]
    figure.legend(handles, labels, loc="upper center", ncols=legend_columns, frameon=False, handlelength=3.5)
    return figure, figure.axes
