"""The crossovers of differential evolution. After an adapt operator, each member has its own rate."""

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


@bare_kernel
def _mix(island: Island, member: int, parent: Floats, rate: float) -> None:
    """Keep one gene of the mutant, and each other with chance `rate`. Notes the share that was kept."""
    mutant, rng, dim = island.trial[member], island.rng, island.dim
    adapted = len(island.rate) == len(island.x)
    rate = island.rate[member] if adapted else rate
    surely, kept = int(rng.random() * dim), 0
    for axis in range(dim):
        keep = (rng.random() < rate) | (axis == surely)
        own, inherited = mutant[axis], parent[axis]
        mutant[axis] = own if keep else inherited
        kept += keep
    if adapted:
        island.rate[member] = kept / dim


@bare_kernel
def _mix_all(island: Island, rate: float) -> None:
    for member in range(len(island.x)):
        _mix(island, member, island.x[member], rate)


@bare_kernel
def _splice(x: Floats, trial: Floats, rates: Floats, rate: float, rng: Any) -> None:
    count, dim = x.shape
    adapted, per_log = len(rates) == count, 1 / math.log(rate)
    for member in range(count):
        if adapted:
            rate, per_log = rates[member], 1 / math.log(rates[member])
        # The run's length is geometric, so one draw gives it.
        extra = -rng.standard_exponential() * per_log if 0 < rate < 1 else dim * (rate >= 1)
        first, length = int(rng.random() * dim), 1 + int(min(extra, dim - 1))
        for axis in range(dim):
            keep = ((axis >= first) & (axis < first + length)) | (axis < first + length - dim)
            own, inherited = trial[member, axis], x[member, axis]
            trial[member, axis] = own if keep else inherited
        if adapted:
            rates[member] = length / dim


@operator("cross", rate=_RATE)
def binomial(island: Island, knobs: Knobs) -> None:
    """Keeps one gene of the mutant, and each other with chance `rate`; the rest are the member's."""
    _mix_all(island, knobs.rate)


@operator("cross", rate=_RATE)
def exponential(island: Island, knobs: Knobs) -> None:
    """Keeps a run of the mutant's genes, which wraps round and goes on with chance `rate`."""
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
    archived = archive_size(island) if knobs.archive else 0
    leaders = min(max(round(knobs.elite * len(x)), 2), len(x))
    for member in range(len(x)):
        rank = int(rng.random() * (leaders + round(knobs.elite * archived)))
        parent = x[order[rank]] if rank < leaders else island.archive[int(rng.random() * archived)]
        _mix(island, member, parent, knobs.rate)
