import json
import pickle
from collections import Counter
from functools import cache
from pathlib import Path

import ioh
import numpy as np
import pytest
from optloom.problems import InputError, suite
from optloom.problems.benchmarks.generator import families
from optloom.rollout import cli


@cache
def listed(name, count=None):
    return list(suite(name, count=count))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("generated", {}),
        ("generated", {"dims": [1, 2, 3]}),
        ("generated", {"dims": [200], "count": 8}),
        ("generated-train", {"count": 320}),
        ("generated-validation", {"count": 64}),
        ("wide-train", {"count": 1500}),
        ("wide-validation", {"count": 200}),
        ("wide-test", {"count": 200}),
    ],
)
def test_the_optimum_is_attained_within_reach_and_nothing_is_lower(name, options):
    rng = np.random.default_rng(0)
    for problem in suite(name, **options):
        space, best = problem.space, problem.optimum_x
        assert (space.lower <= best).all() and (best <= space.upper).all()
        assert problem.fun(best) == pytest.approx(problem.optimum, rel=0, abs=1e-12), problem.name
        steps = rng.normal(size=(60, problem.dim)) * np.geomspace(1e-16, 1, 60)[:, None]
        corners = rng.integers(0, 2, (10, problem.dim))
        unit = np.vstack([space.to_unit(best) + steps, corners, rng.random((50, problem.dim))])
        errors = problem.fun(space.to_box(unit)) - problem.optimum
        assert errors[0] < 1e-8, problem.name
        assert np.nanmin(errors) >= 0 and 0 < np.nanmax(errors) < np.inf, problem.name
        assert "failing" in problem.name or not np.isnan(errors).any(), problem.name


def test_a_cost_does_not_depend_on_its_batch_or_on_pickling():
    rng = np.random.default_rng(0)
    for problem in listed("wide-train", 2000)[:100] + listed("bbob")[:24] + listed("ma-bbob", 1):
        x = problem.space.to_box(rng.random((9, problem.dim)))
        costs = problem.evaluate(x).ravel()
        stored = pickle.dumps(problem)
        assert len(stored) < 2000 + 120 * problem.dim
        np.testing.assert_array_equal(list(map(pickle.loads(stored).fun, x)), costs)


@pytest.mark.parametrize(
    "names", [("generated", "generated-train", "generated-validation"), ("wide-test", "wide-train", "wide-validation")]
)
def test_splits_share_no_family(names):
    splits = [{problem.family for problem in listed(name, 2000)} for name in names]
    assert len(set.union(*splits)) == sum(map(len, splits))


def test_training_in_the_wide_world_never_meets_a_generated_test_family():
    assert not {problem.family for problem in listed("wide-train", 2000)} & {family.name for family in families("test")}


def test_every_generated_split_has_every_kind():
    counts = [Counter(family.kind for family in families(split)) for split in ("train", "validation", "test")]
    assert [[count[kind] for kind in ("base", "sum", "hybrid")] for count in counts] == [
        [20, 30, 30],
        [4, 6, 6],
        [8, 12, 12],
    ]


@pytest.mark.parametrize("name", ["generated", "bbob", "cec2022"])
def test_any_prefix_is_balanced(name):
    problems = listed(name)
    assert len({problem.identity for problem in problems}) == len(problems)
    assert len(set(Counter((problem.family, problem.dim) for problem in problems).values())) == 1
    for label in (lambda problem: problem.dim, lambda problem: problem.family):
        counts = dict.fromkeys(map(label, problems), 0)
        for problem in problems:
            counts[label(problem)] += 1
            assert max(counts.values()) - min(counts.values()) <= 1


def test_the_wide_world_has_its_stated_shares():
    problems = listed("wide-train", 2000)
    dims = np.array([problem.dim for problem in problems])
    per_variable = np.array([problem.budget for problem in problems]) / dims
    assert [np.mean(dims <= 10), np.mean(dims <= 20)] == pytest.approx([0.7, 0.9], abs=0.01)
    assert np.mean((per_variable >= 1000) & (per_variable <= 3000)) == pytest.approx(0.5, abs=0.03)
    assert (dims.min(), dims.max(), per_variable.min()) == (1, 100, 20) and 9000 < per_variable.max() <= 10_000
    assert {problem.dim for problem in suite("wide-test", count=10, dims=[3, 40])} == {3, 40}


