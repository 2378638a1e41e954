"""Problems from data files, each known by its content: routing instances and rule sets."""

from collections.abc import Sequence
from pathlib import Path

from .errors import InputError
from .kinds import Construction
from .packets import is_rule_file, read_rules
from .routing.files import is_companion, is_routing, read_routing
from .routing.lines import first_lines


def read_data_files(names: Sequence[str], rounding: str | None) -> list[Construction]:
    """Files of best known costs are passed over, since a shell's `*` catches them too."""
    paths = [path for name in names if not is_companion(path := Path(name).expanduser())]
    if not paths:
        raise InputError(f"{names[0]} holds solutions and no problem; give the instance file, which finds it")
    return [_read(path, rounding) for path in paths]


def _read(path: Path, rounding: str | None) -> Construction:
    if path.is_dir():
        raise InputError(f"{path} is a folder; give its files, as {path / '*'}")
    head = first_lines(path)
    if is_routing(head):
        return read_routing(path, rounding=rounding)
    if any(is_rule_file(line.text) for line in head):
        return read_rules(path)
    raise head[0].error(f"a TSPLIB, CVRPLIB, Solomon or ClassBench file does not begin with {head[0].text[:40]!r}")
