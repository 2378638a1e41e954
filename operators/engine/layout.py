"""Lays a pipeline out as the engine's tables, and runs its plain-Python operators."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ...jit.events import raise_if_interrupt
from ...problems.arrays import Floats, Records
from ..pipeline.grammar import LEADING_ROLES, MENU_ROLES, POINT_ROLES, PROPOSING_ROLES
from ..pipeline.registry import Operator
from ..pipeline.text import Chain, Step, chain_text, match_islands
from ..plugins.entries import Binding, bind, fault
from .compilation import entries, expect_operators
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
    """The part of an island's tables that is the same in every episode. Places count from the island's own first."""

    bindings: list[Binding]
    slots: Records
    """Here `knobs` is an offset in bytes; a program makes it an address."""
    lane: Records
    """One row. Here `opens_at` is per variable."""
    knobs: Floats
    controls: Records
    heads: list[list[str]]
    """For each control, the names of the weights that drive it."""

    @cached_property
    def entries(self) -> list[int]:
        """Of the slots. They are asked for last, since helpers may be compiling them."""
        return entries(self.bindings)


def plan(chain: Chain) -> Plan:
    # The operators are part of the key because a plug-in can be redefined under its name.
    return _plan(chain, tuple(member.operator for step in chain for member in step.members))


@lru_cache(maxsize=1024)
def _plan(chain: Chain, _: tuple[Operator, ...]) -> Plan:
    bindings: list[Binding] = []
    slots: list[tuple[float, ...]] = []
    lane, knobs, start = np.zeros(1, Lane.dtype), bytearray(), chain[0].settings()
    leaders = [member.name for step in chain if step.role in LEADING_ROLES for member in step.members]
    outputs = [([f"{name}.priority" for name in leaders], (PRIORITY, 0, 0, 0.0, 0.0, 0.0))]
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
            slots.append((0, len(knobs), 0, options, after, evaluates, checked, 1.0))
            bindings.append(binding)
            numbers = tuple(member.operator.knobs[name].number(v) for name, v in member.settings().items())
            knobs += np.array(numbers or (0,), binding.knob_record).tobytes()
    lane["end"], lane["restart"] = len(slots), len(slots) - (chain[-1].role == "restart")
    lane["reads_constraints"] = any(bound.declared.reads_constraints for bound in bindings)
    lane["reads_log"] = any(bound.declared.reads_log for bound in bindings)
    lane["share"], lane["opens_at"] = start.get("share", 1), start.get("wait", 0)
    lane["priority"], lane["gained"], lane["attempt_best"], lane["lowest"] = 1, 0.5, np.inf, np.inf
    controls = np.array([(0, column, *own) for column, (_, own) in enumerate(outputs[:MAX_CONTROLS])], Control.dtype)
    heads = [names for names, _ in outputs[:MAX_CONTROLS]]
    expect_operators(bindings)
    return Plan(bindings, np.array(slots, Slot.dtype), lane, np.frombuffer(knobs), controls, heads)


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


def _first_cost(chain: Chain, dim: int) -> int:
    """A guess at the evaluations of an island's first generation, which it has to earn like any other."""
    if chain[1].role in POINT_ROLES:
        return dim + 4
    start = chain[0].settings()
    return 2 * (int(max(float(start.get("size", 0)), float(start.get("per_dim", 0)) * dim)) or 20 + 4 * dim)


def _joined(*tables: Records) -> Records:
    """`np.concatenate`, which would spend most of its time on comparing their fields."""
    return np.frombuffer(bytearray().join(table.tobytes() for table in tables), tables[0].dtype)


