"""Where calls run: in this process, on a private Ray, or on the user's cluster. Ray is imported on need."""

from ...jit.cpus import available_cpus
from .launch import MAX_WORKERS, check_workers, workers_pool
from .pool import ATTEMPTS, Pool
from .worker import TaskLost

__all__ = ["ATTEMPTS", "MAX_WORKERS", "Pool", "TaskLost", "available_cpus", "check_workers", "workers_pool"]
