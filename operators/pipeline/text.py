"""Pipelines, and their one-line text."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from ...problems.errors import InputError
from ..plugins.discovery import load_entry_points
from .grammar import END, MAX_ISLANDS, MAX_MENU, MENU_ROLES, next_roles
from .knobs import Value
from .presets import PRESETS
from .registry import MENU, Operator, all_operators

MAX_TEXT = 10_000


@dataclass(frozen=True)
class Step:
    """An operator with the knobs that differ from its defaults, or a menu of `options`."""

    name: str
    knobs: tuple[tuple[str, Value], ...] = ()
    options: tuple["Step", ...] = ()

    @property
    def operator(self) -> Operator:
        if self.name not in all_operators():
            load_entry_points()
        if self.name not in all_operators():
            advice = _suggestion(self.name, [*all_operators(), *PRESETS]) or "`optloom operators` lists them"
            raise InputError(f"unknown operator or preset {self.name!r}; {advice}")
        return all_operators()[self.name]

    @property
    def role(self) -> str:
        return self.members[0].operator.role

    @property
    def members(self) -> tuple["Step", ...]:
        """A menu's options, or the step itself."""
        return self.options or (self,)

    def settings(self) -> dict[str, Value]:
        """The value of every knob."""
        return {name: knob.default for name, knob in self.operator.knobs.items()} | dict(self.knobs)

    def __str__(self) -> str:
        inside = [*map(str, self.options), *(f"{name}={str(value).removesuffix('.0')}" for name, value in self.knobs)]
        return f"{self.name}({', '.join(inside)})" if inside else self.name


DEFAULT_SAMPLE = Step("lhs")


@dataclass(frozen=True)
class Pipeline:
    """A first sample and one to four islands, as in `lhs | start > bfgs > hop | start > cma > bipop`."""

    sample: Step
    islands: tuple[tuple[Step, ...], ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "sample", _canonical(self.sample))
        object.__setattr__(self, "islands", tuple(tuple(map(_canonical, chain)) for chain in self.islands))
        if self.sample.role != "sample":
            raise InputError(f"a pipeline begins with a sample such as lhs, not with {self.sample.name!r}")
        if not 1 <= len(self.islands) <= MAX_ISLANDS:
            raise InputError(f"a pipeline has 1 to {MAX_ISLANDS} islands after its sample, not {len(self.islands)}")
        for number, chain in enumerate(self.islands, 1):
            previous = None
            for role, label in [*((step.role, f"{step.name} ({step.role})") for step in chain), (END, "its end")]:
                allowed = next_roles(previous, len(self.islands))
                if role not in allowed:
                    raise InputError(f"island {number} has {label} where it needs: {' or '.join(sorted(allowed))}")
                previous = role

    @classmethod
    def parse(cls, text: "str | Pipeline") -> "Pipeline":
        """Read a preset's name or a pipeline's text. The sample may be left out."""
        if isinstance(text, Pipeline):
            return text
        if not isinstance(text, str) or len(text) > MAX_TEXT:
            raise InputError(f"a pipeline is a preset's name or a text of at most {MAX_TEXT} characters")
        text = PRESETS.get(text.strip(), text)
        if not set(text) & set("|>("):
            advice = _suggestion(text, PRESETS) or f"the presets are {', '.join(PRESETS)}"
            raise InputError(f"unknown preset {text!r}; {advice}")
        chains = [tuple(_parse_step(part) for part in chain.split(">")) for chain in text.split("|")]
        if len(chains[0]) == 1 and chains[0][0].role == "sample":
            return cls(chains[0][0], tuple(chains[1:]))
        return cls(DEFAULT_SAMPLE, tuple(chains))

    def operator_names(self) -> list[str]:
        steps = [self.sample, *(step for chain in self.islands for step in chain)]
        return [member.name for step in steps for member in step.members]

    def __str__(self) -> str:
        return " | ".join([str(self.sample), *(" > ".join(map(str, chain)) for chain in self.islands)])


def _suggestion(word: str, known: Iterable[str]) -> str:
    return "".join(f"did you mean {match!r}?" for match in get_close_matches(word, list(known), n=1))


def _canonical(step: Step) -> Step:
    """Check a step, order its knobs and drop those at their default, so that equal steps read the same."""
    if step.name == MENU:
        options = tuple(map(_canonical, step.options))
        roles = {option.role for option in options}
        if step.knobs or not 2 <= len(options) <= MAX_MENU or any(option.options for option in options):
            raise InputError(f"a menu holds 2 to {MAX_MENU} operators and nothing else, unlike {step}")
        if len(roles) > 1 or not roles <= MENU_ROLES:
            raise InputError(f"the operators of {step} must share one of the roles {', '.join(sorted(MENU_ROLES))}")
        return Step(MENU, (), options)
    knobs, given = step.operator.knobs, dict(step.knobs)
    if step.options or len(given) < len(step.knobs):
        raise InputError(f"give each knob once, as name=value, unlike in {step}")
    for name in sorted(given.keys() - knobs.keys()):
        raise InputError(f"{step.name} has no knob {name!r}; it has {', '.join(knobs) or 'none'}")
    values = {name: knob.checked(given[name], f"{step.name}'s {name}") for name, knob in knobs.items() if name in given}
    return Step(step.name, tuple((name, value) for name, value in values.items() if value != knobs[name].default))


def _parse_step(text: str) -> Step:
    text = " ".join(text.split())
    try:
        return _read_step(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise InputError(f"cannot read the step {text!r}; write name or name(knob=value, ...)") from None


def _read_step(node: ast.expr) -> Step:
    match node:
        case ast.Name(id=name):
            return Step(name)
        case ast.Call(func=ast.Name(id=name), args=options, keywords=keywords):
            knobs = tuple(
                (str(word.arg), word.value.id if isinstance(word.value, ast.Name) else ast.literal_eval(word.value))
                for word in keywords
            )
            return Step(name, knobs, tuple(map(_read_step, options)))
    raise ValueError(node)
