"""Packet classification: rule sets and their decision trees."""

from .files import is_rule_file, read_rules
from .generator import generated_rules
from .rules import RuleSet
from .tree import Tree

__all__ = ["RuleSet", "Tree", "generated_rules", "is_rule_file", "read_rules"]
