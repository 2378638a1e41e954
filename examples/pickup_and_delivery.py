"""A routing problem of your own: `optloom rollout --problems examples/pickup_and_delivery.py`."""

import numpy as np
from optloom import Routing
from optloom.problems.routing.rules import Rules
from optloom.problems.routing.variables import Load, Variable, pick, rows_at


class Parcels(Variable):
    """Which parcels are on board, and what a policy should know of where each one goes."""

    def __init__(self, batch, demand):
        self.demand, self.is_pickup, self.partner = demand, batch["weight"] > 0, batch["partner"].long()
        self.closeness = (-batch.distances / (3 * batch.unit)).exp().float()
        self.closeness_of_partner = rows_at(self.closeness, self.partner.mT).mT * self.is_pickup

    def on_board(self):
        """The deliveries whose parcels have been fetched."""
        partners = self.partner.expand_as(self.demand.open)
        return self.demand.open & ~self.is_pickup & ~pick(self.demand.open, partners)

    def place_features(self):
        return [self.closeness_of_partner.diagonal(dim1=1, dim2=2)[:, None]]

    def choice_features(self):
        """Whether a place is a delivery, and how close it and its parcel's destination are to the pending ones."""
        pending = self.on_board().float()
        return [pending, 2 * pending @ self.closeness, 4 * pending @ self.closeness_of_partner]


class PickupAndDelivery(Rules):
    """Each parcel is fetched and then delivered by one vehicle. A delivery weighs minus its parcel."""

    def __init__(self, batch):
        super().__init__(batch)
        self.load = Load(batch, self.demand, batch["capacity"], requirement=batch["weight"])
        self.parcels = Parcels(batch, self.demand)

    def allowed_tasks(self):
        return (self.demand.open & self.parcels.is_pickup & self.load.fits) | self.parcels.on_board()

    def allowed_end(self):
        return ~self.parcels.on_board().any(2, keepdim=True)

    def cost_at_start(self):
        return 50.0


def random_orders(seed, parcels=12):
    rng = np.random.default_rng(seed)
    weights, pickups = rng.integers(1, 6, parcels), np.arange(1, parcels + 1)
    data = {"capacity": 10, "weight": [0, *weights, *-weights], "partner": [0, *pickups + parcels, *pickups]}
    places = rng.uniform(0, 100, (1 + 2 * parcels, 2))
    return Routing(f"orders-{seed}", PickupAndDelivery, coordinates=places, data=data)


problems = [random_orders(seed) for seed in range(4)]
