"""An operator's settings."""

import math
from dataclasses import dataclass

from ...problems.errors import InputError

Value = float | int | str


@dataclass(frozen=True)
class Knob:
    """A number from `low` to `high`, or with `Knob.choice` one of a few names, which the operator sees as an index.

    `steered` lets the controller move it during an episode, and `designed` lets the designer choose it among
    `levels()`: the given `values`, or five spread over the range.

    An island has 32 controls. Any further knobs stay as they were set.
    """

    low: float
    high: float
    default: Value
    log: bool = False
    integer: bool = False
    steered: bool = True
    designed: bool = True
    values: tuple[Value, ...] = ()
    choices: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf or (self.log and self.low <= 0):
            raise InputError(f"a knob needs finite low < high, above 0 if log: got {self.low} and {self.high}")
        object.__setattr__(self, "default", self.checked(self.default, "a knob's default"))

    @classmethod
    def choice(cls, *names: str, steered: bool = False, designed: bool = True) -> "Knob":
        """One of `names`; the first is the default."""
        return cls(0, len(names) - 1, names[0], integer=True, steered=steered, designed=designed, choices=names)

    def checked(self, value: object, label: str) -> Value:
        if self.choices:
            if value not in self.choices:
                raise InputError(f"{label} must be one of {', '.join(self.choices)}, not {value!r}")
            return str(value)
        if not isinstance(value, int | float) or not self.low <= value <= self.high or (self.integer and value % 1):
            kind = "a whole number" if self.integer else "a number"
            raise InputError(f"{label} must be {kind} from {self.low:g} to {self.high:g}, not {value!r}")
        return int(value) if self.integer else float(value)

    def number(self, value: Value) -> float:
        """The value as the operator sees it."""
        return self.choices.index(value) if isinstance(value, str) else value

    def levels(self) -> tuple[Value, ...]:
        if self.choices:
            return self.choices
        if self.values:
            return tuple(sorted({self.checked(value, "a knob's level") for value in (*self.values, self.default)}))
        low, high, default = (
            math.log(end) if self.log else end for end in (self.low, self.high, self.number(self.default))
        )
        spread = sorted((low + (high - low) * step / 10 for step in (1, 3, 5, 7, 9)), key=lambda v: abs(v - default))
        others = (min(max(float(f"{math.exp(v) if self.log else v:.3g}"), self.low), self.high) for v in spread[1:])
        return tuple(sorted({self.default, *(round(value) if self.integer else value for value in others)}))
