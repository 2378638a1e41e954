"""Has an episode's large kernels compiled side by side, and as early as they are known."""

from functools import cache
from typing import Any

from ...jit.parallel import Job, compile_ahead, compile_together
from ...jit.structs import COUNT, MATRIX
from ..pipeline.presets import PRESETS
from ..pipeline.registry import all_operators
from ..pipeline.text import Pipeline
from ..plugins.entries import Binding, compile_jobs
from .loop import advance

_LIKELY_PRESETS = ("portfolio", "gp")  # They have the operators that most designs use.


def engine_job() -> tuple[Any, Any]:
    return advance, (COUNT, MATRIX)


def _likely_jobs() -> list[Job]:
    names = [name for preset in _LIKELY_PRESETS for name in Pipeline.parse(PRESETS[preset]).operator_names()]
    return compile_jobs(all_operators()[name] for name in names)


@cache
def expect_episode(designed: bool) -> None:
    """On a new machine, helpers compile while the first sample is evaluated."""
    compile_ahead([engine_job], _likely_jobs if designed else tuple)


def expect_operators(bindings: list[Binding]) -> None:
    compile_ahead(compile_jobs(binding.declared for binding in bindings))


def entries(bindings: list[Binding]) -> list[int]:
    """Each operator's address. The later it is asked for, the less this process waits for helpers."""
    compile_together([engine_job, *compile_jobs(binding.declared for binding in bindings)])
    return [binding.entry for binding in bindings]
