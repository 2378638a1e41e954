"""Exploratory landscape analysis: what a sample of points and costs says about a problem."""

from .designer import DESIGNER_FEATURES, designer_features
from .ela.landscape import ELA_FEATURES, ela

__all__ = ["DESIGNER_FEATURES", "ELA_FEATURES", "designer_features", "ela"]
