"""What training maximises, and running its episodes on the workers."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...agents.controller.hindsight import Hindsight, look_back
from ...agents.designing import Designing, sample_features
from ...agents.policy import Policy
from ...operators import Pipeline
from ...operators.engine.problem_episode import run_episode
from ...operators.engine.sample import take_sample
from ...operators.plugins.features import Feature, plugin_features
from ...problems.arrays import Floats
from ...problems.benchmarks.troubles import Troubled
from ...problems.measures import Trace
from ...problems.problem import Problem
from ..cluster import Pool

# The speed-up measure charges a miss 2 budgets. Training charges a little more, as the share reached counts too.
MISS_IN_BUDGETS = 3.0
# Reaching a target sooner than either of these earns no more.
FLOOR_PER_VARIABLE, FLOOR_IN_BUDGETS = 10, 0.25
# Where a search ends unsolved, each factor e of its final error counts this much, within these errors.
FINAL_WEIGHT, FINAL_ERRORS = 0.1, (1e-2, 1e6)
COST_PER_OPERATOR = 0.0005  # enough to shed operators that do nothing

# In units of `work`: a chunk dwarfs the cost of sending it, and is short enough to keep every worker busy.
SMALLEST_CHUNK = 2e5
CHUNKS_PER_WORKER = 3


def work(dim: int, budget: int) -> float:
    """A clock-free guess at an episode's relative running time."""
    return float(budget * (dim + 10))


@dataclass(frozen=True, eq=False)
class Case:
    """A problem with its budget and seed. Rivals that meet on one case differ only by what they do."""

    problem: Problem
    budget: int
    seed: int
    targets: Floats  # the costs to reach
    optimum: float | None = None  # if the final error counts too

    @property
    def work(self) -> float:
        return work(self.problem.dim, self.budget)

    @property
    def floor(self) -> int:
        return min(FLOOR_PER_VARIABLE * self.problem.dim, max(int(FLOOR_IN_BUDGETS * self.budget), 1))

    def fresh_problem(self) -> Problem:
        """The problem, with any generated noise at its start, so that the episodes before cannot matter."""
        if not isinstance(self.problem.fun, Troubled):
            return self.problem
        problem = copy.copy(self.problem)
        problem.fun = copy.copy(problem.fun)
        return problem


class Trial(NamedTuple):
    case: Case
    pipeline: Pipeline
    controller: Any = None


def fitness(case: Case, pipeline: Pipeline, trace: Trace, end: int | None = None) -> float:
    """The log speed-up over a search that misses every target, so a gain of 0.1 saves a tenth of the evaluations.

    Above the floor this is `area * log(budget / dim) + reached * log(MISS_IN_BUDGETS)`, and a term for the final
    error. An `end` before the budget takes its place, and leaves that term out.
    """
    end, hits = end or case.budget, trace.hits(0.0, case.targets)
    charged = np.where(hits <= end, np.maximum(hits, case.floor), MISS_IN_BUDGETS * end)
    score = np.log(MISS_IN_BUDGETS * end / charged).mean() - COST_PER_OPERATOR * len(pipeline.operator_names())
    if case.optimum is not None and end == case.budget:
        error = np.clip(trace.costs.min(initial=np.inf) - case.optimum, *FINAL_ERRORS)
        score -= FINAL_WEIGHT * np.log(error / FINAL_ERRORS[0])
    return float(score)


