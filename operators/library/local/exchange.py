"""Exchange moves for integer variables under constraints, as ejection chains (Glover 1996) on measured effects.

A step of one variable usually breaks a constraint. So each step's effect on the cost and on every constraint is
measured once, and chains of steps whose effects cancel are found without evaluating anything.
"""

import numpy as np

from ....jit.kernels import bare_kernel, fast_kernel, kernel
from ....jit.structs import Indices, Matrix, Struct, Vector
from ....problems.arrays import Floats, Ints
from ....problems.unit_cube import snap_to_cells
from ...engine.island import CONVERGED, EVALUATE, GO_ON, Island, Knobs
from ...pipeline.knobs import Knob
from ...pipeline.registry import operator
from ..algebra import add_scaled
from ..common import copy_values, fresh_trials

_MOST_EFFECTS = 4_000_000  # 32 MB
_LONGEST_CHAIN, _CHAINS = 10, 8
_ROUNDING = 1e-9
_BASE, _PROBES, _CHAIN = range(3)


class ExchangeMemory(Struct):
    phase: int
    axes: Indices  # The integer ones. Move 2 k raises the k-th by one, and move 2 k + 1 lowers it.
    x: Vector
    values: Vector
    key: float
    effects: Matrix  # Of each move, on the cost and the constraints.
    targets: Vector  # Where each move leads from x; NaN at a bound.
    scales: Vector  # Of each output's effects.
    probed: Indices
    stale: bool  # The effects have mispredicted since x last moved.
    fresh: bool  # They were measured at x.
    predicted: Vector
    failures: int


@bare_kernel
def _next_cell(island: Island, x: Floats, axis: int, sign: float) -> float:
    """The coordinate of the next integer; NaN if there is none. On a log scale the cells differ in width."""
    here, found, step = x[axis], np.nan, island.shared.integer_steps[axis] / 16
    while step < 2 and np.isnan(found):
        x[axis], step = here + sign * step, 2 * step
        snap_to_cells(island.shared.space, x)
        found = x[axis] if x[axis] != here else np.nan
    x[axis] = here
    return found


