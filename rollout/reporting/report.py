"""The HTML report of a comparison: its tables, and the template that they fill."""

import base64
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.errors import InputError
from ..storage.store import writing
from ..storage.summary import printable
from .drawings import MOST_PROBLEMS, MOST_RUNS
from .figures import MOST_FAMILY_PANELS, render, render_figures
from .island_figure import island_figure
from .measured_runs import MeasuredRun
from .overview import Overview
from .panels import COLOURS
from .paper import MARKS, Final, PaperTables, tally
from .standings import ComparedRuns, number_text
from .statistics import expected_running_time

MOST_ROWS = 200
MOST_PIPELINES = 5
MOST_EXPLAINED = 1000  # episodes of a run
MOST_RUNS_EXPLAINED = 8


class Cell(NamedTuple):
    text: str
    best: bool = False
    shade: float = 0.0


@dataclass(frozen=True)
class Table:
    heads: list[str]
    rows: list[list[Cell]]
    left_out: int = 0


def _plain(rows: list[list[str]]) -> Table:
    return Table(rows[0], [[Cell(text) for text in row] for row in rows[1:]])


def _marked(texts: list[str], losses: Floats) -> list[Cell]:
    """The lowest loss is marked, unless all are equal."""
    return [Cell(text, loss == losses.min() < losses.max()) for text, loss in zip(texts, losses, strict=True)]


def _first(groups: dict[str, Ints]) -> list[tuple[str, Ints]]:
    return [(printable(name, 60), places) for name, places in list(groups.items())[:MOST_ROWS]]


def _scores(comparison: ComparedRuns, places: Ints) -> list[Cell]:
    scores = np.array([comparison.scored_mean(own[places], places) for own in comparison.scores])
    reached = [comparison.scored_mean(np.isfinite(method.hits[places]), places) for method in comparison.methods]
    pairs = zip(scores, reached, strict=True)
    return _marked([f"{number_text(score, '.3f')} ({number_text(share, '.0%')})" for score, share in pairs], -scores)


def _gaps(comparison: ComparedRuns, places: Ints) -> list[Cell]:
    gaps = np.array([method.final_errors[places].mean() for method in comparison.methods])
    return _marked([f"{gap:z.2f}%" for gap in gaps], gaps)


_GROUP_MEASURES = {
    "score": (_scores, "Mean score, with the share of targets reached in brackets"),
    "gap": (_gaps, "Mean final gap"),
}


def _group_table(comparison: ComparedRuns, head: str, groups: dict[str, Ints]) -> Table:
    cells, _ = _GROUP_MEASURES[comparison.kind.ranked_by]
    rows = [[Cell(name), Cell(f"{len(places):,}"), *cells(comparison, places)] for name, places in _first(groups)]
    return Table([head, "problems", *comparison.labels], rows, len(groups) - len(rows))


def _problem_table(comparison: ComparedRuns) -> Table:
    costs = np.array([np.median(method.final_costs, axis=1) for method in comparison.methods])
    rows = [
        [
            Cell(printable(problem.name, 60)),
            *(Cell(f"{count:,}") for count in (problem.dim, problem.budget)),
            Cell("unknown" if problem.optimum is None else f"{problem.optimum:.8g}"),
            *_marked([f"{cost:.8g}" for cost in costs[:, place]], comparison.final_errors[:, place]),
        ]
        for place, problem in enumerate(comparison.problems[:MOST_ROWS])
    ]
    heads = ["problem", comparison.kind.size_head, "budget", comparison.kind.optimum]
    return Table([*heads, *comparison.labels], rows, len(comparison.problems) - len(rows))


def _error_table(paper: PaperTables) -> Table:
    def text(final: Final) -> str:
        spread = f" ± {final.deviation:.2e}" if np.isfinite(final.deviation) else ""
        return f"{final.mean:.2e}{spread} {MARKS[final.verdict]}".replace("0.00e+00", "0").replace("inf", "∞")

    rows = [
        [Cell(paper.function_name(row[0], True)), *_marked(list(map(text, row)), np.array([f.mean for f in row]))]
        for row in paper.finals[:MOST_ROWS]
    ]
    footer = [list(map(Cell, tally(paper.finals)))] if len(paper.comparison.methods) > 1 else []
    return Table(["function", *paper.comparison.labels], rows + footer, len(paper.finals) - len(rows))


