"""Named sets of problems."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from .benchmarks import cec2017, coco_suites
from .benchmarks.generator import GENERATED_DIMS, generated_problem
from .benchmarks.ioh_suites import ioh_problem
from .benchmarks.practical import PRACTICAL_DIMS, practical_problem
from .benchmarks.wide import WIDE_DIMS, wide_problem
from .budgets import DEFAULT_BUDGET_PER_VARIABLE, read_budget
from .data_files import read_data_files
from .errors import InputError
from .files import read_problems
from .kinds import FUNCTIONS, AnyProblem, kind_of
from .problem import Problem
from .space import MAX_DIM

MAX_COUNT = 10_000_000
MAX_SEED = 2**63 - 1
_MAX_IOH_SEED = 10_000_000  # ioh's instance numbers are 32-bit integers
_MAX_COCO_SEED = 1000  # COCO's generators take 10,000 times the instance as a 31-bit seed
_COCO_DIMS = (2, 3, 5, 10, 20, 40)
_MAX_ROTATED_DIM = 1000
_MAX_TASKS = 10_000


@dataclass(frozen=True)
class Recipe:
    summary: str
    make: Callable[[int, Sequence[int], int], AnyProblem]  # from (index, dims, seed)
    dims: tuple[int, ...]
    count: int  # by default; for each dimension, if `per_dim`
    per_dim: bool = True
    endless: bool = True
    allowed_dims: Sequence[int] = range(1, _MAX_ROTATED_DIM + 1)
    max_seed: int = MAX_SEED


def _generated(split: str, count: int) -> Recipe:
    summary = f"base functions, sums and hybrids: the {split} families"
    return Recipe(summary, partial(generated_problem, split), GENERATED_DIMS, count)


def _wide(split: str, count: int) -> Recipe:
    summary = f"mixes, funnels, valleys, walls, noise, fits: the {split} families"
    return Recipe(summary, partial(wide_problem, split), WIDE_DIMS, count, per_dim=False)


def _practical(split: str, count: int) -> Recipe:
    summary = f"small budgets, choices, rounding, noise, constraints, residuals: the {split} families"
    return Recipe(summary, partial(practical_problem, split), PRACTICAL_DIMS, count, per_dim=False)


def _ioh(name: str, summary: str, count: int) -> Recipe:
    allowed = range(2, _MAX_ROTATED_DIM + 1)
    return Recipe(summary, partial(ioh_problem, name), (5, 10, 20), count, allowed_dims=allowed, max_seed=_MAX_IOH_SEED)


def _coco(name: str, summary: str, dims: tuple[int, ...], allowed: tuple[int, ...]) -> Recipe:
    make, count = partial(coco_suites.coco_problem, name), len(coco_suites.FUNCTIONS[name])
    return Recipe(f"{summary}, from COCO", make, dims, count, allowed_dims=allowed, max_seed=_MAX_COCO_SEED)


def _routing_problem(kind: str, index: int, dims: Sequence[int], seed: int) -> AnyProblem:
    from .routing.generator import generated_routing

    return generated_routing(kind, dims[index % len(dims)], seed, index // len(dims))


def _routing(kind: str, summary: str) -> Recipe:
    return Recipe(summary, partial(_routing_problem, kind), (50,), 8, allowed_dims=range(2, _MAX_TASKS + 1))


RECIPES = {
    "generated": _generated("test", 32),
    "generated-train": _generated("train", 2400),
    "generated-validation": _generated("validation", 64),
    "wide-train": _wide("train", 100_000),
    "wide-validation": _wide("validation", 500),
    "wide-test": _wide("test", 500),
    "practical-train": _practical("train", 100_000),
    "practical-validation": _practical("validation", 500),
    "practical-test": _practical("test", 500),
    "bbob": _ioh("bbob", "the 24 noiseless BBOB functions, from ioh", 48),
    "ma-bbob": _ioh("ma-bbob", "affine mixes of BBOB functions, from ioh", 20),
    "bbob-noisy": _coco("bbob-noisy", "30 noisy functions, scored without their noise", (5, 10, 20), _COCO_DIMS),
    "bbob-constrained": _coco("bbob-constrained", "54 constrained functions", (5, 10, 20), _COCO_DIMS),
    "bbob-mixint": _coco("bbob-mixint", "24 functions of mostly integers", (5, 10, 20), (5, 10, 20, 40, 80, 160)),
    "bbob-largescale": _coco("bbob-largescale", "24 large functions", (80,), (20, 40, 80, 160, 320, 640)),
    "cec2017": Recipe(
        "the 29 CEC 2017 functions, from minionpy",
        cec2017.cec2017_problem,
        (10, 30),
        len(cec2017.FUNCTIONS),
        endless=False,
        allowed_dims=(10, 30, 50, 100),
    ),
    "cec2022": replace(
        _ioh("cec2022", "the 12 CEC 2022 functions", 12), dims=(10, 20), allowed_dims=(10, 20), endless=False
    ),
    "tsp": _routing("tsp", "routing: one tour of all cities"),
    "cvrp": _routing("cvrp", "routing: vehicles of one capacity"),
    "time-windows": _routing("time-windows", "routing: capacities and time windows"),
    "split-delivery": _routing("split-delivery", "routing: vehicles may share a task's demand"),
}
SUMMARIES = {name: recipe.summary for name, recipe in RECIPES.items()}
SUMMARIES["real-world"] = "engineering designs, atomic clusters and fits to published data"


@dataclass(frozen=True)
class LazySuite(Sequence[Any]):
    """Makes each problem when it is asked for. It pickles, and slices, as a few numbers."""

    name: str
    indices: range
    dims: tuple[int, ...]
    seed: int

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return replace(self, indices=self.indices[index])
        return RECIPES[self.name].make(self.indices[index], self.dims, self.seed)

    def __repr__(self) -> str:
        return f"<suite {self.name!r} of {len(self):,} problems>"


def suite(
    name: str | Path, *, count: int | None = None, dims: int | Iterable[int] | None = None, seed: int = 0
) -> Sequence[Any]:
    """A named suite, or the problems of a Python file or a data file: `Problem`, `Routing` or `RuleSet` objects.

    A suite makes its problems on demand, so a large one costs no memory. `optloom problems` lists the suites.

    Args:
        name: A Python file is run, and its list `problems` is taken. Without that name, every problem at its top
            level is taken, or in a list, tuple or dict there. Problems with the same name and dimension become `name`,
            `name#2`, and so on. Within one process, the file runs again after an edit to it, to a module beside it
            that it imports, or to a file that it read while it loaded.
        count: How many problems. The first ones are spread evenly over families and dimensions. The CEC suites,
            `real-world` and files give at most what they have.
        dims: The dimensions to generate, up to 1,000, or the numbers of tasks of routes, up to 10,000. COCO's and
            CEC's suites have only certain dimensions, which an error lists. Of `real-world` and files, it keeps
            those that match.
        seed: Chooses other instances of the same families. The BBOB suites use the instances 100·seed + 1, + 2 and so
            on, and the four `bbob-` suites take a seed of at most 1,000. It does not change the CEC suites,
            `real-world` or files.

    Notes:
        `bbob-noisy` shows the search COCO's noise, which follows the episode's seed, and scores it without.

        `bbob-constrained` gives the cost and all constraints in one evaluation, which COCO counts as two. Only
        feasible points hit targets, and the search is not given COCO's feasible starting point.

        `bbob-mixint` has integers for four fifths of its variables.

        `cec2017` is the organisers' code, as minionpy wraps it, with F1 and F3 to F30. They withdrew F2.

        `cec2022` gives the values of the organisers' code. ioh's F3, F5 and F9 differ from it, so optloom computes
        these from the competition's data, under names such as `cec2022-f03-v2-i1-d10`.
    """
    name = str(name)
    if is_data_file(name):
        return data_suite([name], count, dims)
    count, chosen = _read_choice(count, dims)
    if name not in RECIPES:
        return _select(name, _fixed_set(name), chosen)[:count]

    recipe = RECIPES[name]
    allowed = recipe.allowed_dims
    for dim in chosen:
        if dim not in allowed:
            first = f"{allowed[0]} to" if isinstance(allowed, range) else f"{', '.join(map(str, allowed[:-1]))} and"
            raise InputError(f"{name} has the dimensions {first} {allowed[-1]}, not {dim}")
    chosen = chosen or recipe.dims
    default = recipe.count * (len(chosen) if recipe.per_dim else 1)
    size = default if count is None else count if recipe.endless else min(count, default)
    return LazySuite(name, range(size), chosen, _whole("the seed", seed, 0, recipe.max_seed))


def function_suite(name: str | Path, **choice: Any) -> Sequence[Problem]:
    """`suite`, for what works on functions alone."""
    problems = suite(name, **choice)
    for problem in problems if isinstance(problems, list) else problems[:1]:
        if (kind := kind_of(problem)) and kind != FUNCTIONS:
            raise InputError(f"{name} holds {kind.plural}, and this needs functions; see `optloom train {kind.name}`")
    return problems


def is_data_file(name: str) -> bool:
    """A suite's name wins over a file's; `./tsp` is the file."""
    if name in SUMMARIES or name.lower().endswith(".py"):
        return False
    return Path(name).name != name or "." in name or Path(name).is_file()


def data_suite(
    names: Sequence[str], count: int | None, dims: int | Iterable[int] | None, rounding: str | None = None
) -> list[Any]:
    count, chosen = _read_choice(count, dims)
    problems = read_data_files(names, rounding)
    return _select(names[0] if len(names) == 1 else "the set of files", problems, chosen)[:count]


def resolve_budget(problem: AnyProblem, budget: int | str | None) -> int:
    """The given budget, else the problem's own, else 2000 evaluations per variable."""
    if budget is None:
        return problem.budget or DEFAULT_BUDGET_PER_VARIABLE * problem.dim
    return read_budget(budget, problem.dim)


