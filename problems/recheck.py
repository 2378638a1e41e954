"""Knows an objective by what it does: evaluates a stored point again, and tells a change from noise."""

from collections.abc import Callable

import numpy as np

from .arrays import Floats

_ROUNDING = 1e-9  # relative; what another machine or another number of threads may change
_MOST_DRAWS = 8
_FEWEST_NOISY_DRAWS = 4
_NOISE_RANGES = 20  # A stored value this many ranges of the new draws away from them is no draw of theirs.


def differ(a: Floats, b: Floats, tolerance: float = _ROUNDING) -> bool:
    """Whether two rows of (cost, constraint values) differ by more than rounding."""
    return np.shape(a) != np.shape(b) or not np.allclose(a, b, rtol=tolerance, atol=0, equal_nan=True)


def is_round(cost: float) -> bool:
    """Whether a noisy objective could give this cost twice by chance, as a count or a clipped value can."""
    return float(f"{cost:.6g}") == cost


def changed(evaluate: Callable[[Floats], Floats], x: Floats, stored: Floats, noisy: bool | None) -> str:
    """How the objective has changed since it gave the `stored` row at `x`; empty if it has not.

    One call settles it if the values agree. Otherwise a few more show whether noise explains the difference.
    """
    draws: list[Floats] = []
    while len(draws) < _MOST_DRAWS:
        draws.append(evaluate(x[None])[0])
        if not differ(draws[-1], stored):
            return ""
        usable = np.array([row for row in draws if row.shape == stored.shape and np.isfinite(row[0])])
        varies = any(differ(row, usable[0]) for row in usable)
        if len(usable) > 1 and not varies and not (is_round(usable[0, 0]) and is_round(stored[0])):
            break
        if varies and _within_noise(stored, usable):
            return ""
        if varies and len(usable) >= _FEWEST_NOISY_DRAWS and not _within_noise(stored, usable, _NOISE_RANGES**2):
            break
    else:
        if noisy and len(usable) and not varies:  # A coarse, noisy cost may well repeat itself.
            return ""
    return _describe(stored, draws[-1])


def _within_noise(stored: Floats, draws: Floats, ranges: float = _NOISE_RANGES) -> bool:
    with np.errstate(invalid="ignore"):  # A constraint's margin may be infinite.
        allowed = ranges * np.ptp(draws, axis=0) + _ROUNDING * abs(stored)
        return not (abs(stored - draws.mean(axis=0)) > allowed).any()


def _describe(stored: Floats, now: Floats) -> str:
    if differ(stored[:1], now[:1]):
        return f"a point that cost {stored[0]:.12g} now costs {now[0]:.12g}"
    return f"a point that had the constraint values {stored[1:].tolist()!s:.80} now has {now[1:].tolist()!s:.80}"
