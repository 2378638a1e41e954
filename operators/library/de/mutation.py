"""The mutations of differential evolution (Storn and Price 1997), as one operator."""

import math

import numpy as np

from ....jit.kernels import bare_kernel
from ....problems.arrays import Ints
from ...engine.island import Island, Knobs
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..common import best_index, fresh_trials, ranking
from ..members import AttemptMemory, archive_size, attempt_progress, is_new_attempt, success_share

_CURRENT_TO_BEST, _RAND, _BEST, _CURRENT_TO_RAND, _RAND_TO_BEST, _WEIGHTED = range(6)
_FIXED, _JSO, _SUCCESS = range(3)
_POOLED, _NO_ARCHIVE = range(2)
_OF_ISLAND, _OF_EPISODE = range(2)
# The places in `picks`, in the order in which they are drawn: the member, and its partners as `difference` names them.
_MEMBER, _R2, _R1, _R3, _R4, _R5 = range(6)
_TRIES = 40  # A population can be too small for distinct partners.


@bare_kernel
def _mutate(island: Island, knobs: Knobs, order: Ints, picks: Ints, elite: float, pull: float) -> None:
    x, archive, trial, scales, rng = island.x, island.archive, island.trial, island.scale, island.rng
    (count, dim), base, pairs, pressure = x.shape, knobs.base, knobs.pairs, knobs.pressure
    pooled = count + archive_size(island) if knobs.archive == _POOLED else count
    leaders = min(max(round(elite * count), 2), count) if elite > 0 else 1
    needed = _R5 if pairs == 2 else _R1 if base in (_CURRENT_TO_BEST, _BEST) else _R3
    covered, leader = 1 - math.exp(-pressure), island.shared.best_x
    for member in range(count):
        picks[_MEMBER] = member
        for place in range(1, needed + 1):
            for _ in range(_TRIES):
                draw = rng.random()
                pick = int(draw * (pooled if place == _R2 else count))
                if place == _R1 and pressure > 0:
                    pick = order[min(int(-math.log(1 - draw * covered) / pressure * count), count - 1)]
                picks[place], repeats = pick, 0
                for earlier in range(_R5):
                    repeats += (picks[earlier] == pick) & (earlier < place)
                if not repeats:
                    break
        if base != _RAND and base != _CURRENT_TO_RAND and knobs.leader == _OF_ISLAND:
            leader = x[order[int(rng.random() * leaders)]]
        F = scales[member] if len(scales) == count else knobs.scale
        v, x_i, x_r3, x_r1 = trial[member], x[member], x[picks[_R3]], x[picks[_R1]]
        x_r2 = x[picks[_R2]] if picks[_R2] < count else archive[picks[_R2] - count]
        if base in (_CURRENT_TO_BEST, _CURRENT_TO_RAND):
            guide = leader if base == _CURRENT_TO_BEST else x_r3
            for axis in range(dim):
                v[axis] = x_i[axis] + pull * F * (guide[axis] - x_i[axis]) + F * (x_r1[axis] - x_r2[axis])
        elif base == _WEIGHTED:
            for axis in range(dim):
                v[axis] = 0.5 + F * (x_r3[axis] - 0.5 + pull * (leader[axis] - x_r2[axis]))
        else:
            origin, x_r1 = leader if base == _BEST else x_r3, leader if base == _RAND_TO_BEST else x_r1
            for axis in range(dim):
                v[axis] = origin[axis] + F * (x_r1[axis] - x_r2[axis])
        if pairs == 2:
            for axis in range(dim):
                v[axis] += pull * F * (x[picks[_R4], axis] - x[picks[_R5], axis])


@operator(
    "mutate",
    memory=AttemptMemory,
    base=Knob.choice("current_to_best", "rand", "best", "current_to_rand", "rand_to_best", "weighted"),
    pairs=Knob(1, 2, 1, integer=True, steered=False, designed=False),
    scale=Knob(0, 1.2, 0.5, values=(0.35, 0.7, 0.9)),
    pull=Knob(0, 2, 1, designed=False),
    elite=Knob(0, 1, 0.11, values=(0.25, 0.5)),
    pressure=Knob(0, 10, 0, steered=False, values=(3,)),
    schedule=Knob.choice("fixed", "jso", "success"),
    archive=Knob.choice("pooled", "none", designed=False),
    leader=Knob.choice("island", "episode", designed=False),
)
def difference(island: Island, knobs: Knobs, memory: AttemptMemory) -> None:
    """Adds scaled differences of members to a base point.

    With the member x, distinct partners r, a leader p and F = `scale` (or the member's own, after an adapt
    operator), the bases give: current_to_best x + pull F (p - x) + F (r1 - r2); current_to_rand the same with r3 for
    p; rand r3 + F (r1 - r2); best p + F (r1 - r2); rand_to_best r3 + F (p - r2); weighted F (r3 + pull (p - r2)),
    about the centre of the box. `pairs=2` adds pull F (r4 - r5).

    The leader is one of the best `elite` share of the members, the very best at 0, or with `leader=episode` the best
    point of all islands. r1 is drawn with weight exp(-pressure rank / size). r2 may also come from the selection's
    archive, unless `archive=none`.
    `schedule=jso` halves `elite` over an attempt and takes `pull` from 0.7 to 1.2 times its value (Brest et al.
    2017); `schedule=success` multiplies `elite` by exp(-7 success rate) (Stanovov and Semenkin 2024).
    """
    is_new_attempt(island, memory)
    elite, pull = knobs.elite, knobs.pull
    if knobs.schedule == _JSO:
        progress = attempt_progress(island, memory)
        elite, pull = elite * (1 - progress / 2), pull * (0.7 if progress < 0.2 else 0.8 if progress < 0.4 else 1.2)
    elif knobs.schedule == _SUCCESS:
        elite *= math.exp(-7 * success_share(island))
    led = knobs.base != _RAND and knobs.base != _CURRENT_TO_RAND
    order = ranking(island.cost) if knobs.pressure > 0 or (led and elite > 0) else np.full(1, best_index(island.cost))
    fresh_trials(island, len(island.x))
    _mutate(island, knobs, order, np.zeros(_R5 + 1, np.int64), elite, pull)
