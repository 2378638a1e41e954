"""Errors in users' functions, which name the function and the line."""

import inspect
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import CodeType
from typing import Any


def name_of(function: Callable[..., Any]) -> str:
    """A function's name, or the class of a callable object."""
    function = getattr(function, "func", function)  # of a partial
    return str(getattr(function, "__name__", type(function).__name__))


def blame(
    label: str,
    function: Callable[..., Any],
    cause: str,
    error: BaseException | None = None,
    compiled: Iterable[tuple[str, int]] = (),
) -> str:
    """Names the deepest line of the function's own file that the error passed, or else the function's first.

    `compiled` adds the files and lines that a traceback does not show.
    """
    function, cause = inspect.unwrap(getattr(function, "func", function)), " ".join(cause.split())
    code: CodeType | None = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if code is None:
        return f"{label} {cause}"
    frames = traceback.extract_tb(error.__traceback__) if error else []
    places = [*((frame.filename, frame.lineno) for frame in frames), *compiled]
    # Numba shortens file names.
    lines = [line for file, line in places if Path(file).resolve() == Path(code.co_filename).resolve()]
    return f"{label} ({code.co_filename}, line {lines[-1] if lines else code.co_firstlineno}) {cause}"


def raised(error: BaseException) -> str:
    return f"raised {type(error).__name__}: {error}"
