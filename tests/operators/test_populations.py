"""Selections, genetic operators, swarms and niching against naive versions."""

import numpy as np
import pytest
from optloom.operators.engine.island import INFEASIBLE
from optloom.operators.library.niches import niche_rows


def contest(bench, cost, trial_cost, seed=0):
    """Members are numbered from 0 and trials from 100, in their one variable."""
    run = bench(np.arange(len(cost))[:, None], cost, seed)
    run.island.trial, run.island.trial_cost = 100 + run.island.x, trial_cost
    return run


def test_greedy_accepts_ties_archives_the_beaten_and_keeps_gains_finite(bench):
    run = contest(bench, [1, 2, 3, np.inf, np.inf, INFEASIBLE], [2, 2, 1, 0, np.inf, 5])
    run("greedy", archive=1)
    assert run.island.x[:, 0].tolist() == [0, 101, 102, 103, 104, 105]
    assert run.island.cost.tolist() == [1, 2, 1, 0, np.inf, 5]
    assert run.island.archive[: run.island.archived, 0].tolist() == [2, 3, 5]
    assert np.isfinite(run.island.gain).all()
    assert (run.island.gain > 0).tolist() == [False, False, True, True, False, True]


def test_crowding_matches_a_naive_loop(bench):
    rng = np.random.default_rng(1)
    x, trial, cost, trial_cost = rng.random((30, 3)), rng.random((30, 3)), rng.random(30), rng.random(30)
    run = bench(x, cost)
    run.island.trial, run.island.trial_cost = trial, trial_cost
    run("crowding")
    for point, value in zip(trial, trial_cost, strict=True):
        nearest = np.linalg.norm(x - point, axis=1).argmin()
        if value < cost[nearest]:
            x[nearest], cost[nearest] = point, value
    np.testing.assert_array_equal(run.island.x, x)
    np.testing.assert_array_equal(run.island.cost, cost)


@pytest.mark.parametrize(("name", "survivors"), [("truncation", [102, 100, 0]), ("generational", [100, 101, 102])])
def test_certain_selections(bench, name, survivors):
    run = contest(bench, [1, 5, np.inf], [1, 9, 0])
    run(name)
    assert run.island.x[:, 0].tolist() == survivors


def test_tournament_picks_the_minimum_of_its_entrants(bench):
    costs = np.random.default_rng(0).random((2, 5000))
    run = contest(bench, *costs)
    run("tournament", entrants=3)
    assert run.island.cost.mean() == pytest.approx(1 / 4, abs=0.01)


def test_roulette_draws_by_the_lead_over_the_worst_feasible_point(bench):
    run, firsts = contest(bench, [0, 0, 0], [0, 0, 0]), []
    for _ in range(2000):
        run.island.x, run.island.cost = [[0], [1], [2]], [0, 3, np.inf]
        run.island.trial_cost = [1, 4, INFEASIBLE]
        run("roulette")
        assert sorted(run.island.cost) == [0, 1, 3]
        firsts.append(run.island.cost[0])
    np.testing.assert_allclose([firsts.count(cost) / 2000 for cost in (0, 1, 3)], [4 / 8, 3 / 8, 1 / 8], atol=0.035)


def children(bench, name, **knobs):
    run = bench([np.full(10_000, 0.4), np.full(10_000, 0.6)])
    run(name, **knobs)
    np.testing.assert_allclose(run.island.trial.sum(axis=0), 1)
    return run.island.trial[0]


def test_sbx_has_the_published_spread(bench):
    spread = (0.5 - children(bench, "sbx", eta=2, swap=0)) / 0.1
    for beta in (0.5, 0.9, 1.2, 2):
        assert (spread <= beta).mean() == pytest.approx(beta**3 / 2 if beta < 1 else 1 - beta**-3 / 2, abs=0.012)


def test_arithmetic_and_swap(bench):
    np.testing.assert_allclose(children(bench, "arithmetic", weight=0.75), 0.45)
    genes = children(bench, "swap", chance=0.2)
    assert set(genes) == {0.4, 0.6}
    assert (genes == 0.6).mean() == pytest.approx(0.2, abs=0.01)


def perturbed(bench, name, **knobs):
    run = bench(np.zeros((2000, 20)))
    run.island.trial = np.full((2000, 20), 0.3)
    run(name, **knobs)
    return run.island.trial.ravel()


@pytest.mark.parametrize("name", ["jitter", "polynomial", "redraw"])
def test_perturbations_change_one_gene_by_default(bench, name):
    assert (perturbed(bench, name) != 0.3).mean() == pytest.approx(1 / 20, abs=0.004)


