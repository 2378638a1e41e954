"""Operators, pipelines and the engine that runs one episode."""

from .engine.episode import Episode
from .engine.island import CONVERGED, EVALUATE
from .engine.outcome import Outcome
from .engine.problem_episode import run_episode
from .engine.sample import Sample, take_sample
from .engine.seeds import episode_seed
from .engine.weights import MAX_CONTROLS, OBSERVATIONS, PAUSE, initial_weights
from .pipeline.grammar import END, MAX_CHAIN, MAX_ISLANDS, next_roles
from .pipeline.knobs import Knob
from .pipeline.presets import PRESETS
from .pipeline.registry import Operator, all_operators, operator
from .pipeline.text import DEFAULT_SAMPLE, Pipeline, Step

__all__ = [
    "CONVERGED", "DEFAULT_SAMPLE", "END", "EVALUATE", "MAX_CHAIN", "MAX_CONTROLS", "MAX_ISLANDS", "OBSERVATIONS",
    "PAUSE", "PRESETS", "Episode", "Knob", "Operator", "Outcome", "Pipeline", "Sample", "Step", "all_operators",
    "episode_seed", "initial_weights", "next_roles", "operator", "run_episode", "take_sample",
]  # fmt: skip
