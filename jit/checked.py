"""Compiles users' code so that it checks its indices, knows the line that failed, and notices Ctrl-C.

A plug-in's `@numba.njit` helpers were declared without any of that. While a plug-in compiles or runs, each stands for
a checked copy of itself, however it is reached. The user's own dispatchers are never changed.
"""

import ctypes
import re
import textwrap
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from numba import types
from numba.core import cgutils, compiler, ir, lowering
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler_machinery import register_pass
from numba.core.errors import NumbaError
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import NativeLowering

from .structs import Proxy

Place = tuple[str, int]

ATTRIBUTES_READ: set[str] = set()
"""The name of every attribute that checked code reads."""

_TURNS_PER_SIGNAL_CHECK = 1024
_LONGEST_REFUSAL = 300
_PLACES: list[Place | None] = [None]
_current_place = ctypes.c_ssize_t()  # An index into `_PLACES`.
_copies: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def failed_place() -> Place | None:
    """The file and line at which checked code has just raised, if it has."""
    place, _current_place.value = _PLACES[_current_place.value], 0
    return place


def refused_place(error: BaseException | None) -> Place | None:
    """The file and line that Numba could not compile, if that is the error."""
    place = getattr(error, "loc", None) if isinstance(error, NumbaError) else None
    return (place.filename, place.line) if place else None


def refusal(error: Exception) -> str:
    """Why Numba could not compile a function, in one line."""
    lines = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\nThere are")[0].partition("\nFile ")[0].split("\n")
    reason = " ".join(line for line in lines if not line.startswith(("Failed in", "During:")))
    return textwrap.shorten(re.sub(r"numba\.Layout\(\(.*\)\)", "struct", reason), _LONGEST_REFUSAL)


def _enter_interpreter() -> None:
    """On entering any function, Python runs its signal handlers and gives waiting threads their turn."""


class _Lower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        super().pre_lower()
        self._loop_heads = {id(self.blocks[head].body[0]) for head in compute_cfg_from_blocks(self.blocks).loops()}
        self._values: dict[tuple[Any, str], Any] = {}

    def lower_inst(self, inst: Any) -> None:
        if isinstance(inst, ir.Return):
            self._note_place(0)
        elif not isinstance(inst, ir.Del):
            _PLACES.append((inst.loc.filename, inst.loc.line))
            self._note_place(len(_PLACES) - 1)
        if id(inst) in self._loop_heads:
            self._check_signals()
        if isinstance(inst, ir.Assign) and isinstance(inst.value, ir.Expr) and inst.value.op == "getattr":
            ATTRIBUTES_READ.add(inst.value.attr)
        super().lower_inst(inst)

    def _note_place(self, index: int) -> None:
        """LLVM drops the stores after which nothing can fail."""
        self.builder.store(cgutils.intp_t(index), self._once("place", self._address_of_place))

    def _address_of_place(self) -> Any:
        # A dynamic address keeps whatever links this code in out of Numba's disk cache.
        address = self.context.add_dynamic_addr(self.builder, ctypes.addressof(_current_place), info="place")
        return self.builder.bitcast(address, cgutils.intp_t.as_pointer())

    def _once(self, name: str, make: Callable[[], Any]) -> Any:
        """A value that is made on entering the function. A generator is lowered as several functions."""
        key = self.builder.function, name
        if key not in self._values:
            with self.builder.goto_entry_block():
                self._values[key] = make()
        return self._values[key]

    def _check_signals(self) -> None:
        builder = self.builder
        counter = self._once("turns", lambda: cgutils.alloca_once_value(builder, cgutils.int32_t(0)))
        turns = builder.add(builder.load(counter), cgutils.int32_t(1))
        builder.store(turns, counter)
        due = cgutils.is_null(builder, builder.urem(turns, cgutils.int32_t(_TURNS_PER_SIGNAL_CHECK)))
        with cgutils.if_unlikely(builder, due):
            python = self.context.get_python_api(builder)
            function = self.context.add_dynamic_addr(builder, id(_enter_interpreter), info="interpreter")
            state = python.gil_ensure()  # A ufunc that calls a helper runs without it.
            returned = python.call_function_objargs(function, ())
            python.decref(returned)
            python.gil_release(state)
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, returned)):
                self.context.call_conv.return_exc(builder)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):  # type: ignore[misc]
    _name = "optloom_checked_lowering"
    lowering_class = _Lower


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [(_Lowering if step is NativeLowering else step, text) for step, text in pipeline.passes]
        pipeline.finalize()
        return [pipeline]


class _Checked(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], local_types: Any, options: dict[str, Any]) -> None:
        # Threads would skip the checks, and could not look for signals.
        forced = {"nopython": True, "boundscheck": True, "nogil": False, "parallel": False}
        super().__init__(function, local_types, options | forced, _Compiler)


def compile_checked(function: Callable[..., Any], signature: Any) -> Any:
    dispatcher = _Checked(function, {}, {"error_model": "numpy"})
    with checked_helpers:
        dispatcher.compile(signature)
    return dispatcher


def _stand_in(helper: Any) -> Any:
    """The checked copy of a user's dispatcher, on a thread within `checked_helpers`; otherwise the dispatcher."""
    if type(helper) is not CPUDispatcher or not checked_helpers.active:
        return helper
    if helper.targetoptions.get("forceobj") or (helper.__module__ or "").startswith(("numba.", "optloom.")):
        return helper
    if helper not in _copies:
        _copies[helper] = _Checked(helper.py_func, helper.locals, helper.targetoptions)
        if not helper._can_compile:  # Declared signatures convert their arguments.
            for signature in helper.nopython_signatures:
                _copies[helper].compile(signature)
            _copies[helper].disable_compile()
    return _copies[helper]


def _call(helper: Any, /, *arguments: Any, **keywords: Any) -> Any:
    dispatcher = _stand_in(helper)
    for value in (*arguments, *keywords.values()) if dispatcher is not helper else ():
        if isinstance(value, Proxy):
            value.prepare_for_kernel()
    try:
        return super(CPUDispatcher, dispatcher).__call__(*arguments, **keywords)
    except Exception as error:
        if place := failed_place():
            vars(error)["optloom_place"] = place
        raise


class _CheckedHelpers:
    """Redirects this thread's calls of dispatchers, and their types in code that it compiles."""

    def __init__(self) -> None:
        self._threads: list[int] = []
        self._lock = threading.RLock()

    @property
    def active(self) -> bool:
        return threading.get_ident() in self._threads

    def __enter__(self) -> None:
        with self._lock:
            self._threads.append(threading.get_ident())
            CPUDispatcher.__call__ = _call
            CPUDispatcher._numba_type_ = property(lambda helper: types.Dispatcher(_stand_in(helper)))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._threads.remove(threading.get_ident())
            if not self._threads:
                del CPUDispatcher.__call__, CPUDispatcher._numba_type_


checked_helpers = _CheckedHelpers()
