"""The loop of neuroevolution: breed, play, learn, validate and checkpoint, whatever the agents are for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any, Protocol

import numpy as np
from tqdm import tqdm

from ...agents.gym.evolution import Antithetic, Brood, Strategy, Truncation
from ...agents.nn.storage import Arrays, load_arrays, save_arrays, under_prefix, with_prefix
from ...problems.arrays import Flags, Floats, Ints
from ...problems.errors import InputError
from ..reporting.board import Board
from .evolution_options import Evolution
from .folder import CHECKPOINT_FILE, training_folder

CHECKPOINT_KIND = "evolution checkpoint"
# These change where a run happens or when it stops, and never what a generation does.
FREE_SETTINGS = ("generations", "target", "out", "workers", "address")


@dataclass(frozen=True)
class Scores:
    fitness: Floats  # (populations, slots, episodes)
    used: Flags | None = None  # (slots, episodes, weights): the weights that could matter in each episode
    figures: Mapping[str, float] = field(default_factory=dict)  # for TensorBoard


@dataclass(frozen=True)
class Best:
    """The champions, one per population, of the generation that validated best."""

    weights: Sequence[Floats]
    generation: int
    score: float


class Arena(Protocol):
    """Where agents earn their fitness. `starts` and `sigmas` have one vector per population."""

    starts: Sequence[Floats]
    sigmas: Sequence[Floats]

    def play(self, broods: Sequence[Brood], episodes: Ints, forebears: Sequence[Ints] | None) -> Scores:
        """Play the numbered `episodes` (slots, episodes). `forebears` are the slots to inherit from, if any."""

    def validate(self, champions: Sequence[Floats]) -> dict[str, float]:
        """Figures from episodes that training never sees. `score` decides which weights are kept."""

    def export(self, best: Best, folder: Path) -> None: ...

    def state(self) -> Arrays: ...

    def restore(self, state: Arrays) -> None: ...


def check_settings(settings: Evolution) -> None:
    for name, (low, high) in settings.ranges().items():
        value = getattr(settings, name)
        if value is not None and not low <= value <= high:
            allowed = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise InputError(f"{name} must be {allowed}, not {value}")
    if settings.strategy == "es" and settings.population % 2:
        raise InputError(f"es evaluates pairs, so the population must be even, not {settings.population}")
    if settings.strategy == "es" and "fitness" in settings.transfer:
        raise InputError("fitness transfer needs the truncation strategy: under es all agents have one parent")


def episode_numbers(settings: Evolution, generation: int) -> Ints:
    """(slots, episodes). Equal numbers are the same episode, and none returns in a later generation."""
    own = settings.own_episodes and settings.strategy == "es"
    sets = settings.population // 2 if own else 1
    numbers = generation * sets * settings.episodes + np.arange(sets * settings.episodes).reshape(sets, -1)
    return numbers.repeat(settings.population // sets, axis=0)


def evolve(arena: Arena, settings: Evolution, folder: str | Path, identity: Mapping[str, Any]) -> Best:
    """Evolve in `folder`, from its checkpoint if it has one. `identity` is what else a resumed run must share."""
    check_settings(settings)
    fixed = {name: value for name, value in asdict(settings).items() if name not in FREE_SETTINGS}
    with training_folder(folder, fixed | dict(identity)) as place, Board(place / "tensorboard") as board:
        run = _Run(arena, settings, board)
        if (place / CHECKPOINT_FILE).exists():
            run.load(place / CHECKPOINT_FILE)
        else:
            board.text("settings", "\n".join(f"{name} = {value}" for name, value in fixed.items()))
            run.validate()
        arena.export(run.best, place)
        with tqdm(total=settings.generations, initial=run.generation, unit="generation", disable=None) as bar:
            while not run.finished:
                run.advance()
                if run.generation % settings.validate_every == 0 or run.finished:
                    run.validate()
                run.save(place / CHECKPOINT_FILE)
                if run.best.generation == run.generation:
                    arena.export(run.best, place)
                bar.set_postfix(best=f"{run.best.score:.4g}", refresh=False)
                bar.update()
        return run.best


def _strategy(settings: Evolution, start: Floats, sigmas: Floats) -> Strategy:
    if settings.strategy == "truncation":
        return Truncation(start, sigmas, settings.population, settings.parent_count, settings.elites)
    return Antithetic(start, sigmas, settings.population, settings.learning_rate, settings.momentum, settings.decay)


class _Run:
    """All randomness derives from the seed and the generation, so a checkpoint holds no random state."""

    def __init__(self, arena: Arena, settings: Evolution, board: Board) -> None:
        self.arena, self.settings, self.board = arena, settings, board
        self.strategies = [_strategy(settings, *own) for own in zip(arena.starts, arena.sigmas, strict=True)]
        self.generation = 0
        self.lineage_fitness = np.zeros((settings.populations, settings.population, 1))
        self.best = Best(arena.starts, 0, -math.inf)

    @property
    def finished(self) -> bool:
        target = self.settings.target
        return self.generation >= self.settings.generations or (target is not None and self.best.score >= target)

    def advance(self) -> None:
        settings, started = self.settings, perf_counter()
        random = np.random.default_rng([settings.seed, 1, self.generation])
        broods = [strategy.breed(random) for strategy in self.strategies]
        forebears = None
        if self.generation:
            forebears = [strategy.forebears(brood) for strategy, brood in zip(self.strategies, broods, strict=True)]
        scores = self.arena.play(broods, episode_numbers(settings, self.generation), forebears)
        self.generation += 1

        fitness = scores.fitness
        if np.isnan(fitness).all():
            raise InputError(f"every episode of generation {self.generation} had a NaN return")
        if "fitness" in settings.transfer:
            if forebears is not None:
                fitness = fitness + np.stack(
                    [own[slots] for own, slots in zip(self.lineage_fitness, forebears, strict=True)]
                )
            self.lineage_fitness = fitness.mean(axis=2, keepdims=True)
        for tag, strategy, brood, own in zip(
            ("fitness", "opponent_fitness"), self.strategies, broods, fitness, strict=False
        ):
            strategy.learn(brood, own, scores.used)
            self._log(tag, {"mean": own.mean(), "best": np.fmax.reduce(own.mean(axis=1))})
            self.board.histogram(f"{tag}/agents", own.mean(axis=1), self.generation)
        self._log("generation", {"seconds": perf_counter() - started, **scores.figures})

    def validate(self) -> None:
        champions = [strategy.state["champion"] for strategy in self.strategies]
        figures = self.arena.validate(champions)
        self._log("validation", figures)
        # A tie goes to the later weights: at a task's highest score, they have held it for longer.
        if figures["score"] >= self.best.score:
            self.best = Best(champions, self.generation, figures["score"])

    def _log(self, group: str, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            self.board.scalar(f"{group}/{name}", value, self.generation)

    def save(self, path: Path) -> None:
        arrays = with_prefix("arena", self.arena.state()) | {"lineage_fitness": self.lineage_fitness}
        for index, strategy in enumerate(self.strategies):
            arrays |= with_prefix(f"strategy{index}", strategy.state) | {f"best{index}": self.best.weights[index]}
        record = {"generation": self.generation, "best_generation": self.best.generation, "score": self.best.score}
        save_arrays(path, arrays, record, CHECKPOINT_KIND)

    def load(self, path: Path) -> None:
        arrays, record = load_arrays(path, CHECKPOINT_KIND)
        try:
            for index, strategy in enumerate(self.strategies):
                saved = under_prefix(f"strategy{index}", arrays)
                strategy.state = {name: saved[name].reshape(own.shape) for name, own in strategy.state.items()}
            self.arena.restore(under_prefix("arena", arrays))
            self.generation, self.lineage_fitness = record["generation"], arrays["lineage_fitness"]
            weights = [arrays[f"best{index}"] for index in range(len(self.strategies))]
            self.best = Best(weights, record["best_generation"], record["score"])
        except (KeyError, ValueError) as error:
            raise InputError(f"{path} is damaged, or belongs to another run") from error
