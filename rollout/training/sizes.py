"""How much work each stage does. All sizes are counts, so a run repeats on a machine of any speed."""

from dataclasses import dataclass

from ...problems.errors import InputError
from .options import FINE_TUNING_EFFORT, FULL_EFFORT, RecipeOptions

MOST_EFFORT = 100
MOST_ROUNDS = 100


def _effort(flag: str, given: float | None, default: float) -> float:
    if given is not None and not 0 < given <= MOST_EFFORT:
        raise InputError(f"--{flag} must be above 0 and at most {MOST_EFFORT}, not {given}")
    return default if given is None else given


def _scaled(full: float, effort: float, power: float, least: int) -> int:
    return max(round(full * effort**power), least)


@dataclass(frozen=True)
class Sizes:
    hindsight_rounds: int  # in each schedule stage
    hindsight_cases: int  # in each of those rounds
    generations: int  # of the search
    children: int  # in each generation
    window: int  # cases that the elite is scored on
    finalists: int  # pipelines in the table
    table: int  # cases in the table
    imitation_steps: int
    controller_generations: int  # in each round
    controller_population: int
    updates: int  # of policy gradient, in each round
    update_cases: int
    validation: int  # cases
    rounds: int

    @classmethod
    def of(cls, options: RecipeOptions) -> "Sizes":
        """A stage's episodes grow in proportion to its effort: the powers of its counts add up to one."""
        tuning = options.policy is not None
        effort = _effort("effort", options.effort, FINE_TUNING_EFFORT if tuning else FULL_EFFORT)
        schedule = _effort("schedule-effort", options.schedule_effort, effort)
        search = _effort("search-effort", options.search_effort, effort)
        imitate = _effort("imitate-effort", options.imitate_effort, effort)
        controller = _effort("controller-effort", options.controller_effort, effort)
        reinforce = _effort("reinforce-effort", options.reinforce_effort, effort)
        rounds = (1 if tuning else 2) if options.rounds is None else options.rounds
        if not 1 <= rounds <= MOST_ROUNDS:
            raise InputError(f"--rounds must be from 1 to {MOST_ROUNDS}, not {rounds}")
        return cls(
            hindsight_rounds=_scaled(5, schedule, 0.25, 1),
            hindsight_cases=_scaled(700, schedule, 0.75, 2),
            generations=_scaled(6, search, 0.45, 1),
            children=_scaled(24, search, 0.2, 2),
            window=_scaled(256, search, 0.35, 4),
            finalists=_scaled(10, search, 0.2, 2),
            table=_scaled(1000, search, 0.8, 4),
            imitation_steps=_scaled(1000, imitate, 0.25, 1),
            controller_generations=_scaled(24 / rounds, controller, 0.7, 1),
            controller_population=2 * _scaled(64, controller, 0.3, 1),
            updates=_scaled(16 / rounds, reinforce, 0.5, 1),
            update_cases=_scaled(64, reinforce, 0.5, 2),
            validation=_scaled(600, effort, 0.6, 4),
            rounds=rounds,
        )
