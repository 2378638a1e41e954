"""One search on the user's own function: `minimize`, and `Optimizer` for ask and tell."""

from .function import least_squares, minimize
from .optimizer import Optimizer

__all__ = ["Optimizer", "least_squares", "minimize"]
