"""A routing problem of your own: `optloom rollout --problems examples/pickup_and_delivery.py`."""

import numpy as np
from optloom import Routing
from optloom.problems.routing.rules import Rules
from optloom.problems.routing.variables import Load, pick


class PickupAndDelivery(Rules):
    """Each parcel is fetched and then delivered by one vehicle. A delivery weighs minus its parcel."""

    def __init__(self, batch):
        super().__init__(batch)
        self.load = Load(batch, self.demand, batch["capacity"], requirement=batch["weight"])
        self.is_pickup = batch["weight"] > 0
        self.pickup_of = batch["pickup"].long().expand(*batch.shape, -1)

    def on_board(self):
        """The deliveries whose parcels have been fetched."""
        return self.demand.open & ~self.is_pickup & ~pick(self.demand.open, self.pickup_of)

    def allowed_tasks(self):
        return (self.demand.open & self.is_pickup & self.load.fits) | self.on_board()

    def allowed_end(self):
        return ~self.on_board().any(2, keepdim=True)

    def cost_at_start(self):
        return 50.0


def random_orders(seed, parcels=12):
    rng = np.random.default_rng(seed)
    weights, pickups = rng.integers(1, 6, parcels), range(1, parcels + 1)
    data = {"capacity": 10, "weight": [0, *weights, *-weights], "pickup": [0, *pickups, *pickups]}
    places = rng.uniform(0, 100, (1 + 2 * parcels, 2))
    return Routing(f"orders-{seed}", PickupAndDelivery, coordinates=places, data=data)


problems = [random_orders(seed) for seed in range(4)]
