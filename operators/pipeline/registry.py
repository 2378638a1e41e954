"""The `operator` decorator, and the one list of operators that it fills."""

import inspect
import keyword
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from pkgutil import walk_packages
from typing import Any

from ...jit.structs import Indices, Matrix, Struct, Vector, annotated_fields
from ...problems.errors import InputError
from .grammar import END, ROLES
from .knobs import Knob

MENU = "menu"
_NAMED_KINDS: dict[object, object] = {"vector": Vector, "matrix": Matrix, "indices": Indices}
_LIBRARY = resolve_name("..library", __package__)
_OPERATORS: dict[str, "Operator"] = {}


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    role: str
    function: Callable[..., Any]
    knobs: dict[str, Knob] = field(default_factory=dict)
    memory: dict[str, object] = field(default_factory=dict)
    compiled: bool = False
    reads_constraints: bool = False
    reads_log: bool = False

    @property
    def builtin(self) -> bool:
        return (self.function.__module__ or "").startswith(_LIBRARY)

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]


def operator(
    role: str,
    *,
    name: str | None = None,
    memory: Mapping[str, object] | type[Struct] | None = None,
    compiled: bool | None = None,
    reads_constraints: bool = False,
    reads_log: bool = False,
    **knobs: Knob,
) -> Callable[[Callable[..., Any]], Operator]:
    """Declare `function(island, knobs)` as an operator; with `memory`, `function(island, knobs, memory)`.

    `memory` maps names to float, int, bool, "vector", "matrix" or "indices", or is a `Struct` with such fields; they
    begin at zero or empty and last for the episode. `compiled=True` runs the function under Numba.
    `reads_constraints=True` says that it steers by constraint values, which secures its island half the budget where
    there are any. A "sample" operator is instead `function(rng, count, dim)`, and returns points in the unit cube.

    Roles:
        start: Sets `x` and `cost`, from `shared.sample_x` or from points that it has had evaluated.
        adapt: Sets `scale` and `rate`, one for each member. `gain` says how the last ones did.
        mutate, recombine, move: Set `trial`, one row for each member.
        cross, perturb, repair: Change `trial`. The engine clips whatever is still outside the cube.
        strategy: Learns from the last `trial` and `trial_cost`, of which generation 0 has none, and sets a new `trial`.
        screen: Has some of the trials evaluated, and then puts all back with a `trial_cost` each.
        search: Asks for its own evaluations, and keeps `x` and `cost` current.
        select, share, reduce: Change `x` and `cost`. A `select` also sets `gain`, if it is to serve an `adapt`.
        restart: Returns `CONVERGED` to start again, perhaps after setting `size`, `origin` and `radius`.

    A plug-in's `@numba.njit` helpers run as copies, compiled on one thread and with indices checked, whether or not the
    operator itself is compiled. Code from `@jitclass`, `@overload`, `@register_jitable` or `@vectorize` is not checked.
    """
    if not isinstance(role, str) or role not in ROLES:
        raise InputError(f"an operator's role must be one of {', '.join(ROLES)}, not {role!r}")

    def declare(function: Callable[..., Any]) -> Operator:
        builtin = (function.__module__ or "").startswith(_LIBRARY)
        declared = Operator(
            name or function.__name__,
            role,
            function,
            knobs,
            _memory_fields(memory or {}),
            builtin if compiled is None else compiled,
            reads_constraints,
            reads_log and builtin,  # It needs no values of its own trials. A plug-in cannot follow the log.
        )
        _check(declared)
        register(declared)
        return declared

    return declare


def _memory_fields(memory: Mapping[str, object] | type) -> dict[str, object]:
    if isinstance(memory, type):
        return annotated_fields(memory)
    return {name: _NAMED_KINDS.get(kind, kind) if isinstance(kind, str) else kind for name, kind in memory.items()}


def _check(declared: Operator) -> None:
    label = f"operator {declared.name!r}"
    if not declared.name.isidentifier() or keyword.iskeyword(declared.name) or declared.name in (MENU, END):
        raise InputError(f"{label} needs another name: a Python identifier other than {MENU!r} and {END!r}")
    for name, knob in declared.knobs.items():
        if not isinstance(knob, Knob) or name in ("priority", "preference"):
            raise InputError(f"{label}: {name}={knob!r} must be a Knob, and not be named priority or preference")
    for name, kind in declared.memory.items():
        if kind not in (float, int, bool, *_NAMED_KINDS.values()):
            raise InputError(f"{label}: memory {name!r} must be float, int, bool, 'vector', 'matrix' or 'indices'")
    expected = ["island", "knobs", "memory"][: 3 if declared.memory else 2]
    if declared.role == "sample":
        expected = ["rng", "count", "dim"]
    if len(inspect.signature(declared.function).parameters) != len(expected):
        raise InputError(f"{label} must take ({', '.join(expected)})")


def register(declared: Operator) -> None:
    """Add an operator. A plug-in may replace an earlier plug-in, as when a notebook cell runs again."""
    if not declared.builtin:
        _load_library()
        if declared.name in _OPERATORS and _OPERATORS[declared.name].builtin:
            raise InputError(f"operator {declared.name!r} is built in: give yours another name")
    _OPERATORS[declared.name] = declared


@cache
def _load_library() -> None:
    for module in walk_packages(import_module(_LIBRARY).__path__, f"{_LIBRARY}."):
        import_module(module.name)


def all_operators() -> dict[str, Operator]:
    _load_library()
    return _OPERATORS
