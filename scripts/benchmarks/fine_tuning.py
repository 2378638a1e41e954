"""Fine-tunes the default policy, then compares the result with it on unseen instances.

python scripts/benchmarks/fine_tuning.py problems   # one narrow class, its optima hidden from training
python scripts/benchmarks/fine_tuning.py plugins    # one plug-in that helps and one that harms
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import optloom
from optloom.problems.measures import log_speed_ups

DIM, BUDGET = 6, 1500
TRAINING, UNSEEN = range(60), range(1000, 1200)


def resonators(seed, optimum=None):
    """Tune weakly coupled resonators: each has side lobes, and a kink at its resonance."""
    rng = np.random.default_rng(seed)
    resonance, strength = rng.uniform(-3.5, 3.5, DIM), 10 ** rng.uniform(0, 1, DIM)
    coupling = np.eye(DIM) + rng.normal(0, 0.02, (DIM, DIM))

    def cost(x):
        detuning = (x - resonance) @ coupling
        return (np.abs(detuning) + 2 * np.sin(2 * detuning) ** 2) @ strength

    return optloom.Problem(cost, [(-5, 5)] * DIM, name=f"r{seed}", vectorized=True, budget=BUDGET, optimum=optimum)


def symmetric(seed, optimum=None):
    """A rugged landscape whose best point has equal coordinates, which only the helpful plug-in knows."""
    rng = np.random.default_rng(seed)
    best, rotation = rng.uniform(-4, 4), np.linalg.qr(rng.normal(size=(DIM, DIM)))[0]

    def cost(x):
        z = (x - best) @ rotation
        return (z**2 + 10 * np.sin(np.pi * z) ** 2).sum(axis=1)

    return optloom.Problem(cost, [(-5, 5)] * DIM, name=f"s{seed}", vectorized=True, budget=BUDGET, optimum=optimum)


PLUGINS = '''
import numpy as np
from optloom import EVALUATE, operator


@operator("search")
def helpful(island, knobs):
    """Tries points with equal coordinates, at all distances from the best point."""
    if not island.resumed:
        steps = island.rng.normal(size=(6, 1)) * 10 ** island.rng.uniform(-5, 0, (6, 1))
        island.trial = np.clip(island.shared.best_x.mean() + steps, 0, 1) * np.ones(island.dim)
        return EVALUATE


@operator("search")
def harmful(island, knobs):
    """Spends evaluations near the corners of the box."""
    if not island.resumed:
        island.trial = island.rng.beta(0.05, 0.05, (200, island.dim))
        return EVALUATE
'''


def fine_tune(folder, make, plugins, options):
    problems = folder / "class.py"
    problems.write_text(
        f"import runpy\nmake = runpy.run_path({str(Path(__file__).resolve())!r})[{make.__name__!r}]\n"
        f"problems = [make(seed) for seed in {TRAINING}]\n"
    )
    command = ["--policy", options.policy, "--problems", problems, "--out", folder / "tuned"]
    command += ["--plugin", *plugins] if plugins else []
    for flag in ("effort", "workers", "seed"):
        command += [] if getattr(options, flag) is None else [f"--{flag}", getattr(options, flag)]
    began = time.perf_counter()
    subprocess.run([sys.executable, Path(__file__).parents[1] / "train.py", *map(str, command)], check=True)
    print(f"Fine-tuning took {time.perf_counter() - began:.0f} s.")
    return folder / "tuned" / "policy.safetensors"


def speed_up(ours, theirs):
    """With a 95% bootstrap interval over instances."""
    logs = [log_speed_ups(a, b, DIM, BUDGET) for a, b in zip(ours.hits[:, 0], theirs.hits[:, 0], strict=True)]
    sums, counts = np.array([(own.sum(), len(own)) for own in logs]).T
    draws = np.random.default_rng(0).integers(len(logs), size=(2000, len(logs)))
    low, high = np.exp(np.percentile(sums[draws].sum(axis=1) / counts[draws].sum(axis=1), [2.5, 97.5]))
    return f"{np.exp(sums.sum() / counts.sum()):.2f} ({low:.2f} to {high:.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("claim", choices=["problems", "plugins"])
    parser.add_argument("--policy", default="default")
    parser.add_argument("--effort", type=float)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    make = resonators if options.claim == "problems" else symmetric
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plugins = [folder / "plugins.py"] if options.claim == "plugins" else []
        for path in plugins:
            path.write_text(PLUGINS)
        policy = fine_tune(folder, make, plugins, options)
        unseen = [make(seed, optimum=0.0) for seed in UNSEEN]
        before, after = (
            optloom.run(unseen, policy=own, plugins=plugins, workers=options.workers)
            for own in (options.policy, policy)
        )
    for label, run in (("before", before), ("after", after)):
        print(f"{label:<7} area {run.score.mean():.3f}, reached {np.isfinite(run.hits).mean():.3f}")
    print(f"Speed-up on {len(unseen)} unseen instances: {speed_up(after, before)}")
    for operator in ("helpful", "harmful") if plugins else ():
        print(f"{operator} is in {np.mean([operator in text for text in after.pipelines.ravel()]):.0%} of the designs")


if __name__ == "__main__":
    main()
