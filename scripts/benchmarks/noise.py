"""Under noise: how good is the point that `minimize` returns, and how honest is its cost?

Generated problems get added noise (3% or 30% of a good sample point's error) or multiplied noise (10% or 50%), which
is not declared. The returned point is set beside the one with the lowest cost seen in the same search.
"""

import argparse

import numpy as np
import optloom
from tables import print_table


def search(problem: optloom.Problem, budget: int, added: bool, seed: int) -> tuple[float, ...]:
    """The log ratio of true errors, luckiest over returned; each one's claim less the truth, in deviations; a hit."""
    rng, space, errors = np.random.default_rng(seed), problem.space, []
    sample = problem.evaluate(space.to_box(rng.random((200, problem.dim))))[:, 0] - problem.optimum
    level = np.quantile(sample, 0.1) * rng.choice([0.03, 0.3]) if added else rng.choice([0.1, 0.5])

    def deviation(error: float) -> float:
        return level if added else level * error

    def noisy(x: np.ndarray) -> float:
        errors.append(problem.fun(x) - problem.optimum)
        return errors[-1] + deviation(errors[-1]) * rng.normal()

    result = optloom.minimize(noisy, space.limits.T, budget=budget, seed=seed)
    seen, floor = result.history["cost"], 1e-8 + 0.01 * level * added
    ours, luckiest = problem.fun(result.x) - problem.optimum, errors[seen.argmin()]
    return (
        np.log((luckiest + floor) / (ours + floor)),
        (result.fun - ours) / (deviation(ours) + 1e-300),
        (seen.min() - luckiest) / (deviation(luckiest) + 1e-300),
        abs(result.fun - ours) <= 2 * result.standard_error,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=36, help="problems")
    parser.add_argument("--suite", default="generated")
    options = parser.parse_args()
    problems = optloom.suite(options.suite, count=options.count, dims=[2, 5, 10])
    rows = []
    for budget in (50, 200, 2000):
        for added in (True, False):
            gain, ours, luckiest, hits = np.mean([search(p, budget, added, i) for i, p in enumerate(problems)], axis=0)
            kind = "added" if added else "multiplied"
            rows.append([budget, kind, f"{np.exp(gain):.2f}", f"{ours:+.2f}", f"{luckiest:+.2f}", f"{hits:.0%}"])
    header = ["Budget", "Noise", "True error, luckiest over returned", "Bias of `fun`, in deviations"]
    print_table("The result under noise", [*header, "Bias of the luckiest", "Within two standard errors"], rows)


if __name__ == "__main__":
    main()
