"""`Explanation`: what one episode chose, and what each of its islands spent and gained."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...agents.designer import attribution
from ...agents.designer.record import Design
from ...agents.policy import Designer
from ...operators.engine.outcome import IslandRecord
from ...problems.arrays import Floats, Ints
from ...problems.measures import SOLVED_ERROR, Trace

FIRST_SAMPLE = "first sample"
CHECKS = "checks for noise"


class IslandWork(NamedTuple):
    """An island's part in an episode; or that of the first sample, or of the checks."""

    name: str  # its operators, without their knobs and `start`
    text: str  # as it stands in the pipeline
    evaluations: int
    improvements: int
    restarts: tuple[int, ...]  # the episode's evaluations at each of its first 32
    gain: float  # its share of the fall, after the first sample, in log error; in cost if no optimum is known


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`designs` is empty if the search ended before one was made. `designer` is the network that made them, if any."""

    designs: Sequence[Design]
    record: IslandRecord
    trace: Trace
    optimum: float | None = None
    designer: Designer | None = None

    def __repr__(self) -> str:
        return f"Explanation({', '.join(f'{island.name}: {island.evaluations}' for island in self.islands)})"

    @cached_property
    def spent(self) -> Ints:
        """(row, island): the evaluations so far of each of `islands`, at logarithmically spaced totals."""
        own, others = self.record.spent[:, :-1], self.record.spent[:, -1]
        sample = np.minimum(others, self.designs[0].evaluations) if self.designs else others
        return np.column_stack([sample, own, *[others - sample] * bool(others[-1] > sample[-1])])

    @cached_property
    def improvers(self) -> Ints:
        """For each improvement in `trace`, its place in `islands`."""
        places = self.record.improvers + 1
        checked = (places == 0) & (self.trace.evaluations > self.spent[-1, 0])
        return np.where(checked & (self.spent.shape[1] > self.record.spent.shape[1]), self.spent.shape[1] - 1, places)

    @cached_property
    def levels(self) -> Floats:
        """What `gain` is the fall of, after each improvement."""
        costs = self.trace.costs
        return costs if self.optimum is None else np.log10(np.maximum(costs - self.optimum, SOLVED_ERROR))

    @cached_property
    def islands(self) -> list[IslandWork]:
        """The first sample, each island, and any checks for noise. Their evaluations add up to the episode's."""
        count, lanes = self.spent.shape[1], self.record.spent.shape[1] - 1
        texts = [FIRST_SAMPLE, *(self.designs[-1].pipeline.split(" | ")[1:] if lanes else ()), CHECKS]
        halves = self.levels / 2  # Their differences cannot overflow.
        falls = np.bincount(self.improvers[1:], halves[:-1] - halves[1:], count).astype(float)
        falls[0] = 0
        improvements = np.bincount(self.improvers, minlength=count)
        restarts: list[list[int]] = [[], *(own.tolist() for own in self.record.restarts), []]
        return [
            IslandWork(
                island_name(texts[place]),
                texts[place],
                int(self.spent[-1, place]),
                int(improvements[place]),
                tuple(restarts[place]),
                float(falls[place] / (falls.sum() or 1)),
            )
            for place in range(count)
        ]

    def influences(self, number: int = 0) -> list[attribution.Influence]:
        """The features that moved a design, the strongest first. Empty unless a policy's network made it."""
        return attribution.influences(self.designer, self.designs[number]) if self.designer and self.designs else []

    def runners_up(self, number: int = 0, most: int = 3) -> list[tuple[str, float]]:
        """The next likeliest pipelines, with their probabilities. Empty unless a policy's network made the design."""
        if not (self.designer and self.designs):
            return []
        return attribution.runners_up(self.designer, self.designs[number], most)


def island_name(text: str) -> str:
    """From `start(share=3) > cma(learning=2) > ipop`, `cma > ipop`."""
    return re.sub(r"\([^()]*=[^()]*\)", "", text).removeprefix("start > ")
