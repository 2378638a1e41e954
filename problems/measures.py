"""Measures of a search, from the trace of its improvements."""

from dataclasses import dataclass

import numpy as np

from .arrays import Floats, Ints

TARGET_ERRORS = np.logspace(2, -8, 51)
SOLVED_ERROR = 1e-8


@dataclass(frozen=True)
class Trace:
    """Each improvement of the best feasible, finite cost, and the evaluation (from 1) that made it."""

    evaluations: Ints
    costs: Floats

    @classmethod
    def empty(cls) -> "Trace":
        return cls(np.empty(0, np.int64), np.empty(0))

    def best_at(self, marks: Ints) -> Floats:
        """The best cost after each count of evaluations; infinite while there was none."""
        return np.append(np.inf, self.costs)[np.searchsorted(self.evaluations, marks, side="right")]

    def hits(self, optimum: float, errors: Floats = TARGET_ERRORS) -> Floats:
        """The first evaluation within each error of the optimum; infinite for a miss."""
        return np.append(self.evaluations, np.inf)[np.searchsorted(optimum - self.costs, -errors)]


def area(hits: Floats, dim: int, budget: int) -> float:
    """The anytime score: a target counts 1 if hit within `dim` evaluations, falling to 0 at the budget."""
    if budget <= dim:
        return float(np.isfinite(hits).mean())
    return float(np.maximum(1 - np.log(np.maximum(hits / dim, 1)) / np.log(budget / dim), 0).mean())


def log_speed_ups(ours: Floats, theirs: Floats, dim: int, budget: int) -> Floats:
    """Log of their evaluations over ours, on each target that either hits. `exp(mean)` is the speed-up.

    A miss counts as twice the budget, and nothing as less than 10 evaluations per variable.
    """
    either = np.isfinite(ours) | np.isfinite(theirs)
    charged = np.maximum(np.minimum(np.stack([ours, theirs])[:, either], 2 * budget), 10 * dim)
    return np.asarray(np.log(charged[1] / charged[0]))


def reward(start: float, best: float, optimum: float | None, sample_median: float) -> float:
    """The share of the starting gap that was closed, from 0 to 1. `start` is the best cost of the first sample.

    Without a known optimum the gap is taken as the gain plus the distance from the sample's best to its median.
    """
    if not np.isfinite(start):
        return float(np.isfinite(best))
    gap = start - optimum if optimum is not None else sample_median - best
    if gap <= 0:
        return float(optimum is not None)
    return float(np.clip((start - best) / gap, 0, 1))
