"""A canary: after an upgrade of Numba, the tests that fail here name what `jit/` relied on and has lost.

Nothing of optloom is imported at the top, since that import may be what broke.
"""

import ast
import inspect
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
COMPILERS = ("numba", "llvmlite")

# What jit/ overrides or sets. If Numba stopped using one of these, nothing would raise.
HOOKS = {
    "core.caching:NullCache": "load_overload save_overload",
    "core.codegen:CPUCodeLibrary": "_optimize_functions _optimize_final_module _finalize_final_module _final_module "
    "_finalized _get_module_for_linking",
    "core.compiler:CompileResult": "_reduce _rebuild referenced_envs",
    "core.targetconfig:TargetConfig": "values _values",
    "core.typing.templates:_OverloadFunctionTemplate": "_get_impl _get_jit_decorator _jit_options",
    "core.compiler:CompilerBase": "compile_extra define_pipelines state.library",
    "core.dispatcher:Dispatcher": "_cache _numba_type_ add_overload",
    "core.dispatcher:_DispatcherBase": "get_call_template _can_compile",
    "core.lowering:BaseLower": "pre_lower lower_inst",
    "core.typed_passes:NativeLowering": "lowering_class",
    "experimental.structref:StructRefProxy": "_numba_box_ _type _meminfo",
}


def names_from_compilers(path):
    """The dotted name of all that a file imports from Numba or llvmlite, and of the attributes that it reads there."""
    nodes, imported = list(ast.walk(ast.parse(path.read_text(encoding="utf-8")))), {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    imported = {local: name for local, name in imported.items() if name.partition(".")[0] in COMPILERS}
    read = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)]
    attributes = [(node.value.id, node.attr) for node in read if isinstance(node.value, ast.Name)]
    return {*imported.values(), *(f"{imported[owner]}.{name}" for owner, name in attributes if owner in imported)}


def test_only_jit_imports_numba():
    folders = [path.parent for path in ROOT.glob("*/__init__.py") if path.parent.name != "jit"]
    sources = [*ROOT.glob("*.py"), *(path for folder in folders for path in folder.rglob("*.py"))]
    assert len(sources) > 100
    assert [path.relative_to(ROOT).as_posix() for path in sources if names_from_compilers(path)] == []


@pytest.mark.parametrize("path", sorted((ROOT / "jit").glob("[a-z]*.py")), ids=lambda path: path.name)
def test_numba_has_every_name_that_is_used(path):
    lost = []
    for name in sorted(names_from_compilers(path)):
        try:
            resolve_name(name)
        except (ImportError, AttributeError):
            lost.append(name)
    assert not lost
    import_module(f"optloom.jit.{path.stem}")


@pytest.mark.parametrize("owner", HOOKS)
def test_numba_still_has_the_hooks_of(owner):
    source = inspect.getsource(resolve_name(f"numba.{owner}"))
    assert [hook for hook in HOOKS[owner].split() if f".{hook}" not in source and f" {hook}" not in source] == []


def test_a_structs_data_is_where_its_meminfo_says():
    import ctypes

    from optloom.jit import structs

    struct, address = structs.allocate(structs.layout({"count": int}))
    data = ctypes.c_void_p.from_address(address + structs._MEMINFO_DATA_WORD * ctypes.sizeof(ctypes.c_void_p))
    assert data.value == struct._meminfo.data


def test_a_call_by_address_follows_numbas_calling_convention():
    import numba
    from optloom.jit.structs import COUNT, call, uncached_entry

    _owner, entry = uncached_entry(lambda a, b: a // b, (COUNT, COUNT))
    divide = numba.njit(lambda a, b: call(entry, (a, b)))
    assert divide(7, 2) == 3
    with pytest.raises(ZeroDivisionError):
        divide(7, 0)


def test_the_compilers_lock_still_sends_events():
    import numba
    from optloom.jit.events import CompilerListener

    class Listener(CompilerListener):
        def on_start(self, _):
            heard.append("start")

        def on_end(self, _):
            heard.append("end")

    heard, listener = [], Listener()
    listener.listen()
    numba.njit(lambda: 1)()
    listener.stop_listening()
    assert (heard[0], heard[-1]) == ("start", "end")


def test_the_checked_lowering_still_replaces_numbas():
    from optloom.jit.checked import compile_checked, failed_place
    from optloom.jit.structs import VECTOR

    def past_the_end(values):
        return values[len(values)]

    with pytest.raises(IndexError):
        compile_checked(past_the_end, (VECTOR,))(np.zeros(2))
    assert failed_place()[1] == past_the_end.__code__.co_firstlineno + 1
