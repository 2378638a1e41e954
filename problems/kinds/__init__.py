"""The kinds of problem that are known. Importing them loads neither Numba nor torch, so runs are quick to read."""

from .functions import FUNCTIONS
from .kind import AnyProblem, Kind
from .routes import ROUTES
from .trees import TREES, tree_file

__all__ = ["FUNCTIONS", "KINDS", "ROUTES", "TREES", "AnyProblem", "Kind", "kind_of", "tree_file"]

KINDS: dict[str, Kind] = {kind.name: kind for kind in (FUNCTIONS, ROUTES, TREES)}


def kind_of(item: object) -> Kind | None:
    """None for what is no problem."""
    return next((kind for kind in KINDS.values() if kind.owns(item)), None)
