import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from optloom.features import ELA_FEATURES, ela
from optloom.features.ela.neighbours import mean_and_median_distance
from scipy.spatial.distance import pdist, squareform

pytestmark = pytest.mark.filterwarnings("error")

# Written by scripts/benchmarks/ela_peer.py with pflacco 1.2.2.
STORED = dict(np.load(Path(__file__).with_name("pflacco_reference.npz")))
REFERENCE = json.loads(STORED["values"].item())


def sample(count, dim, seed=0):
    x = np.random.default_rng(seed).uniform(-5, 5, (count, dim))
    return x, (x**2 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)


@pytest.mark.parametrize("name", REFERENCE)
def test_features_equal_pflacco(name):
    x, y = STORED[f"{name}.x"], STORED[f"{name}.y"]
    for seed, expected in enumerate(REFERENCE[name]):
        found = ela(x, y, seed=seed)
        assert found.keys() == expected.keys()
        # Above 500 points and 12 columns pflacco estimates the first component by a randomized SVD, from below.
        for key in [key for key in expected if "PC1" in key and len(x) > 500 and x.shape[1] > 12]:
            assert -1e-12 <= found.pop(key) - expected[key] <= 0.03 * expected[key], key
        assert found == pytest.approx({key: expected[key] for key in found}, rel=1e-6, abs=1e-9, nan_ok=True)


def test_first_component_is_exact():
    x, y = STORED["rastrigin-20.x"], STORED["rastrigin-20.y"]
    variances = np.linalg.svd(x - x.mean(axis=0), compute_uv=False) ** 2
    assert ela(x, y)["pca.expl_var_PC1.cov_x"] == pytest.approx(variances[0] / variances.sum())


def test_only_the_tour_depends_on_the_seed():
    x, y = sample(200, 3)
    state = np.random.get_state()[1].copy()
    first, second = ela(x, y, seed=0), ela(x, y, seed=2**40 + 1)
    assert {key.split(".")[0] for key in first if first[key] != second[key]} == {"ic"}
    assert first == ela(x, y, seed=0)
    assert (state == np.random.get_state()[1]).all()


@pytest.mark.parametrize("margin", [2.0, 0.01])
@pytest.mark.parametrize("kind", ["uniform", "lattice", "two points", "mostly one point", "clusters"])
@pytest.mark.parametrize("count", [3, 4, 301, 402])
def test_median_distance_is_exact(kind, count, margin):
    x = np.random.default_rng(count).random((count, 5))
    x = {
        "uniform": x,
        "lattice": np.floor(3 * x),
        "two points": x[np.arange(count) % 2],
        "mostly one point": np.maximum(np.arange(count) - count + 3, 0)[:, None] * x,
        "clusters": np.round(x[:, :1]) + 1e-9 * x,
    }[kind]
    distances = pdist(x)[pdist(x) > 0]
    assert mean_and_median_distance(x, margin) == pytest.approx((distances.mean(), np.median(distances)), rel=1e-12)


def test_nearest_better_equals_a_naive_version():
    x, y = sample(150, 7)
    distances = squareform(pdist(x)) + np.diag(np.full(150, np.inf))
    nearest, better = distances.min(axis=1), np.where(y[None] < y[:, None], distances, np.inf).min(axis=1)
    better[y.argmin()] = nearest[y.argmin()]
    assert ela(x, y)["nbc.nn_nb.cor"] == pytest.approx(np.corrcoef(nearest, better)[0, 1])


def test_memory_does_not_grow_with_the_pairs():
    ela(*sample(50, 2))
    tracemalloc.start()
    features = ela(*sample(10_000, 3))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(list(features.values())).all()
    assert peak < 40e6  # All distances would take 400 MB.


