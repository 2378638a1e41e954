import numpy as np
import pytest
from optloom import Problem, suite
from optloom.problems.recheck import changed

X = np.array([0.3, -1.7])
NOISES = {
    "normal": lambda rng, cost: cost + rng.normal(),
    "tiny": lambda rng, cost: cost * (1 + 1e-6 * rng.normal()),
    "lognormal": lambda rng, cost: cost * np.exp(rng.normal()),
    "counts": lambda rng, cost: rng.poisson(cost),
    "flaky": lambda rng, cost: np.nan if rng.random() < 0.2 else cost,
}


def verdict(before, after, noisy=None, **options):
    calls = []
    problem = Problem(lambda x: calls.append(1) or after(x), [(-5, 5)] * 2, **options)
    return changed(problem.evaluate, X, np.atleast_1d(before), noisy), len(calls)


def test_one_call_shows_the_same_function_and_two_a_changed_one():
    assert verdict(X @ X / 7, lambda x: x @ x / 7 * (1 + 1e-14)) == ("", 1)
    assert verdict(2.5, lambda x: np.pi) == ("a point that cost 2.5 now costs 3.14159265359", 2)
    assert "now costs 3" in verdict(2.0, lambda x: 3)[0]
    assert "now costs nan" in verdict(2.0, lambda x: np.nan)[0]
    assert "now has [2.0]" in verdict([np.pi, 1], lambda x: np.pi, constraints=lambda x: 2)[0]


@pytest.mark.parametrize("noisy", [None, True])
@pytest.mark.parametrize("noise", NOISES)
def test_noise_is_no_change(noise, noisy):
    rng = np.random.default_rng(0)
    draws = [NOISES[noise](rng, np.pi) for _ in range(300)]
    assert not any(verdict(y, lambda x: NOISES[noise](rng, np.pi), noisy)[0] for y in draws if np.isfinite(y))


def test_a_change_shows_through_slight_noise():
    rng = np.random.default_rng(0)
    assert all(verdict(3.1, lambda x: 3 + 1e-4 * rng.normal(), noisy)[0] for noisy in (None, True) * 50)


@pytest.mark.parametrize("name", ["generated", "wide-test", "bbob", "ma-bbob", "cec2022", "real-world"])
def test_the_suites_are_known_to_be_exact(name):
    assert all(problem.builtin for problem in suite(name, count=18))
    assert not Problem(np.sum, [(0, 1)]).builtin
