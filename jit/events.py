"""Tells when Numba compiles, or loads compiled code."""

from numba.core import event

_COMPILING = "numba:compiler_lock"


class CompilerListener(event.Listener):  # type: ignore[misc]
    """While it listens, its `on_start(event)` and `on_end(event)` are called on any thread that compiles. They nest."""

    def listen(self) -> None:
        event.register(_COMPILING, self)

    def stop_listening(self) -> None:
        event.unregister(_COMPILING, self)
