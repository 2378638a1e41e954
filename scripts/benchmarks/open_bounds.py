"""What open bounds cost: generated problems whose optimum lies 0.1 to a million times the size of x0 away from x0.

Each problem is stretched so that its box would be as large as that distance, and solved three ways: within that box,
with open bounds, and with bounds that are open on one side. The table gives the share of 51 errors, from 1e2 to 1e-8,
that a search reaches. SciPy's L-BFGS-B, restarted from its last point, gets the open problem too.
"""

import argparse
from contextlib import suppress

import numpy as np
import optloom
import scipy.optimize
from tables import print_table

ERRORS = np.logspace(2, -8, 51)


def shares(problem: optloom.Problem, distance: float, budget: int, seed: int) -> list[float]:
    rng, (lower, upper) = np.random.default_rng(seed), problem.space.limits
    start, x0 = rng.uniform(lower, upper), rng.choice([-1, 1], problem.dim) * 10 ** rng.uniform(-3, 3, problem.dim)
    stretch = distance * abs(x0) / np.sqrt(np.mean((start - problem.optimum_x) ** 2))
    box, seen = (x0 + stretch * (np.array([lower, upper]) - start)).T, []

    def error(x: np.ndarray) -> float:
        """Beyond its box a problem has no known optimum, so it rises there."""
        z = start + (x - x0) / stretch
        inside = z.clip(lower, upper)
        return problem.fun(inside) - problem.optimum + np.sum((z - inside) ** 2)

    def counted(x: np.ndarray) -> float:
        if len(seen) == budget:
            raise StopIteration
        seen.append(error(x))
        return seen[-1]

    with suppress(StopIteration):
        x = x0
        while True:
            x = scipy.optimize.minimize(counted, x, method="L-BFGS-B", options={"ftol": 0, "gtol": 0}).x
    spaces = (box, [(None, None)] * problem.dim, [(low, None) for low, _ in box])
    found = [optloom.minimize(error, bounds, x0=x0, budget=budget, seed=seed, target=1e-8).fun for bounds in spaces]
    return [np.mean(best <= ERRORS) for best in (*found, min(seen))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="generated")
    parser.add_argument("--count", type=int, default=24, help="problems")
    parser.add_argument("--per-variable", type=int, default=200, help="evaluations")
    options = parser.parse_args()
    problems, rows = optloom.suite(options.suite, count=options.count, dims=[2, 5, 10]), []
    for distance in (0.1, 1, 10, 1e3, 1e6):
        each = [shares(one, distance, options.per_variable * one.dim, seed) for seed, one in enumerate(problems)]
        rows.append([f"{distance:g}", *(f"{share:.2f}" for share in np.mean(each, axis=0))])
    print_table("Errors reached", ["Distance", "The box known", "Open", "Half open", "L-BFGS-B, open"], rows)


if __name__ == "__main__":
    main()
