"""`optloom train trees`: workers sample subtrees, and the driver keeps the best and learns."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from ...agents.policy import POLICY_FILE
from ...agents.trees.learner import TreeLearner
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
from ..storage.solutions import file_stems
from .checkpoint import State, Validation
from .loop import Progress
from .options import TreeOptions
from .workspace import Workspace

MAX_RULE_SETS = 100
TREES_FOLDER = "trees"
_GENERATED_SIZES = (300, 700, 1500)
_JOBS_PER_VALIDATION = 32  # for each rule set


class TreeTrainer:
    """A step is a round of the search on every rule set. The score is the mean reward of whole sampled trees."""

    kind = "tree checkpoint"

    def __init__(self, options: TreeOptions, workspace: Workspace) -> None:
        method = read_method(options.pipeline, options.policy)
        if method.builder != "learned":
            raise InputError(f"{method.builder} has nothing to train: run it with `optloom rollout`")
        problems, budget = _rule_sets(options.problems, options.seed), options.budget
        self.budgets = [own.budget if budget is None else read_budget(budget, own.dim) for own in problems]
        own_settings = {"shards": options.shards, "seed": options.seed, "problems": [own.digest() for own in problems]}
        self.settings = method.settings | own_settings
        self.workspace, self.learner = workspace, TreeLearner(problems, method, options.seed, options.shards)
        self.searches = dict(zip(file_stems(own.name for own in problems), self.learner.searches, strict=True))
        self.trees: dict[str, list[Tree]] = {}  # each set's, best first, once the training is finished

    @property
    def _constructions(self) -> int:
        return sum(search.constructions for search in self.learner.searches)

    def progress(self, best: Validation) -> Progress:
        finished, done = self.learner.is_done(self.budgets), self._constructions
        due = finished or self.learner.rounds % max(_JOBS_PER_VALIDATION // self.learner.jobs, 1) == 0
        return Progress(done, done if finished else max(sum(self.budgets), done + 1), due, "constructions")

    def _on_workers(self, function: Callable[..., Sampled], calls: list[tuple[Any, ...]]) -> list[Sampled]:
        return deepcopy(self.workspace.pool.map(_on_copies, [(function, *arguments) for arguments in calls]))

    def step(self) -> None:
        figures = self.learner.advance(self.budgets, self._on_workers)
        self.workspace.log("samples", self._constructions, figures)
        for stem, search in self.searches.items():
            if search.improvements:
                accesses, size, updates = search.front.ranked()[0]
                figures = {"best_cost": search.front.best_cost, "trade_offs": len(search.front.held)}
                figures |= {"accesses": accesses, "bytes_per_rule": size / search.problem.dim, "update_cost": updates}
                for name, value in figures.items():
                    self.workspace.log(name, search.constructions, {stem: value})

    def validate(self) -> Validation:
        score = self.learner.mean_reward(self._on_workers)
        self.workspace.log("validation", self._constructions, {"score": score})
        return Validation(self.learner.weights, self._constructions, score)

    def state(self) -> State:
        return self.learner.state()

    def restore(self, state: State) -> None:
        self.learner.restore(*state)

    def export(self, best: Validation) -> None:
        spent = {search.problem.name: search.constructions for search in self.learner.searches}
        record = self.workspace.record | {"constructions": spent, "step": best.step, "validation": best.score}
        save_tree_policy(self.workspace.folder / POLICY_FILE, best.weights, record)
        if self.learner.is_done(self.budgets):  # Growing the trees from their plans takes too long for every round.
            self.trees = {stem: _save_trees(own, self.workspace.folder, stem) for stem, own in self.searches.items()}

    def report(self, best: Validation) -> int:
        folder = self.workspace.folder
        for stem, trees in self.trees.items():
            if trees:
                print(f"{folder / TREES_FOLDER / stem}.json: {trees[0]}, and {len(trees) - 1} other trade-offs")
            else:
                print(f"{stem}: no tree was finished within the cap on size; raise --budget, or cap in --pipeline")
        print(f"The policy is in {folder / POLICY_FILE}")
        return 0 if all(self.trees.values()) else 1


def _rule_sets(names: Sequence[str], seed: int) -> list[RuleSet]:
    if list(names) == ["generated"]:
        return [generated_rules(style, rules, seed) for style in STYLES for rules in _GENERATED_SIZES]
    problems, kind, _ = choose_problems(names, None, None, 0)
    if kind != TREES:
        raise InputError(f"--problems takes rule files or `generated`, not {kind.plural}")
    if len(problems) > MAX_RULE_SETS:
        raise InputError(f"one policy trains on at most {MAX_RULE_SETS} rule sets at a time, not {len(problems):,}")
    return list(problems)


def _on_copies(function: Callable[..., Sampled], *arguments: Any) -> Sampled:
    """Ray hands over read-only arrays, for which every kernel would be compiled again."""
    return function(*deepcopy(arguments))


def _save_trees(search: TreeSearch, folder: Path, stem: str) -> list[Tree]:
    """As `STEM.json`, `STEM.2.json` and so on. Those of a shorter training go, since they may have been beaten."""
    trees = search.trees() if search.improvements else []
    paths = [folder / TREES_FOLDER / tree_file(stem, n) for n in range(1, len(trees) + 1)]
    for path, tree in zip(paths, trees, strict=True):
        write_atomically(path, tree.to_json())
    number = max(len(trees), 1) + 1
    while (beaten := folder / TREES_FOLDER / tree_file(stem, number)).exists():
        beaten.unlink()
        number += 1
    return trees
