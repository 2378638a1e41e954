"""The compiled base functions against their textbook formulas."""

from dataclasses import replace

import ioh
import numpy as np
import pytest
from numpy import cos, exp, pi, sin, sqrt
from optloom.problems.benchmarks.bases import BASES, CLASSIC_BASES, EXTRA_BASES
from optloom.problems.benchmarks.generator import rotation
from optloom.problems.benchmarks.landscape import Combination, Frame, Landscape, Wall, evaluate_landscape


def evaluate(landscape, x):
    out = np.empty(len(x))
    evaluate_landscape(np.ascontiguousarray(x, dtype=float), *landscape.pack(), out)
    return out


def ramp(z):
    return np.linspace(0, 1, len(z))


def ranks(z):
    return np.arange(1, len(z) + 1)


def oscillate(z):
    h = np.log(abs(z))
    return np.sign(z) * exp(h + 0.049 * (sin(np.where(z > 0, 10, 5.5) * h) + sin(np.where(z > 0, 7.9, 3.1) * h)))


def skew(z, beta):
    return np.where(z > 0, abs(z) ** (1 + beta * ramp(z) * np.minimum(sqrt(abs(z)), 4)), z)


def condition(z):
    return z * 10 ** (ramp(z) / 2)


def rastrigin(z):
    return np.sum(z**2 - 10 * cos(2 * pi * z) + 10)


def valleys(y):
    return 100 * (y**2 - np.roll(y, -1)) ** 2 + (y - 1) ** 2


def pair_squares(z):
    return z**2 + np.roll(z, -1) ** 2


def modified_schwefel(z):
    y = 10 * z + 420.968746359982
    folded = np.sign(y) * (500 - np.mod(abs(y), 500))
    outside = folded * sin(sqrt(abs(folded))) - (abs(y) - 500) ** 2 / (1e4 * len(z))
    return np.sum(418.9828872724338 - np.where(abs(y) > 500, outside, y * sin(sqrt(abs(y)))))


def bbob_schwefel(z):
    y = 100 * condition(2 * z + 0.5 * np.append(0, z[:-1])) + 420.968746359982
    depths = np.maximum(418.9828872724338 - y * sin(sqrt(abs(y))), 0)
    return np.mean(depths) / 100 + 100 * np.sum(np.maximum(abs(y) / 100 - 5, 0) ** 2)


def katsuura(z):
    n, twos = len(z), 2.0 ** np.arange(1, 33)[:, None]
    teeth = np.sum(abs(twos * z - np.round(twos * z)) / twos, axis=0)
    return 10 / n**2 * (np.prod((1 + ranks(z) * teeth) ** (10 / n**1.2)) - 1)


def lunacek(z):
    s = 1 - 1 / (2 * sqrt(len(z) + 20) - 8.2)
    decoy = len(z) + s * np.sum((z + 2.5 + sqrt(5.25 / s)) ** 2)
    return min(z @ z, decoy) + 10 * np.sum(1 - cos(2 * pi * z))


def levy(z):
    w = 1 + z / 4
    middle = np.sum((w[:-1] - 1) ** 2 * (1 + 10 * sin(pi * w[:-1] + 1) ** 2))
    return sin(pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + sin(2 * pi * w[-1]) ** 2)


def step_ellipsoid(z):
    y = condition(z)
    return 0.1 * max(abs(y[0]) / 1e4, 100 ** ramp(z) @ np.where(abs(y) > 0.5, y.round(), y.round(1)) ** 2)


def cat_bowl(y):
    return (0.5 * y @ y + y.sum()) / len(y) + 0.5


def bueche(z):
    y = condition(oscillate(z))
    return rastrigin(np.where((y > 0) & (ranks(z) % 2 == 1), 10 * y, y))


