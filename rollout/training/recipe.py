"""The steps that train a designer: schedule, search, imitate, then improve the controller and the designer in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from tqdm import tqdm

from ...agents.controller.hindsight import Hindsight
from ...agents.controller.priorities import fit_priorities
from ...agents.designer.decoder import syntax_of
from ...agents.designer.vocabulary import presets
from ...agents.designing import bounded_features, design
from ...agents.policy import Policy, with_scales
from ...operators.engine.seeds import episode_seed
from ...operators.pipeline.presets import MIXES
from ...operators.pipeline.text import Pipeline
from ...operators.plugins.discovery import plugin_operators
from ...operators.plugins.features import plugin_features
from ...problems.arrays import Floats
from ...problems.problem import Problem
from .cases import Cases, reference_targets, split_cases
from .controller import ControllerTrainer
from .fitness import Case, Scorer, Trial
from .imitation import expected_gains, imitate
from .loop import train
from .mutation import Mutator
from .options import ControllerEvolution, DesignerOptions
from .pipeline_search import PipelineSearch, Population
from .policy_gradient import reinforce
from .sizes import Sizes
from .verdicts import Gain, Jury
from .workspace import Workspace

TABLE_PARTS = 4  # A checkpoint follows each.
FEATURES_PER_TABLE_CASE = 4  # Features cost no episode, and more of them keep the network from learning cases by heart.
STARTING_DESIGNS = 4
MUTATED_MIXES = 0.5
SCALE_CASES = 200
VERDICTS = "verdicts"

Step = tuple[str, Callable[[], Policy | None]]  # its name, and what to do; that returns any policy to validate


def _nothing() -> Floats:
    return np.empty((0, 0))


@dataclass
class RecipeState:
    """All that the recipe knows between two of its steps."""

    policy: Policy  # the best in validation so far, which the next step starts from
    steps_done: int = 0
    targets: dict[str, Floats] = field(default_factory=dict)
    population: Population = field(default_factory=lambda: Population((), _nothing(), (), ()))
    finalists: tuple[Pipeline, ...] = ()
    table: Floats = field(default_factory=_nothing)  # (finalists, and the starting policy if any; cases)
    validated: Floats = field(default_factory=_nothing)  # the policy's fitness on each validation case
    history: dict[str, Any] = field(default_factory=lambda: {"episodes": {}, "seconds": {}, "validation": []})


@dataclass
class Recipe:
    """Each step changes `state`, and depends on nothing but that and the options."""

    options: DesignerOptions
    sizes: Sizes
    start: Policy
    newcomers: tuple[str, ...]  # operators that the starting policy did not know
    own_problems: Sequence[Problem] | None
    state: RecipeState
    workspace: Workspace

    def steps(self) -> list[Step]:
        """More rounds only add to the end."""
        stages = self.options.stages
        steps: list[Step] = [("prepare", self._prepare)]
        if "schedule" in stages and "imitate" in stages and not self._tuning:
            steps.append(("schedule", self._schedule_mixes))
        if "search" in stages or "imitate" in stages:
            generations = self.sizes.generations if "search" in stages else 0
            steps += [("search", partial(self._search_generation, number)) for number in range(generations + 1)]
            steps += [("table", partial(self._fill_table, part)) for part in range(TABLE_PARTS)]
        if set(stages) - {"search"} and (self._tuning or "imitate" not in stages):
            steps.append(("start", lambda: self.start))
        if "imitate" in stages:
            steps.append(("imitate", self._imitate))
        turns = {"schedule": self._schedule_designs, "controller": self._evolve, "reinforce": self._reinforce}
        for number in range(1, (self.options.rounds or self.sizes.rounds) + 1):
            steps += [(f"{stage} {number}", partial(turn, number)) for stage, turn in turns.items() if stage in stages]
            if (plugin_operators() or plugin_features()) and set(stages) != {"search"}:
                steps.append((f"{VERDICTS} {number}", partial(self._judge_plugins, number)))
        return steps

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.workspace.pool)

    @property
    def _tuning(self) -> bool:
        return self.options.policy is not None

    def _rng(self, purpose: str, number: int = 0) -> np.random.Generator:
        return np.random.default_rng(episode_seed(self.options.seed, purpose, number))

    def _prepare(self) -> None:
        self.state.targets = reference_targets(self.own_problems, self.options.seed, self.scorer)
        if plugin_features():
            features = self.scorer.features(self._streams[0].take("scales", SCALE_CASES))
            self.state.policy = self.start = replace(self.start, designer=with_scales(self.start.designer, features))

    @cached_property
    def _streams(self) -> list[Cases]:
        return split_cases(self.own_problems, self.options.seed, self.state.targets)

    def _policy_fitness(self, policy: Policy, cases: Sequence[Case]) -> tuple[Floats, list[Pipeline]]:
        pipelines = design(policy, self.scorer.features(cases))
        trials = [Trial(case, pipeline, policy.controller) for case, pipeline in zip(cases, pipelines, strict=True)]
        return self.scorer.fitness(trials), pipelines

    def _starters(self) -> list[Pipeline]:
        designs = []
        if self._tuning:
            found = design(self.start, self.scorer.features(self._streams[0].take("search", self.sizes.window)))
            designs = sorted(dict.fromkeys(found), key=found.count, reverse=True)[:STARTING_DESIGNS]
        syntax = syntax_of(self.start.designer.tokens)
        expressed = map(syntax.express, [*designs, *map(Pipeline.parse, self.options.pipeline), *presets()])
        return [pipeline for pipeline in dict.fromkeys(expressed) if pipeline is not None]

    def _schedule_mixes(self) -> None:
        """A first controller, so that the search judges each pipeline as it will be run."""
        rng = self._rng("schedule")
        mutator = Mutator(syntax_of(self.start.designer.tokens), presets(), rng)

        def variants(cases: Sequence[Case]) -> list[Pipeline]:
            mixes = [Pipeline.parse(MIXES[row % len(MIXES)]) for row in range(len(cases))]
            return [mutator.mutate(mix) if rng.random() < MUTATED_MIXES else mix for mix in mixes]

        self.state.policy = self._scheduled(0, variants)

    def _schedule_designs(self, number: int) -> Policy:
        return self._scheduled(number, lambda cases: design(self.state.policy, self.scorer.features(cases)))

    def _scheduled(self, number: int, pipelines_for: Callable[[Sequence[Case]], list[Pipeline]]) -> Policy:
        """Each fit sees the episodes of the last two controllers, so that it corrects their own mistakes."""
        controller, size, rounds = self.state.policy.controller, self.sizes.hindsight_cases, self.sizes.hindsight_rounds
        earlier: list[Hindsight] = []
        for step in range(number * rounds, (number + 1) * rounds):
            cases = self._streams[0].take("schedule", size, step * size)
            trials = [Trial(*pair, controller) for pair in zip(cases, pipelines_for(cases), strict=True)]
            latest = self.scorer.hindsights(trials)
            controller, loss = fit_priorities(controller, earlier + latest, self._rng("priorities", step))
            self.workspace.log("schedule", step, {"loss": loss})
            earlier = latest
        return replace(self.state.policy, controller=controller)

    def _search_generation(self, generation: int) -> None:
        syntax = syntax_of(self.start.designer.tokens)
        controller = self.state.policy.controller
        search = PipelineSearch(self._streams[0], self.scorer, syntax, self.sizes, controller, self.newcomers)
        population = search.advance(self.state.population, generation) if generation else search.open(self._starters())
        self.state.population = population
        means = population.scores.mean(axis=1)
        self.workspace.log("search", generation, {"best_fitness": means[0], "elite_fitness": means.mean()})
        lines = [f"{mean:.3f}  {pipeline}" for mean, pipeline in zip(means, population.elite, strict=True)]
        self.workspace.board.text("search/elite", "\n".join(lines), generation)
        if not generation:  # The best starters stay as finalists: they show what the search gained, and add variety.
            self.state.finalists = population.elite[: max(2 * self.sizes.finalists // 5, 1)]

    def _fill_table(self, part: int) -> None:
        """Score the finalists, and the starting policy, on cases that the search never saw."""
        state = self.state
        if not part:
            state.finalists = tuple(dict.fromkeys([*state.finalists, *state.population.hall_of_fame]))
            state.finalists = state.finalists[: self.sizes.finalists]
        first, last = (self.sizes.table * end // TABLE_PARTS for end in (part, part + 1))
        cases = self._streams[0].take("table", last - first, first)
        columns = self.scorer.table(state.finalists, cases, state.policy.controller)
        if self._tuning:
            columns = np.vstack([columns, self._policy_fitness(self.start, cases)[0]])
        state.table = np.hstack([state.table, columns]) if part else columns
        if part == TABLE_PARTS - 1:
            self._rank_finalists()

    def _rank_finalists(self) -> None:
        table = self.state.table[: len(self.state.finalists)]
        ranking = [
            {"pipeline": str(pipeline), "fitness": float(scores.mean())} | _speed_up(scores - table[0])
            for pipeline, scores in sorted(
                zip(self.state.finalists, table, strict=True), key=lambda row: -row[1].mean()
            )
        ]
        self.state.history["finalists"] = ranking
        lines = [f"{row['speed_up']:.3f} ± {row['standard_error']:.3f}  {row['pipeline']}" for row in ranking]
        self.workspace.board.text("search/finalists", "\n".join(lines))
        tqdm.write("\n".join(["The best fixed pipelines, with their speed-up over the best starting one:", *lines[:3]]))

    def _imitate(self) -> Policy:
        cases = self._streams[0].take("table", FEATURES_PER_TABLE_CASE * self.sizes.table)
        features = self.scorer.features(cases)
        identities = [case.problem.identity for case in cases]
        gains = expected_gains(bounded_features(self.start.designer, features), self.state.table, identities)
        choices = [self.state.finalists] * len(cases)
        if self._tuning:
            choices = [(*self.state.finalists, own) for own in design(self.start, features)]
        report, steps = partial(self.workspace.log, "imitate"), self.sizes.imitation_steps
        designer = imitate(self.start.designer, features, choices, gains, steps, self._rng("imitate"), report)
        return replace(self.state.policy, designer=designer)

    def _evolve(self, number: int) -> Policy:
        """A training of the controller, in a folder of its own."""
        options = ControllerEvolution(
            out=self.workspace.folder / f"controller-{number}",
            generations=self.sizes.controller_generations,
            population=self.sizes.controller_population,
            validate_every=self.sizes.controller_generations,
            validation_count=self.sizes.validation,
            seed=int(self._rng("controller", number).integers(2**31)),
        )
        streams = [replace(stream, seed=options.seed) for stream in self._streams]
        make = partial(ControllerTrainer, policy=self.state.policy, streams=streams)
        trainer, best = train(make, options, self.workspace.pool)
        self.scorer.episodes += options.generations * options.population * options.episodes
        return trainer.policy_with(best)

    def _reinforce(self, number: int) -> Policy:
        size, updates = self.sizes.update_cases, range((number - 1) * self.sizes.updates, number * self.sizes.updates)
        batches = ((update, self._streams[0].take("reinforce", size, update * size)) for update in updates)
        report = partial(self.workspace.log, "reinforce")
        return reinforce(self.state.policy, batches, self.scorer, self._rng("reinforce", number), report)

    def _judge_plugins(self, number: int) -> Policy | None:
        """On held-out cases that chose nothing so far. A feature stays only if its gain is shown."""
        state = self.state
        cases = self._streams[1].take("verdicts", self.sizes.validation, (number - 1) * self.sizes.validation)
        jury = Jury(self.scorer, cases, state.policy)
        finalists = [Pipeline.parse(row["pipeline"]) for row in state.history.get("finalists", ())]
        verdicts = [jury.on_feature(added.name) for added in plugin_features()]
        verdicts += [jury.on_operator(declared.name, finalists, state.population) for declared in plugin_operators()]
        state.history[VERDICTS] = verdicts
        return None if jury.policy is state.policy else jury.policy

    def validate(self, name: str, policy: Policy) -> None:
        """Try it on the cases that every candidate meets. If it is kept, the next step starts from it.

        A policy that is being fine-tuned gives way only to a gain that is shown.
        """
        state, entries = self.state, self.state.history["validation"]
        cases = self._streams[1].take("validation", self.sizes.validation)
        scores, pipelines = self._policy_fitness(policy, cases)
        fitness, gains = float(scores.mean()), scores - (state.validated if entries else scores)
        gain = Gain.of(gains, cases)
        kept = not entries or name.startswith(VERDICTS) or (gain.shown if self._tuning else gain.speed_up >= 1)
        self.workspace.log("validation", len(entries), {"fitness": fitness, "distinct_pipelines": len(set(pipelines))})
        change = f", speed-up {gain}: {'kept' if kept else 'dropped'}"
        tqdm.write(f"{name}: validation fitness {fitness:.3f}{change if entries else ''}")
        entries.append({"after": name, "fitness": fitness, "kept": kept} | _speed_up(gains) | gain._asdict())
        if kept:
            state.policy, state.validated = policy, scores


def _speed_up(gains: Floats) -> dict[str, float]:
    """From paired differences of fitness."""
    speed_up = float(np.exp(gains.mean()))
    return {"speed_up": speed_up, "standard_error": speed_up * float(gains.std() / np.sqrt(len(gains)))}
