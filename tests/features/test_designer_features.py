import numpy as np
import pytest
from optloom.features import DESIGNER_FEATURES, designer_features, ela

pytestmark = pytest.mark.filterwarnings("error")


def points(count, dim):
    x = np.random.default_rng(dim).random((count, dim))
    x[0] = 0.5
    return x


def named(x, y):
    return dict(zip(DESIGNER_FEATURES, designer_features(x, y, x.shape[1], 10_000), strict=True))


def rugged(x):
    return ((x - 0.3) ** 2 + 0.1 * np.cos(30 * x)).sum(axis=1)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, -3e12), (1, -1000), (1e300, 0), (1e-300, 0)])
@pytest.mark.parametrize("dim", [1, 2, 10, 150])
def test_shifting_and_scaling_costs_changes_nothing(dim, scale, shift):
    x = points(min(4 * dim, 400), dim)
    assert named(x, rugged(x) * scale + shift) == pytest.approx(named(x, rugged(x)), abs=1e-6)


COSTS = {
    "constant": lambda x: np.full(len(x), 0.1),
    "tied": lambda x: np.round(x.sum(axis=1)),
    "half NaN": lambda x: np.where(x.sum(axis=1) > x.shape[1] / 2, np.nan, rugged(x)),
    "all NaN": lambda x: np.full(len(x), np.nan),
    "one finite": lambda x: np.where(np.arange(len(x)) == 2, 1.0, np.inf),
    "both infinities": lambda x: np.resize([np.inf, 1, -np.inf, 2], len(x)),
    "largest floats": lambda x: np.resize([1.7e308, -1.7e308, 5e-324], len(x)),
    "smooth": rugged,
}
SAMPLES = {
    "distinct": lambda x: x,
    "duplicates": lambda x: x[np.arange(len(x)) // 3],
    "one point": lambda x: np.full_like(x, 0.5),
    "binary": lambda x: np.round(x) / 2 + 0.25,
}


@pytest.mark.parametrize("costs", COSTS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_hard_samples_give_finite_features_without_warnings(sample, costs):
    for count, dim in [(1, 0), (1, 3), (2, 1), (4, 1), (5, 2), (7, 10), (13, 10), (40, 10), (400, 60), (30, 1000)]:
        x = SAMPLES[sample](points(count, dim))
        y = COSTS[costs](x)
        x.flags.writeable = y.flags.writeable = False
        features = designer_features(x, y, dim, 100 * count)
        assert features.shape == (len(DESIGNER_FEATURES),)
        assert (np.abs(features) <= 2).all()
        if 0 < dim <= 10:
            assert len(ela(x, y)) == 46


def test_shared_features_equal_those_of_ela():
    x = points(60, 5)
    ours, full, outer = named(x, rugged(x)), ela(x, rugged(x)), ela(x[1:], rugged(x[1:]))
    assert ours["linear_r2"] == pytest.approx(full["ela_meta.lin_simple.adj_r2"])
    assert ours["separable_r2"] == pytest.approx(full["ela_meta.quad_simple.adj_r2"])
    assert np.sinh(3 * ours["skewness"]) == pytest.approx(full["ela_distr.skewness"])
    assert np.arctanh(ours["nbc_mean_ratio"]) / 5 + 0.9 == pytest.approx(outer["nbc.nn_nb.mean_ratio"])


def test_features_tell_landscapes_apart():
    x = points(40, 10)
    weights = np.logspace(0, 3, 10)
    slope, sphere = named(x, x @ weights), named(x, ((x - 0.4) ** 2).sum(axis=1))
    ellipsoid, dome = named(x, (x - 0.4) ** 2 @ weights), named(x, -((x - 0.4) ** 2).sum(axis=1))
    noise = named(x, np.random.default_rng(0).random(40))
    assert slope["linear_r2"] == pytest.approx(1) and sphere["linear_r2"] < 0.9
    assert sphere["bowl_r2"] == pytest.approx(1) and ellipsoid["bowl_r2"] < 0.9
    assert ellipsoid["separable_digits"] == 1 and noise["separable_digits"] < 0.1
    assert sphere["convexity"] > 0.9 > -0.9 > dome["convexity"]
    assert named(x, np.where(np.arange(40) < 10, np.nan, 1.0))["failed_share"] == 0.25
