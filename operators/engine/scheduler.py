"""Which island gets the next evaluations: each in proportion to its recent progress per evaluation."""

import math

import numpy as np

from ...jit.kernels import bare_kernel, kernel
from ...jit.structs import borrow
from ...problems.arrays import Floats
from .island import INFEASIBLE, Island
from .tables import Engine, Lane

# The weight of an island that makes no progress; one that improves at every `dim` evaluations has about 0.5.
IDLE_WEIGHT = 0.03
_ROUNDING = 1e-14


@bare_kernel
def credit_improvement(engine: Engine, lane: Lane, before: float) -> None:
    """Credit a lane for moving the best cost, by the size of the step against recent ones: no scale enters."""
    after = engine.shared.best_cost
    step = before - after
    if not step > _ROUNDING * abs(after):
        return
    gain = 0.5
    if before >= INFEASIBLE > after or before == np.inf:
        engine.log_pace = np.nan
    elif math.isnan(engine.log_pace):
        engine.log_pace = math.log(step)
    else:
        surprise = math.log(step) - engine.log_pace
        gain = 1 / (1 + math.exp(-surprise))
        engine.log_pace += (0.7 if surprise > 0 else 0.3) * surprise
    lane.gained += gain
    lane.merit += gain
    lane.fruitless = 0
    engine.improved_at = engine.shared.evaluations


@bare_kernel
def progress(lane: Lane, dim: int) -> float:
    return float(IDLE_WEIGHT + lane.gained * (dim + 1) / (lane.spent + dim + 1))


@bare_kernel
def _weight(lane: Lane, dim: int) -> float:
    return float(max(lane.share * lane.priority * progress(lane, dim), lane.least_weight))


@bare_kernel
def _is_open(lane: Lane, evaluations: int) -> bool:
    return bool(not (lane.asleep or lane.closed) and evaluations >= lane.opens_at)


@kernel
def unsteered_claims(engine: Engine, claims: Floats) -> None:
    """Write each lane's weight without the controller's priority; 0 while it is closed."""
    for index in range(len(engine.lanes)):
        lane = engine.lanes[index]
        claims[index] = _is_open(lane, engine.shared.evaluations) * _weight(lane, engine.shared.dim) / lane.priority


@bare_kernel
def settle_generation(engine: Engine, lane: Lane, island: Island) -> None:
    """Book a finished generation: its lane pays, and every open lane earns its share of the cost."""
    lanes, dim, evaluations = engine.lanes, island.dim, engine.shared.evaluations
    cost = island.evaluations - lane.evaluations_seen
    lane.evaluations_seen = island.evaluations
    lane.last_cost = max(cost, 1)
    lane.idle = 0 if cost else lane.idle + 1
    lane.fruitless += cost
    fading = 1 - lane.last_cost / (4 * lane.last_cost + 4 * (dim + 1))
    lane.spent = (lane.spent + cost) * fading
    lane.gained *= fading
    step = lane.attempt_best - island.best_cost
    lane.attempt_pace = lane.attempt_pace * fading + (step if step < INFEASIBLE else 0.0)
    lane.attempt_best, lane.lowest = island.best_cost, min(lane.lowest, island.best_cost)
    if len(lanes) == 1:
        return
    total = 0.0
    for index in range(len(lanes)):
        if _is_open(lanes[index], evaluations):
            total += _weight(lanes[index], dim)
    for index in range(len(lanes)):
        if _is_open(lanes[index], evaluations):
            lanes[index].credit += lane.last_cost * _weight(lanes[index], dim) / total
    lane.credit -= lane.last_cost


@bare_kernel
def _secure_constraint_readers(engine: Engine) -> None:
    """They approach the optimum through infeasible points, which earn no credit; so they match all the others."""
    lanes, shared, others = engine.lanes, engine.shared, 0.0
    for index in range(len(lanes)):
        if _is_open(lanes[index], shared.evaluations) and not lanes[index].reads_constraints:
            others += _weight(lanes[index], shared.dim)
    for index in range(len(lanes)):
        lanes[index].least_weight = others * lanes[index].reads_constraints


@bare_kernel
def choose_lane(engine: Engine) -> int:
    """The free lane that is nearest to having earned its next generation, or -1 if the batch must go first."""
    lanes, shared = engine.lanes, engine.shared
    if shared.constraints:
        _secure_constraint_readers(engine)
    while True:
        chosen, soonest = -1, np.inf
        for index in range(len(lanes)):
            lane = lanes[index]
            # A sleeper wakes when others have moved the best point, but not at every step that they take.
            if lane.asleep and shared.best_cost < lane.slept_at and not borrow(lane.island, Island).retired:
                lane.asleep, borrow(lane.island, Island).revisits = False, False
            if lane.waiting or not _is_open(lane, shared.evaluations):
                continue
            if lane.slot > lane.first + 1 or borrow(lane.island, Island).resumed:
                return index  # It is in the middle of a generation.
            due = (lane.last_cost - lane.credit) / _weight(lane, shared.dim)
            if chosen < 0 or due < soonest:
                chosen, soonest = index, due
        if chosen >= 0 or engine.pending:
            return chosen
        _open_next(engine)


@bare_kernel
def _open_next(engine: Engine) -> None:
    """With nothing to run, open the lane whose turn is nearest: an awake one first, a retired one last."""
    lanes = engine.lanes
    chosen, lowest = 0, np.inf
    for index in range(len(lanes)):
        lane = lanes[index]
        rank = lane.opens_at + 1e12 * (lane.asleep + borrow(lane.island, Island).retired)
        if rank < lowest and not lane.closed:
            chosen, lowest = index, rank
    lanes[chosen].asleep, lanes[chosen].opens_at = False, 0