def test_failed_points_are_left_out_and_input_is_untouched():
    x, y = sample(100, 2)
    y[::7], y[1::9] = np.nan, np.inf
    x.flags.writeable = y.flags.writeable = False
    kept = np.isfinite(y)
    assert ela(x, y) == ela(x[kept].tolist(), y[kept, None])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_costs_keep_the_scale_free_features(scale):
    x, y = sample(100, 3)
    plain, scaled = ela(x, y), ela(x, y * scale)
    for key in ELA_FEATURES:
        if any(part in key for part in ("adj_r2", "cond", "nbc", "disp", "skewness", "kurtosis", "cor_")):
            assert scaled[key] == pytest.approx(plain[key]), key


def test_undefined_features_are_nan():
    x, y = sample(60, 3)
    constant = ela(x, np.full(60, 0.1))
    assert np.isnan([constant[key] for key in ELA_FEATURES if "adj_r2" in key or "ela_distr" in key]).all()
    assert constant["disp.ratio_mean_25"] == 1 and constant["ic.h_max"] == 0
    assert np.isnan(list(ela(x, y * np.nan).values())).all()
    assert np.isnan(ela(np.ones_like(x), y)["disp.ratio_mean_25"])


def test_repeated_points_are_merged_for_the_tour():
    x, y = sample(60, 3)
    merged, plain = ela(np.vstack([x, x[-1:], x[-1:]]), [*y[:-1], y[-1] - 1, y[-1] + 1, y[-1] + 1]), ela(x, y)
    assert all(merged[key] == plain[key] for key in ELA_FEATURES if key.startswith("ic."))


@pytest.mark.parametrize("count", [0, 1, 2, 3, 4, 11, 12])
def test_fewer_points_than_coefficients(count):
    features = ela(*sample(count, 10))
    assert tuple(features) == ELA_FEATURES
    assert count < 4 or features["ela_meta.quad_w_interact.adj_r2"] == 1


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (np.zeros(5), np.zeros(5), "shape"),
        (np.zeros((5, 2)), np.zeros(4), "each of the 5 points"),
        ([[0, 1], [np.nan, 2]], [1, 2], "row 1"),
        (np.zeros((100_001, 1)), np.zeros(100_001), "limits"),
    ],
)
def test_bad_input_names_its_cause(x, y, cause):
    with pytest.raises(ValueError, match=cause):
        ela(x, y)


@pytest.mark.parametrize("width", [1, 0.1, 0.01])
@pytest.mark.parametrize("outer", [20, 100])
def test_product_model_equals_a_direct_fit_on_clustered_samples(width, outer):
    x = sample(400, 4, seed=outer)[0]
    x[outer:] = 1 + width * x[outer:]
    y = np.sin(3 * x).sum(axis=1)
    factors = np.column_stack([np.ones(400), x, x**2])
    design = np.column_stack([np.ones(400), *(factors[:, i] * factors[:, j] for i in range(9) for j in range(i))])
    residual = y - design @ np.linalg.lstsq(design, y)[0]
    expected = 1 - residual.var() / y.var() * 399 / (400 - design.shape[1])
    assert ela(x, y)["ela_meta.quad_w_interact.adj_r2"] == pytest.approx(expected, abs=1e-6)


def test_components_of_fewer_points_than_variables_match_a_singular_value_decomposition():
    rng = np.random.default_rng(3)
    x = rng.random((12, 40)) * np.geomspace(1, 30, 40)
    y = (x**2).sum(axis=1)
    found = ela(x, y)
    for name, table in (("x", x), ("init", np.column_stack([x, y]))):
        for matrix, scales in (("cov", 1), ("cor", table.std(axis=0))):
            variances = np.linalg.svd((table - table.mean(axis=0)) / scales, compute_uv=False) ** 2
            shares = variances.cumsum() / variances.sum()
            assert found[f"pca.expl_var_PC1.{matrix}_{name}"] == pytest.approx(shares[0])
            assert found[f"pca.expl_var.{matrix}_{name}"] == (np.argmax(shares >= 0.9) + 1) / table.shape[1]
