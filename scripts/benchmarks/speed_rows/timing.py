"""The settings, clocks and rows that all measurements share."""

import math
import time
from collections.abc import Callable, Iterator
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
    """A weights file or a training folder, for the rows that have aims."""
    scale: float = 1.0
    """Multiplies the amount of work in the rows that have peers, and in `presets`."""

    def scaled(self, amount: int) -> int:
        return math.ceil(amount * self.scale)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def figure(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _verdict(held: bool) -> str:
    return "held" if held else "**missed**"


def against_peer(work: str, peer: str, theirs: float, ours: float, unit: str, aim: float) -> Row:
    ratio = theirs / ours
    return [
        work,
        f"{peer}: {figure(theirs, unit)}",
        figure(ours, unit),
        f"{ratio:.2f}x",
        f"{aim}x",
        _verdict(ratio >= aim),
    ]


def against_limit(work: str, ours: float, unit: str, limit: float | None = None) -> Row:
    aim = ["", ""] if limit is None else [figure(limit, unit), _verdict(ours <= limit)]
    return [work, "", figure(ours, unit), "", *aim]
