"""The suites of the extra `suites`, against their sources."""

import pickle
import re
import sys
import tempfile
from importlib.util import find_spec

import cocoex
import numpy as np
import optloom
import pytest
from optloom.problems.benchmarks.libraries import suite_library
from optloom.problems.errors import InputError

COCO = {"bbob-noisy": 5, "bbob-constrained": 5, "bbob-mixint": 5, "bbob-largescale": 20}
needs_minionpy = pytest.mark.skipif(not find_spec("minionpy"), reason="minionpy has no wheel for this machine")


def random_points(problem, count):
    return problem.space.to_box(np.random.default_rng(0).random((count, problem.dim)))


def sources(name):
    return cocoex.Suite(name, "instances: 101", f"dimensions: {COCO[name]}")


@pytest.mark.parametrize("name", list(COCO)[1:])
def test_values_bounds_and_optima_are_cocos(name, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("é b")))
    problems = pickle.loads(pickle.dumps(list(optloom.suite(name, dims=[COCO[name]], seed=1))))
    assert not list(tmp_path.iterdir())
    for problem, source in zip(problems, sources(name), strict=True):
        assert problem.name == f"{name}-f{source.id_function:02}-i101-d{source.dimension}"
        np.testing.assert_array_equal(
            [problem.space.lower, problem.space.upper], [source.lower_bounds, source.upper_bounds]
        )
        assert problem.space.integer.sum() == source.number_of_integer_variables
        points = random_points(problem, 5)
        expected = [[source(x), *(-source.constraint(x) if source.number_of_constraints else ())] for x in points]
        np.testing.assert_array_equal(problem.evaluate(points), expected)
        source._best_parameter("print")
        best = np.loadtxt(tmp_path / "._bbob_problem_best_parameter.txt")
        assert problem.fun(best) == pytest.approx(problem.optimum, abs=1e-9, rel=1e-12)


def test_noise_is_cocos_and_the_noise_free_cost_is_what_its_logger_writes(tmp_path):
    for index, problem in enumerate(optloom.suite("bbob-noisy", dims=[5], seed=1)):
        points = random_points(problem, 12)
        points = points[np.argsort(-problem.noise_free(points))]  # Each is then an improvement, and is logged.
        problem.fun.reseed(0)
        ours = problem.fun(points)
        suite, folder = sources("bbob-noisy"), tmp_path / str(index)
        source = suite.get_problem(index, cocoex.Observer("bbob", f"outer_folder: {folder}"))
        np.testing.assert_array_equal(ours, [source(point) for point in points])
        source.free()
        logged = np.loadtxt(next(folder.rglob("*.tdat")), comments="%")
        errors = problem.noise_free(points)[logged[:, 0].astype(int) - 1] - problem.optimum
        assert len(logged) > 9 and errors == pytest.approx(logged[:, 2], rel=1e-9)
    sphere = cocoex.BareProblem("bbob", 1, 5, 101)
    for problem in optloom.suite("bbob-noisy", dims=[5], seed=1, count=9)[::6]:
        assert problem.noise_free(sphere.best_parameter()) == pytest.approx(problem.optimum, abs=1e-11)


@needs_minionpy
def test_cec2017_is_the_organisers_code_without_f2():
    import minionpy

    problems = optloom.suite("cec2017", dims=[10])
    assert len(problems) == 29 and "cec2017-f02" not in [problem.family for problem in problems]
    for problem in problems:
        number, points = int(problem.family[-2:]), random_points(problem, 5)
        np.testing.assert_array_equal(problem.fun(points), minionpy.CEC2017Functions(number, 10)(points.tolist()))
        assert (problem.optimum, problem.budget) == (100 * number, 100_000)
        shifts = f"{minionpy.__path__[0]}/cec_input_data/input_data_2017/shift_data_{number}.txt"
        if number != 9:  # Levy's function has its minimum at 1, and the code does not move it.
            assert problem.fun(np.loadtxt(shifts, ndmin=2)[0, :10]) == pytest.approx(problem.optimum, abs=1e-8)


def test_each_suite_runs_on_ray_as_it_does_here_and_resumes(tmp_path, assert_same_results):
    dims = COCO | ({"cec2017": 10} if find_spec("minionpy") else {})
    problems = [problem for name, dim in dims.items() for problem in optloom.suite(name, count=2, dims=[dim])]
    options = {"pipeline": "cma", "budget": 600, "repeats": 2}
    remote = optloom.run(problems, workers=1, out=tmp_path, **options)
    assert remote.finished.all() and not remote.noisy.any() and np.isfinite(remote.score).all()
    assert_same_results(remote, optloom.run(problems, workers=0, **options))
    assert_same_results(remote, optloom.run(problems, workers=0, out=tmp_path, **options))
    assert remote.best_cost[0, 0] == problems[0].noise_free(remote.best_x[0, 0, :5])
    assert not optloom.compare([remote, optloom.run(problems, workers=0, seed=1, **options)])._doubtful


def test_what_is_missing_is_named(monkeypatch):
    with pytest.raises(InputError, match="has the dimensions 10, 30, 50 and 100, not 20"):
        optloom.suite("cec2017", dims=[20])
    monkeypatch.setitem(sys.modules, "cocoex", None)
    with pytest.raises(InputError, match=re.escape("needs cocoex: pip install 'optloom[suites]'")):
        suite_library("cocoex")
