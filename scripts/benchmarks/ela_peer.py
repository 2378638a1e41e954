"""pflacco's six sample-only feature sets. Runs in pflacco's own environment, so it imports nothing of optloom.

    PFLACCO_PYTHON scripts/benchmarks/ela_peer.py tests/features/pflacco_reference.npz

writes the samples and values that the tests compare with.
"""

import json
import sys
import warnings

import numpy as np

SEEDS = 3


def pflacco_features(x, y, seed):
    from pflacco import classical_ela_features as sets

    np.random.seed(seed)  # Its PCA and its tie-breaking draw from the global state.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        features = {
            **sets.calculate_ela_meta(x, y),
            **sets.calculate_ela_distribution(x, y),
            **sets.calculate_information_content(x, y, seed=seed),
            **sets.calculate_nbc(x, y),
            **sets.calculate_dispersion(x, y),
            **sets.calculate_pca(x, y),
        }
    return {
        name: np.nan if value is None else float(value) for name, value in features.items() if "runtime" not in name
    }


def rastrigin(x):
    return (x**2 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)


def rosenbrock(x):
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def reference_samples():
    rng = np.random.default_rng(0)

    def uniform(count, dim, low=-5, high=5):
        return rng.uniform(low, high, (count, dim)).astype(np.float32).astype(np.float64)  # Half the file.

    yield "rastrigin-2", (x := uniform(200, 2)), rastrigin(x)
    yield "rosenbrock-5", (x := uniform(500, 5)), rosenbrock(x)
    yield "ridge-10", (x := uniform(1000, 10)), np.abs(x @ rng.normal(size=10)) + np.sin(x).sum(axis=1)
    yield "rastrigin-20", (x := uniform(2000, 20)), rastrigin(x - 1)
    yield "unit-cube-4", (x := uniform(300, 4, 0, 1)), np.exp(3 * x.prod(axis=1)) * 1e-3
    yield "plateaus-3", (x := uniform(300, 3)), np.floor(np.abs(x - 1).sum(axis=1) / 4)
    yield "outliers-3", (x := uniform(400, 3)), 1 / (x**2).sum(axis=1) ** 2 + x[:, 0]
    yield "few-points-10", (x := uniform(50, 10)), rosenbrock(x)
    yield "nearly-square-5", (x := uniform(60, 5)), rastrigin(x)
    x = np.vstack([uniform(30, 4), 1 + uniform(270, 4) / 128])
    yield "clustered-4", x, rastrigin(x)


def write_reference(path):
    arrays, values = {}, {}
    for name, x, y in reference_samples():
        arrays[f"{name}.x"], arrays[f"{name}.y"] = x, y
        values[name] = [pflacco_features(x, y, seed) for seed in range(SEEDS)]
    np.savez_compressed(path, values=np.array(json.dumps(values).encode()), **arrays)


if __name__ == "__main__":
    write_reference(sys.argv[1])
