"""From an episode's outcome to SciPy's result, with a truthful `success` and `message`."""

from dataclasses import replace
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from ...operators.ledger import violation
from ...operators.outcome import Outcome
from ...operators.sample import Sample
from ...operators.state import INFEASIBLE
from ...problems.arrays import Floats
from ...problems.measures import Trace

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


class Status(IntEnum):
    """Why a search ended."""

    TARGET = 0
    BUDGET = 1
    TIME = 2
    EXHAUSTED = 3
    CALLBACK = 4
    ERROR = 5
    RUNNING = 6


_REASONS = {
    Status.TARGET: "The target was reached.",
    Status.BUDGET: "The budget is spent.",
    Status.TIME: "The time limit was reached.",
    Status.EXHAUSTED: "Every point within the bounds was evaluated.",
    Status.CALLBACK: "The callback stopped the search.",
    Status.ERROR: "An exception stopped the search.",
    Status.RUNNING: "The search is not finished.",
}


def including(outcome: Outcome, points: Floats, values: Floats) -> Outcome:
    """The outcome with the finished points of a batch that the episode has not been told."""
    keys = Sample(points, np.vstack([np.zeros_like(values[:1]), values])).costs
    keys[0] = Sample(outcome.x, np.array([[outcome.cost, -outcome.violation]])).costs[0]
    better = np.flatnonzero(keys[1:] < np.minimum.accumulate(keys)[:-1])
    feasible = better[keys[1 + better] < INFEASIBLE]
    trace = Trace(
        np.append(outcome.trace.evaluations, outcome.evaluations + 1 + feasible),
        np.append(outcome.trace.costs, values[feasible, 0]),
    )
    if len(better):
        best = int(better[-1])
        outcome = replace(outcome, x=points[best], cost=float(values[best, 0]), violation=violation(values, best))
    elif not outcome.evaluations and np.isnan(outcome.cost):
        outcome = replace(outcome, x=points[0])
    return replace(outcome, evaluations=outcome.evaluations + len(values), trace=trace)


def as_result(outcome: Outcome, stop: Status, target: float | None) -> "OptimizeResult":
    from scipy.optimize import OptimizeResult  # It is slow to import, and the first evaluation need not wait.

    flaw = ""
    if np.isnan(outcome.cost):
        flaw = "Every point gave NaN or infinity." if outcome.evaluations else "No point has been evaluated."
    elif outcome.violation > 0:
        flaw = f"No feasible point was found; x is the least infeasible, short by {outcome.violation:.3g}."
    elif target is not None and outcome.cost > target:
        flaw = f"The target {target:g} was not reached."
    elif target is not None and stop not in (Status.ERROR, Status.RUNNING):
        stop = Status.TARGET
    fields = {
        "x": outcome.x,
        "fun": outcome.cost,
        "success": not flaw and stop <= Status.EXHAUSTED,
        "status": int(stop),
        "message": f"{_REASONS[stop]} {flaw}".strip(),
        "nfev": outcome.evaluations,
        "nit": outcome.generations,
        "violation": outcome.violation,
        "pipeline": outcome.pipeline and str(outcome.pipeline),
        "curve": np.column_stack([outcome.trace.evaluations, outcome.trace.costs]),
    }
    return OptimizeResult(**fields)
