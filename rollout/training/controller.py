"""Evolves the compiled controller: `optloom train controller`, and a stage of the full recipe."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.designing import design
from ...agents.gym.evolution import Brood, flatten, unflatten
from ...agents.nn.storage import Arrays
from ...agents.policy import POLICY_FILE, Policy, load_policy, save_policy
from ...operators import Pipeline, all_operators
from ...operators.engine.episode import run_episode
from ...operators.engine.sample import take_sample
from ...operators.engine.weights import initial_weights
from ...operators.plugins.discovery import load_plugins
from ...problems.arrays import Flags, Floats, Ints
from ...problems.errors import InputError
from ...problems.suites import function_suite
from ..cluster import Pool, workers_pool
from .cases import Cases, generated_cases, hold_out, own_cases, scout_targets
from .evolution import Best, Scores, check_settings, evolve
from .evolution_options import ControllerEvolution, ControllerOptions
from .fitness import Case, Scorer, Trial, balanced_chunks, fitness

PRIORITY = ".priority"

Shapes = Mapping[str, tuple[int, ...]]
Match = tuple[Case, Pipeline, Sequence[int]]  # the slots that meet on one case


def _play(broods: Sequence[Brood], shapes: Shapes, matches: Sequence[Match]) -> list[Floats]:
    """The fitness (populations, slots) in each match. Weights are rebuilt here, from their seeds."""
    results = []
    for case, pipeline, slots in matches:
        sample = take_sample(case.problem, case.budget, case.seed, pipeline.sample)
        found = np.empty((len(broods), len(slots)))
        for population, index in np.ndindex(found.shape):
            weights = unflatten(broods[population].weights(slots[index]), shapes)
            outcome = run_episode(case.problem, pipeline, case.budget, case.seed, sample=sample, controller=weights)
            found[population, index] = fitness(case, pipeline, outcome.trace)
        results.append(found)
    return results


class ControllerArena:
    def __init__(
        self,
        policy: Policy,
        training: Cases,
        validation: Cases,
        pool: Pool,
        settings: ControllerEvolution,
        pipelines: Sequence[Pipeline],
    ) -> None:
        self.policy, self.training, self.settings, self.pipelines = policy, training, settings, pipelines
        self.pool, self.scorer = pool, Scorer(pool)
        self.validation = validation.take("controller validation", settings.validation_count)
        names = {name for pipeline in pipelines for name in pipeline.operator_names()} or all_operators()
        weights = initial_weights(sorted(names), settings.seed) | dict(policy.controller or {})
        self.shapes = {name: array.shape for name, array in weights.items()}
        scales = {name: settings.priority_scale if name.endswith(PRIORITY) else 1.0 for name in weights}
        self.starts: Sequence[Floats] = [flatten(weights)] * settings.populations
        self.sigmas: Sequence[Floats] = [settings.sigma * self._spread(scales)] * settings.populations

    def _spread(self, by_name: Mapping[str, float]) -> Floats:
        """One value for each named array, as one for each weight."""
        return flatten({name: np.full(shape, by_name.get(name, 0.0)) for name, shape in self.shapes.items()})

    def used(self, pipeline: Pipeline) -> Flags:
        """The weights that can change this pipeline's episodes. A lone island runs whatever its priority."""
        names = initial_weights(pipeline.operator_names(), 0)
        lone = len(pipeline.islands) == 1
        return self._spread({name: 1.0 for name in names if not (lone and name.endswith(PRIORITY))}) > 0

    def _pipelines_for(self, cases: Sequence[Case]) -> list[Pipeline]:
        if self.pipelines:
            return [self.pipelines[case.seed % len(self.pipelines)] for case in cases]
        return design(self.policy, self.scorer.features(cases))

    def play(self, broods: Sequence[Brood], episodes: Ints, forebears: Sequence[Ints] | None) -> Scores:
        first = int(episodes.min())
        cases = self.training.take("controller", int(episodes.max()) - first + 1, first)
        pipelines = self._pipelines_for(cases)
        meetings: dict[tuple[int, int, int], list[int]] = defaultdict(list)
        for (slot, column), number in np.ndenumerate(episodes - first):
            meetings[int(number), column, slot // 2].append(slot)
        places = list(meetings)
        matches = [(cases[place[0]], pipelines[place[0]], meetings[place]) for place in places]

        chunks = list(balanced_chunks([case.work for case, _, _ in matches], self.pool.size))
        shared = self.pool.share(broods)
        answers = self.pool.map(_play, [(shared, self.shapes, [matches[i] for i in chunk]) for chunk in chunks])
        found = np.empty((len(broods), *episodes.shape))
        for chunk, results in zip(chunks, answers, strict=True):
            for index, result in zip(chunk, results, strict=True):
                found[:, matches[index][2], places[index][1]] = result

        used = {pipeline: self.used(pipeline) for pipeline in set(pipelines)}
        by_case = np.stack([used[pipeline] for pipeline in pipelines])
        duelled = found - found[::-1] if len(broods) == 2 else found
        return Scores(duelled, by_case[episodes - first], {"episodes": found.size})

    def _validation_fitness(self, controller: Any) -> Floats:
        pairs = zip(self.validation, self._validation_pipelines, strict=True)
        return self.scorer.fitness([Trial(case, pipeline, controller) for case, pipeline in pairs])

    @cached_property
    def _validation_pipelines(self) -> list[Pipeline]:
        return self._pipelines_for(self.validation)

    @cached_property
    def _textbook_fitness(self) -> Floats:
        return self._validation_fitness(None)

    def validate(self, champions: Sequence[Floats]) -> dict[str, float]:
        """The score is the speed-up over the same episodes without a controller."""
        gains = self._validation_fitness(unflatten(champions[0], self.shapes)) - self._textbook_fitness
        return {"score": float(np.exp(gains.mean())), "standard_error": float(gains.std() / np.sqrt(len(gains)))}

    def policy_with(self, best: Best) -> Policy:
        settings = {field.name: getattr(self.settings, field.name) for field in fields(ControllerEvolution)}
        record = {"settings": settings, "generation": best.generation, "validation_speed_up": best.score}
        controller = unflatten(best.weights[0], self.shapes)
        return replace(self.policy, controller=controller, record=self.policy.record | {"controller": record})

    def export(self, best: Best, folder: Path) -> None:
        save_policy(self.policy_with(best), folder / POLICY_FILE)

    def identity(self) -> dict[str, Any]:
        """Fingerprints of what the settings do not name."""
        cases = [*self.training.take("controller", 20), *self.validation]
        described = {
            "problems": [(case.problem.identity, case.budget, case.seed) for case in cases],
            "pipelines": [str(pipeline) for pipeline in self._validation_pipelines],
            "starting weights": (sorted(self.shapes.items()), self.starts[0].tolist()),
        }
        return {
            f"{name} (hash)": hashlib.sha256(repr(own).encode()).hexdigest()[:12] for name, own in described.items()
        }

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        pass


def _check(settings: ControllerEvolution) -> None:
    check_settings(settings)
    if set(settings.transfer) - {"fitness"}:
        raise InputError(
            "the compiled controller has no memory and plays whole episodes, so only fitness can be transferred; "
            "for the others use `optloom train agent --env optloom/Control-v0`"
        )


def evolve_controller(
    policy: Policy,
    training: Cases,
    validation: Cases,
    pool: Pool,
    folder: str | Path,
    settings: ControllerEvolution,
    pipelines: Sequence[Pipeline] = (),
) -> Policy:
    """The policy with its best validated controller, which may be the one that it came with.

    Episodes use the policy's designer, or else the given `pipelines`. A run resumes from its `folder`.
    """
    _check(settings)
    arena = ControllerArena(policy, training, validation, pool, settings, pipelines)
    return arena.policy_with(evolve(arena, settings, folder, arena.identity()))


def main(options: ControllerOptions) -> int:
    _check(options)
    load_plugins(options.plugin)
    policy, seed = load_policy(options.policy), options.seed
    pipelines = [Pipeline.parse(text) for text in options.pipeline]
    parts = None if options.problems is None else hold_out(function_suite(options.problems, seed=seed), seed)
    with workers_pool(options.workers, options.address) as pool:
        if parts is None:
            training, validation = generated_cases("train", seed), generated_cases("validation", seed)
        else:
            training, validation = (own_cases(part, seed, scout_targets(part, seed, Scorer(pool))) for part in parts)
        evolved = evolve_controller(policy, training, validation, pool, options.out, options, pipelines)
    record = evolved.record["controller"]
    speed_up, generation = record["validation_speed_up"], record["generation"]
    print(f"speed-up {speed_up:.3f} in validation, at generation {generation}: {options.out / POLICY_FILE}")
    return 0
