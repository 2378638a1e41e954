"""From an episode's outcome to the fields of SciPy's result, with a truthful `success` and `message`."""

from dataclasses import replace
from enum import IntEnum
from typing import Any

import numpy as np

from ...operators.engine.episode import Episode
from ...operators.engine.estimate import Estimate
from ...operators.engine.outcome import Outcome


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
_NO_FEASIBLE_LEFT = "Every feasible point that could be found was evaluated."


def result_fields(
    episode: Episode, outcome: Outcome, estimate: Estimate | None, stop: Status, target: float | None
) -> dict[str, Any]:
    noisy, confirmed = episode.check.noisy, episode.check.met
    tested = noisy is not None or episode.log.looks_exact or bool(episode.estimator and episode.estimator.asked)
    error = 0.0 if tested and not noisy else np.nan
    if estimate:
        outcome = replace(outcome, x=estimate.point.copy(), cost=estimate.cost, violation=estimate.violation)
        error = estimate.error
    flaw = ""
    if np.isnan(outcome.cost):
        flaw = "Every point gave NaN or infinity." if outcome.evaluations else "No point has been evaluated."
    elif outcome.violation > 0:
        flaw = f"No feasible point was found; x is the least infeasible, short by {outcome.violation:.3g}."
    elif target is not None and outcome.cost > target and not noisy:
        flaw = f"The target {target:g} was not reached."
    elif target is not None and noisy and not confirmed:
        flaw = f"The objective is noisy, and no point met the target {target:g} when it was evaluated again."
    elif target is not None and stop not in (Status.ERROR, Status.RUNNING):
        stop = Status.TARGET
    reason = _NO_FEASIBLE_LEFT if stop == Status.EXHAUSTED and not episode.log.exhausted else _REASONS[stop]
    return {
        "x": outcome.x,
        "fun": outcome.cost,
        "standard_error": error,
        "success": not flaw and stop <= Status.EXHAUSTED,
        "status": int(stop),
        "message": f"{reason} {flaw}".strip(),
        "nfev": outcome.evaluations,
        "nit": episode.generations,
        "violation": outcome.violation,
        "curve": np.array([outcome.trace.evaluations, outcome.trace.costs]).T,
    }
