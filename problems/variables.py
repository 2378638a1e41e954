"""Named variables, and the way between a dict of their values and a row of numbers."""

import numbers
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .arrays import Floats
from .errors import InputError


@dataclass(frozen=True)
class Real:
    """A float from `low` to `high`. None leaves an end open; `log` searches on a logarithmic scale."""

    low: float | None
    high: float | None
    _: KW_ONLY
    log: bool = False


@dataclass(frozen=True)
class Integer:
    """An int from `low` to `high`, both included. The rest is as for `Real`."""

    low: int | None
    high: int | None
    _: KW_ONLY
    log: bool = False


class Choice:
    """One of some options, which may be any objects and have no order: `Choice("l1", "l2")`, or a list of them."""

    def __init__(self, *options: Any) -> None:
        listed = len(options) == 1 and isinstance(options[0], list | tuple | range | np.ndarray)
        self.options = tuple(options[0]) if listed else options

    def __repr__(self) -> str:
        return f"Choice({', '.join(map(repr, self.options))})"

    def place(self, value: Any) -> int | None:
        """True equals 1, so an option of the value's own type comes first."""
        equal = [place for place, option in enumerate(self.options) if _equal(option, value)]
        return next((place for place in equal if type(self.options[place]) is type(value)), equal[0] if equal else None)


class Variables:
    """A row holds them in the order of the dict, and a choice as the place of its option."""

    def __init__(self, given: Mapping[Any, Any]) -> None:
        if not given:
            raise InputError("the space has no variables")
        self.by_name = {name: _read_variable(name, variable) for name, variable in given.items()}
        self.names, listed = list(self.by_name), self.by_name.values()
        self.bounds = [(0, len(one.options) - 1) if isinstance(one, Choice) else (one.low, one.high) for one in listed]
        self.integer = [not isinstance(one, Real) for one in listed]
        self.log = [not isinstance(one, Choice) and one.log for one in listed]
        self.unordered = [isinstance(one, Choice) for one in listed]

    def named(self, x: Floats) -> dict[str, Any]:
        """One point as a dict of plain values, or rows of points as a dict of arrays."""
        if x.ndim > 1:
            return {name: _column(one, own) for (name, one), own in zip(self.by_name.items(), x.T, strict=True)}
        return {
            name: value if type(one) is Real else one.options[int(value)] if type(one) is Choice else int(value)
            for (name, one), value in zip(self.by_name.items(), x.tolist(), strict=True)
        }

    def rows(self, source: str, given: Any) -> Floats:
        """From a dict, or a sequence of them."""
        points = [given] if isinstance(given, Mapping) else given
        if not isinstance(points, Sequence) or not all(isinstance(point, Mapping) for point in points):
            raise InputError(f"{source} must be a dict of {self.names!r:.80}, or a list of them, not {_shown(given)}")
        return np.array([self._row(source, point) for point in points], float).reshape(-1, len(self.names))

    def described(self) -> dict[str, list[str] | None]:
        """The names, and words for each choice's options that stay the same from one program run to the next."""
        return {
            name: list(map(_label, one.options)) if isinstance(one, Choice) else None
            for name, one in self.by_name.items()
        }

    def _row(self, source: str, point: Mapping[str, Any]) -> list[float]:
        for name in point.keys() - self.by_name.keys():
            raise InputError(f"{source} has the variable {name!r}, which is not among {self.names!r:.80}")
        row = []
        for name, one in self.by_name.items():
            if name not in point:
                raise InputError(f"{source} lacks the variable {name!r}")
            value = one.place(point[name]) if isinstance(one, Choice) else point[name]
            if not isinstance(value, numbers.Real):
                wanted = f"one of {_shown(one.options)}" if isinstance(one, Choice) else "a number"
                raise InputError(f"{source} has {_shown(point[name])} for variable {name!r}, which must be {wanted}")
            row.append(float(value))
        return row


def _read_variable(name: Any, given: Any) -> Real | Integer | Choice:
    if not isinstance(name, str):
        raise InputError(f"a variable's name must be text, not {_shown(name)}")
    if isinstance(given, Choice):
        if not given.options:
            raise InputError(f"variable {name!r} is a Choice without options")
        labels = [repr(option) for option in given.options if _is_plain(option)]
        if len(set(labels)) < len(labels):
            raise InputError(f"variable {name!r} has the option {max(labels, key=labels.count)} twice")
        return given
    if not isinstance(given, Real | Integer):
        raise InputError(
            f"variable {name!r} must be Real(low, high), Integer(low, high) or Choice(...), not {_shown(given)}"
        )
    if not all(end is None or isinstance(end, numbers.Real) for end in (given.low, given.high)):
        raise InputError(f"variable {name!r} is {given!r:.80}: its ends must be numbers, or None")
    if given.log not in (True, False):
        raise InputError(f"variable {name!r} is {given!r:.80}: log must be True or False")
    return given


def _column(variable: Real | Integer | Choice, values: Floats) -> Any:
    if isinstance(variable, Choice):
        return np.fromiter(variable.options, object)[values.astype(np.int64)]
    return values.astype(float if isinstance(variable, Real) else np.int64)


def _equal(option: Any, value: Any) -> bool:
    try:
        return option is value or bool(option == value)
    except (TypeError, ValueError):  # Arrays compare by element.
        return np.array_equal(option, value)


def _is_plain(option: Any) -> bool:
    if isinstance(option, list | tuple):
        return all(map(_is_plain, option))
    return isinstance(option, str | numbers.Number | None)


def _label(option: Any) -> str:
    if _is_plain(option):
        return repr(option.item() if isinstance(option, np.generic) else option)
    return str(getattr(option, "__name__", type(option).__name__))


def _shown(value: Any) -> str:
    return " ".join(reprlib.repr(value).split())