def _read_choice(count: int | None, dims: int | Iterable[int] | None) -> tuple[int | None, tuple[int, ...]]:
    listed = () if dims is None else dims if isinstance(dims, Iterable) and not isinstance(dims, str) else [dims]
    chosen = tuple(dict.fromkeys(_whole("a dimension", dim, 1, MAX_DIM) for dim in listed))
    return None if count is None else _whole("count", count, 1, MAX_COUNT), chosen


def _fixed_set(name: str) -> list[Any]:
    if name == "real-world":
        from .benchmarks.real_world import real_world_problems

        return real_world_problems()
    if name.lower().endswith(".py"):
        return read_problems(name)
    close = get_close_matches(name.lower(), SUMMARIES, n=1)
    advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(SUMMARIES)}, or give a file"
    raise InputError(f"unknown suite {name!r:.80}: {advice}")


def _select(name: str, problems: list[Any], dims: tuple[int, ...]) -> list[Any]:
    kept = [problem for problem in problems if not dims or problem.dim in dims]
    if not kept:
        present = sorted({problem.dim for problem in problems})
        raise InputError(f"{name} has no problem of dimension {' or '.join(map(str, dims))}, only of {present}")
    return kept


def _whole(what: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most:,}, not {value!r:.40}")
    return int(value)
