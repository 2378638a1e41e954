"""Rule sets as a kind of problem. A solution holds the trees that are best on some trade-off, the cheapest first."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Floats
from ..lines import Line
from .kind import Kind, Solution, TradeOffFigure, as_json

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..packets import RuleSet


def tree_file(stem: str, number: int = 1) -> str:
    """`STEM.json` for the best tree, `STEM.2.json` for the next, and so on."""
    return f"{stem}.json" if number == 1 else f"{stem}.{number}.json"


def _draw(axes: "Axes", trees: Floats, style: dict[str, Any]) -> None:
    from matplotlib.ticker import MaxNLocator

    if len(trees):
        sizes, accesses = trees[trees[:, 0].argsort()].T
        axes.step(sizes, np.minimum.accumulate(accesses), where="post", linewidth=1, **style)
        axes.plot(sizes, accesses, "o", color=style["color"], markersize=3)
        axes.plot(*trees[0], "o", color=style["color"], markersize=8, fillstyle="none")
    axes.margins(0.1)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


class Trees(Kind):
    name, plural, size = "trees", "rule sets", "rules"
    file_formats = ("ClassBench",)
    policy_alone = ("learned(rate=0)", 20)
    facts = ("accesses", "bytes_per_rule", "update_cost")
    figure = TradeOffFigure(
        "Memory accesses against bytes per rule",
        "The trees that each run's best episode kept, for at most {problems} rule sets. Lower and further left is\n"
        "better. The ring marks the tree of least cost; a point above the line was kept for its update cost.",
        ("bytes per rule", "memory accesses"),
        _draw,
    )
    solution_file = staticmethod(tree_file)

    def owns(self, item: object) -> bool:
        from ..packets import RuleSet

        return isinstance(item, RuleSet)

    def read(self, path: Path, head: Sequence[Line], rounding: str | None) -> "RuleSet | None":
        from ..packets import is_rule_file, read_rules

        return read_rules(path) if any(is_rule_file(line.text) for line in head) else None

    def caveats(self, settings: Sequence[dict[str, Any]]) -> list[str]:
        if len(costs := {own.get("cost", "") for own in settings}) == 1:
            return []
        return [
            f"These runs weigh a tree's cost differently ({'; '.join(sorted(costs))}), so their gaps, scores and "
            "ranks cannot be compared. Their trees in the report can."
        ]

    def facts_of(self, solution: Solution) -> Sequence[float]:
        return super().facts_of(solution["trees"][0])

    def trade_offs(self, solution: Solution) -> list[tuple[float, float]]:
        return [(tree["bytes_per_rule"], tree["accesses"]) for tree in solution["trees"]]

    def solution_texts(self, solution: Solution) -> list[str]:
        return list(map(as_json, solution["trees"]))


TREES = Trees()
