"""What each pipeline of a repertoire is worth in each state of a search, as fitted to the returns of forks.

One return is mostly luck, and imitating each state's winner would favour erratic pipelines. The fit averages that out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...operators.pipeline.text import Pipeline
from ..nn.decoding import Array, library_of
from ..nn.storage import Arrays
from .search_features import KINDS, kind_of

Singles = NDArray[np.float32]

WIDTH = 64
BATCH = 256
PEAK_RATE = 5e-3
EPOCHS, FEWEST_STEPS = 25, 200
# In nats of speed-up. Luck gives returns heavy tails, so an error counts in proportion beyond the first (Huber 1964).
USUAL_ERROR, LARGEST_LEAD = 0.3, 3.0
# Two penalties, against the errors of all states together: on each feature's use, and on the other weights.
FEATURE_COST, WEIGHT_COST = 20.0, 20.0
# A pipeline is worth a soft maximum of its islands' values, each weighted by a power of its share.
SOFTNESS, SHARE_POWER = 0.15, 0.45


def composition(repertoire: Sequence[Pipeline]) -> Arrays:
    """`mixing` (island, pipeline) weights the islands of each pipeline, and `kinds` (kind, island) groups them."""
    shares: dict[object, dict[int, float]] = {}
    kinds = {}
    for column, pipeline in enumerate(repertoire):
        weights = [float(chain[0].settings().get("share", 1)) for chain in pipeline.islands]
        for chain, weight in zip(pipeline.islands, weights, strict=True):
            island = replace(chain[0], knobs=tuple(own for own in chain[0].knobs if own[0] != "share")), *chain[1:]
            shares.setdefault(island, {})[column], kinds[island] = (
                (weight / sum(weights)) ** SHARE_POWER,
                kind_of(chain),
            )
    mixing = [[own.get(column, 0) for column in range(len(repertoire))] for own in shares.values()]
    grouping = [[kind == own for own in kinds.values()] for kind in KINDS]
    return {"mixing": np.array(mixing, np.float32), "kinds": np.array(grouping, np.float32)}


def predict(weights: Mapping[str, Array], features: Array) -> Array:
    """(state, pipeline), up to a constant for each state. It takes NumPy arrays or torch tensors.

    Each island has a value, which it shares with the pipelines that hold it and in part with others of its kind.
    """
    xp, standard = library_of(features), (features - weights["centre"]) / weights["spread"]
    first = (standard @ weights["first"] + weights["first_bias"]).clip(min=0)
    hidden = first + (first @ weights["second"] + weights["second_bias"]).clip(min=0)
    islands = hidden @ weights["island"] + weights["island_bias"] + hidden @ weights["kind"] @ weights["kinds"]
    odds = xp.exp(((islands - xp.amax(islands, axis=-1, keepdims=True)) / SOFTNESS).clip(min=-60))
    return SOFTNESS * xp.log(odds @ weights["mixing"]) + hidden @ weights["pipeline"] + weights["pipeline_bias"]


def leads(returns: Array, tried: Array) -> Array:
    """Each tried pipeline's lead over the mean of those tried in its state; 0 for the others."""
    return (returns - (returns * tried).sum(-1)[:, None] / tried.sum(-1)[:, None]) * tried


def fit_values(
    features: Singles, returns: Singles, composed: Arrays, rows: NDArray[np.intp], seed: int, stiffness: float
) -> Arrays:
    """Weights for `predict`, from these `rows`. `returns` (state, pipeline) are NaN where there was no fork.

    `stiffness` scales the penalties.
    """
    import torch

    from ..nn.optimizer import Descent, one_torch_thread

    rng, tried = np.random.default_rng(seed), np.isfinite(returns).astype(np.float32)
    targets = leads(np.nan_to_num(returns), tried).clip(-LARGEST_LEAD, LARGEST_LEAD)
    fixed = composed | {"centre": features.mean(axis=0), "spread": features.std(axis=0) + np.float32(0.1)}
    widths = {"second": WIDTH, "island": len(composed["mixing"]), "kind": len(KINDS), "pipeline": returns.shape[1]}
    start = {name: rng.normal(0, 0.05 * (name == "second"), (WIDTH, width)) for name, width in widths.items()}
    start["first"] = rng.normal(0, 0.03, (features.shape[1], WIDTH))
    start |= {f"{name}_bias": np.zeros(array.shape[1]) for name, array in start.items() if name != "kind"}
    descent = Descent({name: array.astype(np.float32) for name, array in start.items()}, PEAK_RATE)
    weights = descent.tensors | {name: torch.tensor(array) for name, array in fixed.items()}
    columns, steps = (
        [torch.tensor(own) for own in (features, targets, tried)],
        max(EPOCHS * len(rows) // BATCH, FEWEST_STEPS),
    )
    with one_torch_thread():
        for step in range(steps):
            descent.set_rate(PEAK_RATE * (1 - step / steps))
            batch = torch.from_numpy(rng.choice(rows, min(BATCH, len(rows))))
            seen, wanted, mask = (column[batch] for column in columns)
            errors = torch.nn.functional.huber_loss(leads(predict(weights, seen), mask), wanted, "sum", USUAL_ERROR)
            uses = (weights["first"].square().sum(-1) + 1e-8).sqrt().sum()
            sizes = sum(weights[name].square().sum() * (5 if name == "pipeline" else 1) for name in widths)
            descent.minimise(
                2 * errors / len(batch) + stiffness * (FEATURE_COST * uses + WEIGHT_COST * sizes) / len(rows)
            )
    return descent.weights | fixed
