"""The surrogate's algebra and its model, against NumPy."""

import numpy as np
import pytest
from optloom import Pipeline, Problem
from optloom.operators import Episode, Step
from optloom.operators.library.models import tiles
from optloom.operators.library.models.advice import advise
from optloom.operators.library.models.quadratic_model import absorb, fit, open_model, predict, store, unwarped
from optloom.operators.plugins.entries import bind


def padded(matrix):
    rows, width = matrix.shape
    return np.pad(matrix, [(0, -rows % 4), (0, -width % 8)])


@pytest.mark.parametrize("size", [1, 3, 4, 9, 22, 67])
def test_tiles_solve_least_squares_and_take_in_more_equations(size):
    count = 3 * size + 5
    equations = np.random.default_rng(size).normal(size=(count + 6, size + 1))
    factor = padded(np.zeros((size + 4, size + 1)))
    solution = np.empty_like(factor[:1])

    def check(known):
        tiles.substitute(factor, size, size, solution)
        left, right = equations[:known, :-1], equations[:known, -1]
        np.testing.assert_allclose(np.triu(factor)[:size, :size], np.linalg.cholesky(left.T @ left).T, atol=1e-11)
        np.testing.assert_allclose(solution[0, :size], np.linalg.lstsq(left, right)[0], atol=1e-11)

    tiles.gram(np.ascontiguousarray(padded(equations[:count].T))[: size + 1], factor)
    assert tiles.factorise(factor, size)
    check(count)
    tiles.add_rows(factor, size, padded(equations[count:-2]))
    check(count + 4)
    tiles.add_rows(factor, size, padded(equations[-2:])[:2])
    check(count + 6)


@pytest.mark.parametrize("size", [1, 6, 23])
def test_divide_solves_with_the_transposed_factor(size):
    rng = np.random.default_rng(size)
    factor, rows = np.triu(rng.normal(size=(size, size))) + 5 * np.eye(size), rng.normal(size=(size, 11))
    solved = padded(rows)
    tiles.divide(padded(factor), size, solved)
    np.testing.assert_allclose(solved[:size, :11], np.linalg.solve(factor.T, rows), atol=1e-12)


def test_factorise_refuses_an_indefinite_matrix():
    assert not tiles.factorise(padded(np.array([[1.0, 2], [2, 1]])), 2)


class Bowl:
    """A model of `cost(x)`, a power of a quadratic. Above 25 variables its axes are those of the frame."""

    def __init__(self, bench, dim, power=1.0):
        rng = self.rng = np.random.default_rng(dim)
        frame = np.eye(dim) + np.triu(rng.normal(size=(dim, dim))) / (3 * dim)
        root = np.diag(rng.uniform(1, 2, dim)) + (dim <= 25) * rng.normal(size=(dim, dim)) / (3 * dim)
        self.root, self.optimum, self.power = np.linalg.solve(frame, root), rng.uniform(0.45, 0.55, dim), power
        self.island, self.model = bench(np.zeros((1, dim))).island, bind(Step("surrogate").operator).new_memory()[0]
        self.island.frame, self.island.radius = frame, 0.05
        open_model(self.model, dim, 10, 3.0)

    def draw(self, count):
        points = self.rng.normal(0.5, 0.05, (count, len(self.optimum)))
        return points, self.cost(points)

    def cost(self, x):
        return (((x - self.optimum) @ self.root) ** 2).sum(axis=1) ** self.power

    def fit(self, count, rough=False):
        for point, cost in zip(*self.draw(count), strict=True):
            store(self.model, point, cost)
        assert fit(self.model, self.island, 1e-10, 6.0, rough)

    def error(self):
        points, costs = self.draw(11)
        return np.abs([unwarped(self.model, value) for value in predict(self.model, points)] / costs - 1).max()


@pytest.mark.parametrize("dim", [1, 4, 7, 20, 25, 33])
def test_the_model_of_a_quadratic_gives_its_values_minimum_and_inverse_hessian(bench, dim):
    bowl = Bowl(bench, dim)
    bowl.fit(len(bowl.model.costs) + 3)
    advise(bowl.model, bowl.island, 20.0, True)
    assert bowl.error() < 1e-5
    np.testing.assert_allclose(bowl.island.hint, bowl.optimum, atol=1e-7)
    covariance, inverse = bowl.island.hint_covariance, np.linalg.inv(bowl.root @ bowl.root.T)
    np.testing.assert_allclose(covariance / covariance.trace(), inverse / inverse.trace(), rtol=0.05, atol=0.01 / dim)
    np.testing.assert_allclose(np.linalg.det(covariance), np.linalg.det(bowl.island.frame) ** 2)


@pytest.mark.parametrize("dim", [2, 9, 20, 33])
def test_a_rough_fit_errs_by_far_less_than_a_percent(bench, dim):
    bowl = Bowl(bench, dim)
    bowl.fit(len(bowl.model.costs), rough=True)
    assert bowl.error() < 1e-3


def test_a_fit_whose_targets_overflow_is_refused(bench):
    bowl = Bowl(bench, 2)
    points, costs = bowl.draw(20)
    for point, cost in zip(points, [*costs[1:], 1e90], strict=True):
        store(bowl.model, point, cost)
    assert not fit(bowl.model, bowl.island, 1e-10, 6.0, True)
    bowl.fit(30, rough=True)
    assert bowl.error() < 1e-3


def test_absorbed_points_complete_a_fit_and_unusable_ones_are_left_out(bench):
    bowl = Bowl(bench, 6)
    bowl.fit(12)
    bowl.model.power, bowl.model.offset = 1.0, 0.1
    assert bowl.error() > 0.01
    factor = bowl.model.factor
    factor[:] = 1e-6 * np.eye(len(factor))  # Forget the targets of the warp that so few points chose.
    points, costs = bowl.draw(41)
    costs[[0, 17, 40]] = np.inf
    absorb(bowl.model, points, costs, 1e100)
    assert bowl.error() < 1e-6


def test_the_warp_finds_the_power_that_makes_a_cost_quadratic(bench):
    bowl = Bowl(bench, 3, power=2.0)
    for _ in range(6):
        bowl.fit(30)
    assert bowl.model.power == pytest.approx(0.5)


def test_a_rough_model_screens_early_in_a_search_and_rests_late_unless_given_effort():
    def shares(spent, effort=1):
        """The share of each generation's 12 samples that is evaluated, after `spent` evaluations of another attempt."""
        rng = np.random.default_rng(0)
        problem = Problem(
            lambda x: (x**2).sum(axis=1) * rng.lognormal(0, 0.04, len(x)), [(-5, 4)] * 20, vectorized=True
        )
        episode, sizes = (
            Episode(problem.space, 10**6, 0, Pipeline.parse(f"start > cma > surrogate(effort={effort})")),
            [],
        )
        episode.tell(problem.evaluate(episode.ask()))
        episode.driver.program.islands[0].evaluations = spent
        while episode.evaluations < 1200:
            sizes.append(len(episode.ask()))
            episode.tell(problem.evaluate(episode.ask()))
        return np.mean(sizes[-40:]) / 12

    assert max(shares(0), shares(50_000, effort=100)) < 0.6 < 0.8 < shares(50_000)
