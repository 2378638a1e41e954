"""Settings of `optloom train trees`. The CLI imports this for its help, so it imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class TreeOptions:
    """Train the tree builder on rule sets, and keep their best trees. The same command resumes a stopped run."""

    problems: tuple[str, ...]
    """Rule files, or `generated` for a mix of made-up sets. One policy learns from all of them."""
    out: Path = Path("runs/trees")
    """Folder for the trees, policy.safetensors, the checkpoint and TensorBoard."""
    pipeline: str = "learned"
    """The builder's settings, such as 'learned(partition=efficuts, size=0.2)'."""
    policy: str = "default"
    """The policy to start from: default, untrained or a file."""
    budget: int | None = None
    """Constructions for each rule set (default: 1000). Raise it to continue a finished run."""
    shards: int = 4
    """Jobs for each rule set in a round, of up to 8 constructions. Each can keep one worker busy."""
    seed: int = 0
    """Decides everything that is random."""
    workers: int | None = None
    """Ray workers (default: one per core); 0 runs in this process. The result is the same."""
    address: str | None = None
    """An existing Ray cluster."""
