"""What is solved: problems, the generator and suites."""

from .errors import InputError
from .problem import Problem
from .space import Space
from .suites import suite

__all__ = ["InputError", "Problem", "Space", "suite"]
