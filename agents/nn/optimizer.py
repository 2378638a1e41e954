"""Gradient descent on named arrays, with a state that a checkpoint can hold."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from .storage import Arrays, under_prefix, with_prefix

MAX_GRADIENT_NORM = 1.0
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """The order of a sum, and so the weights, would otherwise depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Descent:
    """Adam with clipped gradients. `moments` from an earlier `Descent` continue it exactly."""

    def __init__(self, weights: Arrays, rate: float, moments: Arrays | None = None) -> None:
        self.tensors = {name: torch.tensor(weights[name], requires_grad=True) for name in sorted(weights)}
        self._adam = torch.optim.Adam(self.tensors.values(), lr=rate, betas=(0.9, 0.98))
        for key in _MOMENTS:
            for name, array in under_prefix(key, moments or {}).items():
                self._adam.state[self.tensors[name]][key] = torch.tensor(array)

    @property
    def weights(self) -> Arrays:
        return {name: tensor.detach().numpy().copy() for name, tensor in self.tensors.items()}

    @property
    def moments(self) -> Arrays:
        arrays: Arrays = {}
        for key in _MOMENTS if self._adam.state else ():
            arrays |= with_prefix(key, {n: self._adam.state[t][key].numpy().copy() for n, t in self.tensors.items()})
        return arrays

    def set_rate(self, rate: float) -> None:
        self._adam.param_groups[0]["lr"] = rate

    def minimise(self, loss: torch.Tensor) -> None:
        """One step on a loss that was computed from `tensors`."""
        self._adam.zero_grad()
        loss.backward()
        self._step()

    def follow(self, gradients: Sequence[Arrays]) -> None:
        """One step along the mean of gradients that were computed elsewhere."""
        for name, tensor in self.tensors.items():
            tensor.grad = torch.tensor(np.mean([gradient[name] for gradient in gradients], axis=0))
        self._step()

    def _step(self) -> None:
        torch.nn.utils.clip_grad_norm_(self.tensors.values(), MAX_GRADIENT_NORM)
        self._adam.step()
