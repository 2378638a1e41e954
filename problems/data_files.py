"""Problems from data files, whose content tells their kind."""

from collections.abc import Sequence
from pathlib import Path

from .errors import InputError
from .kinds import KINDS, AnyProblem
from .lines import first_lines


def read_data_files(names: Sequence[str], rounding: str | None) -> list[AnyProblem]:
    """Files of best known costs are passed over, since a shell's `*` catches them too."""
    given = (Path(name).expanduser() for name in names)
    paths = [path for path in given if not any(kind.is_companion(path) for kind in KINDS.values())]
    if not paths:
        raise InputError(f"{names[0]} holds solutions and no problem; give the instance file, which finds it")
    return [_read(path, rounding) for path in paths]


def _read(path: Path, rounding: str | None) -> AnyProblem:
    if path.is_dir():
        raise InputError(f"{path} is a folder; give its files, as {path / '*'}")
    head = first_lines(path)
    for kind in KINDS.values():
        if (problem := kind.read(path, head, rounding)) is not None:
            return problem
    *formats, last = (name for kind in KINDS.values() for name in kind.file_formats)
    raise head[0].error(f"a {', '.join(formats)} or {last} file does not begin with {head[0].text[:40]!r}")
