"""The crossovers of differential evolution (Storn and Price 1997). After `adapt`, each member has its own CR."""

import math
from typing import Any

from ....jit.kernels import bare_kernel
from ....problems.arrays import Floats
from ...engine.island import Island, Knobs
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..common import ranking
from ..members import archive_size

_RATE = Knob(0, 1, 0.9, values=(0.1, 0.5, 1))
_NO_ARCHIVE, _POOLED = range(2)


@bare_kernel
def _mix(island: Island, member: int, parent: Floats, CR: float) -> None:
    """Keep one gene of the mutant, and each other with chance `CR`. Notes the share that was kept."""
    mutant, rng, dim = island.trial[member], island.rng, island.dim
    adapted = len(island.rate) == len(island.x)
    CR = island.rate[member] if adapted else CR
    j_rand, kept = int(rng.random() * dim), 0
    for axis in range(dim):
        keep = (rng.random() < CR) | (axis == j_rand)
        own, inherited = mutant[axis], parent[axis]
        mutant[axis] = own if keep else inherited
        kept += keep
    if adapted:
        island.rate[member] = kept / dim


@bare_kernel
def _mix_all(island: Island, CR: float) -> None:
    for member in range(len(island.x)):
        _mix(island, member, island.x[member], CR)


@bare_kernel
def _splice(x: Floats, trial: Floats, rates: Floats, CR: float, rng: Any) -> None:
    count, dim = x.shape
    adapted, per_log = len(rates) == count, 1 / math.log(CR)
    for member in range(count):
        if adapted:
            CR, per_log = rates[member], 1 / math.log(rates[member])
        # The length L is geometric, so one draw gives it.
        extra = -rng.standard_exponential() * per_log if 0 < CR < 1 else dim * (CR >= 1)
        first, L = int(rng.random() * dim), 1 + int(min(extra, dim - 1))
        for axis in range(dim):
            keep = ((axis >= first) & (axis < first + L)) | (axis < first + L - dim)
            own, inherited = trial[member, axis], x[member, axis]
            trial[member, axis] = own if keep else inherited
        if adapted:
            rates[member] = L / dim


@operator("cross", rate=_RATE)
def binomial(island: Island, knobs: Knobs) -> None:
    """Keeps one gene of the mutant, and each other with chance `rate`; the rest are the member's."""
    _mix_all(island, knobs.rate)


@operator("cross", rate=_RATE)
def exponential(island: Island, knobs: Knobs) -> None:
    """Keeps a stretch of the mutant's genes, which wraps round and goes on with chance `rate`."""
    _splice(island.x, island.trial, island.rate, knobs.rate, island.rng)


@operator(
    "cross",
    rate=_RATE,
    elite=Knob(0, 1, 0.5, designed=False),
    archive=Knob.choice("none", "pooled", designed=False),
)
def elite_binomial(island: Island, knobs: Knobs) -> None:
    """Binomial crossover with one of the best `elite` share of the members (Biswas et al. 2021).

    With `archive=pooled`, the same share of the selection's archive, taken at random, joins those members.
    """
    x, order, rng = island.x, ranking(island.cost), island.rng
    archived = archive_size(island) if knobs.archive == _POOLED else 0
    leaders = min(max(round(knobs.elite * len(x)), 2), len(x))
    for member in range(len(x)):
        rank = int(rng.random() * (leaders + round(knobs.elite * archived)))
        parent = x[order[rank]] if rank < leaders else island.archive[int(rng.random() * archived)]
        _mix(island, member, parent, knobs.rate)
