"""Several runs of the same problems, side by side: standings, paired tests and notes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...problems.arrays import Flags, Floats, Ints
from ...problems.digests import BOX_DIGEST
from ..storage.results import Results
from ..storage.summary import below_optimum_text, table
from .alignment import check_objectives, problem_rows
from .measured_runs import error_scales, measure
from .statistics import LEAST_PROBLEMS, PairedTest, mean_ranks, paired_tests, speed_up, speed_up_logs

MARKS = 100
MOST_DIMENSIONS = 8
SIGNIFICANCE = 0.05
_HEADS = ("score", "reached", "solved", "speed-up", "score rank", "final rank")
_STYLES = {"gap": "{:z.2f}%", "seconds": "{:.2f}"}


@dataclass(frozen=True)
class Standing:
    """One run over all problems. Failed and infeasible episodes count as misses. Noisy problems have no score."""

    label: str
    episodes: int
    failed: int
    score: float
    reached: float
    solved: float
    speed_up: float  # over the first run
    score_rank: float
    final_rank: float
    gap: float | None  # the mean final one in percent, if the kind has gaps
    seconds: float = field(compare=False)  # the mean of its episodes


class ComparedRuns:
    """All that the tables and figures of a comparison read."""

    def __init__(self, runs: Sequence[Results], labels: list[str]) -> None:
        self.labels = labels
        rows = problem_rows(runs, self.labels)
        self._doubtful = check_objectives(runs, labels, rows)
        self.kind = runs[0].kind
        self.problems = runs[0].problems
        self.dims = np.array([problem.dim for problem in self.problems])
        self.step_units = np.array([self.kind.step_unit(problem.dim) for problem in self.problems])
        self.budgets = np.array([problem.budget for problem in self.problems])
        self.unknown_optima = sum(problem.optimum is None for problem in self.problems)
        longest = max((self.budgets / self.step_units).max(), 2)
        self.marks: Floats = np.geomspace(1, longest, MARKS)
        self.scored = np.ones(len(self.problems), bool)
        for run, places in zip(runs, rows, strict=True):
            self.scored[places] &= ~run.noisy.any(axis=1)
        scales = error_scales(runs, rows)
        self.methods = [
            measure(label, run, places, self.problems, scales, self.marks, self.scored)
            for label, run, places in zip(self.labels, runs, rows, strict=True)
        ]

    @cached_property
    def scores(self) -> Floats:
        """(run, problem): the mean score of the repeats."""
        return np.array([method.scores.mean(axis=1) for method in self.methods])

    @cached_property
    def final_errors(self) -> Floats:
        """(run, problem): the median final error of the repeats."""
        return np.array([np.median(method.final_errors, axis=1) for method in self.methods])

    @cached_property
    def speed_up_logs(self) -> list[Floats]:
        """Each run's, over the first."""
        return [speed_up_logs(method, self.methods[0], self.problems) for method in self.methods]

    def scored_mean(self, values: Floats | Flags, places: Ints | slice = slice(None)) -> float:
        """The mean of `values` (place, ...) over the places that have scores; NaN if none has."""
        chosen = values[self.scored[places]]
        return float(chosen.mean()) if chosen.size else np.nan

    @cached_property
    def standings(self) -> list[Standing]:
        score_ranks = mean_ranks(-self.scores[:, self.scored]) if self.scored.any() else self.scores[:, 0]
        return [
            Standing(
                label=method.label,
                episodes=method.scores.size,
                failed=int(np.count_nonzero(~method.run.finished)),
                score=self.scored_mean(method.scores),
                reached=self.scored_mean(np.isfinite(method.hits)),
                solved=self.scored_mean(np.isfinite(method.hits[..., -1])),
                speed_up=speed_up(logs),
                score_rank=float(score_rank),
                final_rank=float(final_rank),
                gap=float(method.final_errors.mean()) if "gap" in self.kind.measures else None,
                seconds=float(method.run.seconds.mean()),
            )
            for method, logs, score_rank, final_rank in zip(
                self.methods, self.speed_up_logs, score_ranks, mean_ranks(self.final_errors), strict=True
            )
        ]

    @property
    def paired_by(self) -> str:
        return "problem" if len(self.problems) >= LEAST_PROBLEMS else "episode"

    @cached_property
    def tests(self) -> dict[str, list[PairedTest]]:
        """Under 'score', Wilcoxon's signed-rank tests; under 'final error', sign tests, as errors share no scale."""
        scores, errors = self.scores, self.final_errors
        if self.paired_by == "episode":
            repeats = min(method.scores.shape[1] for method in self.methods)
            scores = np.array([method.scores[:, :repeats].ravel() for method in self.methods])
            errors = np.array([method.final_errors[:, :repeats].ravel() for method in self.methods])
        return {
            "score": paired_tests(self.labels, -scores[:, ~np.isnan(scores[0])], signs_only=False),
            "final error": paired_tests(self.labels, errors, signs_only=True),
        }

    @cached_property
    def by_dimension(self) -> dict[str, Ints]:
        """The places of the problems of each dimension, or of each band if there are many."""
        bands = self.dims if len(set(self.dims)) <= MOST_DIMENSIONS else np.ceil(np.log2(self.dims))
        groups = {}
        for band in np.unique(bands):
            places = np.flatnonzero(bands == band)
            low, high = self.dims[places].min(), self.dims[places].max()
            groups[self.kind.sizes_text(str(low) if low == high else f"{low} to {high}")] = places
        return groups

    @cached_property
    def by_family(self) -> dict[str, Ints]:
        groups = defaultdict(list)
        for place, problem in enumerate(self.problems):
            groups[problem.family].append(place)
        return {family: np.array(places) for family, places in groups.items()}

    def standing_rows(self) -> list[list[str]]:
        own = {name: _STYLES[name] for name in self.kind.standings}
        return [["run", "episodes", "failed", *own, *_HEADS]] + [
            [
                *(row.label, f"{row.episodes:,}", f"{row.failed:,}"),
                *(style.format(getattr(row, name)) for name, style in own.items()),
                *(number_text(row.score, ".3f"), number_text(row.reached, ".1%"), number_text(row.solved, ".1%")),
                *(number_text(value, ".2f") for value in (row.speed_up, row.score_rank, row.final_rank)),
            ]
            for row in self.standings
        ]

    def test_rows(self, measure_name: str) -> list[list[str]]:
        return [[f"{measure_name}, paired by {self.paired_by}", "wins", "ties", "losses", "p", "Holm p", "better"]] + [
            [
                f"{test.first} vs {test.second}",
                *(f"{count:,}" for count in (test.wins, test.ties, test.losses)),
                *(f"{p:.2g}" for p in (test.p, test.p_holm)),
                test.better if test.p_holm < SIGNIFICANCE else "-",
            ]
            for test in self.tests[measure_name]
        ]

    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        notes = []
        for method in self.methods:
            run = method.run
            if not run.finished.all():
                kinds = ", ".join(
                    f"{n:,} {kind}" for kind, n in zip(*np.unique_counts(run.status[~run.finished]), strict=True)
                )
                notes.append(f"{method.label} has failed episodes ({kinds}); each counts as a miss of every target.")
            if empty := np.count_nonzero(run.best_cost == np.inf):
                notes.append(f"{method.label} found no feasible, finite cost in {empty:,} of its episodes.")
            if below := below_optimum_text(run):
                notes.append(f"{method.label}: {below}.")
        if noisy := np.count_nonzero(~self.scored):
            notes.append(
                f"{noisy:,} of the problems are noisy and give no noise-free cost, so they have no scores and no hits. "
                "Their errors are those of the luckiest draws."
            )
        if self._doubtful:
            notes.append(
                f"{self._doubtful:,} of the problems gave these runs different values at the same point. They are "
                "noisy or were changed; too few values are stored to tell which."
            )
        query = "SELECT substr(digest, 1, ?) = ? FROM problems LIMIT 1"
        if len({method.run.one(query, len(BOX_DIGEST), BOX_DIGEST) for method in self.methods}) > 1:
            notes.append("Runs from before format 3 store no values that could show a changed objective.")
        if len(limits := {method.run.settings.get("time_limit") for method in self.methods}) > 1:
            given = ", ".join(sorted(f"{limit:g} s" if limit else "none" for limit in limits))
            notes.append(f"These runs had different time limits: {given}.")
        notes += self.kind.caveats([method.run.settings for method in self.methods])
        if self.unknown_optima:
            errors = self.kind.about_unknown_optima.format(self.unknown_optima)
            notes.append(f"{errors} to the best that any of these runs found, so adding a run can change them.")
        return notes

    def table(self) -> str:
        """What `optloom compare` prints."""
        parts = [table(self.standing_rows())]
        if len(self.methods) > 1:
            parts[0] += f"\nSpeed-ups are over {self.labels[0]}."
            parts += [table(self.test_rows(name)) for name in self.tests]
        return "\n\n".join(filter(None, [*parts, "\n".join(self.notes())]))


def number_text(value: float, style: str) -> str:
    return "-" if np.isnan(value) else format(value, style)
