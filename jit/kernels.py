"""`kernel`: Numba compilation with a disk cache that cannot go stale or be corrupted.

Numba's own cache misses edits outside a function's file, two processes that save at once can leave the wrong code
behind, and it runs whatever a damaged file holds. Here a module's folder is named by a hash of every source that it
imports, and is locked to compile. Each file holds one signature's code under a checksum.
"""

import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from llvmlite.binding import Linkage
from numba.core import caching, codegen, compiler, event, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

# Costs may be NaN or infinite, so `nnan` and `ninf` stay out.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]*) import ", re.MULTILINE)


def cache_root() -> Path:
    return Path(os.environ.get("OPTLOOM_CACHE") or user_cache_path("optloom"))


@cache
def source_digest(path: Path) -> str:
    """Hash of a file and of all that it reaches through `from .module import name`."""
    source = path.read_text(encoding="utf-8")
    digest = hashlib.sha256(f"{numba.__version__} {source}".encode())
    for dots, module in _RELATIVE_IMPORT.findall(source):
        target = path.parents[len(dots) - 1].joinpath(*module.split("."))
        digest.update(source_digest(target / "__init__.py" if target.is_dir() else target.with_suffix(".py")).encode())
    return digest.hexdigest()[:20]


@cache
def _folder(source: Path) -> Path:
    return cache_root() / "kernels" / f"{source.stem}-{source_digest(source)}"


@cache
def _lock(folder: Path) -> FileLock:
    return FileLock(folder / "lock")


if hasattr(os, "register_at_fork"):  # A lock belongs to the process that made it.
    os.register_at_fork(after_in_child=_lock.cache_clear)


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        self._py_file = getattr(function, "cached_with", function.__code__.co_filename)

    @classmethod
    def from_function(cls, function: Any, _: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        return str(_folder(Path(self._py_file)))

    def get_source_stamp(self) -> int:
        return 0

    def get_disambiguator(self) -> str:
        return "0"


class _Files:
    """One function's files. They have no index, so none depends on another, and a damaged one counts as absent."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.kernel"

    def load(self, key: Any) -> Any:
        content = self._path(key).read_bytes()
        checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != self._checksum(body):
            return None
        stored_key, code = pickle.loads(body)
        return code if stored_key == key else None

    def save(self, key: Any, code: Any) -> None:
        body = serialize.dumps((key, code))
        self._path(key).write_bytes(self._checksum(body) + body)

    def _checksum(self, body: bytes) -> bytes:
        return hashlib.sha256(self._name.encode() + body).digest()


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (_Locator,)

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _Files(Path(self.cache_path), self._impl.filename_base)

    def _guard_against_spurious_io_errors(self) -> suppress:
        return suppress(OSError)  # A missing file or a full disk costs only time.

    def _index_key(self, signature: Any, target: Any) -> Any:
        # The folder's name already covers the source and whatever a closure holds.
        return signature, target.magic_tuple()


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
        folder = Path(self._cache.cache_path)
        with ExitStack() as stack:
            with suppress(OSError):  # The lock only spares other processes the same work.
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(_lock(folder))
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


def kernel_with(function: Function, **options: Any) -> Function:
    """A `kernel` with these options of `numba.njit`."""
    # Numba lets a callee inherit `fastmath` and `_nrt` from its first caller unless they are set.
    shared = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False, "_nrt": True}
    dispatcher = _Kernel(function, {}, shared | options, _Compiler)
    dispatcher.callee = _Callee(function, {}, shared | options | {"no_cpython_wrapper": True}, _CalleeCompiler)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile on first call. Import other kernels from their own module, not from a package's `__init__`."""
    return kernel_with(function)


def fast_kernel(function: Function) -> Function:
    """A `kernel` that may reorder arithmetic, which lets sums vectorise."""
    return kernel_with(function, fastmath=FAST_MATH)


def addressed_kernel(function: Function) -> Function:
    """A `fast_kernel` that is only ever called through its address, and so needs no entry for Python."""
    return kernel_with(function, fastmath=FAST_MATH, no_cpython_wrapper=True)


def bare_kernel(function: Function) -> Function:
    """A `fast_kernel` without reference counts, which cost more than the arithmetic on small arrays.

    It may not make, store or return an array or a struct, nor call a kernel that returns one.
    """
    return kernel_with(function, fastmath=FAST_MATH, _nrt=False)
