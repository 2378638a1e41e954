"""An instance's best known costs, each with the rounding of distances under which it holds."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..lines import plain_stem
from .conventions import NEAREST, ROUNDINGS, TENTHS, UNROUNDED, Instance
from .feasibility import check
from .problem import TSP, Routing
from .solution_files import read_optimum, read_solution, read_tour

OPTIMA = "optima.txt"
_ROWS = 300  # of distances, by which a stated cost is judged
_log = logging.getLogger("optloom")


class BestKnown(NamedTuple):
    cost: float
    rounding: str | None
    source: str


def best_known_costs(file: Path, instance: Instance) -> Iterator[BestKnown]:
    """Solutions first, since they can be checked. A source that is not valid is reported, and left aside."""
    stated = list(_stated_costs(file, instance))
    published = stated[0].rounding if stated else instance.rounding
    for ending, read in ((".sol", read_solution), (".opt.tour", read_tour)):
        if path := _beside(file, plain_stem(file), ending):
            with _left_aside(path.name):
                yield _costed(instance, read(path), published, path.name)
    yield from stated


def _beside(file: Path, stem: str, ending: str) -> Path | None:
    spellings = (stem + ending, stem + ending.upper(), (stem + ending).upper(), (stem + ending).lower())
    names = (spelling + packed for packed in ("", ".gz") for spelling in spellings)
    return next(filter(Path.is_file, map(file.with_name, names)), None)


@contextmanager
def _left_aside(source: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        _log.warning("optloom: %s gives no best known cost: %s", source, error)


def _stated_costs(file: Path, instance: Instance) -> Iterator[BestKnown]:
    if path := _beside(file, "", OPTIMA):
        with _left_aside(path.name):
            if (cost := read_optimum(path, plain_stem(file))) is not None:
                yield _stated(instance, cost, path.name)
    if (cost := instance.stated_cost) is not None:
        with _left_aside(file.name):
            best = _stated(instance, cost, file.name)
            if _is_plausible(instance.problem(best.rounding), best.cost):
                yield best


def _stated(instance: Instance, cost: Decimal, source: str) -> BestKnown:
    if instance.rounding is None and cost != int(cost) and not (instance.problem(None).distances[:_ROWS] % 1).any():
        raise InputError(f"{cost} is no sum of this instance's distances, which are whole numbers")
    return BestKnown(float(cost), UNROUNDED if _is_too_fine(cost, instance.rounding) else instance.rounding, source)


def _is_too_fine(cost: Decimal, rounding: str | None) -> bool:
    """Whether it has digits that no sum of distances has under this rounding."""
    return (rounding == NEAREST and cost != int(cost)) or (rounding == TENTHS and _decimals(cost) > 1)


def _decimals(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)


def _is_plausible(problem: Routing, cost: float) -> bool:
    """A number in a comment may be anything. Routes must reach each task, and cost no more than a trip to each."""
    first = int(problem.rules == TSP)
    rows = problem.distances[first : first + _ROWS, first:]
    nearest = rows.min(axis=1, initial=math.inf, where=~np.eye(len(rows), rows.shape[1], dtype=bool))
    return bool(nearest.sum() - 0.1 <= cost <= rows[0].sum() + problem.distances[first:, first].sum() + 0.1)


def _costed(instance: Instance, solution: dict[str, Any], published: str | None, source: str) -> BestKnown:
    """Under the rounding that gives the cost which the solution states; if none does, under the published one."""
    if (stated := solution.get("cost")) is not None:
        found = []
        for rounding in dict.fromkeys([published, *(ROUNDINGS if published else ())]):
            with suppress(InputError):  # Time windows can hold under one rounding and not under another.
                found.append(BestKnown(_cost(instance, solution, rounding), rounding, source))
                if found[-1].cost == stated:
                    break
        closest = min(found, key=lambda best: abs(best.cost - stated), default=None)
        digits = Decimal(repr(stated))
        last_digit = 10.0 ** -_decimals(digits) if stated % 1 else 0.01
        if closest and math.isclose(closest.cost, stated, abs_tol=last_digit):
            return closest
        if _is_too_fine(digits, published):
            published = UNROUNDED
    cost = _cost(instance, solution, published)
    if stated is not None:
        _log.warning("optloom: %s states a cost of %.13g, but its routes cost %.13g", source, stated, cost)
    return BestKnown(cost, published, source)


def _cost(instance: Instance, solution: dict[str, Any], rounding: str | None) -> float:
    problem, routes = instance.problem(rounding), solution["routes"]
    if problem.rules == TSP and len(routes) == 1 and sorted(routes[0]) == list(range(1, problem.dim)):
        solution = {"routes": [[1, *(task + 1 for task in routes[0])]]}  # written as if the first city were a depot
    return round(check(problem, solution), 9)
