"""Functions as a kind of problem: searched point by point, with errors that are differences of costs."""

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Floats
from ..digests import BOX_DIGEST, value_digest
from ..measures import SOLVED_ERROR, TARGET_ERRORS, reward
from ..probes import StoredPoint, read_probes
from ..recheck import changed
from .kind import Kind

if TYPE_CHECKING:
    from ..problem import Problem

_BOX_ROWS = [0, 1, 4, 5]  # Bounds and flags. The other rows hold logarithms, which vary with the machine.


class Functions(Kind):
    name = plural = "functions"
    options = ("pipeline", "policy", "controller", "baseline")
    rechecks = True

    targets = TARGET_ERRORS
    tabled_targets = (5, 15, 25, 35, 50)
    beatable = False
    ranked_by = "score"
    charted_by_size = True

    measures = standings = ()
    flags = ("noisy",)
    vectors = ("best_x", "features")
    outputs = ("operators.csv",)
    summary = ("reward", "score", "solved", "steps", "seconds", "best cost")
    shows_empty_means = True

    size, size_head, size_group = "dim", "D", "dimension"
    steps, step_scale = "evaluations", " / D"
    error = error_axis = "error"
    target_text = "an error of {:g}"
    optimum = "optimum"
    result = drawn_from = "point"
    content = "the definition or bounds"
    parts = "Operators"
    full_score = "within D evaluations"
    about_errors = (
        "The error is the best feasible cost minus the optimum. There are 51 target errors, from 10² to 10⁻⁸."
    )
    about_unknown_optima = (
        "No optimum is known for {:,} of the problems. Their errors are percent of the gap from the first cost"
    )

    def sizes_text(self, sizes: str) -> str:
        return f"D = {sizes}"

    def owns(self, item: object) -> bool:
        from ..problem import Problem

        return isinstance(item, Problem)

    def digest(self, problem: "Problem") -> str:
        return BOX_DIGEST + value_digest(problem.space.table[_BOX_ROWS])

    def seed_key(self, problem: "Problem") -> str:
        return problem.identity

    def error_unit(self, optimum: float, spread: float = 1.0) -> float:
        return spread

    def step_unit(self, dim: int) -> int:
        return dim

    def reward(self, start: float, best: float, optimum: float | None, sample_median: float) -> float:
        return reward(start, best, optimum, sample_median)

    def ranked(self, errors: Floats) -> Floats:
        return np.maximum(errors, SOLVED_ERROR)

    def charted(self, errors: Floats) -> tuple[str, Floats]:
        return "log10_error", np.log10(self.ranked(errors))

    def change(self, problem: "Problem", stored: StoredPoint) -> str:
        best_x, dim = np.frombuffer(stored.best_x, "<f8"), problem.dim
        if ((best_x < problem.space.lower) | (best_x > problem.space.upper)).any():
            return "its best point is now out of bounds"
        best = np.array([0 if stored.violation else stored.best_cost, stored.violation])
        if problem.noise_free and not stored.violation:
            scored = changed(lambda x: problem.without_noise(x, np.zeros((1, 1))), best_x, best[:1], False)
            if scored:
                return f"without noise, {scored}"
        for row in read_probes(stored.probes).typical:
            return changed(problem.evaluate, row[:dim], row[dim:], problem.noisy)

        def cost_and_violation(x: Floats) -> Floats:
            """All that is kept of the best point; an infeasible one has no cost."""
            [values] = problem.without_noise(x, problem.evaluate(x))
            return np.array([[0 if stored.violation else values[0], np.maximum(-values[1:], 0).sum()]])

        return changed(cost_and_violation, best_x, best, problem.noisy)


FUNCTIONS = Functions()