TEXTBOOK = {
    "sphere": lambda z: z @ z,
    "schwefel_1.2": lambda z: np.sum(np.cumsum(z) ** 2),
    "ellipsoid_1e4": lambda z: 1e4 ** ramp(z) @ z**2,
    "ellipsoid_1e6": lambda z: 1e6 ** ramp(z) @ z**2,
    "bent_cigar": lambda z: z[0] ** 2 + 1e6 * z[1:] @ z[1:],
    "discus": lambda z: 1e6 * z[0] ** 2 + z[1:] @ z[1:],
    "different_powers": lambda z: sqrt(np.sum(abs(z) ** (2 + 4 * ramp(z)))),
    "rosenbrock": lambda z: valleys(z * 2.048 / 5 + 1)[:-1].sum(),
    "ackley": lambda z: 20 + np.e - 20 * exp(-0.2 * sqrt(np.mean(z**2))) - exp(np.mean(cos(2 * pi * z))),
    "weierstrass": lambda z: sum(np.sum(cos(2 * pi * 3**k * (z / 10 + 0.5)) + 1) / 2**k for k in range(12)),
    "griewank": lambda z: 36 * z @ z / 4000 - np.prod(cos(6 * z / sqrt(ranks(z)))) + 1,
    "rastrigin": lambda z: rastrigin(1.024 * z),
    "bueche_rastrigin": bueche,
    "modified_schwefel": modified_schwefel,
    "katsuura": katsuura,
    "griewank_rosenbrock": lambda z: np.sum(valleys(z + 1) ** 2 / 4000 - cos(valleys(z + 1)) + 1),
    "schaffer_f6": lambda z: np.sum(0.5 + (sin(sqrt(s := pair_squares(z))) ** 2 - 0.5) / (1 + 0.001 * s) ** 2),
    "happy_cat": lambda z: abs((y := z - 1) @ y - len(z)) ** 0.25 + cat_bowl(y),
    "hgbat": lambda z: sqrt(abs(((y := z - 1) @ y) ** 2 - y.sum() ** 2)) + cat_bowl(y),
    "lunacek": lunacek,
    "zakharov": lambda z: z @ z + (ranks(z) @ z / 2) ** 2 + (ranks(z) @ z / 2) ** 4,
    "levy": levy,
    "schaffer_f7": lambda z: np.mean(sqrt(s := sqrt(pair_squares(z)[:-1])) * (1 + sin(50 * s**0.2) ** 2)) ** 2,
    "step_rastrigin": lambda z: rastrigin(np.where(abs(y := 1.024 * z) > 0.5, np.round(2 * y) / 2, y)),
    "linear_slope": lambda z: 10 ** ramp(z) @ np.maximum(z, 0),
    "attractive_sector": lambda z: oscillate(np.sum((condition(z) * np.where(z > 0, 100, 1)) ** 2)) ** 0.9,
    "step_ellipsoid": step_ellipsoid,
    "sharp_ridge": lambda z: z[0] ** 2 + 100 * np.linalg.norm(condition(z)[1:]),
    "warped_rastrigin": lambda z: rastrigin(condition(skew(oscillate(z), 0.2))),
    "bbob_schwefel": bbob_schwefel,
    "absolutes": lambda z: abs(z).sum(),
    "largest": lambda z: abs(z).max(),
    "exponentials": lambda z: np.sum(exp(z) - 1 - z),
}


def gallagher(z, data):
    depths, *rows = data.reshape(2 * len(z) + 1, -1)
    distances = np.sum(np.array(rows[1::2]) * (z[:, None] - np.array(rows[::2])) ** 2, axis=0)
    return oscillate(10 - np.max(10 * exp(-depths) * exp(-distances))) ** 2


