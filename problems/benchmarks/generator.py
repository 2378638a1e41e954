"""The generator of DesignX's kind of problem: base functions, weighted sums and hybrids, shifted and rotated.

Kinds:
    base: One function of `z = R(x - o)`. There are 20 families for training, 4 for validation and 8 for tests.
    sum: A weighted sum of 2 to 5 functions of the same z. There are 30, 6 and 12 families.
    hybrid: A sum of 2 to 4 functions, each of its own block of z. There are 30, 6 and 12 families.

A family fixes the functions and belongs to one split; a function may be part of sums and hybrids in any split. An
instance draws the rotation R, the shift o in the central 80% of the box, the weights or blocks, the box (±5, ±10, ±20
or ±50) and the budget, from 10,000 to 50,000. Every function is 0 at z = 0 and nowhere negative.

The 32 base functions are DesignX's: 9 bowls; 6 valleys, kinks and steps; 10 rugged ones with a trend, and 7 with
little. On their own, `linear_slope` and `bbob_schwefel` are not rotated, and the slope's optimum is a corner.
`weierstrass` has 12 octaves, as in BBOB. A coordinate within 1e-13 of the optimum counts as on it, so that an error of
1e-8 can be reached even at a cusp.
"""

import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import CompiledObjective
from ..problem import Problem
from .bases import BASES, CLASSIC_BASES
from .landscape import Frame, Landscape, evaluate_landscape
from .shapes import SCHWEFEL_OPTIMUM, Shape

GENERATED_DIMS = (5, 10, 20, 50)
_HALF_WIDTHS = (5.0, 10.0, 20.0, 50.0)
_BUDGETS = (10_000, 20_000, 30_000, 40_000, 50_000)
# Each held-out set has bowls, valleys and rugged functions. The other twenty are for training.
_HELD_OUT = {
    "validation": ("discus", "ackley", "hgbat", "step_rastrigin"),
    "test": (
        *("ellipsoid_1e4", "griewank", "zakharov", "bueche_rastrigin"),
        *("attractive_sector", "gallagher_21", "schwefel_1.2", "levy"),
    ),
}
_ORDER_OF_KINDS = ("base", "sum", "hybrid", "sum", "hybrid", "base", "sum", "hybrid")


@dataclass(frozen=True)
class Family:
    """What its instances have in common. Shift, rotation, weights and all else are drawn for each."""

    kind: str
    bases: tuple[str, ...]
    frame: str = "rotated"
    traits: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        kind = [] if self.kind == "base" else [self.kind]
        frame = [] if self.frame == "rotated" else [self.frame]
        return "-".join([*kind, "+".join(self.bases), *frame, *self.traits])


def stable_hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def rotation(dim: int, rng: np.random.Generator) -> Floats:
    """Uniform over the orthogonal matrices (Mezzadri 2007)."""
    q, r = np.linalg.qr(rng.standard_normal((dim, dim)))
    return np.asarray(q * np.sign(r.diagonal()))


def cut_blocks(dim: int, count: int, rng: np.random.Generator) -> list[tuple[int, int]]:
    """(start, size) of random blocks, of two variables or more where there are enough."""
    count = min(count, dim)
    least = 2 if dim >= 2 * count else 1
    edges = np.sort(rng.integers(0, dim - least * count + 1, count - 1)) + least * np.arange(1, count)
    return [(start, stop - start) for start, stop in pairwise([0, *edges.tolist(), dim])]


class GeneratedObjective(CompiledObjective):
    """One instance of a family. Its matrices are drawn when it is first evaluated."""

    kernel = staticmethod(evaluate_landscape)

    def __init__(self, family: Family, key: int, shift: Floats, half_width: float, offset: float = 0.0) -> None:
        self.family, self.key, self.shift, self.half_width, self.offset = family, key, shift, half_width, offset
        self.dim = len(shift)

    def build(self) -> tuple[Floats, Ints]:
        return self.landscape(np.random.default_rng([self.key, 1])).pack()

    def landscape(self, rng: np.random.Generator) -> Landscape:
        bases = [BASES[name] for name in self.family.bases]
        alone = bases[0].shape if self.family.kind == "base" else None
        if alone == Shape.SLOPE:
            frame = Frame(self.shift, -np.sign(self.shift))
        elif alone == Shape.BBOB_SCHWEFEL:
            frame = Frame(self.shift, np.sign(self.shift))
        else:
            frame = Frame(self.shift, rotation(self.dim, rng))
        hybrid = self.family.kind == "hybrid"
        blocks = cut_blocks(self.dim, len(bases), rng) if hybrid else [(0, self.dim)] * len(bases)
        terms = [base.term(frame, *block, self.half_width, rng) for base, block in zip(bases, blocks, strict=False)]
        if self.family.kind == "sum":
            terms = [replace(term, weight=1 - rng.random()) for term in terms]
        return Landscape(terms)

    def as_problem(self, name: str, budget: int) -> Problem:
        bounds = np.tile([-self.half_width, self.half_width], (self.dim, 1))
        family = self.family.name
        return Problem(self, bounds, name=name, family=family, optimum=self.offset, optimum_x=self.shift, budget=budget)


@cache
def families(split: str) -> tuple[Family, ...]:
    """Of 32 base, 48 sum and 48 hybrid families, "train" has 80, "validation" 16 and "test" 32."""
    names = list(CLASSIC_BASES)
    held_out = _HELD_OUT["validation"] + _HELD_OUT["test"]
    singles = _HELD_OUT.get(split) or [name for name in names if name not in held_out]
    queues = {"base": iter([Family("base", (name,)) for name in singles])}
    draw = random.Random(0).random  # the one method whose stream Python promises to keep
    for kind, most in (("sum", 5), ("hybrid", 4)):
        drawn: dict[Family, None] = {}
        while len(drawn) < 48:
            count = 2 + int(draw() * (most - 1))
            drawn[Family(kind, tuple(sorted(names[int(draw() * len(names))] for _ in range(count))))] = None
        queues[kind] = iter(
            list(drawn)[{"train": slice(30), "validation": slice(30, 36), "test": slice(36, 48)}[split]]
        )
    return tuple(next(queues[kind]) for kind in _ORDER_OF_KINDS * (len(singles) // 2))


def spread(index: int, family_count: int, dims: Sequence[int]) -> tuple[int, int, int]:
    """(family, dim, instance from 1) of a suite's problem. Any prefix is balanced; each pair comes once an instance."""
    turn, family = divmod(index, family_count)
    return family, dims[(family + family // len(dims) + turn) % len(dims)], turn // len(dims) + 1


def generated_problem(split: str, index: int, dims: Sequence[int], seed: int) -> Problem:
    position, dim, instance = spread(index, len(families(split)), dims)
    family = families(split)[position]
    name = f"{family.name}-s{seed}-i{instance}-d{dim}"
    key = stable_hash(name)
    rng = np.random.default_rng(key)
    half_width, budget = _HALF_WIDTHS[rng.integers(4)], _BUDGETS[rng.integers(5)]
    shift = rng.uniform(-0.8, 0.8, dim)
    alone = BASES[family.bases[0]].shape if family.kind == "base" else None
    if alone in (Shape.PEAKS, Shape.BBOB_SCHWEFEL):
        half_width = 5.0
    if alone in (Shape.SLOPE, Shape.BBOB_SCHWEFEL):
        shift = np.sign(shift) * (1 if alone == Shape.SLOPE else SCHWEFEL_OPTIMUM / 1000)
    return GeneratedObjective(family, key, shift * half_width, half_width).as_problem(name, budget)
