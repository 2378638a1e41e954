"""Expected running time, ranks and paired tests."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ...problems.arrays import Floats
from ...problems.measures import log_speed_ups
from ..storage.schema import ProblemRecord
from .measured_runs import MeasuredRun

# With fewer pairs than this no signed-rank test can reach p < 0.05.
LEAST_PROBLEMS = 6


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


def speed_up(method: MeasuredRun, reference: MeasuredRun, problems: Sequence[ProblemRecord]) -> float:
    """The geometric mean of the reference's evaluations over the method's. The run with fewer repeats reuses them."""
    repeats = np.arange(max(method.hits.shape[1], reference.hits.shape[1]))
    terms = defaultdict(list)
    for place, problem in enumerate(problems):
        terms[method.run.kind.step_unit(problem.dim), problem.budget].append(place)
    ours, theirs = (run.hits[:, repeats % run.hits.shape[1]] for run in (method, reference))
    logs = np.concatenate([log_speed_ups(ours[at].ravel(), theirs[at].ravel(), *term) for term, at in terms.items()])
    return float(np.exp(logs.mean())) if len(logs) else np.nan
