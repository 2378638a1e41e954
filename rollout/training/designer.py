"""`optloom train`: trains a designer and its controller by the recipe, from nothing or from a policy."""

import copy
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...agents.designer.vocabulary import operator_token, presets
from ...agents.designing import check_features
from ...agents.nn.optimizer import one_torch_thread
from ...agents.nn.storage import under_prefix, with_prefix
from ...agents.policy import POLICY_FILE, Policy, extended, load_policy, pack, save_policy, unpack, untrained_designer
from ...operators.pipeline.registry import all_operators
from ...operators.pipeline.text import Pipeline
from ...operators.plugins.discovery import load_plugins
from ...problems.atomic import write_atomically
from ...problems.errors import InputError
from ...problems.problem import Problem
from ...problems.suites import function_suite, resolve_budget
from .cases import MOST_OWN_PROBLEMS
from .checkpoint import CHECKPOINT_FILE, State, Validation, digest, kept_settings
from .imitation import FOLDS, Experience
from .loop import Progress
from .options import DEFAULT_STAGES, DesignerOptions
from .pipeline_search import Population
from .recipe import VERDICTS, Recipe, RecipeState
from .sizes import Sizes
from .verdicts import verdict_text
from .workspace import Workspace

PORTFOLIO_FILE = "portfolio.txt"
RECORD_FILE = "record.json"


class DesignerTrainer:
    """A step is one of the recipe's. The score is the mean fitness on the validation cases."""

    kind = "training checkpoint"

    def __init__(self, options: DesignerOptions, workspace: Workspace) -> None:
        load_plugins(options.plugin)
        problems = _own_problems(options)  # Their file may declare plug-ins too.
        start, newcomers = _starting_policy(options)
        options, sizes = _planned(options)
        self.workspace, self.settings = workspace, _settings(options, sizes, start)
        self.recipe = Recipe(options, sizes, start, newcomers, problems, RecipeState(start), workspace)
        self.steps = self.recipe.steps()
        self.candidate: Policy | None = None  # from the last step, until it is validated

    def progress(self, best: Validation) -> Progress:
        done, total = self.recipe.state.steps_done, len(self.steps)
        return Progress(done, total, self.candidate is not None, self.steps[min(done, total - 1)][0])

    def step(self) -> None:
        state = self.recipe.state
        state.steps_done += 1
        with self._accounted(), one_torch_thread():
            self.candidate = self.steps[state.steps_done - 1][1]()
        state.steps_done -= state.learner is not None

    def validate(self) -> Validation:
        state, candidate, self.candidate = self.recipe.state, self.candidate, None
        if candidate is not None:  # There is none after a checkpoint of version 1, whose policy is its best.
            with self._accounted():
                self.recipe.validate(self.steps[state.steps_done - 1][0], candidate)
        # The recipe has chosen what to keep. The score never falls, so the loop follows that choice.
        fitness = [entry["fitness"] for entry in state.history["validation"] if entry["kept"]]
        return Validation(pack(state.policy)[0], state.steps_done, max(fitness)) if fitness else Validation()

    @contextmanager
    def _accounted(self) -> Iterator[None]:
        """Charge episodes and seconds to the stage of the latest step."""
        state, scorer = self.recipe.state, self.recipe.scorer
        stage, began, episodes = self.steps[state.steps_done - 1][0].split()[0], time.perf_counter(), scorer.episodes
        yield
        for unit, amount in (("seconds", time.perf_counter() - began), ("episodes", scorer.episodes - episodes)):
            state.history[unit][stage] = round(state.history[unit].get(stage, 0) + amount, 1)
        self.workspace.log("progress", state.steps_done, {"episodes": sum(state.history["episodes"].values())})

    def state(self) -> State:
        state, population = self.recipe.state, self.recipe.state.population
        weights, header = pack(state.policy)
        arrays = with_prefix("policy", weights) | with_prefix("targets", state.targets)
        arrays |= {"scores": population.scores, "table": state.table, "validated": state.validated}
        record = {"policy": header, "steps_done": state.steps_done, "history": state.history, "tried": population.tried}
        record["plugin_trials"], record["iterations"] = population.plugin_trials, state.iterations
        arrays |= with_prefix("experience", vars(state.experience))
        for fold, values in enumerate(state.values):
            arrays |= with_prefix(f"values {fold}", values)
        if state.learner:
            weights, record["learner"] = pack(Policy(state.learner))
            arrays |= with_prefix("learner", weights)
        groups = {"elite": population.elite, "hall_of_fame": population.hall_of_fame, "finalists": state.finalists}
        return arrays, record | {name: [str(pipeline) for pipeline in group] for name, group in groups.items()}

    def restore(self, state: State) -> None:
        (arrays, record), source = state, self.workspace.folder / CHECKPOINT_FILE
        groups = {name: tuple(map(Pipeline.parse, record[name])) for name in ("elite", "hall_of_fame", "finalists")}
        trials = {text: (seen, fitness) for text, (seen, fitness) in record.get("plugin_trials", {}).items()}
        searched = groups["elite"], arrays["scores"], groups["hall_of_fame"], tuple(record["tried"]), trials
        self.recipe.state = RecipeState(
            policy=unpack(under_prefix("policy", arrays), record["policy"], source),
            steps_done=int(record["steps_done"]),
            targets=under_prefix("targets", arrays),
            population=Population(*searched),
            finalists=groups["finalists"],
            table=arrays["table"],
            validated=arrays["validated"],
            experience=Experience(**under_prefix("experience", arrays)),
            values=[values for fold in range(FOLDS) if (values := under_prefix(f"values {fold}", arrays))],
            iterations=int(record.get("iterations", 0)),
            learner=unpack(under_prefix("learner", arrays), record["learner"], source).designer
            if "learner" in record
            else None,
            history=record["history"],
        )
        start, scales = self.recipe.start, self.recipe.state.policy.designer.scales
        self.recipe.start = replace(start, designer=replace(start.designer, scales=scales))

    def export(self, best: Validation) -> None:
        recipe, folder = self.recipe, self.workspace.folder
        record = self.workspace.record | recipe.state.history
        if recipe.options.policy is not None:
            record["started_from"] = recipe.start.record
        write_atomically(folder / RECORD_FILE, json.dumps(record, indent=1).encode())
        if "finalists" in record:
            write_atomically(folder / PORTFOLIO_FILE, f"{record['finalists'][0]['pipeline']}\n".encode())
        if best.weights:
            save_policy(
                unpack(best.weights, pack(recipe.state.policy)[1] | {"made": record}, folder), folder / POLICY_FILE
            )

    def report(self, best: Validation) -> int:
        history = self.recipe.state.history
        for verdict in history.get(VERDICTS, ()):
            print(verdict_text(verdict))
        changes = [entry for entry in history["validation"] if entry["kept"] and entry["after"] != "start"]
        if self.recipe.options.policy is not None and best.weights and not changes:
            print("No stage showed a gain on the held-out problems, so the policy designs and steers as it did before.")
        for name, what in ((PORTFOLIO_FILE, "The best fixed pipeline"), (POLICY_FILE, "The policy")):
            if (self.workspace.folder / name).exists():
                print(f"{what} is in {self.workspace.folder / name}")
        return 0


