"""The worker's side of a pool: unpack a call, run it, and explain the death of a process."""

import faulthandler
import os
import pickle
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from ...jit.parallel import PROCESSES
from ...problems.errors import InputError
from ...problems.files import unload
from .ray_internals import dying_with_parent

Value = TypeVar("Value")

_PACKAGE = Path(__file__).resolve().parents[2]
_NOT_THE_USERS = (
    *(str(_PACKAGE / folder) + os.sep for folder in ("problems", "features", "operators", "agents", "rollout")),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
    "<",
)


class TaskLost(RuntimeError):
    """A call's process died. `status` is 'crashed', 'memory' or 'timeout'; `explained` if the call itself did it."""

    def __init__(self, cause: str, status: str = "crashed", explained: bool = False) -> None:
        super().__init__(cause)
        self.status = status
        self.explained = explained


@dataclass(frozen=True)
class Setup:
    """What a worker needs before it can unpack a call."""

    version: str
    folder: str | None
    import_paths: tuple[str, ...]
    plugins: bytes | None
    helpers: tuple[tuple[Path, object], ...] = ()


@dataclass(frozen=True)
class SharedArgument:
    """Stands for the shared value at `position` after the call's own bytes."""

    position: int


class Sealed(Generic[Value]):
    """Goes from worker to worker as bytes, which the driver need not unpack."""

    def __init__(self, content: Value | bytes) -> None:
        self._content = content

    def open(self) -> Value:
        value: Value = pickle.loads(self._content) if isinstance(self._content, bytes) else self._content
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        from ray import cloudpickle

        return Sealed, (self._content if isinstance(self._content, bytes) else cloudpickle.dumps(self._content),)


def blas_threads(count: int) -> AbstractContextManager[Any]:
    import scipy.linalg  # noqa: F401  # Only loaded libraries are limited, and kernels load this one's BLAS late.
    from threadpoolctl import threadpool_limits

    return cast(AbstractContextManager[Any], threadpool_limits(count, user_api="blas"))


@lru_cache(maxsize=1)
def _prepare(setup: Setup, threads: int) -> None:
    if setup.version != version("optloom"):
        raise InputError(f"a worker has optloom {version('optloom')} and the driver has {setup.version}")
    if setup.folder is not None:
        os.chdir(setup.folder)
    sys.path.extend(path for path in setup.import_paths if path not in sys.path)
    blas_threads(threads)
    os.environ[PROCESSES] = "1"  # The other CPUs are other workers', which share the compiling as it is.
    unload({file for file, _ in setup.helpers})  # A warm worker may hold them from before an edit.
    _unpack_shared.cache_clear()
    if setup.plugins is not None:
        from ...operators.plugins.discovery import install

        install(pickle.loads(setup.plugins))


_unpack_shared = lru_cache(maxsize=4)(pickle.loads)


def execute(setup: Setup, threads: int, call: bytes, *shared: bytes) -> Any:
    _prepare(setup, threads)
    function, arguments = pickle.loads(call)
    return function(*(_unpack_shared(shared[a.position]) if isinstance(a, SharedArgument) else a for a in arguments))


def execute_apart(*packed: Any) -> Any:
    """`execute` in a child process. Ray says only that a worker died; a child's signal and stack say why."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        answer = Path(folder, "answer")
        status = subprocess.run(
            [sys.executable, "-P", "-c", f"from {__name__} import serve_one; serve_one()", answer],
            input=pickle.dumps(packed),
            stderr=errors,
            preexec_fn=dying_with_parent(),
        ).returncode
        if answer.exists():
            return pickle.loads(answer.read_bytes())
        errors.seek(max(errors.tell() - 65_536, 0))
        raise TaskLost(*_explain(status, errors.read().decode(errors="replace")), explained=True)


def serve_one() -> None:
    faulthandler.enable()
    result = execute(*pickle.load(sys.stdin.buffer))
    Path(sys.argv[1]).write_bytes(pickle.dumps(result))


def users_place(frames: Iterable[tuple[str, object]]) -> str:
    """' at FILE:LINE' for the first of the (file, line) frames that is in the user's own code."""
    return next((f" at {Path(file).name}:{line}" for file, line in frames if not file.startswith(_NOT_THE_USERS)), "")


def _explain(status: int, errors: str) -> tuple[str, str]:
    """A cause and a status, from a process's exit status and what `faulthandler` wrote."""
    main_thread = errors.rpartition("(most recent call first):")[2]
    place = users_place(re.findall(r'File "(.+)", line (\d+) in', main_thread))
    if re.search(r"^Timeout \(", errors, re.MULTILINE):
        return f"it ran past the timeout{place}, and its process was ended", "timeout"
    killer = {-number: number.name for number in signal.Signals}.get(status)  # Windows reports no signals.
    if killer == "SIGKILL":
        return "its process was killed by SIGKILL, as happens when memory runs out", "memory"
    end = f"died of {killer}" if killer else f"exited with status {status}"
    return f"its process {end}{place}", "crashed"
