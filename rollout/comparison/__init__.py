"""Comparing runs, and exporting them for other tools."""

from .comparing import Comparison, compare
from .exporting import export

__all__ = ["Comparison", "compare", "export"]
