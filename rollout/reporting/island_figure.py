"""The figure of `explain`: progress by island, over the budget's shares in time, beside the features."""

import textwrap
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend_handler import HandlerTuple
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ...problems.arrays import Floats
from ...problems.measures import TARGET_ERRORS
from .figures import label_decades
from .overview import MOST_FEATURES, Explained, Overview
from .panels import COLOURS, marker

MARKS = 64
MOST_CURVES = 10
_LARGEST = 1e100  # Beyond it, Matplotlib's ticks may overflow.
_COLOURS = ("#b8b8b8", *COLOURS[:6], "#f0e442", "#666666")  # The first sample is grey.
_HATCHES = ("", "", "///", "...", "\\\\\\", "xxx", "---", "|||", "ooo")  # so that bands differ in grey too


def _colour(kind: int) -> str:
    """An episode with many stages has more islands than there are colours."""
    return _COLOURS[kind and 1 + (kind - 1) % (len(_COLOURS) - 1)]


def _band(kind: int) -> dict[str, Any]:
    return {"facecolor": _colour(kind), "hatch": _HATCHES[kind % len(_HATCHES)], "edgecolor": "white", "linewidth": 0}


def _dot(kind: int) -> dict[str, Any]:
    return {"color": _colour(kind), "marker": marker(kind), "markersize": 4, "linestyle": ""}


def _stack(axes: Axes, marks: Floats, heights: Floats, step: Literal["post"] | None = None) -> None:
    """`heights` are (mark, kind)."""
    tops = heights.cumsum(axis=1)
    for kind in range(heights.shape[1]):
        axes.fill_between(marks, tops[:, kind] - heights[:, kind], tops[:, kind], step=step, **_band(kind))


def _curves(axes: Axes, overview: Overview) -> None:
    """Each improvement, and the step down to it, has the colour of the island that made it."""
    for episode in overview.episodes[:MOST_CURVES]:
        explanation = episode.explanation
        counts, kinds = explanation.trace.evaluations, overview.kinds(episode).argmax(axis=1)[explanation.improvers]
        levels = explanation.levels if explanation.optimum is None else 10**explanation.levels
        levels = levels.clip(-_LARGEST, _LARGEST)
        if not len(counts):
            continue
        axes.step([*counts, explanation.spent[-1].sum()], [*levels, levels[-1]], where="post", color="#999", lw=0.7)
        axes.vlines(counts[1:], levels[1:], levels[:-1], colors=[_colour(kind) for kind in kinds[1:]], lw=1.6)
        for kind in np.unique(kinds):
            axes.plot(counts[kinds == kind], levels[kinds == kind], **_dot(kind))
    known = overview.episodes[0].explanation.optimum is not None
    costs = np.concatenate([episode.explanation.trace.costs for episode in overview.episodes[:MOST_CURVES]])
    if not len(costs):
        axes.text(0.5, 0.5, "no feasible point was found", ha="center", transform=axes.transAxes)
    elif known or 0 < costs.min() < costs.max() / 100:
        axes.set_yscale("log")
        low, high = np.log10(axes.get_ylim())
        axes.set_ylim(10 ** min(low, np.ceil(high) - 2), 10 ** max(high, np.floor(low) + 2))
    axes.set_ylabel("error" if known else "best cost")


def _progress(axes: Axes, overview: Overview, marks: Floats) -> None:
    """Over problems that share no scale: the targets reached, or without optima the fall in cost."""
    scored = [episode for episode in overview.episodes if episode.explanation.optimum is not None]
    heights = np.mean([_earned(overview, episode, marks) for episode in scored or overview.episodes], axis=0)
    _stack(axes, marks, heights)
    axes.set(ylabel="share of targets reached" if scored else "share of the fall in cost", ylim=(0, None))


def _earned(overview: Overview, episode: Explained, marks: Floats) -> Floats:
    """(mark, kind): the progress so far that each kind of island made."""
    explanation = episode.explanation
    costs = explanation.trace.costs / 2  # Their differences cannot overflow.
    if explanation.optimum is not None:
        progress = (costs[:, None] - explanation.optimum / 2 <= TARGET_ERRORS / 2).mean(axis=1)
    else:
        progress = (costs[:1] - costs) / ((costs[:1] - costs[-1:]).sum() or 1)
    steps = np.diff(progress, prepend=0)[:, None] * overview.kinds(episode)[explanation.improvers]
    so_far = np.vstack([np.zeros(len(overview.names)), steps.cumsum(axis=0)])
    return np.asarray(so_far[explanation.trace.evaluations.searchsorted(marks * episode.dim * (1 + 1e-9), "right")])


