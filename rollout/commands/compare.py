"""`optloom compare`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional


@dataclass(frozen=True)
class Options:
    """Compare runs of the same problems and budgets: print a table and write a self-contained HTML report."""

    runs: Positional[tuple[Path, ...]]
    """Run folders. Speed-ups are over the first."""
    out: Path = Path("comparison.html")
    """The report."""
    labels: tuple[str, ...] = ()
    """A name for each run, in place of its own label."""
    figures: Path | None = None
    """A folder in which to save the report's figures as files too."""
    figure_format: Literal["svg", "png", "pdf"] = "svg"
    """The format of those files."""
    tables: Path | None = None
    """A folder in which to save the tables as CSV and LaTeX."""


def main(options: Options) -> int:
    from ..reporting.comparison import compare
    from ..reporting.report import check_report_path

    check_report_path(options.out)
    comparison = compare(options.runs, labels=options.labels)
    print(comparison.table(), end="\n\n", flush=True)
    comparison.write_report(options.out)
    print(f"Report: {options.out}")
    if options.figures:
        print("Figures:", *comparison.save_figures(options.figures, options.figure_format))
    if options.tables:
        print("Tables:", *comparison.save_tables(options.tables))
    return 0
