"""Digests of the files that decide how a run searches.

A plug-in, designer, controller or baseline is known by its code, its file, and the modules beside it that it imports.
In a file that also holds objectives, only what it uses counts. In a script, only its own code does.
"""

import ast
from collections.abc import Iterable
from pathlib import Path

from ...problems.digests import bytes_digest
from ...problems.selection import Name
from ...problems.sources import helper_files, statements

_DECORATORS = {"operator", "feature"}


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
    return {name: bytes_digest(text for other, text in ordered if other == name) for name, _ in ordered}


def _used_by(code: list[ast.stmt], names: set[str]) -> list[ast.stmt]:
    """The statements that declare a plug-in or set one of the names, and those that they use in turn."""
    used: set[ast.stmt] = set()
    while new := {part for part in code if names & _set_by(part) or _DECORATORS & _named_in(part)} - used:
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
