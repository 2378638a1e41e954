"""Tells when Numba compiles or loads compiled code, and when it has hidden a Ctrl-C."""

from numba.core import event

_COMPILING = "numba:compiler_lock"


class CompilerListener(event.Listener):  # type: ignore[misc]
    """While it listens, its `on_start(event)` and `on_end(event)` are called on any thread that compiles. They nest."""

    def listen(self) -> None:
        event.register(_COMPILING, self)

    def stop_listening(self) -> None:
        event.unregister(_COMPILING, self)


def raise_if_interrupt(error: BaseException | None) -> None:
    """Numba wraps a Ctrl-C that arrives as a kernel returns in a `SystemError`, and may do so more than once."""
    while isinstance(error, SystemError):
        error = error.__cause__
        if isinstance(error, KeyboardInterrupt):
            raise error from None
