"""A forked child inherits its parent's connection to Ray, but not the threads that serve it.

It can neither use that connection nor make another, and Ray's clean-up in the child would end the parent's job.
"""

import atexit
import ctypes
import os
import signal
import sys
from typing import Any

_inherited = False


def inherited_ray() -> bool:
    """Whether this process was forked from one that had used Ray."""
    # The fork may have come before this module was imported.
    if not _inherited and (worker := _worker()) and worker.connected:
        listener = getattr(worker, "listener_thread", None)
        if listener and not listener.is_alive():
            _disown()
    return _inherited


def _worker() -> Any:
    return getattr(sys.modules.get("ray._private.worker"), "global_worker", None)


def _disown() -> None:
    global _inherited
    worker = _worker()
    if worker and (worker.connected or hasattr(worker, "listener_thread")):
        _inherited = True
        atexit.unregister(sys.modules["ray"].shutdown)
        # The destructors of Ray's clients wait for threads that are not there, so they must never run.
        for name in ("ray._private.worker", "ray._private.state", "ray.experimental.internal_kv"):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(dict(vars(sys.modules[name]))))
        # Nor may its native exit handler. This one runs first, once Python has finished, and keeps the exit status.
        if hasattr(libc := ctypes.CDLL(None), "on_exit"):
            libc.on_exit(libc._exit, None)
        if getattr(signal.getsignal(signal.SIGTERM), "__module__", "").startswith("ray."):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
