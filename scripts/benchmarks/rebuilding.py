"""The pickup-and-delivery example at 100 tasks, in equal CPU time: what rebuilding and training each add.

sed 's/random_orders(seed) for seed in range(4)/random_orders(seed, 30) for seed in range(100, 900)/' \
    examples/pickup_and_delivery.py > orders.py
optloom train routes --problems orders.py --steps 600 --shards 1 --out policies/pickup
python scripts/benchmarks/rebuilding.py policies/pickup
"""

import runpy
import time
from pathlib import Path

import numpy as np
import tyro
from optloom.agents import allowance
from optloom.rollout.reporting.statistics import bootstrap
from tables import checked_run, print_table, show

EXAMPLE = Path(__file__).parents[2] / "examples" / "pickup_and_delivery.py"


def main(policy: tyro.conf.Positional[Path], seconds: float = 5, instances: int = 8) -> None:
    """Args:
    policy: Trained on other instances of the example.
    seconds: For each instance and method.
    instances: How many.
    """
    allowance.now = time.process_time
    random_orders = runpy.run_path(str(EXAMPLE))["random_orders"]
    problems = [random_orders(seed, parcels=50) for seed in range(instances)]
    methods = {
        "Trained, with rebuilding": {"policy": policy},
        "Untrained, with rebuilding": {"policy": "untrained"},
        "Trained, independent constructions": {"policy": policy, "pipeline": "learned-independent"},
    }
    costs = [checked_run(problems, time_limit=seconds, workers=0, **own).best_cost[:, 0] for own in methods.values()]
    rows = [
        [name, f"{own.mean():.0f}", show(bootstrap(100 * (own / costs[0] - 1)), 1), *np.round(own).astype(int)]
        for name, own in zip(methods, costs, strict=True)
    ]
    print_table(
        f"Costs after {seconds:g} s", ["Method", "Mean", "Above the first, %", *map(str, range(instances))], rows
    )


if __name__ == "__main__":
    tyro.cli(main)
