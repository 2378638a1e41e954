"""The settings, clocks and rows that all measurements share."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DIMS = (5, 10, 20, 50)
ROUNDS = 3

Row = list[str]
Rows = Iterator[Row]


@dataclass(frozen=True, kw_only=True)
class Settings:
    pflacco: Path | None = None
    """The Python of an environment that has pflacco (see ela_speed.py). Without it, ELA has no peer."""
    policy: str = "default"
    """A weights file or a training folder, for the rows that design their searches."""
    scale: float = 1.0
    """Multiplies the amount of work in most rows of the first table, and in `presets`."""

    def scaled(self, amount: int) -> int:
        return math.ceil(amount * self.scale)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def figure(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def spanned(values: Sequence[float], unit: str) -> str:
    """One figure, or the least and the greatest."""
    low, high = figure(min(values), unit), figure(max(values), unit)
    return low if low == high else f"{low.removesuffix(unit).strip()} to {high}"


def against_peer(work: str, peer: str, theirs: Sequence[float], ours: Sequence[float], unit: str) -> Row:
    """For one case or several."""
    ratios = spanned([slow / fast for slow, fast in zip(theirs, ours, strict=True)], "times as fast")
    return [work, f"{peer}: {spanned(theirs, unit)}", spanned(ours, unit), ratios]
