"""Errors in users' functions, which name the function and the line."""

import inspect
import traceback
from collections.abc import Callable
from types import CodeType
from typing import Any

from ...problems.errors import InputError


def name_of(function: Callable[..., Any]) -> str:
    """A function's name, or the class of a callable object."""
    function = getattr(function, "func", function)  # of a partial
    return str(getattr(function, "__name__", type(function).__name__))


def blame(label: str, function: Callable[..., Any], cause: str | BaseException) -> InputError:
    """Names the deepest line of the function's own file that an error passed, or else the function's first."""
    function = inspect.unwrap(getattr(function, "func", function))
    code: CodeType | None = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    frames = traceback.extract_tb(cause.__traceback__) if isinstance(cause, BaseException) else []
    place = ""
    if code:
        lines = [frame.lineno for frame in frames if frame.filename == code.co_filename]
        place = f" ({code.co_filename}, line {lines[-1] if lines else code.co_firstlineno})"
    text = cause if isinstance(cause, str) else f"raised {type(cause).__name__}: {cause}"
    return InputError(f"{label}{place} {' '.join(text.split())}")
