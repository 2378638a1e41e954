"""Which islands are open when: the stages of a pipeline, and those that a designer adds at checkpoints."""

from collections.abc import Callable

from ..pipeline.grammar import MAX_LANES
from ..pipeline.text import Chain, Pipeline
from .loop import NEVER
from .survey import Survey

# In evaluations per variable: 10, 25, 62, ...
CHECKPOINTS = tuple(int(10 * 2.5**power) for power in range(14))
LAST_CHECKPOINT = 0.85  # of the budget

Redesign = Callable[[Survey], Pipeline]


def checkpoints(dim: int, budget: int) -> list[int]:
    return [after for after in CHECKPOINTS if after * dim <= LAST_CHECKPOINT * budget]


class Stages:
    """With `redesign`, each design that differs from the last one joins `pipeline`, which so repeats the episode."""

    def __init__(self, pipeline: Pipeline, dim: int, budget: int, redesign: Redesign | None = None) -> None:
        self.pipeline, self._dim, self._redesign, self._begun = pipeline, dim, redesign, 1
        self._coming = checkpoints(dim, budget) if redesign else [stage.after for stage in pipeline.later]

    @property
    def checkpoint(self) -> int:
        """The evaluations at which `advance` is due."""
        return self._coming[0] * self._dim if self._coming else NEVER

    def so_far(self) -> list[tuple[Chain, ...]]:
        return [stage.islands for stage in self.pipeline.stages[: self._begun]]

    def advance(self, evaluations: int, survey: Callable[[], Survey]) -> list[tuple[Chain, ...]]:
        """The islands of each stage that begins now."""
        due, begun = [after for after in self._coming if after * self._dim <= evaluations], self._begun
        if self._redesign and (islands := self._redesign(survey()).islands) != self.pipeline.stages[-1].islands:
            longer = self.pipeline.then(due[-1], islands)
            self.pipeline = longer if len(longer.all_islands) <= MAX_LANES else self.pipeline
        self._coming = self._coming[len(due) :]
        self._begun = sum(stage.after <= due[-1] for stage in self.pipeline.stages)
        return self.so_far()[begun:]
