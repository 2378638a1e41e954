"""Evolves the compiled controller: `optloom train controller`, and an optional stage of the recipe."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...agents.gym.evolution import Offspring, flatten, unflatten
from ...agents.policy import POLICY_FILE, Policy, load_policy, save_policy
from ...operators import Pipeline, all_operators
from ...operators.engine.problem_episode import run_episode
from ...operators.engine.sample import take_sample
from ...operators.engine.weights import initial_weights
from ...operators.plugins.discovery import load_plugins
from ...problems.arrays import Flags, Floats, Ints
from ...problems.suites import function_suite
from .cases import Cases, reference_targets, split_cases
from .checkpoint import Validation, digest, kept_settings
from .evolution import EvolutionTrainer, Scores
from .fitness import Case, Scorer, Trial, fitness
from .options import ControllerEvolution, ControllerOptions
from .workspace import Workspace

PRIORITY = ".priority"
_START, _NEWER_HEADS = "starting weights (hash)", ("start.draws", "bfgs.avoid")

Match = tuple[Case, Pipeline, Sequence[int]]  # the slots that meet on one case


def _play(match: Match, populations: Sequence[Offspring], shapes: Mapping[str, tuple[int, ...]]) -> Floats:
    """The fitness (populations, slots) in one match. Weights are rebuilt here, from their seeds."""
    case, pipeline, slots = match
    sample = take_sample(case.problem, case.budget, case.seed, pipeline.sample)
    found = np.empty((len(populations), len(slots)))
    for population, index in np.ndindex(found.shape):
        weights = unflatten(populations[population].weights(slots[index]), shapes)
        outcome = run_episode(case.problem, pipeline, case.budget, case.seed, sample=sample, controller=weights)
        found[population, index] = fitness(case, pipeline, outcome.trace)
    return found


def _described(weights: Mapping[str, Floats]) -> object:
    return sorted((name, array.shape) for name, array in weights.items()), flatten(weights).tolist()


def _without_newer(weights: Mapping[str, Floats]) -> dict[str, Floats]:
    """As a training that 0.2.0 began has them."""
    return {name: array for name, array in weights.items() if name not in _NEWER_HEADS}


class ControllerTrainer(EvolutionTrainer):
    """Evolves the controller of `policy`, on its designer's pipelines or else on the given ones."""

    def __init__(
        self,
        options: ControllerEvolution,
        workspace: Workspace,
        policy: Policy,
        streams: Sequence[Cases],
        pipelines: Sequence[Pipeline] = (),
    ) -> None:
        self.policy, self.pipelines, self.scorer = policy, pipelines, Scorer(workspace.pool)
        self.cases, self.validation = streams[0], streams[1].take("controller validation", options.validation_count)
        self._validation_pipelines = self._pipelines_for(self.validation)
        names = {name for pipeline in pipelines for name in pipeline.operator_names()} or all_operators()
        weights = initial_weights(sorted(names), options.seed) | dict(policy.controller or {})
        if kept_settings(options.out).get(_START, "") == digest(repr(_described(_without_newer(weights))).encode()):
            weights = _without_newer(weights)
        self.shapes = {name: array.shape for name, array in weights.items()}
        scales = {name: options.priority_scale if name.endswith(PRIORITY) else 1.0 for name in weights}
        start = flatten(weights)
        super().__init__(options, workspace, [(start, options.sigma * self._spread(scales))] * options.populations)
        cases = [*self.cases.take("controller", 20), *self.validation]
        unnamed = {
            "problems": [(case.problem.identity, case.budget, case.seed) for case in cases],
            "pipelines": [str(pipeline) for pipeline in self._validation_pipelines],
            "starting weights": _described(weights),
        }
        self.settings |= {f"{name} (hash)": digest(repr(own).encode()) for name, own in unnamed.items()}

    @classmethod
    def of(cls, options: ControllerOptions, workspace: Workspace) -> Self:
        """From the names on a command line."""
        load_plugins(options.plugin)
        policy, seed = load_policy(options.policy), options.seed
        pipelines = [Pipeline.parse(text) for text in options.pipeline]
        problems = None if options.problems is None else function_suite(options.problems, seed=seed)
        streams = split_cases(problems, seed, reference_targets(problems, seed, Scorer(workspace.pool)))
        return cls(options, workspace, policy, streams, pipelines)

    def _spread(self, by_name: Mapping[str, float]) -> Floats:
        """One value for each named array, as one for each weight."""
        return flatten({name: np.full(shape, by_name.get(name, 0.0)) for name, shape in self.shapes.items()})

    def used(self, pipeline: Pipeline) -> Flags:
        """The weights that can change this pipeline's episodes. A lone island runs whatever its priority."""
        names = initial_weights(pipeline.operator_names(), 0)
        lone = all(len(stage.islands) == 1 for stage in pipeline.stages)
        return self._spread({name: 1.0 for name in names if not (lone and name.endswith(PRIORITY))}) > 0

    def _pipelines_for(self, cases: Sequence[Case]) -> list[Pipeline]:
        if self.pipelines:
            return [self.pipelines[case.seed % len(self.pipelines)] for case in cases]
        return self.scorer.play(self.policy, cases)[1]

    def play(self, populations: Sequence[Offspring], episodes: Ints, parent_slots: Sequence[Ints]) -> Scores:
        first = int(episodes.min())
        cases = self.cases.take("controller", int(episodes.max()) - first + 1, first)
        pipelines = self._pipelines_for(cases)
        meetings: dict[tuple[int, int, int], list[int]] = defaultdict(list)
        for (slot, column), number in np.ndenumerate(episodes - first):
            meetings[int(number), column, slot // 2].append(slot)
        matches = [(cases[number], pipelines[number], slots) for (number, _, _), slots in meetings.items()]
        shared = self.scorer.pool.share(populations)
        results = self.scorer.map(_play, matches, [case.work for case, _, _ in matches], shared, self.shapes)
        found = np.empty((len(populations), *episodes.shape))
        for ((_, column, _), slots), result in zip(meetings.items(), results, strict=True):
            found[:, slots, column] = result

        used = {pipeline: self.used(pipeline) for pipeline in set(pipelines)}
        by_case = np.stack([used[pipeline] for pipeline in pipelines])
        duelled = found - found[::-1] if len(populations) == 2 else found
        return Scores(duelled, {"episodes": found.size}, by_case[episodes - first])

    def _validation_fitness(self, controller: Any) -> Floats:
        pairs = zip(self.validation, self._validation_pipelines, strict=True)
        return self.scorer.fitness([Trial(case, pipeline, controller) for case, pipeline in pairs])

    @cached_property
    def _textbook_fitness(self) -> Floats:
        return self._validation_fitness(None)

    def measure(self, champions: Sequence[Floats]) -> dict[str, float]:
        """The score is the speed-up over the same episodes without a controller."""
        gains = self._validation_fitness(unflatten(champions[0], self.shapes)) - self._textbook_fitness
        return {"score": float(np.exp(gains.mean())), "standard_error": float(gains.std() / np.sqrt(len(gains)))}

    def policy_with(self, best: Validation) -> Policy:
        names = {own.name for own in fields(ControllerEvolution)}  # The others hold private paths.
        settings = {name: value for name, value in self.settings.items() if name in names}
        record = {"settings": settings, "generation": best.step, "validation_speed_up": best.score}
        controller = unflatten(best.weights["0"], self.shapes)
        return replace(self.policy, controller=controller, record=self.policy.record | {"controller": record})

    def export(self, best: Validation) -> None:
        save_policy(self.policy_with(best), self.workspace.folder / POLICY_FILE)

    def report(self, best: Validation) -> int:
        print(f"speed-up {best.score:.3f} in validation, at generation {best.step}: {self.options.out / POLICY_FILE}")
        return 0
