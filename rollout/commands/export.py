"""`optloom export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional


@dataclass(frozen=True)
class Options:
    """Write a run as CSV tables, a NumPy archive, and IOHanalyzer's or COCO's files. Nothing is overwritten."""

    run: Positional[Path]
    """A run folder."""
    out: Path | None = None
    """The folder to write to. The default is RUN/export."""
    format: tuple[Literal["csv", "numpy", "ioh", "solutions", "coco"], ...] = ("csv", "numpy", "ioh", "solutions")
    """One or more formats. Only routes and trees have solutions; coco is for cocopp, from the bbob suites."""


def main(options: Options) -> int:
    from ..reporting.exports import export
    from ..storage.results import load
    from ..storage.schema import MISSING

    results = load(options.run)
    print(*export(results, options.out or options.run / "export", options.format), sep="\n")
    if missing := (results.status == MISSING).sum():
        print(f"The run is unfinished: {missing:,} episodes have not run yet.")
    return 0
