"""The one place that starts Ray or connects to it."""

import atexit
import logging
import os
import shutil
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import ray

from ...problems.errors import InputError
from .ray_internals import few_connection_attempts, inherited_ray, private_settings, reread_token

# Without a TPU count, Ray asks a cloud's metadata service for it.
NODE_OPTIONS: dict[str, Any] = {"include_dashboard": False, "resources": {"TPU": 0}, "object_store_memory": 500_000_000}
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR}
# A socket's path has 103 bytes at most. Ray adds 64 to the folder's, and our own folder adds 17.
_LONGEST_TEMPORARY_PATH = 22
_SHORT_FOLDER = "/tmp"
_CONNECT_SECONDS = 5
_STARTS = 3
_LAST_SECONDS = 1


@dataclass
class _PrivateRay:
    cpus: int
    folder: str
    address: str = ""
    users: int = 0


_private: _PrivateRay | None = None


def _short_temporary_folder() -> str:
    fits = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_PATH
    # Windows has no /tmp, and needs none: Ray's sockets are not files there.
    usable = os.name == "posix" and os.access(_SHORT_FOLDER, os.W_OK | os.X_OK)
    return tempfile.mkdtemp(prefix="optloom-", dir=_SHORT_FOLDER if usable and not fits else None)


def _start_private(cpus: int, attempt: int = 1) -> _PrivateRay:
    global _private
    _private = started = _PrivateRay(cpus, _short_temporary_folder())
    try:
        with private_settings():
            ray.init(address="local", num_cpus=cpus, _temp_dir=started.folder, **NODE_OPTIONS, **_QUIET)
    except BaseException as error:
        stop_private()
        if not isinstance(error, Exception):
            raise
        # Ray's waits for its own processes are fixed, and too short for a busy machine or a cold network disk.
        if attempt < _STARTS:
            return _start_private(cpus, attempt + 1)
        raise OSError(f"Ray did not start in {_STARTS} attempts (workers=0 needs none): {error}") from error
    started.address = ray.get_runtime_context().gcs_address
    return started


def _private_is_running() -> bool:
    return _private is not None and ray.is_initialized() and ray.get_runtime_context().gcs_address == _private.address


@atexit.register
def stop_private() -> None:
    """End the private Ray, if there is one, and remove its files."""
    global _private
    if _private is not None and not inherited_ray():
        if not _private.address or _private_is_running():
            ray.shutdown()
            reread_token()
        shutil.rmtree(_private.folder, ignore_errors=True)
        _private = None


def _check_reachable(address: str) -> None:
    """Ray retries a closed port for minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdigit() or int(port) > 65_535:
        raise InputError(f"the address must be HOST:PORT of a Ray head node, or auto, not {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None


def _connect(address: str) -> None:
    if address != "auto":
        _check_reachable(address)
    stop_private()
    try:
        with few_connection_attempts():
            ray.init(address=address, **_QUIET)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        ray.shutdown()
        cause = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"cannot use the Ray cluster at {address}: {cause}") from None


@dataclass
class Link:
    """One pool's use of Ray."""

    private: bool
    uncollected: set[Any] = field(default_factory=set)

    def stragglers(self) -> list[Any]:
        """The uncollected tasks that do not end within a moment."""
        if not self.uncollected or not ray.is_initialized():
            return []
        return list(ray.wait(list(self.uncollected), num_returns=len(self.uncollected), timeout=_LAST_SECONDS)[1])


# `ray.cancel` can abort the driver if the task ends at the same moment. So where Ray or the job is ours to end, that
# is how stragglers are stopped.
@contextmanager
def _callers_ray(address: str | None) -> Iterator[Link]:
    current = ray.get_runtime_context().gcs_address
    if address not in (None, "auto", current):
        raise InputError(f"this process already uses the Ray cluster at {current}, so it cannot join {address}")
    link = Link(private=False)
    try:
        yield link
    finally:
        for task in link.stragglers():
            ray.cancel(task, force=True)


@contextmanager
def _cluster(address: str) -> Iterator[Link]:
    _connect(address)
    try:
        yield Link(private=False)
    finally:
        ray.shutdown()


@contextmanager
def _private_ray(cpus: int) -> Iterator[Link]:
    if _private and not (_private_is_running() and (_private.cpus >= cpus or _private.users)):
        stop_private()
    running, link = _private or _start_private(cpus), Link(private=True)
    running.users += 1
    try:
        yield link
    finally:
        running.users -= 1
        # Linux kills Ray's processes when the thread that started them ends.
        if not running.users and (threading.current_thread() is not threading.main_thread() or link.stragglers()):
            stop_private()


def connection(address: str | None, cpus: int) -> AbstractContextManager[Link]:
    """Make Ray available, with at least `cpus` CPUs if it is a private one."""
    if ray.is_initialized() and not _private_is_running():
        return _callers_ray(address)
    return _private_ray(cpus) if address is None else _cluster(address)
