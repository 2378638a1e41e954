"""The steps of the recipe: schedule, search, imitate, then improve the controller and the designer in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ...agents.controller.hindsight import Hindsight
from ...agents.controller.priorities import fit_priorities
from ...agents.designer.decoder import syntax_of
from ...agents.designer.vocabulary import presets
from ...agents.designing import design
from ...agents.policy import Policy
from ...operators.engine.seeds import episode_seed
from ...operators.pipeline.presets import MIXES
from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Floats
from ...problems.problem import Problem
from ..reporting.board import Board
from .cases import Cases, generated_cases, hold_out, own_cases, scout_targets
from .checkpoint import Checkpoint
from .controller import evolve_controller
from .evolution_options import ControllerEvolution
from .fitness import Case, Scorer, Trial
from .imitation import expected_gains, imitate
from .mutation import Mutator
from .options import RecipeOptions
from .pipeline_search import Search
from .policy_gradient import reinforce
from .sizes import Sizes

TABLE_PARTS = 4  # A checkpoint follows each.
FEATURES_PER_TABLE_CASE = 4  # Features cost no episode, and more of them keep the network from learning cases by heart.
STARTING_DESIGNS = 4
MUTATED_MIXES = 0.5
CONTROLLER_VALIDATIONS = 1

Step = tuple[str, Callable[[], None]]  # the stage's name, and what to do


@dataclass
class Recipe:
    """Each step changes `state`, and depends on nothing but that and the options."""

    options: RecipeOptions
    sizes: Sizes
    start: Policy
    newcomers: tuple[str, ...]  # operators that the starting policy did not know
    own_problems: Sequence[Problem] | None
    state: Checkpoint
    scorer: Scorer
    folder: Path
    board: Board

    def steps(self) -> list[Step]:
        stages = self.options.stages
        steps: list[Step] = [("prepare", self._find_targets)]
        if "schedule" in stages and "imitate" in stages and not self._tuning:
            steps.append(("schedule", self._schedule_mixes))
        if "search" in stages or "imitate" in stages:
            generations = self.sizes.generations if "search" in stages else 0
            steps += [("search", partial(self._search_generation, number)) for number in range(generations + 1)]
            steps += [("table", partial(self._fill_table, part)) for part in range(TABLE_PARTS)]
        if set(stages) - {"search"} and (self._tuning or "imitate" not in stages):
            steps.append(("validate", lambda: self._keep_if_best("start", self.start)))
        if "imitate" in stages:
            steps.append(("imitate", self._imitate))
        for number in range(1, self.sizes.rounds + 1):
            if "schedule" in stages:
                steps.append(("schedule", partial(self._schedule_designs, number)))
            if "controller" in stages:
                steps.append(("controller", partial(self._evolve_controller, number)))
            if "reinforce" in stages:
                steps.append(("reinforce", partial(self._reinforce, number)))
        return steps

    @property
    def _tuning(self) -> bool:
        return self.options.policy is not None

    def _rng(self, purpose: str, number: int = 0) -> np.random.Generator:
        return np.random.default_rng(episode_seed(self.options.seed, purpose, number))

    def _find_targets(self) -> None:
        if self.own_problems is not None:
            training, held_out = hold_out(self.own_problems, self.options.seed)
            self.state.targets = scout_targets([*training, *held_out], self.options.seed, self.scorer)

    @cached_property
    def _streams(self) -> tuple[Cases, Cases]:
        """Cases to train on, and cases to validate on."""
        seed = self.options.seed
        if self.own_problems is None:
            return generated_cases("train", seed), generated_cases("validation", seed)
        training, held_out = hold_out(self.own_problems, seed)
        return own_cases(training, seed, self.state.targets), own_cases(held_out, seed, self.state.targets)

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

    def _schedule_designs(self, number: int) -> None:
        policy = self._scheduled(number, lambda cases: design(self.state.policy, self.scorer.features(cases)))
        self._keep_if_best(f"schedule {number}", policy)

    def _scheduled(self, number: int, pipelines_for: Callable[[Sequence[Case]], list[Pipeline]]) -> Policy:
        """Each fit sees the episodes of the last two controllers, so that it corrects their own mistakes."""
        controller, size, rounds = self.state.policy.controller, self.sizes.hindsight_cases, self.sizes.hindsight_rounds
        earlier: list[Hindsight] = []
        for step in range(number * rounds, (number + 1) * rounds):
            cases = self._streams[0].take("schedule", size, step * size)
            trials = [Trial(*pair, controller) for pair in zip(cases, pipelines_for(cases), strict=True)]
            latest = self.scorer.hindsights(trials)
            controller, loss = fit_priorities(controller, earlier + latest, self._rng("priorities", step))
            self.board.scalar("schedule/loss", loss, step)
            earlier = latest
        return replace(self.state.policy, controller=controller)

    def _search_generation(self, generation: int) -> None:
        syntax = syntax_of(self.start.designer.tokens)
        controller = self.state.policy.controller
        search = Search(self._streams[0], self.scorer, syntax, self.sizes, controller, self.newcomers)
        population = search.advance(self.state.population, generation) if generation else search.open(self._starters())
        self.state.population = population
        means = population.scores.mean(axis=1)
        self.board.scalar("search/best_fitness", means[0], generation)
        self.board.scalar("search/elite_fitness", means.mean(), generation)
        lines = [f"{mean:.3f}  {pipeline}" for mean, pipeline in zip(means, population.elite, strict=True)]
        self.board.text("search/elite", "\n".join(lines), generation)
        if not generation:  # The best starters stay as finalists: they show what the search gained, and add variety.
            self.state.finalists = population.elite[: max(2 * self.sizes.finalists // 5, 1)]

    def _fill_table(self, part: int) -> None:
        """Score the finalists, and the starting policy, on cases that the search never saw."""
        state = self.state
        if not part:
            state.finalists = tuple(dict.fromkeys([*state.finalists, *state.population.veterans]))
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
        self.board.text("search/finalists", "\n".join(lines))
        tqdm.write("\n".join(["The best fixed pipelines, with their speed-up over the best starting one:", *lines[:3]]))

    def _imitate(self) -> None:
        cases = self._streams[0].take("table", FEATURES_PER_TABLE_CASE * self.sizes.table)
        features = self.scorer.features(cases)
        gains = expected_gains(features, self.state.table, [case.problem.identity for case in cases])
        choices = [self.state.finalists] * len(cases)
        if self._tuning:
            choices = [(*self.state.finalists, own) for own in design(self.start, features)]

        def report(step: int, surprise: float) -> None:
            self.board.scalar("imitate/loss", surprise, step)

        steps, rng = self.sizes.imitation_steps, self._rng("imitate")
        designer = imitate(self.start.designer, features, choices, gains, steps, rng, report)
        self._keep_if_best("imitate", replace(self.state.policy, designer=designer))

    def _evolve_controller(self, number: int) -> None:
        settings = ControllerEvolution(
            generations=self.sizes.controller_generations,
            population=self.sizes.controller_population,
            validate_every=-(-self.sizes.controller_generations // CONTROLLER_VALIDATIONS),
            validation_count=self.sizes.validation,
            seed=int(self._rng("controller", number).integers(2**31)),
        )
        training, validation = (replace(stream, seed=settings.seed) for stream in self._streams)
        folder = self.folder / f"controller-{number}"
        policy = evolve_controller(self.state.policy, training, validation, self.scorer.pool, folder, settings)
        self.scorer.episodes += settings.generations * settings.population * settings.episodes
        self._keep_if_best(f"controller {number}", policy)

    def _reinforce(self, number: int) -> None:
        size, updates = self.sizes.update_cases, range((number - 1) * self.sizes.updates, number * self.sizes.updates)
        batches = (self._streams[0].take("reinforce", size, update * size) for update in updates)

        def report(update: int, figures: dict[str, float]) -> None:
            for name, value in figures.items():
                self.board.scalar(f"reinforce/{name}", value, updates[update])

        policy = reinforce(self.state.policy, batches, self.scorer, self._rng("reinforce", number), report)
        self._keep_if_best(f"reinforce {number}", policy)

    def _keep_if_best(self, name: str, policy: Policy) -> None:
        """Every candidate meets the same validation cases. The next stage starts from the best."""
        state, entries = self.state, self.state.history["validation"]
        scores, pipelines = self._policy_fitness(policy, self._streams[1].take("validation", self.sizes.validation))
        gain = _speed_up(scores - (state.validated if entries else scores))
        kept = gain["speed_up"] >= 1
        self.board.scalar("validation/fitness", scores.mean(), len(entries))
        self.board.scalar("validation/distinct_pipelines", len(set(pipelines)), len(entries))
        change = f", speed-up {gain['speed_up']:.3f} ± {gain['standard_error']:.3f}: {'kept' if kept else 'dropped'}"
        tqdm.write(f"{name}: validation fitness {scores.mean():.3f}{change if entries else ''}")
        entries.append({"after": name, "fitness": float(scores.mean()), "kept": kept} | gain)
        if kept:
            state.policy, state.validated = policy, scores


def _speed_up(gains: Floats) -> dict[str, float]:
    """From paired differences of fitness."""
    speed_up = float(np.exp(gains.mean()))
    return {"speed_up": speed_up, "standard_error": speed_up * float(gains.std() / np.sqrt(len(gains)))}