@contextmanager
def naming_failures(case: Case, method: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Training stops: a failure must not pass as a poor score.
        error.add_note(f"on {case.problem.name!r} with budget {case.budget} and seed {case.seed}: {method}")
        raise


def _trace(trial: Trial) -> Trace:
    case, problem = trial.case, trial.case.fresh_problem()
    with naming_failures(case, trial.pipeline):
        return run_episode(problem, trial.pipeline, case.budget, case.seed, controller=trial.controller).trace


def _play(case: Case, policy: Policy, added: Sequence[Feature]) -> tuple[float, Pipeline]:
    designing, problem = Designing(policy.designer, case.budget, added), case.fresh_problem()
    with naming_failures(case, "the policy"):
        sample = take_sample(problem, case.budget, case.seed)
        first, controller, redesign = designing.first(sample), policy.controller, designing.redesign
        outcome = run_episode(
            problem, first, case.budget, case.seed, sample=sample, controller=controller, redesign=redesign
        )
    return fitness(case, first, outcome.trace), outcome.pipeline or first


def _fitness(trial: Trial) -> float:
    return fitness(trial.case, trial.pipeline, _trace(trial))


def _hindsight(trial: Trial) -> Hindsight:
    case, problem = trial.case, trial.case.fresh_problem()
    return look_back(problem, trial.pipeline, case.budget, case.seed, trial.controller or {}, case.targets, case.floor)


def _features(case: Case, added: Sequence[Feature]) -> Floats:
    return sample_features(take_sample(case.fresh_problem(), case.budget, case.seed), case.budget, added)


def _for_each(function: Callable[..., Any], items: list[Any], *shared: Any) -> list[Any]:
    return [function(item, *shared) for item in items]


class Scorer:
    """Runs trials on a pool of workers, and counts the episodes."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.episodes = 0

    def fitness(self, trials: Sequence[Trial]) -> Floats:
        """One value for each trial. Equal trials are run once."""
        keys = [(trial.case, trial.pipeline, id(trial.controller)) for trial in trials]
        distinct = dict(zip(keys, trials, strict=True))
        values = dict(zip(distinct, self._run(_fitness, list(distinct.values())), strict=True))
        return np.array([values[key] for key in keys], dtype=float)

    def table(self, pipelines: Sequence[Pipeline], cases: Sequence[Case], controller: Any = None) -> Floats:
        """The fitness (pipelines, cases) of every pipeline on every case."""
        trials = [Trial(case, pipeline, controller) for case in cases for pipeline in pipelines]
        return self.fitness(trials).reshape(len(cases), len(pipelines)).T

    def play(self, policy: Policy, cases: Sequence[Case]) -> tuple[Floats, list[Pipeline]]:
        """The policy's fitness on each case, and the pipeline that it wrote, with all of its stages."""
        self.episodes += len(cases)
        played = self.map(_play, cases, [case.work for case in cases], self.pool.share(policy), plugin_features())
        return np.array([score for score, _ in played]), [pipeline for _, pipeline in played]

    def traces(self, trials: Sequence[Trial]) -> list[Trace]:
        return self._run(_trace, trials)

    def hindsights(self, trials: Sequence[Trial]) -> list[Hindsight]:
        return self._run(_hindsight, trials)

    def features(self, cases: Sequence[Case]) -> Floats:
        """What the designer sees of each case."""
        return np.array(self.map(_features, cases, [case.work / 20 for case in cases], plugin_features()))

    def _run(self, function: Callable[[Trial], Any], trials: Sequence[Trial]) -> list[Any]:
        self.episodes += len(trials)
        return self.map(function, trials, [trial.case.work for trial in trials])

    def map(self, function: Callable[..., Any], items: Sequence[Any], works: list[float], *shared: Any) -> list[Any]:
        """`function(item, *shared)` for each item, in order. `works` guesses how long each takes."""
        chunks = list(balanced_chunks(works, self.pool.size))
        answers = self.pool.map(_for_each, [(function, [items[i] for i in chunk], *shared) for chunk in chunks])
        found = {i: value for pair in zip(chunks, answers, strict=True) for i, value in zip(*pair, strict=True)}
        return [found[i] for i in range(len(items))]


def balanced_chunks(works: Sequence[float], workers: int) -> Iterator[list[int]]:
    """Indices in chunks that shrink, the longest episodes first, so that the workers finish together."""
    left, load, chunk = float(sum(works)), 0.0, []
    for index in sorted(range(len(works)), key=lambda i: -works[i]):
        chunk.append(index)
        load += works[index]
        if load >= max(left / (CHUNKS_PER_WORKER * workers), SMALLEST_CHUNK):
            yield chunk
            left, load, chunk = left - load, 0.0, []
    if chunk:
        yield chunk
