"""A mutation of your own. Check it, then run it:

optloom operators --plugin examples/my_operator.py --check
optloom rollout --plugin examples/my_operator.py --pipeline "start > to_centre > binomial > midpoint > greedy"
"""

import numpy as np
from optloom import Knob, operator


@operator("mutate", scale=Knob(0, 1.2, 0.7), elite=Knob(0.05, 1, 0.3))  # compiled=True runs it under Numba
def to_centre(island, knobs):
    """Moves each member towards the centre of the best ones, and adds a random difference."""
    x, count = island.x, len(island.x)
    best = np.argsort(island.cost, kind="mergesort")[: max(int(knobs.elite * count), 1)]
    centre = x[best].sum(axis=0) / len(best)
    difference = x[island.rng.integers(0, count, count)] - x[island.rng.integers(0, count, count)]
    island.trial = x + knobs.scale * (centre - x + difference)
