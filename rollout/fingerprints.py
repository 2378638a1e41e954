"""Digests of what a run depends on, so that a resumed run notices a change."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from ..problems.files import imported_files
from ..problems.kinds import AnyProblem
from ..problems.problem import Problem

_LENGTH = 16


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8) + part)
    return digest.hexdigest()[:_LENGTH]


@lru_cache(maxsize=1024)
def _code_digest(code: CodeType) -> str:
    return _digest([code.co_code, value_digest((code.co_names, code.co_consts)).encode()])


def value_digest(value: Any) -> str:
    """Covers numbers, text, arrays, their containers and a function's own code; anything else counts by its class."""
    match value:
        case None | bool() | int() | float() | str() | bytes() | np.generic():
            return repr(value)
        case np.ndarray() if not value.dtype.hasobject:
            return _digest([repr(value.shape).encode(), value.tobytes()])
        case tuple() | list():
            return _digest(value_digest(item).encode() for item in value)
        case frozenset() | set():
            return value_digest(sorted(map(value_digest, value)))
        case Mapping():
            return value_digest(sorted(map(value_digest, value.items())))
        case CodeType():
            return _code_digest(value)
        case partial():
            return value_digest((value.func, value.args, value.keywords))
    code = getattr(value, "__code__", None) or getattr(type(value).__call__, "__code__", None)
    return _code_digest(code) if code else type(value).__qualname__


def _class_digest(rules: type) -> str:
    """Of what the user's classes define; optloom's own go by its version."""
    own = [vars(base) for base in rules.__mro__[:-1] if base.__module__.partition(".")[0] != "optloom"]
    return value_digest(
        [
            {name: getattr(v, "__func__", v) for name, v in names.items() if name[:2] != "__" or callable(v)}
            for names in own
        ]
    )


def problem_digest(problem: AnyProblem) -> str:
    if not isinstance(problem, Problem):
        rules = getattr(problem, "rules", None)
        return problem.digest() + (_class_digest(rules) if isinstance(rules, type) else "")
    constraints = [(limit.fun, limit.args, limit.limits) for limit in problem.constraints]
    return value_digest((problem.space.table, problem.fun, problem.args, constraints, problem.noisy))


def file_digests(paths: Iterable[str | os.PathLike[str]]) -> dict[str, str]:
    """Of the given files and the modules beside them that they import, by file name, so that a folder may move."""
    files = {Path(path).expanduser().resolve() for path in paths}
    folders = {file.parent for file in files}
    for module in imported_files() if files else ():
        file = Path(str(module.__file__))
        if file.stem == module.__name__ and file.parent in folders:
            files.add(file)
    contents = sorted((file.name, file.read_bytes().replace(b"\r\n", b"\n")) for file in files)
    return {name: _digest(text for other, text in contents if other == name) for name, _ in contents}
