"""`kernel` and its variants: Numba compilation that is cached on disk, and rounds alike in every process."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from llvmlite.binding import Linkage
from numba.core import codegen, compiler, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral
from numba.extending import register_jitable

from .cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Costs may be NaN or infinite, so `nnan` and `ninf` stay out.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """Machine code for calls from Python or through an address. Compiled callers get its `callee` instead."""

    callee: CPUDispatcher

    @property
    def _numba_type_(self) -> Any:
        return self.callee._numba_type_

    def __reduce__(self) -> str:
        """By name, as when a user's compiled operator that calls a kernel travels to a worker."""
        return str(self.__qualname__)

    @global_compiler_lock  # type: ignore[untyped-decorator]  # Episodes' clocks stop while it is held.
    def compile(self, signature: Any) -> Any:
        with self._cache.locked():
            return super().compile(signature)


class _Callee(CPUDispatcher):  # type: ignore[misc]
    """A kernel as other kernels see it: LLVM code to link in.

    Numba would optimise it and make machine code, and again at each level of its callers, only to use the last.
    """

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        # Or else each constant argument would compile a variant.
        return super().get_call_template(tuple(map(unliteral, args)), keywords)

    def add_overload(self, result: Any) -> None:
        self.targetctx.insert_user_function(result.fndesc, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=result.fndesc)


class _Unfinished(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _SelfContained(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Keeps its own copy of each kernel that it calls.

    Every caller optimises those copies anew, with its own rounding. If they were shared, the first one loaded would
    serve all, and a result would depend on what the process had run before. The copies are private, not internal:
    the JIT binds other code to any name that it has seen, although a local copy may be called in another way.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and function.name.startswith("_ZN"):
                function.linkage = Linkage.private
        super()._optimize_final_module()


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _SelfContained(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _CalleeCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unfinished(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        return super().compile_extra(function)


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
    dispatcher = _Kernel(function, {}, shared | options, _Compiler)
    dispatcher.callee = _Callee(function, {}, shared | options | {"no_cpython_wrapper": True}, _CalleeCompiler)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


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
