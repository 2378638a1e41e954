"""What befalls a real objective on its way out of a simulator: rounding, roughness, noise and failures."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Floats


def _rounded(values: Floats, digits: int) -> Floats:
    return np.array([float(f"{value:.{digits}g}") for value in values.flat]).reshape(values.shape)


@dataclass
class Troubled:
    """A vectorized `fun` with these troubles. Those of size 0 are absent."""

    fun: Callable[[Floats], Floats]
    optimum: float
    key: int
    input_digits: int = 0
    output_digits: int = 0
    roughness: float = 0.0  # The deviation of the error's logarithm, the same whenever a point returns.
    failure_rate: float = 0.0
    relative_noise: float = 0.0  # Like roughness, but drawn anew for each call.
    absolute_noise: float = 0.0
    _rng: np.random.Generator | None = field(default=None, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts its noise again."""
        return vars(self) | {"_rng": None}

    def __call__(self, x: Floats) -> Floats:
        errors = self.fun(_rounded(x, self.input_digits) if self.input_digits else x) - self.optimum
        for row in range(len(x) if self.roughness or self.failure_rate else 0):
            first, second = divmod(zlib.crc32(x[row].tobytes(), self.key % 2**32) * 2654435761 % 2**32, 2**16)
            errors[row] *= np.exp(self.roughness * np.sqrt(12) * (first / 2**16 - 0.5))
            errors[row] += np.nan if second / 2**16 < self.failure_rate else 0.0
        if self.relative_noise or self.absolute_noise:
            self._rng = self._rng or np.random.default_rng(self.key)
            relative, absolute = self._rng.standard_normal((len(x), 2)).T
            errors = errors * np.exp(self.relative_noise * relative) + self.absolute_noise * absolute
        costs = self.optimum + errors
        return _rounded(costs, self.output_digits) if self.output_digits else costs
