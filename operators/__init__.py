"""Operators, pipelines and the engine that runs one episode."""

from .control import MAX_CONTROLS, OBSERVATIONS, PAUSE, initial_weights
from .episode import Episode, run_episode
from .grammar import END, MAX_CHAIN, MAX_ISLANDS, next_roles
from .knobs import Knob
from .outcome import Outcome
from .pipeline import DEFAULT_SAMPLE, Pipeline, Step
from .presets import PRESETS
from .registry import Operator, all_operators, operator
from .sample import Sample, take_sample
from .seeds import episode_seed
from .state import CONVERGED, EVALUATE

__all__ = [
    "CONVERGED", "DEFAULT_SAMPLE", "END", "EVALUATE", "MAX_CHAIN", "MAX_CONTROLS", "MAX_ISLANDS", "OBSERVATIONS",
    "PAUSE", "PRESETS", "Episode", "Knob", "Operator", "Outcome", "Pipeline", "Sample", "Step", "all_operators",
    "episode_seed", "initial_weights", "next_roles", "operator", "run_episode", "take_sample",
]  # fmt: skip
