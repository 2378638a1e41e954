"""Checks a run's input, before anything is started or written."""

import numbers
import platform
import signal
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version

from ...problems.errors import InputError
from ...problems.kinds import AnyProblem, Kind
from ...problems.suites import MAX_SEED, resolve_budget
from ..storage.schema import Described, ProblemRecord, pack_floats

MAX_EPISODES = 10_000_000
MAX_SECONDS = 10_000_000


def describe(kind: Kind, problems: Sequence[AnyProblem], budget: int | str | None) -> Iterator[Described]:
    for problem in problems:
        fields = problem.name, problem.identity, problem.family, problem.dim
        record = ProblemRecord(*fields, resolve_budget(problem, budget), problem.optimum)
        yield Described(record, kind.digest(problem), pack_floats(kind.map_of(problem)))


def check_numbers(problems: int, repeats: int, seed: int, timeout: float | None, in_process: bool) -> None:
    if not isinstance(repeats, numbers.Integral) or repeats < 1:
        raise InputError(f"repeats must be a whole number, 1 or more, not {repeats!r}")
    if problems * int(repeats) > MAX_EPISODES:
        raise InputError(f"{problems:,} problems x {repeats:,} repeats is above the limit of {MAX_EPISODES:,} episodes")
    if not isinstance(seed, numbers.Integral) or not 0 <= seed <= MAX_SEED:
        raise InputError(f"the seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    check_seconds("timeout", timeout)
    if timeout is None:
        return
    if not hasattr(signal, "SIGALRM") or (in_process and threading.current_thread() is not threading.main_thread()):
        raise InputError("a timeout needs SIGALRM, and with workers=0 a call from the main thread")


def check_seconds(name: str, seconds: float | None) -> None:
    if seconds is not None and not (isinstance(seconds, numbers.Real) and 0 < seconds <= MAX_SECONDS):
        raise InputError(f"the {name} must be above 0 and at most {MAX_SECONDS:,} seconds, not {seconds!r}")


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("optloom", "numpy", "scipy", "numba", "ray", "ioh")}
    return libraries | {"python": platform.python_version(), "machine": f"{platform.system()} {platform.machine()}"}
