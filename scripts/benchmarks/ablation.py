"""What each learned part is worth, on test families that training never sees.

    python scripts/benchmarks/ablation.py

Intervals are 95%, over problems.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import optloom
import tyro
from optloom.agents.designing import design, sample_features
from optloom.agents.policy import Policy, load_policy
from optloom.operators.engine.episode import run_episode
from optloom.operators.engine.sample import take_sample
from tables import Hits, checked_run, print_table, show

TIMED_PROBLEMS = 40


@dataclass(frozen=True)
class Options:
    suites: tuple[str, ...] = ("wide-test", "generated")
    policy: str = "default"
    """A weights file or a training folder."""
    count: int | None = None
    """Problems of each suite; by default all."""
    repeats: int = 1
    seed: int = 1
    workers: int | None = None
    """Processes; 0 runs in this one."""


def blind_pipeline(policy: Policy, problems: Sequence[optloom.Problem], seed: int) -> optloom.Pipeline:
    """What the designer writes for every problem once each feature is replaced by its mean."""
    features = [sample_features(take_sample(problem, problem.budget, seed), problem.budget) for problem in problems]
    return design(policy, np.mean(features, axis=0, keepdims=True))[0]


def controller_time(policy: Policy, problems: Sequence[optloom.Problem]) -> str:
    """Zero weights cost as much to apply as trained ones, and leave the search alone, so only their time differs."""
    pipeline = optloom.Pipeline.parse("portfolio")
    zeros = {name: np.zeros_like(weights) for name, weights in policy.controller.items()}
    seconds, evaluations = np.zeros(2), np.zeros(2)
    for position, problem in enumerate([problems[0], *problems[:TIMED_PROBLEMS]]):
        problem.evaluate(problem.space.lower[None])  # builds its data
        for side, controller in enumerate((None, zeros)):
            started = time.process_time()
            outcome = run_episode(problem, pipeline, problem.budget, position, controller=controller)
            if position:  # The first pass loads the kernels.
                seconds[side] += time.process_time() - started
                evaluations[side] += outcome.evaluations
    plain, steered = 1e6 * seconds / evaluations
    return f"The controller adds {steered - plain:.2f} µs to the {plain:.2f} µs of an evaluation in `portfolio`."


def ablate(suite: str, policy: Policy, options: Options) -> None:
    problems = optloom.suite(suite, count=options.count, seed=options.seed)
    variants = {
        "policy": {},
        "no features": {"pipeline": blind_pipeline(policy, problems, options.seed), "controller": True},
        "no controller": {"controller": False},
        "no designer (`portfolio`, steered)": {"pipeline": "portfolio", "controller": True},
        "untrained designer": {"policy": "untrained", "controller": False},
        "`portfolio`": {"pipeline": "portfolio"},
        "`de`": {"pipeline": "de"},
    }
    if policy.controller is None:
        variants["no features"]["controller"] = False
        del variants["no controller"], variants["no designer (`portfolio`, steered)"]
    shared = {"policy": policy, "repeats": options.repeats, "seed": options.seed, "workers": options.workers}
    runs = {name: checked_run(problems, **shared | changes) for name, changes in variants.items()}
    full = Hits.of(runs["policy"])
    rows = []
    for name, results in runs.items():
        hits = Hits.of(results)
        measures = show(hits.reached(), 3), show(hits.area(), 3), "" if name == "policy" else show(full.speed_up(hits))
        rows.append([name, *measures, f"{results.reward.mean():.3f}", len(set(results.pipelines.flat))])
    header = ["Variant", "Reached", "Area", "The policy's speed-up over it", "Reward", "Distinct pipelines"]
    print_table(f"{suite}, {len(problems)} problems", header, rows)
    if policy.controller is not None:
        print(controller_time(policy, problems), end="\n\n")


def main(options: Options) -> None:
    policy = load_policy(options.policy)
    for suite in options.suites:
        ablate(suite, policy, options)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
