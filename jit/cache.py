"""The kernels' disk cache, which cannot go stale or be corrupted.

Numba's own cache misses edits outside a function's file, two processes that save at once can leave the wrong code
behind, and it runs whatever a damaged file holds. Here a module's folder is named by a hash of every source that it
imports, and a kernel is locked to compile. Each file holds one signature's code under a checksum.
"""

import hashlib
import os
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, config, serialize
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_ABI = getattr(sys, "abiflags", "")
_RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]*) import ", re.MULTILINE)


def cache_root() -> Path:
    return Path(os.environ.get("OPTLOOM_CACHE") or user_cache_path("optloom"))


@cache
def _read_source(path: Path) -> tuple[str, list[Path]]:
    """A file's text, and the files that it reaches through `from .module import name`."""
    source = path.read_text(encoding="utf-8")
    targets = [path.parents[len(dots) - 1] / name.replace(".", "/") for dots, name in _RELATIVE_IMPORT.findall(source)]
    return source, [target / "__init__.py" if target.is_dir() else target.with_suffix(".py") for target in targets]


@cache
def source_digest(path: Path) -> str:
    """Hash of a file and of all that it reaches."""
    source, imported = _read_source(path)
    parts = (numba.__version__, source, *map(source_digest, imported))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:20]


@cache
def _reached(path: Path) -> frozenset[Path]:
    return frozenset({path}).union(*map(_reached, _read_source(path)[1]))


def source_size(function: Any) -> int:
    """The length of all sources that a function may draw on: a rough guide to its time in the compiler."""
    return sum(len(_read_source(path)[0]) for path in _reached(Path(function.__code__.co_filename)))


@cache
def _folder(filename: str) -> Path:
    source = Path(filename)
    return cache_root() / "kernels" / f"{source.stem}-{source_digest(source)}"


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One function's files. They have no index, so none depends on another, and a damaged one counts as absent."""

    def __init__(self, function: Any) -> None:
        # The sources are read now, since they may be edited before the first call.
        self._folder = _folder(function.__code__.co_filename)
        self._name = f"{function.__qualname__.rpartition('.')[2].strip('<>')}-{function.__code__.co_firstlineno}"

    def holds(self, signature: Any, target: Any) -> bool:
        return self._read(self._path(signature, target)) is not None

    def load_overload(self, signature: Any, target: Any) -> Any:
        if (body := self._read(self._path(signature, target))) is None:
            return None
        stored_signature, code = pickle.loads(body)
        rtsys.initialize(target)  # Numba would also import all that only compiling needs.
        return compiler.CompileResult._rebuild(target, *code) if stored_signature == signature else None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # They are addresses in this process.
            *code, _ = result._reduce()  # Callees need no environments, and loading them imports much of Numba.
            path, body = self._path(signature, result.target_context), serialize.dumps((signature, (*code, ())))
            with suppress(OSError):  # A full disk costs only time.
                path.write_bytes(_checksum(path, body) + body)

    @contextmanager
    def locked(self, wait: bool) -> Iterator[bool]:
        """Gives False if it did not wait for another process."""
        from filelock import FileLock, Timeout  # It is slow to import, and loading needs no lock.

        with ExitStack() as stack:
            ours = True
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self._folder / f"{self._name}.lock", blocking=wait))
            except OSError as error:  # The lock only spares other processes the same work.
                ours = not isinstance(error, Timeout)
            yield ours

    def _path(self, signature: Any, target: Any) -> Path:
        # The folder's name already covers the source and whatever a closure holds. Code for debugging is kept apart.
        debugging = config.BOUNDSCHECK, int(config.OPT), config.DEBUGINFO_DEFAULT
        key = signature, target.codegen().magic_tuple(), sys.implementation.cache_tag, _ABI, debugging
        return self._folder / f"{self._name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}.kernel"

    @staticmethod
    def _read(path: Path) -> bytes | None:
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return body if checksum == _checksum(path, body) else None


def _checksum(path: Path, body: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + body).digest()
