"""Routing problems from TSPLIB, CVRPLIB and Solomon files, with the best known cost from the files beside them."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from ..errors import InputError
from .checking import check
from .lines import Line, read_lines
from .problem import Routing
from .solomon import is_solomon, read_solomon
from .solution_files import read_optimum, read_tour
from .solution_files import read_solution as read_solution
from .solution_files import solution_text as solution_text
from .tsplib import KEYWORD, KEYWORDS, read_tsplib

OPTIMA = "optima.txt"
_SOLUTIONS = {".sol": read_solution, ".opt.tour": read_tour}
_log = logging.getLogger("optloom")


def is_companion(path: Path) -> bool:
    """Whether it holds best known costs, and no problem."""
    return path.name.lower() == OPTIMA or path.suffix.lower() in (".sol", ".tour")


def is_routing(lines: Sequence[Line]) -> bool:
    """By its content, since Solomon's files are named `.txt`."""
    words = (KEYWORD.match(line.text) for line in lines[:8])
    return is_solomon(lines) or any(word and word[1].upper() in KEYWORDS for word in words)


def read_routing(path: str | PathLike[str]) -> Routing:
    """The problem is named after its file."""
    file = Path(path).expanduser()
    lines = read_lines(file)
    problem = (read_solomon if is_solomon(lines) else read_tsplib)(file.stem, lines)
    best = _best_known(file, problem)
    return problem if best is None else replace(problem, optimum=best)


def _beside(file: Path, stem: str, ending: str) -> Path | None:
    names = (stem + ending, stem + ending.upper(), (stem + ending).upper(), (stem + ending).lower())
    return next((path for name in names if (path := file.with_name(name)).is_file()), None)


def _best_known(file: Path, problem: Routing) -> float | None:
    """A solution counts with the cost that it has here. One that is not valid is reported, and left aside."""
    for ending, read in _SOLUTIONS.items():
        if path := _beside(file, file.stem, ending):
            try:
                solution = read(path)
                cost = round(check(problem, solution), 9)
            except InputError as error:
                _log.warning("optloom: %s gives no best known cost: %s", path.name, error)
                continue
            if not math.isclose(stated := solution.get("cost", cost), cost, rel_tol=1e-9):
                _log.warning("optloom: %s states a cost of %.13g, but its routes cost %.13g", path.name, stated, cost)
            return cost
    listing = _beside(file, "optima", ".txt")
    return read_optimum(listing, file.stem) if listing else None
