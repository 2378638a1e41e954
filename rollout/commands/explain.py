"""`optloom explain`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg


@dataclass(frozen=True)
class Options:
    """Print and draw what was chosen and gained, island by island: in a run, on a problem, or in an episode."""

    run: Positional[Path]
    """A run folder."""
    problem: Annotated[str | None, arg(metavar="NAME|NUMBER")] = None
    """Only this problem. Numbers count from 0."""
    repeat: Annotated[int | None, arg(metavar="N")] = None
    """Only this repeat, from 0. With --problem, that is one episode."""
    out: Annotated[Path | None, arg(metavar="FILE")] = None
    """The figure, as .png, .svg or .pdf; by default a PNG in the run folder."""


def main(options: Options) -> int:
    from ..reporting.explain import check_figure_path, explain

    if options.out:
        check_figure_path(options.out)
    explanation = explain(options.run, options.problem, options.repeat)
    print(explanation, flush=True)
    if explanation.episodes:
        chosen = {"problem": explanation.problem, "repeat": options.repeat}
        name = "".join(f"-{name}{number}" for name, number in chosen.items() if number is not None)
        explanation.save_figure(figure := options.out or options.run / f"explain{name}.png")
        print(f"\nFigure: {figure}")
    return 0
