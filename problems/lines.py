"""The lines of an instance file, each of which can name itself in an error."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from .errors import InputError

MAX_FILE_BYTES = 200_000_000
MAX_NUMBER = 1e12  # Sums of whole numbers up to this stay exact.
NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Line:
    path: Path
    number: int
    text: str

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {cause}")

    def value(self, word: str, what: str, least: float = -MAX_NUMBER) -> float:
        if not NUMBER.fullmatch(word):
            raise self.error(f"{what} must be a number, not {word[:40]!r}")
        if not least <= float(word) <= MAX_NUMBER:
            raise self.error(f"{what} must be from {least:g} to {MAX_NUMBER:g}, not {word:.40}")
        return float(word)

    def whole(self, word: str, what: str, least: int, most: int) -> int:
        value = self.value(word, what)
        if value != int(value) or not least <= value <= most:
            raise self.error(f"{what} must be a whole number from {least} to {most:,}, not {word:.40}")
        return int(value)

    def words(self, *names: str) -> list[str]:
        """One word for each name."""
        words = self.text.split()
        if len(words) != len(names):
            raise self.error(f"expected {len(names)} values ({', '.join(names)}), not {self.text[:60]!r}")
        return words


def read_lines(path: Path) -> Iterator[Line]:
    """Stripped, and without blank lines and # comments. Read on demand, so that an early fault ends the reading."""
    empty = True
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is above the limit of {MAX_FILE_BYTES // 10**6} MB")
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, raw in enumerate(file, 1):
                if (text := raw.strip()) and text[0] != "#":
                    empty = False
                    yield Line(path, number, text)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if empty:
        raise InputError(f"{path} is empty")


def first_lines(path: Path) -> list[Line]:
    """Enough to tell the formats apart."""
    return list(islice(read_lines(path), 8))
