"""Give each member of a differential evolution a scale F and a crossover rate CR, learned from the last trials."""

import math
from typing import Any

import numpy as np

from ....jit.kernels import bare_kernel
from ....jit.structs import Vector
from ....problems.arrays import Floats
from ...engine.island import Island, Knobs
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..members import AttemptMemory, attempt_progress, is_new_attempt, success_share

_SHIFTS: dict[str, Any] = {
    "scale_shift": Knob(-0.3, 0.3, 0, designed=False),
    "rate_shift": Knob(-0.5, 0.5, 0, designed=False),
}
_LSHADE, _JSO = range(2)
_SHADE_SPREAD = 0.1  # Of the Cauchy distribution of F, and of the normal one of CR.
_SRTDE_SIGMA_F, _SRTDE_SIGMA_CR = 0.02, 0.05


class SuccessRateMemory(AttemptMemory):
    M_CR: Vector
    k: int  # The next slot to be written.


class SuccessHistoryMemory(SuccessRateMemory):
    M_F: Vector
    drawn_CR: Vector  # A crossover overwrites `island.rate`.


@bare_kernel
def lehmer_mean(values: Floats, gain: Floats) -> float:
    """mean_WL of Tanabe and Fukunaga (2014), weighted by the gains; -1 if nothing gained."""
    if len(values) != len(gain):
        return -1.0
    weights = total = squares = 0.0
    for member in range(len(gain)):
        weight = gain[member] if gain[member] > 0 else 0.0
        weights += weight
        total += weight * values[member]
        squares += weight * values[member] ** 2
    if not 0 < weights < np.inf:
        return -1.0
    return min(squares / total, 1.0) if total > 0 else 0.0


@bare_kernel
def _draw_from_history(island: Island, knobs: Knobs, memory: SuccessHistoryMemory) -> None:
    rng, progress = island.rng, attempt_progress(island, memory) if knobs.rules == _JSO else 1.0
    max_F = 0.7 if progress < 0.6 else 1.0  # jSO's limits (Brest et al. 2017), which have ended at a progress of 1.
    min_CR = 0.7 if progress < 0.25 else 0.6 if progress < 0.5 else 0.0
    for member in range(len(island.x)):
        r, F = int(rng.random() * knobs.slots), 0.0
        while F <= 0:
            F = memory.M_F[r] + knobs.scale_shift + _SHADE_SPREAD * math.tan(math.pi * (rng.random() - 0.5))
        CR = memory.M_CR[r] + knobs.rate_shift + _SHADE_SPREAD * rng.standard_normal()
        island.scale[member] = min(F, max_F)
        island.rate[member] = memory.drawn_CR[member] = min(max(CR, min_CR), 1.0)


@operator(
    "adapt",
    memory=SuccessHistoryMemory,
    rules=Knob.choice("lshade", "jso"),
    slots=Knob(2, 100, 6, integer=True, steered=False, designed=False),
    **_SHIFTS,
)
def success_history(island: Island, knobs: Knobs, memory: SuccessHistoryMemory) -> None:
    """Draws scales and rates about the means of those that succeeded in the last `slots` generations.

    The rules are L-SHADE's (Tanabe and Fukunaga 2014), except that a rate of 0 is not final. jSO's (Brest et al.
    2017) hold one slot at 0.9, average each slot with its past, and early in an attempt keep scales low and rates
    high. The shifts are added to the means.
    """
    jso = knobs.rules == _JSO
    if is_new_attempt(island, memory):
        memory.M_F = np.full(knobs.slots, 0.3 if jso else 0.5)
        memory.M_CR, memory.k = np.full(knobs.slots, 0.8 if jso else 0.5), 0
        if jso:
            memory.M_F[-1] = memory.M_CR[-1] = 0.9
    else:
        mean_F, mean_CR = lehmer_mean(island.scale, island.gain), lehmer_mean(memory.drawn_CR, island.gain)
        if mean_F >= 0 and mean_CR >= 0:
            past, k = 0.5 if jso else 0.0, memory.k
            memory.M_F[k] = past * memory.M_F[k] + (1 - past) * mean_F
            memory.M_CR[k] = past * memory.M_CR[k] + (1 - past) * mean_CR
            memory.k = (k + 1) % (knobs.slots - 1 if jso else knobs.slots)
    count = len(island.x)
    island.scale, island.rate, memory.drawn_CR = np.empty(count), np.empty(count), np.empty(count)
    _draw_from_history(island, knobs, memory)


@operator(
    "adapt",
    memory=SuccessRateMemory,
    slots=Knob(1, 100, 5, integer=True, steered=False, designed=False),
    **_SHIFTS,
)
def success_rate(island: Island, knobs: Knobs, memory: SuccessRateMemory) -> None:
    """Sets the scale from the share of trials that succeed, as in L-SRTDE (Stanovov and Semenkin 2024).

    Rates are drawn about the share of genes that successful trials took from their mutants, in the last `slots`
    generations. The shifts are added to the means.
    """
    if is_new_attempt(island, memory):
        memory.M_CR, memory.k = np.full(knobs.slots, 1.0), 0
    else:
        mean_CR = lehmer_mean(island.rate, island.gain)
        if mean_CR >= 0:
            memory.M_CR[memory.k] = (memory.M_CR[memory.k] + mean_CR) / 2
            memory.k = (memory.k + 1) % knobs.slots
    count, rng, M_CR = len(island.x), island.rng, memory.M_CR
    F, CR = np.empty(count), np.empty(count)
    mean_F = 0.4 + 0.25 * math.tanh(5 * success_share(island)) + knobs.scale_shift  # The paper's formula.
    for member in range(count):
        F[member] = mean_F + _SRTDE_SIGMA_F * rng.standard_normal()
        drawn = M_CR[int(rng.random() * len(M_CR))] + knobs.rate_shift + _SRTDE_SIGMA_CR * rng.standard_normal()
        CR[member] = min(max(drawn, 0.0), 1.0)
    island.scale, island.rate = F, CR
