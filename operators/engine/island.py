"""What an operator sees: its island, and what all islands share. docs/operators.md describes each field.

Points lie in the unit cube. A `cost` here is the engine's ordering key, so operators only ever compare numbers:
feasible costs come first, then infeasible points by their violation, then failures as infinity.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import typeof

from ...jit.structs import COUNT, FLAG, INDICES, MATRIX, REAL, VECTOR, layout

# What an operator may answer. None means GO_ON.
GO_ON, EVALUATE, CONVERGED = 0, 1, 2

INFEASIBLE = 1e100

# Structs have no static type; these names say which one is meant.
Island: TypeAlias = Any
Shared: TypeAlias = Any
Knobs: TypeAlias = Any
Memory: TypeAlias = Any

SHARED = layout(
    dim=COUNT,
    budget=COUNT,
    evaluations=COUNT,
    batch=COUNT,
    islands=INDICES,  # Addresses, for `library.common.neighbour`.
    integer_steps=VECTOR,  # The width of one step of each integer variable; 0 for the others.
    constraints=COUNT,
    noisy=FLAG,
    noise_known=FLAG,
    best_x=VECTOR,
    best_cost=REAL,
    best_values=VECTOR,
    best_frame=MATRIX,  # The frame that was learned at the best point; empty if none.
    sample_x=MATRIX,  # Best first.
    sample_cost=VECTOR,
    history_x=MATRIX,  # A ring of the latest evaluated points; kept only for plug-ins.
    history_cost=VECTOR,
    history_count=COUNT,
    trace_evaluations=INDICES,
    trace_costs=VECTOR,
    trace_count=COUNT,
)

ISLAND = layout(
    shared=SHARED,
    rng=typeof(np.random.default_rng(0)),
    dim=COUNT,
    index=COUNT,
    # The population, and the points proposed this generation.
    x=MATRIX,
    cost=VECTOR,
    trial=MATRIX,
    trial_cost=VECTOR,
    trial_values=MATRIX,  # The objective's own cost and constraint values.
    # Where and how large the run begins. A restart operator may set them for the next one.
    wants_population=FLAG,
    size=COUNT,
    origin=VECTOR,
    radius=REAL,
    # Between the operators of differential evolution.
    scale=VECTOR,
    rate=VECTOR,
    gain=VECTOR,
    archive=MATRIX,
    archived=COUNT,
    # Between a strategy and its model. Steps are `radius * z @ frame`; an empty frame is the identity.
    frame=MATRIX,
    hint=VECTOR,
    hint_covariance=MATRIX,
    hint_weight=REAL,
    confidence=REAL,  # How well the island's model of the objective holds, from 0 to 1.
    retired=FLAG,  # Set by an operator that cannot help on this problem.
    # Kept by the engine. A run lasts from one start to the next.
    resumed=FLAG,
    converged=FLAG,
    generation=COUNT,
    restarts=COUNT,
    revisits=FLAG,  # A start at the best point would only repeat earlier work.
    evaluations=COUNT,
    run_evaluations=COUNT,
    stalled=COUNT,  # Evaluations since the run's best improved.
    best_x=VECTOR,
    best_cost=REAL,
)
