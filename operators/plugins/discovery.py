"""Finds users' operators, and installs them on workers. Declaring one in a script or a notebook needs nothing here."""

import os
from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points

from ...problems.errors import InputError
from ...problems.files import import_file
from ..pipeline.registry import Operator, all_operators, register
from .features import Feature

ENTRY_POINT_GROUP = "optloom.operators"


@cache
def load_entry_points() -> None:
    """Import what installed packages list under `optloom.operators`; importing declares their operators."""
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            entry.load()
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise InputError(f"the installed plug-in {entry.name!r} ({entry.value}) does not load: {cause}") from error


def load_plugins(paths: Iterable[str | os.PathLike[str]]) -> list[Operator]:
    """Declare the plug-ins of installed packages and of these files. Returns the operators of the files."""
    load_entry_points()
    found: dict[str, Operator] = {}
    for path in paths:
        module = import_file(os.fspath(path))
        named = [value for value in vars(module).values() if isinstance(value, Operator) and not value.builtin]
        made = [declared for declared in plugin_operators() if declared.function.__globals__ is vars(module)]
        if not (named or made or any(isinstance(value, Feature) for value in vars(module).values())):
            raise InputError(f"{path} declares no operator or feature: use @optloom.operator(role) or @optloom.feature")
        for declared in (*named, *made):
            if found.setdefault(declared.name, declared) is not declared:
                raise InputError(f"{path} declares the operator {declared.name!r} a second time")
    install(found.values())
    return list(found.values())


def plugin_operators() -> list[Operator]:
    """Every operator that is not built in. cloudpickle sends their functions by value."""
    return [declared for declared in all_operators().values() if not declared.builtin]


def install(operators: Iterable[Operator]) -> None:
    """Make these operators known. Installing one again changes nothing, and keeps what was compiled for it."""
    load_entry_points()  # First, so that a worker's own packages never replace what the driver sent.
    for declared in operators:
        register(declared)
