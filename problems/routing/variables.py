"""The state of routes under construction. Events update it; rules and policies only read it.

Tensors are (instances, samples, entries), so that they broadcast: `entries` is the places, the types of worker, or 1
for a single value, and `samples` is 1 for what all samples share.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from .problem import TOLERANCE, Routing


class Event(NamedTuple):
    """`rows` says where it happens. `at` is the worker's type or the task's place there, and 0 elsewhere."""

    rows: Tensor
    at: Tensor


class Batch:
    """The static data of instances that are equally large: `batch["demand"]` is (instances, 1, places)."""

    def __init__(self, problems: Sequence[Routing], samples: int, device: str, dtype: torch.dtype) -> None:
        self.shape = (len(problems), samples)
        self.places = problems[0].dim + 1
        self.distances = torch.tensor(np.stack([p.distances for p in problems]), dtype=dtype, device=device)
        self._data = {
            name: self.distances.new_tensor(np.stack([p.data[name].reshape(1, -1) for p in problems]))
            for name in problems[0].data
        }
        self.durations = self.distances
        if any(p.durations is not None or "speed" in p.data for p in problems):
            every = slice(None)
            self.durations = self.distances.new_tensor(np.stack([p.travel_times(every, every) for p in problems]))
        # The typical step to a near neighbour: the length in which a policy sees distances and times.
        tasks = self.distances[:, 1:, 1:]
        nearest = tasks.topk(min(6, self.places - 1), largest=False).values.mean((1, 2), keepdim=True)
        self.unit = torch.maximum(nearest, 1e-3 * self.distances.mean((1, 2), keepdim=True)).clamp(min=1e-30)

    def __contains__(self, name: str) -> bool:
        return name in self._data

    def get(self, name: str, default: Tensor) -> Tensor:
        return self._data.get(name, default)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._data:
            raise InputError(f"the rules read {name!r}, but the problem's data has only {list(self._data)}")
        return self._data[name]

    def full(self, value: float | Tensor, entries: int = 1, dtype: torch.dtype | None = None) -> Tensor:
        """A fresh copy of `value` for each sample."""
        tensor = torch.as_tensor(value, dtype=dtype or self.distances.dtype, device=self.distances.device)
        return tensor.expand(*self.shape, entries).clone()


def pick(values: Tensor, index: Tensor) -> Tensor:
    """Each row's entry `index` (instances, samples, 1) of `values`."""
    return values.expand(*index.shape[:2], -1).gather(2, index)


def rows_at(table: Tensor, index: Tensor) -> Tensor:
    """For each sample, the row `index` (instances, samples, 1) of its instance's `table` (instances, rows, entries)."""
    instances, rows, entries = table.shape
    flat = index + torch.arange(0, instances * rows, rows, device=index.device).view(-1, 1, 1)
    return table.view(-1, entries).index_select(0, flat.view(-1)).view(instances, -1, entries)


class Variable:
    """Override the events that change it, and what a policy should see of it, as numbers of order 1."""

    def start(self, event: Event) -> None:
        """A worker sets out."""

    def arrive(self, event: Event) -> None:
        """It reaches a task."""

    def serve(self, event: Event, amount: Tensor) -> None:
        """It serves `amount` of that task; 0 in other rows."""

    def end(self, event: Event) -> None:
        """It has returned, and the route's last cost is charged."""

    def place_features(self) -> list[Tensor]:
        """(instances, 1, places) each; read once, before the first step."""
        return []

    def state_features(self) -> list[Tensor]:
        """(instances, samples, 1) each."""
        return []

    def choice_features(self) -> list[Tensor]:
        """(instances, samples, places) each: what going there next would be like."""
        return []


class TaskValue(Variable):
    """`now` is the current task's entry of `values`."""

    def __init__(self, batch: Batch, values: Tensor) -> None:
        self._values = values
        self.now = batch.full(values[..., :1])

    def arrive(self, event: Event) -> None:
        self.now = torch.where(event.rows, pick(self._values, event.at), self.now)

    def place_features(self) -> list[Tensor]:
        return [self._values / self._values.abs().amax(2, keepdim=True).clamp(min=1e-30)]


