"""What an episode returns if it builds solutions, as for routes and trees, and does not evaluate points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..problems.measures import Trace


@dataclass(frozen=True)
class Built:
    pipeline: str  # what ran, as `--pipeline` reads it
    trace: Trace  # each improvement, and the construction (from 1) that made it; empty if none was feasible
    constructions: int
    rounds: int
    start_cost: float  # of the first feasible construction, before any finishing step
    solution: dict[str, Any] | None  # as JSON holds it; None if no construction was feasible and complete


def trace_of(improvements: Sequence[tuple[int, float]]) -> Trace:
    """From pairs of a construction and its cost."""
    counts, costs = np.array(improvements).reshape(-1, 2).T
    return Trace(counts.astype(np.int64), costs)
