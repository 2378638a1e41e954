"""How much work each stage does. All sizes are counts, so a training repeats on a machine of any speed."""

from dataclasses import dataclass

from .options import DesignerOptions

FULL_EFFORT = 1.0
FINE_TUNING_EFFORT = 0.1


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
    updates: int  # iterations of `reinforce`, in each round
    update_cases: int
    validation: int  # cases
    rounds: int  # that share the effort; any further ones are as large

    @classmethod
    def of(cls, options: DesignerOptions, rounds: int) -> "Sizes":
        """A stage's episodes grow in proportion to its effort: the powers of its counts add up to one."""
        effort = options.effort or (FULL_EFFORT if options.policy is None else FINE_TUNING_EFFORT)
        schedule, search = options.schedule_effort or effort, options.search_effort or effort
        imitate, controller = options.imitate_effort or effort, options.controller_effort or effort
        reinforce = options.reinforce_effort or effort
        return cls(
            hindsight_rounds=_scaled(4, schedule, 0.25, 1),
            hindsight_cases=_scaled(400, schedule, 0.75, 2),
            generations=_scaled(5, search, 0.45, 1),
            children=_scaled(20, search, 0.2, 2),
            window=_scaled(160, search, 0.35, 4),
            finalists=_scaled(12, search, 0.2, 2),
            table=_scaled(300 if options.policy is None else 1000, search, 0.8, 4),
            imitation_steps=_scaled(2000, imitate, 0.25, 1),
            controller_generations=_scaled(24 / rounds, controller, 0.7, 1),
            controller_population=2 * _scaled(64, controller, 0.3, 1),
            updates=_scaled(10 / rounds, reinforce, 0.35, 1),
            update_cases=_scaled(1000, reinforce, 0.65, 2),
            validation=_scaled(600, effort, 0.6, 4),
            rounds=rounds,
        )
