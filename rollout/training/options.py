"""Settings of the training recipe. The CLI imports this for its help, so it imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Stage = Literal["schedule", "search", "imitate", "controller", "reinforce"]

FULL_EFFORT = 1.0
FINE_TUNING_EFFORT = 0.1


@dataclass(frozen=True, kw_only=True)
class RecipeOptions:
    """Train a policy from nothing, or fine-tune one. The same command resumes a run that was stopped.

    This is the default, as in `optloom train --out DIR`; `optloom train policy --help` lists its options.
    """

    out: Path = Path("runs/train")
    """Folder for policy.safetensors, the checkpoint and TensorBoard."""
    policy: str | None = None
    """Fine-tune this policy: default or a file. Without it, training starts from nothing."""
    problems: str | None = None
    """Your own problems, as a Python file; their optima need not be known (default: generated ones)."""
    budget: str | None = None
    """Evaluations per episode on your own problems, as 5000 or 2000D (default: each problem's)."""
    plugin: tuple[Path, ...] = ()
    """Files that define operators."""
    pipeline: tuple[str, ...] = ()
    """Further pipelines for the search to start from, beside the presets."""
    effort: float | None = None
    """Scales the number of episodes; 1 is about 45,000 (default: 1, or 0.1 with --policy)."""
    stages: tuple[Stage, ...] = ("schedule", "search", "imitate", "controller", "reinforce")
    """The stages to run. `--stages search` only finds the best fixed pipeline."""
    rounds: int | None = None
    """How often schedule, controller and reinforce alternate, sharing their effort (default: 2, or 1 with --policy)."""
    schedule_effort: float | None = None
    """The effort of this stage alone."""
    search_effort: float | None = None
    """The effort of this stage alone."""
    imitate_effort: float | None = None
    """The effort of this stage alone."""
    controller_effort: float | None = None
    """The effort of this stage alone."""
    reinforce_effort: float | None = None
    """The effort of this stage alone."""
    seed: int = 0
    """Decides everything that is random."""
    workers: int | None = None
    """Ray workers (default: one per core); 0 runs in this process. The result is the same."""
    address: str | None = None
    """An existing Ray cluster."""
