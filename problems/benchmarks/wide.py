"""The wider training world: generated problems with the troubles of real ones, and still a known optimum.

A family is a kind, its functions, a frame and a set of traits, and its name lists them. A hash of the name assigns it
to a split. Beside the 32 base functions there are `absolutes`, `largest`, `exponentials` and `peaks_5`. The frame is
fully rotated (60%), `separable` (30%) or rotated in `blocks` (10%); fits and pairs have none.

Kinds:
    base: One function; 40% of the problems.
    mix: A weighted sum of the log-errors of 2 to 5 functions, each with its own rotation, around one optimum; 30%.
    sum, hybrid: A weighted sum, each term with its own rotation; a sum over blocks. These and the rest have 5% each.
    funnels: The lowest of 2 to 4 functions with different centres and depths.
    valley: A narrow valley, bent along parabolas.
    fit: Least squares of a sum of sigmoids, bumps, waves or decays, with a planted solution.
    pairs: Particles held by springs, Morse bonds or soft cores, with a planted solution.

Traits:
    conditioned: Conditioning up to 1e6, or up to 1e3 for rugged functions.
    oscillating, asymmetric: BBOB's smooth warps.
    sensitive: Variables differ in sensitivity by up to 1,000 times.
    power: The error is raised to a power from 0.25 to 2.
    terraced: Plateaus at every scale.
    noisy: Relative noise of 0.01% to 30%. It is hashed from x, so the same point always has the same cost.
    walled: Up to five curved penalty walls, most of them active at the optimum.
    failing: NaN beyond a plane, which may hide the centre of the box.
    bounded: The optimum is on bounds or in a corner.

Most instances also have a cost offset, and some a cost scale. 70% have up to 10 variables and 20% have 11 to 20. Of
those, over half have a budget of 1000·D to 3000·D. Larger problems get 20·D to 500·D.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..problem import Problem
from .bases import BASES, CLASSIC_BASES, EXTRA_BASES, FIT_BASES, PAIR_BASES, Base, ramp
from .generator import Family, GeneratedObjective, cut_blocks, families, rotation, stable_hash
from .landscape import Combination, Frame, Landscape, Term, Wall
from .shapes import Shape

_HALF_WIDTH = 5.0
_ORDER_OF_KINDS = (
    *("base", "mix", "base", "funnels", "mix", "base", "fit", "mix", "base", "hybrid"),
    *("base", "mix", "sum", "base", "pairs", "mix", "base", "valley", "mix", "base"),
)
# Percent of the problems at each dimension.
_DIM_SHARES = {1: 2, 2: 7, 3: 6, 4: 5, 5: 17, 6: 4, 7: 4, 8: 4, 9: 3, 10: 18}
_DIM_SHARES |= {11: 1, 12: 2, 13: 1, 14: 1, 15: 2, 16: 1, 18: 1, 20: 11, 24: 1, 30: 3, 40: 3, 50: 1, 70: 1, 100: 1}
WIDE_DIMS = tuple(dim for dim, share in _DIM_SHARES.items() for _ in range(share))
_TRAIT_CHANCES = {
    "conditioned": 0.35,
    "oscillating": 0.25,
    "asymmetric": 0.2,
    "sensitive": 0.08,
    "power": 0.15,
    "terraced": 0.03,
    "noisy": 0.04,
    "walled": 0.08,
    "failing": 0.04,
    "bounded": 0.1,
}
_WARPS = ("conditioned", "oscillating", "asymmetric", "sensitive")
_PLAIN_BASES = (*CLASSIC_BASES, *EXTRA_BASES)
_BOWLS = ("sphere", "ellipsoid_1e4", "ellipsoid_1e6", "bent_cigar", "discus", "different_powers", "rosenbrock")
_VALLEY_FLOORS = ("ellipsoid_1e4", "ellipsoid_1e6", "bent_cigar", "discus", "sharp_ridge", "rosenbrock", "absolutes")
# How far beyond their usual window these may be seen, to show more of their basins.
_WIDEST_ZOOM = {Shape.WEIERSTRASS: 10, Shape.MODIFIED_SCHWEFEL: 15, Shape.GRIEWANK: 20, Shape.ACKLEY: 7, Shape.LEVY: 8}
_WIDEST_ZOOM |= {Shape.SCHAFFER_F6: 10, Shape.ROSENBROCK: 5}


def wide_problem(split: str, index: int, dims: Sequence[int], seed: int) -> Problem:
    # Multiples of irrational numbers spread evenly, so that any prefix has the intended shares.
    dim = dims[int(len(dims) * ((index + 0.5) * (math.sqrt(5) - 1) / 2 % 1))]
    budget = _budget(dim, (index + 0.5) * math.sqrt(2) % 1)
    draws = random.Random(stable_hash(f"{split} {seed} {index}"))
    kind = _ORDER_OF_KINDS[index % len(_ORDER_OF_KINDS)]
    while split_of(family := _draw_family(kind, draws)) != split:
        pass
    name = f"wide-{family.name}-s{seed}-i{index + 1}-d{dim}"
    key = stable_hash(name)
    rng = np.random.default_rng(key)
    shift = rng.uniform(-1, 1, dim) * _HALF_WIDTH * (0.8 if rng.random() < 0.6 else 0.98)
    if "bounded" in family.traits or family.bases == ("linear_slope",):
        on_bound = rng.random(dim) < (rng.uniform(0.1, 0.7) if rng.random() < 0.65 else 1)
        on_bound[rng.integers(dim)] = True
        shift[on_bound] = np.copysign(_HALF_WIDTH, shift[on_bound])
    offset = 0.0 if rng.random() < 0.3 else round(rng.uniform(-1, 1) * log_uniform(rng, 1, 1e4), 2)
    return _WideObjective(family, key, shift, _HALF_WIDTH, offset).as_problem(name, budget)


def split_of(family: Family) -> str:
    """A family belongs to one split for good. Those that the `generated` suites hold out stay held out."""
    for split in ("test", "validation"):
        if family in families(split):
            return split
    return {0: "test", 1: "validation"}.get(stable_hash(family.name) % 10, "train")


def _budget(dim: int, quantile: float) -> int:
    if dim > 20:
        quantiles, per_variable = [0.0, 1.0], [20, 500]
    else:
        quantiles, per_variable = [0.0, 0.35, 0.92, 1.0], [20, 1000, 3000, 10_000 if dim <= 10 else 5000]
    return dim * round(math.exp(np.interp(quantile, quantiles, np.log(per_variable))))


def _draw_family(kind: str, draws: random.Random) -> Family:
    def pick(names: Sequence[str]) -> str:
        return names[int(draws.random() * len(names))]

    traits = tuple(trait for trait, chance in _TRAIT_CHANCES.items() if draws.random() < chance)
    if kind in ("pairs", "fit"):  # their variables have meanings, which a rotation or a warp would destroy
        base = pick(list(PAIR_BASES if kind == "pairs" else FIT_BASES))
        return Family(kind, (base,), traits=tuple(trait for trait in traits if trait not in _WARPS))
    frame = pick(["rotated"] * 6 + ["separable"] * 3 + ["blocks"])
    if kind == "valley":
        return Family(kind, (pick(_VALLEY_FLOORS),), frame, traits)
    count = 1 if kind == "base" else 2 + int(draws.random() * (4 if kind == "mix" else 3))
    bases = [pick(_BOWLS if draws.random() < 0.15 else _PLAIN_BASES) for _ in range(count)]
    return Family(kind, tuple(bases if kind == "funnels" else sorted(bases)), frame, traits)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * math.pow(high / low, rng.random())


class _WideObjective(GeneratedObjective):
    def landscape(self, rng: np.random.Generator) -> Landscape:
        landscape = self._combined(rng)
        traits = self.family.traits
        landscape.offset = self.offset
        landscape.walls = self._walls(rng)
        if rng.random() < 0.4:
            landscape.scale = log_uniform(rng, 1e-2, 1e3)
        if "power" in traits:
            landscape.power = log_uniform(rng, 0.25, 2)
        if "terraced" in traits:
            landscape.terrace = log_uniform(rng, 0.02, 0.7)
        if "noisy" in traits:
            landscape.noise = log_uniform(rng, 1e-4, 0.3)
        return landscape

    def _combined(self, rng: np.random.Generator) -> Landscape:
        kind, dim, bases = self.family.kind, self.dim, [BASES[name] for name in self.family.bases]
        if kind in ("pairs", "fit"):
            return Landscape([bases[0].term(Frame(self.shift, np.ones(dim)), 0, dim, _HALF_WIDTH, rng)])
        sensitivity = 1e-3 ** rng.random(dim) * 5 if "sensitive" in self.family.traits else np.ones(dim)
        if kind == "hybrid":
            frame, blocks = self._frame(self.shift, sensitivity, rng), cut_blocks(dim, len(bases), rng)
            return Landscape([self._term(base, frame, *block, rng) for base, block in zip(bases, blocks, strict=False)])

        shifts = [self.shift] + [rng.uniform(-4, 4, dim) if kind == "funnels" else self.shift for _ in bases[1:]]
        frames = [self._frame(shift, sensitivity, rng) for shift in shifts]
        terms = [self._term(base, frame, 0, dim, rng) for base, frame in zip(bases, frames, strict=True)]
        if kind == "valley":
            return Landscape([replace(terms[0], bend=log_uniform(rng, 0.03, 0.7))])
        if kind == "base":
            return Landscape(terms)
        if kind == "mix":
            weights = rng.dirichlet(np.full(len(terms), 1.5)) * rng.uniform(0.55, 1.1)
            mixed = [replace(term, weight=weight) for term, weight in zip(terms, weights, strict=True)]
            return Landscape(mixed, Combination.LOG_MEAN)

        # Bring the terms to similar sizes, or the largest would be the only one that shows.
        probes = rng.uniform(-_HALF_WIDTH, _HALF_WIDTH, (5, dim))
        terms = [replace(term, weight=log_uniform(rng, 30, 300) / self._typical(term, probes)) for term in terms]
        if kind == "sum":
            return Landscape(terms)
        decoys = [replace(term, floor=log_uniform(rng, 0.1, 20)) for term in terms[1:]]
        return Landscape([terms[0], *decoys], Combination.LOWEST)

    def _typical(self, term: Term, probes: Floats) -> float:
        errors = np.empty(len(probes))
        self.kernel(probes, *Landscape([term]).pack(), errors)
        # Capped, or a term with steep walls would get a weight so small that its whole floor counts as solved.
        return min(max(float(np.sort(errors)[len(errors) // 2]), 1e-2), 1e5)

    def _frame(self, shift: Floats, sensitivity: Floats, rng: np.random.Generator) -> Frame:
        if self.family.frame == "separable":
            # Towards the centre, which puts a slope's rising side and a second funnel inside the box.
            inward = -1.0 if "linear_slope" in self.family.bases else 1.0
            return Frame(shift, inward * np.copysign(sensitivity, shift))
        if self.family.frame == "rotated":
            return Frame(shift, rotation(self.dim, rng) * sensitivity)
        matrix = np.zeros((self.dim, self.dim))
        for start, size in cut_blocks(self.dim, int(rng.integers(2, 6)), rng):
            matrix[start : start + size, start : start + size] = rotation(size, rng)
        return Frame(shift, matrix[:, rng.permutation(self.dim)] * sensitivity)

    def _term(self, base: Base, frame: Frame, start: int, size: int, rng: np.random.Generator) -> Term:
        traits = self.family.traits
        term = base.term(frame, start, size, _HALF_WIDTH, rng)
        if base.shape == Shape.PEAKS:  # scaling or warping would push the other peaks out of the box
            return term
        scales = term.scales * log_uniform(rng, 0.7, _WIDEST_ZOOM.get(base.shape, 1.5))
        if "conditioned" in traits:
            room = 1e6 / float(term.scales.max() / term.scales.min()) ** 2
            condition = log_uniform(rng, 1, max(min(room, 1e3 if base.rugged else 1e6), 1))
            steepness = ramp(size) if rng.random() < 0.6 else rng.random(size)
            scales *= condition ** ((steepness - 0.5 * base.rugged) / 2)
        asymmetry = rng.uniform(0.1, 0.5) if "asymmetric" in traits else term.asymmetry
        return replace(
            term, scales=scales, oscillating=term.oscillating or "oscillating" in traits, asymmetry=asymmetry
        )

    def _walls(self, rng: np.random.Generator) -> list[Wall]:
        traits, walls = self.family.traits, []
        outward = np.sign(self.shift) * (abs(self.shift) == _HALF_WIDTH)
        if "bounded" in traits and rng.random() < 0.8:  # the cost keeps falling up to the bound
            walls.append(Wall(outward * rng.uniform(0.1, 1, self.dim), slope=1, pull=log_uniform(rng, 0.1, 100)))

        def normal() -> Floats:
            """Never facing the centre, so that part of the box lies on the good side of all walls."""
            direction = rng.standard_normal(self.dim)
            return direction * math.copysign(1 / math.hypot(*direction), direction @ self.shift)

        if "walled" in traits:
            step = log_uniform(rng, 1, 1e8) if rng.random() < 0.4 else 0.0
            for _ in range(rng.integers(1, min(self.dim, 5) + 1)):
                wall = Wall(normal(), rng.uniform(-0.05, 0.05) / self.dim, step=step, slope=log_uniform(rng, 1e2, 1e6))
                active = rng.random() < 0.7
                walls.append(
                    replace(wall, pull=log_uniform(rng, 0.1, 30)) if active else replace(wall, margin=rng.uniform(0, 2))
                )
        if "failing" in traits:
            margin = log_uniform(rng, 0.01, 3)
            away = normal()
            # Half of these regions take the centre of the box with them.
            walls.append(Wall(away if outward.any() or rng.random() < 0.5 else -away, margin=margin, step=math.nan))
        return walls
