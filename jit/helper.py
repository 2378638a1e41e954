"""A helper process: it compiles kernels into the disk cache for its parent, and ends with it."""

import os
import pickle
import signal
import sys
import threading
from queue import LifoQueue

from filelock import FileLock

_IDLE_SECONDS = 10


def _listen(jobs: LifoQueue[bytes]) -> None:
    """The latest message goes first. The pipe closes when the parent ends, however it does."""
    try:
        while True:
            for job in reversed(pickle.load(sys.stdin.buffer)):
                jobs.put(job)
    finally:
        os._exit(0)


def serve(seat: str) -> None:
    """`seat` is a lock, so that any number of parents have only a few helpers between them."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    jobs = LifoQueue[bytes]()
    try:
        with FileLock(seat, blocking=False):
            threading.Thread(target=_listen, args=(jobs,), daemon=True).start()
            from . import kernels  # noqa: F401  # Meanwhile, the first messages arrive.

            while True:
                kernel, signature = pickle.loads(jobs.get(timeout=_IDLE_SECONDS))()
                if not kernel.is_ready(signature):
                    kernel.compile(signature, wait=False)
    finally:  # Whatever is left undone, the parent does itself.
        os._exit(0)


if __name__ == "__main__":
    serve(sys.argv[1])
