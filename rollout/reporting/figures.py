"""The figures of a comparison: one panel for each group of problems, one line for each run."""

import io
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib import style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...problems.arrays import Floats, Ints
from ...problems.errors import InputError
from ..storage.store import writing
from .drawings import solutions_figure
from .panels import add_markers, look, marker, panels
from .paper import PaperTables
from .standings import ComparedRuns
from .statistics import expected_running_time

FORMATS = ("svg", "png", "pdf")
MOST_FAMILY_PANELS = 32
LARGEST_ERROR = 1e30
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

Draw = Callable[[Axes, ComparedRuns, Ints], None]


def _within_budget(comparison: ComparedRuns, places: Ints) -> slice:
    longest = (comparison.budgets[places] / comparison.step_units[places]).max()
    return slice(max(int(comparison.marks.searchsorted(longest)) + 1, 2))


def _span_decades(axes: Axes, values: list[Floats]) -> None:
    """A log scale from one power of ten to another, so that it has two labels or more."""
    powers = np.log10(np.concatenate(values, axis=None))
    powers = powers[np.isfinite(powers)] if np.isfinite(powers).any() else np.zeros(1)
    low = math.floor(powers.min())
    high = max(math.ceil(powers.max()), low + 1)
    margin = 0.02 * (high - low)
    axes.set(ylim=(10 ** (low - margin), 10 ** (high + margin)), yscale="log")


def _ecdf(axes: Axes, comparison: ComparedRuns, places: Ints) -> None:
    marks = comparison.marks[_within_budget(comparison, places)]
    for method in comparison.methods:
        hits = np.sort(method.hits[places] / comparison.step_units[places, None, None], axis=None)
        axes.plot(marks, hits.searchsorted(marks, side="right") / (np.count_nonzero(~np.isnan(hits)) or np.nan))
    axes.set(xscale="log", xlim=(marks[0], marks[-1]), ylim=(0, 1.02))


def _convergence(axes: Axes, comparison: ComparedRuns, places: Ints) -> None:
    shown = _within_budget(comparison, places)
    marks, drawn = comparison.marks[shown], []
    for method in comparison.methods:
        errors = np.maximum(method.errors[places, :, shown], comparison.kind.targets[-1])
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


def _running_time(axes: Axes, comparison: ComparedRuns, places: Ints) -> None:
    places = places[comparison.scored[places]]
    units, targets, drawn = comparison.step_units[places, None], comparison.kind.targets, []
    for method in comparison.methods:
        drawn.append(expected_running_time(method.hits[places] / units[..., None], method.spent[places] / units))
        axes.plot(targets, np.where(np.isfinite(drawn[-1]), drawn[-1], np.nan))
    _span_decades(axes, drawn)
    axes.set(xscale="log", xlim=(targets[0], targets[-1]))


def _charts(comparison: ComparedRuns) -> dict[str, tuple[Draw, str, str]]:
    """How each is drawn, and the labels of its axes."""
    kind = comparison.kind
    steps, error = kind.steps + kind.step_scale, kind.error_axis
    return {
        "ecdf": (_ecdf, steps, "share of targets reached"),
        "convergence": (_convergence, steps, error),
        "ert": (_running_time, f"target {error}", f"ERT{kind.step_scale}"),
    }


def _power_of_ten(value: float, _: float) -> str:
    return "10" + str(round(math.log10(value))).translate(_SUPERSCRIPTS)


def label_decades(axes: Axes) -> None:
    """On its logarithmic axes, without math text."""
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            axis.set_major_locator(ticker.LogLocator(numticks=7))
            axis.set_major_formatter(_power_of_ten)
            axis.set_minor_locator(ticker.NullLocator())


def _figure(comparison: ComparedRuns, chart: str, groups: dict[str, Ints]) -> Figure:
    draw, x_label, y_label = _charts(comparison)[chart]
    figure, grid = panels(list(groups), comparison.labels, x_label, y_label, marked=True)
    for axes, places in zip(grid, groups.values(), strict=True):
        draw(axes, comparison, places)
        add_markers(axes.get_lines())
        label_decades(axes)
    return figure


def _ranks(paper: PaperTables) -> Figure:
    """Each bar is as long as the critical difference, so two runs differ where their bars do not overlap."""
    labels = paper.comparison.labels
    figure = Figure(figsize=(9, 0.9 + 0.28 * len(labels)), layout="constrained")
    for column, (measure, test) in enumerate(paper.ranks.items(), 1):
        axes, order = figure.add_subplot(1, len(paper.ranks), column), np.argsort(test.ranks, kind="stable")
        for row, run in enumerate(order):
            style = {"color": look(run)["color"], "marker": marker(run), "capsize": 3}
            axes.errorbar(test.ranks[run], row, xerr=test.critical_difference / 2, **style)
        axes.set_yticks(range(len(labels)), [labels[run] for run in order])
        axes.set(ylim=(len(labels) - 0.5, -0.5), xlabel=f"mean rank by {measure}")
    return figure


def _figures(paper: PaperTables) -> Iterator[tuple[str, Figure]]:
    comparison = paper.comparison
    if len(comparison.methods) > 1:
        yield "ranks", _ranks(paper)
    dimensions, families = comparison.by_dimension, comparison.by_family
    if len(dimensions) > 1:
        everything = {"all problems": np.arange(len(comparison.problems))}
        dimensions = everything | dimensions if comparison.kind.charted_by_size else everything
    for chart in _charts(comparison):
        yield chart, _figure(comparison, chart, dimensions)
    if len(families) > 1:
        shown = dict(list(families.items())[:MOST_FAMILY_PANELS])
        for chart in ("ecdf", "convergence"):
            yield f"{chart}-by-family", _figure(comparison, chart, shown)
    if drawn := solutions_figure(comparison):
        yield comparison.kind.name, drawn


def render(draw: Callable[[], Iterable[tuple[str, Figure]]], file_format: str) -> dict[str, bytes]:
    """The contents of the files of the named figures, drawn in the common style."""
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(file_format)
    files = {}
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer of an SVG brings its own fonts.
        for name, figure in draw():
            content = io.BytesIO()
            figure.savefig(content, format=file_format, metadata=undated)
            files[name] = content.getvalue()
    return files


def render_figures(paper: PaperTables, file_format: str) -> dict[str, bytes]:
    """'ranks', 'ecdf', 'convergence' and 'ert'; 'ecdf' and 'convergence' also '-by-family'; and the kind's own."""
    return render(partial(_figures, paper), file_format)


def save_figures(comparison: ComparedRuns, folder: Path, file_format: str) -> list[Path]:
    if file_format not in FORMATS:
        raise InputError(f"unknown figure format {file_format!r}; the formats are {', '.join(FORMATS)}")
    paths = []
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in render_figures(PaperTables(comparison), file_format).items():
            paths.append(folder / f"{name}.{file_format}")
            paths[-1].write_bytes(content)
    return paths
