"""Checks that runs solved the same problems under the same budgets, and lines their problems up."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.digests import digests_differ
from ...problems.errors import InputError
from ...problems.probes import read_probes
from ...problems.recheck import differ, is_round
from ..storage.results import Results
from ..storage.schema import MISSING, ProblemRecord
from ..storage.summary import printable

MAX_RUNS = 30
_NOISE_RANGES = 1000  # Draws of two runs that lie this many of their own ranges apart come from two functions.
_COARSE_REPEATS = 6  # A noisy count can repeat itself by chance, though seldom this often.

_Draws = dict[bytes, list[Floats]]  # the rows of values at each shared point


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
        if run.kind.name != runs[0].kind.name:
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
        if digests_differ(digests[ours.identity], their_digests[ours.identity]):
            return f"their problems differ; {run.kind.content} of {_name(ours)} changed between the runs"
    return ""


def check_objectives(runs: Sequence[Results], labels: Sequence[str], rows: Sequence[Ints]) -> int:
    """Refuse runs whose values differ at a point that they share, unless noise explains it.

    Returns the number of problems on which too few values were stored to tell.
    """
    doubtful = 0
    if not runs[0].kind.rechecks or len(runs) == 1:
        return doubtful
    own_places = [places.argsort() for places in rows]
    for place, problem in enumerate(runs[0].problems):
        draws = [_draws(run, int(own[place]), problem.dim) for run, own in zip(runs, own_places, strict=True)]
        noisy = any(run.noisy[own[place]].any() for run, own in zip(runs, own_places, strict=True))
        noisy |= any(_varies(values) for own in draws for values in own.values())
        doubt = False
        for (label, ours), (other, theirs) in combinations(zip(labels, draws, strict=True), 2):
            for point in ours.keys() & theirs.keys():
                first, second = ours[point], theirs[point]
                if not _apart(first, second, noisy):
                    continue
                doubt = True
                coarse = all(map(is_round, [*first[0], *second[0]]))
                if sum(len(own.get(point, [])[1:]) for own in draws) >= (_COARSE_REPEATS if coarse else 1):
                    raise InputError(
                        f"cannot compare {label} with {other}: their problems differ; {_name(problem)} gave "
                        f"{first[0].tolist()!s:.80} and {second[0].tolist()!s:.80} at the same point"
                    )
        doubtful += doubt
    return doubtful


def _draws(run: Results, place: int, dim: int) -> _Draws:
    draws: _Draws = defaultdict(list)
    for (packed,) in run.rows("SELECT probes FROM episodes WHERE problem = ? ORDER BY repeat LIMIT 100", place):
        probes = read_probes(packed)
        for row in probes.shared:
            if np.isfinite(row[dim]):  # A failure may be passing, or have been mended.
                draws[row[:dim].tobytes()] += [row[dim:]] * (1 + _COARSE_REPEATS * probes.steady)
    return draws


def _varies(rows: list[Floats]) -> bool:
    return any(_differ(row, rows[0]) for row in rows[1:])


def _differ(first: Floats, second: Floats) -> bool:
    return first.tobytes() != second.tobytes() and differ(first, second)  # The first test is much the quicker.


def _apart(first: list[Floats], second: list[Floats], noisy: bool) -> bool:
    if not noisy or len(first[0]) != len(second[0]):
        return _differ(first[0], second[0])
    ranges = [np.ptp([row[0] for row in rows]) for rows in (first, second)]
    return bool(min(ranges) > 0 and abs(first[0][0] - second[0][0]) > _NOISE_RANGES * max(ranges))


def _name(problem: ProblemRecord) -> str:
    return f"{printable(problem.name, 60)!r} (D = {problem.dim})"
