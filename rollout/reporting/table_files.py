"""Saves a comparison's tables: as CSV with every digit, and as LaTeX for a paper."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, fields
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ...problems.atomic import write_atomically
from ..storage.store import writing
from ..storage.tables import write_table
from .latex import document, escaped, scientific, tabular
from .paper import MARKS, Final, PaperTables, SpeedUp, tally
from .standings import ComparedRuns, Standing
from .statistics import PairedTest

PAGE_ROWS = 55  # of a table of errors

Csv = tuple[str, Sequence[str], list[Sequence[Any]]]  # its name, heads and rows


def _csv_tables(paper: PaperTables) -> Iterator[Csv]:
    comparison = paper.comparison
    yield "standings", [field.name for field in fields(Standing)], list(map(astuple, comparison.standings))
    yield "errors", Final._fields, list(chain(*paper.finals))
    if len(comparison.methods) == 1:
        return
    ranks = [
        (measure, label, rank, test.critical_difference, test.statistic, test.p, test.blocks)
        for measure, test in paper.ranks.items()
        for label, rank in zip(comparison.labels, test.ranks.tolist(), strict=True)
    ]
    yield "ranks", ("measure", "run", "mean_rank", "critical_difference", "chi_squared", "p", "functions"), list(ranks)
    yield "speed-ups", SpeedUp._fields, list(chain(*paper.speed_ups))
    tests = [(measure, *astuple(test)) for measure, own in comparison.tests.items() for test in own]
    yield "tests", ["measure", *(field.name for field in fields(PairedTest))], list(tests)


def _plain(rows: list[list[str]], note: str) -> str:
    return tabular([list(map(escaped, row)) for row in rows], note)


def _error_cells(row: list[Final]) -> Iterator[str]:
    means = [final.mean for final in row]
    for final in row:
        mean = scientific(final.mean)
        mean = rf"\mathbf{{{mean.replace('mathrm', 'mathbf')}}}" if final.mean == min(means) < max(means) else mean
        spread = rf" \pm {scientific(final.deviation)}" if np.isfinite(final.deviation) else ""
        yield f"${mean}{spread}$" + (
            rf" \makebox[1.4em][r]{{{escaped(MARKS[final.verdict])}}}" if final.verdict else ""
        )


def _latex_tables(paper: PaperTables) -> Iterator[tuple[str, str, str]]:
    """The name, the note and the text of each."""
    comparison, notes = paper.comparison, paper.notes
    note = f"Standings. Speed-ups are over {comparison.labels[0]}."
    yield "standings", note, _plain(comparison.standing_rows(), note)
    for size, places in comparison.by_dimension.items():
        dims = sorted(set(comparison.dims[places].tolist()))
        finals = [row for row in paper.finals if row[0].dim in dims]
        for start in range(0, len(finals), PAGE_ROWS):
            page, note = finals[start : start + PAGE_ROWS], f"{size}. {notes['errors']}"
            rows = [[escaped(paper.function_name(row[0], len(dims) > 1)), *_error_cells(row)] for row in page]
            footer = list(map(escaped, tally(page))) if len(comparison.methods) > 1 else []
            name = f"errors-{dims[0]}" + (f"-part{start // PAGE_ROWS + 1}" if len(finals) > PAGE_ROWS else "")
            yield name, note, tabular([["function", *map(escaped, comparison.labels)], *rows], note, footer)
    if len(comparison.methods) > 1:
        yield "ranks", notes["ranks"], _plain(paper.rank_rows(), notes["ranks"])
        yield "speed-ups", notes["speed-ups"], _plain(paper.speed_up_rows(), notes["speed-ups"])
        for measure in comparison.tests:
            note = f"Paired tests of the {measure}, two-sided, with Holm's correction."
            yield f"tests-{measure.replace(' ', '-')}", note, _plain(comparison.test_rows(measure), note)


def save_tables(comparison: ComparedRuns, folder: Path) -> list[Path]:
    paper, paths = PaperTables(comparison), []
    tables = list(_latex_tables(paper))
    texts = {name: text for name, _, text in tables} | {"tables": document((name, note) for name, note, _ in tables)}
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, heads, rows in _csv_tables(paper):
            paths.append(folder / f"{name}.csv")
            write_table(paths[-1], heads, [[None if value != value else value for value in row] for row in rows])
        for name, text in texts.items():
            paths.append(folder / f"{name}.tex")
            write_atomically(paths[-1], text.encode())
    return paths
