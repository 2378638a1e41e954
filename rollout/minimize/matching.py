"""Finds which pending point a told one stands for."""

from collections.abc import Callable
from decimal import Decimal

import numpy as np

from ...operators.engine.episode import Episode
from ...operators.engine.log import TOLD
from ...problems.arrays import Flags, Floats, Ints
from ...problems.errors import InputError
from ...problems.space import Space
from .journal import ASKED, PICKED, ROUNDED

_NEAR = 0.05  # of each variable's range
_SINGLE = 2.0**-23  # What single precision may change.


def is_near(space: Space, asked: Floats, told: Floats) -> Flags:
    """Which asked points differ from the told one by little, or only in digits that it lacks; in each real variable."""
    last_digit = np.array(
        [10.0 ** min(int(Decimal(repr(value)).normalize().as_tuple().exponent), 0) for value in told.tolist()]
    )
    last_digit[(told == space.lower) | (told == space.upper)] = 0
    close = abs(asked - told) <= last_digit / 2
    close[:, space.free] |= abs(space.to_unit(asked) - space.to_unit(told)) <= _NEAR
    close &= abs(told - told.clip(*space.limits)) <= last_digit / 2 + _SINGLE * abs(told)
    return np.asarray(np.where(space.whole, asked == told, close).all(axis=1))


class PendingPoints:
    """With `repeats`, a point may be told again."""

    def __init__(self, episode: Episode, pending: Callable[[], tuple[Ints, Floats]], repeats: bool) -> None:
        self._episode, self._pending, self._repeats = episode, pending, repeats
        self.renew()

    def renew(self) -> None:
        self._ids: dict[bytes, list[int]] = {}
        self._keys: dict[int, bytes] = {}
        self.note(*self._pending())

    def note(self, ids: Ints, points: Floats) -> None:
        for id, key in zip(ids.tolist(), _point_keys(points), strict=True):
            if id not in self._keys:
                self._keys[id] = key
                self._ids.setdefault(key, []).append(id)

    def forget(self, ids: Ints) -> None:
        for id in ids.tolist():
            if (key := self._keys.pop(id, None)) is not None:
                if len(same := self._ids[key]) > 1:
                    same.remove(id)
                else:
                    del self._ids[key]

    def match(self, points: Floats) -> tuple[Ints, list[str] | None]:
        """Each point's id, and the origins unless all are exactly as asked.

        A point that rounding has taken just past a bound is put back on it, in place.
        """
        if len(points) == 1 and (same := self._ids.get((points + 0.0).tobytes())):
            return np.array(same[:1]), None
        ids, used = [], dict[bytes, int]()
        for key in _point_keys(points):
            same, used[key] = self._ids.get(key, []), used.get(key, -1) + 1
            ids.append(same[used[key]] if used[key] < len(same) else -1)
        if min(ids) >= 0:
            return np.array(ids), None
        space, origins = self._episode.space, [ASKED] * len(ids)
        waiting, asked = self._pending()
        for row in [row for row, id in enumerate(ids) if id < 0]:
            point = points[row]
            near = np.flatnonzero(
                is_near(space, asked, point) & ~np.isin(waiting, ids) if np.isfinite(point).all() else []
            )
            if len(near):
                point[:] = point.clip(*space.limits)
                distances = abs(space.to_unit(asked[near]) - space.to_unit(point)).sum(axis=1)
                ids[row], origins[row] = int(waiting[near[distances.argmin()]]), ROUNDED
                continue
            space.checked(f"point {row} of x", point[None])
            if not self._repeats and self._is_told(point, points[:row]):
                raise InputError(
                    f"point {row} of x was told already; nothing of this call was recorded. "
                    "To measure points again, say noisy=True"
                )
            origins[row] = PICKED
        return np.array(ids), origins

    def _is_told(self, point: Floats, before: Floats) -> bool:
        kept = self._episode.log.entries()
        return bool((np.vstack([kept.points[kept.status >= TOLD], before]) == point).all(axis=1).any())


def _point_keys(points: Floats) -> list[bytes]:
    return [point.tobytes() for point in points + 0.0]  # The sum turns -0.0 into 0.0.
