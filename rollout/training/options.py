"""The options of `optloom train`, which check themselves. The CLI imports this for its help, so it stays light."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from ...problems.errors import InputError

Stage = Literal["schedule", "search", "imitate", "controller", "reinforce"]
Ranges = dict[str, tuple[float, float]]

DEFAULT_STAGES: tuple[Stage, ...] = ("schedule", "search", "imitate", "reinforce")
MAX_POPULATION = 100_000
MAX_EPISODES_PER_GENERATION = 1_000_000
_ABOVE_ZERO = math.ulp(0)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What every training takes. Making one with a value out of range raises an `InputError`."""

    out: Path
    """The training folder: the best weights, the checkpoint and TensorBoard. The same command resumes it."""
    seed: int = 0
    """Decides everything that is random."""
    workers: int | None = None
    """Ray workers (default: one per core); 0 stays in this process. The result is the same."""
    address: str | None = None
    """An existing Ray cluster."""

    def __post_init__(self) -> None:
        for name, (low, high) in ({"seed": (0, math.inf)} | self.ranges()).items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                allowed = f"above 0 and at most {high:,}" if low == _ABOVE_ZERO else f"from {low} to {high:,}"
                allowed = f"at least {low}" if high == math.inf else allowed
                raise InputError(f"--{name.replace('_', '-')} must be {allowed}, not {value}")

    def ranges(self) -> Ranges:
        """The least and the most that each number may be."""
        return {}

    def settings(self) -> dict[str, Any]:
        """All but those that say where the training happens."""
        return {name: value for name, value in asdict(self).items() if name not in ("out", "workers", "address")}


@dataclass(frozen=True, kw_only=True)
class DesignerOptions(Options):
    """Train a policy from nothing, or fine-tune one.

    This is the default, as in `optloom train --out DIR`; `optloom train policy --help` lists its options.
    """

    out: Path = Path("runs/train")
    policy: str | None = None
    """Fine-tune this policy: default or a file. Without it, training starts from nothing."""
    problems: str | None = None
    """Your own problems, as a Python file; their optima need not be known (default: generated ones)."""
    budget: str | None = None
    """Evaluations per episode on your own problems, as 5000 or 2000D (default: each problem's)."""
    plugin: tuple[Path, ...] = ()
    """Files that define operators or features."""
    pipeline: tuple[str, ...] = ()
    """Further pipelines for the search to start from, beside the presets."""
    effort: float | None = None
    """Scales the number of episodes; 1 is about 200,000 with forks (default: 1, or 0.1 with --policy)."""
    stages: tuple[Stage, ...] = DEFAULT_STAGES
    """The stages to go through. `--stages search` only finds the best fixed pipeline."""
    rounds: int | None = None
    """How often the stages after imitate alternate (default: 2, or 1 with --policy). Raise it to extend a training."""
    blind: bool = False
    """Show the designer only dimension, budget and kind of problem: a rival that measures what the features add."""
    schedule_effort: float | None = None
    """The effort of this stage alone."""
    search_effort: float | None = None
    """The effort of this stage alone."""
    imitate_effort: float | None = None
    """The effort of this stage alone."""
    controller_effort: float | None = None
    """The effort of this stage alone, which it also adds to the default stages."""
    reinforce_effort: float | None = None
    """The effort of this stage alone."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.stages:
            raise InputError("--stages names no stage")
        if self.budget is not None and self.problems is None:
            raise InputError("--budget applies to your own --problems; generated ones vary their budgets")

    def ranges(self) -> Ranges:
        return {name: (_ABOVE_ZERO, 100) for name in vars(self) if name.endswith("effort")} | {"rounds": (1, 100)}


@dataclass(frozen=True, kw_only=True)
class Evolution(Options):
    strategy: Literal["es", "truncation"] = "es"
    """An antithetic evolution strategy, or truncation selection with elitism."""
    generations: int = 100
    """Where to stop. Raise it to extend a finished training."""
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.strategy == "es" and self.population % 2:
            raise InputError(f"es evaluates pairs, so the population must be even, not {self.population}")
        if self.strategy == "es" and "fitness" in self.transfer:
            raise InputError("fitness transfer needs the truncation strategy: under es all agents have one parent")

    @property
    def parent_count(self) -> int:
        return max(self.population // 4, 1) if self.parents is None else self.parents

    def ranges(self) -> Ranges:
        return {
            "generations": (1, math.inf),
            "population": (2, MAX_POPULATION),
            "episodes": (1, MAX_EPISODES_PER_GENERATION // max(self.population, 1)),
            "sigma": (1e-12, 10**6),
            "learning_rate": (0, 10**6),
            "momentum": (0, 0.999),
            "decay": (0, 1),
            "parents": (1, self.population),
            "elites": (0, min(self.parent_count, self.population - 1)),
            "validate_every": (1, math.inf),
            "validation_count": (1, 100_000),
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if set(self.transfer) - {"fitness"}:
            raise InputError(
                "the compiled controller has no memory and plays whole episodes, so only fitness can be transferred; "
                "for the others use `optloom train agent --env optloom/Control-v0`"
            )

    def ranges(self) -> Ranges:
        return super().ranges() | {"priority_scale": (0, 10**6)}


@dataclass(frozen=True, kw_only=True)
class ControllerOptions(ControllerEvolution):
    """Evolve the controller of a policy."""

    out: Path = Path("runs/controller")
    policy: str = "default"
    """The policy to start from: default, untrained or a file."""
    pipeline: tuple[str, ...] = ()
    """Train on these pipelines instead of the designer's."""
    problems: str | None = None
    """A suite's name or a Python file; a quarter is held out for validation (default: the generated families)."""
    plugin: tuple[Path, ...] = ()
    """Files that define operators."""


