"""The numerical kernels, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.optimize
from numba import njit
from optloom.operators.library import algebra
from optloom.operators.library.common import ranking
from optloom.operators.library.local.newton_step import constrained_step, limited_memory_step, update_hessian

SIZES = [1, 2, 7, 23]


def positive_definite(rng, size):
    root = rng.normal(size=(size, size))
    return root @ root.T + 0.1 * np.eye(size)


@pytest.mark.parametrize("count", [1, 9, 32, 33, 65, 300])
def test_ranking_is_a_stable_argsort(count):
    costs = np.random.default_rng(count).integers(0, 12, count).astype(float)
    costs[::7] = np.inf
    assert ranking(costs).tolist() == np.argsort(costs, kind="stable").tolist()


@njit
def factor_and_solve(matrix, vector):
    factor = np.empty_like(matrix)
    algebra.cholesky(matrix, 0.5, factor)
    algebra.solve(factor, vector)
    return factor


@pytest.mark.parametrize("size", SIZES)
def test_cholesky_and_solve(size):
    rng = np.random.default_rng(size)
    matrix, vector = positive_definite(rng, size), rng.normal(size=size)
    whole, solved = matrix + 0.5 * np.eye(size), vector.copy()
    factor = factor_and_solve(np.triu(matrix), solved)
    np.testing.assert_allclose(factor, np.linalg.cholesky(whole).T, atol=1e-10)
    np.testing.assert_allclose(solved, np.linalg.solve(whole, vector), atol=1e-10)
    np.testing.assert_allclose(algebra.inverse_transposed(factor), np.linalg.inv(factor).T, atol=1e-10)


def test_cholesky_refuses_an_indefinite_matrix():
    assert not algebra.cholesky(np.array([[1.0, 2], [2, 1]]), 0.0, np.empty((2, 2)))


@pytest.mark.parametrize("size", SIZES)
def test_products(size):
    rng = np.random.default_rng(size)
    a, b, products, combined = rng.normal(size=(size, 11)), rng.normal(size=11), np.empty(size), np.empty(11)
    algebra.apply(a, b, products)
    algebra.combine_rows(a[:, 0].copy(), a, combined)
    np.testing.assert_allclose(products, a @ b, atol=1e-12)
    np.testing.assert_allclose(combined, a[:, 0] @ a, atol=1e-12)
    np.testing.assert_allclose(algebra.column_products(a), a.T @ a, atol=1e-12)


def test_hessian_update_and_limited_memory_step_follow_scipys_bfgs():
    rng = np.random.default_rng(0)
    steps = rng.normal(size=(4, 6))
    changes = steps @ (np.eye(6) + 0.05 * positive_definite(rng, 6))
    scale = changes[-1] @ changes[-1] / (steps[-1] @ changes[-1])
    theirs, ours = scipy.optimize.BFGS(init_scale=scale), scale * np.eye(6)
    theirs.initialize(6, "hess")
    for step, change in zip(steps, changes, strict=True):
        theirs.update(step, change)
        update_hessian(ours, step, change.copy(), 1.0)
    np.testing.assert_allclose(ours, theirs.get_matrix(), atol=1e-10)
    gradient, direction = rng.normal(size=6), np.empty(6)
    limited_memory_step(steps, changes, 4, np.full(6, 0.5), gradient, direction)
    np.testing.assert_allclose(direction, -np.linalg.solve(ours, gradient), atol=1e-10)


@pytest.mark.parametrize("seed", range(20))
def test_constrained_step_solves_its_quadratic_program(seed):
    rng = np.random.default_rng(seed)
    dim, constraints = rng.integers(1, 9), seed % 4
    hessian, x = positive_definite(rng, dim), rng.random(dim)
    jacobian = 5 * rng.normal(size=(1 + constraints, dim))
    values = rng.random(1 + constraints) - jacobian @ (rng.random(dim) - x)  # So that some step is feasible.
    step = np.empty(dim)
    directions = np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(hessian)))
    constrained_step(directions, x, values, jacobian, step, np.empty(constraints))
    expected = scipy.optimize.minimize(
        lambda d: jacobian[0] @ d + d @ hessian @ d / 2,
        np.zeros(dim),
        jac=lambda d: jacobian[0] + hessian @ d,
        bounds=np.column_stack([-x, 1 - x]),
        constraints={"type": "ineq", "fun": lambda d: np.append(values[1:] + jacobian[1:] @ d, 1)},
        tol=1e-13,
    )
    np.testing.assert_allclose(step, expected.x, atol=1e-5)
