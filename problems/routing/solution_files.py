"""Solutions as CVRPLIB's `.sol` files hold them, and TSPLIB's tours and list of optima."""

import re
from collections.abc import Mapping
from decimal import Decimal
from itertools import dropwhile, takewhile
from os import PathLike
from pathlib import Path
from typing import Any

from ..lines import MAX_NUMBER, read_lines
from .problem import MAX_TASKS

_LIST = re.compile(r"(route|amounts)\s*#?\s*\d+\s*:(.*)", re.IGNORECASE)
_REMARK = re.compile(r"(?!route\W*\d)([a-z][a-z_ ]*?)\s*[:\s]\s*([^\sa-z].*|\S+)", re.IGNORECASE)


def solution_text(solution: Mapping[str, Any]) -> str:
    """A `.sol` file: `Route #1: 21 31 19` for each route, and `Cost 784`.

    Tasks count from 1 in the order of the nodes, leaving out the depot; a tour has TSPLIB's node numbers. Split
    deliveries and rules of your own add `Amounts #1: ...` for each route. Rules of your own also add `Workers: 0 0`,
    each route's type of worker.
    """
    lines = [
        " ".join([f"{head} #{number}:", *(f"{value:.15g}" for value in values)])
        for head, key in (("Route", "routes"), ("Amounts", "amounts"))
        for number, values in enumerate(solution.get(key) or (), 1)
    ]
    if solution.get("workers"):
        lines.append(" ".join(["Workers:", *map(str, solution["workers"])]))
    return "\n".join([*lines, f"Cost {solution['cost']:.13g}", ""])


def read_solution(path: str | PathLike[str]) -> dict[str, Any]:
    """`routes` and, if the file has them, `amounts`, `workers` and the `cost` that it states."""
    solution: dict[str, Any] = {"routes": []}
    for line in read_lines(Path(path)):
        if found := _LIST.match(line.text):
            if found[1].lower() == "route":
                solution["routes"].append([line.whole(word, "a task", 1, MAX_TASKS) for word in found[2].split()])
            else:
                solution.setdefault("amounts", []).append([line.value(w, "an amount", 0) for w in found[2].split()])
        elif not (found := _REMARK.match(line.text)):
            raise line.error(f"expected 'Route #1: ...' or 'Cost ...', not {line.text[:40]!r}")
        elif found[1].lower() == "cost":
            solution["cost"] = line.value(found[2], "the cost")
        elif found[1].lower() == "workers":
            solution["workers"] = [line.whole(word, "a worker", 0, int(MAX_NUMBER)) for word in found[2].split()]
    return solution


def read_tour(path: Path) -> dict[str, Any]:
    lines = list(dropwhile(lambda line: not line.text.upper().startswith("TOUR_SECTION"), read_lines(path)))[1:]
    words = ((line, word) for line in lines for word in line.text.split())
    tour = takewhile(lambda item: item[1].upper() not in ("-1", "EOF"), words)
    return {"routes": [[line.whole(word, "a node", 1, MAX_TASKS) for line, word in tour]]}


def read_optimum(path: Path, name: str) -> Decimal | None:
    """From lines such as `berlin52 : 7542`, with its digits as written."""
    for line in read_lines(path):
        listed, *rest = line.text.replace(":", " ").split() or [""]
        if listed.lower() == name.lower():
            line.value(rest[0] if rest else "", "the optimum", 0)
            return Decimal(rest[0])
    return None
