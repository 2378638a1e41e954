"""The worker's side of a pool: unpack a call, run it, and explain the death of a process."""

import faulthandler
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

from ..problems.errors import InputError


class TaskLost(RuntimeError):
    """A call's process died. `status` is 'crashed', 'memory' or 'timeout'."""

    def __init__(self, cause: str, status: str = "crashed") -> None:
        super().__init__(cause)
        self.status = status


@dataclass(frozen=True)
class Setup:
    """What a worker needs before it can unpack a call."""

    version: str
    folder: str | None
    import_paths: tuple[str, ...]
    plugins: bytes | None


@dataclass(frozen=True)
class SharedArgument:
    """Stands for the shared value at `position` after the call's own bytes."""

    position: int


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
    if setup.plugins is not None:
        from ..operators.plugins import install

        install(pickle.loads(setup.plugins))


_unpack_shared = lru_cache(maxsize=4)(pickle.loads)


def execute(setup: Setup, threads: int, call: bytes, *shared: bytes) -> Any:
    _prepare(setup, threads)
    function, arguments = pickle.loads(call)
    return function(*(_unpack_shared(shared[a.position]) if isinstance(a, SharedArgument) else a for a in arguments))


def execute_apart(*packed: Any) -> Any:
    """`execute` in a child process. Ray says only that a worker died; a child's signal and stack say why."""
    from ray._private.utils import set_kill_on_parent_death_linux

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        answer = Path(folder, "answer")
        status = subprocess.run(
            [sys.executable, "-P", "-c", f"from {__name__} import serve_one; serve_one()", answer],
            input=pickle.dumps(packed),
            stderr=errors,
            preexec_fn=set_kill_on_parent_death_linux if sys.platform == "linux" else None,
        ).returncode
        if answer.exists():
            return pickle.loads(answer.read_bytes())
        errors.seek(max(errors.tell() - 65_536, 0))
        raise _explain(status, errors.read().decode(errors="replace"))


def serve_one() -> None:
    faulthandler.enable()
    result = execute(*pickle.load(sys.stdin.buffer))
    Path(sys.argv[1]).write_bytes(pickle.dumps(result))


def _explain(status: int, errors: str) -> TaskLost:
    frame = re.search(r'\(most recent call first\):\n(?:  Garbage.*\n)?  File "(.+)", line (\d+)', errors)
    place = f" at {Path(frame[1]).name}:{frame[2]}" if frame else ""
    if re.search(r"^Timeout \(", errors, re.MULTILINE):
        return TaskLost(f"it ran past the timeout{place} and its process was ended", "timeout")
    if status == -signal.SIGKILL:
        return TaskLost("its process was killed by SIGKILL, as happens when memory runs out", "memory")
    with suppress(ValueError):
        return TaskLost(f"its process died of {signal.Signals(-status).name}{place}")
    return TaskLost(f"its process exited with status {status}")
