"""Time and memory for a large generated problem. Run it once for each, since the peak is that of the process.

python scripts/benchmarks/large.py cvrp 10000
python scripts/benchmarks/large.py firewall 100000
"""

import resource
import time

import optloom
import tyro
from optloom.problems.packets import Tree, generated_rules
from optloom.problems.packets.checking import check
from optloom.problems.packets.generator import STYLES
from optloom.problems.routing.generator import generated_routing
from tables import checked_run, print_table


def main(kind: tyro.conf.Positional[str], size: tyro.conf.Positional[int]) -> None:
    """Args:
    kind: tsp, cvrp, time-windows or split-delivery; or a style of rules: access, firewall or chain.
    size: Tasks or rules.
    """
    problem = generated_rules(kind, size) if kind in STYLES else generated_routing(kind, size, 0, 0)
    rows = []
    for label, options in (("The first solution, with imports", {"time_limit": 1e-6}), ("The default budget", {})):
        began = time.process_time()
        results = checked_run([problem], workers=0, **options)
        seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        rows.append([label, f"{results.best_cost[0, 0]:.8g}", f"{seconds:.1f}", f"{peak / 1024:.0f}"])
    print_table(problem.name, ["Run", "Cost", "CPU seconds", "Peak memory, MiB"], rows)
    if isinstance(problem, optloom.RuleSet):
        trees = [Tree.from_data(data) for data in results.solution(0)["trees"]]
        check(problem, trees, 20_000)
        print(f"{trees[0]} and {len(trees) - 1} more agree with linear search.")


if __name__ == "__main__":
    tyro.cli(main)
