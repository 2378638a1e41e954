"""Random changes to a pipeline: to its knobs, its operators and its islands."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ...agents.designer.decoder import Syntax
from ...operators.pipeline.registry import MENU
from ...operators.pipeline.text import DEFAULT_SAMPLE, Pipeline, Step
from ...problems.errors import InputError

Item = TypeVar("Item")
Island = list[Step]

ATTEMPTS = 300
SECOND_CHANGE = 0.25  # the chance of two changes at once


class Mutator:
    """Changes are made blindly; those that break the grammar, or that the designer could not write, are retried."""

    def __init__(self, syntax: Syntax, donors: Sequence[Pipeline], rng: np.random.Generator) -> None:
        self.syntax, self.vocabulary, self.rng = syntax, syntax.vocabulary, rng
        self.donor_islands = list(dict.fromkeys(island for donor in donors for island in donor.islands))
        self.changes: dict[Callable[[list[Island]], None], float] = {
            self._turn_knob: 0.34,
            self._swap_operator: 0.14,
            self._insert_operator: 0.09,
            self._delete_operator: 0.07,
            self._change_menu: 0.03,
            self._add_island: 0.1,
            self._drop_island: 0.06,
            self._replace_island: 0.11,
            self._reorder_islands: 0.06,
        }

    def mutate(self, parent: Pipeline, bring: str | None = None) -> Pipeline:
        """A grammatical variant, with one more use of the operator `bring` if given. The parent if none is found."""
        for _ in range(ATTEMPTS):
            islands = [list(island) for island in parent.islands]
            try:
                if bring is None:
                    self._change(islands)
                else:
                    self._bring(islands, bring)
                child = self.syntax.express(Pipeline(DEFAULT_SAMPLE, tuple(map(tuple, islands))))
            except (InputError, IndexError):  # IndexError: there was nothing of the kind to change.
                continue
            if child is not None and child != parent:
                return child
        return parent

    def _pick(self, items: Sequence[Item]) -> Item:
        return items[int(self.rng.random() * len(items))]

    def _spot(self, islands: list[Island]) -> tuple[Island, int]:
        return self._pick([(island, position) for island in islands for position in range(len(island))])

    def _change(self, islands: list[Island]) -> None:
        changes, shares = list(self.changes), list(self.changes.values())
        for number in self.rng.choice(len(changes), 1 + (self.rng.random() < SECOND_CHANGE), p=shares):
            changes[number](islands)

    def _bring(self, islands: list[Island], name: str) -> None:
        """Put the operator into one of the islands, or into a donor's island that joins or replaces them."""
        how = self.rng.choice(["inside", "beside", "alone"], p=[0.55, 0.35, 0.1])
        if how == "inside":
            island = self._pick(islands)
        else:
            island = list(self._pick(self.donor_islands))
            if how == "alone":
                islands.clear()
            islands.insert(self._pick(range(len(islands) + 1)), island)
        peers = [position for position, step in enumerate(island) if step.role == Step(name).role]
        if peers:
            island[peers[0]] = Step(name)
        else:  # It is inserted, or takes the place of several steps, as a search may of a whole evolution.
            start = self._pick(range(len(island) + 1))
            island[start : start + self._pick([0, 0, 1, 2, len(island)])] = [Step(name)]

    def _turn_knob(self, islands: list[Island]) -> None:
        island, position = self._spot(islands)
        step = island[position]
        options = list(step.members)
        which = self._pick(range(len(options)))
        label, levels = self._pick(list(self.vocabulary.levels[options[which].name].items()))
        knobs = dict(options[which].knobs) | {label: self._pick(list(levels.values()))}
        options[which] = Step(options[which].name, tuple(knobs.items()))
        island[position] = replace(step, options=tuple(options)) if step.options else options[0]

    def _peer(self, step: Step) -> Step:
        return Step(self._pick(self.vocabulary.names_of(step.role)))

    def _swap_operator(self, islands: list[Island]) -> None:
        island, position = self._spot(islands)
        island[position] = self._peer(island[position])

    def _insert_operator(self, islands: list[Island]) -> None:
        island, position = self._spot(islands)
        island.insert(position + 1, Step(self._pick(list(self.vocabulary.operators))))

    def _delete_operator(self, islands: list[Island]) -> None:
        island, position = self._spot(islands)
        del island[position]

    def _change_menu(self, islands: list[Island]) -> None:
        island, position = self._spot(islands)
        step = island[position]
        if step.options and self.rng.random() < 0.5:
            island[position] = self._pick(step.options)
        else:
            island[position] = Step(MENU, options=(*step.members, self._peer(step)))

    def _add_island(self, islands: list[Island]) -> None:
        islands.insert(self._pick(range(len(islands) + 1)), list(self._pick(self.donor_islands)))

    def _drop_island(self, islands: list[Island]) -> None:
        del islands[self._pick(range(len(islands)))]

    def _replace_island(self, islands: list[Island]) -> None:
        islands[self._pick(range(len(islands)))] = list(self._pick(self.donor_islands))

    def _reorder_islands(self, islands: list[Island]) -> None:
        islands.insert(self._pick(range(len(islands))), islands.pop(self._pick(range(len(islands)))))
