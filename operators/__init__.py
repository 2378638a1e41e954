"""Operators, pipelines and the engine that runs one episode."""
