"""optloom minimizes black-box functions with a search that it designs for each, and runs experiments on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import features as features
    from .operators import CONVERGED as CONVERGED
    from .operators import EVALUATE as EVALUATE
    from .operators import Knob as Knob
    from .operators import Pipeline as Pipeline
    from .operators import operator as operator
    from .operators.plugins.conformance import check_operator as check_operator
    from .operators.plugins.features import feature as feature
    from .problems import Problem as Problem
    from .problems import suite as suite
    from .problems.packets import RuleSet as RuleSet
    from .problems.packets import Tree as Tree
    from .problems.routing.problem import Routing as Routing
    from .problems.variables import Choice as Choice
    from .problems.variables import Integer as Integer
    from .problems.variables import Real as Real
    from .rollout.minimize import Optimizer as Optimizer
    from .rollout.minimize import least_squares as least_squares
    from .rollout.minimize import minimize as minimize
    from .rollout.minimize.optuna_sampler import OptunaSampler as OptunaSampler
    from .rollout.reporting.comparison import compare as compare
    from .rollout.reporting.explain import explain as explain
    from .rollout.reporting.exports import export as export
    from .rollout.run.api import run as run
    from .rollout.storage.results import load as load

# Loaded on first use, so that `optloom --help` and workers pay only for what they need.
_HOMES = {
    "CONVERGED": ".operators",
    "Choice": ".problems.variables",
    "EVALUATE": ".operators",
    "Integer": ".problems.variables",
    "Knob": ".operators",
    "Optimizer": ".rollout.minimize",
    "OptunaSampler": ".rollout.minimize.optuna_sampler",
    "Pipeline": ".operators",
    "Problem": ".problems",
    "Real": ".problems.variables",
    "Routing": ".problems.routing.problem",
    "RuleSet": ".problems.packets",
    "Tree": ".problems.packets",
    "check_operator": ".operators.plugins.conformance",
    "compare": ".rollout.reporting.comparison",
    "explain": ".rollout.reporting.explain",
    "export": ".rollout.reporting.exports",
    "feature": ".operators.plugins.features",
    "least_squares": ".rollout.minimize",
    "load": ".rollout.storage.results",
    "minimize": ".rollout.minimize",
    "operator": ".operators",
    "run": ".rollout.run.api",
    "suite": ".problems",
}


def __getattr__(name: str) -> Any:
    if name == "features":
        return import_module(".features", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "features"])
