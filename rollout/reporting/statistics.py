"""Expected running time, ranks, tests and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ...problems.arrays import Floats
from ...problems.measures import log_speed_ups
from ..storage.schema import ProblemRecord
from .measured_runs import MeasuredRun

# With fewer pairs than this no signed-rank test can reach p < 0.05.
LEAST_PROBLEMS = 6
RESAMPLES = 2000
_MOST_PERMUTED = 12  # episodes of both runs


@dataclass(frozen=True)
class PairedTest:
    """Wins, ties and losses are those of `first`. `p_holm` is corrected for all the pairs of runs."""

    first: str
    second: str
    wins: int
    ties: int
    losses: int
    better: str
    p: float
    p_holm: float


class Friedman(NamedTuple):
    ranks: Floats  # each method's mean
    statistic: float
    p: float
    critical_difference: float  # Nemenyi's, at 0.05
    blocks: int


def expected_running_time(hits: Floats, spent: Floats) -> Floats:
    """Per target: the evaluations of all episodes up to their hit or their end, over the number of hits.

    `hits` is (..., target) and `spent` is (...). Hansen et al., "COCO: Performance Assessment" (2016).
    """
    hits = hits.reshape(-1, hits.shape[-1])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.minimum(hits, spent.reshape(-1, 1)).sum(axis=0) / np.isfinite(hits).sum(axis=0))


def mean_ranks(losses: Floats) -> Floats:
    """(method, problem) to each method's mean rank. The lowest loss has rank 1, and ties share their mean."""
    return np.array([((losses < own).sum(axis=0) + (losses <= own).sum(axis=0) + 1).mean() / 2 for own in losses])


def holm(p_values: Floats) -> Floats:
    """Holm's (1979) step-down correction."""
    order = p_values.argsort()
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def paired_tests(labels: Sequence[str], losses: Floats, *, signs_only: bool) -> list[PairedTest]:
    """Two-sided tests of each two rows of `losses` (method, pair): Wilcoxon's signed-rank test, or the sign test."""
    from scipy import stats

    outcomes, p_values = [], []
    for first, second in combinations(range(len(labels)), 2):
        differs = losses[first] != losses[second]
        leads = losses[second, differs] - losses[first, differs]
        wins = int(np.count_nonzero(leads > 0))
        if not len(leads):
            p_values.append(1.0)
        else:
            p_values.append(float((stats.binomtest(wins, len(leads)) if signs_only else stats.wilcoxon(leads)).pvalue))
        balance = np.sign(leads) @ (np.ones(len(leads)) if signs_only else stats.rankdata(np.abs(leads)))
        better = "" if balance == 0 else labels[first if balance > 0 else second]
        outcomes.append((labels[first], labels[second], wins, len(differs) - len(leads), len(leads) - wins, better))
    corrected = holm(np.array(p_values))
    return [PairedTest(*outcome, p, float(q)) for outcome, p, q in zip(outcomes, p_values, corrected, strict=True)]


def rank_sum_test(losses: Floats, reference: Floats) -> tuple[float, bool]:
    """The two-sided p of Wilcoxon's rank-sum test, and whether `losses` tend to be the lower."""
    from scipy import stats

    ranks, size = stats.rankdata(np.append(losses, reference)), len(losses)
    lead = ranks[:size].sum() - size * ranks.mean()
    if not lead:
        return 1.0, False
    if len(ranks) > _MOST_PERMUTED:
        return float(stats.mannwhitneyu(losses, reference).pvalue), bool(lead < 0)
    # With ties SciPy would approximate, and find three against three significant. Its permutation test is slow.
    leads = ranks[list(combinations(range(len(ranks)), size))].sum(axis=1) - size * ranks.mean()
    return min(2 * float(np.mean(np.sign(lead) * leads >= abs(lead))), 1.0), bool(lead < 0)


def friedman(losses: Floats) -> Friedman:
    """Of (method, block), as Demšar (2006) describes it, with the correction for ties. SciPy's needs three methods."""
    from scipy import stats

    ranks, (k, n) = stats.rankdata(losses, axis=0), losses.shape
    centred = ranks - (k + 1) / 2
    statistic = (k - 1) * np.square(centred.sum(axis=1)).sum() / (np.square(centred).sum() or 1)
    q = stats.studentized_range.ppf(0.95, k, np.inf) / np.sqrt(2)
    difference = q * np.sqrt(k * (k + 1) / (6 * n))
    return Friedman(ranks.mean(axis=1), float(statistic), float(stats.chi2.sf(statistic, k - 1)), float(difference), n)


def speed_up_logs(method: MeasuredRun, reference: MeasuredRun, problems: Sequence[ProblemRecord]) -> Floats:
    """(problem, repeat, 2): the sum of an episode's `log_speed_ups`, and their number.

    The run with fewer repeats reuses them.
    """
    logs = np.empty((len(problems), max(method.hits.shape[1], reference.hits.shape[1]), 2))
    for place, repeat in np.ndindex(logs.shape[:2]):
        ours, theirs = (run.hits[place, repeat % run.hits.shape[1]] for run in (method, reference))
        own = log_speed_ups(ours, theirs, method.run.kind.step_unit(problems[place].dim), problems[place].budget)
        logs[place, repeat] = own.sum(), len(own)
    return logs


def speed_up(logs: Floats) -> float:
    """The geometric mean of the reference's evaluations over the method's, from `speed_up_logs`."""
    total, count = logs.sum(axis=(0, 1))
    return float(np.exp(total / count)) if count else np.nan


def speed_up_interval(logs: Floats) -> tuple[float, float, float]:
    """With its 95% interval over problems, or over episodes if the problems are few. One episode has none."""
    units = logs.sum(axis=1) if len(logs) >= LEAST_PROBLEMS else logs.reshape(-1, 2)
    _, low, high = np.exp(bootstrap(*units.T)) if np.count_nonzero(units[:, 1]) > 1 else np.full(3, np.nan)
    return speed_up(logs), float(low), float(high)


def bootstrap(totals: Floats, counts: Floats | None = None) -> Floats:
    """sum(totals) / sum(counts), then its 95% percentile interval. Each entry is one independent unit."""
    counts, rng = np.ones(len(totals)) if counts is None else counts, np.random.default_rng(0)
    draws = (rng.integers(len(totals), size=len(totals)) for _ in range(RESAMPLES))
    means = [totals[picks].sum() / count for picks in draws if (count := counts[picks].sum())]
    return np.array([totals.sum() / max(counts.sum(), 1), *np.percentile(means or [0.0], [2.5, 97.5])])
