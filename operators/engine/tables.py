"""The engine's own state: a pipeline laid out as tables, which Python builds and the compiled loop reads."""

from typing import Any, TypeAlias

import numpy as np
from numba import from_dtype

from ...jit.structs import COUNT, FLAG, INDICES, MATRIX, REAL, VECTOR, layout
from .island import SHARED

Engine: TypeAlias = Any
Table: TypeAlias = Any


def _record(counts: str, reals: str = "") -> np.dtype[np.void]:
    return np.dtype([*((name, np.int64) for name in counts.split()), *((name, np.float64) for name in reals.split())])


# One operator of one island. `entry` is 0 for plain Python; `options` is the size of the menu that begins here.
SLOT = _record("entry knobs memory options next evaluates checked", "preference")

# What the engine checks after a plug-in has run.
ANY_SHAPE, ONE_TRIAL_EACH, ONE_COST_EACH = 1, 2, 3

# One island: its slots, where it stands, and the record of its progress.
LANE = _record(
    "island first restart end slot waiting asleep opens_at evaluations_seen last_cost idle fruitless wins repeats"
    " reads_constraints",
    "share priority least_weight credit gained spent merit slept_at run_best_seen run_pace",
)

# One output of the controller. `target` is a place among the knobs, a slot or a lane, by `kind`.
CONTROL = _record("lane column kind target log", "low high base")
PRIORITY, PREFERENCE, REAL_KNOB, INTEGER_KNOB = range(4)

# What the loop and Python tell each other.
STATUS, CURRENT, ANSWER, EVALUATIONS, GENERATIONS = range(5)
FINISHED, NEEDS_VALUES, NEEDS_OPERATOR, NEEDS_ACTIONS, BREATHING, MISSHAPEN, STUCK = range(7)

UNCONTROLLED, BY_WEIGHTS, BY_PYTHON = range(3)

ENGINE = layout(
    shared=SHARED,
    slots=from_dtype(SLOT)[::1],
    lanes=from_dtype(LANE)[::1],
    knobs=VECTOR,
    integer_knobs=INDICES,  # The same bytes.
    registers=INDICES,
    target=REAL,
    pending=COUNT,
    # The problem. `objective` is 0 when Python evaluates.
    space=MATRIX,
    objective=COUNT,
    reals=VECTOR,
    ints=INDICES,
    # Progress of the best point.
    typical_cost=REAL,
    log_pace=REAL,
    improved_at=COUNT,
    # The controller.
    control=COUNT,
    undecided=FLAG,
    controls=from_dtype(CONTROL)[::1],
    hidden=MATRIX,
    heads=MATRIX,
    inputs=MATRIX,
    actions=MATRIX,
)
