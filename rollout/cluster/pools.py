"""Pools of workers: in this process, on a private Ray, or on the user's cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from ...problems.errors import InputError
from .forks import inherited_ray
from .worker import TaskLost, blas_threads

Value = TypeVar("Value")

MAX_WORKERS = 100_000
ATTEMPTS = 4


class Pool:
    """Runs functions in this process. `RayPool` overrides the methods down to `result`."""

    @property
    def size(self) -> int:
        """How many calls run at once. On a cluster it changes as nodes come and go."""
        return 1

    @property
    def window(self) -> int:
        """How many calls to keep in flight."""
        return 1

    def share(self, value: Any) -> Any:
        """A handle that arrives as `value` when passed as an argument. Calls must not change the value."""
        return value

    def submit(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        *,
        num_cpus: float = 1,
        num_gpus: float = 0,
        apart: bool = False,
    ) -> Any:
        """Start a call and return its ticket. With `apart` it gets its own process, whose death can be explained."""
        return lambda: function(*arguments)

    def wait(self, tickets: list[Any], timeout: float | None = None) -> list[Any]:
        """Some tickets whose results are ready; none if the timeout passes first."""
        return tickets[:1]

    def result(self, ticket: Any) -> Any:
        """What the call returned. Raises what it raised, or `TaskLost` if its process died."""
        return ticket()

    def as_completed(
        self,
        function: Callable[..., Value],
        argument_tuples: Iterable[Sequence[Any]],
        *,
        num_cpus: float = 1,
        num_gpus: float = 0,
    ) -> Iterator[tuple[int, Value]]:
        """Yield (index, result) as calls end. A call whose process dies is tried `ATTEMPTS` times in all."""
        waiting = enumerate(argument_tuples)
        flying: dict[Any, tuple[int, Sequence[Any], int]] = {}

        def launch(index: int, arguments: Sequence[Any], attempt: int) -> None:
            flying[self.submit(function, arguments, num_cpus=num_cpus, num_gpus=num_gpus)] = index, arguments, attempt

        while True:
            for index, arguments in islice(waiting, max(self.window - len(flying), 0)):
                launch(index, arguments, 1)
            if not flying:
                return
            for ticket in self.wait(list(flying), timeout=1):
                index, arguments, attempt = flying.pop(ticket)
                try:
                    value = self.result(ticket)
                except TaskLost:
                    if attempt == ATTEMPTS:
                        raise
                    launch(index, arguments, attempt + 1)
                else:
                    yield index, value

    def map(
        self,
        function: Callable[..., Value],
        argument_tuples: Iterable[Sequence[Any]],
        *,
        num_cpus: float = 1,
        num_gpus: float = 0,
    ) -> list[Value]:
        """`function(*arguments)` for each tuple, in order."""
        results = dict(self.as_completed(function, argument_tuples, num_cpus=num_cpus, num_gpus=num_gpus))
        return [results[index] for index in range(len(results))]


def check_workers(workers: int | None, address: str | None) -> None:
    if workers is not None and not 0 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be from 0 to {MAX_WORKERS:,}, not {workers}")
    if workers == 0 and address is not None:
        raise InputError("workers=0 runs in this process, so it cannot be combined with an address")


@contextmanager
def workers_pool(
    workers: int | None = None, address: str | None = None, *, cpus_per_worker: float = 1
) -> Iterator[Pool]:
    """A pool of `workers` processes (default: every CPU allowed), or this process alone for `workers=0`.

    It uses the cluster at `address`, else a Ray that the caller has started, else a private Ray, which has
    `cpus_per_worker` CPUs for each worker and stays warm for the next pool. Define plug-ins before opening it.
    Calls that still run when it closes are ended.
    """
    check_workers(workers, address)
    # Sums depend on how BLAS splits them, so the driver uses one thread as the workers do.
    with blas_threads(1):
        if workers == 0:
            yield Pool()
            return
        from .ray_pool import ray_pool
        from .relay import relayed_pool

        with (relayed_pool if inherited_ray() else ray_pool)(workers, address, cpus_per_worker) as pool:
            yield pool
