"""What TensorBoard shows of a rollout. Its size is bounded, however large the run.

TensorBoard sorts the groups by name, so their numbers put first what says how good a run is, and where.

Groups:
    1_targets_reached: The share of targets reached, for each dimension and for all.
    2_median_log10_error: The median error for each dimension. Group 3 has it for up to 54 families.
    4_operator_use: Each kind of island's share of the evaluations of the episodes that still run.
    5 and 6: Curves of the first 24 problems; and the reward, score and best cost of each problem.
    7_episodes: Histograms of reward, score, error, evaluations and seconds.
    8_episodes_so_far: Running means of reward and score. Only these are written before the run ends.
    Text: The closing table, the tables of `explain`, operator counts, pipelines and settings.

The step is the evaluation, or the percent of the budget where the name says so. Curves and histograms come from at most
4,000 episodes, and islands from 200.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from ...problems.arrays import Floats, Ints
from ..storage.results import Results
from ..storage.schema import FINISHED, episode_tables, read_trace, sql
from ..storage.summary import pipelines_text, printable, table
from .overview import Overview, spread_out

if TYPE_CHECKING:
    from .board import Board

_POINTS = 500
_MARKS = 200
_EPISODES = 4000
_EXPLAINED = 200
_PROBLEM_CHARTS = 24
_DIM_CHARTS = 12
_FAMILY_CHARTS = 54
_BAR = 40
_PERCENTS = np.arange(1, 101)
_BY_PERCENT = "by % of budget"


class Progress:
    """Running means against the number of finished episodes. They move with the problems that come, not by learning."""

    def __init__(self, board: "Board | None", total: int) -> None:
        self._board = board
        self._total = total
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: dict[str, int] = defaultdict(int)

    @property
    def finished(self) -> int:
        return self._counts.get("reward", 0)

    @property
    def means(self) -> dict[str, float]:
        return {name: total / self._counts[name] for name, total in self._sums.items()}

    def add(self, episodes: Iterable[tuple[float | None, float | None]]) -> None:
        """Reward and score of each episode that finished."""
        for values in episodes:
            for name, value in zip(("reward", "score"), values, strict=True):
                if value is not None and math.isfinite(value):
                    self._sums[name] += value
                    self._counts[name] += 1
            if self._board and (self.finished % math.ceil(self._total / _POINTS) == 0 or self.finished == self._total):
                for name, mean in self.means.items():
                    self._board.scalar(f"8_episodes_so_far/mean_{name}", mean, self.finished)


def _marks(budget: int) -> Ints:
    """Evenly spaced, as TensorBoard's axis, smoothing and scaling assume."""
    return np.unique(np.linspace(1, budget, _MARKS).round().astype(np.int64))


