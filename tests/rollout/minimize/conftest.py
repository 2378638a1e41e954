import numpy as np
import pytest


class Recorder:
    """An objective that keeps its calls, and raises `error` in place of call number `fail_at`."""

    def __init__(self, fun=None, fail_at=None, error=RuntimeError):
        self.fun, self.fail_at, self.error = fun or self.rugged, fail_at, error
        self.points, self.costs = [], []

    @staticmethod
    def rugged(x):
        return float(np.sum((x - 0.7) ** 2 + 1 - np.cos(5 * (x - 0.7))))

    def __call__(self, x):
        if len(self.costs) + 1 == self.fail_at:
            raise self.error("out of order")
        self.points.append(x.copy())
        self.costs.append(self.fun(x))
        return self.costs[-1]

    @property
    def distinct(self):
        return {tuple(point) for point in self.points}


@pytest.fixture
def recorder():
    return Recorder


@pytest.fixture
def rugged():
    return Recorder.rugged


@pytest.fixture
def assert_identical():
    return lambda first, second: np.testing.assert_equal(dict(first), dict(second))
