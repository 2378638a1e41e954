"""How a search stands at a checkpoint, for whoever designs its next stage."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...jit.kernels import kernel
from ...jit.structs import borrow
from ...problems.arrays import Floats, Ints
from ..pipeline.text import Chain
from .controller import decades, log_age
from .island import Island
from .scheduler import progress
from .tables import Engine

# Each is about 0 in the middle of its usual range, and none changes when costs are shifted or scaled.
ISLAND_MEASURES = (
    "open",
    "evaluation_share",
    "progress",
    "attempt_age",
    "attempt_gap",  # From the attempt's best cost to the episode's.
    "gap",  # From the best of all its attempts.
    "restarts",
    "winning_attempts",
    "repeated_results",
    "confidence",
    "radius",
)
_RECENT = 64


class Survey(NamedTuple):
    """Costs are the engine's ordering keys, and points lie in the unit cube."""

    chains: Sequence[Chain]
    islands: Floats  # a row of ISLAND_MEASURES for each of the chains
    evaluations: int
    budget: int
    typical_cost: float
    noisy: bool
    failure_rate: float
    best_x: Floats
    best_cost: float
    trace_evaluations: Ints
    trace_costs: Floats
    optima: Floats  # where attempts have ended
    optima_cost: Floats
    recent_x: Floats  # the latest evaluations
    recent_cost: Floats


def take_survey(engine: int, chains: Sequence[Chain]) -> Survey:
    islands = np.empty((len(chains), len(ISLAND_MEASURES)))
    *facts, x, keys, oldest, settled = _read(engine, islands)
    rows = np.arange(max(oldest, settled - _RECENT), settled) % len(keys)
    return Survey._make([chains, islands, *facts, x[rows], keys[rows]])


@kernel
def _read(
    address: int, rows: Floats
) -> tuple[int, int, float, bool, float, Floats, float, Ints, Floats, Floats, Floats, Floats, Floats, int, int]:
    engine = borrow(address, Engine)
    log, shared = engine.log, engine.shared
    best, spent = shared.best_cost, shared.evaluations
    for index in range(len(rows)):
        lane, island, row = engine.lanes[index], borrow(engine.lanes[index].island, Island), rows[index]
        row[0] = -1.0 if lane.closed else 0.3 if lane.asleep else 1.0
        row[1] = math.sqrt(island.evaluations / spent)
        row[2] = 2 * math.sqrt(progress(lane, shared.dim)) - 1
        row[3] = log_age(island.run_evaluations, shared.dim)
        row[4] = decades(island.best_cost - best, engine.typical_cost - best, 8)
        row[5] = decades(lane.lowest - best, engine.typical_cost - best, 8)
        row[6] = math.log(1 + island.restarts) / 3
        row[7] = lane.wins / (lane.wins + 2)
        row[8] = lane.repeats / (island.restarts + 1)
        row[9] = 2 * island.confidence - 1 if 0 <= island.confidence <= 1 else 0.0
        row[10] = decades(island.radius, 0.3, 6)
    steps, optima = log.trace_count, log.optima_count
    return (
        spent,
        shared.budget,
        engine.typical_cost,
        shared.noisy,
        shared.failure_rate,
        shared.best_x,
        best,
        log.trace_evaluations[:steps],
        log.trace_costs[:steps],
        log.optima[:optima],
        log.optima_cost[:optima],
        log.x,
        log.keys,
        log.oldest,
        log.settled_below,
    )