class WorkerValue(Variable):
    """`now` is the current worker's entry of `values`."""

    def __init__(self, batch: Batch, values: Tensor) -> None:
        self._values = values
        self.now = batch.full(values[..., :1])

    def start(self, event: Event) -> None:
        self.now = torch.where(event.rows, pick(self._values, event.at.clamp(max=self._values.shape[2] - 1)), self.now)


class Workers(Variable):
    """`left` counts the workers of each type that have not set out."""

    def __init__(self, batch: Batch, counts: float | Tensor) -> None:
        self.left = batch.full(counts, counts.shape[2] if isinstance(counts, Tensor) else 1)

    def start(self, event: Event) -> None:
        self.left.scatter_add_(2, event.at, -event.rows.to(self.left.dtype))


class Demand(Variable):
    """`left` is what each task still needs. A task is `open` until a visit leaves nothing."""

    def __init__(self, batch: Batch, amounts: float | Tensor = 1.0) -> None:
        self.left = batch.full(amounts, batch.places)
        self.open = batch.full(True, batch.places, torch.bool)
        self.open[..., 0] = False

    def serve(self, event: Event, amount: Tensor) -> None:
        self.left.scatter_add_(2, event.at, -amount)
        self.open.scatter_(2, event.at, event.rows & (pick(self.left, event.at) > 0))


class Edges(Variable):
    """Entries of a `matrix` (instances, places, places) around the worker's `place`."""

    def __init__(self, batch: Batch, matrix: Tensor) -> None:
        self.matrix = matrix.contiguous()
        self.each_to_end = matrix[:, None, :, 0]
        self.place = batch.full(0, dtype=torch.long)
        self.first = batch.full(0, dtype=torch.long)  # the route's first task
        self.last_to_this = batch.full(0)

    @property
    def to_each(self) -> Tensor:
        return rows_at(self.matrix, self.place)

    @property
    def to_end(self) -> Tensor:
        return pick(self.each_to_end, self.place)

    @property
    def to_first(self) -> Tensor:
        return self._to(self.first)

    def arrive(self, event: Event) -> None:
        self.last_to_this = self._to(event.at) * event.rows
        self.first = torch.where(self.place == 0, event.at, self.first)
        self.place = torch.where(event.rows, event.at, self.place)

    def end(self, event: Event) -> None:
        self.place = self.place.masked_fill(event.rows, 0)
        self.first = self.first.masked_fill(event.rows, 0)

    def _to(self, index: Tensor) -> Tensor:
        return pick(self.matrix.flatten(1)[:, None], self.place * self.matrix.shape[2] + index)


class Load(Variable):
    """A resource that serving uses up: `requirement` for each unit served, out of each type of worker's `capacity`."""

    def __init__(self, batch: Batch, demand: Demand, capacity: Tensor, requirement: Tensor | None = None) -> None:
        self._demand, self._requirement = demand, requirement
        self._capacity = WorkerValue(batch, capacity)
        self._largest = capacity.amax(2, keepdim=True)
        self.slack = self._largest * TOLERANCE
        self.free = self._capacity.now

    @property
    def needs(self) -> Tensor:
        """What all that is left of each task would use."""
        return self._demand.left if self._requirement is None else self._demand.left * self._requirement

    @property
    def fits(self) -> Tensor:
        return self.needs <= self.free + self.slack

    def start(self, event: Event) -> None:
        self._capacity.start(event)
        self.free = torch.where(event.rows, self._capacity.now, self.free)

    def serve(self, event: Event, amount: Tensor) -> None:
        self.free = self.free - (amount if self._requirement is None else amount * pick(self._requirement, event.at))

    def place_features(self) -> list[Tensor]:
        needs = self.needs[:, :1]
        share = (needs / self._largest).clamp(-2, 2)
        return [4 * share, needs / (needs.abs().mean(2, keepdim=True) + self.slack)]

    def state_features(self) -> list[Tensor]:
        needs = self.needs
        routes_left = needs.sum(2, keepdim=True).clamp(min=0) / self._largest
        share = self.free / self._largest
        return [2 * share - 1, share.clamp(min=0).sqrt(), routes_left.log1p(), (routes_left - share).clamp(-1, 1)]

    def choice_features(self) -> list[Tensor]:
        return [(self.needs / (self.free.clamp(min=0) + 1e-6 * self._largest)).clamp_(-1, 1)]


