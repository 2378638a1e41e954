"""`optloom operators`: lists, describes and checks the operators, and writes their reference."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import tyro

if TYPE_CHECKING:
    from ...operators import Knob, Operator

_PREAMBLE = """\
# Operator reference

Written from the registry by `optloom operators --markdown > docs/operator-reference.md`.
[Operators and pipelines](operators.md) explains the grammar. The designer may choose among a knob's *designed*
values; the controller may move a *steered* knob during an episode. Lengths are shares of the box.
"""


@dataclass(frozen=True)
class Options:
    """List the operators with their roles and knobs, and the presets."""

    names: Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="NAME")] = ()
    """Operators or roles to describe in full."""
    plugin: tuple[str, ...] = ()
    """Python files that declare more operators."""
    check: bool = False
    """Run the conformance check on the named operators; without names, on the plug-ins, or else on all."""
    markdown: bool = False
    """Print the reference page."""


def main(options: Options) -> int:
    from ...operators import Step, all_operators
    from ...operators.pipeline.grammar import ROLES
    from ...operators.plugins.conformance import check_operator
    from ...operators.plugins.discovery import load_plugins, plugin_operators

    load_plugins(options.plugin)
    everything = sorted(all_operators().values(), key=lambda one: (list(ROLES).index(one.role), one.name))
    named = [
        one
        for name in options.names
        for one in ([one for one in everything if one.role == name] if name in ROLES else [Step(name).operator])
    ]
    if options.check:
        for one in named or plugin_operators() or everything:
            check_operator(one)
            print(f"{one.name}: passes")
    elif options.markdown:
        print(*_reference(named or everything), sep="\n")
    elif named:
        print("\n\n".join("\n".join(_description(one)) for one in named))
    else:
        print(*_listing(everything), sep="\n")
    return 0


def _number(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _range(knob: "Knob") -> str:
    if knob.choices:
        return ", ".join(knob.choices)
    return f"{knob.low:g} to {knob.high:g}" + ", whole" * knob.integer + ", log scale" * knob.log


def _listing(operators: list["Operator"]) -> Iterator[str]:
    from ...operators import PRESETS
    from ...operators.pipeline.grammar import ROLES

    width = max(len(name) for name in (*(one.name for one in operators), *PRESETS)) + 2
    for role, meaning in ROLES.items():
        yield f"{role}: {meaning}"
        for one in (one for one in operators if one.role == role):
            yield f"  {one.name:<{width}}{'' if one.builtin else '[plug-in] '}{one.summary}".rstrip()
            if one.knobs:
                yield " " * (width + 2) + " ".join(f"{name}={_number(k.default)}" for name, k in one.knobs.items())
        yield ""
    yield "presets"
    yield from (f"  {name:<{width}}{text}" for name, text in PRESETS.items())


def _description(one: "Operator") -> Iterator[str]:
    yield f"{one.name} ({one.role}{'' if one.builtin else ', plug-in'})"
    yield from (f"  {line}".rstrip() for line in (inspect.getdoc(one.function) or "").splitlines())
    for name, knob in one.knobs.items():
        yield (
            f"    {name}={_number(knob.default)}: {_range(knob)}"
            + "; designed" * knob.designed
            + "; steered" * knob.steered
        )


def _reference(operators: list["Operator"]) -> Iterator[str]:
    from ...operators import PRESETS
    from ...operators.pipeline.grammar import ROLES

    yield _PREAMBLE
    yield "## Presets\n\n| Preset | Pipeline |\n|---|---|"
    for name, text in PRESETS.items():
        yield "| `{}` | `{}` |".format(name, text.replace("|", "\\|"))
    for role in dict.fromkeys(one.role for one in operators):
        yield f"\n## Role `{role}`\n\nAn operator of this role {ROLES[role]}."
        for one in (one for one in operators if one.role == role):
            yield f"\n### `{one.name}`\n\n{inspect.getdoc(one.function) or ''}"
            if one.knobs:
                yield "\n| Knob | Default | Range | Designed | Steered |\n|---|---|---|---|---|"
            for name, knob in one.knobs.items():
                levels = ", ".join(map(_number, knob.levels())) if knob.designed else "no"
                steered = "yes" if knob.steered else "no"
                yield f"| `{name}` | {_number(knob.default)} | {_range(knob)} | {levels} | {steered} |"
