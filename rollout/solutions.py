"""Routes and trees as a run keeps them: in its database, and as files."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..problems.kinds import ROUTES, Kind
from .records import SolutionRecord

SOLUTIONS_FOLDER = "solutions"


def _json(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"))


def solution_record(kind: Kind, solution: dict[str, Any]) -> SolutionRecord:
    text = _json(solution)
    if kind == ROUTES:
        return SolutionRecord(solution=text, routes=len(solution["routes"]))
    return SolutionRecord(solution=text, **{name: solution["trees"][0][name] for name in kind.facts})


def map_of(problem: Any) -> bytes:
    """The coordinates on which routes are drawn, if there are any. A tour's depot is no place, and is NaN."""
    if getattr(problem, "coordinates", None) is None:
        return b""
    points = np.array(problem.coordinates, "<f8")
    if problem.family == "tsp":
        points[0] = np.nan
    return points.tobytes()


def file_stems(names: Iterable[str]) -> list[str]:
    """Safe on any file system, and distinct even where it ignores letter case."""
    stems = [re.sub(r"[^\w-]+", "_", name)[:50].strip("_-") or "problem" for name in names]
    uses = Counter(stem.casefold() for stem in stems)
    return [stem if uses[stem.casefold()] == 1 else f"{stem}~{number}" for number, stem in enumerate(stems)]


class SolutionFiles:
    """`NAME.r0.sol` for the routes of repeat 0; `NAME.r0.json` for its best tree, `NAME.r0.2.json` for the next."""

    def __init__(self, folder: Path, kind: Kind, names: Sequence[str]) -> None:
        self._folder = folder
        self._kind = kind
        self._stems = file_stems(names)

    def path(self, problem: int, repeat: int) -> Path:
        return self._folder / f"{self._stems[problem]}.r{repeat}.{'sol' if self._kind == ROUTES else 'json'}"

    def write(self, problem: int, repeat: int, text: str) -> None:
        """The episode's first file appears last and whole, so it shows that all are there."""
        from ..problems.routing.solution_files import solution_text

        self._folder.mkdir(exist_ok=True)
        path, draft, solution = self.path(problem, repeat), self._folder / ".draft", json.loads(text)
        if self._kind == ROUTES:
            draft.write_text(solution_text(solution), encoding="ascii")
        else:
            for number, tree in enumerate(solution["trees"], 1):
                (draft if number == 1 else path.with_suffix(f".{number}.json")).write_text(_json(tree), "ascii")
        draft.replace(path)
