"""Compilation on first call, with Numba's own disk cache, kept in optloom's cache folder and not in the install.

That cache stays valid as long as each kernel has one signature and calls nothing outside its own file.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import config, njit
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    dispatcher = njit(error_model="numpy", fastmath={"reassoc", "contract", "nsz"})(function)
    folder = Path(os.environ.get("OPTLOOM_CACHE") or user_cache_path("optloom"), "features")
    # Numba takes the place from its global settings, which the user's own kernels share.
    before = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(folder), "UserProvidedCacheLocator"
    try:
        with suppress(RuntimeError):  # Nowhere to write: compile in memory.
            dispatcher.enable_caching()
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = before
    return cast(Function, dispatcher)
