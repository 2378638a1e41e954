"""Spares Numba bookkeeping that changes no code. Everything is put back once a kernel is compiled."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from llvmlite.binding import ffi
from numba.core.compiler import Flags

_DEFAULT_FLAGS = {name: option.default for name, option in Flags.options.items()}


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _flag_values(flags: Any) -> dict[str, Any]:
    """Numba reads them one property at a time, for each comparison in its caches."""
    values: dict[str, Any] = _DEFAULT_FLAGS | flags._values
    return values


@contextmanager
def shortcuts() -> Iterator[None]:
    """For the holder of the compiler's lock."""
    with ExitStack() as stack:
        if gc.isenabled():  # It would scan the growing graphs again and again, for a seventh of the time.
            gc.disable()
            stack.callback(gc.enable)
        stack.enter_context(replaced(Flags, "values", _flag_values))
        stack.enter_context(replaced(ffi.lib._lock, "_cblist", []))  # Timers around each call into LLVM.
        yield
