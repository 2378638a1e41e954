"""Remembers the points of an all-integer box, so that none is paid for twice."""

import numpy as np

from ...problems.arrays import Flags, Floats
from ...problems.constraints import align


class Memo:
    def __init__(self, combinations: int | None) -> None:
        self._combinations = combinations
        self._values: dict[bytes, Floats] = {}
        self._asked: list[bytes] = []
        self._columns = 0

    @property
    def exhausted(self) -> bool:
        return len(self._values) == self._combinations

    def learn(self, points: Floats, values: Floats) -> None:
        self._values.update(zip(point_keys(points), values, strict=True))

    def filter(self, points: Floats) -> Floats:
        """The first occurrence of each new point. `complete` then takes their values."""
        self._asked = point_keys(points)
        rows: dict[bytes, int] = {}
        for row, key in enumerate(self._asked):
            if key not in self._values:
                rows.setdefault(key, row)
        return points[list(rows.values())]

    def complete(self, values: Floats) -> tuple[Floats, Flags]:
        """The values of the filtered batch, as far as `values` reach, and which of them were free."""
        fresh, rows, free = iter(values), [], []
        for key in self._asked:
            known = key in self._values
            if not known:
                if (row := next(fresh, None)) is None:
                    break
                self._values[key] = row
            rows.append(self._values[key])
            free.append(known)
        table, self._columns = align(rows, self._columns) if rows else (values, self._columns)
        return table, np.array(free, bool)


def point_keys(points: Floats) -> list[bytes]:
    return [point.tobytes() for point in points + 0.0]  # The sum turns -0.0 into 0.0.
