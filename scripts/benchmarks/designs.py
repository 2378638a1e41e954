"""What the default policy designs for five unlike problems, as `explain` tells it.

python scripts/benchmarks/designs.py
"""

import numpy as np
import optloom
from tables import print_table

DIM = 8
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(DIM, DIM)))[0]
CENTRES = np.random.default_rng(1).uniform(-4, 4, (30, DIM))
NOISE = np.random.default_rng(2)


def valley(x):
    z = (x - 1) @ ROTATION / 2
    return np.sum(100 * (z[1:] - z[:-1] ** 2 - 2 * z[:-1]) ** 2 + z[:-1] ** 2)


def ripples(x):
    return np.sum((x - 1.3) ** 2 + 20 * np.sin(np.pi * (x - 1.3)) ** 2)


def noisy_bowl(x):
    return np.sum((x - 1) ** 2) * np.exp(0.3 * NOISE.normal())


def wells(x):
    """The deepest is the narrowest."""
    ranks = np.linspace(0, 1, len(CENTRES))
    return 10 - np.max((10 - 5 * ranks) * np.exp(-np.sum((x - CENTRES) ** 2, axis=1) / (4 + 12 * ranks)))


PROBLEMS = {
    "smooth": (valley, 800),
    "separable": (ripples, 600),
    "noisy": (noisy_bowl, 4000),
    "deceptive": (wells, 4000),
    "50 evaluations": (valley, 50),
}

if __name__ == "__main__":
    rows = []
    for name, (fun, budget) in PROBLEMS.items():
        result = optloom.minimize(fun, [(-5, 5)] * DIM, budget=budget, seed=0)
        islands = (f"`{own.name}` {own.evaluations / budget:.0%}" for own in result.explanation.islands[1:])
        rows.append([name, budget, len(result.explanation.designs), ", ".join(islands), f"{result.fun:.2g}"])
    print_table("Designs", ["Problem", "Budget", "Designs", "Islands, with their evaluations", "Final cost"], rows)
