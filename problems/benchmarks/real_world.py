"""The `real-world` suite. It is for reporting only: nothing here is used in training.

It has five constrained designs, four Lennard-Jones clusters and nine fits; `optloom problems real-world` lists them.
The optima are the best published values, refined to 1e-9, and most are not proven global. Tests check each at its
published solution. The classic least-squares fits were published without bounds, so their boxes are ours.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ...jit.kernels import kernel
from ..arrays import Floats, Ints
from ..budgets import DEFAULT_BUDGET_PER_VARIABLE
from ..compiled import CompiledObjective
from ..problem import Problem
from . import designs
from .fits import Fit, Model

Pairs = Sequence[tuple[float, float]]
_BUDGET = f"{DEFAULT_BUDGET_PER_VARIABLE}D"


@kernel
def _cluster_energy(x: Floats, reals: Floats, ints: Ints, out: Floats) -> None:
    for row in range(len(x)):
        total = 0.0
        for i in range(0, x.shape[1], 3):
            for j in range(0, i, 3):
                square = 0.0
                for axis in range(3):
                    square += (x[row, i + axis] - x[row, j + axis]) ** 2
                attraction = 1 / (square * square * square)
                total += 4 * attraction * (attraction - 1)
        out[row] = total


class LennardJones(CompiledObjective):
    """In reduced units, with three coordinates for each atom. Atoms in one place give +inf."""

    kernel = staticmethod(_cluster_energy)

    def __init__(self, atoms: int) -> None:
        self.dim = 3 * atoms


def _design(
    name: str, cost: Callable[..., Any], margins: Callable[..., Any], bounds: Pairs, optimum: float, x: Sequence[float]
) -> Problem:
    return Problem(
        cost, bounds, name=name, family="design", optimum=optimum, optimum_x=x, constraints=margins, budget=_BUDGET
    )


def _cluster(atoms: int, optimum: float) -> Problem:
    name, bounds = f"lennard-jones-{atoms}", [(-2, 2)] * (3 * atoms)
    return Problem(LennardJones(atoms), bounds, name=name, family="cluster", optimum=optimum, budget=_BUDGET)


def _fit(name: str, model: Model, bounds: Pairs, optimum: float, x: Sequence[float]) -> Problem:
    return Problem(Fit(model, len(x)), bounds, name=name, family="fit", optimum=optimum, optimum_x=x, budget=_BUDGET)


def real_world_problems() -> list[Problem]:
    """The points are rounded, as published. The optima are refined from them, to resolve errors of 1e-8."""
    cell = [(0, 1), (0, 0.5), (0, 100)]
    diode = [(0, 1), (1, 2)]
    # fmt: off
    return [
        _design("speed-reducer", designs.reducer_weight, designs.reducer_margins,
                [(2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)],
                2994.4244657567, [3.5, 0.7, 17, 7.3, 7.7153199, 3.3505409, 5.2866545]),
        _cluster(5, -9.103852415708),
        _fit("solar-single-diode", Model.SOLAR_CELL, cell + diode,
             9.860218778914e-4, [0.76077553, 0.03637709, 53.71852, 0.32302080, 1.48118358]),
        _design("spring", designs.spring_weight, designs.spring_margins, [(0.05, 2), (0.25, 1.3), (2, 15)],
                0.012665232788, [0.05168906, 0.35671774, 11.288966]),
        _cluster(7, -16.505384168012),
        _fit("kowalik", Model.KOWALIK, [(-5, 5)] * 4,
             3.0750560385e-4, [0.19280693, 0.19128233, 0.12305651, 0.13606233]),
        _design("pressure-vessel", designs.vessel_cost, designs.vessel_margins,
                [(0, 99), (0, 99), (10, 200), (10, 200)],
                5885.3327736165, [0.77816864, 0.38464916, 40.31961872, 200]),
        _cluster(10, -28.422531893438),
        _fit("fm-sound", Model.FM_SOUND, [(-6.4, 6.35)] * 6, 0.0, [1, 5, -1.5, 4.8, 2, 4.9]),
        _design("welded-beam", designs.beam_cost, designs.beam_margins, [(0.125, 2), (0.1, 10), (0.1, 10), (0.1, 2)],
                1.6702177263, [0.19883231, 3.3373653, 9.19202432, 0.19883231]),
        _cluster(13, -44.326801419534),
        _fit("meyer", Model.MEYER, [(0.001, 1), (1000, 10_000), (100, 1000)],
             87.945855171, [5.6096364710e-3, 6181.3463463, 345.22363462]),
        _design("three-bar-truss", designs.truss_volume, designs.truss_margins, [(0, 1), (0, 1)],
                263.8958433765, [0.78867513, 0.40824829]),
        _fit("osborne-1", Model.OSBORNE_1, [(0, 1), (0, 5), (-5, 0), (0, 0.1), (0, 0.1)],
             5.4648946975e-5, [0.37541005, 1.93584691, -1.46468714, 0.01286753464, 0.02212269966]),
        _fit("osborne-2", Model.OSBORNE_2, [(0, 2)] * 5 + [(0, 10)] * 3 + [(0, 6.4)] * 3,
             4.01377362935e-2,
             [1.309977, 0.431554, 0.633662, 0.599431, 0.754183, 0.904289, 1.365812, 4.823699, 2.398685, 4.568875,
              5.675341]),
        _fit("ratkowsky", Model.RATKOWSKY, [(100, 1000), (0, 10), (0, 2), (0.1, 5)],
             8786.404907963, [699.6415127, 5.2771253, 0.75962938, 1.27924839]),
        _fit("bard", Model.BARD, [(-1, 1), (0.01, 10), (0.01, 10)],
             8.21487730658e-3, [0.08241056, 1.133036, 2.343695]),
        _fit("solar-double-diode", Model.SOLAR_CELL, cell + diode * 2,
             9.8248485179e-4, [0.76078108, 0.03674043, 55.485443, 0.22597418, 1.45101673, 0.74934834, 2]),
    ]
    # fmt: on
