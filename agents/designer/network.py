"""The designer's network: a small causal transformer, as a function of its weights.

It runs on torch tensors to train and on NumPy arrays to design, because importing torch takes seconds. Every product
is taken row by row (a stack of matrices), so with NumPy a row's result does not depend on its batch.
"""

from collections.abc import Mapping

import numpy as np

from ..nn.decoding import FORBIDDEN_LOGIT, Array, library_of
from ..nn.storage import Arrays

WIDTH = 32
HEADS = 2
LAYERS = 2
POSITIONS = 128  # later choices share the last position's embedding

Weights = Mapping[str, Array]
TOKEN_WEIGHTS = ("token_in", "token_out", "token_bias")  # one row for each token


def weight_shapes(features: int, tokens: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {
        "feature_in": (features, WIDTH),
        "feature_bias": (WIDTH,),
        "feature_out": (WIDTH, WIDTH),
        "position": (POSITIONS, WIDTH),
        "token_in": (tokens, WIDTH),
        "token_out": (tokens, WIDTH),
        "token_bias": (tokens,),
    }
    for layer in range(LAYERS):
        shapes[f"{layer}.attention_in"] = (WIDTH, 3 * WIDTH)
        shapes[f"{layer}.attention_out"] = (WIDTH, WIDTH)
        shapes[f"{layer}.dense_in"] = (WIDTH, 2 * WIDTH)
        shapes[f"{layer}.dense_out"] = (2 * WIDTH, WIDTH)
    return shapes


def random_weights(features: int, tokens: int, rng: np.random.Generator) -> Arrays:
    """Small output weights make the first policy nearly uniform over what the grammar allows."""
    scales = {"position": 0.5, "token_in": 0.5, "token_out": 0.02, "token_bias": 0.0}
    return {
        name: (rng.standard_normal(shape) * scales.get(name, 0.7 / np.sqrt(shape[0]))).astype(np.float32)
        for name, shape in weight_shapes(features, tokens).items()
    }


def _normalised(x: Array) -> Array:
    return x * ((x * x).sum(axis=-1, keepdims=True) / WIDTH + 1e-6) ** -0.5


def _rectified(x: Array) -> Array:
    return x * (x > 0)


class Transformer:
    """One pass over a batch of rows, fed at once or a few tokens at a time. It keeps its keys and values."""

    def __init__(self, weights: Weights, features: Array) -> None:
        self.weights, self.xp = weights, library_of(features)
        hidden = self.xp.tanh(features[:, None] @ weights["feature_in"] + weights["feature_bias"])
        self.context = hidden @ weights["feature_out"]
        self.length = 0
        self.memory: dict[int, Array] = {}

    def logits(self, tokens: Array) -> Array:
        """Read the next `tokens` (rows, count); return logits (rows, count, vocabulary) for what follows each."""
        weights = self.weights
        positions = self.xp.arange(self.length, self.length + tokens.shape[1], device=tokens.device)
        x = weights["token_in"][tokens] + weights["position"][positions.clip(max=POSITIONS - 1)] + self.context
        for layer in range(LAYERS):
            x = x + self._attend(layer, _normalised(x), positions) @ weights[f"{layer}.attention_out"]
            x = x + _rectified(_normalised(x) @ weights[f"{layer}.dense_in"]) @ weights[f"{layer}.dense_out"]
        self.length += tokens.shape[1]
        return _normalised(x) @ weights["token_out"].T + weights["token_bias"]

    def _attend(self, layer: int, x: Array, positions: Array) -> Array:
        rows, count, _ = x.shape
        projected = (x @ self.weights[f"{layer}.attention_in"]).reshape(rows, count, 3 * HEADS, -1).swapaxes(1, 2)
        known = self._remember(layer, projected[:, HEADS:])
        affinities = projected[:, :HEADS] @ known[:, :HEADS].swapaxes(2, 3) * (WIDTH / HEADS) ** -0.5
        if count > 1:
            earlier = self.xp.arange(self.length + count, device=x.device) <= positions[:, None]
            affinities = self.xp.where(earlier, affinities, FORBIDDEN_LOGIT)
        attention = self.xp.exp(affinities - self.xp.amax(affinities, axis=-1, keepdims=True))
        mixed = attention @ known[:, HEADS:] / attention.sum(axis=-1, keepdims=True)
        return mixed.swapaxes(1, 2).reshape(rows, count, WIDTH)

    def _remember(self, layer: int, fresh: Array) -> Array:
        """Append keys and values (rows, 2 * HEADS, count, size) to the layer's own; return all of them."""
        end = self.length + fresh.shape[2]
        memory = self.memory[layer] if self.length else fresh
        if self.length:
            while memory.shape[2] < end:  # Doubling the room avoids a copy at each step.
                memory = self.xp.concatenate([memory, memory], axis=2)
            memory[:, :, self.length : end] = fresh
        self.memory[layer] = memory
        return memory[:, :, :end]
