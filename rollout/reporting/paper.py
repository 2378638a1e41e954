"""The tables that papers print: errors by function, Friedman's ranks, and speed-ups with intervals."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...problems.arrays import Floats, Ints
from ..storage.summary import printable
from .standings import SIGNIFICANCE, ComparedRuns, number_text
from .statistics import Friedman, friedman, rank_sum_test, speed_up_interval

MARKS = {"better": "+", "similar": "\N{ALMOST EQUAL TO}", "worse": "\N{MINUS SIGN}", "": ""}


class Final(NamedTuple):
    """One run's episodes on one function, against the first run's."""

    function: str
    dim: int
    run: str
    episodes: int
    measure: str  # the kind's error; or "cost", where an optimum is unknown
    mean: float
    deviation: float
    p: float
    verdict: str  # one of MARKS


class SpeedUp(NamedTuple):
    """Over the first run, with its 95% interval."""

    group: str
    run: str
    speed_up: float
    low: float
    high: float

    def __str__(self) -> str:
        interval = "" if np.isnan(self.low) else f" ({self.low:.2f} to {self.high:.2f})"
        return number_text(self.speed_up, ".2f") + interval


class PaperTables:
    """A function is a family at one size; its instances and repeats are its episodes."""

    def __init__(self, comparison: ComparedRuns) -> None:
        self.comparison = comparison
        places = defaultdict(list)
        for place, problem in enumerate(comparison.problems):
            places[problem.dim, problem.family].append(place)
        self.functions: dict[tuple[int, str], Ints] = {key: np.array(places[key]) for key in sorted(places)}

    @cached_property
    def finals(self) -> list[list[Final]]:
        """For each function, each run's."""
        return [self._finals(family, dim, places) for (dim, family), places in self.functions.items()]

    def _finals(self, family: str, dim: int, places: Ints) -> list[Final]:
        comparison, kind, name = self.comparison, self.comparison.kind, printable(family, 60)
        row: list[Final] = []
        known = all(comparison.problems[place].optimum is not None for place in places)
        reference = comparison.methods[0].final_errors[places].ravel()
        for method in comparison.methods:
            values = errors = method.final_errors[places].ravel()
            if not known:
                values = method.final_costs[places].ravel()
            elif not kind.beatable:
                values = np.where(errors > kind.targets[-1], errors, 0)
            p, lower = rank_sum_test(errors, reference) if row else (np.nan, False)
            verdict = "" if not row else "similar" if p >= SIGNIFICANCE else "better" if lower else "worse"
            measure = kind.error if known else "cost"
            row.append(Final(name, dim, method.label, len(values), measure, *_moments(values), p, verdict))
        return row

    @cached_property
    def ranks(self) -> dict[str, Friedman]:
        """Over the functions, by mean final error and by mean score."""
        errors = np.array([[final.mean for final in row] for row in self.finals]).T
        scores = np.array([self.comparison.scores[:, places].mean(axis=1) for places in self.functions.values()]).T
        scores = scores[:, ~np.isnan(scores[0])]
        losses = {f"final {self.comparison.kind.error}": errors, "score": -scores}
        return {measure: friedman(own) for measure, own in losses.items() if own.size}

    @cached_property
    def speed_ups(self) -> list[list[SpeedUp]]:
        """For all problems and for each size, each later run's."""
        comparison = self.comparison
        groups = {"all problems": np.arange(len(comparison.problems))}
        groups |= comparison.by_dimension if len(comparison.by_dimension) > 1 else {}
        pairs = list(zip(comparison.labels, comparison.speed_up_logs, strict=True))[1:]
        return [
            [SpeedUp(name, label, *speed_up_interval(logs[places])) for label, logs in pairs]
            for name, places in groups.items()
        ]

    def function_name(self, final: Final, with_size: bool) -> str:
        size = f", {self.comparison.kind.sizes_text(str(final.dim))}" if with_size else ""
        return final.function + size + " (cost)" * (final.measure == "cost")

    def rank_rows(self) -> list[list[str]]:
        tests, labels = self.ranks.values(), self.comparison.labels
        return [
            ["mean rank", *self.ranks],
            *([label, *(f"{test.ranks[run]:.2f}" for test in tests)] for run, label in enumerate(labels)),
            ["critical difference", *(f"{test.critical_difference:.2f}" for test in tests)],
            ["Friedman's p", *(f"{test.p:.2g}" for test in tests)],
            ["functions", *(f"{test.blocks:,}" for test in tests)],
        ]

    def speed_up_rows(self) -> list[list[str]]:
        return [["speed-up", *self.comparison.labels[1:]], *([row[0].group, *map(str, row)] for row in self.speed_ups)]

    @property
    def notes(self) -> dict[str, str]:
        """What a caption must say of each table."""
        first, kind = self.comparison.labels[0], self.comparison.kind
        solved = "" if kind.beatable else f" An error of {kind.targets[-1]:g} or less counts as 0."
        better, similar, worse, _ = MARKS.values()
        return {
            "errors": f"Mean ± standard deviation of the final {kind.error_axis}, or of the cost where the row says so."
            f"{solved} {better} is better than {first}, {worse} worse and {similar} not shown to differ, by Wilcoxon's "
            f"rank-sum test at {SIGNIFICANCE}, two-sided and uncorrected, which needs four episodes a side. "
            "The lowest mean is bold.",
            "ranks": "Friedman's mean ranks over the functions; 1 is best. Runs that lie further apart than Nemenyi's "
            f"critical difference differ at {SIGNIFICANCE}.",
            "speed-ups": f"Speed-ups over {first}, with 95% bootstrap intervals over problems; over episodes if the "
            "problems are fewer than six.",
        }


def tally(finals: list[list[Final]]) -> list[str]:
    """Each run's count of each mark."""
    verdicts = [[final.verdict for final in column] for column in zip(*finals, strict=True)]
    counts = ["/".join(str(own.count(verdict)) for verdict in MARKS if verdict) for own in verdicts[1:]]
    return ["/".join(filter(None, MARKS.values())), "", *counts]


def _moments(values: Floats) -> tuple[float, float]:
    with np.errstate(all="ignore"):  # An episode without a result has an infinite error.
        return float(values.mean()), float(values.std(ddof=1)) if len(values) > 1 else np.nan
