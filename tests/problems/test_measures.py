import math

import numpy as np
import pytest
from optloom.problems.measures import TARGET_ERRORS, Trace, area, log_speed_ups, reward


def search(seed, budget=300):
    """Every cost of a made-up search with optimum 0, and its trace."""
    rng = np.random.default_rng(seed)
    costs = 10 ** (rng.normal(size=budget) + np.linspace(3, rng.uniform(-9, 0), budget))
    costs[: seed % 4] = np.inf
    improved = np.flatnonzero(costs < np.minimum.accumulate(np.append(np.inf, costs))[:-1])
    return costs, Trace(improved + 1, costs[improved])


def naive_hits(costs):
    return [next((at for at, cost in enumerate(costs, 1) if cost <= error), math.inf) for error in TARGET_ERRORS]


@pytest.mark.parametrize("seed", range(8))
def test_measures_match_naive_versions(seed):
    (costs, trace), (other_costs, other) = search(seed), search(seed + 100)
    assert trace.best_at(np.arange(301)).tolist() == [min(costs[:mark], default=math.inf) for mark in range(301)]
    hits, other_hits = naive_hits(costs), naive_hits(other_costs)
    assert trace.hits(0.0).tolist() == hits

    scores = [1 - math.log(max(hit / 4, 1)) / math.log(300 / 4) if hit < math.inf else 0 for hit in hits]
    assert area(trace.hits(0.0), 4, 300) == pytest.approx(np.mean(scores))

    def charged(hit):
        return 600 if hit == math.inf else max(hit, 40)

    pairs = [pair for pair in zip(hits, other_hits, strict=True) if min(pair) < math.inf]
    expected = [math.log(charged(theirs) / charged(ours)) for ours, theirs in pairs]
    assert log_speed_ups(trace.hits(0.0), other.hits(0.0), 4, 300) == pytest.approx(expected)


def test_an_error_equal_to_the_target_is_a_hit():
    assert Trace(np.array([3]), np.array([-4.0])).hits(-5.0, np.array([1.0, 0.5])).tolist() == [3, math.inf]


def test_a_search_without_a_finite_cost_scores_nothing():
    empty = Trace(np.empty(0, dtype=int), np.empty(0))
    assert area(empty.hits(0.0), 5, 100) == area(empty.hits(0.0), 5, 1) == 0
    assert reward(math.inf, math.inf, 0.0, math.inf) == 0


@pytest.mark.parametrize(
    ("start", "best", "optimum", "median", "share"),
    [(10, 1, 0, 50, 0.9), (-2, -5, -6, 0, 0.75), (0, 0, 0, 1, 1), (4, 1, None, 7, 0.5), (3, 3, None, 3, 0)],
)
def test_reward(start, best, optimum, median, share):
    assert reward(start, best, optimum, median) == pytest.approx(share)
