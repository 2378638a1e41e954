"""Policy gradient for routes: each sample is judged against the other samples of its instance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from ...problems.arrays import Floats
from ...problems.routing.environment import Routes
from ...problems.routing.problem import Routing
from ..nn.decoding import decode, group_advantages, policy_loss, sampler
from ..nn.optimizer import one_torch_thread
from ..nn.storage import Arrays
from .decoder import SYMMETRIES, layouts_of, network_for, scores_of, spread_starts
from .policy import RoutePolicy

SAMPLES = 16
# What a nat of surprise is worth, in steps between neighbours. Without it, samples soon become all alike.
ENTROPY_WEIGHT = 0.15


class Gradient(NamedTuple):
    arrays: Arrays  # one for each of the weights
    cost: float  # the mean, with penalties
    infeasible: float  # a share
    entropy: float  # per task


@one_torch_thread()
def policy_gradient(
    policy: RoutePolicy, problems: Sequence[Routing], rng: np.random.Generator, device: str = "cpu"
) -> Gradient:
    """Sample each of these equally large problems under a random symmetry, and differentiate the loss."""
    network = network_for(problems[0], policy, device)
    routes = Routes(problems, SAMPLES, device, torch.float32)
    layouts = layouts_of(problems, SYMMETRIES[rng.integers(len(SYMMETRIES), size=len(problems))], device)
    starts = spread_starts(routes, rng) if routes.rules.closed_tours else None
    decoding = decode(routes, scores_of(network, routes, network.encode(routes, layouts), starts), sampler(rng))
    costs = penalised_costs(routes).view(len(problems), SAMPLES)
    surprise = -decoding.log_probabilities.detach().sum(1).view_as(costs)
    advantages = group_advantages(ENTROPY_WEIGHT * routes.batch.unit[:, 0] * surprise - costs)
    # Instances differ in scale by orders of magnitude; each should teach as much as any other.
    advantages = advantages / (advantages.std(1, keepdim=True) + 2e-3 * costs.abs().mean(1, keepdim=True) + 1e-30)
    policy_loss(decoding.log_probabilities, advantages.view(-1, 1), decoding.active).backward()
    gradient = {
        name: (torch.zeros_like(weight) if weight.grad is None else weight.grad).cpu().numpy()
        for name, weight in network.named_parameters()
    }
    entropy = surprise.mean() / problems[0].dim
    return Gradient(gradient, float(costs.mean()), 1 - float(routes.feasible().float().mean()), float(entropy))


def penalised_costs(routes: Routes) -> torch.Tensor:
    """(rows,). An infeasible sample costs more than any feasible one of its instance, and more for each open task."""
    costs, feasible = routes.steps().cost.sum(1).view(routes.batch.shape), routes.feasible().view(routes.batch.shape)
    open_share = routes.rules.demand.open.float().mean(2)
    penalised = costs.amax(1, keepdim=True) + costs.abs().amax(1, keepdim=True) * (0.1 + open_share)
    return torch.where(feasible, costs, penalised).flatten()


@one_torch_thread()
@torch.inference_mode()
def greedy_costs(policy: RoutePolicy, problems: Sequence[Routing], device: str = "cpu") -> Floats:
    """The cost of the most likely action at each step, on equally large problems; NaN where that is infeasible."""
    network, routes = network_for(problems[0], policy, device), Routes(problems, 1, device)
    decode(routes, scores_of(network, routes, network.encode(routes, layouts_of(problems, SYMMETRIES[0], device))))
    return torch.where(routes.feasible(), routes.steps().cost.sum(1), torch.nan).cpu().numpy()
