"""Neuroevolution, whatever the agents are for: mutate, play and select."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from ...agents.gym.evolution import Antithetic, Offspring, Strategy, Truncation
from ...agents.nn.storage import under_prefix, with_prefix
from ...problems.arrays import Flags, Floats, Ints
from ...problems.errors import InputError
from .checkpoint import State, Validation
from .loop import Progress
from .options import Evolution
from .workspace import Workspace


@dataclass(frozen=True)
class Scores:
    fitness: Floats  # (populations, slots, episodes)
    figures: Mapping[str, float]  # for TensorBoard
    used: Flags | None = None  # (slots, episodes, weights): the weights that could matter in each episode


def episode_numbers(options: Evolution, generation: int) -> Ints:
    """(slots, episodes). Equal numbers are the same episode, and none returns in a later generation."""
    own = options.own_episodes and options.strategy == "es"
    sets = options.population // 2 if own else 1
    numbers = generation * sets * options.episodes + np.arange(sets * options.episodes).reshape(sets, -1)
    return numbers.repeat(options.population // sets, axis=0)


def _strategy(options: Evolution, start: Floats, sigmas: Floats) -> Strategy:
    if options.strategy == "truncation":
        return Truncation(start, sigmas, options.population, options.parent_count, options.elites)
    return Antithetic(start, sigmas, options.population, options.learning_rate, options.momentum, options.decay)


class EvolutionTrainer(ABC):
    """A step is a generation. A validation's weights are each population's champion, under the population's number."""

    kind = "evolution checkpoint"

    def __init__(self, options: Evolution, workspace: Workspace, starts: Sequence[tuple[Floats, Floats]]) -> None:
        """`starts` holds each population's weights and sigmas."""
        self.options, self.workspace, self.generation = options, workspace, 0
        self.settings = options.settings()
        self.strategies = [_strategy(options, *own) for own in starts]
        self.lineage_fitness = np.zeros((options.populations, options.population, 1))

    @abstractmethod
    def play(self, populations: Sequence[Offspring], episodes: Ints, parent_slots: Sequence[Ints]) -> Scores:
        """Play the numbered `episodes` (slots, episodes). `parent_slots` is empty in the first generation."""

    @abstractmethod
    def measure(self, champions: Sequence[Floats]) -> dict[str, float]:
        """Figures from episodes that training never sees. `score` decides which weights are kept."""

    def progress(self, best: Validation) -> Progress:
        options, done = self.options, self.generation
        total = done if options.target is not None and best.score >= options.target else options.generations
        return Progress(done, total, done % options.validate_every == 0 or done == total, "generations")

    def step(self) -> None:
        options, started = self.options, perf_counter()
        random = np.random.default_rng([options.seed, 1, self.generation])
        populations = [strategy.ask(random) for strategy in self.strategies]
        pairs = list(zip(self.strategies, populations, strict=True))
        parent_slots = [strategy.parent_slots(offspring) for strategy, offspring in pairs if self.generation]
        scores = self.play(populations, episode_numbers(options, self.generation), parent_slots)
        self.generation += 1

        fitness = scores.fitness
        if np.isnan(fitness).all():
            raise InputError(f"every episode of generation {self.generation} had a NaN return")
        if "fitness" in options.transfer:
            if parent_slots:
                fitness = fitness + np.take_along_axis(self.lineage_fitness, np.array(parent_slots)[..., None], axis=1)
            self.lineage_fitness = fitness.mean(axis=2, keepdims=True)
        for tag, (strategy, offspring), own in zip(("fitness", "opponent_fitness"), pairs, fitness, strict=False):
            strategy.tell(offspring, own, scores.used)
            self.workspace.log(tag, self.generation, {"mean": own.mean(), "best": np.fmax.reduce(own.mean(axis=1))})
            self.workspace.board.histogram(f"{tag}/agents", own.mean(axis=1), self.generation)
        self.workspace.log("generation", self.generation, {"seconds": perf_counter() - started, **scores.figures})

    def validate(self) -> Validation:
        champions = {str(index): strategy.state["champion"] for index, strategy in enumerate(self.strategies)}
        figures = self.measure(list(champions.values()))
        self.workspace.log("validation", self.generation, figures)
        return Validation(champions, self.generation, figures["score"])

    def state(self) -> State:
        arrays = {"lineage_fitness": self.lineage_fitness}
        for index, strategy in enumerate(self.strategies):
            arrays |= with_prefix(f"strategy{index}", strategy.state)
        return arrays, {"generation": self.generation}

    def restore(self, state: State) -> None:
        arrays, record = state
        for index, strategy in enumerate(self.strategies):
            saved = under_prefix(f"strategy{index}", arrays)
            strategy.state = {name: saved[name].reshape(own.shape) for name, own in strategy.state.items()}
        self.generation, self.lineage_fitness = record["generation"], arrays["lineage_fitness"]
