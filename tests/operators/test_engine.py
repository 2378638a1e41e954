import numpy as np
import pytest
from optloom import Problem
from optloom.operators import PRESETS, Episode, Pipeline, run_episode, take_sample
from optloom.problems import InputError
from optloom.problems.compiled import Rosenbrock


def rosenbrock(dim, **options):
    return Problem(Rosenbrock(dim), [(-5, 5)] * dim, **options)


def ellipsoid(dim, power=1.0):
    rng = np.random.default_rng(dim)
    matrix = np.linalg.qr(rng.normal(size=(dim, dim)))[0] * np.logspace(0, 3, dim)
    shift = rng.uniform(-4, 4, dim)
    return Problem(lambda x: (((x - shift) @ matrix) ** 2).sum() ** power, [(-5, 5)] * dim, optimum=0.0)


def run(problem, text, budget, seed=0, **options):
    return run_episode(problem, Pipeline.parse(text), budget, seed, **options)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("budget", [1, 2, 7, 333])
def test_the_account_matches_the_calls(preset, budget):
    calls = []

    def recorded(x):
        calls.append((Rosenbrock(3)(x), x.copy()))
        return calls[-1][0]

    outcome = run(Problem(recorded, [(-5, 5)] * 3), preset, budget)
    costs = np.array([cost for cost, _ in calls])
    assert outcome.evaluations == len(calls) == budget
    assert outcome.cost == costs.min()
    assert outcome.x.tolist() == calls[costs.argmin()][1].tolist()
    assert outcome.trace.best_at(np.arange(1, budget + 1)).tolist() == np.minimum.accumulate(costs).tolist()


@pytest.mark.parametrize("preset", ["portfolio", "lshade"])
def test_a_search_is_the_same_compiled_in_python_and_from_a_given_sample(preset):
    problem = rosenbrock(4)
    compiled = run(problem, preset, 900)
    in_python = run(Problem(lambda x: problem.fun(x), [(-5, 5)] * 4), preset, 900)
    resumed = run(problem, preset, 900, sample=take_sample(problem, 900, 0))
    assert compiled.trace.costs.tolist() == in_python.trace.costs.tolist() == resumed.trace.costs.tolist()
    assert compiled.trace.evaluations.tolist() != run(problem, preset, 900, seed=1).trace.evaluations.tolist()


@pytest.mark.parametrize(
    ("problem", "text", "budget"),
    [
        (ellipsoid(10), "cma", 6000),
        (rosenbrock(10, optimum=0.0), "bipop-cma", 20_000),
        (ellipsoid(10), "bfgs", 600),
        (ellipsoid(10), "lq-cma", 700),
        (ellipsoid(5, power=0.5), "lq-cma", 900),
        (rosenbrock(10, optimum=0.0), "start > bfgs(pairs=10) > hop", 6000),
    ],
)
def test_searches_solve_what_they_are_made_for(problem, text, budget):
    assert run(problem, text, budget).cost <= 1e-8


def test_coordinate_search_solves_a_separable_rastrigin():
    shift = np.linspace(-3.3, 2.9, 6)
    problem = Problem(lambda x: (10 + (x - shift) ** 2 - 10 * np.cos(2 * np.pi * (x - shift))).sum(), [(-5, 5)] * 6)
    assert run(problem, "start > coordinates", 1200).cost <= 1e-8


def test_quasi_newton_ends_feasible_on_a_curved_constraint():
    problem = Problem(lambda x: x.sum(), [(-2, 2)] * 4, constraints=lambda x: 1 - x @ x)
    outcome = run(problem, "bfgs", 300)
    assert outcome.violation == 0
    assert outcome.cost == pytest.approx(-2, abs=1e-8)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("text", ["bfgs", "start(share=0.001) > bfgs > hop | start(share=1000) > cma > ipop"])
def test_quasi_newton_reaches_a_thin_feasible_corner_whatever_its_share(text, seed):
    """Problem g06 of CEC 2006, with its published optimum."""
    problem = Problem(
        lambda x: (x[0] - 10) ** 3 + (x[1] - 20) ** 3,
        [(13, 100), (0, 100)],
        constraints=lambda x: [(x[0] - 5) ** 2 + (x[1] - 5) ** 2 - 100, 82.81 - (x[0] - 6) ** 2 - (x[1] - 5) ** 2],
    )
    outcome = run(problem, text, 200, seed)
    assert outcome.violation == 0
    assert outcome.cost == pytest.approx(-6961.81387558015, abs=1e-8)


def test_quasi_newton_leaves_a_noisy_objective_to_the_others():
    rng = np.random.default_rng(0)
    problem = Problem(lambda x: x @ x + 0.01 * rng.normal(), [(-4, 6)] * 5)
    assert run(problem, "start > bfgs > hop | start > cma", 1000).island_evaluations[0] <= 2


def test_the_budget_follows_progress_and_shares():
    idle = "start(size=10) > scatter > clip > generational"
    working, idling = run(ellipsoid(8), f"start > cma | {idle}", 2000).island_evaluations
    assert working > 2 * idling
    favoured, other = run(rosenbrock(8), f"{idle.replace('10', '10, share=4')} | {idle}", 20_000).island_evaluations
    assert favoured / other == pytest.approx(4, rel=0.15)


def test_a_waiting_island_stays_closed():
    assert run(rosenbrock(5), "start > cma | start(wait=100) > bfgs", 480).island_evaluations[1] == 0


def test_islands_fill_each_batch():
    problem = rosenbrock(3)
    episode = Episode(problem.space, 800, 0, Pipeline.parse("portfolio"), batch=8)
    sizes = []
    while not episode.done:
        sizes.append(len(episode.ask()))
        episode.tell(problem.evaluate(episode.ask()))
    assert sum(sizes) == 800
    assert min(sizes[:-1]) >= 8


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lshad", "did you mean 'lshade'"),
        ("start > cmaa", "did you mean 'cma'"),
        ("start > cma(rate=1)", "has no knob 'rate'"),
        ("start > cma(learning=99)", "from 0.25 to 4"),
        ("start > difference", "island 1 has its end where it needs: cross"),
        ("start > cma(", "cannot read"),
        ("start > cma(learning=1, learning=2)", "each knob once|cannot read"),
        ("start > menu(cma, sep_cma)", "must share one of the roles"),
        (" | ".join(["start > cma"] * 5), "1 to 4 islands"),
    ],
)
def test_bad_pipeline_text_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline.parse(text)
