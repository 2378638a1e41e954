"""Problems solved by `least_squares` and by restarted SciPy: NIST's nonlinear regressions, and fits of ODEs.

Every call of the residuals counts, those for SciPy's Jacobians too. Neither side gets bounds on NIST's problems.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import optloom
import tyro
from scipy import integrate, optimize
from tables import print_table

BUDGETS = (60, 300)
DIGITS = 4  # of the certified sum of squares that a solution must match
_LEAST_SQUARES = 1e-20  # Lanczos1's lies below what double precision shows.


@dataclass(frozen=True)
class Fit:
    name: str
    residuals: Callable[[Any], Any]
    x0: Any
    lowest: float  # the sum of squares
    bounds: tuple[float, float] = (-np.inf, np.inf)


def nist_fits(folder: Path) -> Iterator[Fit]:
    """Each file gives two, one for each of its starting points."""
    for path in sorted(folder.glob("*.dat")):
        text = path.read_text()
        left, right = re.search(r"^\s*(y|log\[y\])\s*=(.*?)\+\s+e\s*$", text, re.S | re.M).groups()
        formula = " ".join(f"({right}) - {left}".replace("[", "(").replace("]", ")").split())
        if re.sub(r"exp|log|sin|cos|arctan|pi|[bxy\d.+*/() -]", "", formula):
            raise SystemExit(f"{path} has a model that is no plain formula")
        names, rows = text.rpartition("Data:")[2].split("\n", 1)
        known = dict(zip(names.split(), np.loadtxt(rows.splitlines()).T, strict=True))
        known |= {name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "arctan", "pi")}
        code = compile(formula, path.name, "eval")

        def residuals(b: Any, code: Any = code, known: dict = known) -> Any:
            return eval(code, known | {f"b{i}": value for i, value in enumerate(b, 1)})

        starts = np.array(re.findall(r"b\d+ =\s+(\S+)\s+(\S+)\s+\S+E", text), float).T
        lowest = float(re.search(r"Residual Sum of Squares:\s+(\S+)", text)[1])
        yield from (Fit(f"{path.stem}-{i}", residuals, x0, lowest) for i, x0 in enumerate(starts, 1))


# The rates of change, the first state, the true parameters and the last time.
ODES = {
    "predators": (
        lambda y, k: [k[0] * y[0] - k[1] * y[0] * y[1], k[2] * y[0] * y[1] - k[3] * y[1]],
        [4, 2],
        [1.1, 0.4, 0.1, 0.4],
        12,
    ),
    "epidemic": (
        lambda y, k: [-k[0] * y[0] * y[1] + k[2] * (1 - y[0] - y[1]), k[0] * y[0] * y[1] - k[1] * y[1]],
        [0.99, 0.01],
        [0.9, 0.25, 0.03],
        40,
    ),
    "enzyme": (
        lambda y, k: [-k[0] * y[0] * (1 - y[1]) + k[1] * y[1], k[0] * y[0] * (1 - y[1]) - (k[1] + k[2]) * y[1]],
        [5, 0],
        [2, 0.6, 0.9],
        8,
    ),
    "compartments": (
        lambda y, k: [-k[0] * y[0], k[0] * y[0] - (k[1] + k[2]) * y[1] + k[3] * y[2], k[2] * y[1] - k[3] * y[2]],
        [10, 0, 0],
        [1.5, 0.2, 0.5, 0.15],
        20,
    ),
    "neuron": (
        lambda y, k: [k[2] * (y[0] - y[0] ** 3 / 3 + y[1]), -(y[0] - k[0] + k[1] * y[1]) / k[2]],
        [-1, 1],
        [0.2, 0.2, 3],
        10,
    ),
}


def ode_fits() -> Iterator[Fit]:
    """Data with 2% noise; three starts each, within a factor of about 2 of the truth. Parameters are positive."""
    rng = np.random.default_rng(0)
    for name, (rates, first, truth, end) in ODES.items():

        def states(k: Any, rates: Any = rates, first: Any = first, end: float = end) -> Any:
            times = np.linspace(0, end, 16)
            return integrate.odeint(lambda y, _: rates(y, k), first, times, rtol=1e-10, atol=1e-10)[1:].ravel()

        observed = states(truth) + 0.02 * states(truth).std() * rng.standard_normal(15 * len(first))

        def residuals(k: Any, states: Any = states, observed: Any = observed) -> Any:
            return states(k) - observed

        lowest = 2 * optimize.least_squares(residuals, truth, bounds=(0, np.inf), xtol=1e-14, ftol=1e-14).cost
        for start in range(1, 4):
            x0 = truth * np.exp(0.6 * rng.standard_normal(len(truth)))
            yield Fit(f"{name}-{start}", residuals, x0, lowest, (0, np.inf))


class Finished(BaseException):
    pass


def scipy_restarted(residuals: Callable[[Any], Any], fit: Fit, budget: int, seed: int, **_: Any) -> None:
    rng, x0 = np.random.default_rng(seed), fit.x0
    while True:
        try:
            optimize.least_squares(residuals, x0, bounds=fit.bounds)
        except (ValueError, np.linalg.LinAlgError):  # The residuals are not finite at its start, or its Jacobian.
            residuals(x0)
        x0 = fit.x0 * np.exp(0.5 * rng.standard_normal(len(x0)))


def ours(residuals: Callable[[Any], Any], fit: Fit, budget: int, seed: int, **options: Any) -> None:
    bounds = [fit.bounds] * len(fit.x0)
    optloom.least_squares(residuals, bounds, x0=fit.x0, budget=budget, seed=seed, progress=False, **options)


def solves(method: Callable[..., None], fit: Fit, budget: int, seed: int, **options: Any) -> bool:
    calls, solved = 0, False

    def residuals(x: Any) -> Any:
        nonlocal calls, solved
        if solved or (calls := calls + 1) > budget:
            raise Finished
        values = fit.residuals(x)
        solved = bool(values @ values <= fit.lowest * (1 + 10.0**-DIGITS) + _LEAST_SQUARES)
        return values

    with warnings.catch_warnings(action="ignore"):
        try:
            method(residuals, fit, budget, seed, **options)
        except Finished:
            return solved
    return solved


def main(nist: Path, /, seeds: int = 3, pipeline: str | None = None, policy: str = "default") -> None:
    """`nist` is a folder with the .dat files of NIST's StRD for nonlinear regression. Counts are means over seeds."""
    rows = []
    for label, fits in (("NIST", list(nist_fits(nist))), ("ODEs", list(ode_fits()))):
        for budget in BUDGETS:
            options = {"pipeline": pipeline, "policy": policy}
            counts = [
                sum(solves(method, fit, budget, seed, **options) for fit in fits for seed in range(seeds)) / seeds
                for method in (ours, scipy_restarted)
            ]
            rows.append([label, len(fits), budget, *(f"{count:.1f}" for count in counts)])
    print_table("Fits solved", ["Set", "Fits", "Evaluations", "optloom", "SciPy"], rows)


if __name__ == "__main__":
    tyro.cli(main)
