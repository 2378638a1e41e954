"""Give each member of a differential evolution a scale and a crossover rate, learned from the last trials."""

import math
from typing import Any

import numpy as np

from ....jit.kernels import bare_kernel
from ....problems.arrays import Floats
from ...engine.island import Island, Knobs, Memory
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..members import RUN_MEMORY, is_new_run, run_progress, success_share

_SHIFTS: dict[str, Any] = {
    "scale_shift": Knob(-0.3, 0.3, 0, designed=False),
    "rate_shift": Knob(-0.5, 0.5, 0, designed=False),
}


@bare_kernel
def lehmer_mean(values: Floats, gain: Floats) -> float:
    """The sum of squares over the sum, both weighted by the gains; -1 if nothing gained."""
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
def _draw_from_history(island: Island, knobs: Knobs, memory: Memory) -> None:
    rng, progress = island.rng, run_progress(island, memory) if knobs.rules else 1.0
    highest_scale = 0.7 if progress < 0.6 else 1.0
    lowest_rate = 0.7 if progress < 0.25 else 0.6 if progress < 0.5 else 0.0
    for member in range(len(island.x)):
        slot, scale = int(rng.random() * knobs.slots), 0.0
        while scale <= 0:
            scale = memory.scales[slot] + knobs.scale_shift + 0.1 * math.tan(math.pi * (rng.random() - 0.5))
        rate = memory.rates[slot] + knobs.rate_shift + 0.1 * rng.standard_normal()
        island.scale[member] = min(scale, highest_scale)
        island.rate[member] = memory.drawn_rates[member] = min(max(rate, lowest_rate), 1.0)


@operator(
    "adapt",
    memory={**RUN_MEMORY, **dict.fromkeys(("scales", "rates", "drawn_rates"), "vector"), "slot": int},
    rules=Knob.choice("lshade", "jso"),
    slots=Knob(2, 100, 6, integer=True, steered=False, designed=False),
    **_SHIFTS,
)
def success_history(island: Island, knobs: Knobs, memory: Memory) -> None:
    """Draws scales and rates about the means of those that succeeded in the last `slots` generations.

    The rules are L-SHADE's (Tanabe and Fukunaga 2014), except that a rate of 0 is not final. jSO's (Brest et al.
    2017) hold one slot at 0.9, average each slot with its past, and early in a run keep scales low and rates high.
    The shifts are added to the means.
    """
    if is_new_run(island, memory):
        memory.scales = np.full(knobs.slots, 0.3 if knobs.rules else 0.5)
        memory.rates, memory.slot = np.full(knobs.slots, 0.8 if knobs.rules else 0.5), 0
        if knobs.rules:
            memory.scales[-1] = memory.rates[-1] = 0.9
    else:
        scale, rate = lehmer_mean(island.scale, island.gain), lehmer_mean(memory.drawn_rates, island.gain)
        if scale >= 0 and rate >= 0:
            past, slot = 0.5 * knobs.rules, memory.slot
            memory.scales[slot] = past * memory.scales[slot] + (1 - past) * scale
            memory.rates[slot] = past * memory.rates[slot] + (1 - past) * rate
            memory.slot = (slot + 1) % (knobs.slots - knobs.rules)
    count = len(island.x)
    island.scale, island.rate, memory.drawn_rates = np.empty(count), np.empty(count), np.empty(count)
    _draw_from_history(island, knobs, memory)


@operator(
    "adapt",
    memory={**RUN_MEMORY, "rates": "vector", "slot": int},
    slots=Knob(1, 100, 5, integer=True, steered=False, designed=False),
    **_SHIFTS,
)
def success_rate(island: Island, knobs: Knobs, memory: Memory) -> None:
    """Sets the scale from the share of trials that succeed, as in L-SRTDE (Stanovov and Semenkin 2024).

    Rates are drawn about the share of genes that successful trials took from their mutants, in the last `slots`
    generations. The shifts are added to the means.
    """
    if is_new_run(island, memory):
        memory.rates, memory.slot = np.full(knobs.slots, 1.0), 0
    else:
        rate = lehmer_mean(island.rate, island.gain)
        if rate >= 0:
            memory.rates[memory.slot] = (memory.rates[memory.slot] + rate) / 2
            memory.slot = (memory.slot + 1) % knobs.slots
    count, rng, means = len(island.x), island.rng, memory.rates
    scales, rates = np.empty(count), np.empty(count)
    mean_scale = 0.4 + 0.25 * math.tanh(5 * success_share(island)) + knobs.scale_shift
    for member in range(count):
        scales[member] = mean_scale + 0.02 * rng.standard_normal()
        rate = means[int(rng.random() * len(means))] + knobs.rate_shift + 0.05 * rng.standard_normal()
        rates[member] = min(max(rate, 0.0), 1.0)
    island.scale, island.rate = scales, rates
