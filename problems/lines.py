"""The lines of an instance file, each of which can name itself in an error."""

import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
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


def plain_stem(path: Path) -> str:
    """The same for a file and its compressed form."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def text_lines(path: Path, encoding: str = "utf-8-sig", errors: str = "replace") -> Iterator[str]:
    """With their ends. A name that ends in `.gz` is decompressed, and the limit holds for its content too."""
    too_large, left = InputError(f"{path} is above the limit of {MAX_FILE_BYTES // 10**6} MB"), MAX_FILE_BYTES
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise too_large
        with (gzip.open if path.suffix.lower() == ".gz" else open)(
            path, "rt", encoding=encoding, errors=errors
        ) as file:
            for line in iter(partial(file.readline, MAX_FILE_BYTES + 1), ""):
                if (left := left - len(line)) < 0:
                    raise too_large
                yield line
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def read_lines(path: Path) -> Iterator[Line]:
    """Stripped, and without blank lines and # comments. Read on demand, so that an early fault ends the reading."""
    empty = True
    for number, raw in enumerate(text_lines(path), 1):
        if (text := raw.strip()) and text[0] != "#":
            empty = False
            yield Line(path, number, text)
    if empty:
        raise InputError(f"{path} is empty")


def first_lines(path: Path) -> list[Line]:
    """Enough to tell the formats apart."""
    return list(islice(read_lines(path), 8))
