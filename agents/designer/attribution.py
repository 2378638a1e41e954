"""Why a design came out as it did: the features that moved it, and the pipelines that came next."""

from typing import NamedTuple

import numpy as np

from ...problems.errors import InputError
from ..designing import write_tokens
from ..nn.decoding import Array, greedy, taken
from ..policy import USERS, Designer
from .decoder import syntax_of
from .network import Transformer
from .record import Design
from .vocabulary import BLANK

BRANCHES = 12  # the closest choices, from which runners-up are sought


class Influence(NamedTuple):
    """How a design would fare if one feature read 0, as an undefined one does."""

    feature: str
    value: float  # as the network read it
    effect: float  # the log of the design's probability with the feature, over that without
    decisive: bool  # whether some choice would have gone to its runner-up


def influences(designer: Designer, design: Design) -> list[Influence]:
    """By occlusion (Zeiler and Fergus, 2014), the strongest first.

    Each choice is taken as one between its token and its runner-up. That needs no grammar, and so no plug-in.
    """
    steps, count = design.steps, len(design.inputs)
    inputs = np.vstack([design.inputs, np.where(np.eye(count, dtype=bool), np.float32(0), design.inputs)])
    tokens, others = (np.tile(steps[name].astype(np.int64), (count + 1, 1)) for name in ("token", "runner_up"))
    previous = np.pad(tokens[:, :-1], [(0, 0), (1, 0)], constant_values=designer.tokens.index(BLANK))
    logits = Transformer(designer.weights, inputs).logits(previous)
    margins = (taken(logits, tokens) - taken(logits, others))[:, steps["runner_up_probability"] > 0]
    fits = -np.logaddexp(0, -margins).sum(axis=1, dtype=float)
    names = [name.removeprefix(USERS) for name in designer.features]
    columns = design.inputs.tolist(), (fits[0] - fits[1:]).tolist(), (margins[1:] < 0).any(axis=1).tolist()
    return sorted(map(Influence, names, *columns), key=lambda influence: -abs(influence.effect))


def runners_up(designer: Designer, design: Design, most: int = 3) -> list[tuple[str, float]]:
    """The likeliest pipelines, with their probabilities, that take one runner-up and then go on greedily.

    Empty if the operators that are registered now no longer give the design, as when a plug-in is missing.
    """
    steps = design.steps
    try:
        [again] = write_tokens(designer, design.inputs[None], greedy)
    except InputError:
        return []
    closeness = steps["runner_up_probability"] / steps["probability"]
    branches = np.argsort(-closeness, kind="stable")[: min(BRANCHES, np.count_nonzero(closeness))]
    if not np.array_equal(again[["token", "runner_up"]], steps[["token", "runner_up"]]):
        return []
    step = -1

    def branch_off(log_probabilities: Array) -> Array:
        nonlocal step
        step += 1
        runner_up = steps["runner_up"][branches]
        return np.where(branches == step, runner_up, greedy(log_probabilities))

    rows = write_tokens(designer, np.tile(design.inputs, (len(branches), 1)), branch_off)
    read = syntax_of(designer.tokens).vocabulary.read
    found = [(str(read(row["token"].tolist())), float(row["probability"].prod(dtype=float))) for row in rows]
    return sorted(found, key=lambda pair: -pair[1])[:most]
