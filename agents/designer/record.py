"""`Design`: a pipeline that was chosen for an episode, when it was chosen, and how sure the designer was."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...operators.pipeline.registry import MENU
from .vocabulary import END

# One row for each token that was written. The tokens are numbers among the designer's.
CHOICE = np.dtype([("token", "<u2"), ("probability", "<f4"), ("runner_up", "<u2"), ("runner_up_probability", "<f4")])


class Choice(NamedTuple):
    """One token of a design, and the next likeliest that the grammar allowed there."""

    island: int  # from 1; 0 for the number of islands
    token: str
    probability: float
    runner_up: str
    runner_up_probability: float


@dataclass(frozen=True, eq=False)
class Design:
    """Only a policy's network leaves `inputs` and `steps`; a user's function leaves just its pipeline."""

    pipeline: str
    evaluations: int  # that had been spent when it was made
    inputs: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, "<f4"), repr=False)
    steps: NDArray[Any] = field(default_factory=lambda: np.empty(0, CHOICE), repr=False)
    tokens: Sequence[str] = field(default=(), repr=False)  # the designer's, which a run stores once

    @property
    def probability(self) -> float:
        """With which the designer would sample this very pipeline; NaN for a user's function."""
        return float(self.steps["probability"].prod(dtype=float)) if len(self.steps) else np.nan

    @property
    def choices(self) -> list[Choice]:
        """In the order in which they were made, without those that the grammar forced."""
        names, choices, island, in_menu = self.tokens, [], 0, False
        for token, p, other, q in self.steps.tolist():
            if q > 0:
                choices.append(Choice(island, names[token], p, names[other], q))
            island += not island or (names[token] == END and not in_menu)
            in_menu = names[token].startswith(MENU) or (in_menu and names[token] != END)
        return choices
