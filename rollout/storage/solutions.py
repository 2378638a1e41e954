"""Solutions as a run keeps them: in its database, and as files."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ...problems.atomic import replacing
from ...problems.kinds.kind import Kind, Solution, as_json
from .schema import SolutionRecord, pack_floats

SOLUTIONS_FOLDER = "solutions"


def solution_record(kind: Kind, solution: Solution) -> SolutionRecord:
    packed = zlib.compress(as_json(solution).encode(), 1)
    return SolutionRecord(kind.facts_of(solution), pack_floats(kind.trade_offs(solution)), packed)


def unpack_solution(packed: bytes) -> Solution:
    return dict(json.loads(zlib.decompress(packed)))


def file_stems(names: Iterable[str]) -> list[str]:
    """Safe on any file system, and distinct even where it ignores letter case."""
    stems = [re.sub(r"[^\w-]+", "_", name)[:50].strip("_-") or "problem" for name in names]
    uses = Counter(stem.casefold() for stem in stems)
    return [stem if uses[stem.casefold()] == 1 else f"{stem}~{number}" for number, stem in enumerate(stems)]


class SolutionFiles:
    """The kind names the files, from a stem such as `NAME.r0` for repeat 0."""

    def __init__(self, run_folder: Path, kind: Kind, names: Iterable[str]) -> None:
        self._folder = run_folder / SOLUTIONS_FOLDER
        self._kind = kind
        self._stems = file_stems(names)

    def path(self, problem: int, repeat: int, number: int = 1) -> Path:
        return self._folder / self._kind.solution_file(f"{self._stems[problem]}.r{repeat}", number)

    def write(self, problem: int, repeat: int, packed: bytes) -> None:
        """The episode's first file appears last, so it shows that all are there."""
        for number, text in reversed(list(enumerate(self._kind.solution_texts(unpack_solution(packed)), 1))):
            with replacing(self.path(problem, repeat, number)) as file:
                file.write(text.encode())
