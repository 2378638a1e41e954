"""The best routes of an episode so far. Later constructions mostly follow their edges, and the policy does the rest."""

import numpy as np
import torch
from torch import Tensor

from ...problems.arrays import Floats, Ints
from ...problems.routing.environment import Routes
from ..construction import Scores

MOST_KEPT, FEWEST_KEPT = 16, 2
PARENTS = 2
FREE_STEPS = 6  # in each construction, on average
_PULL = 40.0  # in logits: an allowed edge of a parent outweighs any other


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
        """Each row gets parents of its own. At a few random steps it ignores them."""
        if not self._kept:
            return scores
        device, rows, types = routes.allowed().device, len(routes.allowed()), routes.worker_types
        edges = np.array([self._edges(row) for row in self._kept.values()])
        table = torch.tensor(edges[..., [*[0] * (2 * types), *range(1, self._places), 0]], device=device).flatten(0, 1)
        table[:, :types] = 0
        parents = torch.tensor(rng.integers(len(edges), size=(PARENTS, rows)) * self._places, device=device)

        def guided(previous: Tensor | None) -> Tensor:
            place = routes.rules.edges.place.flatten()
            following = rng.random((rows, 1)) > min(FREE_STEPS / self._places, 0.3)
            inherited = table.index_select(0, (parents + place).flatten()).unflatten(0, parents.shape).amax(0)
            return torch.addcmul(
                scores(previous), inherited.float(), torch.tensor(following * _PULL, dtype=torch.float32, device=device)
            )

        return guided

    def _edges(self, row: Ints) -> np.ndarray:
        tour = row[row > 0] if self._closed_tours else np.append(row, 0)
        edges = np.zeros((self._places, self._places), np.uint8)
        edges[np.roll(tour, 1), tour] = 1
        edges[0, 0] = 0
        return edges | edges.T if self._reversible else edges
