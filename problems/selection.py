"""The problems of a run, from names of suites, files or objects."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from .errors import InputError
from .files import with_unique_names
from .kinds import AnyProblem, Kind, kind_of
from .suites import data_suite, is_data_file, suite

Name = str | os.PathLike[str]
Problems = Name | AnyProblem | Iterable[Name | AnyProblem]


class Chosen(NamedTuple):
    problems: Sequence[Any]
    kind: Kind
    sources: list[str]  # the suites and files that they came from


class _Chain(Sequence[Any]):
    """Several suites as one, each as lazy as it was."""

    def __init__(self, parts: Sequence[Sequence[Any]]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        position = range(len(self))[index]
        part = bisect_right(self._starts, position) - 1
        return self._parts[part][position - self._starts[part]]


def choose_problems(
    given: Problems, count: int | None, dims: Sequence[int] | None, seed: int, rounding: str | None = None
) -> Chosen:
    """`rounding` is `read_routing`'s, and is refused unless every problem comes from a routing file."""
    chosen = _choose(given, count, dims, seed, rounding)
    from_files = chosen.sources and all(map(is_data_file, chosen.sources))
    if rounding is not None and not (from_files and "rounding" in chosen.kind.options):
        raise InputError("rounding is for routing files; other problems already have their costs")
    return chosen


def _choose(given: Problems, count: int | None, dims: Sequence[int] | None, seed: int, rounding: str | None) -> Chosen:
    if isinstance(dims, Sequence) and not dims:
        raise InputError("dims needs at least one dimension")
    if isinstance(given, str | os.PathLike) or (not isinstance(given, Iterable) and kind_of(given)):
        given = [given]
    if not isinstance(given, Iterable):
        raise InputError(f"problems must be a suite's name, files or Problem objects, not {type(given).__name__}")
    # Not a list, tuple or iterator: a suite, which stays lazy.
    lazy = isinstance(given, Sequence) and not isinstance(given, list | tuple)
    items: Any = given if lazy else list(given)
    if not len(items):
        raise InputError("there are no problems to run")
    if not lazy and all(isinstance(item, str | os.PathLike) for item in items):
        return _named([os.fspath(item) for item in items], count, dims, seed, rounding)
    if count is not None or dims is not None or seed:
        raise InputError("count, dims and suite_seed choose from a named suite or a file, not from Problem objects")
    kind = _one_kind([items])
    return Chosen(items if lazy else with_unique_names(items), kind, [])


def _named(names: list[str], count: int | None, dims: Sequence[int] | None, seed: int, rounding: str | None) -> Chosen:
    """A data file holds one problem, so `count` and `dims` choose among all such files together."""
    parts = [suite(name, count=count, dims=dims, seed=seed) for name in names if not is_data_file(name)]
    if files := [name for name in names if is_data_file(name)]:
        parts.append(data_suite(files, count, dims, rounding))
    kind = _one_kind(parts)
    if all(isinstance(part, list) for part in parts):
        return Chosen(with_unique_names([problem for part in parts for problem in part]), kind, names)
    return Chosen(_Chain(parts), kind, names)


def _one_kind(parts: Sequence[Sequence[Any]]) -> Kind:
    examples = {}
    for part in parts:
        for item in part if isinstance(part, list) else [part[0]]:
            if (kind := kind_of(item)) is None:
                raise InputError(f"problems must be all Problem objects or all names, but one is {type(item).__name__}")
            examples[kind] = f"{kind.plural} ({item.name!r:.60})"
    if len(examples) > 1:
        mixed = " and ".join(examples.values())
        raise InputError(f"{mixed} need runs of their own, since their pipelines, budgets and measures differ")
    return next(iter(examples))
