"""SciPy's result, with the two parts that are too large to print."""

from functools import cached_property
from typing import Any, Self

from scipy.optimize import OptimizeResult

from ..storage.explanation import Explanation
from .history import History


class Result(OptimizeResult):
    explanation: Explanation

    @classmethod
    def of(cls, fields: dict[str, Any], history: History, explanation: Explanation) -> Self:
        result = cls()
        result.update(fields)
        vars(result).update(_history=history, explanation=explanation)
        return result

    @cached_property
    def history(self) -> dict[str, Any]:
        """A column for each variable and value, and a row for each evaluation."""
        return dict(self._history.columns())

    def __missing__(self, name: str) -> Any:
        if name in ("history", "explanation") and "_history" in vars(self):
            return object.__getattribute__(self, name)
        raise KeyError(name)

    def __getstate__(self) -> dict[str, Any]:
        if "_history" in vars(self):
            self._history.taken()
        return vars(self)
