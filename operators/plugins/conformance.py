"""`check_operator`: runs an operator among built-in neighbours, on the kinds of problem that break operators."""

import hashlib
import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...problems.arrays import Floats
from ...problems.errors import InputError
from ...problems.problem import Problem
from ..engine.episode import Episode
from ..engine.island import Island, Knobs
from ..pipeline.registry import Operator, all_operators, register
from ..pipeline.text import Pipeline, Step
from .entries import OperatorError, bind, fault

_DE = "start(size=12) > {adapt} > {mutate} > {cross} > {repair} > {select} > {reduce} > {restart}"
_GA = "start(size=11) > {recombine} > {perturb} > clip > truncation > shrink > {restart}"
_NEIGHBOURS = {
    "adapt": "success_history",
    "mutate": "difference",
    "cross": "binomial",
    "repair": "midpoint",
    "select": "greedy(archive=1)",
    "reduce": "shrink",
    "restart": "stagnation(patience=4)",
    "recombine": "sbx",
    "perturb": "polynomial",
}
# The pipelines in which each role is tried. Their populations shrink and restart.
_HOSTS = {
    **dict.fromkeys(("adapt", "mutate", "cross", "repair", "select", "reduce"), (_DE,)),
    **dict.fromkeys(("recombine", "perturb"), (_GA,)),
    "sample": ("{sample} | start > cma",),
    "start": ("{start} > pso > clip > greedy > {restart}", "{start} > cma > {restart} | {start} > cma"),
    "move": ("start(size=12) > {move} > reflect > greedy > shrink > {restart}",),
    "strategy": ("start > {strategy} > ipop",),
    "screen": ("start > cma > {screen} > ipop",),
    "search": ("start > {search} > hop",),
    "share": ("start(size=12) > difference > binomial > clip > greedy > {share} > shrink | start > cma",),
    "restart": (_DE, "start > cma > {restart}"),
}
_BUDGET = 400


def _bowl(x: Floats) -> Floats:
    return np.asarray(((x - 1) ** 2).sum(axis=1))


@dataclass(frozen=True)
class _Case:
    label: str
    dim: int
    fun: Callable[[Floats], Floats] = _bowl
    constrained: bool = False
    integer: bool = False
    batch: int = 1
    end: str = ""
    """'low' or 'high' sets every knob to that end of its range."""

    def problem(self) -> Problem:
        constraints = (lambda x: 0.5 - x[:, 0]) if self.constrained else None
        integrality = [self.integer and axis % 2 == 0 for axis in range(self.dim)]
        return Problem(
            self.fun, [(-5, 5)] * self.dim, vectorized=True, constraints=constraints, integrality=integrality
        )


_CASES = (
    _Case("a bowl in 5 variables", 5),
    _Case("a bowl in 1 variable", 1),
    _Case("a bowl in 40 variables", 40),
    _Case("a constant objective", 3, lambda x: np.zeros(len(x))),
    _Case("an objective that fails in half of the box", 4, lambda x: np.where(x[:, 0] > -0.1, np.nan, _bowl(x))),
    _Case("an objective that always fails", 2, lambda x: np.full(len(x), np.nan)),
    _Case("a constrained problem", 3, constrained=True),
    _Case("a problem with integer variables", 4, integer=True),
    _Case("batches of 7 points", 3, batch=7),
    _Case("its knobs at their lowest", 3, end="low"),
    _Case("its knobs at their highest", 3, end="high"),
)


def check_operator(operator: Operator | str) -> None:
    """Raise an `InputError` that names the operator, its line and the case, unless it keeps the contract.

    It must leave arrays of the right shapes and finite points, keep the search going, repeat exactly from a seed,
    and leave alone the global random generators and what is the engine's.

    It runs among built-in neighbours: in 1 to 40 variables; on constant, failing, constrained and integer problems; in
    batches; and with its knobs at both ends. For a fault that is found after the function has returned, the error names
    the line of its declaration.
    """
    declared = Step(operator).operator if isinstance(operator, str) else operator
    if not isinstance(declared, Operator):
        raise InputError(f"check_operator takes an operator or its name, not {operator!r}; decorate the function first")
    with _under_watch(declared) as name:
        for case in _CASES:
            step = Step(name, tuple(_knobs_at(declared, case.end)))
            for host in _HOSTS[declared.role]:
                pipeline = Pipeline.parse(host.format_map(_NEIGHBOURS | {declared.role: step}))
                try:
                    _check_case(declared, pipeline, case)
                except InputError as error:
                    named = error if isinstance(error, OperatorError) else fault(declared, f"fails: {error}")
                    raise OperatorError(f"{named}; with {case.label}") from error


def _knobs_at(declared: Operator, end: str) -> Iterator[tuple[str, float | str]]:
    for name, knob in declared.knobs.items() if end else ():
        value = getattr(knob, end)
        yield name, knob.choices[value] if knob.choices else value


def _check_case(declared: Operator, pipeline: Pipeline, case: _Case) -> None:
    state = _global_random_state()
    first = _digest_of_search(pipeline, case)
    if _global_random_state() != state:
        raise fault(declared, "uses a global random generator; draw from island.rng")
    if _digest_of_search(pipeline, case) != first:
        raise fault(declared, "does not repeat from a seed; draw from island.rng, and keep state in its memory")


def _global_random_state() -> bytes:
    return pickle.dumps((np.random.get_state(), random.getstate()))


def _digest_of_search(pipeline: Pipeline, case: _Case) -> bytes:
    problem, digest = case.problem(), hashlib.sha256()
    episode = Episode(problem.space, _BUDGET, 1, pipeline, batch=case.batch)
    while not episode.done:
        points = episode.ask()
        digest.update(points.tobytes())
        episode.tell(problem.evaluate(points))
    return digest.digest()


@contextmanager
def _under_watch(declared: Operator) -> Iterator[str]:
    """The name under which the engine checks an operator. It trusts built-in ones, so those run inside a plug-in."""
    operators, watched = all_operators(), declared
    if declared.builtin and declared.role != "sample":
        watched = replace(declared, name=f"{declared.name}_as_plugin", function=_caller(declared), compiled=False)
        watched = replace(watched, memory={"made": bool})
    previous = operators.get(watched.name)
    register(watched)
    try:
        yield watched.name
    finally:
        if previous is None:
            del operators[watched.name]
        else:
            operators[watched.name] = previous


def _caller(declared: Operator) -> Callable[..., Any]:
    binding = bind(declared)

    def call(island: Island, knobs: Knobs, memory: Any) -> Any:
        if not memory.made:
            memory.made, memory.own = True, [binding.new_memory()[0]] if declared.memory else []
        return binding.run_compiled(island, knobs, *memory.own)

    vars(call)["trusted"] = True
    return call
