"""The operators that model the evaluation log, against naive formulas, SciPy and known solutions."""

import numpy as np
import pytest
from optloom import Pipeline, Problem
from optloom.operators.engine.episode import Episode
from optloom.operators.engine.problem_episode import run_episode
from optloom.operators.library.models.improvement import score
from scipy import optimize, stats

BOX = [(-5, 5)]


def solve(problem, pipeline, budget, seed=0):
    return run_episode(problem, Pipeline.parse(pipeline), budget, seed)


def memory_after(problem, pipeline, evaluations, batch=1):
    episode = Episode(problem.space, 10 * evaluations, 0, Pipeline.parse(pipeline), batch=batch)
    while episode.evaluations < evaluations:
        episode.tell(*problem.measure(episode.ask()))
    return episode, episode.driver.program.memories[1]


@pytest.fixture(scope="module")
def fitted():
    """A process on two reals and a choice with one constraint, and its data as the formulas need them."""
    problem = Problem(
        lambda x: np.sin(x[0]) + (x[0] - x[1]) ** 2 / 9 + [1, 0, 2][int(x[2])],
        [(-5, 5), (-5, 5), (0, 2)],
        unordered=[0, 0, 1],
        constraints=lambda x: x[0] + x[1] + 1,
    )
    episode, memory = memory_after(problem, "lhs(per_dim=4) | start > gp(explore=1)", 14)
    told = episode.log.entries(np.arange(14))
    return memory, problem.space.to_unit(told.points), told.values


def naive_covariance(memory, a, b):
    d = (a[:, None, :2] - b[:, :2]) @ memory.A[:2, :2].T
    return 6 + 1 / (1 + ((d**2).sum(axis=-1) + memory.A[2, 2] ** 2 * (a[:, None, 2] != b[:, 2])) / 2)


def test_the_acquisition_is_the_textbook_one_and_has_its_gradient(fitted):
    memory, x, values = fitted
    heights = values[:, 0] - values[:, 0].min()
    y = np.column_stack(
        [np.log1p(heights / stats.gmean(heights[heights > 0]) / np.exp(memory.log_delta)), values[:, 1]]
    )
    inverse = np.linalg.inv(naive_covariance(memory, x, x) + np.exp(memory.log_noise) * np.eye(len(x)))
    centred = y - y.mean(axis=0)
    for point in np.column_stack([np.random.default_rng(0).random((5, 2)), [1 / 6, 0.5, 5 / 6, 0.5, 0.5]]):
        k = naive_covariance(memory, point[None], x)[0]
        mean = y.mean(axis=0) + k @ inverse @ centred
        deviation = np.sqrt((7 - k @ inverse @ k) * np.diag(centred.T @ inverse @ centred) / len(x))
        deviation[0] *= memory.optimism
        u = (memory.incumbent - mean[0]) / deviation[0]
        improvement = deviation[0] * (u * stats.norm.cdf(u) + stats.norm.pdf(u))
        gradient = np.empty(3)
        expected = np.log(improvement) + stats.norm.logcdf(mean[1] / deviation[1])
        assert score(memory, point, gradient) == pytest.approx(expected, abs=0.03)
        slopes = optimize.approx_fprime(point, lambda at: score(memory, at, np.empty(0)), 1e-6)
        assert gradient == pytest.approx(slopes, rel=0.03, abs=1e-3)


def test_gp_learns_which_variables_matter_and_whether_there_is_noise():
    rng, found = np.random.default_rng(0), []
    for noise in (0, 0.3):
        problem = Problem(lambda x, noise=noise: np.cos(x[0]) + x[0] ** 2 / 9 + noise * rng.normal(), BOX * 3)
        found.append(memory_after(problem, "lhs | start > gp(points=30)", 60)[1])
    weights = np.linalg.norm(found[0].A, axis=0)
    assert weights[0] > 5 * weights[1:].max()
    assert found[0].log_noise < found[1].log_noise - 4


def test_gp_leaves_out_a_probe_that_tells_nothing_new():
    episode, memory = memory_after(Problem(lambda x: np.floor(x).sum(), BOX * 3), "gp", 15)
    assert memory.n == episode.evaluations - 1


def test_gp_finds_the_best_option_whatever_their_order():
    prices = np.random.default_rng(0).permutation(6)
    fun = lambda x: prices[int(x[0])] + (x[1] - 1) ** 2 + (x[2] - 7) ** 2 / 10  # noqa: E731
    problem = Problem(fun, [(0, 5), (-5, 5), (1, 30)], unordered=[1, 0, 0], integrality=[1, 0, 1], log_scale=[0, 0, 1])
    assert np.median([solve(problem, "gp", 60, seed).cost for seed in range(5)]) < 0.01


def test_gp_keeps_away_from_failures():
    failed = []

    def fun(x):
        failed.append(x[0] > 1)
        return np.nan if failed[-1] else np.sin(3 * x).sum() + ((x + 1) ** 2).sum()

    solve(Problem(fun, [(-2, 8)] * 2), "lhs | start > gp(explore=1)", 80)
    assert np.mean(failed[8:]) < 0.3  # They fill 70% of the box.


def test_gp_follows_the_edge_of_a_failing_region():
    assert solve(Problem(lambda x: np.nan if x[0] > 1 else ((x - 1.5) ** 2).sum(), BOX * 2), "gp", 80).cost < 0.4


def test_gp_spreads_a_batch():
    episode, _ = memory_after(Problem(lambda x: np.sin(x).sum(), BOX * 3), "gp", 16, batch=8)
    points = episode.ask()
    assert len(points) == 8
    assert np.sort(np.linalg.norm(points[:, None] - points, axis=-1))[:, 1].min() > 0.02