def _convergence(board: "Board", results: Results) -> None:
    """The share of targets reached and the median error, by size and by family. An episode keeps its last value."""
    kind = results.kind
    size = "'D' || dim" if kind.charted_by_size else "'all'"
    query = (
        "SELECT {}, max(budget) FROM problems WHERE optimum IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, min(problem)"
    )
    marks = {name: _marks(budget) for name, budget in results.rows(f"{query.format(size)} LIMIT ?", _DIM_CHARTS)}
    families = dict(results.rows(f"{query.format('family')} LIMIT ?", _FAMILY_CHARTS))
    by_size, by_family = defaultdict(list), defaultdict(list)
    columns = f"{size}, family, budget, optimum, trace_evaluations, trace_costs"
    for name, family, budget, optimum, *packed in spread_out(
        results, columns, _EPISODES, "optimum IS NOT NULL AND NOT noisy"
    ):
        trace, unit = read_trace(*packed), kind.error_unit(optimum)
        by_family[family].append((trace.best_at(-(-budget * _PERCENTS // 100)) - optimum) / unit)
        if name in marks:
            by_size[name].append((trace.best_at(marks[name]) - optimum) / unit)

    def reached(name: str, steps: Ints, errors: list[Floats]) -> None:
        shares = np.searchsorted(-kind.targets, -np.array(errors), side="right").mean(axis=0) / len(kind.targets)
        board.curve(f"1_targets_reached/{name}", shares, steps)

    def median(tag: str, steps: Ints, errors: list[Floats]) -> None:
        measure, shown = kind.charted(np.array(errors))
        board.curve(tag.replace("{}", measure, 1), np.median(shown, axis=0), steps)

    if len(by_size) > 1:
        reached(f"all, {_BY_PERCENT}", _PERCENTS, [errors for own in by_family.values() for errors in own])
    for name, errors in by_size.items():
        reached(f"{name}, by {kind.steps}", marks[name], errors)
        median(f"2_median_{{}}/{name}, by {kind.steps}", marks[name], errors)
    for family in by_family.keys() & families.keys() if len(by_family) > 1 else ():
        median(f"3_median_{{}}_by_family, {_BY_PERCENT}/{printable(family, 60)}", _PERCENTS, by_family[family])


def _islands(board: "Board", overview: Overview) -> None:
    """Each kind of island's share of the evaluations that the running episodes make."""
    shares = overview.shares([episode.budget * np.arange(101) / 100 for episode in overview.episodes])
    running = shares.any(axis=1)
    for name, own in zip(overview.names, shares[running].T, strict=True):
        board.curve(f"4_operator_use, {_BY_PERCENT}/{printable(name, 90)}", own, _PERCENTS[running])


def _problems(board: "Board", results: Results) -> None:
    kind, stride = results.kind, math.ceil(results.shape[0] / (2 * _POINTS))
    columns = ("reward", "score", "best_cost", *kind.measures, *kind.facts)
    measures = [{"gap": "gap_percent"}.get(column, column) for column in columns]
    averages = ", ".join(f"avg({sql(column)})" for column in columns)
    query = f"SELECT problem, {averages} FROM {episode_tables(kind)} WHERE problem % ? = 0 GROUP BY 1"
    problems, *means = np.array(list(results.rows(query, stride)), dtype=float).reshape(-1, 1 + len(columns)).T
    for name, own in zip(measures, means, strict=True):
        board.curve(f"6_by_problem_number/{name}", own, problems)
    query = "SELECT problem, name, budget, optimum FROM problems ORDER BY problem LIMIT ?"
    for problem, name, budget, optimum in list(results.rows(query, _PROBLEM_CHARTS)):
        marks = _marks(budget)
        query = f"SELECT noisy, trace_evaluations, trace_costs FROM episodes WHERE problem = ? AND {FINISHED} LIMIT 100"
        episodes = list(results.rows(query, problem))
        if curves := [read_trace(*trace).best_at(marks) for _, *trace in episodes]:
            measure, values = "cost", np.median(curves, axis=0)
            if optimum is not None and not any(noisy for noisy, *_ in episodes):
                measure, values = kind.charted((values - optimum) / kind.error_unit(optimum))
            board.curve(f"5_median_{measure}_by_problem/{printable(name, 60)} (number {problem})", values, marks)


def _distributions(board: "Board", results: Results) -> None:
    kind = results.kind
    rows = spread_out(results, f"reward, score, {sql(kind.error)}, evaluations, seconds", _EPISODES)
    reward, score, error, evaluations, seconds = np.array(rows, dtype=float).reshape(-1, 5).T
    measures = [("reward", reward), ("score", score), kind.charted(error), (kind.steps, evaluations)]
    for name, values in (*measures, ("seconds", seconds)):
        board.histogram(f"7_episodes/{name}", values)


def _operator_use(counts: dict[str, int]) -> str:
    most = max(counts.values())
    lines = table([[name, f"{count:,}"] for name, count in counts.items()]).splitlines()
    return "\n".join(
        f"{line}  {'#' * math.ceil(_BAR * n / most)}" for line, n in zip(lines, counts.values(), strict=True)
    )


def draw(board: "Board", results: Results) -> None:
    """The charts and tables of a run that has ended."""
    _convergence(board, results)
    _problems(board, results)
    _distributions(board, results)
    board.text("run/1_summary", results.summary())
    if (overview := Overview(results, most=_EXPLAINED)).episodes:
        _islands(board, overview)
        board.text("run/2_islands_and_designs", str(overview))
    if results.operator_counts:
        board.text("run/3_operator_use", _operator_use(results.operator_counts))
        board.text("run/4_pipelines", pipelines_text(results, 50))
    board.text("run/5_settings", json.dumps({"settings": results.settings, "versions": results.versions}, indent=2))
