"""Routing problems from TSPLIB, CVRPLIB and Solomon files, with the best known cost from the files beside them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from pathlib import Path

from ..errors import InputError
from ..lines import Line, first_lines, plain_stem, read_lines
from .best_known import OPTIMA, best_known_costs
from .conventions import ROUNDINGS
from .problem import Routing
from .solomon import is_solomon, read_solomon
from .solution_files import read_solution as read_solution
from .solution_files import solution_text as solution_text
from .tsplib import KEYWORD, KEYWORDS, read_tsplib

_log = logging.getLogger("optloom")


def is_companion(path: Path) -> bool:
    """Whether it holds best known costs, and no problem."""
    name = path.name.lower().removesuffix(".gz")
    return name == OPTIMA or name.endswith((".sol", ".tour"))


def is_routing(head: Sequence[Line]) -> bool:
    """By its content, since Solomon's files are named `.txt`. A table's headings may begin like keywords."""
    words = [word for line in head if not re.search("[,;|]", line.text) and (word := KEYWORD.match(line.text))]
    is_tsplib = any(
        word[1].upper() in KEYWORDS and (":" in word[0] or "_" in word[1] or len(word[0].split()) == 2)
        for word in words
    )
    return is_solomon(head) or is_tsplib


def read_routing(path: str | PathLike[str], *, rounding: str | None = None) -> Routing:
    """The problem is named after its file.

    rounding: of Euclidean distances; "nearest" (whole number), "tenths" (truncated) or "none". By default it is the one
        that the best known cost shows, else the format's. A best known cost under another rounding is left out.
    """
    if rounding not in (None, *ROUNDINGS):
        raise InputError(f"rounding must be one of {', '.join(ROUNDINGS)}, not {rounding!r:.40}")
    file = Path(path).expanduser()
    instance = (read_solomon if is_solomon(first_lines(file)) else read_tsplib)(plain_stem(file), read_lines(file))
    if rounding and not instance.rounding:
        raise InputError(f"rounding is for Euclidean distances, and {file} has another EDGE_WEIGHT_TYPE, or a SCALE")
    instance = instance._replace(problem=lru_cache(1)(instance.problem))
    instance.problem(rounding or instance.rounding)  # The instance's own faults come before those of its solutions.
    other = None
    for best in best_known_costs(file, instance):
        if rounding in (None, best.rounding):
            return replace(instance.problem(best.rounding), optimum=best.cost)
        other = other or best
    if other:
        cause = f"the best known cost in {other.source} is for the rounding {other.rounding!r}"
        _log.warning("optloom: %s gets no gap: %s", plain_stem(file), cause)
    return instance.problem(rounding or instance.rounding)
