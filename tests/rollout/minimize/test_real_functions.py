"""The default policy on functions as simulators and spreadsheets give them."""

import numpy as np
from optloom import least_squares, minimize
from scipy import optimize


def costs(fun, bounds, **options):
    return np.array([minimize(fun, bounds, seed=seed, **options).fun for seed in range(3)])


def test_a_narrow_well_is_found_although_costs_are_rounded():
    def wells(x):
        return round(-4 * np.exp(-4 * np.sum((x - [-3, 2]) ** 2)) - 2.5 * np.exp(-np.sum((x - 1) ** 2)), 2)

    assert (costs(wells, [(-5, 5)] * 2) == -4).all()


def test_the_edge_of_a_small_valid_region_is_reached():
    found = costs(lambda x: x[0] - x[1] if np.linalg.norm(x) < 2 else np.nan, [(-5, 5)] * 8)
    assert (found < 0.01 - 2 * np.sqrt(2)).all()


def test_rounded_inputs_cost_little_at_a_small_budget():
    found = costs(lambda x: np.arange(1, 5) @ (x.round(3) - np.e) ** 2, [(-5, 5)] * 4, budget=60)
    assert np.median(found) < 1e-3


def test_few_trials_of_a_rough_function_lie_apart():
    def rough(x):
        return np.abs(x - 0.6).sum() + 0.02 * np.cos(3e4 * x[0])

    result = minimize(rough, [(0, 1)] * 5, budget=50, seed=0)
    x = np.column_stack([result.history[f"x{i}"] for i in range(5)])
    assert result.fun < 0.2
    assert (np.sort(np.linalg.norm(x[:, None] - x, axis=-1))[:, 1] < 1e-4).sum() <= 6


def test_a_transport_plan_in_whole_numbers_is_optimal():
    price = np.random.default_rng(3).integers(1, 50, 16)
    rows = np.vstack([np.kron(np.eye(4), np.ones(4)), np.kron(np.ones(4), np.eye(4))])
    amounts = np.array([3, 5, 2, 4, 4, 4, 1, 5])
    sums = {"type": "eq", "fun": lambda x: rows @ x - amounts}
    found = costs(lambda x: price @ x, [(0, 5)] * 16, integrality=True, constraints=sums, budget=4000)
    assert (found == optimize.linprog(price, A_eq=rows, b_eq=amounts).fun).all()


def test_a_fit_takes_few_evaluations():
    t = np.linspace(0.5, 8, 20)
    fit = least_squares(lambda p: p[0] * t / (p[1] + t) - 7 * t / (2 + t), [(0, 20)] * 2, budget=30, seed=0)
    assert fit.cost < 1e-8
