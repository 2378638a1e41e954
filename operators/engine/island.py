"""What an operator sees: its island, and what all islands share. docs/operators.md describes each field.

Points lie in the unit cube. A `cost` here is the engine's ordering key, so operators only ever compare numbers:
feasible costs come first, then infeasible points by their violation, then failures as infinity.
"""

from typing import Any, TypeAlias

import numpy as np

from ...jit.structs import Indices, Matrix, Struct, Vector

# What an operator may answer. None means GO_ON.
GO_ON, EVALUATE, CONVERGED = 0, 1, 2

INFEASIBLE = 1e100

Knobs: TypeAlias = Any  # A record with one field for each knob that the operator declares.


class Traits(Struct):
    """What the episode knows of its objective."""

    noisy: bool  # Or too rough for finite differences.
    noise_known: bool
    noise: float  # The standard deviation of the cost near the best point.
    input_resolution: float  # In the unit cube.
    output_resolution: float
    roughness: float
    failure_rate: float


class Shared(Traits):
    """What all islands of an episode see."""

    dim: int
    budget: int
    evaluations: int
    batch: int
    islands: Indices  # Addresses, for `library.common.neighbour`.
    space: Matrix  # The table that maps the unit cube to the box.
    integer_steps: Vector  # The width of one step of each integer variable; 0 for the others.
    choices: Indices  # The number of options of each variable whose values have no order; 0 for the others.
    constraints: int
    residuals: int  # How many a least-squares objective returns; 0 for any other.
    log: int  # The address of the evaluation log, which plug-ins cannot follow.
    best_x: Vector
    best_cost: float
    best_values: Vector
    best_frame: Matrix  # The frame that was learned at the best point; empty if none.
    sample_x: Matrix  # Best first.
    sample_cost: Vector
    history_x: Matrix  # The plug-ins' copy of the latest entries of the log.
    history_cost: Vector
    history_count: int


class Island(Struct):
    """A population or a single search, and what its operators pass to each other."""

    shared: Shared
    rng: np.random.Generator
    dim: int
    index: int
    # The population, and the points proposed this generation.
    x: Matrix
    cost: Vector
    trial: Matrix
    trial_cost: Vector
    trial_values: Matrix  # The objective's own cost and constraint values.
    # Where and how large the attempt begins. A restart operator may set them for the next one.
    wants_population: bool
    size: int
    origin: Vector
    radius: float
    # Between the operators of differential evolution.
    scale: Vector
    rate: Vector
    gain: Vector
    archive: Matrix
    archived: int
    # Between a strategy and its model. Steps are `radius * z @ frame`; an empty frame is the identity.
    frame: Matrix
    hint: Vector
    hint_covariance: Matrix
    hint_weight: float
    confidence: float  # How well the island's model of the objective holds, from 0 to 1.
    retired: bool  # Set by an operator that cannot help on this problem.
    # Kept by the engine. An attempt lasts from one start to the next.
    resumed: bool
    trial_ids: Indices  # In the log.
    converged: bool
    generation: int
    restarts: int
    revisits: bool  # A start at the best point would only repeat earlier work.
    evaluations: int
    run_evaluations: int  # Those of this attempt.
    stalled: int  # Evaluations since the attempt's best improved.
    best_x: Vector
    best_cost: float
