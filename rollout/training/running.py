"""A training run: check the input, open the folder, and take the recipe's steps with a checkpoint after each."""

import copy
import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...agents.descent import one_torch_thread
from ...agents.policy import POLICY_FILE, Policy, extended, load_policy, pack, save_policy, untrained_designer
from ...agents.storage import write_atomically
from ...agents.vocabulary import operator_token, presets
from ...operators.pipeline import Pipeline
from ...operators.plugins import load_plugins
from ...operators.registry import all_operators
from ...problems.errors import InputError
from ...problems.problem import Problem
from ...problems.suites import function_suite, resolve_budget
from ..board import Board
from ..cluster import workers_pool
from .cases import MOST_OWN_PROBLEMS
from .checkpoint import Checkpoint
from .folder import CHECKPOINT_FILE, training_folder
from .options import RecipeOptions
from .recipe import Recipe
from .scoring import Scorer
from .sizes import Sizes

PORTFOLIO_FILE = "portfolio.txt"
RECORD_FILE = "record.json"


def train(options: RecipeOptions) -> Policy:
    """Run or resume the recipe in `options.out`, and return the policy that was best in validation."""
    sizes = Sizes.of(options)
    if options.seed < 0 or not options.stages:
        raise InputError("--seed must not be negative" if options.stages else "--stages names no stage")
    load_plugins(options.plugin)
    start, newcomers = _starting_policy(options)
    problems = _own_problems(options)
    settings = _settings(options, sizes, start)
    with (
        training_folder(options.out, settings) as folder,
        one_torch_thread(),
        workers_pool(options.workers, options.address) as pool,
        Board(folder / "tensorboard") as board,
    ):
        state = Checkpoint.load(folder) if (folder / CHECKPOINT_FILE).exists() else Checkpoint(start)
        board.text("settings", json.dumps(settings, indent=1))
        recipe = Recipe(options, sizes, start, newcomers, problems, state, Scorer(pool), folder, board)
        try:
            _take_steps(recipe, settings)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"the same command resumes the run in {folder}")
            raise
        return _export(recipe, settings)


def _take_steps(recipe: Recipe, settings: dict[str, Any]) -> None:
    state, steps = recipe.state, recipe.steps()
    with tqdm(total=len(steps), initial=state.steps_done, unit="step", disable=None) as bar:
        for stage, step in steps[state.steps_done :]:
            bar.set_description(stage)
            began, episodes = time.perf_counter(), recipe.scorer.episodes
            step()
            spent = {"seconds": round(time.perf_counter() - began, 1), "episodes": recipe.scorer.episodes - episodes}
            for unit, amount in spent.items():
                state.history[unit][stage] = round(state.history[unit].get(stage, 0) + amount, 1)
            state.steps_done += 1
            state.save(recipe.folder)
            _export(recipe, settings)
            recipe.board.scalar("progress/episodes", sum(state.history["episodes"].values()), state.steps_done)
            bar.update()


def _export(recipe: Recipe, settings: dict[str, Any]) -> Policy:
    """Write what is finished so far, in the forms that people use."""
    state, folder = recipe.state, recipe.folder
    record = {
        "settings": settings,
        "versions": {name: version(name) for name in ("optloom", "numpy", "numba", "torch")},
    }
    record |= state.history
    if recipe.options.policy is not None:
        record["started_from"] = recipe.start.record
    policy = replace(state.policy, record=record)
    write_atomically(folder / RECORD_FILE, json.dumps(record, indent=1).encode())
    if "finalists" in state.history:
        write_atomically(folder / PORTFOLIO_FILE, f"{state.history['finalists'][0]['pipeline']}\n".encode())
    if state.history["validation"]:
        save_policy(policy, folder / POLICY_FILE)
    return policy


def _starting_policy(options: RecipeOptions) -> tuple[Policy, tuple[str, ...]]:
    """The policy with a token for every registered operator, and the operators that need introducing."""
    examples = [Pipeline.parse(text) for text in options.pipeline]
    if options.policy is None:
        policy = Policy(untrained_designer(options.seed, examples))
        known = {name for name, operator in all_operators().items() if operator.builtin}
    else:
        policy = load_policy(options.policy)
        known = {name for name in all_operators() if operator_token(name) in policy.designer.tokens}
        policy = replace(policy, designer=extended(policy.designer, options.seed, examples))
    tokens = policy.designer.tokens
    return policy, tuple(sorted(name for name in all_operators().keys() - known if operator_token(name) in tokens))


def _own_problems(options: RecipeOptions) -> Sequence[Problem] | None:
    if options.problems is None:
        if options.budget is not None:
            raise InputError("--budget applies to your own --problems; generated ones vary their budgets")
        return None
    found = function_suite(options.problems, seed=options.seed)
    if not len(found):
        raise InputError(f"{options.problems} holds no problems")
    stride = -(-len(found) // MOST_OWN_PROBLEMS)
    problems = [copy.copy(problem) for problem in found[::stride]]
    for problem in problems:
        problem.budget = resolve_budget(problem, options.budget)
    return problems


def _digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:12]


def _described(source: str | Path) -> str:
    """A file by name and content, since its place decides nothing."""
    path = Path(source)
    return f"{path.name} ({_digest(path.read_bytes())})" if path.is_file() else str(source)


def _settings(options: RecipeOptions, sizes: Sizes, start: Policy) -> dict[str, Any]:
    """Whatever decides the result."""
    arrays, header = pack(start)
    weights = _digest(repr(header["tokens"]).encode(), *(arrays[name].tobytes() for name in sorted(arrays)))
    return {
        "seed": options.seed,
        "stages": sorted(set(options.stages)),
        "policy": options.policy and Path(options.policy).name,
        "problems": options.problems and _described(options.problems),
        "budget": options.budget,
        "plugins": [_described(path) for path in options.plugin],
        "pipelines": options.pipeline,
        "sizes": asdict(sizes),
        "starting weights and presets": _digest(weights.encode(), repr([*map(str, presets())]).encode()),
    }
