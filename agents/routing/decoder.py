"""Sampling routes from a policy: its network, the symmetries of the plane, and forced first tasks."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.linalg import eigh
from torch import Tensor

from ...problems.arrays import Floats
from ...problems.errors import InputError
from ...problems.routing.environment import Routes
from ...problems.routing.problem import TSP, Routing
from ..nn.decoding import Scores
from .network import Encoding, RouteNetwork, Shape
from .policy import RoutePolicy

SYMMETRIES = np.array(
    [np.diag(signs)[:, order] for order in ([0, 1], [1, 0]) for signs in ((1, 1), (-1, -1), (1, -1), (-1, 1))]
)
_FORCING = 1e4


def untrained_policy(problem: Routing, seed: int = 0) -> RoutePolicy:
    """For the problem's rules. The weights are drawn here, since torch's initialisation reads global random state."""
    rng, weights = np.random.default_rng(seed), {}
    for name, tensor in _without_weights(problem).state_dict().items():
        if tensor.ndim == 2:
            size = 0.1 if name.startswith(("query", "gains", "pairs.2")) else 1.0
            weights[name] = rng.uniform(-size, size, tensor.shape) / np.sqrt(tensor.shape[1])
        else:
            weights[name] = np.full(tensor.shape, float(name.endswith("weight")))
    return RoutePolicy(problem.family, {name: array.astype(np.float32) for name, array in weights.items()})


def _without_weights(problem: Routing) -> RouteNetwork:
    shape = Shape.of(Routes([problem], 1))
    with torch.device("meta"):
        return RouteNetwork(shape)


def network_for(problem: Routing, policy: RoutePolicy, device: str = "cpu") -> RouteNetwork:
    network, weights = _without_weights(problem), policy.weights
    if {name: array.shape for name, array in weights.items()} != {n: t.shape for n, t in network.state_dict().items()}:
        raise InputError(f"a policy for {policy.family} does not fit the variables of {problem.family}")
    network.load_state_dict({name: torch.tensor(array, device=device) for name, array in weights.items()}, assign=True)
    return network


def layout_of(problem: Routing) -> Floats:
    """Points in the plane that lie about as far apart as the distances say."""
    skipped = int(problem.rules == TSP)
    distances = problem.distances[skipped:, skipped:]
    points = _embedded(distances) if problem.coordinates is None else problem.coordinates[skipped:]
    points = points - points.mean(axis=0)
    # Coordinates may be in other units than distances, such as degrees.
    scale = np.sqrt(np.square(distances).mean() / max(2 * np.square(points).sum(axis=1).mean(), 1e-300))
    return np.pad(points * scale, ((skipped, 0), (0, 0)))


def _embedded(distances: Floats) -> Floats:
    """Classical multidimensional scaling."""
    squares = np.square((distances + distances.T) / 2)
    gram = (squares.mean(axis=0) + squares.mean(axis=1)[:, None] - squares - squares.mean()) / 2
    values, vectors = eigh(np.pad(gram, (0, 1)), subset_by_index=(len(gram) - 1, len(gram)))
    return np.asarray(vectors[:-1] * np.sqrt(np.maximum(values, 0)))


def spread_starts(routes: Routes, rng: np.random.Generator, share: float = 1.0) -> Tensor:
    """A bonus (rows, actions) that gives `share` of an instance's samples a first task each, different if it can."""
    (instances, samples), tasks = routes.batch.shape, routes.batch.places - 1
    firsts = rng.permuted(np.tile(np.arange(tasks), (instances, 1)), axis=1)[:, np.arange(samples) % tasks].ravel()
    bonus = np.zeros(routes.allowed().shape, np.float32)
    bonus[np.arange(len(bonus)), 2 * routes.worker_types + firsts] = _FORCING * (rng.random(len(bonus)) < share)
    return torch.tensor(bonus, device=routes.allowed().device)


def scores_of(
    network: RouteNetwork, routes: Routes, encoding: Encoding, starts: Tensor | None = None, sharpness: float = 1
) -> Scores:
    steps = enumerate(network.logits(routes, encoding))

    def scores(_: Tensor | None) -> Tensor:
        step, logits = next(steps)
        logits = logits * sharpness
        # Step 0 starts a worker, and step 1 takes its first task.
        return logits + starts if step == 1 and starts is not None else logits

    return scores


def layouts_of(problems: Sequence[Routing], symmetries: Floats, device: str) -> Tensor:
    return torch.tensor(np.array([layout_of(problem) for problem in problems]) @ symmetries, device=device)
