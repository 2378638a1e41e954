"""What the benchmarks share: checked runs, measures with bootstrap intervals, and Markdown tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optloom
from optloom.problems.arrays import Floats
from optloom.problems.measures import area, log_speed_ups
from optloom.rollout.reporting.statistics import bootstrap
from optloom.rollout.storage.results import Results


def checked_run(problems: Sequence[optloom.Problem], **options: Any) -> Results:
    """`optloom.run`, except that a failed episode ends the benchmark, as no figure would be fair then."""
    results = optloom.run(problems, **options)
    for problem, repeat in np.argwhere(~results.finished):
        raise SystemExit(f"{results.problems[problem].name} failed: {results.causes[problem, repeat]}")
    return results


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows)]
    print(f"### {title}\n", *lines, "", sep="\n", flush=True)


def show(estimate: Floats, digits: int = 2) -> str:
    return "{1:.{0}f} ({2:.{0}f}-{3:.{0}f})".format(digits, *estimate)


@dataclass(frozen=True)
class Hits:
    """One optimizer's first evaluations at each target, (problem, repeat, target), with each problem's size."""

    hits: Floats
    dims: Floats
    budgets: Floats

    @classmethod
    def of(cls, results: Results) -> "Hits":
        return cls(results.hits, *np.array([(problem.dim, problem.budget) for problem in results.problems]).T)

    def __getitem__(self, kept: Any) -> "Hits":
        return Hits(self.hits[kept], self.dims[kept], self.budgets[kept])

    def reached(self) -> Floats:
        return bootstrap(np.isfinite(self.hits).mean(axis=(1, 2)))

    def area(self) -> Floats:
        return bootstrap(np.array([area(*row) for row in zip(self.hits, self.dims, self.budgets, strict=True)]))

    def speed_up(self, other: "Hits") -> Floats:
        """Over every pair of repeats, each target that either hits counting once."""
        logs = [
            np.concatenate([log_speed_ups(one, another, dim, budget) for one in ours for another in theirs])
            for ours, theirs, dim, budget in zip(self.hits, other.hits, self.dims, self.budgets, strict=True)
        ]
        return np.exp(bootstrap(np.array([row.sum() for row in logs]), np.array([len(row) for row in logs])))
