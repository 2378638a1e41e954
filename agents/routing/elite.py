"""The best routes of an episode so far. Later constructions mostly follow their edges, and the policy does the rest."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...problems.arrays import Floats, Ints
from ...problems.routing.environment import Routes
from ..nn.decoding import Scores

MOST_KEPT, FEWEST_KEPT = 16, 2
FREE_STEPS = 12  # in each construction, on average
_MOST_FREE = 0.3  # as a share of the steps
_PULL = 40.0  # in logits: an allowed edge of the followed solution outweighs any other


class Elite:
    def __init__(self, places: int, closed_tours: bool, reversible: bool) -> None:
        self._places, self._closed_tours, self._reversible = places, closed_tours, reversible
        self._kept: dict[float, Ints] = {}

    def add(self, rows: Ints, costs: Floats, progress: float) -> None:
        """`rows` list places, with a 0 after each route. Fewer are kept as the budget runs out."""
        found = {float(np.float32(cost)): row for row, cost in zip(rows, costs, strict=True) if np.isfinite(cost)}
        size = round(MOST_KEPT * (FEWEST_KEPT / MOST_KEPT) ** progress)
        self._kept = dict(sorted((self._kept | found).items(), key=lambda entry: entry[0])[:size])

    def guiding(self, scores: Scores, routes: Routes, rng: np.random.Generator) -> Scores:
        """Each row follows one of the kept solutions, except at a few random steps."""
        if not self._kept:
            return scores
        device, rows, types = routes.allowed().device, len(routes.allowed()), routes.worker_types
        edges = np.concatenate([self._edges(row) for row in self._kept.values()])
        # By action: no start, each end, each task, no finish.
        table = np.pad(np.hstack([edges[:, :1].repeat(types, axis=1), edges[:, 1:]]), ((0, 0), (types, 1)))
        followed = torch.tensor(table, device=device)
        parents = torch.tensor(rng.integers(len(self._kept), size=rows) * self._places, device=device)

        def guided(previous: Tensor | None) -> Tensor:
            pull = np.float32(_PULL) * (rng.random((rows, 1)) > min(FREE_STEPS / self._places, _MOST_FREE))
            inherited = followed.index_select(0, parents + routes.rules.edges.place.flatten()).float()
            return torch.addcmul(scores(previous), inherited, torch.tensor(pull, device=device))

        return guided

    def _edges(self, row: Ints) -> NDArray[np.uint8]:
        tour = row[row > 0] if self._closed_tours else np.append(row, 0)
        edges = np.zeros((self._places, self._places), np.uint8)
        edges[np.roll(tour, 1), tour] = 1
        edges[0, 0] = 0
        return edges | edges.T if self._reversible else edges
