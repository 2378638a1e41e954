"""Compare optloom with two of SciPy's optimizers, and write a report and an export.

python examples/compare_methods.py
"""

import tempfile
from pathlib import Path

import numpy as np
import optloom
from scipy import optimize


def differential_evolution(fun, bounds, budget, seed):
    optimize.differential_evolution(fun, bounds, maxiter=budget, tol=0, rng=seed)


def nelder_mead(fun, bounds, budget, seed):
    """It stops when it has converged, and optloom then starts it again with a new seed."""
    start = np.random.default_rng(seed).uniform(bounds[:, 0], bounds[:, 1])
    optimize.minimize(fun, start, method="Nelder-Mead", bounds=bounds, tol=1e-10)


def main():
    problems = optloom.suite("bbob", dims=[3], count=24)
    terms = {"budget": "200D", "repeats": 2, "workers": 0}
    runs = [
        optloom.run(problems, baseline=differential_evolution, **terms),
        optloom.run(problems, baseline=nelder_mead, **terms),
        optloom.run(problems, label="optloom", **terms),
    ]
    comparison = optloom.compare(runs)
    print(comparison.table())

    folder = Path(tempfile.mkdtemp(prefix="comparison-", dir="."))
    comparison.write_report(folder / "report.html")
    optloom.export(runs[-1], folder / "export")
    print(f"\nThe report and the export are in {folder}")


if __name__ == "__main__":
    main()
