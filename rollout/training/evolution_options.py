"""Settings of neuroevolution. The CLI imports this for its help, so it imports nothing heavy."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

MAX_POPULATION = 100_000
MAX_EPISODES_PER_GENERATION = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Evolution:
    strategy: Literal["es", "truncation"] = "es"
    """An antithetic evolution strategy, or truncation selection with elitism."""
    generations: int = 100
    """Where to stop. Raise it to continue a finished run."""
    population: int = 32
    """Agents per generation; even for es."""
    episodes: int = 1
    """Episodes per agent and generation."""
    own_episodes: bool = False
    """es: give each pair episodes of its own, instead of the same ones to all agents."""
    sigma: float = 0.1
    """Standard deviation of a mutation."""
    learning_rate: float = 0.5
    """es: the step per generation, in sigmas."""
    momentum: float = 0.5
    """es: the share of the last step that is kept."""
    decay: float = 0.002
    """es: the share of the way back to the starting weights that is taken in each generation."""
    parents: int | None = None
    """truncation: how many of the best agents breed (default: a quarter)."""
    elites: int = 1
    """truncation: how many of the best agents also stay unchanged."""
    transfer: tuple[Literal["environment", "fitness", "memory"], ...] = ()
    """What a child inherits besides weights: the running episode, the summed fitness, the recurrent state."""
    populations: Literal[1, 2] = 1
    """With 2, slot plays against slot, and each population is selected apart."""
    validate_every: int = 5
    """Generations between validations. The best validated weights are kept."""
    validation_count: int = 20
    """Episodes per validation."""
    target: float | None = None
    """Stop once validation reaches this."""
    seed: int = 0
    """Decides everything that is random."""

    @property
    def parent_count(self) -> int:
        return max(self.population // 4, 1) if self.parents is None else self.parents

    def ranges(self) -> dict[str, tuple[float, float]]:
        return {
            "generations": (1, math.inf),
            "population": (2, MAX_POPULATION),
            "episodes": (1, MAX_EPISODES_PER_GENERATION // max(self.population, 1)),
            "sigma": (1e-12, 1e6),
            "learning_rate": (0, 1e6),
            "momentum": (0, 0.999),
            "decay": (0, 1),
            "parents": (1, self.population),
            "elites": (0, min(self.parent_count, self.population - 1)),
            "validate_every": (1, math.inf),
            "validation_count": (1, 100_000),
            "seed": (0, math.inf),
        }


@dataclass(frozen=True, kw_only=True)
class ControllerEvolution(Evolution):
    generations: int = 400
    population: int = 128
    own_episodes: bool = True
    # Any change to a search redraws its luck, so a smaller mutation would have less signal but as much noise.
    sigma: float = 0.08
    """Standard deviation of a mutation."""
    learning_rate: float = 0.08
    decay: float = 0.005
    validate_every: int = 40
    validation_count: int = 400
    priority_scale: float = 2.5
    """Mutations and steps of the heads that choose the next island are this many times larger."""

    def ranges(self) -> dict[str, tuple[float, float]]:
        return super().ranges() | {"priority_scale": (0, 1e6)}


@dataclass(frozen=True, kw_only=True)
class _Place:
    workers: int | None = None
    """Ray workers (default: one per core); 0 runs in this process."""
    address: str | None = None
    """An existing Ray cluster."""


@dataclass(frozen=True, kw_only=True)
class ControllerOptions(ControllerEvolution, _Place):
    """Evolve the controller of a policy."""

    out: Path = Path("runs/controller")
    """Folder for the best weights, the checkpoint and TensorBoard. The same command resumes it."""
    policy: str = "default"
    """The policy to start from: default, untrained or a file."""
    pipeline: tuple[str, ...] = ()
    """Train on these pipelines instead of the designer's."""
    problems: str | None = None
    """A suite's name or a Python file; a quarter is held out for validation (default: the generated families)."""
    plugin: tuple[Path, ...] = ()
    """Files that define operators."""


@dataclass(frozen=True, kw_only=True)
class AgentOptions(Evolution, _Place):
    """Evolve a small policy for a Gymnasium environment."""

    env: str
    """A registered id such as CartPole-v1, module:id, or FILE.py:CLASS."""
    out: Path = Path("runs/agent")
    """Folder for the best weights, the checkpoint and TensorBoard. The same command resumes it."""
    env_arguments: str = "{}"
    """Keyword arguments of the environment, as JSON."""
    hidden: int = 16
    """Units in the policy's hidden layer."""
    recurrent: bool = False
    """Give the hidden layer a memory of its last state."""
    horizon: int = 1000
    """The most steps of an episode. With environment transfer, also the steps of each generation."""
    disturbance: float = 0.0
    """With two populations on a one-player environment: how far the second may shift each observed number."""
    device: Literal["cpu", "cuda"] | None = None
    """Gather agents into batched torch forward passes on this device (default: one by one)."""
    gather: int = 256
    """Agents per gathered batch."""

    def ranges(self) -> dict[str, tuple[float, float]]:
        return super().ranges() | {
            "hidden": (1, 4096),
            "horizon": (1, 10**6),
            "disturbance": (0, 1e12),
            "gather": (1, MAX_POPULATION),
        }
