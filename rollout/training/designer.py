"""A training run: check the input, open the folder, and take the recipe's steps with a checkpoint after each."""

import json
import time
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from tqdm import tqdm

from ...agents.nn.optimizer import one_torch_thread
from ...agents.policy import POLICY_FILE, Policy, save_policy
from ...operators.plugins.discovery import load_plugins
from ...problems.atomic import write_atomically
from ...problems.errors import InputError
from ..cluster import workers_pool
from ..reporting.board import Board
from .checkpoint import Checkpoint
from .fitness import Scorer
from .folder import CHECKPOINT_FILE, training_folder
from .inputs import own_problems, run_settings, starting_policy
from .options import RecipeOptions
from .recipe import Recipe
from .sizes import Sizes

PORTFOLIO_FILE = "portfolio.txt"
RECORD_FILE = "record.json"


def train(options: RecipeOptions) -> Policy:
    """Run or resume the recipe in `options.out`, and return the policy that was best in validation."""
    sizes = Sizes.of(options)
    if options.seed < 0 or not options.stages:
        raise InputError("--seed must not be negative" if options.stages else "--stages names no stage")
    load_plugins(options.plugin)
    start, newcomers = starting_policy(options)
    problems = own_problems(options)
    settings = run_settings(options, sizes, start)
    with (
        training_folder(options.out, settings) as folder,
        one_torch_thread(),
        workers_pool(options.workers, options.address) as pool,
        Board(folder / "tensorboard") as board,
    ):
        state = Checkpoint.load(folder) if (folder / CHECKPOINT_FILE).exists() else Checkpoint(start)
        board.text("settings", json.dumps(settings, indent=1))
        recipe = Recipe(options, sizes, start, newcomers, problems, state, Scorer(pool), folder, board)
        _take_steps(recipe, settings)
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
