"""Greedy decoding from drafts (Stern et al. 2018): one pass of the network checks a whole pipeline.

A trained designer nearly always writes one of the pipelines that it was taught, so this spares most passes.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Flags, Ints
from ...problems.errors import InputError
from ..nn.decoding import FORBIDDEN_LOGIT, Array, masked_log_softmax
from .decoder import Syntax
from .network import Transformer, Weights
from .record import CHOICE
from .vocabulary import BLANK


class Draft(NamedTuple):
    tokens: Ints  # from the blank before the first choice
    allowed: Flags  # (steps, vocabulary)


Drafts = dict[tuple[int, ...], Draft]  # for each beginning, the first draft that has it


@lru_cache(maxsize=4)
def read_drafts(syntax: Syntax, texts: tuple[str, ...]) -> Drafts:
    """Without those that the registered operators can no longer spell."""
    drafts: Drafts = {}
    for text in texts:
        try:
            row = syntax.vocabulary.spell(Pipeline.parse(text))
            draft = Draft(np.array([syntax.vocabulary.index[BLANK], *row]), syntax.masks(row))
        except (InputError, KeyError):
            continue
        for length in range(len(row) + 1):
            drafts.setdefault(tuple(row[:length]), draft)
    return drafts


def follow_drafts(
    weights: Weights, inputs: NDArray[np.float32], drafts: Drafts, guess: tuple[int, ...] = ()
) -> tuple[tuple[int, ...], Array] | None:
    """The greedy tokens for one row of inputs, and their masked logits; None if they leave the drafts."""
    draft, settled = drafts.get(guess) or drafts.get(()), 0
    while draft:
        logits = Transformer(weights, inputs[None]).logits(draft.tokens[None, :-1])[0]
        logits = np.where(draft.allowed, logits, FORBIDDEN_LOGIT)
        chosen, written = logits.argmax(axis=1), draft.tokens[1:].tolist()
        others = np.flatnonzero(chosen[settled:] != draft.tokens[1 + settled :])
        if not len(others):
            return tuple(written), logits
        settled += int(others[0]) + 1
        draft = drafts.get((*written[: settled - 1], int(chosen[settled - 1])))
    return None


def choices_of(tokens: tuple[int, ...], logits: Array) -> NDArray[Any]:
    steps, rows = np.empty(len(tokens), CHOICE), np.arange(len(tokens))
    probabilities = np.exp(masked_log_softmax(logits, logits > FORBIDDEN_LOGIT))
    steps["token"], steps["probability"] = tokens, probabilities[rows, tokens]
    probabilities[rows, tokens] = -1
    steps["runner_up"] = probabilities.argmax(axis=1)
    steps["runner_up_probability"] = probabilities[rows, steps["runner_up"]]
    return steps
