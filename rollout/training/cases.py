"""Seeded streams of cases to train and validate on."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from ...operators import Pipeline
from ...operators.engine.problem_episode import compiled_objective
from ...operators.engine.seeds import episode_seed
from ...problems.arrays import Floats
from ...problems.errors import InputError
from ...problems.measures import TARGET_ERRORS, Trace
from ...problems.problem import Problem
from ...problems.suites import resolve_budget, suite
from .fitness import Case, Scorer, Trial, work

SUITE_SHARES = {"wide": 0.56, "generated": 0.12, "practical": 0.32}
SUITE_SIZE = 100_000
# In units of `work`. Generated problems beyond the first are drawn in inverse proportion to their work, and have
# their budget cut to the second.
EASY_WORK = 7e5
MOST_WORK = 1.2e7
# This share of the generated problems of these dimensions gets a long budget, before that thinning.
LONG_SHARE, LONG_DIMS, LONG_BUDGET_PER_VARIABLE = 0.25, range(8, 31), 10_000
MOST_DRAWS = 102  # for one case

# A small budget seldom reaches fixed errors. Its targets are shares of a random point's error, and lie closest where
# searches on hard problems end: log(1 + progress) is evenly spaced, where progress is the logarithm of the reduction.
SMALL_BUDGET_PER_VARIABLE = 100
PROGRESS_SHARES = np.exp(-np.expm1(np.linspace(0.2, np.log(24), 51)))
RANDOM_POINTS = 15

HELD_OUT_SHARE = 0.25
MOST_OWN_PROBLEMS = 400
REFERENCE_PRESETS = ("portfolio", "bipop-cma", "jso")
# Targets around a reference cost, as shares of the gap from the first costs found down to it.
REFERENCE_SHARES = np.concatenate([np.logspace(-0.2, -8, 40), -np.logspace(-5, -0.5, 10)])


@dataclass(frozen=True)
class Cases:
    """An endless stream of cases. A case depends only on the seed, the purpose it is drawn for, and its number."""

    suites: Sequence[Sequence[Problem]]
    shares: Sequence[float]
    seed: int
    thinned: bool = False
    targets: dict[str, Floats] = field(default_factory=dict)  # by identity, where the optimum is unknown

    def take(self, purpose: str, count: int, start: int = 0) -> list[Case]:
        return [self._case(purpose, number) for number in range(start, start + count)]

    def _case(self, purpose: str, number: int) -> Case:
        seed = episode_seed(self.seed, purpose, number)
        problem, budget = self._draw(np.random.default_rng(seed))
        problem = copy.copy(problem)
        problem.budget = budget
        if problem.optimum is None:
            return Case(problem, budget, seed, self.targets[problem.identity])
        case = Case(problem, budget, seed, problem.optimum + TARGET_ERRORS, problem.optimum)
        if not (problem.builtin and budget < SMALL_BUDGET_PER_VARIABLE * problem.dim):
            return case
        points = problem.space.to_box(np.random.default_rng(seed).random((RANDOM_POINTS, problem.space.free_dim)))
        errors = abs(case.fresh_problem().evaluate(points)[:, 0] - problem.optimum)
        typical = np.median(np.append(errors[np.isfinite(errors)], 1.0))
        return Case(problem, budget, seed, problem.optimum + np.maximum(typical * PROGRESS_SHARES, TARGET_ERRORS[-1]))

    def _draw(self, rng: np.random.Generator) -> tuple[Problem, int]:
        for _ in range(MOST_DRAWS):
            problems = self.suites[rng.choice(len(self.suites), p=self.shares)]
            problem = problems[int(rng.integers(len(problems)))]
            budget = resolve_budget(problem, None)
            if self.thinned and problem.dim in LONG_DIMS and compiled_objective(problem) and rng.random() < LONG_SHARE:
                budget = LONG_BUDGET_PER_VARIABLE * problem.dim
            if not self.thinned or rng.random() * work(problem.dim, budget) < EASY_WORK:
                break
        return problem, min(budget, int(MOST_WORK / work(problem.dim, 1))) if self.thinned else budget


def split_cases(problems: Sequence[Problem] | None, seed: int, targets: dict[str, Floats]) -> list[Cases]:
    """Cases to train on, and cases to validate on. Without `problems` they are generated, from other landscapes."""
    if problems is not None:
        return [Cases([part], (1.0,), seed, targets=targets) for part in hold_out(problems, seed)]
    suites = [
        [suite(f"{name}-{part}", count=SUITE_SIZE, seed=seed) for name in SUITE_SHARES]
        for part in ("train", "validation")
    ]
    return [Cases(own, tuple(SUITE_SHARES.values()), seed, thinned=True) for own in suites]


def hold_out(problems: Sequence[Problem], seed: int) -> tuple[list[Problem], list[Problem]]:
    """Problems to train on and problems to validate on. A single problem serves for both, with different seeds."""
    order = np.random.default_rng(seed).permutation(len(problems))[:MOST_OWN_PROBLEMS]
    shuffled = [problems[int(index)] for index in order]
    held = max(round(HELD_OUT_SHARE * len(shuffled)), 1)
    return shuffled[held:] or shuffled, shuffled[:held]


def reference_targets(problems: Sequence[Problem] | None, seed: int, scorer: Scorer) -> dict[str, Floats]:
    """Targets for each problem without a known optimum, around the best cost that a few presets find on it."""
    used = chain(*hold_out(problems or [], seed))
    unknown = {problem.identity: problem for problem in used if problem.optimum is None}
    presets = [Pipeline.parse(name) for name in REFERENCE_PRESETS]
    trials = []
    for identity, problem in unknown.items():
        case = Case(problem, resolve_budget(problem, None), 0, np.empty(0))
        trials += [Trial(replace(case, seed=episode_seed(seed, identity, i)), p) for i, p in enumerate(presets)]
    traces = scorer.traces(trials)
    return {
        identity: _targets_around(problem, traces[i * len(presets) : (i + 1) * len(presets)])
        for i, (identity, problem) in enumerate(unknown.items())
    }


def _targets_around(problem: Problem, traces: Sequence[Trace]) -> Floats:
    """Some targets lie below the reference, so that a policy is paid for beating it."""
    found = [trace for trace in traces if len(trace.costs)]
    if not found:
        raise InputError(f"cannot train on {problem.name!r}: no feasible point with a finite cost was found on it")
    reference = min(trace.costs[-1] for trace in found)
    early = min(4 * problem.dim, resolve_budget(problem, None) // 10)
    start = np.median([trace.best_at(np.maximum(trace.evaluations[:1], early))[0] for trace in found])
    return np.asarray(reference + (start - reference) * REFERENCE_SHARES)
