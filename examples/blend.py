"""Find the cheapest blend of four fuels that has enough octane and little enough vapour pressure."""

import numpy as np
import optloom
from scipy.optimize import LinearConstraint

NAMES = ("naphtha", "reformate", "alkylate", "butane")
PRICE, OCTANE, PRESSURE = np.array([[0.55, 0.80, 0.92, 0.35], [70, 98, 95, 93], [75, 25, 35, 360]])


def simulate(shares):
    """The price per litre, and two margins that must be 0 or more. It is only defined for a whole blend."""
    assert np.isclose(shares.sum(), 1)
    octane = shares @ OCTANE + 6 * shares[0] * shares[2]
    pressure = (shares @ PRESSURE**1.25) ** 0.8
    return shares @ PRICE, [octane - 91, 60 - pressure]


whole = LinearConstraint(np.ones(4), 1, 1)
result = optloom.minimize(simulate, [(0, 1)] * 4, constraints=[True, whole], budget=200, seed=0)
print(result.message)
print(", ".join(f"{share:.1%} {name}" for name, share in zip(NAMES, result.x, strict=True)))
print(f"price: {result.fun:.4f} per litre")
