"""Named sets of problems."""

from collections.abc import Sequence

from .budgets import DEFAULT_BUDGET_PER_VARIABLE, read_budget
from .budgets import MAX_BUDGET as MAX_BUDGET
from .files import read_problems
from .problem import Problem
from .space import MAX_DIM as MAX_DIM


def resolve_budget(problem: Problem, budget: int | str | None) -> int:
    """The given budget, else the problem's own, else 2000 evaluations per variable."""
    if budget is None:
        return problem.budget or DEFAULT_BUDGET_PER_VARIABLE * problem.dim
    return read_budget(budget, problem.dim)


def suite(
    name: str, *, count: int | None = None, dims: Sequence[int] | None = None, seed: int = 0
) -> Sequence[Problem]:
    return [problem for problem in read_problems(name) if dims is None or problem.dim in dims][:count]
