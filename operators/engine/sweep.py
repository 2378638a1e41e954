"""Ends the search of an integer box that the budget covers, by listing the points that are left.

Islands would come upon the last ones by chance, after hundreds of known points each; on a log scale, thousands.
"""

from collections.abc import Generator

import numpy as np

from ...problems.arrays import Floats
from ...problems.space import Space
from .evaluations import Evaluations
from .loop import NEVER
from .seeds import stream

_FEWEST_POINTS = 1000  # A smaller box is soon full by chance.
_BATCHES = 64  # A target is looked for after each.
_STREAM = 2**32 + 1  # beyond those of all islands


class Sweep:
    """The islands `pause_at` half the box. Then the rest comes in random order."""

    def __init__(self, space: Space, budget: int, batch: int, seed: int) -> None:
        count = space.combinations or 0
        self.pause_at = count // 2 if _FEWEST_POINTS <= count <= budget else NEVER
        self._space, self._batch, self._seed = space, batch, seed
        self.batches: list[Floats] = []

    def begin(self, log: Evaluations) -> None:
        lower, sizes = self._space.lower[self._space.free], self._space.upper - self._space.lower + 1
        shape = sizes[self._space.free].astype(np.int64).tolist()
        unseen = np.ones(shape, bool)
        unseen[tuple((log.entries().points[:, self._space.free] - lower).astype(np.int64).T)] = False
        points = np.tile(self._space.lower, (int(unseen.sum()), 1))
        points[:, self._space.free] += stream(self._seed, _STREAM).permutation(np.argwhere(unseen))
        size = (len(points) // (_BATCHES * self._batch) + 1) * self._batch
        self.batches, self.pause_at = [points[at : at + size] for at in range(0, len(points), size)][::-1], NEVER

    def next_batch(self) -> Generator[Floats, Floats, None]:
        yield self.batches.pop()
