"""What a routing problem declares: variables, a constraint and an objective. Shapes are those of `variables`."""

from typing import NamedTuple

import torch
from torch import Tensor

from .problem import CVRP, SPLIT_DELIVERY, TIME_WINDOWS, TSP, Routing
from .variables import Batch, Clock, Demand, Edges, Event, Limit, Load, Variable, Workers, pick


class Charge(NamedTuple):
    """A cost with a flag. A solution is feasible only if every flag on its way is true."""

    cost: Tensor | float
    feasible: Tensor | bool = True


Cost = Charge | Tensor | float


class Rules:
    """By default, any number of workers serve each task once, and distance is the cost.

    Each `Variable` that is set as an attribute gets the events, in the order of setting.

    An idle row starts a worker, which does tasks and ends. When all is complete, the row finishes. A masked action is
    an error, and a row with no action left is infeasible. Each `cost_at_` method returns one cost for each row, or a
    `Charge`. A method that returns the wrong type or shape is named in the error.
    """

    closed_tours = False  # whether routes return to their first task, and the depot means nothing

    def __init__(self, batch: Batch) -> None:
        self.edges = Edges(batch, batch.distances)
        self.demand = Demand(batch)
        self.workers = Workers(batch, torch.inf)

    @property
    def variables(self) -> list[Variable]:
        return list({id(value): value for value in vars(self).values() if isinstance(value, Variable)}.values())

    def allowed_tasks(self) -> Tensor:
        """A boolean for each place: whether the worker may go there next."""
        return self.demand.open

    def complete(self) -> Tensor:
        """One boolean: whether the solution is whole."""
        return self.demand.open.view(torch.uint8).amax(2, keepdim=True) == 0  # `any` is several times slower

    def allowed_starts(self) -> Tensor:
        """A boolean for each type of worker: whether one may set out."""
        return self.workers.left > 0

    def allowed_end(self) -> Tensor | bool:
        """One boolean: whether the worker may return."""
        return True

    def amount(self, event: Event) -> Tensor:
        """How much of the task is served, after arriving."""
        return pick(self.demand.left, event.at)

    def cost_at_start(self) -> Cost:
        """Charged when a worker sets out."""
        return 0.0

    def cost_at_task(self) -> Cost:
        """Charged at each task."""
        return self.edges.last_to_this

    def cost_at_end(self) -> Cost:
        """Charged when a worker returns."""
        return self.edges.to_first if self.closed_tours else self.edges.to_end

    def cost_at_finish(self) -> Cost:
        """Charged once, when the solution is whole."""
        return 0.0


class Tour(Rules):
    """One worker serves all tasks."""

    closed_tours = True

    def allowed_end(self) -> Tensor:
        return self.complete()


class Capacitated(Rules):
    """Each task's whole `demand` must fit into what is left of a worker's `capacity`."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.demand = Demand(batch, batch["demand"])
        self.workers = Workers(batch, batch["vehicles"])
        self.load = Load(batch, self.demand, batch["capacity"])
        self.travel = self.edges if batch.durations is batch.distances else Edges(batch, batch.durations)
        none, never = (batch.distances.new_full((1, 1, batch.places), value) for value in (0, torch.inf))
        if "max_distance" in batch:
            self.distance_limit = Limit(batch, self.edges, batch["max_distance"], none, none, never)
        if "max_duration" in batch:
            times = batch.get("service", none), batch.get("ready", none), batch.get("due", never)
            self.duration_limit = Limit(batch, self.travel, batch["max_duration"], *times)
        self._limits = [variable for variable in self.variables if isinstance(variable, Limit)]

    def allowed_tasks(self) -> Tensor:
        allowed = self.demand.open & self.has_room()
        for limit in self._limits:
            allowed = allowed & limit.fits
        return allowed

    def has_room(self) -> Tensor:
        return self.load.fits


class TimeWindows(Capacitated):
    """Service must also begin between `ready` and `due`."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.clock = Clock(batch, self.travel, batch["ready"], batch["due"], batch["service"])

    def allowed_tasks(self) -> Tensor:
        return super().allowed_tasks() & self.clock.in_time


class SplitDelivery(Capacitated):
    """A worker that has too little left serves a part of the demand."""

    def has_room(self) -> Tensor:
        return self.load.fits | (self.load.free > self.load.slack)

    def amount(self, event: Event) -> Tensor:
        left = super().amount(event)
        return torch.where(left <= self.load.free + self.load.slack, left, self.load.free)


_SHIPPED = {TSP: Tour, CVRP: Capacitated, TIME_WINDOWS: TimeWindows, SPLIT_DELIVERY: SplitDelivery}


def rules_of(problem: Routing) -> type[Rules]:
    return _SHIPPED.get(problem.rules, problem.rules)