def _planned(options: DesignerOptions) -> tuple[DesignerOptions, Sizes]:
    """The stages and their sizes. A training keeps its controller stage and rounds; one of 0.2.0 keeps all sizes."""
    kept = kept_settings(options.out)
    if options.stages == DEFAULT_STAGES and (options.controller_effort or "controller" in kept.get("stages", ())):
        options = replace(options, stages=(*DEFAULT_STAGES, "controller"))
    rounds = options.rounds or (2 if options.policy is None else 1)
    begun = kept.get("sizes", {})
    sizes = Sizes.of(options, min(rounds, begun.get("rounds", rounds)))
    return replace(options, rounds=rounds), Sizes(**begun) if "starting point" in kept else sizes


def _starting_policy(options: DesignerOptions) -> tuple[Policy, tuple[str, ...]]:
    """The policy with every registered operator and feature, and the operators that need introducing."""
    examples = [Pipeline.parse(text) for text in options.pipeline]
    if options.policy is None:
        policy = Policy(extended(untrained_designer(options.seed, examples)))
        known = {name for name, operator in all_operators().items() if operator.builtin}
    else:
        policy = load_policy(options.policy)
        check_features(policy.designer)
        known = {name for name in all_operators() if operator_token(name) in policy.designer.tokens}
        policy = replace(policy, designer=extended(policy.designer, options.seed, examples))
    tokens = policy.designer.tokens
    return policy, tuple(sorted(name for name in all_operators().keys() - known if operator_token(name) in tokens))


def _own_problems(options: DesignerOptions) -> Sequence[Problem] | None:
    if options.problems is None:
        return None
    found = function_suite(options.problems, seed=options.seed)
    if not len(found):
        raise InputError(f"{options.problems} holds no problems")
    stride = -(-len(found) // MOST_OWN_PROBLEMS)
    problems = [copy.copy(problem) for problem in found[::stride]]
    for problem in problems:
        problem.budget = resolve_budget(problem, options.budget)
    return problems


def _described(source: str | Path) -> str:
    """A file by name and content, since its place decides nothing."""
    path = Path(source)
    return f"{path.name} ({digest(path.read_bytes())})" if path.is_file() else str(source)


def _settings(options: DesignerOptions, sizes: Sizes, start: Policy) -> dict[str, Any]:
    """Whatever decides the result."""
    arrays, header = pack(start)
    weights = digest(repr(header["tokens"]).encode(), *(arrays[name].tobytes() for name in sorted(arrays)))
    origin = {"starting point and presets": digest(weights.encode(), repr([*map(str, presets())]).encode())}
    # 0.2.0 knew fewer operators, so its digest cannot match. From nothing, the other settings decide the start.
    if options.policy is None and (earlier := kept_settings(options.out).get("starting point")):
        origin = {"starting point": earlier}
    return (
        {
            "seed": options.seed,
            "stages": sorted(set(options.stages)),
            "policy": options.policy and Path(options.policy).name,
            "problems": options.problems and _described(options.problems),
            "budget": options.budget,
            "plugins": [_described(path) for path in options.plugin],
            "pipelines": options.pipeline,
            "sizes": asdict(sizes),
        }
        | origin
        | ({"blind": True} if options.blind else {})
    )
