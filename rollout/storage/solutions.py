"""Routes and trees as a run keeps them: in its database, and as files."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...problems.atomic import replacing
from ...problems.kinds import ROUTES, Kind
from .schema import SolutionRecord

SOLUTIONS_FOLDER = "solutions"


def _json(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"))


def solution_record(kind: Kind, solution: dict[str, Any]) -> SolutionRecord:
    packed = zlib.compress(_json(solution).encode(), 1)
    if kind == ROUTES:
        return SolutionRecord(routes=len(solution["routes"]), solution=packed)
    trees = solution["trees"]
    trade_offs = np.array([(tree["bytes_per_rule"], tree["accesses"]) for tree in trees], "<f8").tobytes()
    return SolutionRecord(**{name: trees[0][name] for name in kind.facts}, trade_offs=trade_offs, solution=packed)


def unpack_solution(packed: bytes) -> dict[str, Any]:
    return dict(json.loads(zlib.decompress(packed)))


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

    def write(self, problem: int, repeat: int, packed: bytes) -> None:
        """The episode's first file appears last, so it shows that all are there."""
        from ...problems.routing.solution_files import solution_text

        self._folder.mkdir(exist_ok=True)
        path, solution = self.path(problem, repeat), unpack_solution(packed)
        texts = [solution_text(solution)] if self._kind == ROUTES else map(_json, solution["trees"])
        for number, text in reversed(list(enumerate(texts, 1))):
            with replacing(path if number == 1 else path.with_suffix(f".{number}.json")) as file:
                file.write(text.encode())
