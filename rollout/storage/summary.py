"""Plain-text tables of a run. The database does the counting, so a run's size costs no memory."""

from collections.abc import Sequence
from typing import NamedTuple

from ...problems.kinds import Kind
from .database import StoredRun
from .schema import BELOW_OPTIMUM, FINISHED, INFEASIBLE, episode_tables, sql

_MOST_ROWS = 30


class _Column(NamedTuple):
    head: str
    mean: str  # in SQL
    style: str
    pooled: bool = True  # whether a mean over different problems says anything


def _columns(kind: Kind) -> list[_Column]:
    counts = [_Column("episodes", "count(*)", "{:,}"), _Column("failed", f"sum(NOT {FINISHED})", "{:,}")]
    columns = {
        "reward": [_Column("reward", "avg(reward)", "{:.4f}")],
        "score": [_Column("score", "avg(score)", "{:.4f}")],
        "solved": [_Column("solved", f"avg({sql(kind.error)} <= {kind.targets[-1]:g})", "{:.0%}")],
        "steps": [_Column(kind.steps, f"avg(CASE WHEN {FINISHED} THEN evaluations END)", "{:,.0f}")],
        "seconds": [_Column("seconds", f"avg(CASE WHEN {FINISHED} THEN seconds END)", "{:.3f}")],
        "facts": [_Column(name.replace("_", " "), f"round(avg({name}), 1)", "{:,.7g}") for name in kind.facts],
        "best cost": [_Column("best cost", "avg(best_cost)", "{:.8g}", pooled=False)],
        "mean cost": [_Column("best cost", "avg(best_cost)", "{:.8g}")],
        "best known": [_Column("best known", "avg(optimum)", "{:.8g}", pooled=False)],
        "gap": [_Column("gap", f"avg({sql('gap')})", "{:z.2f}%")],
    }
    return counts + [column for name in kind.summary for column in columns[name]]


def printable(text: str, width: int = 400) -> str:
    """One line, with nothing that a terminal would obey."""
    line = "".join(character if character.isprintable() else " " for character in text[: width + 1])
    return line if len(line) <= width else line[: width - 3] + "..."


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first column is aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _means_table(results: StoredRun) -> str:
    """A row for each problem, or for each size if they are many, and one for all."""
    kind, columns = results.kind, _columns(results.kind)
    by_problem = results.shape[0] <= _MOST_ROWS
    columns = [column for column in columns if by_problem or column.pooled]
    means = f"{', '.join(column.mean for column in columns)} FROM {episode_tables(kind)}"
    [overall] = results.rows(f"SELECT {means}")
    shown = [place for place, mean in enumerate(overall) if mean is not None or kind.shows_empty_means]

    def cells(values: Sequence[float | None]) -> list[str]:
        return ["-" if values[place] is None else columns[place].style.format(values[place]) for place in shown]

    heads = [columns[place].head for place in shown]
    last = [text if columns[place].pooled else "" for place, text in zip(shown, cells(overall), strict=True)]
    if by_problem:
        groups = results.rows(f"SELECT name, dim, {means} GROUP BY problem")
        rows = [[printable(name, 40), str(dim), *cells(values)] for name, dim, *values in groups]
        return table([["problem", kind.size, *heads], *rows, ["all", "", *last]])
    few = results.one("SELECT count(DISTINCT dim) FROM problems") <= _MOST_ROWS
    groups = results.rows(f"SELECT min(dim), max(dim), {means} GROUP BY {'dim' if few else 'length(dim)'}")
    rows = [[str(low) if low == high else f"{low}-{high}", *cells(values)] for low, high, *values in groups]
    return table([[kind.size, *heads], *rows, ["all", *last]])


def pipelines_text(results: StoredRun, most: int, condition: str = "1") -> str:
    first = "substr(pipeline, 1, instr(pipeline || ' ;', ' ;') - 1)"  # Later stages differ in nearly every episode.
    query = f"SELECT {first}, count(*), count(*) OVER () FROM episodes WHERE pipeline != '' AND {condition} GROUP BY 1"
    chosen = list(results.rows(f"{query} ORDER BY 2 DESC, 1 LIMIT ?", most))
    if not chosen:
        return ""
    head = "Pipeline:" if chosen[0][2] == 1 else f"{chosen[0][2]:,} different pipelines; the most used:"
    return "\n".join([head, *(f"{count:>7,} x {printable(text, 2000)}" for text, count, _ in chosen)])


def _count_and_example(results: StoredRun, condition: str) -> str:
    query = f"SELECT count(*), min(problem), name FROM episodes JOIN problems USING (problem) WHERE {condition}"
    [(count, _, name)] = results.rows(query)
    return f"{count:,} (such as on {printable(name, 40)})" if count else ""


def below_optimum_text(results: StoredRun) -> str:
    """Empty unless a best cost is below a stated optimum that cannot be beaten."""
    if results.kind.beatable or not (found := _count_and_example(results, BELOW_OPTIMUM)):
        return ""
    return f"Episodes that went below the stated optimum, so that it is wrong, and so are their scores: {found}"


def _warnings(results: StoredRun) -> str:
    lines = []
    query = f"""SELECT status, count(*), min(problem), name, repeat, cause FROM episodes JOIN problems USING (problem)
               WHERE NOT {FINISHED} GROUP BY status"""
    for status, count, _, name, repeat, cause in results.rows(query):
        lines.append(printable(f"{count:>7,} x {status}, such as {printable(name, 40)} (repeat {repeat}): {cause}"))
    if lines:
        lines.insert(0, "Failed episodes, which the means leave out:")
    if infeasible := results.one("SELECT count(*) FROM episodes WHERE status = ?", INFEASIBLE):
        what = results.kind.result
        lines.append(
            f"Episodes with the status {INFEASIBLE}, which found no feasible {what} and have reward 0: {infeasible:,}"
        )
    if noisy := _count_and_example(results, "noisy"):
        lines.append(
            f"Episodes with no score, since their best costs are lucky draws of noise: {noisy}. "
            "Give Problem(noise_free=...) to score them"
        )
    if below := below_optimum_text(results):
        lines.append(below)
    if later := results.versions.get("resumed with"):
        lines.append(printable(f"This run began with optloom {results.versions['optloom']} and went on with {later}"))
    if missing := results.shape[0] * results.shape[1] - results.one("SELECT count(*) FROM episodes"):
        lines.append(f"Episodes that have not run yet: {missing:,}")
    return "\n".join(lines)


def summary_text(results: StoredRun) -> str:
    return "\n\n".join(filter(None, [_means_table(results), pipelines_text(results, 3), _warnings(results)]))
