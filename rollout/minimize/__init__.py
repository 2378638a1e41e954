"""One search on the user's own function: `minimize`, and `Optimizer` for ask and tell."""

from .function import minimize
from .optimizer import Optimizer

__all__ = ["Optimizer", "minimize"]
