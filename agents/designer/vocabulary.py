"""The designer's tokens, and the spelling of a pipeline in them.

A token is a name, such as `operator cma` or `knob cma sigma 0.3`, so weights outlive changes to the registry.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...operators.pipeline import grammar
from ...operators.pipeline.knobs import Knob
from ...operators.pipeline.presets import MIXES, PRESETS, UNTRAINED_PRESETS
from ...operators.pipeline.registry import MENU, all_operators
from ...operators.pipeline.text import DEFAULT_SAMPLE, Pipeline, Step
from ...problems.errors import InputError

BLANK = "blank"  # before the first choice and after the last
END = "end"  # of an island or a menu


def islands_token(count: int) -> str:
    return f"islands {count}"


def menu_token(role: str) -> str:
    return f"{MENU} {role}"


def operator_token(name: str) -> str:
    return f"operator {name}"


def knob_token(operator: str, knob: str, value: Any) -> str:
    return f"knob {operator} {knob} {json.dumps(value if isinstance(value, str) else float(value))}"


def read_knob_token(token: str) -> tuple[str, str, Any]:
    _, operator, knob, value = token.split(" ", 3)
    return operator, knob, json.loads(value)


def is_default_level(token: str) -> bool:
    if not token.startswith("knob "):
        return False
    name, label, value = read_knob_token(token)
    return bool(value == all_operators()[name].knobs[label].default)


def plain_steps(pipeline: Pipeline) -> Iterator[Step]:
    """Every operator's step, those inside menus too."""
    for island in pipeline.islands:
        for step in island:
            yield from step.members


def presets() -> list[Pipeline]:
    """Where training starts."""
    return [Pipeline.parse(text) for text in (*MIXES, *PRESETS) if text not in UNTRAINED_PRESETS]


def registry_tokens(examples: Iterable[Pipeline] = ()) -> list[str]:
    """Tokens for all registered operators. Knobs also get the values that the presets and `examples` give them."""
    operators = {name: operator for name, operator in all_operators().items() if operator.role != "sample"}
    tokens = [BLANK, END, *map(islands_token, range(1, grammar.MAX_ISLANDS + 1))]
    tokens += map(menu_token, sorted(grammar.MENU_ROLES))
    for name, operator in sorted(operators.items()):
        tokens.append(operator_token(name))
        for label, knob in operator.knobs.items():
            tokens += [knob_token(name, label, level) for level in knob.levels() if knob.designed]
    for pipeline in (*presets(), *examples):
        for step in plain_steps(pipeline):
            for label, value in step.knobs:
                tokens += [knob_token(step.name, label, v) for v in (operators[step.name].knobs[label].default, value)]
    return list(dict.fromkeys(tokens))


def _permits(knob: Knob, value: Any) -> bool:
    try:
        knob.checked(value, "")
    except InputError:
        return False
    return True


class Vocabulary:
    """Those of a designer's tokens that the registry can honour now."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = tuple(tokens)
        self.index = {token: number for number, token in enumerate(tokens)}
        self.operators = {name: op for name, op in all_operators().items() if operator_token(name) in self.index}
        # For each operator, its knobs in the order they are chosen, each with its values by token number.
        self.levels: dict[str, dict[str, dict[int, Any]]] = {name: {} for name in self.operators}
        for number, token in enumerate(tokens):
            if token.startswith("knob "):
                name, label, value = read_knob_token(token)
                knob = self.operators[name].knobs.get(label) if name in self.operators else None
                if knob is not None and _permits(knob, value):
                    self.levels[name].setdefault(label, {})[number] = value

    def names_of(self, role: str) -> list[str]:
        return [name for name, operator in self.operators.items() if operator.role == role]

    def spell(self, pipeline: Pipeline) -> list[int]:
        """Raises KeyError if the pipeline needs a token that is missing."""
        tokens = [islands_token(len(pipeline.islands))]
        for island in pipeline.islands:
            for step in island:
                tokens += self._spell_step(step)
            tokens.append(END)
        return [self.index[token] for token in tokens]

    def _spell_step(self, step: Step) -> list[str]:
        if step.options:
            inside = [token for option in step.options for token in self._spell_step(option)]
            return [menu_token(step.role), *inside, END]
        knobs = self.operators[step.name].knobs
        values = {label: knobs[label].default for label in self.levels[step.name]} | dict(step.knobs)
        return [operator_token(step.name), *(knob_token(step.name, label, v) for label, v in values.items())]

    def read(self, numbers: Iterable[int]) -> Pipeline:
        """The pipeline that a grammatical row of token numbers spells."""
        row = iter(numbers)
        count = int(self.tokens[next(row)].split()[1])
        return Pipeline(DEFAULT_SAMPLE, tuple(self._read_steps(row) for _ in range(count)))

    def _read_steps(self, row: Iterator[int]) -> tuple[Step, ...]:
        steps = []
        while (token := self.tokens[next(row)]) != END:
            kind, name = token.split(" ", 1)
            if kind == MENU:
                steps.append(Step(MENU, options=self._read_steps(row)))
                continue
            steps.append(Step(name, tuple((label, levels[next(row)]) for label, levels in self.levels[name].items())))
        return tuple(steps)