def test_the_models_of_a_quadratic_are_exact():
    rng = np.random.default_rng(0)
    root, normal = rng.normal(size=(3, 3)), rng.normal(size=3)
    problem = Problem(lambda x: ((root @ (x - 0.3)) ** 2).sum(), [(0, 1)] * 3, constraints=lambda x: 9 - normal @ x)
    _, memory = memory_after(problem, "lhs(per_dim=5) | start > trust_region(points=5, remainder=1e-9)", 15)
    assert memory.hessians[0].reshape(3, 3) == pytest.approx(2 * root.T @ root, abs=1e-3)
    assert memory.gradients[0] == pytest.approx(2 * root.T @ root @ (memory.centre - 0.3), abs=1e-3)
    assert memory.gradients[1] == pytest.approx(-normal, abs=1e-4)


def test_trust_region_needs_no_tiny_steps():
    rounded = Problem(lambda x: optimize.rosen(x.round(4)), [(-2, 2.3)] * 2)
    assert solve(rounded, "trust-region", 300).cost < 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_trust_region_agrees_with_slsqp_under_equalities(seed):
    rng = np.random.default_rng(seed)
    centre, normal = rng.normal(size=(2, 4))
    fun = lambda x: ((x - centre) ** 2).sum() + np.exp(x[0])  # noqa: E731
    limits = [{"type": "eq", "fun": lambda x: x @ x - 4}, {"type": "ineq", "fun": lambda x: normal @ x - 0.3}]
    found = solve(Problem(fun, BOX * 4, constraints=limits), "trust-region", 200)
    polished = optimize.minimize(fun, found.x, constraints=limits, method="SLSQP", tol=1e-12)
    assert found.violation == 0
    assert found.cost == pytest.approx(polished.fun, abs=1e-4)


def test_gauss_newton_agrees_with_scipy_in_few_evaluations():
    t = np.linspace(0, 4, 25)
    observed = 2.5 * np.exp(-1.3 * t) + 0.5 + 0.02 * np.random.default_rng(0).normal(size=25)
    residuals = lambda x: x[0] * np.exp(-x[1] * t) + x[2] - observed  # noqa: E731
    problem, lowest = (
        Problem(residuals, [(0, 5)] * 3, residuals=True),
        optimize.least_squares(residuals, [1, 1, 1]).cost,
    )
    assert solve(problem, "trust-region", 25).cost == pytest.approx(lowest, rel=1e-5)
    assert solve(problem, "lhs | start > trust_region(residuals=ignored)", 25).cost > 1.01 * lowest


@pytest.mark.parametrize("beyond", [np.nan, 1e60])
def test_a_fit_repeats_no_point_beside_a_region_where_the_model_explodes(beyond):
    for seed in range(6):
        seen = []

        def residuals(x, seen=seen):
            seen.append(x.tobytes())
            return np.array([10 * (x[1] - x[0] ** 2), 1 - x[0], x[2] - 1]) if x[0] + x[2] < 2.1 else np.full(3, beyond)

        problem = Problem(residuals, [(-2, 2.2)] * 3, residuals=True, optimum=0.0)
        assert solve(problem, "trust-region", 80, seed).cost < 1e-8
        assert len(set(seen)) >= len(seen) - 1  # The last one confirms the optimum.


@pytest.mark.parametrize("seed", range(3))
def test_exchange_solves_an_assignment(seed):
    price = np.random.default_rng(seed).integers(1, 100, (6, 6))
    sums = {"type": "eq", "fun": lambda x: np.append(x.reshape(6, 6).sum(axis=0), x.reshape(6, 6).sum(axis=1)) - 1}
    problem = Problem(lambda x: price.ravel() @ x, [(0, 1)] * 36, integrality=True, constraints=sums)
    assert solve(problem, "exchange", 2000).cost == price[optimize.linear_sum_assignment(price)].sum()


def test_exchange_fills_a_knapsack_as_well_as_milp():
    worth, weight = np.random.default_rng(0).integers(10, 100, (2, 20))
    problem = Problem(lambda x: -worth @ x, [(0, 2)] * 20, integrality=True, constraints=lambda x: 700 - weight @ x)
    exact = optimize.milp(-worth, constraints=(weight, 0, 700), integrality=np.ones(20), bounds=(0, 2))
    assert solve(problem, "exchange", 3000).cost == pytest.approx(exact.fun, rel=0.005)


def test_the_models_keep_the_centres_that_the_search_has_left():
    episode, memory = memory_after(
        Problem(optimize.rosen, [(-2, 2.3)] * 4), "lhs(per_dim=0) | start > trust_region", 18
    )
    assert sorted([*memory.ids, memory.centre_id]) == list(range(episode.evaluations))


def test_trust_region_converges_fast_where_the_lagrangian_is_convex_only_along_the_equality():
    limit = {"type": "eq", "fun": lambda x: x.sum() - 3}
    fun = lambda x: ((x - 1) ** 2).sum() - 20 * (x.sum() - 3) ** 2  # noqa: E731
    assert solve(Problem(fun, [(-2, 5), (-3, 2), (0, 4)], constraints=limit), "trust-region", 25).cost < 1e-8


@pytest.mark.parametrize("budget", [25, 30, 40])
def test_trust_region_ends_on_a_curved_equality_however_early(budget):
    limit = {"type": "eq", "fun": lambda x: x @ x - 9}
    assert solve(Problem(optimize.rosen, BOX * 6, constraints=limit), "trust-region", budget).violation == 0
