"""The `optloom` command. Each subcommand is a module of `commands` with `Options` and `main(options)`."""

import difflib
import io
import os
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr
from importlib import import_module
from typing import Any

from ..problems.errors import InputError

COMMANDS = {
    "rollout": "solve functions, routing problems or rule sets",
    "route": "plan vehicle routes for a table of stops",
    "train": "train or fine-tune a policy",
    "evaluate": "try a policy in an environment, or on routes or trees",
    "explain": "show what a run chose and gained, island by island",
    "compare": "compare runs in a table and an HTML report",
    "export": "write a run as CSV, NumPy, IOHanalyzer or COCO files",
    "operators": "list the operators, with roles and knobs",
    "problems": "list the suites, or the problems of one",
}
BAD_INPUT = 2
INTERRUPTED = 130


def _usage() -> str:
    commands = "\n".join(f"  {name:<11}{summary}" for name, summary in COMMANDS.items())
    return f"usage: optloom COMMAND [OPTIONS]\n\n{commands}\n\n`optloom COMMAND --help` lists a command's options."


def _refuse(message: object, status: int = BAD_INPUT) -> int:
    print("optloom:", " ".join(str(message).splitlines()), file=sys.stderr)
    return status


def _one_line(panel: str) -> str:
    """The text inside the box that tyro draws around an error."""
    lines = [line.strip("│ ") for line in re.sub(r"\x1b\[[\d;]*m", "", panel).splitlines() if line.startswith("│")]
    text = " ".join(" ".join(line for line in lines if line.strip("─ ")).split()) or " ".join(panel.split())
    text = re.sub(r" Perhaps you meant: (\S+).*", r"; did you mean \1?", text)
    return re.split(r" ?(?:For full helptext|Argument helptext)", text)[0].rstrip(".")


def _run_command(name: str, arguments: Sequence[str]) -> int:
    import tyro

    command: Any = import_module(f".commands.{name}", __package__)
    complaint = io.StringIO()
    try:
        with redirect_stderr(complaint):
            options = tyro.cli(command.Options, prog=f"optloom {name}", args=arguments)
    except SystemExit as stop:
        return _refuse(f"{_one_line(complaint.getvalue())} (see optloom {name} --help)") if stop.code else 0
    return int(command.main(options))


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        print(_usage())
        return 0
    if name == "--version":
        print("optloom", import_module("importlib.metadata").version("optloom"))
        return 0
    if name not in COMMANDS:
        guess = "".join(f"did you mean {near}? " for near in difflib.get_close_matches(name, COMMANDS, 1))
        return _refuse(f"unknown command {name!r}; {guess}the commands are {', '.join(COMMANDS)}")
    try:
        status = _run_command(name, rest)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt as interrupt:
        return _refuse("; ".join(["interrupted", *getattr(interrupt, "__notes__", [])]), INTERRUPTED)
    except BrokenPipeError:  # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        return _refuse(error, 1)
    except InputError as error:
        return _refuse(error)
