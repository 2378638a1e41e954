"""The kernels' disk cache, which cannot go stale or be corrupted.

Numba's own cache misses edits outside a function's file, two processes that save at once can leave the wrong code
behind, and it runs whatever a damaged file holds. Here a module's folder is named by a hash of every source that it
imports, and is locked to compile. Each file holds one signature's code under a checksum.
"""

import hashlib
import os
import pickle
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core import caching, config, serialize
from platformdirs import user_cache_path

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
        self._py_file = function.__code__.co_filename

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


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (_Locator,)

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _Files(Path(self.cache_path), self._impl.filename_base)

    def _guard_against_spurious_io_errors(self) -> suppress:
        return suppress(OSError)  # A missing file or a full disk costs only time.

    def _index_key(self, signature: Any, target: Any) -> Any:
        # The folder's name already covers the source and whatever a closure holds. Code for debugging is kept apart.
        return signature, target.magic_tuple(), config.BOUNDSCHECK, int(config.OPT), config.DEBUGINFO_DEFAULT

    @contextmanager
    def locked(self) -> Iterator[None]:
        folder = Path(self.cache_path)
        with ExitStack() as stack:
            with suppress(OSError):  # The lock only spares other processes the same work.
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(_lock(folder))
            yield
