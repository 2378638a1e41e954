"""Routes for P instances x S samples, built one masked action at a time."""

from collections.abc import Sequence
from enum import IntEnum
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from .problem import Routing
from .rules import Charge, rules_of
from .variables import Batch, Event

# Rules whose visits make no progress would never finish.
_MOST_STEPS_PER_TASK, _MOST_EXTRA_STEPS = 20, 20_000


class Action(IntEnum):
    START = 0
    END = 1
    TASK = 2
    FINISH = 3


class Steps(NamedTuple):
    """Each is (rows, steps). `at` is a type of worker or a task's place; a finished row repeats FINISH."""

    action: Tensor
    at: Tensor
    amount: Tensor
    cost: Tensor


class Routes:
    """With W types of worker and T tasks, the actions are W starts, W ends, T tasks and finish.

    An idle row starts a worker, or finishes if all is done. A worker does a task, then more tasks or its end. A row
    with nothing allowed is a dead end: it finishes as infeasible.
    """

    def __init__(
        self, problems: Sequence[Routing], samples: int, device: str = "cpu", dtype: torch.dtype = torch.float64
    ) -> None:
        if len({(problem.family, problem.dim) for problem in problems}) != 1:
            raise InputError("a batch takes problems with the same rules and the same number of tasks")
        self.batch = batch = Batch(problems, samples, device, dtype)
        self.rules = rules_of(problems[0])(batch)
        if not hasattr(self.rules, "edges"):
            raise InputError(f"{type(self.rules).__name__}.__init__ must call super().__init__(batch)")
        self.variables = self.rules.variables
        self.worker_types = self._ask("allowed_starts", None).shape[2]
        self._types = torch.arange(self.worker_types, device=device)
        counts = torch.tensor([self.worker_types, self.worker_types, batch.places - 1, 1], device=device)
        self._action_of = torch.arange(len(Action), device=device).repeat_interleave(counts)
        places = torch.arange(1, batch.places + 1, device=device) % batch.places
        self._index_of = torch.cat([self._types, self._types, places])
        self._worker = batch.full(0, dtype=torch.long)
        self._last = batch.full(Action.END, dtype=torch.long)
        self._complete = batch.full(False, dtype=torch.bool)
        self._feasible = ~self._complete
        self._finished = self._complete.clone()
        self._steps: list[Steps] = []
        self._mask()

    def allowed(self) -> Tensor:
        return self._allowed

    def finished(self) -> Tensor:
        return self._finished.flatten()

    def feasible(self) -> Tensor:
        return (self._finished & self._feasible).flatten()

    def steps(self) -> Steps:
        return Steps(*(torch.cat(column, 2).flatten(0, 1) for column in zip(*self._steps, strict=True)))

    def step(self, actions: Tensor) -> None:
        known = actions.clamp(0, len(self._action_of) - 1)
        if not (permitted := self._allowed.gather(1, known[:, None])[:, 0] & (known == actions)).all():
            row = int((~permitted).nonzero()[0])
            raise InputError(f"action {int(actions[row])} is masked in row {row} at step {len(self._steps)}")
        if len(self._steps) > _MOST_STEPS_PER_TASK * self.batch.places + _MOST_EXTRA_STEPS:
            raise InputError(f"the rules {type(self.rules).__name__} do not finish in {len(self._steps):,} steps")
        action, index = (table[actions].view_as(self._last) for table in (self._action_of, self._index_of))
        self._cost, self._amount = self.batch.full(0), self.batch.full(0)
        handlers = self._start, self._end, self._task, self._finish
        for kind in action.unique().tolist():
            rows = action == kind
            handlers[kind](Event(rows, index * rows))
        self._last = action
        self._steps.append(Steps(action, index, self._amount, self._cost))
        self._mask()

    def _start(self, event: Event) -> None:
        self._worker = torch.where(event.rows, event.at, self._worker)
        for variable in self.variables:
            variable.start(event)
        self._charge(event.rows, "cost_at_start")

    def _task(self, event: Event) -> None:
        for variable in self.variables:
            variable.arrive(event)
        amount = self._fitting("amount", self.rules.amount(event), 1, mask=False)
        self._amount = torch.where(event.rows, amount, self._amount)
        for variable in self.variables:
            variable.serve(event, self._amount)
        self._charge(event.rows, "cost_at_task")

    def _end(self, event: Event) -> None:
        self._charge(event.rows, "cost_at_end")
        for variable in self.variables:
            variable.end(event)
        self._complete = self._complete | (event.rows & self._ask("complete", 1))

    def _finish(self, event: Event) -> None:
        self._charge(event.rows & ~self._finished, "cost_at_finish")
        self._finished = self._finished | event.rows

    def _charge(self, rows: Tensor, method: str) -> None:
        charged = getattr(self.rules, method)()
        cost, feasible = charged if isinstance(charged, Charge) else Charge(charged)
        self._cost = torch.where(rows, self._fitting(method, cost, 1, mask=False), self._cost)
        if feasible is not True:
            self._feasible = self._feasible & (~rows | self._fitting(method, feasible, 1, mask=True))

    def _ask(self, method: str, entries: int | None) -> Any:
        return self._fitting(method, getattr(self.rules, method)(), entries, mask=True)

    def _fitting(self, method: str, value: Any, entries: int | None, *, mask: bool) -> Any:
        """Broadcasting would turn a wrong shape into a distant error, or into wrong routes. None takes any entries."""
        whole = method in ("allowed_tasks", "allowed_starts")
        if isinstance(value, Tensor):
            sizes, (instances, samples) = value.shape, self.batch.shape
            shaped = len(sizes) == 3 and sizes[0] in (1, instances) and sizes[1] in (1, samples)
            shaped = shaped and (entries in (None, sizes[2]) or (sizes[2] == 1 and not whole))
            if (shaped or not (sizes or whole)) and (value.dtype == torch.bool or not mask):
                return value
            got = f"{value.dtype} of the shape {tuple(sizes)}"
        elif not whole and isinstance(value, (bool, np.bool_) if mask else Real):
            return value
        else:
            got = type(value).__name__
        wanted = (
            f"{'booleans' if mask else 'numbers'} of the shape (instances, samples, {entries or 'types of worker'})"
        )
        raise InputError(f"{type(self.rules).__name__}.{method} must give a tensor of {wanted}, not {got}")

    def _mask(self) -> None:
        going = ~self._finished
        idle, under_way = going & (self._last == Action.END), going & (self._last == Action.TASK)
        starts = idle & ~self._complete & self._ask("allowed_starts", self.worker_types)
        ends = under_way & self._ask("allowed_end", self.worker_types) & (self._worker == self._types)
        # Bytes, and copying the mask in whole, are several times faster than broadcasting booleans.
        places = self._ask("allowed_tasks", self.batch.places)
        tasks = places.view(torch.uint8)[..., 1:] * (going & ~idle).view(torch.uint8)
        allowed = torch.cat([starts, ends, tasks.view(torch.bool), self._finished | self._complete], 2)
        stuck = allowed.view(torch.uint8).amax(2, keepdim=True) == 0
        allowed[..., -1:] |= stuck
        self._feasible = self._feasible & ~stuck
        self._finished = self._finished | stuck
        self._allowed = allowed.flatten(0, 1)


def replay(problem: Routing, routes: Sequence[Sequence[int]], workers: Sequence[int] | None = None) -> float:
    """The cost of these routes under the problem's rules. Raises `InputError` if they break one."""
    environment = Routes([problem], 1)
    types = environment.worker_types
    for route, worker in zip(routes, workers or [0] * len(routes), strict=True):
        for action in (worker, *(2 * types + task - 1 for task in route), types + worker):
            environment.step(torch.tensor([action]))
    environment.step(torch.tensor([2 * types + problem.dim]))
    if not environment.feasible():
        raise InputError("the routes are infeasible")
    return float(environment.steps().cost.sum())
