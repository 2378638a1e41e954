"""Which solvers each kind of problem has."""

from collections.abc import Callable
from typing import Any

from ...agents.solver import Solver, SolverOptions
from ...problems.errors import InputError
from ...problems.kinds import FUNCTIONS, KINDS, ROUTES, TREES, Kind
from .function_solvers import Baseline, PipelineSolver

ReadSolver = Callable[[SolverOptions], Solver[Any]]


def _function_solver(options: SolverOptions) -> Solver[Any]:
    return PipelineSolver(options) if options.baseline is None else Baseline(options)


def _route_builder(options: SolverOptions) -> Solver[Any]:
    from ...agents.routing.solver import RouteBuilder

    return RouteBuilder(options)


def _tree_builder(options: SolverOptions) -> Solver[Any]:
    from ...agents.trees.solver import TreeBuilder

    return TreeBuilder(options)


_READERS: dict[str, ReadSolver] = {
    FUNCTIONS.name: _function_solver,
    ROUTES.name: _route_builder,
    TREES.name: _tree_builder,
}


def add_kind(kind: Kind, read: ReadSolver) -> None:
    """Make a kind of problem known to this process. `read` checks the options and returns the solver."""
    KINDS[kind.name], _READERS[kind.name] = kind, read


def read_solver(kind: Kind, options: SolverOptions) -> Solver[Any]:
    for name in ("controller", "baseline"):
        if getattr(options, name) and name not in kind.options:
            raise InputError(f"{kind.plural} take a pipeline and a policy, but no {name}")
    return _READERS[kind.name](options)
