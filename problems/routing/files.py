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
    """Read an instance file, whose format is told from its content. The problem is named after the file.

    A name that ends in `.gz` is decompressed. Line ends, a BOM, spacing and letter case do not matter, lines that begin
    with `#` are skipped, and a fault names its line. A keyword that is not listed here is refused. A file has at most
    200 MB, and numbers up to 1e12.

    Formats:
        TSP, ATSP: TSPLIB's, with `EUC_2D`, `EUC_3D`, `EXACT_2D`, `EXACT_3D`, `MAN_2D`, `MAN_3D`, `MAX_2D`, `MAX_3D`,
            `CEIL_2D`, `FLOOR_2D`, `ATT`, `GEO`, or `EXPLICIT` in all nine layouts. Its formulas give whole numbers,
            but for `EXACT`. `SCALE : 10` rounds to tenths, in the file's own units.
        CVRP, ACVRP, DCVRP, SDVRP: CVRPLIB's, with the same distances and any one node as the depot. `VEHICLES` limits
            the fleet; the k in a name does not. `DISTANCE` limits a route's length plus its service times.
            `VEHICLES_MAX_DISTANCE` and `VEHICLES_MAX_DURATION` are read too.
        VRPTW, CVRPTW: These add `TIME_WINDOW_SECTION`, and `SERVICE_TIME` or its section. `DISTANCE` limits the
            length alone, and `EUC_2D` is truncated to one decimal.
        Solomon: Also Gehring and Homberger's. The number of vehicles is a limit, and the cost is distance alone,
            truncated to one decimal.

    The best known cost comes from `NAME.sol` or `NAME.opt.tour` beside the file, which is checked and costed anew. One
    that is infeasible, or states another cost, draws a warning. Without one, the cost comes from a line `NAME : 7542`
    in `optima.txt` there. The last resort is `BEST_KNOWN`, or a `COMMENT` that is only a number with decimals, if
    routes could cost that much.

    Args:
        path: The file.
        rounding: Of Euclidean distances: "nearest" (whole number), "tenths" (truncated) or "none". By default it is
            the one under which the solution beside the file has the cost that it states. Without a solution it is
            "none" if the best known cost has a fraction, or with time windows two or more decimals. Otherwise it is
            the format's. A best known cost under another rounding is left out, with a warning.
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
