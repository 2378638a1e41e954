"""The figures of a comparison: one panel for each group of problems, one line for each run."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...problems.arrays import Floats, Ints
from ...problems.errors import InputError
from ...problems.measures import TARGET_ERRORS
from ..store import writing
from ..summary import printable
from .comparing import Comparison
from .statistics import expected_running_time

FORMATS = ("svg", "png", "pdf")
MOST_FAMILY_PANELS = 32
LARGEST_ERROR = 1e30
# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888")
DASHES = ("-", "--", ":", "-.")
STYLE = {
    "text.parse_math": False,  # Names may hold dollar signs.
    "svg.fonttype": "none",
    "svg.hashsalt": "optloom",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    "savefig.dpi": 150,
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

Draw = Callable[[Axes, Comparison, Ints], None]


def _within_budget(comparison: Comparison, places: Ints) -> slice:
    longest = (comparison.budgets[places] / comparison.dims[places]).max()
    return slice(max(int(comparison.marks.searchsorted(longest)) + 1, 2))


def _span_decades(axes: Axes, values: list[Floats]) -> None:
    """A log scale from one power of ten to another, so that it has two labels or more."""
    powers = np.log10(np.concatenate(values, axis=None))
    powers = powers[np.isfinite(powers)] if np.isfinite(powers).any() else np.zeros(1)
    low = math.floor(powers.min())
    high = max(math.ceil(powers.max()), low + 1)
    margin = 0.02 * (high - low)
    axes.set(ylim=(10 ** (low - margin), 10 ** (high + margin)), yscale="log")


def _ecdf(axes: Axes, comparison: Comparison, places: Ints) -> None:
    marks = comparison.marks[_within_budget(comparison, places)]
    for method in comparison.methods:
        hits = np.sort(method.hits[places] / comparison.dims[places, None, None], axis=None)
        axes.plot(marks, hits.searchsorted(marks, side="right") / len(hits))
    axes.set(xscale="log", xlim=(marks[0], marks[-1]), ylim=(0, 1.02))


def _convergence(axes: Axes, comparison: Comparison, places: Ints) -> None:
    shown = _within_budget(comparison, places)
    marks, drawn = comparison.marks[shown], []
    for method in comparison.methods:
        errors = method.errors[places, :, shown]
        # Order statistics, because interpolating towards an infinite error is undefined.
        quartiles = np.quantile(errors, [0.25, 0.5, 0.75], axis=(0, 1), method="inverted_cdf")
        quartiles[1] = np.median(errors, axis=(0, 1))
        drawn.append(np.where(quartiles < LARGEST_ERROR, quartiles, np.nan))
        low, median, high = drawn[-1]
        [line] = axes.plot(marks, median)
        # Where over a quarter of the episodes have nothing yet, the band runs off the top of the panel.
        axes.fill_between(marks, low, np.fmin(high, LARGEST_ERROR), color=line.get_color(), alpha=0.15, linewidth=0)
    _span_decades(axes, drawn)
    axes.set(xscale="log", xlim=(marks[0], marks[-1]))


def _running_time(axes: Axes, comparison: Comparison, places: Ints) -> None:
    dims, drawn = comparison.dims[places, None], []
    for method in comparison.methods:
        drawn.append(expected_running_time(method.hits[places] / dims[..., None], method.spent[places] / dims))
        axes.plot(TARGET_ERRORS, np.where(np.isfinite(drawn[-1]), drawn[-1], np.nan))
    _span_decades(axes, drawn)
    axes.set(xscale="log", xlim=(TARGET_ERRORS[0], TARGET_ERRORS[-1]))


_KINDS: dict[str, tuple[Draw, str, str]] = {
    "ecdf": (_ecdf, "evaluations / D", "share of targets reached"),
    "convergence": (_convergence, "evaluations / D", "error"),
    "ert": (_running_time, "target error", "ERT / D"),
}


def _look(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": DASHES[number // len(COLOURS)]}


def _power_of_ten(value: float, _: float) -> str:
    return "10" + str(round(math.log10(value))).translate(_SUPERSCRIPTS)


def _figure(comparison: Comparison, kind: str, groups: dict[str, Ints]) -> Figure:
    draw, x_label, y_label = _KINDS[kind]
    columns = len(groups) if len(groups) <= 4 else 3 if len(groups) in (5, 6, 9) else 4
    rows, labels = math.ceil(len(groups) / columns), comparison.labels
    width = (7.0, 9.0, 10.5, 10.5)[columns - 1]
    legend_columns = max(1, min(len(labels), int(width / (0.7 + 0.075 * max(map(len, labels))))))
    # In inches. Fixed margins, because Matplotlib's layout engines take longer than the drawing.
    panel_height, row_gap, bottom = 2.3 if rows == 1 else 1.7, 0.75, 0.5
    top = 0.5 + 0.2 * math.ceil(len(labels) / legend_columns)
    height = top + rows * panel_height + (rows - 1) * row_gap + bottom
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(
        0.7 / width, bottom / height, 1 - 0.2 / width, 1 - top / height, 0.24, row_gap / panel_height
    )
    looks = [_look(number) for number in range(len(labels))]
    for number, (title, places) in enumerate(groups.items()):
        axes = figure.add_subplot(rows, columns, number + 1)
        axes.set_prop_cycle(color=[look["color"] for look in looks], linestyle=[look["linestyle"] for look in looks])
        draw(axes, comparison, places)
        axes.set_title(
            textwrap.fill(printable(title, 60), 32, break_on_hyphens=False), size=10 if len(title) < 28 else 8
        )
        axes.set_xlabel(x_label if number >= len(groups) - columns else "")
        axes.set_ylabel(y_label if number % columns == 0 else "")
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() == "log":
                axis.set_major_locator(ticker.LogLocator(numticks=7))
                axis.set_major_formatter(_power_of_ten)
                axis.set_minor_locator(ticker.NullLocator())
    handles = [Line2D([], [], **look) for look in looks]
    figure.legend(handles, labels, loc="upper center", ncols=legend_columns, frameon=False)
    return figure


def render_figures(comparison: Comparison, file_format: str) -> dict[str, bytes]:
    """Files' contents under the names 'ecdf', 'convergence' and 'ert'; the first two also with '-by-family'."""
    dimensions, families = comparison.by_dimension, comparison.by_family
    if len(dimensions) > 1:
        dimensions = {"all problems": np.arange(len(comparison.problems)), **dimensions}
    plans = [(kind, kind, dimensions) for kind in _KINDS]
    if len(families) > 1:
        shown = dict(list(families.items())[:MOST_FAMILY_PANELS])
        plans += [(f"{kind}-by-family", kind, shown) for kind in ("ecdf", "convergence")]
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(file_format)
    files = {}
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer of an SVG brings its own fonts.
        for name, kind, groups in plans:
            content = io.BytesIO()
            _figure(comparison, kind, groups).savefig(content, format=file_format, metadata=undated)
            files[name] = content.getvalue()
    return files


def save_figures(comparison: Comparison, folder: Path, file_format: str) -> list[Path]:
    if file_format not in FORMATS:
        raise InputError(f"unknown figure format {file_format!r}; the formats are {', '.join(FORMATS)}")
    paths = []
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in render_figures(comparison, file_format).items():
            paths.append(folder / f"{name}.{file_format}")
            paths[-1].write_bytes(content)
    return paths