def test_a_problem_depends_on_its_name_alone():
    few, many = suite("generated", dims=5), {problem.name: problem for problem in listed("generated")}
    assert all(problem.fun(np.ones(5)) == many[problem.name].fun(np.ones(5)) for problem in few)
    other = suite("generated", dims=5, seed=1)[0]
    assert other.family == few[0].family and other.identity != few[0].identity
    assert other.fun(np.ones(5)) != few[0].fun(np.ones(5))


def test_large_suites_are_lazy():
    problems = suite("wide-train", count=10_000_000)
    assert problems[-1].name == problems[9_999_990:][9].name
    assert len(pickle.dumps(problems)) < 1000


def test_ioh_suites_are_iohs():
    x = np.linspace(-4, 4, 10)
    for problem, name, theirs in [
        (suite("bbob", dims=10, seed=2)[30], "bbob-f07-i202-d10", ioh.get_problem(7, 202, 10)),
        (suite("ma-bbob", dims=10)[2], "ma-bbob-i3-d10", ioh.problem.ManyAffine(3, 10)),
        (suite("cec2022", dims=10)[7], "cec2022-f08-i1-d10", ioh.problem.CEC2022.create(1008, 1, 10)),
    ]:
        assert (problem.name, problem.optimum, problem.budget) == (name, theirs.optimum.y, 20_000)
        assert problem.evaluate(x[None]).item() == theirs(x)
        assert problem.fun(problem.optimum_x) == pytest.approx(problem.optimum, rel=0, abs=1e-8)


def cec_points(problem):
    """From across the box to next to the optimum, and one so far outside that all of F9's weights vanish."""
    spread = 100 * np.sin(np.arange(6 * problem.dim) ** 2.0).reshape(6, -1)
    return np.vstack([spread[:3], problem.optimum_x + spread[3:] * [[1e-1], [1e-2], [1e-4]], 100 * spread[0]])


def test_cec2022_gives_the_values_of_the_organisers_code():
    """The stored values are from minionpy 1.9.1, which wraps that code."""
    theirs = json.loads(Path(__file__).with_name("cec2022_reference.json").read_text())
    for problem in suite("cec2022"):
        points = cec_points(problem)
        costs = problem.fun(points)
        np.testing.assert_allclose(costs, theirs.pop(f"{problem.family}-d{problem.dim}"), rtol=1e-10)
        assert costs.tolist() == [problem.fun(point) for point in points]
        assert problem.fun(problem.optimum_x) == pytest.approx(problem.optimum, rel=0, abs=1e-9)
    assert not theirs


def test_cec_functions_that_differ_from_iohs_have_names_of_their_own():
    for number, problem in enumerate(suite("cec2022", dims=10), 1):
        same = np.isclose(problem.fun(np.ones(10)), ioh.problem.CEC2022.create(1000 + number, 1, 10)(np.ones(10)))
        assert same == (problem.name == f"cec2022-f{number:02}-i1-d10")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("bob", {}, "did you mean bbob"),
        ("zzz", {}, "choose from"),
        ("absent.py", {}, "cannot read"),
        ("bbob", {"dims": [1]}, "2 to 1000"),
        ("cec2022", {"dims": [5]}, "10 and 20"),
        ("real-world", {"dims": [99]}, "no problem of dimension 99"),
        ("generated", {"dims": [0]}, "dimension"),
        ("generated", {"dims": [5000]}, "1 to 1000"),
        ("generated", {"count": 0}, "count"),
        ("generated", {"count": 10**12}, "count"),
        ("generated", {"seed": -1}, "seed"),
        ("bbob", {"seed": 2**31}, "seed"),
    ],
)
def test_bad_requests(name, options, cause):
    with pytest.raises(InputError, match=cause):
        suite(name, **options)


def test_the_command_lists_suites_and_problems(capsys):
    assert cli.main(["problems"]) == 0
    assert "real-world" in capsys.readouterr().out
    assert cli.main(["problems", "bbob", "--dims", "2", "--count", "2"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split() == ["2", "4000", "79.48", "bbob-f01-i1-d2"]