def _shares(axes: Axes, overview: Overview, marks: Floats, units: list[int]) -> None:
    shares = overview.shares([marks * unit for unit in units])
    _stack(axes, marks, np.vstack([shares, shares[-1:]]), "post")
    axes.set(
        ylabel="share of evaluations",
        ylim=(0, 1),
        xscale="log",
        xlim=(marks[0], marks[-1] * (marks[-1] / marks[0]) ** 0.01),
    )
    if len(overview.episodes) == 1:
        for kind, island in enumerate(overview.episodes[0].explanation.islands):
            axes.plot(
                island.restarts, np.full(len(island.restarts), 1.06), **_dot(kind), clip_on=False, in_layout=False
            )
        if any(island.restarts for island in overview.episodes[0].explanation.islands):
            axes.text(0, 1.06, "restarts:", transform=axes.transAxes, va="center", size=8)


def _features(axes: Axes, overview: Overview) -> None:
    if len(overview.episodes) == 1:
        strongest = overview.episodes[0].explanation.influences()[:MOST_FEATURES]
        bars = {f"{one.feature} = {one.value:z.2f}{' *' * one.decisive}": one.effect for one in strongest}
        axes.set_xlabel("effect on the design's log probability\n* a choice would differ without it", loc="right")
    else:
        bars = {name: effect for name, effect, _ in overview.influences}
        axes.set_xlabel("mean size of the effect on a\ndesign's log probability", loc="right")
    axes.barh(list(bars), list(bars.values()), color="#555555", height=0.6)
    axes.axvline(0, color="black", lw=0.8)
    axes.set_title("features that moved the choice", loc="right")
    axes.invert_yaxis()
    axes.grid(False, axis="y")


def island_figure(overview: Overview) -> Figure:
    episodes, designed = overview.episodes, bool(overview.influences)
    one_problem = len({episode.problem for episode in episodes}) == 1
    units = [1 if one_problem else episode.dim for episode in episodes]
    ends = [episode.explanation.spent[-1].sum() / unit for episode, unit in zip(episodes, units, strict=True)]
    sample = min(episode.explanation.spent[-1, 0] / unit for episode, unit in zip(episodes, units, strict=True))
    start = 10 ** np.floor(np.log10(max(0.9 * sample, 1)))
    marks = np.geomspace(start, max(*ends, 10 * start), MARKS)
    if len(episodes) == 1:  # Its own rows are exact.
        marks = np.unique(np.clip([start, *episodes[0].explanation.spent.sum(axis=1), marks[-1].round()], start, None))

    figure = Figure(figsize=(10.5, 6), layout="constrained")
    layout = [["progress", "features"], ["shares", "features"]] if designed else [["progress"], ["shares"]]
    grid = figure.subplot_mosaic(layout, height_ratios=(2, 1), width_ratios=(3.2, 1) if designed else None)  # type: ignore[arg-type]
    progress, shares = grid["progress"], grid["shares"]
    progress.sharex(shares)
    if one_problem:
        _curves(progress, overview)
    else:
        _progress(progress, overview, marks)
    _shares(shares, overview, marks, units)
    shares.set_xlabel("evaluations" if one_problem else "evaluations / D")
    progress.tick_params(labelbottom=False)
    progress.set_title(textwrap.fill(overview.title, 90))
    label_decades(progress)
    if designed:
        _features(grid["features"], overview)
    bands = [Patch(**_band(kind)) for kind in range(len(overview.names))]
    dots = [Line2D([], [], **_dot(kind)) for kind in range(len(bands))]
    labels = [textwrap.fill(f"{kind} {name}", 55) for kind, name in enumerate(overview.names)]
    handles: list[Any] = list(zip(bands, dots, strict=True)) if one_problem else bands
    side_by_side = {tuple: HandlerTuple(ndivide=None)}
    figure.legend(
        handles, labels, loc="outside lower center", ncols=3, frameon=False, handler_map=side_by_side, handlelength=3.5
    )
    return figure