@dataclass(frozen=True, kw_only=True)
class AgentOptions(Evolution):
    """Evolve a small policy for a Gymnasium environment."""

    env: str
    """A registered id such as CartPole-v1, module:id, or FILE.py:CLASS."""
    out: Path = Path("runs/agent")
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if "memory" in self.transfer and not self.recurrent:
            raise InputError("memory transfer needs an agent that has a memory: add --recurrent")
        if self.disturbance and self.populations != 2:
            raise InputError("a disturbance is played by a second population: add --populations 2")

    def ranges(self) -> Ranges:
        return super().ranges() | {
            "hidden": (1, 4096),
            "horizon": (1, 10**6),
            "disturbance": (0, 10**12),
            "gather": (1, MAX_POPULATION),
        }


@dataclass(frozen=True, kw_only=True)
class RouteOptions(Options):
    """Train a routing policy by policy gradient."""

    problems: tuple[str, ...] = ("cvrp",)
    """tsp, cvrp, time-windows or split-delivery, to generate instances; or files of problems with the same rules."""
    out: Path = Path("runs/routes")
    policy: str | None = None
    """Fine-tune this policy: default or a file. Without it, training starts from nothing."""
    steps: int = 1500
    """Gradient steps. Raise it to extend a finished training."""
    shards: int = 2
    """Batches in each step. At most this many workers have something to do."""
    rate: float | None = None
    """The highest learning rate (default: 0.002, or 0.0003 with --policy)."""
    device: str = "cpu"
    """Where routes are sampled, such as cuda; use it with --workers 0."""

    def ranges(self) -> Ranges:
        return {"steps": (1, 10**7), "shards": (1, 1024), "rate": (_ABOVE_ZERO, 1)}


@dataclass(frozen=True, kw_only=True)
class TreeOptions(Options):
    """Train the tree builder on rule sets, and keep their best trees."""

    problems: tuple[str, ...]
    """Rule files, or `generated` for a mix of made-up sets. One policy learns from all of them."""
    out: Path = Path("runs/trees")
    pipeline: str = "learned"
    """The builder's settings, such as 'learned(partition=efficuts, size=0.2)'."""
    policy: str = "default"
    """The policy to start from: default, untrained or a file."""
    budget: int | None = None
    """Constructions for each rule set (default: 1000). Raise it to extend a finished training."""
    shards: int = 4
    """Jobs for each rule set in a round, of up to 8 constructions. Each can keep one worker busy."""

    def ranges(self) -> Ranges:
        return {"shards": (1, 256)}
