"""`kernel` and its variants: Numba compilation that is cached on disk, and rounds alike in every process."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar, cast

from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from .cache import KernelCache
from .linking import Callee, KernelCompiler, compiling

Function = TypeVar("Function", bound=Callable[..., Any])

# Costs may be NaN or infinite, so `nnan` and `ninf` stay out.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """Machine code for calls from Python or through an address. Compiled callers get its `callee` instead."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, {}, options, KernelCompiler)
        self._cache = KernelCache(function)

    @cached_property
    def callee(self) -> Callee:
        return Callee(self.py_func, **self.targetoptions)

    @property
    def _numba_type_(self) -> Any:
        return self.callee._numba_type_

    def __reduce__(self) -> str:
        """By name, as when a user's compiled operator that calls a kernel travels to a worker."""
        return str(self.__qualname__)

    def is_ready(self, signature: Any) -> bool:
        """Whether the code is in memory or on disk."""
        loaded = tuple(getattr(signature, "args", signature)) in self.overloads
        return loaded or self._cache.holds(signature, self.targetctx)

    @global_compiler_lock  # type: ignore[untyped-decorator]  # Episodes' clocks stop while it is held.
    def compile(self, signature: Any, wait: bool = True) -> Any:
        """If another process is compiling this kernel: wait for its code, or else do nothing."""
        if self.is_ready(signature):
            return super().compile(signature)
        with self._cache.locked(wait) as ours, compiling():
            return super().compile(signature) if ours else None


class _FirstCompileNotice(event.Listener):  # type: ignore[misc]
    """Says once why a first run is slow."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and isinstance(started.data["dispatcher"], _Kernel):
            self.said = True
            with suppress(OSError):
                print("optloom: compiling kernels for this machine; later runs reuse them", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _FirstCompileNotice())


def _kernel_with(function: Function, **options: Any) -> Function:
    """A `kernel` with these options of `numba.njit`."""
    # Numba lets a callee inherit `fastmath` and `_nrt` from its first caller unless they are set.
    shared = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False, "_nrt": True}
    return cast(Function, _Kernel(function, shared | options))


def kernel(function: Function) -> Function:
    """Compile on first call. Import other kernels from their own module, not from a package's `__init__`."""
    return _kernel_with(function)


def fast_kernel(function: Function) -> Function:
    """A `kernel` that may reorder arithmetic, which lets sums vectorise."""
    return _kernel_with(function, fastmath=_FAST_MATH)


def summing_kernel(function: Function) -> Function:
    """A `fast_kernel` whose divisions stay exact."""
    return _kernel_with(function, fastmath=_FAST_MATH - {"arcp"})


def addressed_kernel(function: Function) -> Function:
    """A `fast_kernel` that is only ever called through its address, and so needs no entry for Python."""
    return _kernel_with(function, fastmath=_FAST_MATH, no_cpython_wrapper=True)


def bare_kernel(function: Function) -> Function:
    """A `fast_kernel` without reference counts, which cost more than the arithmetic on small arrays.

    It may not make, store or return an array or a struct, nor call a kernel that returns one.
    """
    return _kernel_with(function, fastmath=_FAST_MATH, _nrt=False)


def inlined(function: Function) -> Function:
    """Pasted into each kernel that calls it, so that a loop around it can vectorise."""
    return cast(Function, register_jitable(fastmath=_FAST_MATH, error_model="numpy", forceinline=True)(function))
