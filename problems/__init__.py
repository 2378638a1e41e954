"""What is solved: functions, routing problems, rule sets, and suites of them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .problem import Problem
    from .space import Space
    from .suites import suite

__all__ = ["InputError", "Problem", "Space", "suite"]

# Loaded on first use, so that reading and comparing runs does not import Numba.
_HOMES = {"Problem": ".problem", "Space": ".space", "suite": ".suites"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
