"""Compilation on first call, with Numba's own disk cache.

That cache stays valid as long as each kernel has one signature and calls nothing outside its own file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    return cast(Function, njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})(function))
