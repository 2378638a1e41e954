"""The journal: a JSON Lines file that records each evaluation as it returns, with Python's `NaN` and `Infinity`::

    {"format": "optloom journal", "version": 2, "bounds": [[-3.0, 4.0], [0.0, 9.0]], "integers": [1]}
    {"seed": 7}
    {"n": 1, "x": [0.5, 5.0], "cost": 4.25, "constraints": [0.5]}

A `seed` line begins each new path of the search. `n` is the point's place in it; workers write in the order in which
they finish. A choice is written as its option's place in the header's `variables`. A line may also hold `residuals`,
and a `point` that was `rounded` or `picked`. `{"ask": 1}` records a request, so that an asynchronous search can be
replayed. Journals of version 1 open too.

Each line is handed to the operating system at once, and synced to disk unless the last sync was under a second ago. A
last line that was cut short is dropped, and any other damaged line is refused by its number. If an editor saves an
older copy over the file, or the file is deleted, the run writes the missing lines again. One run uses it at a time, by
holding `PATH.lock`.

To check that the function is the same, `minimize` evaluates one stored point again, which `nfev` does not count. If the
values differ, up to seven more calls tell noise from a change. Points that failed are not tried, so a crash can be
mended. Other bounds, integers, names, options or numbers of constraints are refused.
"""

import codecs
import json
import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from ...problems.arrays import Floats
from ...problems.constraints import align, is_failure
from ...problems.errors import InputError
from ...problems.returns import residual_table
from ...problems.space import Space
from .arguments import read_seed

FORMAT = "optloom journal"
VERSION = 2
_OPENING = json.dumps({"format": FORMAT})[:-1].encode()
_SYNC_SECONDS = 1.0
_LONGEST_LINE = 100_000_000
_APART = 0.01  # of the box

# An entry's point is the one that was asked for, stands for it, or was picked by hand.
ASKED, ROUNDED, PICKED = "asked", "rounded", "picked"


class Entry(NamedTuple):
    number: int
    """Its place in the search, from 1. Workers finish, and so write, in any order."""
    x: Floats
    values: Floats
    residuals: Floats | None = None
    origin: str = ASKED


class Request(NamedTuple):
    """A call of `ask(points)`, when `shown` points of the batch had been handed out."""

    points: int
    shown: int


