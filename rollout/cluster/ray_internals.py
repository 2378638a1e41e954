"""Every use of a name that Ray does not make public. A canary test says when a release moves one.

Importing this module does not import Ray.
"""

import atexit
import ctypes
import os
import secrets
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

_inherited = False


@contextmanager
def _replaced(owner: object, **values: object) -> Iterator[None]:
    """Set attributes within the block. One that is gone raises, so that Ray never starts without the change."""
    with ExitStack() as stack:
        for name, value in values.items():
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Afterwards all is as before, whatever Ray has set meanwhile."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in set(os.environ) - set(before):
            del os.environ[name]
        os.environ.update(before)


def _skip(*_: object, **__: object) -> None:
    pass


@contextmanager
def private_settings() -> Iterator[None]:
    """Ray nodes started inside listen on loopback only, ask for a fresh token and call no outside address."""
    from ray._private import ray_constants
    from ray._private.node import Node

    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
    }
    with (
        _environment(variables),
        # These two were read from the environment when Ray was imported.
        _replaced(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False),
        # The API server probes cloud metadata addresses, and no setting stops that. The autoscaler only costs time.
        _replaced(Node, start_api_server=_skip, start_monitor=_skip),
    ):
        reread_token()
        yield


def reread_token() -> None:
    """Make this process take its authentication from the environment as it is now."""
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    Config.initialize("")  # First: a thread that is still draining aborts if the mode asks for a token that is gone.
    AuthenticationTokenLoader.instance().reset_cache()


def few_connection_attempts() -> AbstractContextManager[None]:
    from ray._private import ray_constants

    return _replaced(ray_constants, NUM_REDIS_GET_RETRIES=2)


def dying_with_parent() -> Callable[[], None] | None:
    """A `preexec_fn` that ends a child with this process, where the system can do that."""
    from ray._private.utils import set_kill_on_parent_death_linux

    return set_kill_on_parent_death_linux if sys.platform == "linux" else None


def inherited_ray() -> bool:
    """Whether this process was forked from one that had used Ray.

    Such a child has its parent's connection but not the threads that serve it. It can neither use it nor make another.
    """
    listener = getattr(worker := _global_worker(), "listener_thread", None)
    # The fork may have come before this module was imported.
    if listener and worker.connected and not listener.is_alive():
        _disown_after_fork()
    return _inherited


def _global_worker() -> Any:
    return getattr(sys.modules.get("ray._private.worker"), "global_worker", None)


def _disown_after_fork() -> None:
    """Keep Ray's clean-up from running in a child, where it would crash or end the parent's job."""
    global _inherited
    worker = _global_worker()
    if _inherited or not (worker and (worker.connected or hasattr(worker, "listener_thread"))):
        return
    _inherited = True
    atexit.unregister(sys.modules["ray"].shutdown)
    # These hold Ray's native clients, whose destructors must never run.
    for name in ("ray._private.worker", "ray._private.state", "ray.experimental.internal_kv"):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(dict(vars(sys.modules[name]))))
    # Nor may its native exit handler. This one runs first, once Python has finished, and keeps the exit status.
    if hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)
    if getattr(signal.getsignal(signal.SIGTERM), "__module__", "").startswith("ray."):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_after_fork)
