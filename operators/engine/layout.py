"""Lays a pipeline out as the engine's tables, and runs its plain-Python operators."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ...jit.events import raise_if_interrupt
from ...problems.arrays import Floats, Records
from ..pipeline.grammar import LEADING_ROLES, MAX_ISLANDS, MENU_ROLES, POINT_ROLES, PROPOSING_ROLES
from ..pipeline.registry import Operator, all_operators
from ..pipeline.text import Pipeline, Step
from ..plugins.entries import Binding, bind, fault
from .island import CONVERGED, EVALUATE, GO_ON
from .log import NO_ISLAND
from .loop import new_island
from .seeds import stream
from .tables import (
    ANY_SHAPE,
    INTEGER_KNOB,
    ONE_COST_EACH,
    ONE_TRIAL_EACH,
    PREFERENCE,
    PRIORITY,
    REAL_KNOB,
    Control,
    Lane,
    Slot,
)
from .weights import MAX_CONTROLS

_CHECKS = dict.fromkeys(MENU_ROLES, ONE_TRIAL_EACH) | {"screen": ONE_COST_EACH}


@dataclass(frozen=True)
class Plan:
    """The part of the tables that is the same in every episode of a pipeline."""

    bindings: list[Binding]
    slots: Records
    """Here `knobs` is an offset in bytes; a program makes it an address."""
    lanes: Records
    """Here `opens_at` is per variable."""
    knobs: Floats
    controls: Records
    heads: list[list[str]]
    """For each control, the names of the weights that drive it."""


def plan(pipeline: Pipeline) -> Plan:
    # The operators are part of the key because a plug-in can be redefined under its name.
    return _plan(pipeline, tuple(all_operators()[name] for name in pipeline.operator_names()))


@lru_cache(maxsize=512)
def _plan(pipeline: Pipeline, _: tuple[Operator, ...]) -> Plan:
    bindings: list[Binding] = []
    slots: list[tuple[float, ...]] = []
    controls, heads = [], []
    lanes, knobs = np.zeros(len(pipeline.islands), Lane.dtype), bytearray()
    for index, chain in enumerate(pipeline.islands):
        first = len(slots)
        leaders = [member.name for step in chain if step.role in LEADING_ROLES for member in step.members]
        outputs = [([f"{name}.priority" for name in leaders], (PRIORITY, index, 0, 0.0, 0.0, 0.0))]
        for step, following in zip(chain, (*chain[1:], None), strict=True):
            after = len(slots) + len(step.members)
            evaluates = step.role in PROPOSING_ROLES and (following is None or following.role != "screen")
            for place, member in enumerate(step.members):
                binding = bind(member.operator)
                if step.options:
                    outputs.append(([f"{member.name}.preference"], (PREFERENCE, len(slots), 0, 0.0, 0.0, 0.0)))
                outputs += _knob_controls(member, len(knobs) // 8)
                checked = 0 if member.operator.builtin else _CHECKS.get(step.role, ANY_SHAPE)
                options = 0 if place else len(step.options)
                slots.append((binding.entry, len(knobs), 0, options, after, evaluates, checked, 1.0))
                bindings.append(binding)
                numbers = tuple(member.operator.knobs[name].number(v) for name, v in member.settings().items())
                knobs += np.array(numbers or (0,), binding.knob_record).tobytes()
        for column, (names, control) in enumerate(outputs[:MAX_CONTROLS]):
            controls.append((index, column, *control))
            heads.append(names)
        lane, start = lanes[index], chain[0].settings()
        lane["first"], lane["slot"], lane["end"] = first, first, len(slots)
        lane["restart"] = len(slots) - (chain[-1].role == "restart")
        lane["reads_constraints"] = any(bound.declared.reads_constraints for bound in bindings[first:])
        lane["reads_log"] = any(bound.declared.reads_log for bound in bindings[first:])
        lane["share"], lane["opens_at"] = start.get("share", 1), start.get("wait", 0)
    lanes["priority"], lanes["gained"], lanes["attempt_best"] = 1, 0.5, np.inf
    return Plan(
        bindings, np.array(slots, Slot.dtype), lanes, np.frombuffer(knobs), np.array(controls, Control.dtype), heads
    )


def _knob_controls(step: Step, offset: int) -> list[tuple[list[str], tuple[int, int, int, float, float, float]]]:
    settings = step.settings()
    return [
        (
            [f"{step.name}.{name}"],
            (INTEGER_KNOB if knob.integer else REAL_KNOB, place, knob.log, knob.low, knob.high, base),
        )
        for place, (name, knob) in enumerate(step.operator.knobs.items(), offset)
        if knob.steered
        for base in [knob.number(settings[name])]
    ]


def _first_cost(chain: tuple[Step, ...], dim: int) -> int:
    """A guess at the evaluations of an island's first generation, which it has to earn like any other."""
    if chain[1].role in POINT_ROLES:
        return dim + 4
    start = chain[0].settings()
    return 2 * (int(max(float(start.get("size", 0)), float(start.get("per_dim", 0)) * dim)) or 20 + 4 * dim)


