"""Generated objectives in the manner of applications, each built around a solution. All take a point in each row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Flags, Floats
from ..constraints import EQUALITY_TOLERANCE
from .generator import rotation


class Tuning:
    """A model's loss against its settings, over the box [0, `upper`]. It is 0 at `solution`.

    A few settings matter, some only on one side; they interact; an option costs something and moves the others'
    best values; and the loss levels off where the model has learned nothing.
    """

    def __init__(self, upper: Floats, integer: Flags, unordered: Flags, rng: np.random.Generator) -> None:
        dim, self.upper = len(upper), upper
        self.choices = np.flatnonzero(unordered)
        solution = rng.beta(0.8, 0.8, dim) * upper
        self.solution = np.where(integer, solution.round(), solution)
        importance = rng.permutation(rng.uniform(0.25, 0.8) ** np.arange(dim)) * rng.uniform(2, 10)
        mixing = np.eye(dim) + rng.normal(0, 0.7, (dim, dim)) * (rng.random((dim, dim)) < 1.5 / dim)
        self.mixing = importance[:, None] * mixing * (1 - unordered) / upper
        self.sides = np.exp(rng.normal(0, 0.8, (2, dim)))
        self.power, self.ceiling = rng.uniform(1.2, 3), 10 ** rng.uniform(-0.3, 2)
        self.prices = [10 ** rng.uniform(-2, 0.5, int(upper[axis]) + 1) for axis in self.choices]
        self.moves = [rng.normal(0, rng.uniform(0, 0.25), (len(price), dim)) * upper for price in self.prices]
        for axis, price, move in zip(self.choices, self.prices, self.moves, strict=True):
            price[int(self.solution[axis])] = move[int(self.solution[axis])] = 0

    def __call__(self, x: Floats) -> Floats:
        offsets, loss = x - self.solution, np.zeros(len(x))
        for axis, price, move in zip(self.choices, self.prices, self.moves, strict=True):
            offsets, loss = offsets - move[x[:, axis].astype(int)], loss + price[x[:, axis].astype(int)]
        z = offsets @ self.mixing.T
        loss += (np.abs(z * np.where(z > 0, *self.sides)) ** self.power).sum(axis=1)
        return np.asarray(self.ceiling * np.tanh(loss / self.ceiling) + 0.002 * np.log1p(loss))


class Wells:
    """Gaussian wells in a plain over [-5, 5], with costs rounded to decimals. The deepest is seldom the widest."""

    def __init__(self, dim: int, rng: np.random.Generator) -> None:
        count, self.decimals = int(rng.integers(2, 9)), int(rng.integers(1, 5))
        self.centres, self.depths = rng.uniform(-4, 4, (count, dim)), rng.uniform(1, 10, count)
        self.widths = dim**2 * 10 ** rng.uniform(-1.6, -0.3, count)
        self.optimum = float(-self.depths.max().round(self.decimals))

    def __call__(self, x: Floats) -> Floats:
        squares = ((x[:, None] - self.centres) ** 2).sum(axis=2)
        return np.asarray(-(self.depths * np.exp(-squares / self.widths)).max(axis=1).round(self.decimals))


class Curves:
    """The residuals of a sum of curves to data that `solution` fits best. A curve has a height, a rate and a place."""

    SHAPES = ("sigmoid", "bump", "decay", "pole", "wave")

    def __init__(self, shape: str, solution: Floats, rng: np.random.Generator) -> None:
        self.shape, self.times = shape, np.sort(rng.uniform(-1, 1, len(solution) * int(rng.integers(2, 12))))
        self.observed = self._model(solution[None])[0]
        # Errors of measurement that no change of the parameters can reduce.
        moves = 1e-5 * np.eye(len(solution))
        tangents = np.linalg.qr((self._model(solution + moves) - self._model(solution - moves)).T)[0]
        errors = rng.normal(0, self.observed.std() * 10 ** rng.uniform(-6, -1.5), len(self.times))
        errors -= tangents @ (tangents.T @ errors)
        self.observed, self.optimum = self.observed + errors, 0.5 * float(errors @ errors)

    def _model(self, x: Floats) -> Floats:
        padded = np.concatenate([x, np.ones((len(x), -x.shape[1] % 3))], axis=1)
        height, rate, place = padded.reshape(len(x), -1, 3, 1).transpose(2, 0, 1, 3)
        phase = rate * self.times + 0.4 * place
        shapes: dict[str, Callable[[Floats], Floats]] = {
            "sigmoid": np.tanh,
            "bump": lambda u: np.exp(-(u**2)),
            "decay": lambda u: np.exp(-0.5 * u),
            "pole": lambda u: (1 + u) / (1 + u**2),
            "wave": np.sin,
        }
        return np.asarray((height * shapes[self.shape](phase)).sum(axis=1))

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(self._model(x) - self.observed)


@dataclass(frozen=True)
class Limits:
    """Constraints `margins + normals @ d + curvature`, with d = x - solution, each on a scale of its own."""

    solution: Floats
    normals: Floats
    bends: Floats  # (constraint, direction, axis): the curvature is a signed sum of squares along these.
    signs: Floats
    margins: Floats
    scales: Floats

    @classmethod
    def drawn(cls, solution: Floats, margins: Floats, curved: float, rng: np.random.Generator) -> "Limits":
        """All normals lean towards one direction, so that the inequalities leave room."""
        count, dim = len(margins), len(solution)
        normals = rng.standard_normal((count, dim))
        normals *= np.sign(normals @ (rng.standard_normal(dim) - solution))[:, None] / np.sqrt(dim)
        bends = np.array([rotation(dim, rng)[:2] for _ in margins]).reshape(count, min(dim, 2), dim)
        signs = curved * rng.uniform(-1, 0.4, bends.shape[:2])
        return cls(solution, normals, bends, signs, margins, 10 ** rng.uniform(-1, 2, count))

    def __call__(self, x: Floats) -> Floats:
        d = x - self.solution
        curvature = ((self.bends @ d.T) ** 2 * self.signs[..., None]).sum(axis=1).T
        return np.asarray((self.margins + d @ self.normals.T + curvature) * self.scales)

    def at(self, point: Floats) -> Floats:
        return self(point[None]).ravel()


@dataclass(frozen=True)
class Pressed:
    """`fun` plus multiples of the constraints, so that it presses against them and keeps its feasible minimum."""

    fun: Callable[[Floats], Floats]
    inequalities: Limits
    multipliers: Floats
    equalities: Limits
    equality_multipliers: Floats

    def __call__(self, x: Floats) -> Floats:
        cost = self.fun(x) + self.inequalities(x) @ self.multipliers
        if len(self.equality_multipliers):  # Flat within the band, where the cost would fall below the optimum.
            h = self.equalities(x)
            cost += (h - h.clip(-EQUALITY_TOLERANCE, EQUALITY_TOLERANCE)) @ self.equality_multipliers
        return np.asarray(cost)


class Allocation:
    """Integers from 0 to `top` whose sums over groups are prescribed, as in an assignment, at a cost of 0 or more."""

    def __init__(self, dim: int, top: int, rng: np.random.Generator) -> None:
        self.solution = rng.integers(0, top + 1, dim) * (rng.random(dim) < 0.6).astype(float)
        partitions = [rng.permutation(dim) % max(dim // int(rng.integers(3, 8)), 1) for _ in range(rng.integers(1, 3))]
        self.groups = np.vstack([own == np.arange(own.max() + 1)[:, None] for own in partitions]).astype(float)
        self.prices, self.weights = rng.uniform(5, 50, len(self.groups)), 10 ** rng.uniform(0, 2, dim)
        self.coupling = rng.normal(0, 1, (3, dim)) * rng.choice([0, 2])

    def surplus(self, x: Floats) -> Floats:
        return np.asarray((x - self.solution) @ self.groups.T)

    def __call__(self, x: Floats) -> Floats:
        d = x - self.solution
        return np.asarray(
            d**2 @ self.weights + ((d @ self.coupling.T) ** 2).sum(axis=1) + self.surplus(x) @ self.prices
        )
