"""SciPy's conventions: being a `method=` of `scipy.optimize.minimize`, and the two forms of callback."""

import inspect
import warnings
from collections.abc import Callable, Container
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ...problems.errors import InputError
from ...problems.space import read_bounds

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_OPTION_NAMES = {"maxfev": "budget", "maxfun": "budget", "disp": "progress", "rng": "seed"}


def _parameters(callback: Callable[..., Any]) -> list[str]:
    try:
        return list(inspect.signature(callback).parameters)
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return []


def read_callback(callback: Any, prefers_point: bool = False) -> Callable[[Any], Any] | None:
    """A function of the result so far. As in SciPy, the name of the parameter says if it wants the point instead."""
    if callback is None:
        return None
    if not callable(callback):
        raise InputError(f"the callback must be a function, not {type(callback).__name__}")
    names = _parameters(callback)
    if names == ["intermediate_result"]:
        return lambda result: callback(intermediate_result=result)
    wants_point = prefers_point or names[:1] in (["x"], ["xk"])
    return lambda result: callback(result.x if wants_point else result)


def also_a_scipy_method(minimize: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """SciPy passes x0 where `minimize` takes the bounds. Only SciPy passes `hessp`, and it always does."""

    @wraps(minimize)
    def either(*given: Any, **options: Any) -> Result:
        if "hessp" in options:
            given, options = given[:1], _translate(inspect.signature(minimize).parameters, *given[1:], **options)
        return minimize(*given, **options)

    return either


def _translate(known: Container[str], x0: Any, /, *, bounds: Any, callback: Any, **options: Any) -> dict[str, Any]:
    options = {_OPTION_NAMES.get(name, name): value for name, value in options.items()}
    # SciPy requires that a method ignores the options that it does not know.
    if unused := [name for name in list(options) if name not in known and options.pop(name) is not None]:
        warnings.warn(f"optloom does not use {', '.join(unused)}; it stops at its budget or target", RuntimeWarning, 4)
    bounds = [(None, None)] if bounds is None else bounds
    pairs = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub)) if hasattr(bounds, "lb") else list(bounds)
    bounds = [*pairs] * len(x0) if len(pairs) == 1 else pairs
    lower, upper = read_bounds(bounds)
    if len(lower) != len(x0):
        raise InputError(f"x0 has {len(x0)} variables, and the bounds have {len(lower)}")
    return options | {
        "bounds": bounds,
        "x0": np.clip(x0, lower, upper),  # as SciPy's own methods do
        "callback": read_callback(callback, prefers_point=True),
    }