class Program:
    """One episode's tables. It owns every struct whose address they hold, but the `log`.

    A `spare` program, numbered from 1, runs beside the episode's own. The log counts its evaluations as no island's.
    """

    def __init__(self, pipeline: Pipeline, log: int, dim: int, seed: int, spare: int = 0) -> None:
        self.pipeline, self.plan, self.spare = pipeline, plan(pipeline), spare
        self.slots, self.lanes, self.knobs = self.plan.slots.copy(), self.plan.lanes.copy(), self.plan.knobs.copy()
        self.slots["knobs"] += self.knobs.ctypes.data
        self.lanes["opens_at"] *= dim
        self.lanes["last_cost"] = [_first_cost(chain, dim) for chain in pipeline.islands]
        self.memories, self.slots["memory"] = zip(*(bound.new_memory() for bound in self.plan.bindings), strict=True)
        islands = [
            new_island(
                log,
                stream(seed, 1 + index + spare * MAX_ISLANDS),
                NO_ISLAND if spare else index,
                chain[1].role not in POINT_ROLES,
            )
            for index, chain in enumerate(pipeline.islands)
        ]
        self.islands, self.lanes["island"] = zip(*islands, strict=True)

    def current_operator(self, lane: int) -> Operator:
        slot = min(self.lanes["slot"][lane], self.lanes["end"][lane] - 1)
        return self.plan.bindings[slot].declared  # type: ignore[no-any-return]

    def run_python_operator(self, lane: int) -> int:
        slot = int(self.lanes["slot"][lane])
        binding = self.plan.bindings[slot]
        declared = binding.declared
        numbers = np.frombuffer(self.knobs, binding.knob_record, 1, int(self.plan.slots["knobs"][slot])).item()
        arguments: tuple[Any, ...] = (self.islands[lane], binding.knob_tuple(*numbers), self.memories[slot])
        try:
            answer = declared.function(*arguments[: 3 if declared.memory else 2])
        except Exception as error:
            raise_if_interrupt(error)
            raise fault(declared, f"raised {type(error).__name__}: {error}", error) from error
        if answer is not None and not (isinstance(answer, int) and answer in (GO_ON, EVALUATE, CONVERGED)):
            kind = type(answer).__name__
            raise fault(declared, f"returned a {kind}; set island.trial and return None, EVALUATE or CONVERGED")
        return answer or GO_ON

    def describe_shapes(self, lane: int) -> str:
        island = self.islands[lane]
        shapes = ", ".join(f"{name} {getattr(island, name).shape}" for name in ("x", "cost", "trial", "trial_cost"))
        return f"left arrays that do not fit its role or the {island.dim} variables: {shapes}"
