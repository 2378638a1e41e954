"""Routing problems from TSPLIB, CVRPLIB and Solomon files, with the best known cost from the files beside them."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import InputError
from .checking import check
from .lines import Line, first_lines, read_lines
from .problem import Routing
from .solomon import is_solomon, read_solomon
from .solution_files import read_optimum, read_tour
from .solution_files import read_solution as read_solution
from .solution_files import solution_text as solution_text
from .tsplib import KEYWORD, KEYWORDS, read_tsplib

OPTIMA = "optima.txt"
_log = logging.getLogger("optloom")


def is_companion(path: Path) -> bool:
    """Whether it holds best known costs, and no problem."""
    return path.name.lower() == OPTIMA or path.suffix.lower() in (".sol", ".tour")


def is_routing(head: Sequence[Line]) -> bool:
    """By its content, since Solomon's files are named `.txt`."""
    words = (KEYWORD.match(line.text) for line in head)
    return is_solomon(head) or any(word and word[1].upper() in KEYWORDS for word in words)


def read_routing(path: str | PathLike[str]) -> Routing:
    """The problem is named after its file."""
    file = Path(path).expanduser()
    problem = (read_solomon if is_solomon(first_lines(file)) else read_tsplib)(file.stem, read_lines(file))
    best = _best_known(file, problem)
    return problem if best is None else replace(problem, optimum=best)


def _best_known(file: Path, problem: Routing) -> float | None:
    """From the first file beside it that gives one. A file that is not valid is reported, and left aside."""
    sources: list[tuple[str, str, Callable[[Path], float | None]]] = [
        (file.stem, ".sol", partial(_cost, problem, read_solution)),
        (file.stem, ".opt.tour", partial(_cost, problem, read_tour)),
        ("", OPTIMA, partial(read_optimum, name=file.stem)),
    ]
    for stem, ending, read in sources:
        spellings = (stem + ending, stem + ending.upper(), (stem + ending).upper(), (stem + ending).lower())
        if path := next(filter(Path.is_file, map(file.with_name, spellings)), None):
            try:
                return read(path)
            except InputError as error:
                _log.warning("optloom: %s gives no best known cost: %s", path.name, error)
    return None


def _cost(problem: Routing, read: Callable[[Path], dict[str, Any]], path: Path) -> float:
    """A solution counts with the cost that it has under this problem's convention."""
    solution = read(path)
    cost = round(check(problem, solution), 9)
    if not math.isclose(stated := solution.get("cost", cost), cost, rel_tol=1e-9):
        _log.warning("optloom: %s states a cost of %.13g, but its routes cost %.13g", path.name, stated, cost)
    return cost
