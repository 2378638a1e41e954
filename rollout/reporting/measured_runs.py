"""Each run's episodes, measured against targets that all the runs share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...problems.arrays import Flags, Floats, Ints
from ...problems.measures import area
from ..storage.results import Results
from ..storage.schema import ProblemRecord


@dataclass(frozen=True)
class MeasuredRun:
    """Arrays are (problem, repeat, ...), in the first run's order of problems.

    A failed episode counts as one that spent its budget and found nothing. On a problem that is noisy in any
    run, hits and scores are NaN.
    """

    label: str
    run: Results
    rows: Ints  # where each of the run's own problems stands
    hits: Floats  # the first evaluation within each target error
    errors: Floats  # the error at each mark
    scores: Floats
    spent: Floats

    @property
    def final_errors(self) -> Floats:
        return self.errors[..., -1]

    @cached_property
    def final_costs(self) -> Floats:
        costs = np.empty(self.run.shape)
        costs[self.rows] = np.where(self.run.ok, self.run.best_cost, np.inf)
        return costs


def error_scales(runs: Sequence[Results], rows: Sequence[Ints]) -> tuple[Floats, Floats]:
    """Per problem, the cost that counts as error 0, and the cost difference that counts as error 1.

    Without a known optimum these are the best cost of all episodes, and 1% of the gap from there to their median first
    cost. So the targets span the whole gap, whatever the units of the costs. A kind may have a unit of its own.
    """
    optima = np.array([problem.optimum for problem in runs[0].problems], dtype=float)
    units = np.ones(len(optima))
    ends: dict[int, list[Floats]] = {int(place): [] for place in np.flatnonzero(np.isnan(optima))}
    for run, places in zip(runs, rows, strict=True):
        for problem, _, trace in run.traces() if ends else ():
            if places[problem] in ends and len(trace.costs):
                ends[places[problem]].append(trace.costs[[0, -1]])
    for place, pairs in ends.items():
        firsts, lasts = np.array(pairs or [np.zeros(2)]).T
        optima[place] = lasts.min()
        gaps = firsts / 100 - lasts.min() / 100
        units[place] = np.median(gaps) or gaps.max() or 1.0
    return optima, np.array(list(map(runs[0].kind.error_unit, optima, units)))


def measure(
    label: str,
    run: Results,
    rows: Ints,
    problems: list[ProblemRecord],
    scales: tuple[Floats, Floats],
    marks: Floats,
    scored: Flags,
) -> MeasuredRun:
    """`marks` are in the kind's unit of steps; the last is no less than any problem's budget."""
    kind = run.kind
    hits = np.full((*run.shape, len(kind.targets)), np.inf)
    errors = np.full((*run.shape, len(marks)), np.inf)
    scores, spent = np.zeros(run.shape), np.empty(run.shape)
    spent[:] = [[problem.budget] for problem in problems]
    counts = {per: np.rint(marks * per).astype(np.int64) for per in {kind.step_unit(p.dim) for p in problems}}
    for own_place, repeat, trace in run.traces():
        place = rows[own_place]
        problem, optimum, unit = problems[place], scales[0][place], scales[1][place]
        per = kind.step_unit(problem.dim)
        with np.errstate(over="ignore"):
            hits[place, repeat] = trace.hits(optimum, np.minimum(kind.targets * unit, np.finfo(float).max))
            errors[place, repeat] = (trace.best_at(counts[per]) - optimum) / unit
        scores[place, repeat] = area(hits[place, repeat], per, problem.budget)
        spent[place, repeat] = run.evaluations[own_place, repeat]
    hits[~scored] = scores[~scored] = np.nan
    return MeasuredRun(label, run, rows, hits, kind.ranked(errors), scores, spent)