@pytest.mark.parametrize("name", CLASSIC_BASES | EXTRA_BASES)
def test_base_functions_match_their_formulas(name):
    rng = np.random.default_rng(0)
    for dim in (2, 5, 19, 36):
        frame = Frame(rng.uniform(-4, 4, dim), rotation(dim, rng))
        term = BASES[name].term(frame, 0, dim, 5.0, rng)
        x = frame.shift + rng.normal(size=(20, dim)) * np.geomspace(1e-2, 8, 20)[:, None]
        expected = [TEXTBOOK[name](z) if name in TEXTBOOK else gallagher(z, term.data) for z in frame.apply(x)]
        np.testing.assert_allclose(evaluate(Landscape([term]), x), expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(("function", "name"), [(1, "sphere"), (3, "warped_rastrigin"), (4, "bueche_rastrigin")])
def test_separable_functions_match_ioh(function, name):
    rng = np.random.default_rng(0)
    theirs = ioh.problem.BBOB.create(function, 1, 6)
    term = BASES[name].term(Frame(np.array(theirs.optimum.x), np.ones(6)), 0, 6, 5.0, rng)
    x = rng.uniform(-5, 5, (50, 6))
    np.testing.assert_allclose(evaluate(Landscape([term], offset=theirs.optimum.y), x), theirs(x.tolist()), rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "strain"),
    [
        ("springs", lambda length, rest, stiffness: length - rest),
        ("morse", lambda length, rest, stiffness: 1 - exp(-stiffness * (length - rest))),
        ("soft_cores", lambda length, rest, stiffness: 1 - ((rest**2 + 0.3) / (length**2 + 0.3)) ** 2),
    ],
)
def test_pair_potentials_match_their_formulas(name, strain):
    rng = np.random.default_rng(0)
    term = BASES[name].term(Frame(rng.uniform(-4, 4, 8), np.ones(8)), 0, 8, 5.0, rng)
    x = rng.uniform(-5, 5, (4, 2))
    expected = sum(
        strength * strain(np.linalg.norm(x[int(first) // 2] - x[int(second) // 2]), rest, term.data[2]) ** 2
        for first, second, rest, strength in term.data[11:].reshape(6, 4)
    )
    assert evaluate(Landscape([term]), x.reshape(1, 8)) == pytest.approx(expected)


def test_combinations_walls_and_distortions_match_their_formulas():
    rng = np.random.default_rng(0)
    shift, x = rng.uniform(-1, 1, 3), rng.uniform(-5, 5, (200, 3))
    first = BASES["sphere"].term(Frame(shift, np.ones(3)), 0, 3, 5.0, rng)
    second = BASES["absolutes"].term(Frame(shift, np.full(3, 2.0)), 1, 2, 5.0, rng)
    terms = [replace(first, weight=0.3), replace(second, weight=0.6, floor=1.0)]
    d = x - shift
    a, b = np.sum(d**2, axis=1), 2 * abs(d[:, 1:]).sum(axis=1)
    beyond = d[:, 0] + 0.1 * a
    bent = np.column_stack([d[:, 0], d[:, 1:] + 0.5 * d[:, :-1] ** 2])
    wall = Wall(np.array([1.0, 0, 0]), curvature=0.1, step=5, slope=7, pull=2)
    for landscape, expected in [
        (Landscape(terms, scale=2, offset=-3), 2 * (0.3 * a + 0.6 * b) - 3),
        (Landscape(terms, Combination.LOWEST), np.minimum(0.3 * a, 0.6 * b + 1)),
        (Landscape(terms, Combination.LOG_MEAN), 1e-8 * ((1 + a / 1e-8) ** 0.3 * (1 + b / 1e-8) ** 0.6 - 1)),
        (Landscape([replace(first, bend=0.5)]), np.sum(bent**2, axis=1)),
        (Landscape([first], power=0.5), sqrt(a + 1e-4) - 1e-2),
        (Landscape([first], terrace=np.log(2)), 2 ** np.ceil(np.log2(a))),
        (Landscape([first], walls=[wall]), a + np.where(beyond > 0, 5 + 7 * beyond, -2 * beyond)),
        (Landscape([first], walls=[Wall(wall.normal, margin=1, step=np.nan)]), np.where(d[:, 0] > 1, np.nan, a)),
    ]:
        np.testing.assert_allclose(evaluate(landscape, x), expected, rtol=1e-10)

    neighbours = x[0] + 1e-12 * rng.normal(size=(4000, 3))
    noise = np.log(evaluate(Landscape([first], noise=0.1), neighbours) / a[0])
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.1), abs=0.005)
