"""All that the recipe knows between two of its steps. Random streams derive from the seed and the step's number."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.nn.storage import load_arrays, save_arrays, under_prefix, with_prefix
from ...agents.policy import Policy, pack, unpack
from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Floats
from ...problems.errors import InputError
from .folder import CHECKPOINT_FILE
from .pipeline_search import Population

KIND = "training checkpoint"


def _nothing() -> Floats:
    return np.empty((0, 0))


@dataclass
class Checkpoint:
    policy: Policy  # the best in validation so far
    steps_done: int = 0
    targets: dict[str, Floats] = field(default_factory=dict)
    population: Population = field(default_factory=lambda: Population((), _nothing(), (), ()))
    finalists: tuple[Pipeline, ...] = ()
    table: Floats = field(default_factory=_nothing)  # (finalists, and the starting policy if any; cases)
    validated: Floats = field(default_factory=_nothing)  # the policy's fitness on each validation case
    history: dict[str, Any] = field(default_factory=lambda: {"episodes": {}, "seconds": {}, "validation": []})

    def save(self, folder: Path) -> None:
        weights, header = pack(self.policy)
        arrays = with_prefix("policy", weights) | with_prefix("targets", self.targets)
        arrays |= {"scores": self.population.scores, "table": self.table, "validated": self.validated}
        groups = {"elite": self.population.elite, "veterans": self.population.veterans, "finalists": self.finalists}
        record = {"policy": header, "steps_done": self.steps_done, "history": self.history}
        record |= {name: [str(pipeline) for pipeline in group] for name, group in groups.items()}
        save_arrays(folder / CHECKPOINT_FILE, arrays, record | {"tried": self.population.tried}, KIND)

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint":
        path = folder / CHECKPOINT_FILE
        arrays, record = load_arrays(path, KIND)
        try:
            elite, veterans, finalists = (
                tuple(map(Pipeline.parse, record[name])) for name in ("elite", "veterans", "finalists")
            )
            return cls(
                policy=unpack(under_prefix("policy", arrays), record["policy"], path),
                steps_done=int(record["steps_done"]),
                targets=under_prefix("targets", arrays),
                population=Population(elite, arrays["scores"], veterans, tuple(record["tried"])),
                finalists=finalists,
                table=arrays["table"],
                validated=arrays["validated"],
                history=record["history"],
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged: {error} is missing or wrong") from error
