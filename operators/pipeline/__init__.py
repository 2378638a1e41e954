"""Declaring operators, and composing them into pipelines."""
