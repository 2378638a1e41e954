"""Plain-text tables of a run. The database does the counting, so a run's size costs no memory."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..problems.measures import SOLVED_ERROR

if TYPE_CHECKING:
    from .results import Results

_MOST_ROWS = 30
_MEANS = f"""
    count(*), sum(status != 'ok'), avg(reward), avg(score), avg(best_cost - optimum <= {SOLVED_ERROR}),
    avg(iif(status = 'ok', evaluations, NULL)), avg(iif(status = 'ok', seconds, NULL)), avg(best_cost)
    FROM episodes JOIN problems USING (problem)
"""
_HEADS = ("episodes", "failed", "reward", "score", "solved", "evaluations", "seconds", "best cost")
_FORMATS = (",", ",", ".4f", ".4f", ".0%", ",.0f", ".3f", ".8g")


def printable(text: str, width: int = 400) -> str:
    """One line, with nothing that a terminal would obey."""
    line = "".join(character if character.isprintable() else " " for character in text[: width + 1])
    return line if len(line) <= width else line[: width - 3] + "..."


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first column is aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _cells(means: Sequence[float | None]) -> list[str]:
    return ["-" if value is None else format(value, style) for value, style in zip(means, _FORMATS, strict=True)]


def _means_table(results: "Results") -> str:
    [overall] = results.rows(f"SELECT {_MEANS}")
    if results.shape[0] <= _MOST_ROWS:
        groups = results.rows(f"SELECT name, dim, {_MEANS} GROUP BY problem")
        rows = [[printable(name, 40), str(dim), *_cells(means)] for name, dim, *means in groups]
        return table([["problem", "dim", *_HEADS], *rows, ["all", "", *_cells(overall)[:-1], ""]])
    few = results.one("SELECT count(DISTINCT dim) FROM problems") <= _MOST_ROWS
    groups = results.rows(f"SELECT min(dim), max(dim), {_MEANS} GROUP BY {'dim' if few else 'length(dim)'}")
    rows = [[str(low) if low == high else f"{low}-{high}", *_cells(means)[:-1]] for low, high, *means in groups]
    return table([["dim", *_HEADS[:-1]], *rows, ["all", *_cells(overall)[:-1]]])


def pipelines_text(results: "Results", most: int) -> str:
    query = "SELECT pipeline, count(*), count(*) OVER () FROM episodes WHERE pipeline != '' GROUP BY 1"
    chosen = list(results.rows(f"{query} ORDER BY 2 DESC, 1 LIMIT ?", most))
    if not chosen:
        return ""
    head = "Pipeline:" if chosen[0][2] == 1 else f"{chosen[0][2]:,} different pipelines; the most used:"
    return "\n".join([head, *(f"{count:>7,} x {printable(text, 2000)}" for text, count, _ in chosen)])


def _warnings(results: "Results") -> str:
    lines = []
    query = """SELECT status, count(*), min(problem), name, repeat, cause FROM episodes JOIN problems USING (problem)
               WHERE status != 'ok' GROUP BY status"""
    for status, count, _, name, repeat, cause in results.rows(query):
        lines.append(printable(f"{count:>7,} x {status}, such as {printable(name, 40)} (repeat {repeat}): {cause}"))
    if lines:
        lines.insert(0, "Failed episodes, which the means leave out:")
    if infeasible := results.one("SELECT count(*) FROM episodes WHERE status = 'ok' AND violation > 0"):
        lines.append(f"Episodes that found no feasible point, and count with reward 0: {infeasible:,}")
    if missing := results.shape[0] * results.shape[1] - results.one("SELECT count(*) FROM episodes"):
        lines.append(f"Episodes that have not run yet: {missing:,}")
    return "\n".join(lines)


def summary_text(results: "Results") -> str:
    return "\n\n".join(filter(None, [_means_table(results), pipelines_text(results, 3), _warnings(results)]))
