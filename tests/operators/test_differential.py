"""Differential evolution's operators against their formulas."""

import numpy as np
import pytest
from optloom.operators import CONVERGED
from optloom.operators.library.de.adaptation import lehmer_mean

F, PULL = 0.6, 0.5


def coefficients(bench, count=12, rounds=1, archive=0, **knobs):
    """With unit vectors for points, a mutant's genes are its coefficients. Member i has rank i."""
    points = np.eye(count + archive)
    run = bench(points[:count])
    run.island.archive, run.island.archived = points[count:], archive
    rows = []
    for _ in range(rounds):
        run("difference", scale=F, pull=PULL, **knobs)
        rows.append(run.island.trial.copy())
    return np.array(rows)


@pytest.mark.parametrize(
    ("base", "pairs", "own", "leader", "partners"),
    [
        ("rand", 1, 0, 0, [1, F, -F]),
        ("rand", 2, 0, 0, [1, F, -F, PULL * F, -PULL * F]),
        ("best", 1, 0, 1, [F, -F]),
        ("best", 2, 0, 1, [F, -F, PULL * F, -PULL * F]),
        ("current_to_best", 1, 1 - PULL * F, PULL * F, [F, -F]),
        ("current_to_rand", 1, 1 - PULL * F, 0, [PULL * F, F, -F]),
        ("rand_to_best", 1, 0, F, [1, -F]),
        ("weighted", 1, 0, PULL * F, [F, -PULL * F]),
    ],
)
def test_mutants_follow_their_formula_with_distinct_partners(bench, base, pairs, own, leader, partners):
    mutants = coefficients(bench, base=base, pairs=pairs, elite=0)[0] - (base == "weighted") * (1 - F) / 2
    mutants -= own * np.eye(12)
    mutants[:, 0] -= leader
    np.testing.assert_allclose(mutants.diagonal(), 0, atol=1e-12)
    for row in mutants:
        np.testing.assert_allclose(np.sort(row[abs(row) > 1e-12]), np.sort(partners))


def test_leaders_are_uniform_over_the_elite(bench):
    # The differences cancel on average, which leaves the chance of leading.
    chance = coefficients(bench, count=20, rounds=400, base="best", elite=0.25).mean(axis=(0, 1))
    np.testing.assert_allclose(chance, [0.2] * 5 + [0] * 15, atol=0.02)


def test_pressure_favours_good_ranks_exponentially(bench):
    heads = np.isclose(coefficients(bench, count=40, rounds=300, base="rand", pressure=3), F).mean(axis=(0, 1))
    weights = np.exp(-3 * np.arange(40) / 40)
    np.testing.assert_allclose(heads, weights / weights.sum(), atol=0.009)


def test_only_the_last_partner_comes_from_the_archive(bench):
    archived = coefficients(bench, count=10, archive=9, rounds=200, base="rand")[..., 10:]
    assert set(np.unique(archived)) == {0, -F}
    assert (archived < 0).any(axis=2).mean() == pytest.approx(0.5, abs=0.04)


def test_an_archive_can_be_ignored_and_the_episode_can_lead(bench):
    run = bench(np.zeros((6, 3)))
    run.island.archive, run.island.archived, run.shared.best_x = np.ones((50, 3)), 50, [0.1, 0.2, 0.3]
    run("difference", base="best", archive="none", leader="episode")
    np.testing.assert_array_equal(run.island.trial, [[0.1, 0.2, 0.3]] * 6)


def crossed(bench, name, rate, dim=10):
    run = bench(np.zeros((20_000, dim)))
    run.island.trial = np.ones((20_000, dim))
    run(name, rate=rate)
    return run.island.trial


@pytest.mark.parametrize("rate", [0, 0.3, 0.9, 1])
def test_binomial_keeps_one_gene_and_the_others_at_the_rate(bench, rate):
    kept = crossed(bench, "binomial", rate)
    assert kept.sum(axis=1).min() >= 1
    np.testing.assert_allclose(kept.mean(axis=0), 0.1 + 0.9 * rate, atol=0.012)


@pytest.mark.parametrize("rate", [0, 0.5, 0.9, 1])
def test_exponential_keeps_one_geometric_run_that_wraps(bench, rate):
    kept = crossed(bench, "exponential", rate)
    assert (kept != np.roll(kept, 1, axis=1)).sum(axis=1).max() <= 2
    at_least = (kept.sum(axis=1)[:, None] > np.arange(10)).mean(axis=0)
    np.testing.assert_allclose(at_least, float(rate) ** np.arange(10), atol=0.012)
    assert np.ptp(kept.mean(axis=0)) < 0.025


def test_elite_binomial_inherits_from_the_best(bench):
    run = bench(np.repeat(np.arange(1.0, 101)[:, None], 4, axis=1), cost=-np.arange(100))
    run.island.trial = np.zeros((100, 4))
    run("elite_binomial", rate=0, elite=0.05)
    assert set(np.unique(run.island.trial)) == {0, 96, 97, 98, 99, 100}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("clip", [0, 0.3, 1, 1, 1]),
        ("wrap", [0.8, 0.3, 0.1, 0.3, 1]),
        ("reflect", [0.2, 0.3, 0.9, 0.3, 1]),
        ("midpoint", [0.2, 0.3, 0.7, 0.7, 1]),
    ],
)
def test_repairs(bench, name, expected):
    run = bench(np.full((1, 5), 0.4))
    run.island.trial = [[-0.2, 0.3, 1.1, 2.3, 1]]
    run(name)
    np.testing.assert_allclose(run.island.trial[0], expected)


