"""What a training stores in order to go on: the settings that it began with, and its checkpoint."""

import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...agents.nn.storage import Arrays, load_arrays, save_arrays, under_prefix, with_prefix
from ...problems.errors import InputError

CHECKPOINT_FILE, SETTINGS_FILE = "checkpoint.safetensors", "settings.safetensors"
# These say when a training stops, so they may change from one command to the next.
LENGTH_SETTINGS = {"generations", "steps", "target"}

State = tuple[Arrays, dict[str, Any]]  # arrays, and whatever JSON holds


@dataclass(frozen=True)
class Validation:
    """Weights, and how they did on cases that are the same throughout a training. The default stands for none yet."""

    weights: Arrays = field(default_factory=dict)
    step: int = 0
    score: float = -math.inf
    failed: float = 0.0  # the share of the cases that have no score

    @property
    def rank(self) -> tuple[bool, float, float]:
        """Higher is better. Any weights beat none, fewer failures beat any score, and any score beats NaN."""
        return bool(self.weights), -self.failed, -math.inf if math.isnan(self.score) else self.score


def save_checkpoint(folder: Path, kind: str, state: State, best: Validation) -> None:
    arrays, record = state
    figures = {"step": best.step, "score": best.score, "failed": best.failed}
    save_arrays(folder / CHECKPOINT_FILE, arrays | with_prefix("best", best.weights), record | {"best": figures}, kind)


def load_checkpoint(folder: Path, kind: str) -> tuple[State, Validation | None]:
    """A trainer's state, and the best validation. That is None where the file kept none apart from the state."""
    arrays, record = load_arrays(folder / CHECKPOINT_FILE, kind)
    if "best" not in record:
        arrays, record = _from_version_1(arrays, record)
    best = Validation(under_prefix("best", arrays), **record["best"]) if "best" in record else None
    return (arrays, record), best


def _from_version_1(arrays: Arrays, record: dict[str, Any]) -> State:
    """Version 1 has other names for a few things, and only neuroevolution kept its best weights apart."""
    arrays = {re.sub(r"^best(?=\d)", "best/", name): array for name, array in arrays.items()}
    arrays |= with_prefix("inherited", under_prefix("arena/legacies", arrays))
    if "veterans" in record:
        record["hall_of_fame"] = record["veterans"]
    if "best_generation" in record:
        record["best"] = {"step": record["best_generation"], "score": record["score"]}
    return arrays, record


def digest(*contents: bytes) -> str:
    """Stands for an input in the settings."""
    return hashlib.sha256(b"".join(contents)).hexdigest()[:12]


def kept_settings(folder: Path) -> dict[str, Any]:
    """Those of the training that began in the folder, if one did."""
    return load_arrays(folder / SETTINGS_FILE, "training settings")[1] if (folder / SETTINGS_FILE).is_file() else {}


def keep_settings(folder: Path, settings: Mapping[str, Any]) -> None:
    """Store the settings of a new training, and refuse any others for one that has begun."""
    if not (folder / SETTINGS_FILE).exists():
        save_arrays(folder / SETTINGS_FILE, {}, settings, "training settings")
    earlier = kept_settings(folder)
    for name in sorted((earlier.keys() | settings.keys()) - LENGTH_SETTINGS):
        if earlier.get(name) != settings.get(name):
            raise InputError(
                f"{folder} was trained with {name} = {earlier.get(name)!r}, not {settings.get(name)!r}: "
                "repeat the command as it was, or choose another --out"
            )
