"""What a user's Python file depends on: the modules beside it, and the files that it reads."""

import ast
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

_MOST_HASHED_BYTES = 10_000_000
_CODE = (".py", ".pyc", ".nbi", ".nbc")
_PACKAGE = Path(__file__).resolve().parents[1]
_recordings: list[set[Path]] = []


def helper_files(folder: Path, code: Iterable[ast.AST]) -> set[Path]:
    """The files of the modules and packages in `folder` that the code imports, directly or not."""
    found: set[Path] = set()
    waiting = list(code)
    while waiting:
        for name in _imported_names(waiting.pop()):
            package = folder / name
            files = {folder / f"{name}.py", *(() if package == _PACKAGE else package.rglob("*.py"))}
            for file in filter(Path.is_file, files - found):
                found.add(file)
                waiting += statements(file)
    return found


def statements(file: Path) -> list[ast.stmt]:
    """Those at the top level; none if the file does not parse, which importing it will report."""
    with suppress(OSError, SyntaxError, ValueError):
        return ast.parse(file.read_bytes()).body
    return []


def _imported_names(code: ast.AST) -> Iterator[str]:
    for node in ast.walk(code):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def stamp(file: Path) -> object:
    """Changes when the file does. Times are too coarse for quick edits, so only large files go by them."""
    try:
        status = file.stat()
        if status.st_size > _MOST_HASHED_BYTES or not file.is_file():
            return status.st_size, status.st_mtime_ns
        return hashlib.sha256(file.read_bytes()).digest()
    except OSError:
        return None


@contextmanager
def files_read() -> Iterator[set[Path]]:
    """Collects the data files that Python opens for reading meanwhile, those of installed libraries aside."""
    _listen()
    files: set[Path] = set()
    _recordings.append(files)
    try:
        yield files
    finally:
        _recordings.pop()


@cache
def _listen() -> None:
    libraries = (Path(top, "lib") for top in (sys.prefix, sys.base_prefix))
    not_the_users = {*libraries, _PACKAGE, *map(Path, ("/proc", "/sys", "/dev"))}

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if _recordings and event == "open" and isinstance(arguments[0], str | os.PathLike):
            path, written = Path(os.fsdecode(arguments[0])).absolute(), arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if not written and path.suffix not in _CODE and not_the_users.isdisjoint(path.parents):
                _recordings[-1].add(path)

    sys.addaudithook(note)
