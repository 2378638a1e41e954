"""A pool whose calls are Ray tasks."""

import math
import site
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import ray
from ray import cloudpickle, exceptions

from ...jit.cpus import available_cpus
from ...problems.errors import InputError
from ...problems.files import helper_stamps, imported_files
from .connection import Link, connection
from .pool import Pool
from .worker import Setup, SharedArgument, TaskLost, execute, execute_apart

# Ray would retry a task that exhausts memory without limit; callers bound the retries themselves.
_TASKS: dict[bool, Any] = {False: ray.remote(max_retries=0)(execute), True: ray.remote(max_retries=0)(execute_apart)}
_DEATHS = (
    exceptions.WorkerCrashedError,
    exceptions.NodeDiedError,
    exceptions.LocalRayletDiedError,
    exceptions.ObjectLostError,
)
_CENSUS_SECONDS = 2


@dataclass(frozen=True)
class _Shared:
    reference: Any


@lru_cache
def _task(apart: bool, name: str | None, num_cpus: float, num_gpus: float) -> Any:
    return _TASKS[apart].options(name=name, num_cpus=num_cpus, num_gpus=num_gpus)


def _require_ray() -> None:
    """Ray would otherwise start by itself, and not privately."""
    if not ray.is_initialized():
        raise RuntimeError("the pool is closed")


def pack(value: Any) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise InputError(
            f"a function cannot be sent to the workers ({error}); create such objects inside it, or use workers=0"
        ) from error


def _neighbours() -> list[ModuleType]:
    """The user's own modules: those beside the script, the working folder or a loaded file."""
    files = [getattr(module, "__file__", None) for module in (sys.modules["__main__"], *imported_files())]
    homes = {Path.cwd(), *(Path(file).resolve().parent for file in files if file)}
    libraries = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
    return [
        module
        for name, module in list(sys.modules.items())
        if (file := str(vars(module).get("__file__")) if isinstance(module, ModuleType) else "").endswith(".py")
        and name == module.__name__
        and name.partition(".")[0] not in ("optloom", "__main__")
        and not file.startswith(libraries)
        and not homes.isdisjoint(Path(file).resolve().parents)
    ]


def worker_setup(private: bool) -> Setup:
    """Workers of a private Ray import what the driver can. Other nodes may lack the files, so code goes by value."""
    from ...operators.plugins.discovery import plugin_operators

    for module in imported_files() if private else (*imported_files(), *_neighbours()):
        cloudpickle.register_pickle_by_value(module)
    plugins = plugin_operators()
    return Setup(
        version=version("optloom"),
        folder=str(Path.cwd()) if private else None,
        import_paths=tuple(map(str, sys.path)) if private else (),
        plugins=pack(plugins) if plugins else None,
        helpers=helper_stamps(),
    )


class RayPool(Pool):
    def __init__(self, link: Link, workers: int | None, cpus_per_worker: float, setup: Setup) -> None:
        self._workers = workers
        self._link = link
        self._cpus_per_worker = cpus_per_worker
        self._setup = setup
        self._resources: dict[str, float] = ray.cluster_resources()
        self._counted = time.monotonic()

    @property
    def _capacity(self) -> int:
        if not self._link.private and time.monotonic() - self._counted > _CENSUS_SECONDS:
            _require_ray()
            self._resources, self._counted = ray.cluster_resources(), time.monotonic()
        return max(int(self._resources.get("CPU", 0) / self._cpus_per_worker), 1)

    @property
    def size(self) -> int:
        return min(self._workers or sys.maxsize, self._capacity)

    @property
    def window(self) -> int:
        # Queued calls keep workers busy and make an autoscaler grow, but spare CPUs would run them too early.
        if self._workers is None or self._workers >= 2 * self._capacity:
            return 2 * self._capacity
        return 2 * self._workers if self._link.private and self._workers >= self._capacity else self._workers

    def share(self, value: Any) -> Any:
        _require_ray()
        return _Shared(ray.put(pack(value)))

    def submit(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        *,
        num_cpus: float = 1,
        num_gpus: float = 0,
        apart: bool = False,
    ) -> Any:
        _require_ray()
        for kind, wanted in (("CPU", num_cpus), ("GPU", num_gpus)):
            if self._link.private and wanted > (present := self._resources.get(kind, 0)):
                raise InputError(f"each call needs {wanted:g} {kind}s, but the workers have {present:g}")
        task = _task(apart, getattr(function, "__name__", None), num_cpus, num_gpus)
        references: list[Any] = []
        plain = list(arguments)
        for index, argument in enumerate(plain):
            if isinstance(argument, _Shared):
                plain[index] = SharedArgument(len(references))
                references.append(argument.reference)
        ticket = task.remote(self._setup, max(int(num_cpus), 1), pack((function, plain)), *references)
        self._link.uncollected.add(ticket)
        return ticket

    def wait(self, tickets: list[Any], timeout: float | None = None) -> list[Any]:
        _require_ray()
        ready, _ = ray.wait(tickets, timeout=timeout)
        return list(ray.wait(tickets, num_returns=len(tickets), timeout=0)[0] if ready else ready)

    def result(self, ticket: Any) -> Any:
        _require_ray()
        self._link.uncollected.discard(ticket)
        try:
            return ray.get(ticket)
        except exceptions.RayTaskError as error:
            if "No module named 'optloom" in str(error):
                raise InputError("a worker cannot import this optloom; install the same on every node") from None
            error.cause.add_note(f"On the worker:\n{error}")
            raise error.cause from None
        except exceptions.RuntimeEnvSetupError as error:
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"Ray could not set up the job's runtime environment for a worker: {cause}") from None
        except exceptions.OutOfMemoryError:
            raise TaskLost("Ray ended its process because the node ran out of memory", "memory") from None
        except _DEATHS as error:
            raise TaskLost(f"its worker or node died ({type(error).__name__})") from None


@contextmanager
def ray_pool(
    workers: int | None, address: str | None, cpus_per_worker: float, setup: Setup | None = None
) -> Iterator[RayPool]:
    local_workers = workers or max(int(available_cpus() / cpus_per_worker), 1)
    with connection(address, math.ceil(local_workers * cpus_per_worker)) as link:
        count = local_workers if link.private else workers
        yield RayPool(link, count, cpus_per_worker, setup or worker_setup(link.private))
