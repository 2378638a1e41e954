"""Base functions: a shape, with the scaling, warps and data that make it the function known by that name."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from .landscape import Frame, Term
from .planted import BUMP, DECAY, MORSE, SIGMOID, SOFT_CORE, SPRING, WAVE, plant_fit, plant_pairs
from .shapes import TURN, Shape


@dataclass(frozen=True)
class Base:
    shape: Shape
    stretch: float = 1.0
    reach: float | None = None  # if set, the stretch that takes the box's half-width to this
    condition: float = 1.0  # of the squared scales, which rise geometrically
    first: float = 1.0  # one more factor on the first variable
    oscillating: bool = False
    asymmetry: float = 0.0
    variant: int = 0  # the number of peaks, the pair law or the fitted curve
    rugged: bool = False

    def term(self, frame: Frame, start: int, size: int, half_width: float, rng: np.random.Generator) -> Term:
        scales = (self.stretch if self.reach is None else self.reach / half_width) * self.condition ** (ramp(size) / 2)
        scales[0] *= self.first
        block = slice(start, start + size)
        if self.shape == Shape.PEAKS:
            centres = frame.apply(rng.uniform(-half_width, half_width, (self.variant, len(frame.shift))))
            data = _peaks(centres[:, block] * scales, rng)
        elif self.shape in (Shape.PAIRS, Shape.FIT):
            data = (plant_pairs if self.shape == Shape.PAIRS else plant_fit)(self.variant, frame.shift[block], rng)
        else:
            data = _TABLES[self.shape](size) if self.shape in _TABLES else np.empty(0)
        return Term(self.shape, frame, start, scales, data, oscillating=self.oscillating, asymmetry=self.asymmetry)


def ramp(size: int) -> Floats:
    """From 0 to 1."""
    return np.arange(size) / max(size - 1, 1)


def _peaks(centres: Floats, rng: np.random.Generator) -> Floats:
    """BBOB f21 and f22: the first peak is the highest, and each has its own conditioning."""
    count, size = centres.shape
    centres[0] = 0
    heights = np.append(10, 1.1 + 8 * ramp(count - 1))
    conditions = np.append(1e3 if count > 21 else 1e6, rng.permutation(1e6 ** ramp(count - 1)))
    widths = conditions ** rng.permuted(np.tile(ramp(size)[:, None] / 2 - 0.25, count), axis=0) / (2 * size)
    return np.append(np.log(10 / heights), np.stack([centres.T, widths], axis=1))


def _lunacek_decoy(size: int) -> Floats:
    steepness = 1 - 1 / (2 * math.sqrt(max(size, 2) + 20) - 8.2)
    return np.array([steepness, 2.5 + math.sqrt((2.5**2 - 1) / steepness)])


_TABLES: dict[Shape, Callable[[int], Floats]] = {
    Shape.DIFFERENT_POWERS: lambda size: 4 * ramp(size),
    Shape.ZAKHAROV: lambda size: np.arange(1, size + 1) / 2,
    Shape.STEP_ELLIPSOID: lambda size: 100 ** ramp(size),
    Shape.GRIEWANK: lambda size: TURN / np.sqrt(np.arange(1, size + 1)),
    Shape.LUNACEK: _lunacek_decoy,
    Shape.KATSUURA: lambda size: np.array([10 / size**1.2]),
    Shape.BBOB_SCHWEFEL: lambda size: 10 ** (ramp(size) / 2),
}

CLASSIC_BASES = {
    "sphere": Base(Shape.SQUARES),
    "schwefel_1.2": Base(Shape.PARTIAL_SUMS),
    "ellipsoid_1e4": Base(Shape.SQUARES, condition=1e4),
    "ellipsoid_1e6": Base(Shape.SQUARES, condition=1e6),
    "bent_cigar": Base(Shape.SQUARES, stretch=1e3, first=1e-3),
    "discus": Base(Shape.SQUARES, first=1e3),
    "different_powers": Base(Shape.DIFFERENT_POWERS),
    "rosenbrock": Base(Shape.ROSENBROCK, reach=2.048),
    "ackley": Base(Shape.ACKLEY, rugged=True),
    "weierstrass": Base(Shape.WEIERSTRASS, reach=0.5, rugged=True),
    "griewank": Base(Shape.GRIEWANK, stretch=6, rugged=True),
    "rastrigin": Base(Shape.RASTRIGIN, reach=5.12, rugged=True),
    "bueche_rastrigin": Base(Shape.BUECHE_RASTRIGIN, condition=10, oscillating=True, rugged=True),
    "modified_schwefel": Base(Shape.MODIFIED_SCHWEFEL, stretch=10, rugged=True),
    "katsuura": Base(Shape.KATSUURA, reach=5, rugged=True),
    "griewank_rosenbrock": Base(Shape.GRIEWANK_ROSENBROCK, reach=5, rugged=True),
    "schaffer_f6": Base(Shape.SCHAFFER_F6, rugged=True),
    "happy_cat": Base(Shape.HAPPY_CAT, reach=5),
    "hgbat": Base(Shape.HGBAT, reach=5),
    "lunacek": Base(Shape.LUNACEK, rugged=True),
    "zakharov": Base(Shape.ZAKHAROV),
    "levy": Base(Shape.LEVY, rugged=True),
    "schaffer_f7": Base(Shape.SCHAFFER_F7, rugged=True),
    "step_rastrigin": Base(Shape.STEP_RASTRIGIN, reach=5.12, rugged=True),
    "linear_slope": Base(Shape.SLOPE, condition=100),
    "attractive_sector": Base(Shape.ATTRACTIVE_SECTOR, condition=10),
    "step_ellipsoid": Base(Shape.STEP_ELLIPSOID, condition=10),
    "sharp_ridge": Base(Shape.SHARP_RIDGE, condition=10),
    "warped_rastrigin": Base(Shape.RASTRIGIN, condition=10, oscillating=True, asymmetry=0.2, rugged=True),
    "bbob_schwefel": Base(Shape.BBOB_SCHWEFEL, reach=10, rugged=True),
    "gallagher_101": Base(Shape.PEAKS, reach=5, variant=101, rugged=True),
    "gallagher_21": Base(Shape.PEAKS, reach=5, variant=21, rugged=True),
}
EXTRA_BASES = {
    "absolutes": Base(Shape.ABSOLUTES),
    "largest": Base(Shape.LARGEST),
    "exponentials": Base(Shape.EXPONENTIALS),
    "peaks_5": Base(Shape.PEAKS, reach=5, variant=5, rugged=True),
}
PAIR_BASES = {
    "springs": Base(Shape.PAIRS, variant=SPRING),
    "morse": Base(Shape.PAIRS, variant=MORSE),
    "soft_cores": Base(Shape.PAIRS, variant=SOFT_CORE),
}
FIT_BASES = {
    "sigmoids": Base(Shape.FIT, variant=SIGMOID),
    "bumps": Base(Shape.FIT, variant=BUMP),
    "waves": Base(Shape.FIT, variant=WAVE),
    "decays": Base(Shape.FIT, variant=DECAY),
}
BASES = CLASSIC_BASES | EXTRA_BASES | PAIR_BASES | FIT_BASES
