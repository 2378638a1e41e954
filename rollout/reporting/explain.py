"""`explain`, and the figure that it writes. Matplotlib is imported only for that."""

import os
from difflib import get_close_matches
from numbers import Integral
from pathlib import Path

from ...problems.errors import InputError
from ..storage.results import Results, RunLike, load
from ..storage.store import writing
from .overview import Overview


class RunExplanation(Overview):
    """`print` gives its tables."""

    def save_figure(self, path: str | os.PathLike[str]) -> None:
        """Convergence by island, the budget's shares in time, and the features that moved the choice."""
        from .figures import render
        from .island_figure import island_figure

        file = Path(path).expanduser()
        check_figure_path(file)
        if not self.episodes:
            raise InputError(f"there are no islands to draw. {' '.join(self.notes())}")
        [content] = render(lambda: [("", island_figure(self))], file.suffix[1:].lower()).values()
        with writing(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"the figure's name must end in .png, .svg or .pdf, unlike {path}")


def explain(run: RunLike, problem: int | str | None = None, repeat: int | None = None) -> RunExplanation:
    """What was chosen and gained, island by island: in a run, on a problem (its name or number), or in an episode.

    A run of more than 2,000 episodes is explained from that many, spread over it, and the features from 200 of those.
    Over several episodes, islands with the same operators count as one kind, whatever their knobs, and each mean is
    over the episodes that have that kind. The figure of a problem has the curves of its first ten repeats. That of a
    run stacks the targets reached, by the island that reached them.
    """
    results = load(run)
    if repeat is not None and not (isinstance(repeat, Integral) and 0 <= repeat < results.shape[1]):
        raise InputError(f"the repeats of this run are 0 to {results.shape[1] - 1}, not {repeat!r:.40}")
    return RunExplanation(results, None if problem is None else _place(results, problem), repeat)


def _place(results: Results, problem: int | str) -> int:
    """A name wins over a number. Problems that share a name are told apart as NAME/DIM."""
    names = [(own.name, own.identity) for own in results.problems] if isinstance(problem, str) else []
    found = [place for place, own in enumerate(names) if problem in own]
    if len(found) > 1:
        raise InputError(f"{len(found)} problems are named {problem!r:.80}: give one as {names[found[0]][1]!r:.80}")
    if not found and str(problem).isdecimal() and int(problem) < results.shape[0]:
        return int(problem)
    if not found:
        near = get_close_matches(str(problem), [name for name, _ in names[:10_000]], 1, 0.5)
        advice = f"did you mean {near[0]!r}?" if near else f"give a name, or a number from 0 to {results.shape[0] - 1}"
        raise InputError(f"this run has no problem {problem!r:.80}; {advice}")
    return found[0]
