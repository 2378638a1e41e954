"""The journal: a JSON Lines file that records each evaluation as it returns. docs/minimizing.md has its format."""

import json
import os
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ...problems.arrays import Floats
from ...problems.errors import InputError
from ...problems.space import Space
from .arguments import read_points, read_seed

FORMAT = "optloom journal"
VERSION = 1
_OPENING = json.dumps({"format": FORMAT})[:-1].encode()
_SYNC_SECONDS = 1.0
_LONGEST_LINE = 100_000_000


@dataclass(frozen=True)
class Entry:
    number: int
    """Its place in the search, from 1. Workers finish, and so write, in any order."""
    x: Floats
    values: Floats


class Journal:
    """Opens or creates the file, and holds it against other runs until `close`.

    The entries form legs. Each leg is one search, which began with the entries of the legs before it as given.
    """

    def __init__(self, path: str | os.PathLike[str], space: Space) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"the journal must be a file's path, not {type(path).__name__}")
        self.path, self._space = Path(path).expanduser(), space
        self.entries: list[Entry] = []
        self.leg_start = 0
        self.seed: int | None = None
        self._box = {
            "bounds": np.column_stack([space.lower, space.upper]).tolist(),
            "integers": np.flatnonzero(space.lower < space.upper)[space.integer].tolist(),
        }
        self._preamble: list[dict[str, Any]] = [{"format": FORMAT, "version": VERSION} | self._box]
        self._synced = -np.inf
        with ExitStack() as held:
            try:
                if self.path.exists() and not self.path.is_file():
                    raise InputError(f"the journal {self.path} is not a file")
                self.path.parent.mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(f"{self.path.resolve()}.lock", blocking=False, thread_local=False))
                self._file = held.enter_context(self.path.open("a+b"))
                self._read()
            except Timeout:
                raise InputError(f"another run, or an Optimizer that is not closed, is using {self.path}") from None
            except OSError as error:
                raise InputError(f"cannot use {self.path} as a journal: {error.strerror}") from error
            self.close = held.pop_all().close

    def begin_leg(self, seed: int) -> None:
        """The file changes only with the leg's first entry."""
        self.leg_start, self.seed = len(self.entries), seed
        self._preamble.append({"seed": seed})

    def write(self, numbers: list[int], points: Floats, values: Floats) -> None:
        lines = self._preamble + [
            {"n": number, "x": point, "cost": row[0]} | ({"constraints": row[1:]} if row[1:] else {})
            for number, point, row in zip(numbers, points.tolist(), values.tolist(), strict=True)
        ]
        self._file.write("".join(json.dumps(line) + "\n" for line in lines).encode())
        self._preamble = []
        self._file.flush()  # This outlasts a killed process; only a power cut needs the slower sync.
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def _read(self) -> None:
        self._file.seek(0)
        for number, line in enumerate(iter(lambda: self._file.readline(_LONGEST_LINE), b""), 1):
            if not line.strip():
                continue
            try:
                self._take(json.loads(line))
            except InputError as error:
                raise InputError(f"the journal {self.path}, line {number}: {error}") from None
            except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
                if self._preamble and not _OPENING.startswith(line[: len(_OPENING)]):
                    raise InputError(f"{self.path} is not a journal of optloom; choose another path") from None
                if line.endswith(b"\n") or b"}" in line or self._file.read(1):
                    raise InputError(f"the journal {self.path}, line {number}: damaged; mend or delete it") from None
                self._file.truncate(self._file.tell() - len(line))  # A write was cut short, before its closing brace.
                return
            if not line.endswith(b"\n"):
                self._file.write(b"\n")

    def _take(self, line: Any) -> None:
        if self._preamble:
            self._check_header(line)
            self._preamble = []
        elif "seed" in line:
            self.leg_start, self.seed = len(self.entries), read_seed(int(line["seed"]))
        else:
            x = read_points("x", line["x"], self._space).reshape(self._space.dim)
            values = np.array([line["cost"], *line.get("constraints", ())], float).reshape(-1)
            if self.entries and len(values) != len(self.entries[0].values):
                raise InputError("it has another number of constraint values than the lines before it")
            self.entries.append(Entry(int(line["n"]), x, values))

    def _check_header(self, header: Any) -> None:
        if header["format"] != FORMAT:
            raise ValueError(header)
        if header["version"] != VERSION:
            raise InputError(f"it has version {header['version']!r:.20} and this optloom reads {VERSION}; upgrade it")
        for name, ours in self._box.items():
            if header[name] != ours:
                raise InputError(f"it is for other {name}, {header[name]!r:.80}; use those, or another path")
