"""Objectives that the engine calls without returning to Python."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..jit.kernels import fast_kernel
from .arrays import Floats, Ints
from .errors import InputError

ObjectiveKernel = Callable[[Floats, Floats, Ints, Floats], None]


class CompiledObjective:
    """A kernel `(x (n, dim), reals, ints, out (n,))` and its data; callable on one point or on a batch.

    A subclass sets `kernel`, keeps a small description and implements `build`. Only the description is pickled.
    """

    kernel: ObjectiveKernel
    dim: int

    def build(self) -> tuple[Floats, Ints]:
        return np.empty(0), np.empty(0, dtype=np.int64)

    @cached_property
    def _data(self) -> tuple[Floats, Ints]:
        return self.build()

    @property
    def reals(self) -> Floats:
        return self._data[0]

    @property
    def ints(self) -> Ints:
        return self._data[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_data"}

    def __call__(self, x: ArrayLike) -> Any:
        points = np.array(x, dtype=float, order="C")  # a copy: a read-only array would compile a second kernel
        if points.ndim not in (1, 2) or points.shape[-1] != self.dim:
            raise InputError(f"expected points of {self.dim} variables, not the shape {points.shape}")
        out = np.empty(points.size // self.dim)
        self.kernel(points.reshape(-1, self.dim), *self._data, out)
        return out.item() if points.ndim == 1 else out


@fast_kernel
def _rosenbrock(x: Floats, reals: Floats, ints: Ints, out: Floats) -> None:
    for row in range(x.shape[0]):
        total = 0.0
        for i in range(x.shape[1] - 1):
            valley, distance = x[row, i + 1] - x[row, i] * x[row, i], 1 - x[row, i]
            total += 100 * valley * valley + distance * distance
        out[row] = total


class Rosenbrock(CompiledObjective):
    """The textbook function, neither shifted nor rotated: 0 at (1, ..., 1). So cheap that it times the optimizer."""

    kernel = staticmethod(_rosenbrock)

    def __init__(self, dim: int) -> None:
        self.dim = dim
