"""A clock for one episode, which stands still during compilation and ends work that runs past a timeout."""

import faulthandler
import signal
import threading
import time
from types import FrameType
from typing import Any, Self

from ...jit.events import CompilerListener

_REPEAT_SECONDS = 0.5
_GRACE_SECONDS = 3.0


class TimedOut(BaseException):
    """Not an `Exception`, so that an objective's own `except Exception` lets it pass."""


class Deadline(CompilerListener):
    """Measures the `with` block, and raises `TimedOut` in it after `limit` seconds. A limit needs the main thread.

    Native code cannot be interrupted that way. With `lethal`, a watchdog ends the process a little later.
    """

    def __init__(self, limit: float | None, lethal: bool) -> None:
        self._limit = limit
        self._lethal = lethal
        self._thread = threading.get_ident()
        self._previous_handler: Any = None
        self._compilations = 0
        self._running_since: float | None = None
        self.expired = False
        self.seconds = 0.0

    def __enter__(self) -> Self:
        if self._limit is not None:
            self._previous_handler = signal.signal(signal.SIGALRM, self._ring)
        self.listen()
        self._go()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._halt()
        self.stop_listening()
        if self._limit is not None:
            signal.signal(signal.SIGALRM, self._previous_handler or signal.SIG_DFL)
        if self.expired and kind is None:
            raise TimedOut

    @property
    def elapsed(self) -> float:
        """The seconds so far, inside the block."""
        return self.seconds + (0.0 if self._running_since is None else time.perf_counter() - self._running_since)

    def on_start(self, _: object) -> None:
        if threading.get_ident() == self._thread:
            self._compilations += 1
            self._halt()

    def on_end(self, _: object) -> None:
        if threading.get_ident() == self._thread:
            self._compilations -= 1
            if not self._compilations:
                self._go()

    def _go(self) -> None:
        self._running_since = time.perf_counter()
        if self._limit is not None:
            left = max(self._limit - self.seconds, 1e-3)
            if self._lethal:
                faulthandler.dump_traceback_later(left + _GRACE_SECONDS, exit=True, file=2)
            signal.setitimer(signal.ITIMER_REAL, left, _REPEAT_SECONDS)

    def _halt(self) -> None:
        if self._running_since is None:
            return
        self.seconds += time.perf_counter() - self._running_since
        self._running_since = None
        if self._limit is not None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            if self._lethal:
                faulthandler.cancel_dump_traceback_later()

    def _ring(self, _: int, frame: FrameType | None) -> None:
        # Raising inside this class would leave the timer running.
        if self._running_since is not None and not (frame and frame.f_globals is globals()):
            self.expired = True
            raise TimedOut