@kernel
def _move_to(island: Island, memory: ExchangeMemory) -> None:
    x, old = island.trial[0].copy(), memory.x
    snap_to_cells(island.shared.space, x)
    for move in range(len(memory.targets)):
        axis = memory.axes[move // 2]
        if not len(old) or x[axis] != old[axis]:
            memory.targets[move] = _next_cell(island, x, axis, 1 - 2 * (move % 2))
    memory.x, memory.values, memory.key = x, island.trial_values[0].copy(), island.trial_cost[0]
    memory.fresh, memory.failures = False, 0


@kernel
def _ask_probes(island: Island, memory: ExchangeMemory) -> int:
    memory.probed, memory.phase = np.flatnonzero(memory.targets == memory.targets), _PROBES
    trial = fresh_trials(island, len(memory.probed))
    for row, move in enumerate(memory.probed):
        copy_values(memory.x, trial[row])
        trial[row, memory.axes[move // 2]] = memory.targets[move]
    return EVALUATE


@kernel
def _read_probes(island: Island, memory: ExchangeMemory) -> None:
    """A move that a bound forbids here is taken to undo its opposite."""
    effects, scales = np.zeros((len(memory.targets), len(memory.values))), np.full(len(memory.values), 1e-300)
    for row, move in enumerate(memory.probed):
        for output in range(len(scales)):
            effect = effects[move, output] = island.trial_values[row, output] - memory.values[output]
            if np.isnan(memory.targets[move ^ 1]):
                effects[move ^ 1, output] = -effect
            scales[output] = abs(effect) if scales[output] < abs(effect) < np.inf else scales[output]
    memory.effects, memory.scales, memory.stale, memory.fresh = effects, scales, False, True


@bare_kernel
def _shortfall(memory: ExchangeMemory, values: Floats, effects: Floats) -> float:
    total = 0.0
    for j in range(1, len(values)):
        total += max(-(values[j] + effects[j]) / memory.scales[j] - _ROUNDING, 0.0)
    return total


@fast_kernel
def _chain(island: Island, memory: ExchangeMemory, moves: Ints, values: Floats) -> int:
    """Begin at random, then add the move that best mends the constraints until they hold; returns the length.

    `values` ends as the prediction. A random weight on the cost, and some noise, make each chain another.
    """
    rng, effects, used = island.rng, memory.effects, np.zeros(len(memory.axes))
    copy_values(memory.values, values)
    weight, nothing = rng.random() * 0.5 / memory.scales[0], np.zeros(len(values))
    for length in range(len(moves)):
        chosen, lowest = -1, np.inf
        for move in range(len(effects)):
            if not (used[move // 2] or np.isnan(memory.targets[move])):
                rank = weight * effects[move, 0] + rng.random() * (0.1 if length else 1.0)
                if rank < lowest and (length or len(moves) > _LONGEST_CHAIN):
                    rank += _shortfall(memory, values, effects[move])
                chosen, lowest = (move, rank) if rank < lowest else (chosen, lowest)
        if chosen < 0:
            return length
        moves[length], used[chosen // 2] = chosen, 1
        add_scaled(values, 1.0, effects[chosen])
        if not _shortfall(memory, values, nothing):
            return length + 1
    return len(moves)


@fast_kernel
def _ask_chain(island: Island, memory: ExchangeMemory) -> int:
    """The most promising of a few chains. From an infeasible point they may be as long as there are variables."""
    values, nothing = np.empty(len(memory.values)), np.zeros(len(memory.values))
    broken = _shortfall(memory, memory.values, nothing) > 0
    moves, trial = np.empty(_LONGEST_CHAIN + broken * len(memory.axes), np.int64), fresh_trials(island, 1)[0]
    best, memory.predicted, memory.phase = (np.inf, np.inf), memory.values, _CHAIN
    copy_values(memory.x, trial)
    for _ in range(1 if broken else _CHAINS):
        length = _chain(island, memory, moves, values)
        rank = _shortfall(memory, values, nothing), values[0]
        if rank < best:
            best, memory.predicted = rank, values.copy()
            copy_values(memory.x, trial)
            for move in moves[:length]:
                trial[memory.axes[move // 2]] = memory.targets[move]
    return EVALUATE


@kernel
def _read_chain(island: Island, memory: ExchangeMemory) -> None:
    values, miss = island.trial_values[0], 0.0
    for output in range(len(values)):
        change = abs(memory.predicted[output] - memory.values[output]) + _ROUNDING * memory.scales[output]
        miss = max(miss, abs(values[output] - memory.predicted[output]) / change)
    island.confidence += 0.2 * ((miss < 0.5) - island.confidence)
    memory.stale |= not miss < 0.5
    if island.trial_cost[0] < memory.key:
        _move_to(island, memory)
    else:
        memory.failures += 1


@operator(
    "search",
    memory=ExchangeMemory,
    reads_constraints=True,
    patience=Knob(0.1, 100, 1, log=True, steered=False, designed=False),
)
def exchange(island: Island, knobs: Knobs, memory: ExchangeMemory) -> int:
    """Steps several integer variables at once, so that the constraints go on holding while the cost falls.

    An attempt ends after `patience` fruitless chains for each integer variable. Real variables stay as they are.
    """
    if island.resumed:
        if memory.phase == _PROBES:
            _read_probes(island, memory)
        elif memory.phase == _CHAIN:
            _read_chain(island, memory)
        elif island.trial_cost[0] == np.inf:
            return CONVERGED
        else:
            _move_to(island, memory)
        island.x, island.cost = island.best_x.reshape((1, island.dim)).copy(), np.full(1, island.best_cost)
        return GO_ON
    if island.generation == 0:  # The start has left only its cost.
        memory.axes, memory.x, memory.phase = np.flatnonzero(island.shared.integer_steps), np.empty(0), _BASE
        memory.targets = np.empty(2 * len(memory.axes))
        if not 0 < len(memory.targets) * (island.shared.constraints + island.dim) <= _MOST_EFFECTS:
            island.retired = True
            return CONVERGED
        copy_values(island.best_x, fresh_trials(island, 1)[0])
        return EVALUATE
    tries = 2 + knobs.patience * len(memory.axes)
    if memory.effects.shape[1] != len(memory.values) or (memory.stale and not memory.fresh and memory.failures > 2):
        return _ask_probes(island, memory)
    return _ask_chain(island, memory) if memory.failures < tries else CONVERGED
