"""Least-squares fits of published models to published measurements."""

import math
from enum import IntEnum, auto

import numpy as np

from ...jit.kernels import kernel
from ..arrays import Floats, Ints
from ..compiled import CompiledObjective

_THERMAL_VOLTAGE = 1.3806503e-23 * (273.15 + 33) / 1.60217646e-19


class Model(IntEnum):
    BARD = auto()
    KOWALIK = auto()
    MEYER = auto()
    OSBORNE_1 = auto()
    OSBORNE_2 = auto()
    RATKOWSKY = auto()
    SOLAR_CELL = auto()
    FM_SOUND = auto()


def _numbers(text: str) -> Floats:
    return np.array(text.split(), dtype=float)


_SOUND_PHASES = np.arange(101) * math.tau / 100
# The inputs and the observations. The first five are from Moré, Garbow and Hillstrom 1981; then NIST's Rat43, the
# R.T.C. France cell of Easwarakhanthan et al. 1986, and the first problem of CEC 2011.
_DATA = {
    Model.BARD: (np.arange(1, 16), _numbers(".14 .18 .22 .25 .29 .32 .35 .39 .37 .58 .73 .96 1.34 2.10 4.39")),
    Model.KOWALIK: (
        _numbers("4 2 1 .5 .25 .167 .125 .1 .0833 .0714 .0625"),
        _numbers(".1957 .1947 .1735 .1600 .0844 .0627 .0456 .0342 .0323 .0235 .0246"),
    ),
    Model.MEYER: (
        np.arange(50, 126, 5),
        _numbers("34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872"),
    ),
    Model.OSBORNE_1: (
        np.arange(33) * 10,
        _numbers(""".844 .908 .932 .936 .925 .908 .881 .850 .818 .784 .751 .718 .685 .658 .628 .603 .580 .558 .538 .522
            .506 .490 .478 .467 .457 .448 .438 .431 .424 .420 .414 .411 .406"""),
    ),
    Model.OSBORNE_2: (
        np.arange(65) / 10,
        _numbers("""1.366 1.191 1.112 1.013 .991 .885 .831 .847 .786 .725 .746 .679 .608 .655 .616 .606 .602 .626 .651
            .724 .649 .649 .694 .644 .624 .661 .612 .558 .533 .495 .500 .423 .395 .375 .372 .391 .396 .405 .428 .429
            .523 .562 .607 .653 .672 .708 .633 .668 .645 .632 .591 .559 .597 .625 .739 .710 .729 .720 .636 .581 .428
            .292 .162 .098 .054"""),
    ),
    Model.RATKOWSKY: (
        np.arange(1, 16),
        _numbers("16.08 33.83 65.8 97.2 191.55 326.2 386.87 520.53 590.03 651.92 724.93 699.56 689.96 637.56 717.41"),
    ),
    Model.SOLAR_CELL: (
        _numbers("""-.2057 -.1291 -.0588 .0057 .0646 .1185 .1678 .2132 .2545 .2924 .3269 .3585 .3873 .4137 .4373 .4590
            .4784 .4960 .5119 .5265 .5398 .5521 .5633 .5736 .5833 .5900"""),
        _numbers(""".7640 .7620 .7605 .7605 .7600 .7590 .7570 .7570 .7555 .7540 .7505 .7465 .7385 .7280 .7065 .6755
            .6320 .5730 .4990 .4130 .3165 .2120 .1035 -.0100 -.1230 -.2100"""),
    ),
    Model.FM_SOUND: (
        _SOUND_PHASES,
        np.sin(5 * _SOUND_PHASES - 1.5 * np.sin(4.8 * _SOUND_PHASES + 2 * np.sin(4.9 * _SOUND_PHASES))),
    ),
}


@kernel
def _misfit(x: Floats, reals: Floats, ints: Ints, out: Floats) -> None:
    model, count = ints[0], len(reals) // 2
    for row in range(len(x)):
        p, total = x[row], 0.0
        for k in range(count):
            t, observed = reals[k], reals[count + k]
            if model == Model.BARD:
                value = p[0] + t / ((16 - t) * p[1] + min(t, 16 - t) * p[2])
            elif model == Model.KOWALIK:
                value = p[0] * t * (t + p[1]) / (t * (t + p[2]) + p[3])
            elif model == Model.MEYER:
                value = p[0] * math.exp(p[1] / (t + p[2]))
            elif model == Model.OSBORNE_1:
                value = p[0] + p[1] * math.exp(-t * p[3]) + p[2] * math.exp(-t * p[4])
            elif model == Model.OSBORNE_2:
                value = p[0] * math.exp(-t * p[4])
                for peak in range(3):
                    value += p[1 + peak] * math.exp(-p[5 + peak] * (t - p[8 + peak]) ** 2)
            elif model == Model.RATKOWSKY:
                value = p[0] / (1 + math.exp(p[1] - p[2] * t)) ** (1 / p[3])
            elif model == Model.SOLAR_CELL:
                # photocurrent, two resistances; then each diode's microamperes and ideality
                junction = t + observed * p[1]
                value = p[0] - junction / p[2]
                for diode in range(3, len(p), 2):
                    value -= 1e-6 * p[diode] * math.expm1(junction / (p[diode + 1] * _THERMAL_VOLTAGE))
            else:
                value = p[0] * math.sin(p[1] * t + p[2] * math.sin(p[3] * t + p[4] * math.sin(p[5] * t)))
            total += (value - observed) ** 2
        out[row] = math.sqrt(total / count) if model == Model.SOLAR_CELL else total


class Fit(CompiledObjective):
    """The sum of squared residuals; for solar cells, by their convention, the root mean square."""

    kernel = staticmethod(_misfit)

    def __init__(self, model: Model, dim: int) -> None:
        self.model, self.dim = model, dim

    def build(self) -> tuple[Floats, Ints]:
        return np.concatenate(_DATA[self.model], dtype=float), np.array([self.model], dtype=np.int64)
