"""An episode on a `Problem`: it stops at a known optimum, and is scored without noise where that is possible."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.compiled import CompiledObjective
from ...problems.problem import Problem
from ..pipeline.text import Pipeline
from .episode import NO_VALUES, Episode
from .evaluations import NO_IDS, Evaluations
from .noise import NoiseCheck, solved_cost
from .outcome import Outcome
from .sample import Sample
from .stages import Redesign
from .weights import Controller


class _NoiseFreeEpisode(Episode):
    """The search sees noisy costs. The outcome has the noise-free ones, and ends the episode at the optimum."""

    def __init__(self, problem: Problem, *arguments: Any, sample: Sample | None, **options: Any) -> None:
        noisy = problem.noisy is not False
        super().__init__(
            problem.space, *arguments, sample=sample, noisy=noisy, projection=problem.projection, **options
        )
        self._problem, self._truth, self._true_first_keys = problem, Evaluations(self.space, self.budget), np.empty(0)
        if sample:
            self._score(sample.in_box(self.space), sample.values)

    def tell(self, values: Floats = NO_VALUES, residuals: Floats | None = None) -> None:
        points, islands = self.ask()[: len(values)], self.log.islands(self.asked[: len(values)])
        super().tell(values, residuals)
        self._score(points, values, islands)

    def run(self, problem: Problem, evaluations: int) -> None:
        self.tell(*problem.measure(self.ask()))

    def outcome(self) -> Outcome:
        return self._described(self._truth.outcome(self._true_first_keys), self._truth, noisy=False)

    def _score(self, points: Floats, values: Floats, islands: Ints = NO_IDS) -> None:
        self._truth.add(points[:, :0], points, self._problem.without_noise(points, values), islands=islands)
        if not len(self._true_first_keys):
            self._true_first_keys = self._truth.entries().keys
        self.done |= self._truth.best_key <= solved_cost(self._problem)


def problem_episode(
    problem: Problem,
    pipeline: Pipeline | Callable[[Sample], Pipeline],
    budget: int,
    seed: int,
    *,
    sample: Sample | None = None,
    controller: Controller = None,
    redesign: Redesign | None = None,
) -> Episode:
    """An episode that stops once it is within SOLVED_ERROR of the problem's optimum, if that is known."""
    if problem.noise_free:
        return _NoiseFreeEpisode(
            problem, budget, seed, pipeline, sample=sample, controller=controller, redesign=redesign
        )
    return Episode(
        problem.space,
        budget,
        seed,
        pipeline,
        sample=sample,
        controller=controller,
        redesign=redesign,
        target=NoiseCheck.of(problem),
        noisy=problem.noisy,
        objective=compiled_objective(problem),
        projection=problem.projection,
    )


def compiled_objective(problem: Problem) -> CompiledObjective | None:
    """The problem's objective, if the engine can evaluate it alone."""
    plain = not (problem.constraints or problem.residuals or problem.space.variables)
    return problem.fun if isinstance(problem.fun, CompiledObjective) and plain else None


def run_episode(
    problem: Problem,
    pipeline: Pipeline | Callable[[Sample], Pipeline],
    budget: int,
    seed: int,
    *,
    sample: Sample | None = None,
    controller: Controller = None,
    redesign: Redesign | None = None,
) -> Outcome:
    episode = problem_episode(problem, pipeline, budget, seed, sample=sample, controller=controller, redesign=redesign)
    episode.advance(problem)
    return episode.outcome()
