"""Opens a pool of workers: in this process, on a private Ray, or on the user's cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...problems.errors import InputError
from .pool import Pool
from .ray_internals import inherited_ray
from .worker import blas_threads

MAX_WORKERS = 100_000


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
