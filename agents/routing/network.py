"""The attention policy for routes.

An encoder attends over places once, with biases from their distances. Each step then needs only table look-ups and a
few small products, which is what lets it train on a CPU. Lengths are seen in units of the distance between
neighbours, so the policy carries over to larger instances than it was trained on.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...problems.routing.environment import Routes
from ...problems.routing.variables import rows_at

WIDTH, HEADS, LAYERS = 64, 4, 3
_PAIR_FEATURES, _PAIR_WIDTH, _LAYOUT_FEATURES = 6, 16, 4
_ROWS_AT_ONCE = 256  # of the table of pairs, to bound memory
_PAIR_OUTPUTS = HEADS + 4  # the heads' biases; then choice, glimpse, crowding and its sign
# Before any training the policy is a randomised nearest-neighbour rule, which returns to the depot when it must.
_NEARNESS, _RELUCTANCE_TO_END = 5.0, 4.0


@dataclass(frozen=True)
class Shape:
    """How many features of each sort a problem's variables offer, and its types of worker."""

    place: int
    state: int
    choice: int
    workers: int

    @classmethod
    def of(cls, routes: Routes) -> "Shape":
        return cls(len(_of_places(routes)), len(_of_state(routes)), len(_of_choices(routes)), routes.worker_types)


def _of_places(routes: Routes) -> list[Tensor]:
    return [feature.float() for variable in routes.variables for feature in variable.place_features()]


def _of_state(routes: Routes) -> list[Tensor]:
    return [feature.float() for variable in routes.variables for feature in variable.state_features()]


def _of_choices(routes: Routes) -> list[Tensor]:
    return [feature.float() for variable in routes.variables for feature in variable.choice_features()]


class Encoding(NamedTuple):
    """What the steps read. The first five have a row for each current place."""

    choice: Tensor  # (instances, places, places): logits of going there next, where place 0 is the end
    nearness: Tensor  # the same shape
    glimpse: Tensor  # the same shape: unnormalised attention
    current: Tensor  # (instances, places, WIDTH)
    first: Tensor  # the same shape, for a closed tour's first task
    from_open: Tensor  # (instances, places, places + WIDTH): what an open task adds to each logit, and to the context
    values: Tensor  # (instances, places, WIDTH)
    keys: Tensor  # (instances, WIDTH, places)


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.to_heads = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.from_heads = nn.Linear(WIDTH, WIDTH)
        self.mix = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, places: Tensor, bias: Tensor) -> Tensor:
        queries, keys, values = self.to_heads(places).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(queries, keys, values, bias)
        places = places + self.from_heads(attended.transpose(1, 2).flatten(2))
        mixed: Tensor = places + self.mix(places)
        return mixed


