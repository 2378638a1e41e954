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
from ...agents.designer.search_features import SEARCH_FEATURES
from ...agents.designer.vocabulary import presets
from ...agents.designing import bounded_features, design
from ...agents.nn.storage import Arrays
from ...agents.policy import Designer, Policy, extended, with_scales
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
from .forks import Forking, fork_episode
from .imitation import BLIND_FEATURES, Experience, fitted_values, group_of, imitate, imitated_odds
from .loop import train
from .offers import offered
from .options import ControllerEvolution, DesignerOptions
from .pipeline_search import PipelineSearch, Population
from .sizes import Sizes
from .verdicts import Gain, Jury
from .workspace import Workspace

TABLE_PARTS = 4  # A checkpoint follows each.
FEATURES_PER_TABLE_CASE = 4  # Features cost no episode, and more of them keep the network from learning cases by heart.
STARTING_DESIGNS = 4
SCALE_CASES = 200
FINALISTS_FORKED = 5
FORKS_WORK = 3000  # times the root of an episode's
FIRST_RATE, LATER_RATE = 6e-3, 4e-3  # of imitation
QUICK_IMITATION = 0.25  # of its steps, within a round
LOYALTY = 0.05  # In fine-tuning, the nats of speed-up that a change of design must promise.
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
    table: Floats = field(default_factory=_nothing)  # (finalists, cases)
    validated: Floats = field(default_factory=_nothing)  # the policy's fitness on each validation case
    # Of the `reinforce` stage.
    experience: Experience = field(default_factory=Experience)
    values: list[Arrays] = field(default_factory=list)
    iterations: int = 0
    learner: Designer | None = None  # in the middle of a round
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

    def _starters(self) -> list[Pipeline]:
        designs = []
        if self._tuning:
            found = design(self.start, self.scorer.features(self._streams[0].take("search", self.sizes.window)))
            designs = sorted(dict.fromkeys(found), key=found.count, reverse=True)[:STARTING_DESIGNS]
        syntax = syntax_of(self.start.designer.tokens)
        expressed = map(syntax.express, [*designs, *map(Pipeline.parse, self.options.pipeline), *presets()])
        return [pipeline for pipeline in dict.fromkeys(expressed) if pipeline is not None]

    def _schedule_mixes(self) -> None:
        """A first controller, so that the search judges each pipeline as it will be run. Zeros, if those do better."""
        rng = self._rng("schedule")
        mixes = [mix for mix in map(Pipeline.parse, MIXES) if len(mix.islands) > 1]

        def drawn(cases: Sequence[Case]) -> list[Pipeline]:
            return [mixes[rng.choice(np.flatnonzero(row))] for row in offered(mixes, self.scorer.features(cases))]

        policy, cases = self._scheduled(0, drawn), self._streams[1].take("schedule", self.sizes.validation)
        zeros = {name: weights * (name == "hidden") for name, weights in (policy.controller or {}).items()}
        pairs = list(zip(cases, drawn(cases), strict=True))
        fitted, plain = (
            self.scorer.fitness([Trial(*pair, own) for pair in pairs]) for own in (policy.controller, zeros)
        )
        tqdm.write(f"schedule: speed-up {Gain.of(fitted - plain, cases)} on mixes of islands")
        self.state.policy = policy if fitted.mean() >= plain.mean() else replace(policy, controller=zeros)

    def _schedule_designs(self, number: int) -> Policy:
        return self._scheduled(number, lambda cases: self.scorer.play(self.state.policy, cases)[1])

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
        """Score the finalists on cases that the search never saw."""
        state = self.state
        if not part:
            state.finalists = tuple(dict.fromkeys([*state.finalists, *state.population.hall_of_fame]))
            state.finalists = state.finalists[: self.sizes.finalists]
        first, last = (self.sizes.table * end // TABLE_PARTS for end in (part, part + 1))
        cases = self._streams[0].take("table", last - first, first)
        columns = self.scorer.table(state.finalists, cases, state.policy.controller)
        state.table = np.hstack([state.table, columns]) if part else columns
        if part == TABLE_PARTS - 1:
            self._rank_finalists()

    def _rank_finalists(self) -> None:
        table = self.state.table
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

    def _group(self, case: Case) -> int:
        return group_of(case.problem.family if self.own_problems is None else case.problem.identity)

    def _imitate(self) -> Policy:
        """A designer of first designs alone, from the table."""
        state, designer, rng = self.state, self.start.designer, self._rng("imitate")
        cases = self._streams[0].take("table", FEATURES_PER_TABLE_CASE * self.sizes.table)
        features = np.pad(
            bounded_features(designer, self.scorer.features(cases)), [(0, 0), (0, len(SEARCH_FEATURES) + 1)]
        )
        returns = np.full((len(cases), len(state.finalists)), np.nan, np.float32)
        returns[: self.sizes.table] = state.table.T
        groups = np.array(list(map(self._group, cases)))
        experience = Experience(features.astype(np.float32), returns, np.full(len(cases), -1), groups)
        values, _ = fitted_values(
            experience, state.finalists, self.scorer.pool, self.options.blind, self.own_problems is not None, rng
        )
        unseen = {*designer.features} - {*BLIND_FEATURES} if self.options.blind else ()
        designer = designer.without(*SEARCH_FEATURES, *unseen)
        steps, report = self.sizes.imitation_steps // 2 or 1, partial(self.workspace.log, "imitate")
        odds = imitated_odds(experience, state.finalists, values, self.options.blind, 0.0, rng)
        return replace(state.policy, designer=imitate(designer, *odds, state.finalists, steps, FIRST_RATE, rng, report))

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

    def _with_all_tokens(self, designer: Designer) -> Designer:
        """One from a checkpoint of version 1 lacks the newer operators and features."""
        return extended(designer, self.options.seed, map(Pipeline.parse, self.options.pipeline))

    def _repertoire(self) -> list[Pipeline]:
        """What forks choose among: the starting policy's pipelines or else the mixes, and the best of the search."""
        texts = [*(self.start.designer.drafts or MIXES), *self.options.pipeline]
        texts += [row["pipeline"] for row in self.state.history.get("finalists", ())[:FINALISTS_FORKED]]
        expressed = map(syntax_of(self.start.designer.tokens).express, map(Pipeline.parse, texts))
        return [pipeline for pipeline in dict.fromkeys(expressed) if pipeline is not None]

    def _reinforce(self, number: int) -> Policy | None:
        """One iteration: fork the latest designer's episodes, fit values to all forks so far, and imitate them.

        The step is repeated while `state.learner` holds that designer.
        """
        state, sizes, repertoire, rng = (
            self.state,
            self.sizes,
            self._repertoire(),
            self._rng("reinforce", self.state.iterations),
        )
        policy = replace(state.policy, designer=state.learner or self._with_all_tokens(state.policy.designer))
        cases = self._streams[0].take("reinforce", sizes.update_cases, state.iterations * sizes.update_cases)
        forking = self.scorer.pool.share(Forking(policy, repertoire, state.values, plugin_features()))
        found = self.scorer.map(fork_episode, cases, [FORKS_WORK * case.work**0.5 for case in cases], forking)
        parts = [
            Experience(features, returns, np.array(designed, np.int64), np.full(len(designed), self._group(case)))
            for case, (features, returns, designed) in zip(cases, found, strict=True)
        ]
        self.scorer.episodes += len(cases) + sum(int(np.isfinite(part.returns).sum()) for part in parts)
        state.experience, state.iterations = Experience.joined([state.experience, *parts]), state.iterations + 1
        state.values, gains = fitted_values(
            state.experience, repertoire, self.scorer.pool, self.options.blind, self.own_problems is not None, rng
        )
        self.workspace.log("reinforce", state.iterations, gains | {"states": len(state.experience.groups)})
        last, designer = state.iterations % sizes.updates == 0, policy.designer
        if state.values:
            steps = max(round(sizes.imitation_steps * (1 if last else QUICK_IMITATION)), 1)
            odds = imitated_odds(
                state.experience, repertoire, state.values, self.options.blind, LOYALTY * self._tuning, rng
            )
            designer = imitate(designer, *odds, repertoire, steps, LATER_RATE, rng, lambda *_: None)
        state.learner = None if last else designer
        return replace(policy, designer=designer) if last else None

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
        scores, pipelines = self.scorer.play(policy, cases)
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
