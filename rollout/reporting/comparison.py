"""`compare`, and the files that a comparison writes. Matplotlib is imported only for those."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..storage.results import Results, RunLike, load
from .alignment import distinct_labels
from .standings import ComparedRuns


class Comparison(ComparedRuns):
    """Runs side by side. The report's tables stop at 200 rows, and its figures at 32 families."""

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """One HTML file that needs no other, and no network."""
        from .report import write_report

        write_report(self, Path(path).expanduser())

    def save_figures(self, folder: str | os.PathLike[str], file_format: str = "svg") -> list[Path]:
        """The report's figures as 'svg', 'png' or 'pdf' files.

        They are `ecdf` and `convergence`, each also `-by-family`; `ert`; `ranks`; and `routes` or `trees`. Dashes and
        markers tell the runs apart in grey.
        """
        from .figures import save_figures

        return save_figures(self, Path(folder).expanduser(), file_format)

    def save_tables(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Standings, errors by function, Friedman's ranks, speed-ups and tests, each as CSV and as LaTeX.

        A function is a family at one dimension. Its instances and repeats are its episodes.

        Tables:
            errors: The mean and standard deviation of the final error on each function, or of the cost where no
                optimum is known. Errors up to 1e-8 count as 0, and a failed episode's is infinite. Marks compare each
                run with the first, by Wilcoxon's rank-sum test at 0.05, two-sided and uncorrected. That needs four
                episodes a side. The CSV has words and p-values.
            ranks: Friedman's mean ranks over the functions, by mean final error and by mean score, with his p-value
                and Nemenyi's critical difference at 0.05.
            speed-ups: Over the first run, in all and by dimension, with 95% bootstrap intervals over problems; over
                episodes if there are fewer than six problems.
            standings, tests: What `table` gives.
        """
        from .table_files import save_tables

        return save_tables(self, Path(folder).expanduser())


def compare(runs: Iterable[RunLike], *, labels: Sequence[str] | None = None) -> Comparison:
    """Compare results, or run folders, that hold the same problems and budgets. The first is the reference.

    It takes up to 30 finished runs, which may differ in seed, repeats and the order of their problems. It refuses runs
    that differ in problems, budgets, optima, bounds or an objective's values. Objectives are compared at two points
    that runs share: the centre of the box, and a fixed point that the first repeat on a problem of your own evaluates.
    Where too few values are stored to tell, or a folder is older than format 3, a note under the table says so.

    For routes and trees, the error is the gap in percent, and the 51 targets run from 100% to 0.001%. A gap below 0
    counts in means, ranks and tests, and an episode without a solution makes the mean gap infinite. The report draws
    the first 12 problems: the best routes of the first four runs, or the trees' accesses against their bytes per rule.
    """
    listed = [runs] if isinstance(runs, Results | str | os.PathLike) else list(runs)
    results = [load(run) for run in listed]
    folders = ["" if isinstance(run, Results) else Path(run).name for run in listed]
    return Comparison(results, distinct_labels(results, labels, folders))
