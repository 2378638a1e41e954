"""Digests of what no stored point can show: a problem's bounds or data, and the method that searches."""

import ast
import hashlib
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from ...problems.kinds import AnyProblem
from ...problems.problem import Problem
from ...problems.selection import Name
from ...problems.sources import helper_files, statements
from ..storage.schema import BOX_DIGEST

_LENGTH = 16
_BOX_ROWS = [0, 1, 4, 5]  # Bounds and flags. The other rows hold logarithms, which vary with the machine.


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
    return BOX_DIGEST + value_digest(problem.space.table[_BOX_ROWS])


def file_digests(paths: Iterable[Name], objective_files: Iterable[Name], names: Iterable[str]) -> dict[str, str]:
    """Of the given files and their helpers, by file name, so that a folder may move.

    An objective may be mended, so of a file that also holds objectives only what `names` and operators use counts.
    """
    mixed = {Path(path).expanduser().resolve() for path in objective_files}
    contents: set[tuple[str, bytes]] = set()
    for file in {Path(path).expanduser().resolve() for path in paths}:
        code, whole = statements(file), {file}
        if file in mixed:
            code, whole = _used_by(code, {*names, "*"}), set()
            contents.add((f"the method in {file.name}", "\n".join(map(ast.unparse, code)).encode()))
        for part in whole | helper_files(file.parent, code):
            contents.add((part.name, part.read_bytes().replace(b"\r\n", b"\n")))
    ordered = sorted(contents)
    return {name: _digest(text for other, text in ordered if other == name) for name, _ in ordered}


def _used_by(code: list[ast.stmt], names: set[str]) -> list[ast.stmt]:
    """The statements that declare an operator or set one of the names, and those that they use in turn."""
    used: set[ast.stmt] = set()
    while new := {part for part in code if names & _set_by(part) or "operator" in _named_in(part)} - used:
        used |= new
        names = names.union(*map(_named_in, new))
    return [part for part in code if part in used]


def _named_in(code: ast.AST) -> set[str]:
    named = (node for node in ast.walk(code) if isinstance(node, ast.Name | ast.Attribute))
    return {node.id if isinstance(node, ast.Name) else node.attr for node in named}


def _set_by(code: ast.AST) -> set[str]:
    """The names that a statement binds, or may change in place."""
    match code:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
            return {name}
        case ast.alias():
            return {code.asname or code.name.partition(".")[0]}
        case ast.Attribute(value=base, ctx=ast.Store()) | ast.Subscript(value=base, ctx=ast.Store()):
            return _named_in(base)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=base))):
            return _named_in(base)
    return set().union(*map(_set_by, ast.iter_child_nodes(code)))
