"""The recombinations and perturbations of real-valued genetic algorithms."""

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...problems.arrays import Ints
from ..engine.island import Island, Knobs
from ..pipeline.knobs import Knob
from ..pipeline.registry import operator

_CHANCE = Knob(0, 1, 0, values=(0.3, 1))


@kernel
def _pair_up(island: Island) -> Ints:
    """Copy the members into `trial`, and shuffle their indices: each two in a row are mates. An odd one stays."""
    island.trial = island.x.copy()
    shuffled = np.zeros(len(island.x), np.int64)
    for member in range(len(shuffled)):
        place = int(island.rng.random() * (member + 1))
        shuffled[member] = shuffled[place]
        shuffled[place] = member
    return shuffled


@bare_kernel
def _exchange(island: Island, one: int, other: int, axis: int, share: float) -> None:
    """Move the genes of two mates towards each other, by this share of the way."""
    step = share * (island.x[other, axis] - island.x[one, axis])
    island.trial[one, axis] += step
    island.trial[other, axis] -= step


@operator("recombine", eta=Knob(0.5, 50, 2, log=True, values=(1, 5, 15)), swap=Knob(0, 0.5, 0.5, values=(0, 0.1)))
def sbx(island: Island, knobs: Knobs) -> None:
    """Simulated binary crossover of random pairs (Deb and Agrawal 1995); a larger `eta` stays nearer the parents.

    The two children trade each gene with chance `swap`.
    """
    mates, rng, power = _pair_up(island), island.rng, 1 / (knobs.eta + 1)
    for pair in range(len(mates) // 2):
        for axis in range(island.dim):
            u = rng.random()
            beta = (2 * u if u <= 0.5 else 1 / (2 - 2 * u)) ** power
            share = (1 + beta) / 2 if rng.random() < knobs.swap else (1 - beta) / 2
            _exchange(island, mates[2 * pair], mates[2 * pair + 1], axis, share)


@operator("recombine", weight=Knob(0, 1, 0.5, values=(0.75,)))
def arithmetic(island: Island, knobs: Knobs) -> None:
    """Each child of a random pair is `weight` times its own parent, and the rest the mate."""
    mates = _pair_up(island)
    for pair in range(len(mates) // 2):
        for axis in range(island.dim):
            _exchange(island, mates[2 * pair], mates[2 * pair + 1], axis, 1 - knobs.weight)


@operator("recombine", chance=Knob(0, 1, 0.5, values=(0.2,)))
def swap(island: Island, knobs: Knobs) -> None:
    """Uniform crossover (Syswerda 1989): random pairs trade each gene with this `chance`."""
    mates, x, rng = _pair_up(island), island.x, island.rng
    trial = island.trial
    for pair in range(len(mates) // 2):
        one, other = mates[2 * pair], mates[2 * pair + 1]
        for axis in range(island.dim):
            if rng.random() < knobs.chance:
                trial[one, axis], trial[other, axis] = x[other, axis], x[one, axis]


@operator("perturb", radius=Knob(1e-4, 1, 0.1, log=True, values=(0.003, 0.02)), chance=_CHANCE)
def jitter(island: Island, knobs: Knobs) -> None:
    """Adds normal noise of deviation `radius` to each gene with this `chance`; 0 means one gene on average."""
    trial, rng, chance = island.trial, island.rng, knobs.chance if knobs.chance else 1 / island.dim
    for member in range(len(trial)):
        for axis in range(island.dim):
            if rng.random() < chance:
                trial[member, axis] += knobs.radius * rng.standard_normal()


@operator("perturb", eta=Knob(1, 400, 20, log=True, values=(5, 100)), chance=_CHANCE)
def polynomial(island: Island, knobs: Knobs) -> None:
    """Polynomial mutation (Deb and Goyal 1996): moves a gene towards a bound, less far for a larger `eta`.

    Each gene moves with this `chance`; 0 means one gene on average.
    """
    trial, rng, chance = island.trial, island.rng, knobs.chance if knobs.chance else 1 / island.dim
    for member in range(len(trial)):
        for axis in range(island.dim):
            if rng.random() < chance:
                bound = 0.0 if rng.random() < 0.5 else 1.0
                trial[member, axis] = bound + (trial[member, axis] - bound) * rng.random() ** (1 / (knobs.eta + 1))


@operator("perturb", chance=Knob(0, 1, 0, values=(0.02, 0.1)))
def redraw(island: Island, knobs: Knobs) -> None:
    """Draws each gene afresh with this `chance`; 0 means one gene on average."""
    trial, rng, chance = island.trial, island.rng, knobs.chance if knobs.chance else 1 / island.dim
    for member in range(len(trial)):
        for axis in range(island.dim):
            if rng.random() < chance:
                trial[member, axis] = rng.random()
