"""Budgets, as counts of evaluations or as counts per variable."""

import numbers
import re

from .errors import InputError

MAX_BUDGET = 10**9
DEFAULT_BUDGET_PER_VARIABLE = 2000

_BUDGET = re.compile(r"(\d[\d_]*(?:\.\d*)?(?:e\+?\d+)?)\s*(\*?\s*d)?", re.IGNORECASE | re.ASCII)


def read_budget(budget: int | float | str, dim: int) -> int:
    """5000, 1e4, "5000" or "2000D" as a count of evaluations."""
    written = _BUDGET.fullmatch(budget.strip()) if isinstance(budget, str) else None
    count: float
    if written:
        count = float(written[1].replace("_", "")) * (dim if written[2] else 1)
    elif isinstance(budget, numbers.Real) and not isinstance(budget, bool):
        count = budget
    else:
        raise InputError(f"the budget {budget!r:.40} is neither a count, such as 5000, nor one per variable, as 2000D")
    if count > MAX_BUDGET:
        raise InputError(f"the budget is above the limit of {MAX_BUDGET:,} evaluations")
    if not count >= 1 or count != int(count):
        raise InputError(f"the budget must be a whole number of evaluations, 1 or more, not {budget!r:.40}")
    return int(count)
