"""`optloom train trees`: workers sample subtrees, and the driver keeps the best and learns."""

import json
from collections.abc import Callable, Sequence
from copy import deepcopy
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...agents.nn.storage import load_arrays, save_arrays
from ...agents.policy import POLICY_FILE
from ...agents.trees.learner import Training
from ...agents.trees.network import save_tree_policy
from ...agents.trees.options import read_method
from ...agents.trees.sampler import Sampled
from ...agents.trees.search import TreeSearch
from ...problems.atomic import write_atomically
from ...problems.budgets import read_budget
from ...problems.errors import InputError
from ...problems.kinds import TREES, tree_file
from ...problems.packets import RuleSet, Tree, generated_rules
from ...problems.packets.generator import STYLES
from ...problems.selection import choose_problems
from ..cluster import Pool, check_workers, workers_pool
from ..reporting.board import Board
from ..storage.solutions import file_stems
from .folder import CHECKPOINT_FILE, training_folder
from .tree_options import TreeOptions

MAX_SHARDS, MAX_RULE_SETS = 256, 100
TREES_FOLDER = "trees"
_KIND = "tree checkpoint"
_GENERATED_SIZES = (300, 700, 1500)


def main(options: TreeOptions) -> int:
    found = train_trees(options)
    for stem, trees in found.items():
        if trees:
            print(f"{options.out / TREES_FOLDER / stem}.json: {trees[0]}, and {len(trees) - 1} other trade-offs")
        else:
            print(f"{stem}: no tree was finished within the cap on size; raise --budget, or cap in --pipeline")
    print(f"The policy is in {options.out / POLICY_FILE}")
    return 0 if all(found.values()) else 1


def train_trees(options: TreeOptions) -> dict[str, list[Tree]]:
    """Run or resume the training in `options.out`. Returns each set's trees, best first, by their files' stem."""
    method = read_method(options.pipeline, options.policy)
    if method.builder != "learned":
        raise InputError(f"{method.builder} has nothing to train: run it with `optloom rollout`")
    if not 1 <= options.shards <= MAX_SHARDS:
        raise InputError(f"--shards must be from 1 to {MAX_SHARDS}, not {options.shards}")
    if options.seed < 0:
        raise InputError("--seed must not be negative")
    check_workers(options.workers, options.address)
    problems = _rule_sets(options.problems, options.seed)
    budgets = [own.budget if options.budget is None else read_budget(options.budget, own.dim) for own in problems]
    settings = method.settings | {"shards": options.shards, "seed": options.seed}
    settings["problems"] = [problem.digest() for problem in problems]
    stems = file_stems(problem.name for problem in problems)
    with training_folder(options.out, settings) as folder:
        training = Training(problems, method, options.seed, options.shards)
        if (folder / CHECKPOINT_FILE).exists():
            training.restore(*load_arrays(folder / CHECKPOINT_FILE, _KIND))
        if not training.is_done(budgets):
            with workers_pool(options.workers, options.address) as pool, Board(folder / "tensorboard") as board:
                board.text("settings", json.dumps(settings, indent=1))
                _train(training, budgets, stems, pool, folder, board, settings)
        _save_policy(training, folder, settings)
        return {stem: _save_trees(own, folder, stem) for stem, own in zip(stems, training.searches, strict=True)}


def _rule_sets(names: Sequence[str], seed: int) -> list[RuleSet]:
    if list(names) == ["generated"]:
        return [generated_rules(style, rules, seed) for style in STYLES for rules in _GENERATED_SIZES]
    problems, kind, _ = choose_problems(names, None, None, 0)
    if kind != TREES:
        raise InputError(f"--problems takes rule files or `generated`, not {kind.plural}")
    if len(problems) > MAX_RULE_SETS:
        raise InputError(f"one policy trains on at most {MAX_RULE_SETS} rule sets at a time, not {len(problems):,}")
    return list(problems)


def _train(
    training: Training,
    budgets: list[int],
    stems: list[str],
    pool: Pool,
    folder: Path,
    board: Board,
    settings: dict[str, Any],
) -> None:
    def on_workers(function: Callable[..., Sampled], calls: list[tuple[Any, ...]]) -> list[Sampled]:
        return deepcopy(pool.map(_on_copies, [(function, *arguments) for arguments in calls]))

    def done() -> int:
        return sum(search.constructions for search in training.searches)

    with tqdm(total=sum(budgets), initial=done(), unit=" constructions", disable=None) as bar:
        while not training.is_done(budgets):
            for name, value in training.advance(budgets, on_workers).items():
                board.scalar(f"samples/{name}", value, done())
            for stem, search in zip(stems, training.searches, strict=True):
                _show(search, stem, board)
            save_arrays(folder / CHECKPOINT_FILE, *training.state(), _KIND)
            _save_policy(training, folder, settings)
            bar.update(done() - bar.n)


def _on_copies(function: Callable[..., Sampled], *arguments: Any) -> Sampled:
    """Ray hands over read-only arrays, for which every kernel would be compiled again."""
    return function(*deepcopy(arguments))


def _show(search: TreeSearch, stem: str, board: Board) -> None:
    if search.improvements:
        accesses, size, updates = search.front.ranked()[0]
        figures = {"best_cost": search.front.best_cost, "trade_offs": len(search.front.held)}
        figures |= {"accesses": accesses, "bytes_per_rule": size / search.problem.dim, "update_cost": updates}
        for name, value in figures.items():
            board.scalar(f"{name}/{stem}", value, search.constructions)


def _save_policy(training: Training, folder: Path, settings: dict[str, Any]) -> None:
    record = {
        "settings": settings,
        "constructions": {search.problem.name: search.constructions for search in training.searches},
        "versions": {name: version(name) for name in ("optloom", "numpy", "torch")},
    }
    save_tree_policy(folder / POLICY_FILE, training.weights, record)


def _save_trees(search: TreeSearch, folder: Path, stem: str) -> list[Tree]:
    """As `STEM.json`, `STEM.2.json` and so on. Those of a shorter run go, since they may have been beaten."""
    trees = search.trees() if search.improvements else []
    paths = [folder / TREES_FOLDER / tree_file(stem, n) for n in range(1, len(trees) + 1)]
    for path, tree in zip(paths, trees, strict=True):
        write_atomically(path, tree.to_json())
    number = max(len(trees), 1) + 1
    while (beaten := folder / TREES_FOLDER / tree_file(stem, number)).exists():
        beaten.unlink()
        number += 1
    return trees