class Journal:
    """Opens or creates the file, and holds it against other runs until `close`.

    The entries form legs. Each leg is one search, which began with the entries of the legs before it as given.
    `events` are the last leg's entries and requests, in the order in which they happened.
    """

    def __init__(self, path: str | os.PathLike[str], space: Space) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"the journal must be a file's path, not {type(path).__name__}")
        self.path, self._space = Path(path).expanduser().absolute(), space
        self.entries: list[Entry] = []
        self.events: list[Entry | Request] = []
        self.leg_start = 0
        self.seed: int | None = None
        self._box: dict[str, Any] = {"bounds": space.limits.T.tolist()}
        self._box["integers"] = np.flatnonzero(space.whole & space.free).tolist()
        self._box["variables"] = list(map(list, space.variables.described().items())) if space.variables else None
        header = {name: value for name, value in self._box.items() if value is not None}
        self._preamble: list[dict[str, Any]] = [{"format": FORMAT, "version": VERSION} | header]
        self._lines: list[bytes] = []
        self._columns, self._residuals, self._synced = 0, 0, -np.inf
        with ExitStack() as held:
            try:
                if self.path.exists() and not self.path.is_file():
                    raise InputError(f"the journal {self.path} is not a file")
                self.path.parent.mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(f"{self.path.resolve()}.lock", blocking=False, thread_local=False))
                with self.path.open("a+b") as file:
                    self._read(file)
                self._size = self.path.stat().st_size
            except Timeout:
                raise InputError(f"another run, or an Optimizer that is not closed, is using {self.path}") from None
            except OSError as error:
                raise InputError(f"cannot use {self.path} as a journal: {error.strerror}") from error
            self._held = held.pop_all()

    def close(self) -> None:
        with self._held, suppress(OSError):  # A failure here must not displace the result.
            if self._lines:
                self._append([], sync=True)
            self._lines = []

    def witness(self) -> Entry | None:
        """The entry that best shows whether the objective has changed; None if all failed.

        It is a good point, where a change matters, but neither the best nor the centre, where many functions agree.
        """
        usable = [entry for entry in self.entries if not is_failure(entry.values)]
        if not usable:
            return None
        costs, x = np.array([entry.values[0] for entry in usable]), self._space.to_unit([entry.x for entry in usable])
        off_best, off_centre = (abs(x - point).max(axis=1, initial=0) > _APART for point in (x[costs.argmin()], 0.5))
        telling = off_best + 2 * off_centre
        rows = np.flatnonzero(telling == telling.max())
        return usable[int(rows[costs[rows] <= np.median(costs[rows])][-1])]

    def begin_leg(self, seed: int) -> None:
        """The file changes only with the leg's first entry."""
        self.leg_start, self.seed = len(self.entries), seed
        self._preamble.append({"seed": seed})

    def write(self, events: Sequence[Entry | Request]) -> None:
        lines = self._preamble + list(map(_line, events))
        try:
            self._append([json.dumps(line).encode() for line in lines], time.monotonic() - self._synced > _SYNC_SECONDS)
        except OSError as error:
            error.add_note(f"The journal {self.path} could not be written. It is intact: make room, and resume.")
            raise
        self._preamble = []

    def _append(self, lines: list[bytes], sync: bool) -> None:
        """All of the lines or none. The file is opened each time, since an editor may have put another in its place."""
        with self.path.open("a+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            lost = [] if size == self._size else self._lost_lines(file)
            text = memoryview(b"".join(line + b"\n" for line in lost + lines))
            try:
                while text:
                    text = text[file.write(text) :]  # This outlasts a killed process; a power cut needs the sync.
                if sync:
                    os.fsync(file.fileno())
                    self._synced = time.monotonic()
            except OSError:
                file.truncate(size)
                raise
            self._size = file.tell()
        self._lines += lines

    def _lost_lines(self, file: BinaryIO) -> list[bytes]:
        """What the file lacks, after someone has saved an older copy over it or deleted it."""
        file.seek(0)
        text = file.read()
        present, lost = Counter(map(_bare, text.splitlines())), [b""] * (text[-1:] not in b"\n")
        for line in self._lines:
            present[line] -= 1
            lost += [line] * (present[line] < 0)
        return lost

    def _read(self, file: BinaryIO) -> None:
        file.seek(0)
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
            if not line.strip():
                continue
            try:
                self._take(json.loads(line))
            except InputError as error:
                raise InputError(f"the journal {self.path}, line {number}: {error}") from None
            except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
                if self._preamble and not _OPENING.startswith(line[: len(_OPENING)]):
                    raise InputError(f"{self.path} is not a journal of optloom; choose another path") from None
                if line.endswith(b"\n") or b"}" in line or file.read(1):
                    raise InputError(f"the journal {self.path}, line {number}: damaged; mend or delete it") from None
                file.truncate(file.tell() - len(line))  # A write was cut short, before its closing brace.
                return
            self._lines.append(_bare(line))
            if not line.endswith(b"\n"):
                file.write(b"\n")

    def _take(self, line: Any) -> None:
        if self._preamble:
            self._check_header(line)
            self._preamble = []
        elif "seed" in line:
            self.leg_start, self.seed, self.events = len(self.entries), read_seed(int(line["seed"])), []
        elif "ask" in line:
            self.events.append(Request(int(line["ask"]), int(line.get("shown", 0))))
        else:
            x = self._space.checked("x", np.array(line["x"], float).reshape(1, self._space.dim))[0]
            values = np.array([line["cost"], *line.get("constraints", ())], float).reshape(-1)
            if len(values) != self._columns:
                self._columns = align([values], self._columns)[1]
            residuals = np.array(line["residuals"], float).reshape(-1) if "residuals" in line else None
            if residuals is not None and len(residuals) != self._residuals:
                self._residuals = residual_table([residuals], self._residuals)[1]
            self.entries.append(Entry(int(line["n"]), x, values, residuals, line.get("point", ASKED)))
            self.events.append(self.entries[-1])

    def _check_header(self, header: Any) -> None:
        if header["format"] != FORMAT:
            raise ValueError(header)
        if header["version"] not in range(1, VERSION + 1):
            version = f"{header['version']!r:.20}"
            raise InputError(f"it has version {version} and this optloom reads up to {VERSION}; upgrade it")
        for name, ours in self._box.items():
            theirs = header.get(name) if name == "variables" else header[name]
            if theirs != ours and None not in (theirs, ours):
                raise InputError(f"it is for other {name}, {theirs!r:.80}; use those, or another path")


def _line(event: Entry | Request) -> dict[str, Any]:
    if isinstance(event, Request):
        return {"ask": event.points} | ({"shown": event.shown} if event.shown else {})
    cost, *margins = event.values.tolist()
    line = {"n": event.number, "x": event.x.tolist(), "cost": cost}
    if margins:
        line["constraints"] = margins
    if event.residuals is not None:
        line["residuals"] = event.residuals.tolist()
    return line if event.origin == ASKED else line | {"point": event.origin}


def _bare(line: bytes) -> bytes:
    """Without what an editor may add."""
    return line.removeprefix(codecs.BOM_UTF8).strip()
