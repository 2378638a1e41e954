"""Holds Ctrl-C back while optloom's own code runs, so that no finished evaluation is lost to it."""

import _thread
import signal
import sys
import threading
from types import FrameType
from typing import Self

from ...jit.events import raise_if_interrupt

_BOOKKEEPING = frozenset({"optloom", "numba", "llvmlite", "numpy", *sys.stdlib_module_names})
_GRACE_SECONDS = 0.5


class HeldInterrupts:
    """Within the block, Ctrl-C is raised at once in anyone else's code, and otherwise waits for `release`.

    A second Ctrl-C does not wait, and a timer sends one if `release` is long in coming, as it is during compilation.
    A program's own SIGINT handler is left alone.
    """

    def __init__(self) -> None:
        self._timer: threading.Timer | None = None
        self._top: FrameType | None = None

    def __enter__(self) -> Self:
        on_main = threading.current_thread() is threading.main_thread()
        if on_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._top = sys._getframe(1)
            signal.signal(signal.SIGINT, self._arrive)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if signal.getsignal(signal.SIGINT) == self._arrive:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._timer:
            self._timer.cancel()
        self._top = None
        if isinstance(error, SystemError):
            raise_if_interrupt(error)
        if not isinstance(error, KeyboardInterrupt):
            self.release()

    def release(self) -> None:
        if self._timer:
            raise KeyboardInterrupt

    def _arrive(self, _: int, frame: FrameType | None) -> None:
        if self._timer or not self._in_bookkeeping(frame):
            raise KeyboardInterrupt
        self._timer = threading.Timer(_GRACE_SECONDS, _thread.interrupt_main)
        self._timer.start()

    def _in_bookkeeping(self, frame: FrameType | None) -> bool:
        while frame and frame is not self._top:
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in _BOOKKEEPING:
                return False
            frame = frame.f_back
        return True
