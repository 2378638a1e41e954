"""`compare`, and the files that a comparison writes. Matplotlib is imported only for those."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..storage.results import Results, RunLike, load
from .alignment import distinct_labels
from .standings import ComparedRuns


class Comparison(ComparedRuns):
    def write_report(self, path: str | os.PathLike[str]) -> None:
        """One HTML file that needs no other, and no network."""
        from .report import write_report

        write_report(self, Path(path).expanduser())

    def save_figures(self, folder: str | os.PathLike[str], file_format: str = "svg") -> list[Path]:
        """The report's figures as 'svg', 'png' or 'pdf' files."""
        from .figures import save_figures

        return save_figures(self, Path(folder).expanduser(), file_format)

    def save_tables(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Standings, errors by function, Friedman's ranks, speed-ups and tests, each as CSV and as LaTeX."""
        from .table_files import save_tables

        return save_tables(self, Path(folder).expanduser())


def compare(runs: Iterable[RunLike], *, labels: Sequence[str] | None = None) -> Comparison:
    """Compare results, or run folders, that hold the same problems and budgets. The first is the reference."""
    listed = [runs] if isinstance(runs, Results | str | os.PathLike) else list(runs)
    results = [load(run) for run in listed]
    folders = ["" if isinstance(run, Results) else Path(run).name for run in listed]
    return Comparison(results, distinct_labels(results, labels, folders))