class RouteNetwork(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embed = nn.Linear(_LAYOUT_FEATURES + 1 + shape.place, WIDTH)
        self.pairs = nn.Sequential(
            nn.Linear(_PAIR_FEATURES, _PAIR_WIDTH), nn.ReLU(), nn.Linear(_PAIR_WIDTH, _PAIR_OUTPUTS)
        )
        self.layers = nn.ModuleList(_Layer() for _ in range(LAYERS))
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 7 * WIDTH))
        self.state = nn.Linear(shape.state + 2, WIDTH)
        self.query = nn.Linear(WIDTH, WIDTH)
        self.gains = nn.Linear(WIDTH, shape.workers + 2 + shape.choice)

    def encode(self, routes: Routes, layout: Tensor) -> Encoding:
        """`layout` is (instances, places, 2), in the distances' units. Call it before the first step."""
        distances, unit = routes.batch.distances.float(), routes.batch.unit.float()
        is_depot = torch.zeros_like(distances[..., :1])
        is_depot[:, 0] = 1
        farness = (distances / unit + 0.15).log()
        rank = distances.argsort(stable=True).argsort().add(1).log()
        saving = (distances[:, :, :1] + distances[:, :1] - distances) / unit
        ends = is_depot.expand_as(rank)
        described = torch.stack([farness, rank - 1, rank.mT - 1, saving.asinh() / 2, ends, ends.mT], 3)
        pairs = torch.cat([self.pairs(rows) for rows in described.split(_ROWS_AT_ONCE, 1)], 1)
        del described, saving
        # The depot is near to every place, as far as attention goes.
        locality = (farness * (1 - ends.mT))[:, None] * torch.arange(HEADS, device=rank.device)[:, None, None]

        centred = layout.float() - layout[:, :1].float()
        radius = centred.norm(dim=2, keepdim=True)
        spread = radius.mean(1, keepdim=True) + unit
        features = [centred / spread, radius / spread, farness[:, :, :1] / 2, is_depot]
        places = self.embed(torch.cat(features + [feature.mT for feature in _of_places(routes)], 2))
        bias = pairs[..., :HEADS].permute(0, 3, 1, 2) - locality
        for layer in self.layers:
            places = layer(places, bias)

        current, first, pooled, values, keys, asks, answers = self.project(places).chunk(7, 2)
        choice, glimpse, crowding, sign = pairs[..., HEADS:].unbind(3)
        choice = 3 * choice - _NEARNESS * farness - _RELUCTANCE_TO_END * ends.mT
        glimpse = (asks @ answers.mT / WIDTH**0.5 + glimpse - farness).softmax(2) + 1e-12
        crowding = (crowding - 2 * farness).softmax(1) * sign * 10
        from_open = torch.cat([crowding, pooled], 2)
        tables = choice, -farness, glimpse, current, first, from_open, values, keys.mT / WIDTH**0.5
        return Encoding(*(table.contiguous() for table in tables))

    def logits(self, routes: Routes, encoding: Encoding) -> Iterator[Tensor]:
        """(rows, actions) for each step, from the first on."""
        from_open, before = (
            encoding.from_open[:, 1:].sum(1, keepdim=True),
            encoding.from_open.new_tensor(routes.batch.places),
        )
        while True:
            is_open = routes.rules.demand.open.view(torch.uint8).float()
            count = is_open.sum(2, keepdim=True) + 1
            # A step closes at most the task where the worker is, so the sum over open tasks is kept up to date.
            from_open = torch.addcmul(from_open, count - before, rows_at(encoding.from_open, routes.rules.edges.place))
            before = count
            yield self._step(routes, encoding, is_open, count, from_open)

    def _step(self, routes: Routes, encoding: Encoding, is_open: Tensor, count: Tensor, from_open: Tensor) -> Tensor:
        edges, types = routes.rules.edges, self.shape.workers
        place, (crowding, pooled) = edges.place, from_open.split([is_open.shape[2], WIDTH], 2)
        attention = rows_at(encoding.glimpse, place) * is_open
        context = (attention @ encoding.values) / (attention.sum(2, keepdim=True) + 1e-9) + pooled / count
        context = context + rows_at(encoding.current, place)
        if routes.rules.closed_tours:
            context = context + rows_at(encoding.first, edges.first)
        state = torch.cat([2 * count / is_open.shape[2] - 1, 2 * count.rsqrt(), *_of_state(routes)], 2)
        context = (context + self.state(state)).relu()

        starts, ending, *gains = self.gains(context).split([types, 1, *[1] * (1 + self.shape.choice)], 2)
        logits = torch.baddbmm(crowding + rows_at(encoding.choice, place), self.query(context), encoding.keys)
        for gain, feature in zip(gains, [rows_at(encoding.nearness, place), *_of_choices(routes)], strict=True):
            logits = torch.addcmul(logits, 2 * gain, feature)
        end, tasks = logits.split([1, logits.shape[2] - 1], 2)
        end = (end + 4 * ending).expand(-1, -1, types)
        return torch.cat([starts, end, tasks, torch.zeros_like(ending)], 2).flatten(0, 1)
