"""Generated nonlinear programs: short algebraic formulas for a cost, equalities and inequalities."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from ..constraints import EQUALITY_TOLERANCE

_TERMS, _FACTORS = 4, 3
_PRODUCT, _SINE, _EXPONENTIAL = range(3)


@dataclass(frozen=True)
class Formulas:
    """Sums of a few terms, each a product of variables, or its sine or exponential. They are 0 at `solution`."""

    factors: Ints  # (formula, term, factor): a variable, or one past the last for the number 1.
    shapes: Ints
    weights: Floats
    offsets: Floats

    @classmethod
    def drawn(cls, solution: Floats, count: int, linear: float, rng: np.random.Generator) -> "Formulas":
        """A formula is linear with that chance. The first terms go through the variables, for a full rank."""
        dim, curved = len(solution), rng.random((count, 1)) >= linear
        degrees = np.where(curved, rng.choice([1, 2, 3], (count, _TERMS), p=[0.35, 0.45, 0.2]), 1)
        factors = rng.integers(dim, size=(count, _TERMS, _FACTORS))
        factors[:, 0, 0] = np.resize(rng.permutation(dim), count)
        factors = np.where(rng.random(factors.shape) < 0.4, factors[..., :1], factors)
        factors[np.arange(_FACTORS) >= degrees[..., None]] = dim
        shapes = rng.choice(3, degrees.shape, p=[0.7, 0.18, 0.12]) * (curved & (degrees == 1))
        weights = rng.choice([-1, 1, 1], degrees.shape) * np.exp(rng.normal(0, 0.5, degrees.shape))
        weights *= np.arange(_TERMS) < rng.integers(2, _TERMS + 1, (count, 1))
        return cls(factors, shapes, weights, cls(factors, shapes, weights, np.zeros(count))(solution[None])[0])

    def __call__(self, x: Floats) -> Floats:
        terms = np.append(x, np.ones((len(x), 1)), axis=1)[:, self.factors].prod(axis=3)
        np.sin(terms, out=terms, where=self.shapes == _SINE)
        np.exp(terms.clip(max=50), out=terms, where=self.shapes == _EXPONENTIAL)
        return np.asarray((terms * self.weights).sum(axis=2) - self.offsets)


class Program:
    """The cost is 0 at `solution` and no lower at any feasible point. `start` is a guess, and variables have `units`.

    The cost is a sum of even powers, plus multiples of the constraints. Those of the equalities vary, so that the
    Lagrangian is convex only along them.
    """

    def __init__(self, dim: int, rng: np.random.Generator) -> None:
        self.units = 10 ** (rng.uniform(-1, 3, dim) * (rng.random() < 0.25))
        self.positive = rng.random() < 0.5
        best = np.exp(rng.normal(0, 0.5, dim)) * (1 if self.positive else rng.choice([-1, 1, 1], dim))
        equal, unequal = int(rng.integers(1, max(2 * dim // 3, 1) + 1)), int(rng.choice([0, 0, 0, 1, 2, 4]))
        linear = rng.choice([0, 0, 0.5, 1])
        self._equalities = Formulas.drawn(best, equal, linear, rng)
        self._inequalities = Formulas.drawn(best, unequal, linear, rng)
        self._misfits = Formulas.drawn(best, dim, rng.choice([0.5, 0.8, 1]), rng)
        self._powers = rng.choice([2, 2, 4, 6], dim) if rng.random() < 0.4 else np.full(dim, 2)
        self._weights = 10 ** rng.uniform(-1, 1, dim)
        active = (np.arange(unequal) < dim - equal) & (rng.random(unequal) < 0.5)
        self._margins, self._prices = rng.uniform(0.3, 3, unequal) * ~active, rng.uniform(0.1, 2, unequal) * active
        self._multipliers = (
            rng.normal(0, rng.choice([0, 1, 2]), (dim + 1, equal)) / np.append(np.full(dim, 4), 1)[:, None]
        )
        # A positive variable may end on its bound, with the cost pressing it there.
        bound = self.positive & (rng.random(dim) < 0.3) & (rng.permutation(dim) < dim - equal - active.sum())
        self._pressure, self._best = bound * rng.uniform(0.1, 2, dim), best
        lower = np.where(bound, best, 0.0 if self.positive else -np.inf)
        guess = best + rng.normal(0, rng.choice([0.3, 0.7, 1.5]), dim)
        guess = np.where(guess < lower, 2 * lower - guess, guess) * (self.positive | (rng.random(dim) < 0.85))
        self.solution, self.start, self.lower = best * self.units, guess * self.units, lower * self.units

    def margins(self, x: Floats) -> Floats:
        """The inequalities, then both sides of each equality's band."""
        h = self._equalities(x / self.units)
        bands = EQUALITY_TOLERANCE + np.stack([h, -h], axis=2).reshape(len(x), -1)
        return np.hstack([self._inequalities(x / self.units) + self._margins, bands])

    def __call__(self, x: Floats) -> Floats:
        x = x / self.units
        h, d = self._equalities(x), x - self._best
        h -= h.clip(-EQUALITY_TOLERANCE, EQUALITY_TOLERANCE)  # Within the band the cost would fall below 0.
        cost = self._misfits(x) ** self._powers @ self._weights + d @ self._pressure
        cost += (h * (np.tanh(d) @ self._multipliers[:-1] + self._multipliers[-1])).sum(axis=1)
        return np.asarray(cost + self._inequalities(x) @ self._prices)
