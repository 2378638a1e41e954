"""Writing pipelines token by token under the grammar: the designer's kind of construction."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...operators.pipeline import grammar
from ...operators.pipeline.registry import all_operators
from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Flags, Ints
from .vocabulary import BLANK, END, Vocabulary, islands_token, menu_token, operator_token

MENU_SIZES = range(2, grammar.MAX_MENU + 1)


class Place(NamedTuple):
    """All that the grammar needs to know of a half-written pipeline."""

    islands: int = 0  # 0 until chosen
    left: int = 0  # islands not yet closed
    role: str | None = None  # of the open island's last step
    length: int = 0  # steps in the open island
    options: int | None = None  # operators in the open menu
    operator: str | None = None  # whose knobs come next
    knob: int = 0


DONE = Place(islands=-1)


class Syntax:
    """Which tokens may follow at each place. No allowed token leads to a dead end."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._known: dict[Place, tuple[dict[int, Place], Flags]] = {}
        self._closable: dict[tuple[str | None, int, int], bool] = {}

    def moves(self, place: Place) -> tuple[dict[int, Place], Flags]:
        """Where each allowed token leads, and the mask of those tokens."""
        if place not in self._known:
            index = self.vocabulary.index
            moves = {index[token]: after for token, after in self._successors(place).items() if token in index}
            mask = np.zeros(len(index), bool)
            mask[list(moves)] = True
            self._known[place] = moves, mask
        return self._known[place]

    def masks(self, row: list[int]) -> Flags:
        """The mask before each token of a row. Raises KeyError if one is not allowed."""
        place, masks = Place(), []
        for token in row:
            moves, mask = self.moves(place)
            masks.append(mask)
            place = moves[token]
        return np.array(masks)

    def express(self, pipeline: Pipeline) -> Pipeline | None:
        """The pipeline as the designer would write it (with the default sample), or None if it cannot."""
        try:
            row = self.vocabulary.spell(pipeline)
            self.masks(row)
        except KeyError:
            return None
        return self.vocabulary.read(row)

    def _successors(self, place: Place) -> dict[str, Place]:
        if place == DONE:
            return {BLANK: DONE}
        if not place.islands:
            counts = range(1, grammar.MAX_ISLANDS + 1)
            return {islands_token(n): Place(n, n) for n in counts if self._can_close(None, n, grammar.MAX_CHAIN)}
        if place.operator is not None:
            levels = list(self.vocabulary.levels[place.operator].values())[place.knob]
            after = self._at_knob(place, place.operator, place.knob + 1)
            return {self.vocabulary.tokens[number]: after for number in levels}
        if place.options is not None:
            moves = self._operators(place._replace(options=place.options + 1)) if place.options < MENU_SIZES[-1] else {}
            return moves | ({END: place._replace(options=None)} if place.options in MENU_SIZES else {})
        return self._steps(place)

    def _steps(self, place: Place) -> dict[str, Place]:
        moves = {}
        for role in grammar.next_roles(place.role, place.islands):
            after = place._replace(role=role, length=place.length + 1)
            if role == grammar.END:
                moves[END] = Place(place.islands, place.left - 1) if place.left > 1 else DONE
            elif self.vocabulary.names_of(role) and self._can_close(
                role, place.islands, grammar.MAX_CHAIN - after.length
            ):
                moves |= self._operators(after)
                if role in grammar.MENU_ROLES:
                    moves[menu_token(role)] = after._replace(options=0)
        return moves

    def _operators(self, place: Place) -> dict[str, Place]:
        names = self.vocabulary.names_of(str(place.role))
        return {operator_token(name): self._at_knob(place, name, 0) for name in names}

    def _at_knob(self, place: Place, operator: str, knob: int) -> Place:
        if knob < len(self.vocabulary.levels[operator]):
            return place._replace(operator=operator, knob=knob)
        return place._replace(operator=None, knob=0)

    def _can_close(self, role: str | None, islands: int, room: int) -> bool:
        """Whether known operators can complete the island in at most `room` more steps."""
        key = role, islands, room
        if key not in self._closable:
            self._closable[key] = room >= 0 and any(
                after == grammar.END or (self.vocabulary.names_of(after) and self._can_close(after, islands, room - 1))
                for after in grammar.next_roles(role, islands)
            )
        return self._closable[key]


def syntax_of(tokens: tuple[str, ...]) -> Syntax:
    registry = tuple((name, op.role, *op.knobs.items()) for name, op in all_operators().items())
    return _syntax(tokens, registry)


@lru_cache(maxsize=4)
def _syntax(tokens: tuple[str, ...], _registry: object) -> Syntax:
    return Syntax(Vocabulary(tokens))


class PipelineWriting:
    """A `Construction` of one pipeline in each row."""

    def __init__(self, syntax: Syntax, rows: int) -> None:
        self.syntax = syntax
        self.moves = [syntax.moves(Place())] * rows
        self.done = syntax.moves(DONE)

    def allowed(self) -> Flags:
        return np.array([mask for _, mask in self.moves])

    def step(self, actions: Ints) -> None:
        pairs = zip(self.moves, actions.tolist(), strict=True)
        self.moves = [self.syntax.moves(moves[action]) for (moves, _), action in pairs]

    def finished(self) -> Flags:
        return np.array([moves is self.done for moves in self.moves])
