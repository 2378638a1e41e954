"""What a training run starts from: its policy, its problems, and the settings that a resumed run must share."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...agents.designer.vocabulary import operator_token, presets
from ...agents.policy import Policy, extended, load_policy, pack, untrained_designer
from ...operators.pipeline.registry import all_operators
from ...operators.pipeline.text import Pipeline
from ...problems.errors import InputError
from ...problems.problem import Problem
from ...problems.suites import function_suite, resolve_budget
from .cases import MOST_OWN_PROBLEMS
from .folder import kept_settings
from .options import RecipeOptions
from .sizes import Sizes


def starting_policy(options: RecipeOptions) -> tuple[Policy, tuple[str, ...]]:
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


def own_problems(options: RecipeOptions) -> Sequence[Problem] | None:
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


def run_settings(options: RecipeOptions, sizes: Sizes, start: Policy) -> dict[str, Any]:
    """Whatever decides the result."""
    arrays, header = pack(start)
    weights = _digest(repr(header["tokens"]).encode(), *(arrays[name].tobytes() for name in sorted(arrays)))
    starters = repr([*map(str, presets())])
    return {
        "seed": options.seed,
        "stages": sorted(set(options.stages)),
        "policy": options.policy and Path(options.policy).name,
        "problems": options.problems and _described(options.problems),
        "budget": options.budget,
        "plugins": [_described(path) for path in options.plugin],
        "pipelines": options.pipeline,
        "sizes": asdict(sizes),
    } | (_start_in_0_1(options.out) or {"starting point": _digest(weights.encode(), starters.encode())})


def _start_in_0_1(folder: Path) -> dict[str, Any]:
    """Version 0.1.0 had other presets, so a run that it began goes on under the digest that it stored."""
    return {name: value for name, value in kept_settings(folder).items() if name == "starting weights and presets"}
