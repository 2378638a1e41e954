"""Between a Gymnasium environment's spaces and a network's flat inputs and outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from ...problems.arrays import Floats
from ...problems.errors import InputError

MASK_KEY = "action_mask"


class Interface:
    """Outputs are one logit per option of each discrete choice, or one number per continuous action.

    A *decision* is an action as a flat row of floats, which can be stored whatever the space.
    """

    def __init__(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        if not observation_space.is_np_flattenable:
            raise InputError(
                f"observations must have a fixed size, but the space is {type(observation_space).__name__}"
            )
        self.observation_space = observation_space
        self.inputs = spaces.flatdim(observation_space)
        self.choices: tuple[int, ...] = ()
        if isinstance(action_space, spaces.Discrete):
            self.choices, self._first = (int(action_space.n),), np.ravel(action_space.start)
        elif isinstance(action_space, spaces.MultiDiscrete):
            self.choices, self._first = tuple(action_space.nvec.ravel().tolist()), np.ravel(action_space.start)
        elif isinstance(action_space, spaces.MultiBinary):
            self.choices, self._first = (2,) * spaces.flatdim(action_space), np.zeros(1)
        elif isinstance(action_space, spaces.Box):
            self._low, self._high = action_space.low.ravel().astype(float), action_space.high.ravel().astype(float)
            bounded = np.isfinite(self._low) & np.isfinite(self._high)
            low, high = np.where(bounded, self._low, -1.0), np.where(bounded, self._high, 1.0)
            self._middle, self._reach = (high + low) / 2, (high - low) / 2
        else:
            raise InputError(
                f"actions must be Discrete, MultiDiscrete, MultiBinary or Box, not {type(action_space).__name__}"
            )
        self.action_space = action_space
        self.outputs = sum(self.choices) or spaces.flatdim(action_space)
        self.decision_size = len(self.choices) or self.outputs

    def flat(self, observation: Any) -> Floats:
        return np.asarray(spaces.flatten(self.observation_space, observation), dtype=np.float64)

    def allowed(self, mask: ArrayLike | Sequence[ArrayLike]) -> Any:
        """One flag per output, from a mask in which nonzero allows: one array, or a tuple with one per choice."""
        flags = np.hstack(mask if isinstance(mask, tuple) else [np.ravel(np.asarray(mask))]) != 0
        if len(flags) != self.outputs:
            raise InputError(f"the action mask has {len(flags)} entries, but there are {self.outputs} actions")
        if not np.logical_or.reduceat(flags, np.cumsum((0, *self.choices[:-1]))).all():
            raise InputError("the action mask forbids every action")
        return flags

    def stretch(self, outputs: Floats) -> Floats:
        """A network's outputs as scores for `decide`: -1 and 1 become the bounds of a continuous action."""
        return outputs if self.choices else self._middle + self._reach * outputs

    def decide(self, scores: Floats, mask: Any = None) -> Floats:
        """The greedy decision: each choice's best allowed option, or the action clipped to its bounds."""
        if not self.choices:
            return np.asarray(np.minimum(np.maximum(scores, self._low), self._high))
        if mask is not None:
            # An allowed option must beat a forbidden one even if its own score is -inf or NaN.
            scores = np.where(self.allowed(mask), np.nan_to_num(scores), -np.inf)
        decision, start = np.empty(len(self.choices)), 0
        for index, options in enumerate(self.choices):
            decision[index] = scores[start : start + options].argmax()
            start += options
        return np.asarray(decision + self._first)

    def action(self, decision: Floats) -> Any:
        if isinstance(self.action_space, spaces.Discrete):
            return int(decision[0])
        if not self.choices and self.action_space.dtype.kind != "f":
            decision = np.rint(decision)
        return decision.astype(self.action_space.dtype).reshape(self.action_space.shape)
