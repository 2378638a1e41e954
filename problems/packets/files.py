"""ClassBench rule files: `@source/bits destination/bits low : high low : high protocol/mask flags/mask`."""

import re
from os import PathLike
from pathlib import Path

from ..errors import InputError
from ..lines import plain_stem, text_lines
from .rules import FIELDS, MAX_RULES, RuleSet

MAX_FILE_BYTES = 64 * 2**20

_ADDRESS = r"(\d{1,3})\.(\d{1,3})\.(\d{1,3})\.(\d{1,3}) ?/ ?(\d{1,3})"
_PORTS = r"(\d{1,9}) ?: ?(\d{1,9})"
_MASKED = r"0x([\da-f]{1,8}) ?/ ?0x([\da-f]{1,8})"
_FORMS = [
    (re.compile(f"{pattern}(?: |$)", re.IGNORECASE | re.ASCII), example)
    for pattern, example in (
        (f"@ ?{_ADDRESS}", "@10.0.0.0/8"),
        (_ADDRESS, "192.168.1.0/24"),
        (_PORTS, "0 : 65535"),
        (_PORTS, "80 : 80"),
        (_MASKED, "0x06/0xFF"),
    )
]
_FLAGS = re.compile(_MASKED, re.IGNORECASE | re.ASCII)
_RULE_START = re.compile(r"(?:^|[\r\n])\ufeff?[ \t\xa0]*@[ \t]*\d{1,3}\.\d")


def is_rule_file(text: str) -> bool:
    """Whether some line begins as a rule does, so that a malformed file is still read as rules and its line named."""
    return _RULE_START.search(text) is not None


def read_rules(path: str | PathLike[str]) -> RuleSet:
    """Read a ClassBench file in UTF-8, of at most 200,000 rules and 64 MiB. One named `.gz` is decompressed.

    Port ranges include both ends. A protocol's mask is a prefix: `0x06/0xFF` is protocol 6, `0x06/0xFE` is 6 and 7, and
    a mask of `0x00` means all. Any other mask, such as `0x0F`, is no range and is refused. The flags are optional and
    ignored. Blank lines, `#` comments, line ends, spacing and letter case do not matter.
    """
    file = Path(path)
    lines, size = [], 0
    for line in text_lines(file):
        if (size := size + len(line)) > MAX_FILE_BYTES:
            raise InputError(f"{file} is above the limit of {MAX_FILE_BYTES >> 20} MiB for a rule file")
        lines.append(" ".join(line.partition("#")[0].split()))
    if not 1 <= (count := sum(map(bool, lines))) <= MAX_RULES:
        raise InputError(f"{file} has {count:,} lines of rules, but needs 1 to {MAX_RULES:,}")
    boxes = []
    for number, line in enumerate(lines, 1):
        try:
            boxes += [_box(line)] if line else []
        except InputError as error:
            hint = ": save the file as UTF-8" if "\0" in line else ""
            raise InputError(f"{file}, line {number}: {error}{hint}") from None
    return RuleSet(plain_stem(file), boxes)


def _box(line: str) -> list[tuple[int, int]]:
    box, place = [], 0
    readers = _prefix, _prefix, _ports, _ports, _protocol
    for field, (form, example), read in zip(FIELDS, _FORMS, readers, strict=True):
        if not (found := form.match(line, place)):
            rest = repr(line[place : place + 30]) if line[place:] else "the end of the line"
            raise InputError(f"expected the {field}, such as {example}, but found {rest}")
        try:
            box.append(read(*found.groups()))
        except InputError as error:
            raise InputError(f"the {field} {found[0].strip()} {error}") from None
        place = found.end()
    if line[place:] and not _FLAGS.fullmatch(line, place):
        raise InputError(f"expected at most flags, such as 0x0000/0x0200, but found {line[place : place + 30]!r}")
    return box


def _prefix(*numbers: str) -> tuple[int, int]:
    *octets, bits = map(int, numbers)
    if max(octets) > 255 or bits > 32:
        raise InputError("needs four numbers up to 255 and a prefix of at most 32 bits")
    return _block(int.from_bytes(bytes(octets)), 1 << (32 - bits))


def _block(value: int, span: int) -> tuple[int, int]:
    """The values that share a prefix with this one."""
    start = value // span * span
    return start, start + span


def _ports(*ends: str) -> tuple[int, int]:
    low, high = map(int, ends)
    if not low <= high <= 65535:
        raise InputError("needs low <= high <= 65535")
    return low, high + 1


def _protocol(*numbers: str) -> tuple[int, int]:
    value, mask = (int(number, 16) for number in numbers)
    if max(value, mask) > 0xFF:
        raise InputError("is above 0xFF")
    span = 0x100 - mask
    if span.bit_count() != 1:
        raise InputError("is no single range: a mask needs its ones first, as in 0xFF, 0xFE, 0xF0 or 0x00")
    return _block(value, span)
