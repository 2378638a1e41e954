"""The engine's own state: a pipeline laid out as tables, which Python builds and the compiled loop reads."""

from ...jit.structs import Indices, Matrix, Record, Struct, Table, Vector
from .island import Shared
from .log import Log


class Slot(Record):
    """One operator of one island."""

    entry: int  # The address of its code; 0 for plain Python.
    knobs: int  # Addresses.
    memory: int
    options: int  # The size of the menu that begins here.
    next: int
    evaluates: bool  # Whether the trials are evaluated after it.
    checked: int
    preference: float


# What the engine checks after a plug-in has run.
ANY_SHAPE, ONE_TRIAL_EACH, ONE_COST_EACH = 1, 2, 3


class Lane(Record):
    """The engine's side of one island: its slots, where it stands, and the record of its progress."""

    island: int  # Its address.
    first: int
    restart: int  # The restart operator's slot, or `end` without one.
    end: int
    slot: int
    waiting: bool  # For the values of its trials.
    asked: bool  # They are in the log.
    unpaid: int  # How many of them were new to it.
    reads_constraints: bool
    reads_log: bool  # Rather than its trials' costs, so that it can run again while they are pending.
    # When it may run.
    closed: bool  # By a later stage.
    opens_at: int
    asleep: bool
    slept_at: float  # The best cost at that time.
    # Its claim on the budget.
    share: float
    priority: float
    least_weight: float
    credit: float  # Evaluations that it has earned and not spent.
    last_cost: int  # Evaluations of its last generation.
    evaluations_seen: int
    # Its progress. `gained`, `spent` and `attempt_pace` fade with time.
    gained: float
    spent: float
    merit: float
    idle: int  # Generations without a new evaluation.
    fruitless: int  # Evaluations since it moved the best point.
    wins: int  # Attempts that moved the best point.
    repeats: int  # Attempts that only found it again.
    lowest: float  # The best cost of all its attempts.
    attempt_best: float
    attempt_pace: float


class Control(Record):
    """One output of the controller."""

    lane: int
    column: int
    kind: int
    target: int  # A lane, a slot or a place among the knobs, by `kind`.
    log: bool
    low: float
    high: float
    base: float


PRIORITY, PREFERENCE, REAL_KNOB, INTEGER_KNOB = range(4)

# What the loop and Python tell each other.
STATUS, CURRENT, ANSWER, FIRST_ASKED, GENERATIONS = range(5)
FINISHED, NEEDS_VALUES, NEEDS_OPERATOR, NEEDS_ACTIONS, YIELDED, MISSHAPEN, STUCK = range(7)
NEEDS_REPAIR, PAUSED, AT_EDGE, BLOCKED, AT_CHECKPOINT = range(7, 12)

UNCONTROLLED, BY_WEIGHTS, BY_PYTHON = range(3)


class Engine(Struct):
    """All that the compiled loop works on."""

    log: Log
    shared: Shared
    slots: Table[Slot]
    lanes: Table[Lane]
    knobs: Vector
    integer_knobs: Indices  # The same bytes.
    registers: Indices
    target: float
    pending: int  # Trials that wait for their values.
    gathered: int  # Those of them that are not in the log yet.
    asynchronous: bool  # Each island gets its values as soon as its own trials have them.
    # When to return to Python.
    repairs: bool  # Trials must be moved onto the constraints first.
    repaired: bool
    pause_at: int  # Before a batch passes this count of evaluations.
    pauses_for_noise: bool
    checkpoint: int  # Between two batches, from this count of evaluations on.
    edges: Matrix  # When the best point lies outside these two corners in the cube, from `edges_from` evaluations on.
    edges_from: int
    # The problem. `objective` is 0 when Python evaluates.
    objective: int
    reals: Vector
    ints: Indices
    # Progress of the best point.
    typical_cost: float
    log_pace: float
    improved_at: int
    # The controller.
    control: int
    undecided: bool
    controls: Table[Control]
    hidden: Matrix
    heads: Matrix
    inputs: Matrix
    actions: Matrix
