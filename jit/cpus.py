"""How many CPUs this process may use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def _cgroup_limits(root: Path, membership: Path) -> Iterator[float]:
    """CPU quotas of this process's control groups and their ancestors, in either version of the interface."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        for folder in (Path(group), *Path(group).parents):
            place = root / controllers / folder.relative_to("/")
            files = [place / name for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
            words = [word for file in files if file.exists() for word in file.read_text().split()]
            if len(words) == 2 and words[0].isdigit():
                yield int(words[0]) / int(words[1])


def available_cpus(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The CPUs that affinity, a container's quota and a Slurm allocation all allow."""
    limits: list[float] = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    limits += _cgroup_limits(cgroups, membership)
    slurm = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"))
    limits += [int(count) for count in slurm if count.isdigit()]
    return max(math.floor(min(limits)), 1)
