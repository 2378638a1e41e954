"""SciPy's result, with the two parts that are too large to print, and are made only on need."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

from scipy.optimize import OptimizeResult

from ..storage.explanation import Explanation

_PARTS = ("history", "explanation")


class Result(OptimizeResult):
    @classmethod
    def of(cls, fields: dict[str, Any], history: Callable[[], Any], explanation: Callable[[], Explanation]) -> Self:
        result = cls()
        result.update(fields)
        vars(result)["_makers"] = {"history": history, "explanation": explanation}
        return result

    @cached_property
    def history(self) -> dict[str, Any]:
        """A column for each variable and value, and a row for each evaluation."""
        return dict(self._makers["history"]())

    @cached_property
    def explanation(self) -> Explanation:
        explanation: Explanation = self._makers["explanation"]()
        return explanation

    def __missing__(self, name: str) -> Any:
        if name in _PARTS:
            return object.__getattribute__(self, name)
        raise KeyError(name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: self[name] for name in _PARTS}