def _running_time_tables(comparison: ComparedRuns) -> dict[str, Table]:
    groups = defaultdict(list)
    for place, problem in enumerate(comparison.problems):
        if comparison.scored[place]:
            groups[problem.family, problem.dim].append(place)
    tables = {}
    for target in comparison.kind.tabled_targets:
        rows = []
        for (family, dim), places in list(groups.items())[:MOST_ROWS]:
            hits = [method.hits[places, :, target, None] for method in comparison.methods]
            spent = [method.spent[places] for method in comparison.methods]
            times = np.concatenate(list(map(expected_running_time, hits, spent)))
            texts = [
                f"{time:,.0f} ({np.isfinite(own).sum()}/{own.size})".replace("inf", "∞")
                for time, own in zip(times, hits, strict=True)
            ]
            rows.append([Cell(printable(family, 60)), Cell(str(dim)), *_marked(texts, times)])
        goal = comparison.kind.target_text.format(comparison.kind.targets[target])
        tables[goal] = Table(["family", comparison.kind.size_head, *comparison.labels], rows, len(groups) - len(rows))
    return tables


def _operator_table(comparison: ComparedRuns, method: MeasuredRun) -> Table:
    """In percent, the episodes of each group whose pipeline holds each operator."""
    names = {name: column for column, name in enumerate(method.run.operator_counts)}
    uses = np.zeros((len(comparison.problems), len(names)))
    for problem, operators in method.run.rows("SELECT problem, operators FROM episodes"):
        uses[method.rows[problem], [names[name] for name in set(operators.split())]] += 1 / method.run.shape[1]
    families = _first(comparison.by_family)
    rows = [
        [Cell(name), *(Cell(f"{100 * s:.0f}" if s else "", shade=s) for s in uses[places].mean(axis=0))]
        for name, places in [("all problems", np.arange(len(uses))), *comparison.by_dimension.items(), *families]
    ]
    return Table(["", *names], rows, len(comparison.by_family) - len(families))


def _explained(overview: Overview) -> dict[str, object] | None:
    if len(overview.names) <= 2:  # A lone island did everything.
        return None
    gains = overview.family_gains()
    rows = [
        [Cell(name), *(Cell(f"{100 * g:.0f}" if g else "", shade=g) for g in own[1:])] for name, own in gains.items()
    ]
    [figure] = render(lambda: [("", island_figure(overview))], "svg").values()
    return {
        "islands": _plain(overview.island_rows()),
        "gains": Table(["gain in % by island", *map(str, range(1, len(overview.names)))], rows)
        if len(rows) > 1
        else None,
        "figure": base64.b64encode(figure).decode(),
        "notes": overview.notes(),
    }


def _describe_run(comparison: ComparedRuns, number: int) -> dict[str, object]:
    method = comparison.methods[number]
    run = method.run
    designed = Counter(text.partition(" ;")[0] for text in run.pipelines[run.pipelines != ""].tolist())
    failures = Counter(zip(run.status[~run.finished].tolist(), run.causes[~run.finished].tolist(), strict=True))
    return {
        "label": method.label,
        "colour": COLOURS[number % len(COLOURS)],
        "pipelines": [] if run.settings.get("baseline") else designed.most_common(MOST_PIPELINES),
        "pipeline_count": len(designed),
        "operators": _operator_table(comparison, method) if run.operator_counts and len(designed) > 1 else None,
        "explained": _explained(Overview(run, most=MOST_EXPLAINED)) if number < MOST_RUNS_EXPLAINED else None,
        "failures": [(count, f"{kind}: {printable(cause)}") for (kind, cause), count in failures.most_common(5)],
        "settings": {key: printable(str(value)) for key, value in run.settings.items() if value not in (None, [], {})},
        "versions": ", ".join(f"{name} {version}" for name, version in run.versions.items()),
        "seconds": np.nansum(run.seconds),
    }


def check_report_path(path: Path) -> None:
    """A slip of the hand must not put a report in the place of some other file."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report's name must end in .html, unlike {path}")


def write_report(comparison: ComparedRuns, path: Path) -> None:
    check_report_path(path)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    paper, several = PaperTables(comparison), len(comparison.methods) > 1
    page = templates.get_template("report.jinja").render(
        comparison=comparison,
        kind=comparison.kind,
        most_problems=MOST_PROBLEMS,
        most_runs=MOST_RUNS,
        dims=sorted(set(comparison.dims.tolist())),
        standings=_plain(comparison.standing_rows()),
        tests=[_plain(comparison.test_rows(name)) for name in comparison.tests if several],
        notes=paper.notes,
        errors=_error_table(paper),
        ranks=_plain(paper.rank_rows()) if several else None,
        speed_ups=_plain(paper.speed_up_rows()) if several else None,
        group_measure=_GROUP_MEASURES[comparison.kind.ranked_by][1],
        by_dimension=_group_table(comparison, comparison.kind.size_group, comparison.by_dimension),
        by_family=_group_table(comparison, "family", comparison.by_family),
        by_problem=_problem_table(comparison),
        running_times=_running_time_tables(comparison),
        runs=[_describe_run(comparison, number) for number in range(len(comparison.methods))],
        figures={name: base64.b64encode(svg).decode() for name, svg in render_figures(paper, "svg").items()},
        family_panels=MOST_FAMILY_PANELS,
    )
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8", errors="replace")
