"""CSV files: their columns, and writing them safely."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

from ...problems.atomic import replacing
from ...problems.kinds import Kind
from .schema import episode_tables, sql

IN_ORDER = "ORDER BY episodes.problem, episodes.repeat"
_COLUMNS = (
    *("problem", "dim", "repeat", "budget", "evaluations", "reward", "score", "best_cost", "seconds", "status"),
    *("pipeline", "family", "optimum", "violation", "generations", "cause"),
)


def episode_columns(kind: Kind) -> tuple[str, ...]:
    return (*_COLUMNS, *kind.measures, *kind.facts, *kind.flags)


def episode_query(kind: Kind) -> str:
    """Selects `episode_columns`."""
    values = ("name" if column == "problem" else sql(column) for column in episode_columns(kind))
    return f"SELECT {', '.join(values)} FROM {episode_tables(kind)}"


def _spreadsheet_safe(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def write_rows(file: IO[str], rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(file).writerows([_spreadsheet_safe(v) if isinstance(v, str) else v for v in row] for row in rows)


def write_table(path: Path, heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path, "w", encoding="utf-8", newline="") as file:
        write_rows(file, [heads])
        write_rows(file, rows)
