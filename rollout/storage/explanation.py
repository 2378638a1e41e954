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
from ...operators.engine.log import RESTARTS_KEPT
from ...operators.engine.outcome import IslandRecord
from ...problems.arrays import Floats, Ints
from ...problems.measures import SOLVED_ERROR, Trace
from .summary import table

FIRST_SAMPLE = "first sample"
CHECKS = "outside the islands"  # Checks for noise, probes of open bounds, and points for idle workers.
_SHOWN_FEATURES = 8
_SHOWN_CHOICES = 5


class IslandWork(NamedTuple):
    """An island's part in an episode; or that of the first sample, or of the checks.

    Attributes:
        name, text: Its operators without their knobs, and as they stand in the pipeline.
        evaluations, improvements: Counts.
        restarts: The episode's evaluations at each of its first 32 restarts.
        gain: Its share of the fall in log error after the first sample; in cost, if no optimum is known.
    """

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

    def __str__(self) -> str:
        rows = [["island", "evaluations", "share", "gain", "improvements", "restarts"]]
        for place, island in enumerate(self.islands):
            restarts = f"{len(island.restarts)}{'+' * (len(island.restarts) == RESTARTS_KEPT)}"
            shares = (f"{share:.0%}" for share in (island.evaluations / max(self.spent[-1].sum(), 1), island.gain))
            rows.append(
                [f"{place} {island.name}", f"{island.evaluations:,}", *shares, f"{island.improvements:,}", restarts]
            )
        rows.append(["all", f"{self.spent[-1].sum():,}", "", "", f"{len(self.improvers):,}", ""])
        best = "No feasible point with a finite cost was found."
        if len(self.improvers):
            error = "" if self.optimum is None else f" (error {self.trace.costs[-1] - self.optimum:.3g})"
            place, count = self.improvers[-1], self.trace.evaluations[-1]
            finder = f"island {place}" if 0 < place < self.record.spent.shape[1] else f"the {self.islands[place].name}"
            best = f"The best cost, {self.trace.costs[-1]:.10g}{error}, came from {finder} at evaluation {count:,}."
        return "\n\n".join([f"{table(rows)}\n{best}", *map(self._design_text, range(len(self.designs)))])

    def _design_text(self, number: int) -> str:
        design = self.designs[number]
        odds = "" if np.isnan(design.probability) else f", with probability {design.probability:.3f}"
        parts = [f"The design after {design.evaluations:,} evaluations{odds}:\n  {design.pipeline}"]
        if others := self.runners_up(number):
            parts[0] += "".join(["\nRunners-up:", *(f"\n  {p:.3f}  {pipeline}" for pipeline, p in others)])
        closest = sorted(design.choices, key=lambda choice: choice.probability / choice.runner_up_probability)
        rows = [
            [f"island {island}: " * bool(island) + token, f"{p:.3f}", other, f"{q:.3f}"]
            for island, token, p, other, q in closest[:_SHOWN_CHOICES]
        ]
        if rows:
            parts.append(table([["closest choices", "probability", "runner-up", "probability"], *rows]))
        strongest = [one for one in self.influences(number)[:_SHOWN_FEATURES] if round(one.effect, 2) or one.decisive]
        if rows := [
            [name, f"{x:z.2f}", f"{effect:+z.2f}", "yes" * decisive] for name, x, effect, decisive in strongest
        ]:
            parts.append(table([["feature", "value", "effect", "decided"], *rows]))
        return "\n\n".join(parts)

    @cached_property
    def spent(self) -> Ints:
        """(row, island): the evaluations so far of each of `islands`, from the end of the first sample on."""
        rows, last = self.record.spent, self.record.spent[-1, -1]
        size = min(self.designs[0].evaluations, last) if self.designs else last
        rows = np.vstack([np.append(np.zeros_like(rows[0, 1:]), size), rows[rows.sum(axis=1) > size]])
        checks = [rows[:, -1] - size] if last > size else []
        return np.column_stack([np.full(len(rows), size), rows[:, :-1], *checks])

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
        """The first sample, each island, and all other points. Their evaluations add up to the episode's."""
        count, texts = self.spent.shape[1], [FIRST_SAMPLE, *self.record.texts, CHECKS]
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
