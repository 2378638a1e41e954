"""Compiles kernels on several cores. Helper processes share the work through the disk cache and its locks.

Each process goes down the same list and skips what another has locked. Nothing depends on a helper: what none has
finished is compiled here, to the same code.
"""

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeAlias

from numba.core.compiler_lock import global_compiler_lock

from .cache import cache_root, source_size
from .cpus import available_cpus

Job: TypeAlias = Callable[[], tuple[Any, Any]]
"""Gives a kernel and its signature. It is pickled for the helpers."""

PROCESSES = "OPTLOOM_COMPILE_PROCESSES"
_MOST_PROCESSES = 4  # More would only wait for the largest kernel.
_helpers: dict[int, subprocess.Popen[bytes]] = {}


@global_compiler_lock  # type: ignore[untyped-decorator]
def compile_ahead(needed: Iterable[Job], likely: Callable[[], Iterable[Job]] = tuple) -> None:
    """Set helpers to work and return at once. If any of the `needed` is missing, they go on to the `likely`."""
    if missing := _missing(needed):
        _send(missing + _missing(likely()))


@global_compiler_lock  # type: ignore[untyped-decorator]
def compile_together(needed: Iterable[Job]) -> None:
    """Share the work with helpers. What they are still compiling on return is awaited when it is first used."""
    missing = _missing(needed)
    if len(missing) > 1:
        _send(missing)
    for job in missing:
        kernel, signature = job()
        kernel.compile(signature, wait=False)


def _missing(jobs: Iterable[Job]) -> list[Job]:
    """The largest first, so that all processes finish together."""
    described = [(job, *job()) for job in jobs]
    sizes = {job: source_size(kernel.py_func) for job, kernel, signature in described if not kernel.is_ready(signature)}
    return sorted(sizes, key=sizes.__getitem__, reverse=True)


def _process_count() -> int:
    if getattr(sys, "frozen", False):  # Its executable is the application, not Python.
        return 1
    setting = os.environ.get(PROCESSES, "")
    return int(setting) if setting.isdecimal() else min(available_cpus(), _MOST_PROCESSES)


def _send(jobs: list[Job]) -> None:
    message = pickle.dumps([pickle.dumps(job) for job in jobs])
    for seat in range(min(_process_count() - 1, len(jobs))):
        with suppress(OSError):
            if seat in _helpers and _helpers[seat].poll() is not None:
                _helpers.pop(seat).communicate()
            if seat not in _helpers:
                _helpers[seat] = _start(seat)
            pipe = _helpers[seat].stdin
            assert pipe
            pipe.write(message)


def _start(seat: int) -> subprocess.Popen[bytes]:
    """Not by `multiprocessing`, which would run the user's script again."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.helper", cache_root() / "kernels" / f"helper-{seat}.lock"],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )


@atexit.register
def _dismiss() -> None:
    """A forked child only lets go of the pipes: to it, the helpers seem to have ended."""
    while _helpers:
        with _helpers.popitem()[1] as helper:
            helper.kill()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_dismiss)
