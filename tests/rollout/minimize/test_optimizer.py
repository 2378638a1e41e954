import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from optloom import Optimizer, minimize
from optloom.problems import InputError

BOX = [(-3, 4)] * 3


@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"pipeline": "portfolio", "batch": 5, "x0": [0.1, 0.2, 0.3]},
        {"integrality": True},
        {"integrality": [0, 1, 0], "noisy": True, "target": 2},
        {"evaluated": ([[1, 1, 1], [0.1, 0, 2]], [3, 4])},
    ],
)
@pytest.mark.parametrize("pieces", [1, 3])
def test_it_equals_minimize_in_any_order_and_any_parts(rugged, assert_identical, extra, pieces):
    settings, rng = {"budget": 300, "seed": 4} | extra, np.random.default_rng(0)
    optimizer = Optimizer(BOX, **settings)
    while not optimizer.done:
        x = rng.permutation(optimizer.ask())
        x = x[: -(-len(x) // pieces)]
        optimizer.tell(x, [rugged(point) for point in x])
    assert_identical(optimizer.result, minimize(rugged, BOX, **settings))


def test_constraint_values_are_told_point_by_point(rugged, assert_identical):
    def margins(x):
        return [x[0] - 1, 2 - x.sum()]

    optimizer = Optimizer(BOX, budget=200, seed=0)
    while not optimizer.done:
        for x in optimizer.ask():
            optimizer.tell(x.tolist(), rugged(x), margins(x))
    assert_identical(optimizer.result, minimize(rugged, BOX, budget=200, seed=0, constraints=margins))


def test_a_bad_tell_is_refused_and_loses_nothing(rugged, assert_identical):
    optimizer = Optimizer(BOX, budget=200, seed=0)
    x = optimizer.ask()
    optimizer.tell(x[0], rugged(x[0]))
    for arguments, cause in [
        ((np.vstack([x[1], x[2] + 9]), [0, 0]), "point 1 of x has .* outside its bounds"),
        ((np.vstack([x[1], x[2] * np.nan]), [0, 0]), "point 1 of x has nan"),
        ((x[[1, 0]], [0, 0]), "told already"),
        ((x[[-1, -1]], [0, 0]), "told already"),
        ((x[1:].T, np.zeros(len(x) - 1)), "3 numbers"),
        ((x[1:3], [0]), "each of 2 points"),
        ((x[1:3], [0, None]), "real numbers"),
        ((x[1:3], [0, 0], [1, 2, 3]), "constraint values for each"),
        ((x[1:3], [0, 0], [True, False]), "margin"),
        ((x[1:3], [0, 0], [1, 2]), "returned 1 values, after 0"),
    ]:
        with pytest.raises(InputError, match=cause):
            optimizer.tell(*arguments)
        assert optimizer.ask().tolist() == x[1:].tolist()
    optimizer.ask()[:] = 0
    while not optimizer.done:
        optimizer.tell(x := optimizer.ask(), list(map(rugged, x)))
    assert_identical(optimizer.result, minimize(rugged, BOX, budget=200, seed=0))
    with pytest.raises(InputError, match="over"):
        optimizer.ask()


def test_the_result_holds_every_part_told_so_far():
    optimizer = Optimizer(BOX, seed=0, noisy=False)
    assert (optimizer.result.nfev, optimizer.result.success) == (0, False)
    for count in range(1, 40):
        x = optimizer.ask()[-1]
        optimizer.tell(x, -count)
        result = optimizer.result
        assert (result.nfev, result.fun, result.x.tolist()) == (count, -count, x.tolist())
        assert "not finished" in result.message


def test_a_journal_carries_it_from_one_program_to_the_next(rugged, assert_identical, tmp_path):
    for _ in range(25):
        with Optimizer(BOX, budget=25, batch=4, journal=tmp_path / "lab.jsonl") as optimizer:
            x = optimizer.ask()[-1]
            optimizer.tell(x, rugged(x))
    assert_identical(optimizer.result, minimize(rugged, BOX, budget=25, batch=4, seed=optimizer.result.seed))


def test_threads_may_tell_and_look_at_once(rugged, assert_identical):
    def work(x):
        optimizer.tell(x, rugged(x))
        seen = optimizer.result
        return seen.fun == rugged(seen.x)

    optimizer, interval = Optimizer(BOX, budget=1500, seed=0, batch=8), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            while not optimizer.done:
                assert all(list(pool.map(work, optimizer.ask())))
    finally:
        sys.setswitchinterval(interval)
    assert_identical(optimizer.result, minimize(rugged, BOX, budget=1500, seed=0, batch=8))


def test_pickling_points_to_the_journal():
    with pytest.raises(TypeError, match="journal=PATH"):
        pickle.dumps(Optimizer(BOX))


@pytest.mark.parametrize("extra", [{}, {"integrality": True}])
@pytest.mark.parametrize("first_failures", [1, 30])
def test_a_failed_job_needs_no_constraint_values(tmp_path, first_failures, extra):
    settings, told = {"budget": 400, "seed": 0, "journal": tmp_path / "journal"} | extra, 0
    optimizer = Optimizer(BOX, **settings)
    while not optimizer.done:
        x, told = optimizer.ask()[0], told + 1
        if told <= first_failures or x[2] > 2:
            optimizer.tell(x, np.nan)
        else:
            optimizer.tell(x, x @ x, [x[0] - 1, x[1] - 2])
        if told in (first_failures, 50):
            optimizer.close()
            optimizer = Optimizer(BOX, **settings)
    assert optimizer.result.x == pytest.approx([1, 2, 0], abs=1e-3)


def test_a_batch_may_mix_failures_with_constraint_values():
    optimizer = Optimizer(BOX, seed=0)
    x = optimizer.ask()[:3]
    optimizer.tell(x, [np.nan, 2, 1], [np.nan, [1, 1], [1, -1]])
    assert (optimizer.result.fun, optimizer.result.nfev) == (2, 3)