def test_resample_redraws_only_what_is_outside(bench):
    run = bench(np.zeros((2000, 2)))
    run.island.trial = [[0.25, 7]] * 2000
    run("resample")
    assert (run.island.trial[:, 0] == 0.25).all()
    np.testing.assert_allclose(np.quantile(run.island.trial[:, 1], [0, 0.5, 1]), [0, 0.5, 1], atol=0.03)


def test_lehmer_mean_matches_its_definition_and_survives_huge_gains():
    rng = np.random.default_rng(0)
    values, gain = rng.random(50), rng.random(50) * (rng.random(50) < 0.5)
    expected = (gain * values**2).sum() / (gain * values).sum()
    assert lehmer_mean(values, gain) == pytest.approx(expected)
    assert lehmer_mean(values, gain * 1e250) == pytest.approx(expected)
    assert lehmer_mean(values, 0 * gain) == lehmer_mean(values, gain[:3].copy()) == -1


@pytest.mark.parametrize(("rules", "first", "past"), [("lshade", (0.5, 0.5), 0), ("jso", (0.3, 0.8), 0.5)])
def test_success_history_stores_the_weighted_means(bench, rules, first, past):
    run = bench(np.zeros((500, 2)))
    run("success_history", rules=rules)
    scale, rate = run.island.scale.copy(), run.island.rate.copy()
    assert scale.min() > 0
    assert (scale.max(), rate.min() >= 0.7) == ((0.7, True) if rules == "jso" else (1, False))
    gain = run.island.gain = np.maximum(scale - 0.5, 0)
    run("success_history", rules=rules)
    memory = run.memories["success_history"]
    for stored, drawn, before in zip((memory.M_F, memory.M_CR), (scale, rate), first, strict=True):
        mean = (gain * drawn**2).sum() / (gain * drawn).sum()
        np.testing.assert_allclose(stored[:2], [past * before + (1 - past) * mean, before])


@pytest.mark.parametrize("successes", [0, 50, 400])
def test_success_rate_sets_the_scale(bench, successes):
    run = bench(np.zeros((1000, 2)))
    run.island.gain = np.arange(1000) < successes
    run("success_rate")
    assert run.island.scale.mean() == pytest.approx(0.4 + 0.25 * np.tanh(5 * successes / 1000), abs=0.003)


@pytest.mark.parametrize(
    ("name", "knobs", "left"),
    [
        ("shrink", {}, lambda t: 1 - t),
        ("shrink", {"haste": 3}, lambda t: (1 - t) ** 3),
        ("shrink_nonlinear", {}, lambda t: 1 - t ** (1 - t)),
    ],
)
def test_reductions_span_the_budget_that_was_left_at_the_start(bench, name, knobs, left):
    cost = np.random.default_rng(0).permutation(110).astype(float)
    run = bench(cost[:, None], cost)
    for progress in (0, 0.2, 0.6, 1):
        run.shared.evaluations = 6000 + 4000 * progress
        run(name, final=10, **knobs)
        np.testing.assert_array_equal(run.island.cost, cost[cost < round(10 + 100 * left(progress))])
        np.testing.assert_array_equal(run.island.x[:, 0], run.island.cost)


@pytest.mark.parametrize(
    ("narrow", "flat", "fired"),
    [
        (False, False, set()),
        (True, False, {"either", "points"}),
        (False, True, {"either", "costs"}),
        (True, True, {"either", "points", "costs", "both"}),
    ],
)
def test_collapse(bench, narrow, flat, fired):
    run = bench(0.5 + np.eye(6) * (1e-14 if narrow else 0.1), np.full(6, 3.0) if flat else None)
    run.island.best_cost = run.shared.best_cost = run.island.cost[0]
    assert {of for of in ("either", "points", "costs", "both") if run("collapse", of=of) == CONVERGED} == fired


def test_collapse_gives_up_a_run_that_has_settled_above_the_best(bench):
    run = bench(np.eye(6), 5 + np.arange(6) * 1e-5)
    run.island.best_cost, run.island.size = 5, 6
    run.shared.best_cost = 4.999
    assert run("collapse") != CONVERGED
    run.shared.best_cost = 4
    assert (run("collapse", factor=2), run.island.size) == (CONVERGED, 12)


def test_stagnation_counts_from_the_last_progress(bench):
    run = bench(np.eye(4))
    for generation in range(13):
        run.island.generation, run.island.best_cost = generation, 10 - min(generation, 7)
        assert (run("stagnation", patience=5) == CONVERGED) == (generation == 12)


def test_refine_explores_first_and_then_returns_to_the_best_point(bench):
    run = bench(np.zeros((5, 2)))
    run.island.converged, run.island.best_x, run.shared.best_x = True, [0.2, 0.2], [0.6, 0.6]
    assert run("refine", fresh=0) == CONVERGED
    assert (len(run.island.origin), run.island.size) == (0, 5)
    run("refine", fresh=0)
    np.testing.assert_array_equal(run.island.origin, [0.6, 0.6])
    assert 0.04 <= run.island.radius <= 0.4
