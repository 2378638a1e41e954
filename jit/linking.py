"""How a kernel is put together: all that it calls is linked in as LLVM code, and optimised with it, once."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite.binding import Linkage, parse_assembly
from numba.core import codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.targetconfig import ConfigStack
from numba.core.types.misc import unliteral
from numba.core.typing.templates import _OverloadFunctionTemplate

from .shortcuts import replaced, shortcuts

_NO_ENTRIES = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_numbas_get_impl = _OverloadFunctionTemplate._get_impl
_numbas_decorator = _OverloadFunctionTemplate._get_jit_decorator


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Numba also builds a pipeline for each function that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _Unfinished(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _SelfContained(_Library):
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

    def _get_module_for_linking(self) -> Any:
        """For the disk cache. Nothing links this code in, so loading it needs only the names of its entries."""
        defined = (function for function in self._final_module.functions if not function.is_declaration)
        names = [function.name for function in defined if function.linkage == Linkage.external]
        return parse_assembly("\n".join(f'define void @"{name}"() {{ ret void }}' for name in names))


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _SelfContained(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return _without_graphs(super().compile_extra(function))


class _LinkedCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unfinished(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        return _without_graphs(super().compile_extra(function))


def _without_graphs(result: Any) -> Any:
    """They serve only inspection, and would burden every collection of garbage from then on."""
    result.fndesc.typemap = result.fndesc.calltypes = None
    return result._replace(type_annotation=None, metadata={}, call_helper=None)


class _Linked(CPUDispatcher):  # type: ignore[misc]
    """A function as kernels see it: LLVM code to link in.

    Numba would optimise it and make machine code, and again at each level of its callers, only to use the last.
    """

    def __init__(self, function: Any, **options: Any) -> None:
        super().__init__(function, {}, options | _NO_ENTRIES, _LinkedCompiler)

    def add_overload(self, result: Any) -> None:
        self.targetctx.insert_user_function(result.fndesc, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=result.fndesc)


class Callee(_Linked):
    """A kernel as other compiled code sees it."""

    @global_compiler_lock  # type: ignore[untyped-decorator]
    def compile(self, signature: Any) -> Any:
        with compiling():  # The caller may be a plug-in.
            return super().compile(signature)

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        # Or else each constant argument would compile a variant.
        return super().get_call_template(tuple(map(unliteral, args)), keywords)


def _is_for_a_kernel() -> bool:
    """Numba keeps its own functions apart by the caller's flags, so other code never meets the kernels' copies."""
    flags = ConfigStack.top_or_none()
    return bool(flags and flags.no_cfunc_wrapper and flags.error_model == "numpy")


def _get_impl(template: Any, args: Any, keywords: Any) -> Any:
    """One copy serves kernels and callees, whose flags differ only in their entries."""
    if not _is_for_a_kernel():
        return _numbas_get_impl(template, args, keywords)
    flags = ConfigStack.top_or_none().copy()
    flags.no_compile = flags.no_cpython_wrapper = True
    with ConfigStack().enter(flags):
        return _numbas_get_impl(template, args, keywords)


def _get_jit_decorator(template: Any) -> Any:
    if not _is_for_a_kernel() or {"inline", "locals"} & template._jit_options.keys():
        return _numbas_decorator(template)
    return lambda **options: partial(_Linked, **options)


@contextmanager
def compiling() -> Iterator[None]:
    """Under the compiler's lock. Numba's own functions, such as `np.empty` and `min`, are then linked in too."""
    with (
        shortcuts(),
        replaced(_OverloadFunctionTemplate, "_get_impl", _get_impl),
        replaced(_OverloadFunctionTemplate, "_get_jit_decorator", _get_jit_decorator),
    ):
        yield
