"""Size the lightest bundle of tubes that carries a load, with a test rig that takes four designs at a time."""

import numpy as np
import optloom

LOAD, LENGTH, MODULUS, STRENGTH, DENSITY = 200e3, 2.0, 70e9, 240e6, 2700  # aluminium, in SI units


def rig(designs):
    """The mass of each design, and its margins against crushing and buckling, which must be 0 or more."""
    tubes, radius, wall = designs.T
    area = 2 * np.pi * radius * wall * tubes
    buckling_load = np.pi**2 * MODULUS * area * radius**2 / 2 / LENGTH**2
    return DENSITY * area * LENGTH, np.column_stack([STRENGTH * area / LOAD - 1, buckling_load / LOAD - 1])


bounds = [(1, 12), (0.01, 0.04), (0.001, 0.003)]
optimizer = optloom.Optimizer(bounds, integrality=[True, False, False], budget=600, batch=4, seed=0)
while not optimizer.done:
    designs = optimizer.ask()[:4]
    mass, margins = rig(designs)
    optimizer.tell(designs, mass, constraints=margins)

result = optimizer.result
print(result.message)
print("{:.0f} tubes of radius {:.4f} m with walls of {:.5f} m".format(*result.x))
print(f"mass: {result.fun:.3f} kg")
