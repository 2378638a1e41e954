"""What an episode found."""

from dataclasses import dataclass

from ...problems.arrays import Floats, Ints
from ...problems.measures import Trace
from ..pipeline.text import Pipeline


@dataclass(frozen=True)
class IslandRecord:
    """Which island did what. Its size is bounded, but for `improvers`, which is as long as the trace."""

    improvers: Ints
    """The island of each improvement in the trace; -1 for none."""
    spent: Ints
    """The evaluations so far, in up to 65 rows at logarithmically spaced totals; the last row is the end.

    There is a column for each island, and a last one for the evaluations of none, such as the first sample.
    """
    restarts: tuple[Ints, ...]
    """For each island, the episode's evaluations at each of its first 32 restarts."""
    texts: tuple[str, ...]
    """Each island, as the first stage that has it writes it."""


@dataclass(frozen=True)
class Outcome:
    x: Floats
    """The best point, in the problem's box: the best feasible one, or else the least infeasible."""
    cost: float
    """Its cost; NaN if no evaluation gave a finite one."""
    violation: float
    """The sum of its constraints' shortfalls."""
    evaluations: int
    trace: Trace
    start_cost: float
    """The best feasible cost of the first sample; infinite if it had none."""
    sample_median: float
    generations: int = 0
    pipeline: Pipeline | None = None
    """None if the episode ended before one was designed, or an outside optimizer ran it."""
    island_evaluations: tuple[int, ...] = ()
    islands: IslandRecord | None = None
    """None for an outside optimizer."""
    noisy: bool = False
    """Whether `cost` and `trace` are the luckiest draws of a noisy objective, which nothing may be scored on."""
