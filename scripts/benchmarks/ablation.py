"""What each learned part is worth, on test families that training never sees.

    python scripts/benchmarks/ablation.py
    python scripts/benchmarks/ablation.py --suites bbob --dims 40 --budget 2000D --rivals FILE --no-parts

Intervals are 95%, over problems.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import optloom
import tyro
from optloom.agents.designer.search_features import SEARCH_FEATURES
from optloom.agents.policy import Policy, load_policy
from optloom.operators.engine.problem_episode import run_episode
from tables import Hits, checked_run, print_table, show

TIMED_PROBLEMS = 40


@dataclass(frozen=True)
class Options:
    suites: tuple[str, ...] = ("wide-test", "generated")
    policy: str = "default"
    """A weights file or a training folder."""
    rivals: tuple[str, ...] = ()
    """Other policies, such as one from `optloom train --blind`, or an earlier release's."""
    pipelines: tuple[str, ...] = ()
    """Other fixed pipelines, such as one from `optloom train --stages search`."""
    parts: bool = True
    """Whether to run the policy without each of its parts, and `portfolio`."""
    dims: tuple[int, ...] = ()
    budget: str | None = None
    count: int | None = None
    """Problems of each suite; by default all."""
    repeats: int = 1
    seed: int = 1
    workers: int | None = None
    """Processes; 0 runs in this one."""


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
    problems = optloom.suite(suite, count=options.count, dims=options.dims or None, seed=options.seed)
    parts = {
        "first design only": {"policy": replace(policy, designer=policy.designer.without(*SEARCH_FEATURES))},
        **({"no controller": {"controller": False}} if policy.controller else {}),
        "`portfolio`": {"pipeline": "portfolio"},
    }
    variants = {"policy": {}} | (parts if options.parts else {}) | {name: {"policy": name} for name in options.rivals}
    variants |= {f"pipeline {number}": {"pipeline": text} for number, text in enumerate(options.pipelines, 1)}
    shared = {"policy": policy} | {name: getattr(options, name) for name in ("repeats", "seed", "workers", "budget")}
    runs = {name: checked_run(problems, **shared | changes) for name, changes in variants.items()}
    full = Hits.of(runs["policy"])
    rows = []
    for name, results in runs.items():
        hits = Hits.of(results)
        measures = show(hits.reached(), 3), show(hits.area(), 3), "" if name == "policy" else show(full.speed_up(hits))
        rows.append(
            [
                name,
                *measures,
                f"{results.reward.mean():.3f}",
                len(
                    {
                        design.split(": ")[-1].removeprefix("lhs | ")
                        for text in results.pipelines.flat
                        for design in text.split(" ; ")
                    }
                ),
            ]
        )
    header = ["Variant", "Reached", "Area", "The policy's speed-up over it", "Reward", "Distinct designs"]
    print_table(f"{suite}, {len(problems)} problems", header, rows)
    if policy.controller is not None and options.parts:
        print(controller_time(policy, problems), end="\n\n")


def main(options: Options) -> None:
    policy = load_policy(options.policy)
    for suite in options.suites:
        ablate(suite, policy, options)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
