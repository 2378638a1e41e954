"""What TensorBoard shows of a rollout. Its size is bounded, however large the run."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ...problems.arrays import Floats, Ints
from ..storage.results import Results
from ..storage.schema import FINISHED, episode_tables, read_trace, sql
from ..storage.summary import pipelines_text, printable, table

if TYPE_CHECKING:
    from .board import Board

_POINTS = 500
_MARKS = 200
_EPISODES = 4000
_PROBLEM_CHARTS = 24
_DIM_CHARTS = 12
_BAR = 40


class Progress:
    """Running means against the number of finished episodes."""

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

    def add(self, episodes: Iterable[tuple[float | None, float | None, float | None]]) -> None:
        """Reward, score and best cost of each episode that finished."""
        for values in episodes:
            for name, value in zip(("reward", "score", "best_cost"), values, strict=True):
                if value is not None and math.isfinite(value):
                    self._sums[name] += value
                    self._counts[name] += 1
            if self._board and (self.finished % math.ceil(self._total / _POINTS) == 0 or self.finished == self._total):
                for name, mean in self.means.items():
                    self._board.scalar(f"1_progress/mean_{name}", mean, self.finished)


def _marks(budget: int) -> Ints:
    """Evenly spaced, as TensorBoard's axis, smoothing and scaling assume."""
    return np.unique(np.linspace(1, budget, _MARKS).round().astype(np.int64))


def _curve(board: "Board", tag: str, marks: Iterable[int], values: Floats) -> None:
    for mark, value in zip(marks, values, strict=True):
        board.scalar(tag, value, mark)


def _spread_out(results: Results, columns: str) -> list[Any]:
    """At most about `_EPISODES` finished episodes. The multiplier scatters them over any pattern in the suite."""
    stride = math.ceil(results.shape[0] * results.shape[1] / _EPISODES)
    query = f"""SELECT {columns} FROM episodes JOIN problems USING (problem)
                WHERE {FINISHED} AND (problem * ? + repeat) * 2654435761 % 4294967296 < ? ORDER BY problem, repeat"""
    return list(results.rows(query, results.shape[1], 2**32 // stride))


def _convergence(board: "Board", results: Results) -> None:
    """The share of targets reached and the median error, by size or in all. An episode keeps its last value."""
    kind = results.kind
    group = "'D' || dim" if kind.charted_by_size else "'all'"
    query = (
        f"SELECT {group}, max(budget) FROM problems WHERE optimum IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, dim"
    )
    marks = {name: _marks(budget) for name, budget in results.rows(f"{query} LIMIT ?", _DIM_CHARTS)}
    errors = defaultdict(list)
    for name, optimum, noisy, *trace in _spread_out(
        results, f"{group}, optimum, noisy, trace_evaluations, trace_costs"
    ):
        if name in marks and optimum is not None and not noisy:
            errors[name].append((read_trace(*trace).best_at(marks[name]) - optimum) / kind.error_unit(optimum))
    for name, curves in errors.items():
        reached = np.searchsorted(-kind.targets, -np.array(curves), side="right").mean(axis=0) / len(kind.targets)
        _curve(board, f"2_convergence/{name}_reached", marks[name], reached)
        measure, shown = kind.charted(np.array(curves))
        _curve(board, f"2_convergence/{name}_{measure}", marks[name], np.median(shown, axis=0))


def _problems(board: "Board", results: Results) -> None:
    kind, stride = results.kind, math.ceil(results.shape[0] / (2 * _POINTS))
    columns = ("reward", "score", "best_cost", *kind.measures, *kind.facts)
    measures = [{"gap": "gap_percent"}.get(column, column) for column in columns]
    averages = ", ".join(f"avg({sql(column)})" for column in columns)
    query = f"SELECT problem, {averages} FROM {episode_tables(kind)} WHERE problem % ? = 0 GROUP BY 1"
    for problem, *means in results.rows(query, stride):
        for name, mean in zip(measures, means, strict=True):
            if mean is not None:
                board.scalar(f"3_by_problem_number/mean_{name}", mean, problem)
    query = "SELECT problem, name, budget, optimum FROM problems ORDER BY problem LIMIT ?"
    for problem, name, budget, optimum in list(results.rows(query, _PROBLEM_CHARTS)):
        marks = _marks(budget)
        query = f"SELECT noisy, trace_evaluations, trace_costs FROM episodes WHERE problem = ? AND {FINISHED} LIMIT 100"
        episodes = list(results.rows(query, problem))
        if curves := [read_trace(*trace).best_at(marks) for _, *trace in episodes]:
            measure, values = "cost", np.median(curves, axis=0)
            if optimum is not None and not any(noisy for noisy, *_ in episodes):
                measure, values = kind.charted((values - optimum) / kind.error_unit(optimum))
            _curve(board, f"4_median_{measure}/{printable(name, 60)} (number {problem})", marks, values)


def _distributions(board: "Board", results: Results) -> None:
    kind = results.kind
    rows = _spread_out(results, f"reward, score, {sql(kind.error)}, evaluations, seconds")
    reward, score, error, evaluations, seconds = np.array(rows, dtype=float).reshape(-1, 5).T
    measures = [("reward", reward), ("score", score), kind.charted(error), (kind.steps, evaluations)]
    for name, values in (*measures, ("seconds", seconds)):
        board.histogram(f"5_episodes/{name}", values)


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
    if results.operator_counts:
        board.text("run/2_operator_use", _operator_use(results.operator_counts))
        board.text("run/3_pipelines", pipelines_text(results, 50))
    board.text("run/4_settings", json.dumps({"settings": results.settings, "versions": results.versions}, indent=2))
