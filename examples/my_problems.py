"""A file of your own problems: `optloom rollout --problems examples/my_problems.py`."""

import numpy as np
from optloom import Problem

HOURS = np.linspace(0.5, 24, 20)


def concentration(absorption, elimination, volume):
    """Of a drug in the blood, after an oral dose of 100 mg."""
    decay = np.exp(-elimination * HOURS) - np.exp(-absorption * HOURS)
    return 100 / volume * absorption / (absorption - elimination) * decay


def misfit(x, measured):
    return np.sum((concentration(*x) - measured) ** 2)


def can_surface(x):
    radius, height = x
    return 2 * np.pi * radius * (radius + height)


def spare_volume(x):
    radius, height = x
    return np.pi * radius**2 * height - 330


def gear_error(teeth):
    return np.abs(teeth[:, 0] * teeth[:, 1] / (teeth[:, 2] * teeth[:, 3]) - 1 / np.pi)


problems = [
    # Rates that span decades, and a known optimum, which gives the run a score.
    Problem(
        misfit,
        [(0.5, 10), (0.001, 0.4), (1, 1000)],
        name="dosing",
        args=(concentration(1.2, 0.15, 35),),
        log_scale=True,
        optimum=0.0,
        budget=1000,
    ),
    # Feasible where the constraint is 0 or more.
    Problem(can_surface, [(1, 10), (1, 30)], name="can", constraints=spare_volume, budget=500),
    # Integers, and a function that takes a whole batch.
    Problem(gear_error, [(12, 60)] * 4, name="gears", integrality=True, vectorized=True, budget="500D"),
]
