"""Learned trees against HiCuts on ClassBench rule files, with every tree checked against linear search.

python scripts/benchmarks/trees.py classbench/*_1k
python scripts/benchmarks/trees.py classbench/*_10k --no-ablation
"""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optloom
import tyro
from optloom.agents.trees.hicuts import hicuts
from optloom.problems.packets import RuleSet, Tree, generated_rules, read_rules
from optloom.problems.packets.checking import check
from optloom.problems.packets.growth import Ground
from tables import print_table

PACKETS = 100_000


@dataclass(frozen=True)
class Outcome:
    best: Tree | None
    trees: int
    seconds: float


def episode(problem: RuleSet, pipeline: str, policy: str, budget: int | None, seed: int) -> tuple[list[Tree], float]:
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        options = {"pipeline": pipeline, "policy": policy, "budget": budget, "seed": seed}
        results = optloom.run(problem, **options, workers=0, out=Path(folder, "run"), progress=False)
        seconds, solution = time.process_time() - began, results.solution(0)
        if results.status[0, 0] == "error":
            raise SystemExit(f"{problem.name} failed: {results.causes[0, 0]}")
    return [Tree.from_data(data) for data in (solution["trees"] if solution else ())], seconds


def hicuts_milliseconds(problem: RuleSet) -> float:
    """Of building alone, without a run folder: the least of three if that is quick."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.3:
        began = time.process_time()
        hicuts(Ground.of(problem))
        times.append(time.process_time() - began)
    return 1000 * min(times)


def cells(outcome: Outcome) -> list[object]:
    if (tree := outcome.best) is None:
        return ["unfinished", "", "", ""]
    return [tree.measures.accesses, f"{tree.bytes_per_rule:,.2f}", f"{tree.measures.updates:,}", tree.largest_leaf]


def main(
    files: tyro.conf.Positional[tuple[Path, ...]],
    ablation: bool = True,
    also: tuple[str, ...] = (),
    budget: int | None = None,
    seed: int = 0,
) -> None:
    """Times are CPU seconds of a whole `optloom.run`.

    Args:
        files: Rule files.
        ablation: Also run the same search with the untrained policy and learning switched off.
        also: More pipelines, such as 'learned(slices=64)'.
        budget: Constructions per rule set.
        seed: Of every run.
    """
    problems = [read_rules(file) for file in files]
    methods = {"HiCuts": ("hicuts", "default"), "Learned": ("learned", "default")}
    methods |= {"Without learning": ("learned(rate=0)", "untrained")} if ablation else {}
    methods |= {pipeline: (pipeline, "default") for pipeline in also}
    episode(generated_rules("chain", 200), "learned", "default", 20, seed)  # Compiles and imports.
    outcomes: dict[str, list[Outcome]] = {name: [] for name in methods}
    for problem in problems:
        found = {name: episode(problem, *method, budget, seed) for name, method in methods.items()}
        check(problem, [tree for trees, _ in found.values() for tree in trees], PACKETS)
        for name, (trees, seconds) in found.items():
            outcomes[name].append(Outcome(trees[0] if trees else None, len(trees), seconds))

    header = ["Rule set", "Accesses", "Bytes per rule", "Update cost", "Largest leaf"]
    baselines = outcomes.pop("HiCuts")
    rows = [[p.name, *cells(own), f"{hicuts_milliseconds(p):,.0f}"] for p, own in zip(problems, baselines, strict=True)]
    print_table("HiCuts", [*header, "Milliseconds to build"], rows)
    for name, own in outcomes.items():
        rows, gains = [], []
        for problem, ours, theirs in zip(problems, own, baselines, strict=True):
            against = ["", ""]
            if ours.best and theirs.best:
                gains.append(1 - ours.best.measures.accesses / theirs.best.measures.accesses)
                against = [f"{gains[-1]:.0%}", f"{ours.best.bytes_per_rule / theirs.best.bytes_per_rule:.2f}"]
            rows.append([problem.name, *cells(ours), *against, ours.trees, f"{ours.seconds:.0f}"])
        print_table(name, [*header, "Fewer accesses", "Bytes over HiCuts'", "Trees kept", "Seconds"], rows)
        if gains:
            print(f"Median over {len(gains)} rule sets: {np.median(gains):.1%} fewer accesses than HiCuts.\n")
    checked = sum(outcome.trees for own in (baselines, *outcomes.values()) for outcome in own)
    print(f"All {checked} trees agree with linear search on {PACKETS:,} packets.")


if __name__ == "__main__":
    tyro.cli(main)