class Program:
    """One episode's tables, with a lane for each island that it has had. It owns every struct whose address they hold,
    but the `log`.

    A `spare` program, numbered from 1, runs beside the episode's own. The log counts its evaluations as no island's.
    """

    def __init__(self, log: int, dim: int, seed: int, spare: int = 0) -> None:
        self.spare, self._log, self._dim, self._seed = spare, log, dim, seed
        self.slots, self.lanes, self.knobs = np.empty(0, Slot.dtype), np.empty(0, Lane.dtype), np.empty(0)
        self.controls = np.empty(0, Control.dtype)  # of the open lanes
        self.heads: list[list[str]] = []
        self.open_lanes: list[int] = []
        self.chains: list[Chain] = []
        self.islands: list[Any] = []
        self.bindings: list[Binding] = []
        self.memories: list[Any] = []
        self._plans: list[Plan] = []
        self._streams: list[int] = []

    def open(self, islands: Sequence[Chain]) -> None:
        """Open these islands and close all others. One that has run before goes on where it stopped."""
        self.open_lanes, self.heads, controls = match_islands(self.chains, islands), [], []
        self.lanes["closed"] = True
        for number, chain in zip(self.open_lanes, islands, strict=True):
            own = plan(chain)
            if number == len(self.lanes):
                self._add_lane(chain, own)
            lane = self.lanes[number]
            lane["closed"], lane["share"] = False, own.lane["share"][0]
            if not lane["evaluations_seen"]:
                lane["opens_at"] = own.lane["opens_at"][0] * self._dim
            first, offset = lane["first"], self._knob_offset(lane["first"]) // 8
            self.knobs[offset : offset + len(own.knobs)] = own.knobs
            controls.append(own.controls.copy())
            # By kind: PRIORITY, PREFERENCE, REAL_KNOB and INTEGER_KNOB.
            controls[-1]["target"] += np.array([number, first, offset, offset])[own.controls["kind"]]
            controls[-1]["lane"] = number
            self.heads += own.heads
        self.controls = _joined(*controls)

    def _add_lane(self, chain: Chain, own: Plan) -> None:
        first, used, address = len(self.slots), self.knobs.nbytes, self.knobs.ctypes.data
        self.slots, self.lanes = _joined(self.slots, own.slots), _joined(self.lanes, own.lane)
        self.knobs = np.append(self.knobs, own.knobs)
        self.slots["knobs"][:first] += self.knobs.ctypes.data - address
        self.slots["knobs"][first:] += self.knobs.ctypes.data + used
        self.slots["next"][first:] += first
        memories, self.slots["memory"][first:] = zip(*(bound.new_memory() for bound in own.bindings), strict=True)
        self._plans.append(own)
        self.bindings += own.bindings
        self.memories += memories
        # By its operators and not by its place, so that an island draws alike in whichever design opens it.
        names = (bound.declared.name if bound.declared.builtin else bound.declared.role for bound in own.bindings)
        self._streams.append(zlib.crc32(" ".join(names).encode()))
        rng = stream(self._seed, self._streams[-1], self._streams.count(self._streams[-1]), self.spare)
        lane, index = self.lanes[-1], NO_ISLAND if self.spare else len(self.islands)
        island, lane["island"] = new_island(self._log, rng, index, chain[1].role not in POINT_ROLES)
        self.islands.append(island)
        lane["last_cost"] = _first_cost(chain, self._dim)
        for name in ("first", "slot", "restart", "end"):
            lane[name] += first

    def link(self) -> None:
        """Give the slots the addresses of their operators' code."""
        self.slots["entry"] = [entry for own in self._plans for entry in own.entries]

    @property
    def reads_log(self) -> bool:
        return bool(self.lanes["reads_log"][self.open_lanes].any())

    def _knob_offset(self, slot: int) -> int:
        return int(self.slots["knobs"][slot]) - self.knobs.ctypes.data

    def __str__(self) -> str:
        return " | ".join(chain_text(self.chains[lane]) for lane in self.open_lanes)

    def current_operator(self, lane: int) -> Operator:
        slot = min(self.lanes["slot"][lane], self.lanes["end"][lane] - 1)
        return self.bindings[slot].declared  # type: ignore[no-any-return]

    def run_python_operator(self, lane: int) -> int:
        slot = int(self.lanes["slot"][lane])
        binding = self.bindings[slot]
        declared = binding.declared
        numbers = np.frombuffer(self.knobs, binding.knob_record, 1, self._knob_offset(slot)).item()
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
