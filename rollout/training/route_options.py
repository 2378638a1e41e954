"""Settings of `optloom train routes`. The CLI imports this for its help, so it imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class RouteOptions:
    """Train a routing policy by policy gradient. The same command resumes a run that was stopped."""

    problems: tuple[str, ...] = ("cvrp",)
    """tsp, cvrp, time-windows or split-delivery, to generate instances; or files of problems with the same rules."""
    out: Path = Path("runs/routes")
    """Folder for policy.safetensors, the checkpoint and TensorBoard."""
    policy: str | None = None
    """Fine-tune this policy: default or a file. Without it, training starts from nothing."""
    steps: int = 1500
    """Gradient steps."""
    shards: int = 2
    """Batches in each step. At most this many workers have something to do."""
    rate: float | None = None
    """The highest learning rate (default: 0.002, or 0.0003 with --policy)."""
    seed: int = 0
    """Decides everything that is random."""
    workers: int | None = None
    """Ray workers (default: one per core); 0 runs in this process. The result is the same."""
    address: str | None = None
    """An existing Ray cluster."""
    device: str = "cpu"
    """Where routes are sampled, such as cuda; use it with --workers 0."""
