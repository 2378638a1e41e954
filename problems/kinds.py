"""The kinds of problem, and how the progress of each is measured."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .arrays import Floats
from .digests import BOX_DIGEST, class_digest, value_digest
from .measures import TARGET_ERRORS, Trace, area

if TYPE_CHECKING:
    from .packets import RuleSet
    from .problem import Problem
    from .routing.problem import Routing

Construction: TypeAlias = "Routing | RuleSet"
AnyProblem: TypeAlias = "Problem | Routing | RuleSet"

TARGET_GAPS = np.logspace(2, -3, 51)  # percent


@dataclass(frozen=True)
class Kind:
    """A function is searched point by point, and its error is a difference of costs.

    Routes and trees are built whole. Their error is the gap in percent to a best known cost, which can be beaten.
    """

    name: str  # as run folders store it
    plural: str
    size: str  # what `dim` counts
    built: bool
    facts: tuple[str, ...] = ()  # what tables say of a solution, beside its cost

    @property
    def steps(self) -> str:
        """What the budget counts."""
        return "constructions" if self.built else "evaluations"

    @property
    def error(self) -> str:
        return "gap" if self.built else "error"

    @property
    def content(self) -> str:
        """What a problem's digest covers."""
        return "the data or rules" if self.built else "the definition or bounds"

    @property
    def targets(self) -> Floats:
        return TARGET_GAPS if self.built else TARGET_ERRORS

    def error_unit(self, optimum: float) -> float:
        """The difference of costs that counts as an error of 1."""
        return (abs(optimum) or 1.0) / 100 if self.built else 1.0

    def step_unit(self, dim: int) -> int:
        """The steps that count as one in scores and on axes. A construction already grows with its problem."""
        return 1 if self.built else dim

    def digest(self, problem: Any) -> str:
        if not self.built:
            return BOX_DIGEST + value_digest(problem.space.table[[0, 1, 4, 5]])
        rules = getattr(problem, "rules", None)
        return str(problem.digest()) + (class_digest(rules) if isinstance(rules, type) else "")

    def hits(self, trace: Trace, optimum: float) -> Floats:
        return trace.hits(optimum, self.targets * self.error_unit(optimum))

    def score(self, trace: Trace, optimum: float | None, dim: int, budget: int) -> float | None:
        return None if optimum is None else area(self.hits(trace, optimum), self.step_unit(dim), budget)


FUNCTIONS = Kind("functions", "functions", "dim", built=False)
ROUTES = Kind("routes", "routing problems", "tasks", built=True, facts=("routes",))
TREES = Kind("trees", "rule sets", "rules", built=True, facts=("accesses", "bytes_per_rule", "update_cost"))
KINDS = {kind.name: kind for kind in (FUNCTIONS, ROUTES, TREES)}


def tree_file(stem: str, number: int) -> str:
    """`STEM.json` for the best tree, `STEM.2.json` for the next, and so on."""
    return f"{stem}.json" if number == 1 else f"{stem}.{number}.json"


def kind_of(item: Any) -> Kind | None:
    """None for what is no problem."""
    from .problem import Problem

    if isinstance(item, Problem):
        return FUNCTIONS
    from .packets import RuleSet
    from .routing.problem import Routing

    return ROUTES if isinstance(item, Routing) else TREES if isinstance(item, RuleSet) else None
