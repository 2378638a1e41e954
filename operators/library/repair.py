"""Ways to bring a trial's genes back into the box."""

from ...jit.kernels import bare_kernel
from ...problems.arrays import Floats
from ..engine.island import Island, Knobs
from ..pipeline.registry import operator

_CLIP, _RESAMPLE, _WRAP, _REFLECT, _MIDPOINT = range(5)


@bare_kernel
def _count_outside(point: Floats) -> int:
    outside = 0
    for axis in range(len(point)):
        outside += (point[axis] < 0) | (point[axis] > 1)
    return outside


@bare_kernel
def _repair(island: Island, rule: int) -> None:
    x, trial, rng = island.x, island.trial, island.rng
    for member in range(len(trial)):
        if not _count_outside(trial[member]):
            continue
        for axis in range(island.dim):
            value = trial[member, axis]
            if value < 0 or value > 1:
                bound = 0.0 if value < 0 else 1.0
                if rule == _CLIP:
                    trial[member, axis] = bound
                elif rule == _RESAMPLE:
                    trial[member, axis] = rng.random()
                elif rule == _WRAP:
                    trial[member, axis] = value % 1
                elif rule == _REFLECT:
                    trial[member, axis] = 1 - abs(value % 2 - 1)
                else:
                    trial[member, axis] = (x[member, axis] + bound) / 2


@operator("repair")
def clip(island: Island, knobs: Knobs) -> None:
    """Moves a gene to the bound that it crossed."""
    _repair(island, _CLIP)


@operator("repair")
def resample(island: Island, knobs: Knobs) -> None:
    """Draws a gene afresh, anywhere between its bounds."""
    _repair(island, _RESAMPLE)


@operator("repair")
def wrap(island: Island, knobs: Knobs) -> None:
    """Lets a gene re-enter at the opposite bound."""
    _repair(island, _WRAP)


@operator("repair")
def reflect(island: Island, knobs: Knobs) -> None:
    """Mirrors a gene at the bounds until it is inside."""
    _repair(island, _REFLECT)


@operator("repair")
def midpoint(island: Island, knobs: Knobs) -> None:
    """Puts a gene halfway between the member's and the bound that it crossed."""
    _repair(island, _MIDPOINT)
