"""What the designer sees of a search at a checkpoint. No feature changes when the costs are shifted or scaled."""

import math

import numpy as np

from ...operators.engine.island import INFEASIBLE
from ...operators.engine.survey import ISLAND_MEASURES, Survey
from ...operators.pipeline.text import Chain
from ...problems.arrays import Floats

_OF_SEARCH = (
    "age",  # In decades of evaluations per variable, halved. Only this one is never 0 at a checkpoint.
    "budget_spent",
    "decades_left",
    "infeasible",
    "noisy",
    "failure_rate",
    "best_on_bounds",
    "best_off_centre",
)
# Gains are falls of the best cost, on a log scale against its distance to a typical cost.
_OF_TRACE = ("stagnation", "latest_gain", "recent_gain", "earlier_gain", "gain_over_sample", "improvements")
_OF_OPTIMA = ("optima", "distinct_optima", "runner_up_gap", "optima_gap", "optima_distance", "optima_distance_cor")
_OF_RECENT = ("recent_tied_share", "recent_gap", "recent_distance", "recent_distance_cor")
_NAMED_KINDS = ("bfgs", "trust_region", "coordinates", "gp")
KINDS = (*_NAMED_KINDS, "strategy", "sized_strategy", "population", "other")
SEARCH_FEATURES = (
    *(f"search.{name}" for name in (*_OF_SEARCH, *_OF_TRACE, *_OF_OPTIMA, *_OF_RECENT)),
    *(f"{kind}.{measure}" for kind in KINDS for measure in ISLAND_MEASURES),
)
BOUND = 3.0
_SAME_OPTIMUM = 1e-3  # in the unit cube, as the root of the mean square
_WINDOWS = np.array([0.8, 0.4, 0.16])  # of the evaluations: now and then, the last checkpoint, and the one before


def search_features(survey: Survey) -> Floats:
    """The values of `SEARCH_FEATURES`, within `BOUND`. Those of a kind of island that has not run are 0."""
    spent, dim, offsets = survey.evaluations, len(survey.best_x), abs(survey.best_x - 0.5)
    height = survey.typical_cost - survey.best_cost
    facts = [
        math.log10(spent / dim) / 2,
        spent / survey.budget,
        math.log10(survey.budget / spent) / 2,
        survey.best_cost >= INFEASIBLE,
        survey.noisy,
        math.sqrt(survey.failure_rate),
        np.count_nonzero(offsets == 0.5) / dim,
        2 * math.sqrt(offsets @ offsets / dim),
    ]
    islands = np.zeros((len(KINDS), len(ISLAND_MEASURES)))
    for lane in survey.islands[:, 0].argsort(kind="stable").tolist():  # An open island speaks for its kind.
        islands[KINDS.index(kind_of(survey.chains[lane]))] = survey.islands[lane]
    with np.errstate(all="ignore"):
        parts = [*facts, *_of_trace(survey, height), *_of_optima(survey, height), *_of_recent(survey, height)]
    features = np.concatenate([parts, islands.ravel()])
    return np.where(np.isfinite(features), features, 0).clip(-BOUND, BOUND)


def kind_of(chain: Chain) -> str:
    """Which of `KINDS` an island is."""
    if chain[1].name in _NAMED_KINDS:
        return chain[1].name
    if (role := chain[1].role) == "strategy":
        return "sized_strategy" if {"size", "per_dim"} & dict(chain[0].knobs).keys() else role
    return "other" if role == "search" else "population"


def _decades(value: float, reference: float, span: int) -> float:
    """1 at the reference, and -1 at `span` decades below it or less."""
    ratio = value / reference if 0 < reference < math.inf else math.nan
    return max(1 + 2 * math.log10(ratio + 1e-300) / span, -1) if ratio >= 0 else 0.0


def _of_trace(survey: Survey, height: float) -> list[float]:
    counts, costs, spent = survey.trace_evaluations, survey.trace_costs, survey.evaluations
    if not len(counts):
        return [0.0] * len(_OF_TRACE)
    rows = np.maximum(counts.searchsorted([*(_WINDOWS * spent), 3 * len(survey.best_x)], "right") - 1, 0)
    latest, recent, earlier, sampled = costs[rows].tolist()
    return [
        math.log(spent / max(counts[-1], 1)) / 2,
        _decades(latest - survey.best_cost, height, 12),
        _decades(recent - survey.best_cost, height, 12),
        _decades(earlier - recent, height, 12),
        _decades(sampled - survey.best_cost, height, 3),
        math.log(len(counts) - rows[1]) / 4,
    ]


def _against_best(survey: Survey, x: Floats, costs: Floats) -> tuple[Floats, Floats]:
    """The gaps and distances of the feasible points to the best one, by rising gap."""
    order = costs.argsort(kind="stable")[: np.count_nonzero(costs < INFEASIBLE)]
    steps = x[order] - survey.best_x
    return costs[order] - survey.best_cost, np.sqrt((steps * steps).sum(axis=1) / x.shape[1])


def _summary(gaps: Floats, distances: Floats, height: float, span: int) -> list[float]:
    """The median gap and distance, and their rank correlation (Jones and Forrest 1995), shrunk where points are few."""
    count, order = len(gaps), distances.argsort(kind="stable")
    if not count:
        return [0.0] * 3
    shifts = order - np.arange(count)
    correlation = (1 - 6 * (shifts @ shifts) / max(count**3 - count, 1)) * (count - 1) / (count + 3)
    return [
        _decades(gaps[count // 2], height, span),
        _decades(distances[order[count // 2]], 0.4, span // 2),
        correlation,
    ]


def _of_optima(survey: Survey, height: float) -> list[float]:
    gaps, distances = _against_best(survey, survey.optima, survey.optima_cost)
    apart = distances > _SAME_OPTIMUM
    others = gaps[apart]
    return [
        math.log1p(len(gaps)) / 3,
        len(others) / (len(gaps) + 1),
        _decades(others[0], height, 6) if len(others) else 0.0,
        *_summary(others, distances[apart], height, 6),
    ]


def _of_recent(survey: Survey, height: float) -> list[float]:
    gaps, distances = _against_best(survey, survey.recent_x, survey.recent_cost)
    return [np.count_nonzero(gaps[1:] == gaps[:-1]) / max(len(gaps), 1), *_summary(gaps, distances, height, 12)]
