"""Routing problems: their data, their rules and the environment in which routes are built."""
