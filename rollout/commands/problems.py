"""`optloom problems`: lists the suites, or the problems of one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Annotated

import tyro

_ROWS_MEASURED = 500  # for the widths of columns; later rows are printed as they are made


@dataclass(frozen=True)
class Options:
    """List the suites, or the problems of one."""

    suite: Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="SUITE|FILE")] = ()
    """Suites, Python files of problems, or data files. Without any, the suites are listed."""
    count: int | None = None
    """How many problems."""
    dims: tuple[int, ...] = ()
    """The dimensions to generate, or to keep of a fixed set."""
    seed: int = 0
    """Chooses other instances of the same families."""


def main(options: Options) -> int:
    from ...problems.selection import choose_problems
    from ...problems.suites import RECIPES, SUMMARIES, resolve_budget, suite

    if not options.suite:
        rows = []
        for name, summary in SUMMARIES.items():
            problems = suite(name)
            dims = sorted(set(RECIPES[name].dims if name in RECIPES else (problem.dim for problem in problems)))
            shown = " ".join(map(str, dims)) if len(dims) <= 4 else f"{dims[0]} to {dims[-1]}"
            rows.append((name, f"{len(problems):,}", shown, summary))
        _print_table(("suite", "problems", "dimensions", "what it holds"), rows)
        return 0

    problems, kind, _ = choose_problems(options.suite, options.count, options.dims or None, options.seed)
    _print_table(
        (kind.size, "budget", kind.optimum, "problem"),
        (
            (
                str(problem.dim),
                str(resolve_budget(problem, None)),
                "unknown" if problem.optimum is None else f"{problem.optimum:.10g}",
                problem.name if problem.name.isprintable() else repr(problem.name),
            )
            for problem in problems
        ),
    )
    return 0


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    rest = iter(rows)
    first = [header, *islice(rest, _ROWS_MEASURED)]
    widths = [max(map(len, column)) for column in zip(*first, strict=True)]
    for row in chain(first, rest):
        print("  ".join(map(str.ljust, row, widths)).rstrip())
