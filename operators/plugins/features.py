"""The `feature` decorator, and the list of users' landscape features that it fills."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...problems.arrays import Floats
from ...problems.errors import InputError
from .faults import blame, raised

SIZES = ("dim", "budget")  # A user's designer gets these beside the features.
_FEATURES: dict[str, "Feature"] = {}


@dataclass(frozen=True, eq=False)
class Feature:
    """It can still be called like its function."""

    name: str
    function: Callable[[Floats, Floats], Any]

    def __call__(self, x: Floats, y: Floats) -> Any:
        return self.function(x, y)

    def of(self, x: Floats, costs: Floats) -> float:
        """Its value on a sample, without the points that failed. NaN if it is undefined there."""
        finite, label = np.isfinite(costs), f"feature {self.name!r}"
        if np.count_nonzero(finite) < 2 or not x.shape[1]:
            return np.nan
        try:
            with np.errstate(all="ignore"):
                returned = self.function(x[finite], costs[finite])
        except Exception as error:
            raise InputError(blame(label, self.function, raised(error), error)) from error
        try:
            [value] = np.asarray(returned).astype(float, casting="same_kind").ravel()
        except (TypeError, ValueError):
            raise InputError(blame(label, self.function, f"must return one number, not {returned!r:.60}")) from None
        return float(value) if np.isfinite(value) else np.nan


def feature(function: Callable[[Floats, Floats], Any]) -> Feature:
    """Declare `function(x, y)` as a landscape feature, under its own name.

    It gets an episode's first sample: the points (n, D) in the unit cube, and their costs (n,). It returns one
    number, or NaN where it is undefined. Runs store it, a designer of yours gets it, and training can learn from it.

    Points that failed are left out, and with fewer than two points it is NaN without a call. Its scale does not matter:
    training centres it on its median, scales it by its interquartile range, and bounds it.
    """
    name = getattr(function, "__name__", "")
    if not name.isidentifier() or name in SIZES:
        raise InputError(f"a feature must be a function with a name other than {' and '.join(SIZES)}, not {function!r}")
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        raise InputError(blame(f"feature {name!r}", function, "must take (x, y)")) from None
    _FEATURES[name] = Feature(name, function)  # A later one replaces it, as when a notebook cell runs again.
    return _FEATURES[name]


def plugin_features() -> tuple[Feature, ...]:
    """Every declared feature, by name."""
    return tuple(_FEATURES[name] for name in sorted(_FEATURES))
