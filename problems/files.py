"""Imports users' Python files: problems, plug-ins and baselines."""

import hashlib
import sys
import traceback
from collections import Counter
from copy import copy
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import InputError
from .kinds import kind_of

_imported: dict[Path, tuple[bytes, ModuleType]] = {}


def import_file(path: str | Path) -> ModuleType:
    """Run a file as a module: once, or again after an edit. As a script can, it may import the files beside it."""
    try:
        file = Path(path).expanduser().resolve()
        source = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if file in _imported and _imported[file][0] == source:
        return _imported[file][1]

    # Not the file's own name, which could be that of an installed module.
    module = ModuleType(f"optloom_file_{hashlib.sha256(bytes(file)).hexdigest()[:12]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    try:
        exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        _imported.pop(file, None)
        raise InputError(f"{path}{_describe(error, str(file))}") from error
    _imported[file] = source, module
    return module


def imported_files() -> list[ModuleType]:
    """The modules that workers cannot import by name: the imported files, and the files beside them that they use."""
    folders = {file.parent for file in _imported}
    package = Path(__file__).resolve().parents[1]
    modules = [module for _, module in _imported.values()]
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.endswith(".py") and Path(file).stem == name:
            folder = Path(file).parent
            if folder in folders and folder != package:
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
