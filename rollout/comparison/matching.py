"""Checks that runs solved the same problems under the same budgets, and lines their problems up."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...problems.arrays import Ints
from ...problems.errors import InputError
from ..records import MISSING, ProblemRecord
from ..results import Results
from ..summary import printable

MAX_RUNS = 30


def distinct_labels(runs: Sequence[Results], given: Sequence[str] | None, folders: Sequence[str]) -> list[str]:
    """The runs' own labels, unless others are given. A shared one is followed by its folder, or a number."""
    if not 1 <= len(runs) <= MAX_RUNS:
        raise InputError(f"a comparison takes 1 to {MAX_RUNS} runs, not {len(runs)}")
    if given and len(given) != len(runs):
        raise InputError(f"{len(runs)} runs need {len(runs)} labels, not {len(given)}")
    labels = [printable(label, 40) for label in given or [run.label for run in runs]]
    for suffixes in ([printable(folder, 30) for folder in folders], range(1, len(runs) + 1)):
        uses = Counter(labels)
        labels = [f"{old} ({new})" if new and uses[old] > 1 else old for old, new in zip(labels, suffixes, strict=True)]
    return labels


def problem_rows(runs: Sequence[Results], labels: Sequence[str]) -> list[Ints]:
    """For each run, the place of each of its problems in the first run."""
    places = {problem.identity: place for place, problem in enumerate(runs[0].problems)}
    digests = _digests(runs[0])
    for run, label in zip(runs, labels, strict=True):
        if run.kind != runs[0].kind:
            raise InputError(
                f"cannot compare {labels[0]}, a run of {runs[0].kind.plural}, with one of {run.kind.plural}"
            )
        if cause := _difference(runs[0].problems, digests, run, (labels[0], label)):
            raise InputError(f"cannot compare {labels[0]} with {label}: {cause}")
        if missing := np.count_nonzero(run.status == MISSING):
            raise InputError(f"{label} is unfinished: {missing:,} episodes have not run; resume it in {run.folder}")
    return [np.array([places[problem.identity] for problem in run.problems]) for run in runs]


def _digests(run: Results) -> dict[str, str]:
    return dict(run.rows("SELECT identity, digest FROM problems"))


def _difference(first: list[ProblemRecord], digests: dict[str, str], run: Results, labels: tuple[str, str]) -> str:
    theirs, their_digests = {problem.identity: problem for problem in run.problems}, _digests(run)
    for label, problems, others in ((labels[0], first, their_digests), (labels[1], run.problems, digests)):
        if extra := [problem for problem in problems if problem.identity not in others]:
            return f"their problems differ; only {label} has {_name(extra[0])}" + (
                f" and {len(extra) - 1:,} more" if len(extra) > 1 else ""
            )
    for ours in first:
        other = theirs[ours.identity]
        if ours.budget != other.budget:
            return f"their budgets differ; {_name(ours)} has {ours.budget} and {other.budget} {run.kind.steps}"
        if ours.optimum != other.optimum:
            return f"their problems differ; {_name(ours)} has the optima {ours.optimum} and {other.optimum}"
        if digests[ours.identity] != their_digests[ours.identity]:
            return f"their problems differ; {run.kind.content} of {_name(ours)} changed between the runs"
    return ""


def _name(problem: ProblemRecord) -> str:
    return f"{printable(problem.name, 60)!r} (D = {problem.dim})"
