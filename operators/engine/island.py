"""What an operator sees: its island, and what all islands share.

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
    """What all islands of an episode see.

    It is `island.shared`. A plug-in sees copies of these fields, and changing one is an error.

    Attributes:
        best_x, best_cost: The best point of all islands, and its cost.
        budget, evaluations: The episode's budget, and what is spent.
        batch: How many points can be evaluated at once.
        sample_x, sample_cost: The first sample, best first.
        history_x, history_cost, history_count: A ring of the latest 1,000 evaluated points, and how many have entered.
        integer_steps: The width of one step of each integer variable; 0 for the others.
        choices: The number of options of each variable without an order; 0 for the others.
        constraints, residuals: How many there are.
        noisy: Whether the objective is noisy, or too rough for finite differences.
        noise, roughness: A guess at the noise's deviation from one pair of points, and its ratio to the costs' spread.
        input_resolution: A step in the unit cube that changed nothing; 0 if inputs are exact.
        output_resolution: The place of the costs' last digit; 0 if they are exact.
        failure_rate: The share of recent evaluations that failed.
    """

    dim: int
    budget: int
    evaluations: int
    batch: int
    islands: Indices  # Addresses of the open ones, for `library.common.neighbour`.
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
    """A population or a single search, and what its operators pass to each other.

    An attempt lasts from one start to the next. An operator may set the attributes. Their arrays are views, so writing
    into one changes the island. The engine's fields are copies, and changing one is an error.

    Attributes:
        x, cost: The members, one per row, and their costs. An island of a `strategy` or a `search` starts with one.
        trial, trial_cost: The proposed points, and their costs once evaluated.
        trial_values: For each trial, the objective's own cost and then its constraint values.
        rng: The island's `numpy.random.Generator`.
        size, origin, radius: The size of the attempt's population, where the next attempt begins (anywhere if
            empty), and its step length.
        scale, rate: Each member's scale and crossover rate, or empty. A crossover leaves in `rate` the share of genes
            that it took.
        gain: How far each trial beat its own member, or 0. It is always finite.
        archive, archived: Beaten members, in the first `archived` rows.
        frame: A strategy's shape. Its steps are `radius * z @ frame`, and an empty frame is the identity.
        hint, hint_covariance, hint_weight: A screen's advice to its strategy: a point to try, and a covariance to
            move towards.
        confidence: How well the island's model of the objective holds, from 0 to 1. The controller sees it.
        retired: Set it if the operator cannot help on this problem. The island then runs only when no other can.

    Engine fields:
        dim: The number of free variables.
        index, place: The island's number among all that the episode has had, and among those that are open.
        generation, restarts: The generations of this attempt, from 0, and the number of earlier attempts.
        resumed: Whether this call follows `EVALUATE`.
        converged: Whether an operator has answered `CONVERGED`.
        best_x, best_cost, stalled: The attempt's best point, its cost, and the evaluations since it improved.
        evaluations, run_evaluations: What the island has spent, in all and in this attempt.
        shared: What all islands see; a `Shared`.
    """

    shared: Shared
    rng: np.random.Generator
    dim: int
    index: int  # Among all that the episode has had.
    place: int  # Among the open ones.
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