class Clock(Variable):
    """A resource that passes: travel along `edges`, waiting until `ready`, then `service`.

    The depot's window is the working day. With no waiting and no service it limits a route's length.
    """

    def __init__(self, batch: Batch, edges: Edges, ready: Tensor, due: Tensor, service: Tensor) -> None:
        self._edges, self._ready, self._service, self._unit = edges, ready, service, batch.unit
        if edges.matrix is not batch.distances:  # The unit is a distance, and these are times.
            pace = edges.matrix.mean((1, 2), keepdim=True) / batch.distances.mean((1, 2), keepdim=True).clamp(min=1e-30)
            self._unit = (batch.unit * pace).clamp(min=1e-30)
        self._opening, self._closing = ready[..., :1], due[..., :1]
        self._day = torch.maximum(self._closing - self._opening, self._unit)
        due = due * (1 + TOLERANCE)
        self._latest = torch.minimum(due, due[..., :1] - service - edges.each_to_end)
        self.now = batch.full(self._opening)

    @property
    def arrivals(self) -> Tensor:
        return self._edges.to_each.add_(self.now)

    @property
    def in_time(self) -> Tensor:
        """Where service could begin by `due`, and the worker still return within the day."""
        return torch.maximum(self.arrivals, self._ready) <= self._latest

    def start(self, event: Event) -> None:
        self.now = torch.where(event.rows, self._opening, self.now)

    def arrive(self, event: Event) -> None:
        begin = torch.maximum(self.now + self._edges.last_to_this, pick(self._ready, event.at))
        self.now = torch.where(event.rows, begin + pick(self._service, event.at), self.now)

    def place_features(self) -> list[Tensor]:
        window = [4 * (time - self._opening) / self._day - 2 for time in (self._ready, self._latest)]
        lengths = (self._latest - self._ready).clamp(min=0), self._service, self._day.expand_as(self._ready)
        return window + [(length / self._unit).log1p() / 2 for length in lengths]

    def state_features(self) -> list[Tensor]:
        return [4 * (self.now - self._opening) / self._day - 2]

    def choice_features(self) -> list[Tensor]:
        arrivals = self.arrivals
        waiting, slack = ((time - arrivals).float().clamp_(min=0) for time in (self._ready, self._latest))
        day, unit = self._day.float(), self._unit.float()
        return [waiting * (-4 / day), *(length.div_(unit).add_(1).log_().neg_() for length in (waiting, slack))]


class Limit(Variable):
    """A bound on a route's sum of `edges`, `service` and waiting, where the worker sets out as late as helps.

    The least sum is the larger of `busy`, and the earliest end less the latest departure. A policy sees none of it.
    """

    def __init__(self, batch: Batch, edges: Edges, most: Tensor, service: Tensor, ready: Tensor, due: Tensor) -> None:
        self._edges, self._most, self._service, self._ready, self._due = (
            edges,
            most * (1 + TOLERANCE),
            service,
            ready,
            due,
        )
        self._busy, self._now, self._departure = (batch.full(0) for _ in range(3))

    @property
    def fits(self) -> Tensor:
        """Where the worker could go next, and still return within the bound."""
        there, back = self._edges.to_each, self._service + self._edges.each_to_end
        end = torch.maximum(self._now + there, self._ready) + back
        departure = torch.minimum(self._departure, self._due - self._busy - there)
        return torch.maximum(self._busy + there + back, end - departure) <= self._most

    def start(self, event: Event) -> None:
        self._busy = self._busy * ~event.rows
        self._now = torch.where(event.rows, self._ready[..., :1], self._now)
        self._departure = torch.where(event.rows, self._due[..., :1], self._departure)

    def arrive(self, event: Event) -> None:
        travel, service = self._edges.last_to_this, pick(self._service, event.at) * event.rows
        departure = torch.minimum(self._departure, pick(self._due, event.at) - self._busy - travel)
        self._departure = torch.where(event.rows, departure, self._departure)
        self._now = torch.maximum(self._now + travel, pick(self._ready, event.at) * event.rows) + service
        self._busy = self._busy + travel + service
