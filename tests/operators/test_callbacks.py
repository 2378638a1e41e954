import sys
from decimal import Decimal

import numpy as np
import pytest
from optloom.operators.engine import driver
from optloom.operators.engine.problem_episode import problem_episode
from optloom.operators.pipeline.text import Pipeline
from optloom.problems import InputError, Problem

BOX = [(-3, 4)] * 9
BUDGET = 3000


def search(fun, **options):
    started = problem_episode(problem := Problem(fun, BOX, **options), Pipeline.parse("portfolio"), BUDGET, 0)
    try:
        started.advance(problem)
    except BaseException as error:
        error.asked = started.ask()
        raise
    return started.outcome()


@pytest.mark.parametrize("kind", [float, np.float64, np.float32, Decimal, np.atleast_1d])
def test_compiled_calls_equal_calls_from_python(monkeypatch, kind):
    def calls():
        kept = []

        def fun(x, shift):
            kept.append((x, x.copy()))
            x -= shift
            return kind(np.sum(x**2 - np.cos(4 * x)))

        outcome = search(fun, args=0.5)
        assert len(kept) == BUDGET and all((x == given - 0.5).all() for x, given in kept)
        return outcome.x, outcome.trace.costs, np.array([given for _, given in kept])

    compiled = calls()
    monkeypatch.setattr(driver, "_WORTH_A_CALLER", np.inf)
    np.testing.assert_equal(compiled, calls())


@pytest.mark.parametrize("fail_at", range(500, 512))
@pytest.mark.parametrize("error", [KeyboardInterrupt, InputError])
def test_a_failure_leaves_with_the_finished_rows(error, fail_at):
    points = []

    def fun(x):
        if len(points) == fail_at:
            if error is KeyboardInterrupt:
                raise error
            return None
        points.append(x)
        return x @ x

    with pytest.raises(error) as caught:
        search(fun)
    count = len(caught.value.optloom_values)
    assert caught.value.asked[:count].tolist() == [x.tolist() for x in points[fail_at - count :]]
    assert caught.value.optloom_values.tolist() == [[x @ x] for x in points[fail_at - count :]]


@pytest.mark.parametrize("cost", [1.5, np.ones(1)])
def test_no_reference_is_leaked(cost):
    points, before = [], sys.getrefcount(cost)
    search(lambda x: points.append(x) or cost)
    assert sys.getrefcount(cost) == before
    del points[: BUDGET // 2], points[1:]
    counts = sys.getrefcount(points[0]), sys.getrefcount(points[0].base)
    assert counts == (2, 2)