def test_perturbations_have_the_published_distributions(bench):
    u = np.linspace(0.05, 0.95, 10)
    polynomial = np.where(u <= 0.5, 0.3 * (2 * u) ** (1 / 3), 0.3 + 0.7 * (1 - (2 - 2 * u) ** (1 / 3)))
    np.testing.assert_allclose(np.quantile(perturbed(bench, "polynomial", eta=2, chance=1), u), polynomial, atol=0.01)
    np.testing.assert_allclose(np.quantile(perturbed(bench, "redraw", chance=1), u), u, atol=0.01)
    assert perturbed(bench, "jitter", radius=0.02, chance=1).std() == pytest.approx(0.02, rel=0.02)


def bowl(x):
    return ((x - 0.9) ** 2).sum(axis=1)


@pytest.mark.parametrize("selection", ["greedy", "generational"])
def test_pso_matches_a_naive_swarm_through_a_reduction(bench, selection):
    x, rng = np.random.default_rng(1).random((12, 3)), np.random.default_rng(5)
    run = bench(x, bowl(x), seed=5, budget=20)
    best, velocity = x.copy(), np.zeros_like(x)
    for generation in range(20):
        run.island.generation = run.shared.evaluations = generation
        run("pso")
        run("clip")
        run.island.trial_cost = bowl(run.island.trial)
        run(selection)
        own, social = 1.49445 * rng.random((*x.shape, 2)).transpose(2, 0, 1)
        velocity = (0.729 * velocity + own * (best - x) + social * (best[bowl(best).argmin()] - x)).clip(-0.2, 0.2)
        x, velocity = (x + velocity).clip(0, 1), velocity * (abs(x + velocity - 0.5) <= 0.5)
        best = np.where((bowl(x) <= bowl(best))[:, None], x, best)
        np.testing.assert_allclose(run.island.trial, x, atol=1e-9)
        costs = run.island.cost.copy()
        run("shrink")
        kept = np.sort(costs.argsort(kind="stable")[: len(run.island.x)])
        x, best, velocity = x[kept], best[kept], velocity[kept]
    assert len(x) < 6


def test_fdr_pso_pulls_each_axis_to_the_best_gain_per_distance(bench):
    run = bench([[0.5, 0.5], [0.51, 0.1], [0.1, 0.51]], [3, 2, 1])
    run("fdr_pso", cognitive=0, social=0, near=1)
    assert ((run.island.trial[0] > 0.5) & (run.island.trial[0] <= 0.51)).all()


def test_clpso_learns_at_the_published_rates_from_the_better_particles(bench):
    run = bench(np.zeros((10, 4000)))
    run("clpso")
    exemplars = run.memories["clpso"].exemplars
    learning = exemplars != np.arange(10)[:, None]
    rates = 0.05 + 0.45 * np.expm1(10 * np.arange(10) / 9) / np.expm1(10)
    np.testing.assert_allclose(learning.mean(axis=1), rates, atol=0.025)
    assert exemplars[9, learning[9]].mean() == pytest.approx(sum(k**2 for k in range(9)) / 81, abs=0.15)


@pytest.mark.parametrize("by", range(3))
@pytest.mark.parametrize("count", [1, 3, 101])
def test_niches_divide_the_sample_evenly(by, count):
    x = np.random.default_rng(0).random((count, 2))
    niches = [niche_rows(x, by, index, 4).tolist() for index in range(4)]
    assert sorted(row for rows in niches for row in rows) == list(range(count))
    assert max(map(len, niches)) - min(map(len, niches)) <= 1
    assert all(rows == sorted(rows) for rows in niches)


def test_niches_are_neighbourhoods_bands_or_neither():
    x = np.random.default_rng(0).random((100, 2))
    near, band, shuffled = (niche_rows(x, by, 0, 4) for by in range(3))
    assert set(near) == set(np.linalg.norm(x - x[0], axis=1).argsort()[:25])
    assert band.tolist() == list(range(25))
    assert 30 < shuffled.mean() < 70


def test_a_migrant_replaces_the_worst_member_once_and_brings_its_cost(bench):
    run = bench(np.zeros((4, 2)), [2, 9, 3, 8])
    run.shared.best_x, run.shared.best_cost = [0.1, 0.7], 1
    for _ in range(3):
        run("migrate", chance=1)
    assert run.island.cost.tolist() == [2, 1, 3, 8]
    assert run.island.x[1].tolist() == run.island.best_x.tolist() == [0.1, 0.7]
