"""Pipelines, and their one-line text."""

import ast
import copy
import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from ...problems.errors import InputError
from ..plugins.discovery import load_entry_points
from .grammar import END, MAX_ISLANDS, MAX_LANES, MAX_MENU, MENU_ROLES, next_roles
from .knobs import Value
from .presets import PRESETS
from .registry import MENU, Operator, all_operators

MAX_TEXT = 10_000
_STAGE = re.compile(r"\s*after\s+([0-9]{1,9})D\s*:(.*)", re.DOTALL)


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


Chain = tuple[Step, ...]  # one island's


class Stage(NamedTuple):
    """The islands that are open after so many evaluations per variable."""

    after: int
    islands: tuple[Chain, ...]


@dataclass(frozen=True)
class Pipeline:
    """A first sample and one to four islands, as in `lhs | start > bfgs > hop | start > cma > bipop`.

    `later` stages change the islands during the search, as in `start > bfgs > hop ; after 25D: start > cma > ipop`.
    """

    sample: Step
    islands: tuple[Chain, ...]
    later: tuple[Stage, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "sample", _canonical(self.sample))
        if self.sample.role != "sample":
            raise InputError(f"a pipeline begins with a sample such as lhs, not with {self.sample.name!r}")
        object.__setattr__(self, "islands", _checked(self.islands))
        object.__setattr__(self, "later", tuple(Stage(after, _checked(islands)) for after, islands in self.later))
        if any(first.after >= second.after for first, second in zip(self.stages, self.later, strict=False)):
            raise InputError("each stage of a pipeline must begin after more evaluations than the one before")
        if self.later and len(self.all_islands) > MAX_LANES:
            raise InputError(f"the stages of a pipeline have at most {MAX_LANES} different islands")

    @classmethod
    def parse(cls, text: "str | Pipeline") -> "Pipeline":
        """Read a preset's name or a pipeline's text. The sample may be left out."""
        if isinstance(text, Pipeline):
            return text
        if not isinstance(text, str) or len(text) > MAX_TEXT:
            raise InputError(f"a pipeline is a preset's name or a text of at most {MAX_TEXT} characters")
        first, *others = text.split(";")
        stages = [_STAGE.fullmatch(part) for part in others]
        if not all(stages):
            raise InputError(f"cannot read the stage {others[stages.index(None)].strip()!r}; write after 25D: islands")
        later = tuple(Stage(int(stage[1]), _parse_stage(stage[2])[1]) for stage in stages if stage)
        return cls(*_parse_stage(first), later)

    @property
    def stages(self) -> tuple[Stage, ...]:
        return Stage(0, self.islands), *self.later

    @property
    def all_islands(self) -> list[Chain]:
        """Those of all stages, each once, as it was first written."""
        known: list[Chain] = []
        for stage in self.stages:
            match_islands(known, stage.islands)
        return known

    def then(self, after: int, islands: tuple[Chain, ...]) -> "Pipeline":
        """With one more stage. The `islands` are another pipeline's, and are not checked again."""
        longer = copy.copy(self)
        object.__setattr__(longer, "later", (*self.later, Stage(after, islands)))
        return longer

    def operator_names(self) -> list[str]:
        steps = [self.sample, *(step for chain in (self.all_islands if self.later else self.islands) for step in chain)]
        return [member.name for step in steps for member in step.members]

    def __str__(self) -> str:
        texts = [" | ".join(map(chain_text, stage.islands)) for stage in self.stages]
        later = (f" ; after {stage.after}D: {text}" for stage, text in zip(self.later, texts[1:], strict=True))
        return "".join([f"{self.sample} | {texts[0]}", *later])


def chain_text(chain: Chain) -> str:
    return " > ".join(map(str, chain))


def match_islands(known: list[Chain], islands: Iterable[Chain]) -> list[int]:
    """Each island's place among the `known` ones, which a new one joins.

    An island is the same as long as only its `share`, its `wait` and its steered knobs change.
    """
    free: list[object] = list(map(_identity, known))
    places = []
    for chain in islands:
        if (identity := _identity(chain)) not in free:
            known.append(chain)
            free.append(identity)
        places.append(free.index(identity))
        free[places[-1]] = None
    return places


def _identity(chain: Chain) -> list[object]:
    def fixed(step: Step, name: str) -> bool:
        return not (step.operator.knobs[name].steered or (step is chain[0] and name in ("share", "wait")))

    return [[(own.name, [knob for knob in own.knobs if fixed(own, knob[0])]) for own in step.members] for step in chain]


def _checked(islands: Iterable[Chain]) -> tuple[Chain, ...]:
    islands = tuple(tuple(map(_canonical, chain)) for chain in islands)
    if not 1 <= len(islands) <= MAX_ISLANDS:
        raise InputError(f"a pipeline has 1 to {MAX_ISLANDS} islands after its sample, not {len(islands)}")
    for number, chain in enumerate(islands, 1):
        previous = None
        for role, label in [*((step.role, f"{step.name} ({step.role})") for step in chain), (END, "its end")]:
            allowed = next_roles(previous, len(islands))
            if role not in allowed:
                raise InputError(f"island {number} has {label} where it needs: {' or '.join(sorted(allowed))}")
            previous = role
    return islands


def _parse_stage(text: str) -> tuple[Step, tuple[Chain, ...]]:
    text = PRESETS.get(text.strip(), text)
    if not set(text) & set("|>("):
        advice = _suggestion(text, PRESETS) or f"the presets are {', '.join(PRESETS)}"
        raise InputError(f"unknown preset {text!r}; {advice}")
    chains = tuple(tuple(_parse_step(part) for part in chain.split(">")) for chain in text.split("|"))
    return (
        (chains[0][0], chains[1:])
        if len(chains[0]) == 1 and chains[0][0].role == "sample"
        else (DEFAULT_SAMPLE, chains)
    )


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
