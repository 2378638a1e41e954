"""Classic engineering designs, in the formulations of Kumar et al. 2020 (the CEC 2020 real-world suite).

Each constraint is the share of its limit that is left, so it is feasible at 0 or above.
"""

import math

from ..arrays import Floats


def reducer_weight(x: Floats) -> float:
    width, module, teeth, length_1, length_2, shaft_1, shaft_2 = x.tolist()
    return float(
        0.7854 * width * module**2 * (3.3333 * teeth**2 + 14.9334 * teeth - 43.0934)
        - 1.508 * width * (shaft_1**2 + shaft_2**2)
        + 7.477 * (shaft_1**3 + shaft_2**3)
        + 0.7854 * (length_1 * shaft_1**2 + length_2 * shaft_2**2)
    )


def reducer_margins(x: Floats) -> list[float]:
    width, module, teeth, length_1, length_2, shaft_1, shaft_2 = x.tolist()
    pitch = module * teeth
    return [
        1 - 27 / (width * module * pitch),
        1 - 397.5 / (width * pitch**2),
        1 - 1.93 * length_1**3 / (pitch * shaft_1**4),
        1 - 1.93 * length_2**3 / (pitch * shaft_2**4),
        1 - math.sqrt((745 * length_1 / pitch) ** 2 + 16.91e6) / (110 * shaft_1**3),
        1 - math.sqrt((745 * length_2 / pitch) ** 2 + 157.5e6) / (85 * shaft_2**3),
        1 - pitch / 40,
        1 - 5 * module / width,
        1 - width / (12 * module),
        1 - (1.5 * shaft_1 + 1.9) / length_1,
        1 - (1.1 * shaft_2 + 1.9) / length_2,
    ]


def spring_weight(x: Floats) -> float:
    wire, coil, turns = x.tolist()
    return float((turns + 2) * coil * wire**2)


def spring_margins(x: Floats) -> list[float]:
    wire, coil, turns = x.tolist()
    shear = _ratio(4 * coil**2 - wire * coil, 12566 * wire**3 * (coil - wire)) + 1 / (5108 * wire**2)
    return [
        coil**3 * turns / (71785 * wire**4) - 1,
        1 - shear,
        140.45 * wire / (coil**2 * turns) - 1,
        1 - (wire + coil) / 1.5,
    ]


def vessel_cost(x: Floats) -> float:
    shell, head, radius, length = x.tolist()
    return float(
        0.6224 * shell * radius * length + 1.7781 * head * radius**2 + shell**2 * (3.1661 * length + 19.84 * radius)
    )


def vessel_margins(x: Floats) -> list[float]:
    shell, head, radius, length = x.tolist()
    volume = math.pi * radius**2 * (length + 4 / 3 * radius)
    return [shell / (0.0193 * radius) - 1, head / (0.00954 * radius) - 1, volume / 1_296_000 - 1]


def beam_cost(x: Floats) -> float:
    weld, length, height, thickness = x.tolist()
    return float(1.10471 * weld**2 * length + 0.04811 * height * thickness * (14 + length))


def beam_margins(x: Floats) -> list[float]:
    weld, length, height, thickness = x.tolist()
    load, overhang, young, rigidity = 6000, 14, 30e6, 12e6
    arm, throat = math.hypot(length, weld + height) / 2, math.sqrt(2) * weld * length
    direct, twist = load / throat, load * (overhang + length / 2) / (2 * throat * arm)
    shear = math.sqrt(direct**2 + direct * twist * length / arm + twist**2)
    bending = 6 * load * overhang / (thickness * height**2)
    buckling = 4.013 * young * height * thickness**3 / (math.sqrt(30) * overhang**2)
    buckling *= 1 - height / (2 * overhang) * math.sqrt(young / (4 * rigidity))
    deflection = bending * overhang**2 / young
    return [1 - shear / 13_600, 1 - bending / 30_000, 1 - weld / thickness, 1 - deflection / 0.25, buckling / load - 1]


def truss_volume(x: Floats) -> float:
    outer, middle = x.tolist()
    return float(100 * (2 * math.sqrt(2) * outer + middle))


def truss_margins(x: Floats) -> list[float]:
    outer, middle = x.tolist()
    stiffness = math.sqrt(2) * outer**2 + 2 * outer * middle
    return [
        1 - _ratio(math.sqrt(2) * outer + middle, stiffness),
        1 - _ratio(middle, stiffness),
        1 - _ratio(1, outer + math.sqrt(2) * middle),
    ]


def _ratio(load: float, section: float) -> float:
    return load / section if section else math.inf
