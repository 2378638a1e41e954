"""Imports users' Python files: problems, plug-ins and baselines."""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections import Counter
from contextlib import suppress
from copy import copy
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from .errors import InputError
from .kinds import kind_of
from .sources import files_read, helper_files, stamp, statements


class _Import(NamedTuple):
    module: ModuleType | None  # None if the file raised
    helpers: set[Path]
    stamps: dict[Path, object]  # of the file, its helpers and the data that they read


_imported: dict[Path, _Import] = {}


def import_file(path: str | Path) -> ModuleType:
    """Run a file as a module: once, or again after an edit to it, to a helper, or to data that it read.

    Its helpers are the modules beside it, which it may import as a script can.
    """
    try:
        file = Path(path).expanduser().resolve()
        source = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    _forget_edited()
    helpers = helper_files(file.parent, statements(file))
    _make_importable(file.parent, helpers)
    if file in _imported and (known := _imported[file].module):
        return known

    # Not the file's own name, which could be that of an installed module.
    module = ModuleType(f"optloom_file_{hashlib.sha256(bytes(file)).hexdigest()[:12]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    stamps = {needed: stamp(needed) for needed in (file, *helpers)}
    # A helper that is already imported does not read its data again.
    for other in _imported.values():
        if other.helpers & helpers:
            stamps = other.stamps | stamps
    try:
        with files_read() as data:
            exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        _imported[file] = _Import(None, helpers, stamps | {read: stamp(read) for read in data})
        raise InputError(f"{path}{_describe(error, str(file))}") from error
    _imported[file] = _Import(module, helpers, stamps | {read: stamp(read) for read in data})
    return module


def _forget_edited() -> None:
    for file, known in list(_imported.items()):
        if any(stamp(needed) != earlier for needed, earlier in known.stamps.items()):
            del _imported[file]
            unload(known.helpers)  # All of them, since one may hold names from another.


def helper_stamps() -> tuple[tuple[Path, object], ...]:
    """The state of all that imported files depend on. A worker that outlives a change passes it to `unload`."""
    return tuple(stamped for known in _imported.values() for stamped in known.stamps.items())


def unload(helpers: set[Path]) -> None:
    for name, module in list(sys.modules.items()) if helpers else ():
        if (file := _file_of(module)) in helpers and name != "__main__":
            del sys.modules[name]
            with suppress(OSError):  # Python trusts bytecode after an edit of the same size within a second.
                Path(importlib.util.cache_from_source(str(file))).unlink()
    importlib.invalidate_caches()


def _make_importable(folder: Path, helpers: set[Path]) -> None:
    """Put the folder on the import path: last, or ahead of other files' folders that hold a helper's namesake."""
    names = {helper.relative_to(folder) for helper in helpers}
    rivals = {file.parent for file in _imported for name in names if (file.parent / name).exists()} - {folder}
    unload({rival / name for rival in rivals for name in names})
    place = next((place for place, entry in enumerate(sys.path) if Path(entry) in rivals), len(sys.path))
    if str(folder) not in sys.path[:place]:
        sys.path.insert(place, str(folder))


def _file_of(module: object) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    return Path(file) if isinstance(file, str) else None


def imported_files() -> list[ModuleType]:
    """The modules that workers cannot import by name: the imported files, and the files beside them that they use."""
    folders = {file.parent for file in _imported} - {Path(__file__).resolve().parents[1]}
    modules = [known.module for known in _imported.values() if known.module]
    for name, module in list(sys.modules.items()) if folders else ():
        if (file := _file_of(module)) and file.name == f"{name}.py" and file.parent in folders:
            modules.append(module)
    return modules


def read_problems(path: str | Path) -> list[Any]:
    """The file's `problems` if it has that name; otherwise every problem at its top level or in a list there."""
    names = vars(import_file(path))
    if isinstance(names.get("problems"), list | tuple):
        found = list(names["problems"])
        for item in found:
            if not kind_of(item):
                raise InputError(
                    f"{path}: `problems` must hold only Problem objects or the like, not {type(item).__name__}"
                )
    else:
        groups = [list(value.values()) if isinstance(value, dict) else value for value in names.values()]
        items = [item for group in groups for item in (group if isinstance(group, list | tuple) else [group])]
        found = list({id(item): item for item in items if kind_of(item)}.values())
    if not found:
        raise InputError(f"{path} defines no problem: add `problems = [optloom.Problem(fun, bounds)]`")
    return with_unique_names(found)


def with_unique_names(problems: list[Any]) -> list[Any]:
    """Later problems of the same name and dimension become `name#2`, `name#3`, ..."""
    taken = {problem.identity for problem in problems}
    seen: Counter[str] = Counter()
    unique = []
    for problem in problems:
        renamed = problem
        seen[problem.identity] += 1
        while seen[problem.identity] > 1:
            renamed = copy(problem)
            object.__setattr__(renamed, "name", f"{problem.name}#{seen[problem.identity]}")  # some kinds are frozen
            if renamed.identity not in taken:
                break
            seen[problem.identity] += 1
        unique.append(renamed)
    return unique


def _describe(error: BaseException, file: str) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename in (file, None):
        lines, message = [error.lineno], error.msg
    place = f", line {lines[-1]}" if lines and lines[-1] else ""
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"{place}: {kind}{' '.join(message.split())}"
