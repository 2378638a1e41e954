"""SciPy's result, with the two parts that are too large to print, and are made only on need."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

from scipy.optimize import OptimizeResult

from ..storage.explanation import Explanation

_PARTS = ("history", "explanation")


class Result(OptimizeResult):
    """What `minimize`, `least_squares` and `Optimizer` give. It is a `scipy.optimize.OptimizeResult`.

    Attributes:
        x: The best feasible point, exactly as it was evaluated. Without one, it is the least infeasible point. Under
            noise it is the best point by estimate.
        fun: The cost at `x`, or under noise its estimate. It is NaN if every evaluation failed.
        standard_error: That of `fun` under noise, and 0 without. NaN if the search made no test for noise.
        violation: The sum of the constraints' shortfalls at `x`.
        success: Whether `x` is feasible, its cost is finite and meets any target, and `status` is below 4. It is no
            proof of a global minimum.
        status, message: Why the search ended: 0 target, 1 budget, 2 time limit, 3 no point left, 4 callback,
            5 exception, 6 not finished.
        nfev: The evaluations, with those from the journal and without those in `evaluated`.
        nit: The generations of all islands.
        curve: A row (evaluations, cost) for each improvement of the best feasible cost.
        pipeline, controller, seed: What ran. Pass all three to `minimize` to repeat the search. `pipeline` is text,
            or None if the first sample ended the search.
    """

    @classmethod
    def of(cls, fields: dict[str, Any], history: Callable[[], Any], explanation: Callable[[], Explanation]) -> Self:
        result = cls()
        result.update(fields)
        vars(result)["_makers"] = {"history": history, "explanation": explanation}
        return result

    @cached_property
    def history(self) -> dict[str, Any]:
        """A dict of columns for `pandas.DataFrame`, with a row for each evaluation in the order of asking.

        The columns are `evaluation`, `cost`, with constraints `violation` and `constraint0` onwards, `island` (-1 for
        none), and the variables, by name or as `x0` onwards. A long search keeps its latest 32,768 evaluations. It
        keeps fewer above 128 variables or 512 residuals, so as to stay near 100 MB. A journal keeps all.
        """
        return dict(self._makers["history"]())

    @cached_property
    def explanation(self) -> Explanation:
        """An `Explanation` of what was designed, and of what each island spent and gained."""
        explanation: Explanation = self._makers["explanation"]()
        return explanation

    def __missing__(self, name: str) -> Any:
        if name in _PARTS:
            return object.__getattribute__(self, name)
        raise KeyError(name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: self[name] for name in _PARTS}
