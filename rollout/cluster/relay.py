"""A pool for a process that cannot use Ray itself: a new process drives Ray for it, and relays its calls."""

import itertools
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any

from ray import cloudpickle

from .pool import Pool
from .ray_pool import RayPool, pack, ray_pool, worker_setup


@dataclass(frozen=True)
class _Handle:
    """Stands for a shared value or a ticket, which stays in the relay."""

    number: int


@dataclass(frozen=True)
class _Packed:
    """Passes through the relay unopened, and reaches a worker as the value itself."""

    content: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.content,)


class RelayedPool(Pool):
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def request(self, *message: Any) -> Any:
        try:
            self._pipe.send(message)
            answer, error = self._pipe.recv()
        except (EOFError, OSError):
            raise OSError("the process that drives Ray for this forked one has ended") from None
        if error:
            raise error
        return answer

    @property
    def size(self) -> int:
        return int(self.request("size"))

    @property
    def window(self) -> int:
        return int(self.request("window"))

    def share(self, value: Any) -> Any:
        return self.request("share", pack(value))

    def submit(self, function: Callable[..., Any], arguments: Sequence[Any], **options: Any) -> Any:
        packed = [argument if isinstance(argument, _Handle) else pack(argument) for argument in arguments]
        return self.request("submit", pack(function), packed, options)

    def wait(self, tickets: list[Any], timeout: float | None = None) -> list[Any]:
        return list(self.request("wait", tickets, timeout))

    def result(self, ticket: Any) -> Any:
        return self.request("result", ticket)


class _Relay:
    """The other end of a `RelayedPool`."""

    def __init__(self, pool: RayPool) -> None:
        self._pool = pool
        self._held: dict[_Handle, Any] = {}
        self._numbers = itertools.count()

    def _hold(self, value: Any) -> _Handle:
        handle = _Handle(next(self._numbers))
        self._held[handle] = value
        return handle

    def size(self) -> int:
        return self._pool.size

    def window(self) -> int:
        return self._pool.window

    def share(self, value: bytes) -> _Handle:
        return self._hold(self._pool.share(_Packed(value)))

    def submit(self, function: bytes, arguments: list[bytes | _Handle], options: dict[str, Any]) -> _Handle:
        values = [self._held[given] if isinstance(given, _Handle) else _Packed(given) for given in arguments]
        packed: Any = _Packed(function)
        return self._hold(self._pool.submit(packed, values, **options))

    def wait(self, handles: list[_Handle], timeout: float | None) -> list[_Handle]:
        tickets = {self._held[handle]: handle for handle in handles}
        return [tickets[ticket] for ticket in self._pool.wait(list(tickets), timeout)]

    def result(self, handle: _Handle) -> Any:
        return self._pool.result(self._held.pop(handle))


def serve() -> None:
    """Open the pool that the first request describes, and answer the others until the pipe closes."""
    pipe = Connection(int(sys.argv[1]))

    def reply(answer: Any, error: Exception | None = None) -> None:
        pipe.send_bytes(cloudpickle.dumps((answer, error)))

    workers, address, cpus_per_worker, setup = pipe.recv()
    with suppress(EOFError, ConnectionError):
        try:
            with ray_pool(workers, address, cpus_per_worker, setup) as pool:
                relay = _Relay(pool)
                reply(None)
                while message := pipe.recv():
                    try:
                        answer = getattr(relay, message[0])(*message[1:])
                    except Exception as error:
                        reply(None, error)
                    else:
                        reply(answer)
        except Exception as error:
            reply(None, error)


@contextmanager
def relayed_pool(workers: int | None, address: str | None, cpus_per_worker: float) -> Iterator[Pool]:
    setup = worker_setup(private=address is None)
    program = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve()"
    near, far = Pipe()
    with far:
        # In a session of its own, so that Ctrl-C reaches only this process, which then closes the pool.
        process = subprocess.Popen(
            [sys.executable, "-c", program, str(far.fileno()), *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            pass_fds=[far.fileno()],
            start_new_session=True,
        )
    try:
        pool = RelayedPool(near)
        pool.request(workers, address, cpus_per_worker, setup)
        yield pool
    finally:
        with near, suppress(OSError):
            near.send(())  # A later fork may hold the pipe open.
        process.wait()
