"""Two ways to evolve a flat vector of weights, both by mutations that are rebuilt from seeds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ...problems.arrays import Flags, Floats, Ints
from ..nn.storage import Arrays

# The average weighs generation t by about t to this power, so it forgets the start without knowing the end.
AVERAGING_POWER = 2


def flatten(named: Mapping[str, NDArray[Any]]) -> Floats:
    return np.concatenate([np.ravel(named[name]) for name in sorted(named)], dtype=np.float64)


def unflatten(flat: Floats, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Floats]:
    """The inverse of `flatten`, as views. Leading axes of `flat` are kept."""
    named, start = {}, 0
    for name in sorted(shapes):
        stop = start + int(np.prod(shapes[name]))
        named[name] = flat[..., start:stop].reshape(*flat.shape[:-1], *shapes[name])
        start = stop
    return named


@dataclass(frozen=True)
class Offspring:
    """One generation. Only parents are held as weights; the agent in a slot is a parent, a seed and a sign."""

    parents: Floats  # (parents, weights)
    sigmas: Floats  # (weights,)
    parent_of: Ints  # (slots,)
    seeds: Ints  # (slots,)
    signs: Floats  # (slots,); 0 leaves the parent as it is

    def noise(self, slot: int) -> Floats:
        return np.random.default_rng(self.seeds[slot]).standard_normal(len(self.sigmas))

    def weights(self, slot: int) -> Floats:
        return np.asarray(self.parents[self.parent_of[slot]] + self.signs[slot] * self.sigmas * self.noise(slot))


class Strategy(Protocol):
    """`state` is all that changes. Its `champion` is the weights to validate and ship."""

    state: Arrays

    def ask(self, random: np.random.Generator) -> Offspring: ...

    def tell(self, offspring: Offspring, fitness: Floats, used: Flags | None = None) -> None:
        """Take the fitness (slots, episodes), higher being better, and which weights each episode could depend on."""

    def parent_slots(self, offspring: Offspring) -> Ints:
        """For each slot of a new offspring, the slot of the generation before that it inherits from."""


def rank(fitness: Floats) -> Ints:
    """Slots from best to worst by their mean. NaN is worst, and a tie goes to the lower slot."""
    return np.argsort(-fitness.mean(axis=1), kind="stable")


def _seeds(random: np.random.Generator, count: int) -> Ints:
    return random.integers(2**63, size=count)


@dataclass
class Truncation:
    """The best `parents` slots share the next generation, and the best `elites` enter it unchanged.

    Such et al. 2017, Deep Neuroevolution. Elites are evaluated anew, so luck does not keep them.
    """

    start: Floats
    sigmas: Floats
    population: int
    parents: int
    elites: int
    state: Arrays = field(init=False)

    def __post_init__(self) -> None:
        parents = np.tile(self.start, (self.parents, 1))
        self.state = {"champion": self.start.copy(), "parents": parents, "slots": np.arange(self.parents)}

    def ask(self, random: np.random.Generator) -> Offspring:
        # Shuffled, so that in two populations the best do not only ever meet each other.
        births = random.permutation(self.population)
        signs = (births >= self.elites).astype(np.float64)
        seeds = _seeds(random, self.population)
        return Offspring(self.state["parents"], self.sigmas, births % self.parents, seeds, signs)

    def tell(self, offspring: Offspring, fitness: Floats, used: Flags | None = None) -> None:
        slots = rank(fitness)[: self.parents]
        parents = np.stack([offspring.weights(slot) for slot in slots])
        self.state = {"champion": parents[0], "parents": parents, "slots": slots}

    def parent_slots(self, offspring: Offspring) -> Ints:
        return np.asarray(self.state["slots"][offspring.parent_of])


@dataclass
class Antithetic:
    """Slots 2k and 2k + 1 step from one centre in opposite directions, and the centre follows their differences.

    Salimans et al. 2017, with the differences scaled by their spread instead of ranked (Mania et al. 2018), since pairs
    may face different episodes. A weight moves by the evidence for it: under pure noise by `learning_rate` times its
    sigma per generation, and less if few episodes use it. The champion is an average of the centre's path.
    """

    start: Floats
    sigmas: Floats
    population: int
    learning_rate: float
    momentum: float
    decay: float
    state: Arrays = field(init=False)

    def __post_init__(self) -> None:
        self.state = {
            "champion": self.start.copy(),
            "centre": self.start.copy(),
            "velocity": np.zeros_like(self.start),
            "updates": np.zeros(1, np.int64),
            "slots": np.zeros(1, np.int64),
        }

    def ask(self, random: np.random.Generator) -> Offspring:
        pairs = self.population // 2
        seeds, signs = _seeds(random, pairs).repeat(2), np.tile([1.0, -1.0], pairs)
        return Offspring(self.state["centre"][None], self.sigmas, np.zeros(self.population, np.int64), seeds, signs)

    def tell(self, offspring: Offspring, fitness: Floats, used: Flags | None = None) -> None:
        differences = _scaled_differences(fitness)
        gradient = np.zeros_like(self.start)
        for pair, by_episode in enumerate(differences):
            credit = by_episode.sum() if used is None else by_episode @ used[2 * pair]
            gradient += credit * offspring.noise(2 * pair)
        gradient /= np.sqrt(differences.size)

        old = self.state
        velocity = self.momentum * old["velocity"] + (1 - self.momentum) * gradient
        centre = old["centre"] + self.learning_rate * self.sigmas * velocity - self.decay * (old["centre"] - self.start)
        updates = old["updates"] + 1
        champion = old["champion"] + (centre - old["champion"]) * (AVERAGING_POWER + 1) / (updates + AVERAGING_POWER)
        self.state = {
            "champion": champion,
            "centre": centre,
            "velocity": velocity,
            "updates": updates,
            "slots": rank(fitness)[:1],
        }

    def parent_slots(self, offspring: Offspring) -> Ints:
        # All inherit from the best slot, so that the two of a pair start alike.
        return self.state["slots"].repeat(self.population)


def _scaled_differences(fitness: Floats) -> Floats:
    """(pairs, episodes), of unit spread. A NaN loses to any number, as clearly as anything in this generation does.

    Whether a search finds the right basin is mostly luck, and dwarfs the usual difference. So differences count in
    full up to about their median size, and by their logarithm beyond it.
    """
    comparable = np.where(np.isnan(fitness), -np.inf, fitness)
    with np.errstate(invalid="ignore"):
        differences = comparable[0::2] - comparable[1::2]
    differences[np.isnan(differences)] = 0
    if not differences.any():
        return differences
    sizes = np.abs(differences[np.isfinite(differences) & (differences != 0)])
    typical, largest = (np.median(sizes), sizes.max()) if len(sizes) else (1.0, 1.0)
    tamed = np.arcsinh(np.clip(differences, -largest, largest) / typical)
    return np.asarray(tamed / np.sqrt(np.mean(tamed**2)))
