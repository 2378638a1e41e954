"""Sampling subtrees with the policy, a whole level of all of them at a time, and what there is to learn from them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...problems.arrays import Flags, Floats, Ints
from ...problems.packets.growth import MAX_DEPTH, Ground
from ...problems.packets.nodes import Nodes
from ..nn.decoding import FORBIDDEN_LOGIT, decode, sampler
from ..nn.storage import Arrays
from .forests import ACTION, UNBUILT, branching_returns, charge_for_unbuilt, rows_for
from .lookahead import GROUP_ACTION, GROWTH, LAST_RESORT, MOVES, PRESSURE, Outlook, Singles, look_ahead
from .network import log_measures, logits, typical
from .options import Method

ROWS_AT_ONCE = 1024
# The rules that a subtree's nodes may hold together, per node of its limit, and the share that one level may take.
COPIES_PER_NODE, LEVEL_SHARE = 100, 0.25
LEARNED_NODES = 256
DECAY = 0.8
# The first action of a subtree is the one that the search varies, so it is drawn more freely.
FIRST_TEMPERATURE = 2.0
# A node's chance to be learned from grows as this power of its rules: large nodes are few, and decide the most.
SIZE_POWER = 1.4
# A subtree for more rules than this is bounded: its leaves hold at most `MOST_COPIES` times as many.
LARGE_NODE, MOST_COPIES = 12_500, 32
_GREEDY_TEMPERATURE = 0.01


@dataclass(frozen=True)
class Job:
    """Nodes to build subtrees for. Each has a pressure on size, from -1 to 1, and a limit on its nodes that split."""

    starts: Nodes
    places: Ints  # of the starts among the known choices; 0 is the root
    pressures: Floats
    limits: Ints
    seed: tuple[int, ...]
    greedy: bool = False  # whether all subtrees are bounded, and take the likeliest actions


class Experience(NamedTuple):
    features: Singles
    context: Singles
    allowed: Flags
    actions: Ints
    sampled: Singles  # log-probabilities of the actions
    temperatures: Singles
    summaries: Singles
    targets: Singles  # for the critic
    advantages: Singles


@dataclass(frozen=True)
class Sampled:
    forest: Ints
    owners: Ints  # the start that each row descends from
    rewards: Floats  # of each start
    experience: Experience


class Frontier:
    """A construction whose rows are open nodes. Each takes one step, which gives it children."""

    def __init__(self, ground: Ground, nodes: Nodes, chosen: Ints, allowed: Flags) -> None:
        self._ground, self._nodes, self._chosen, self._allowed = ground, nodes, chosen, allowed
        self._finished = np.zeros(len(chosen), bool)

    def allowed(self) -> Flags:
        return self._allowed

    def step(self, actions: Ints) -> None:
        self.children, self.counts = self._ground.split(self._nodes, self._chosen, MOVES[actions])
        self._finished = ~self._finished

    def finished(self) -> Flags:
        return self._finished


class _Sampler:
    def __init__(self, ground: Ground, method: Method, weights: Arrays, job: Job) -> None:
        self.ground, self.method, self.weights, self.job = ground, method, weights, job
        self.rng = np.random.default_rng(job.seed)
        self.summaries: list[Singles] = []
        self.keys = np.empty(0)
        self.most_growth = np.empty(len(job.places))
        self.candidates: list[tuple[np.ndarray, ...]] = []

    def build(self) -> tuple[Ints, Ints, Ints]:
        """The forest, and each row's start and number of rules."""
        nodes, owners = self.job.starts, np.arange(len(self.job.places))
        inner, left, copies = owners, self.job.limits.copy(), COPIES_PER_NODE * self.job.limits.astype(float)
        levels: list[tuple[Ints, Ints, Ints]] = []
        # The logarithm of the factor by which each node's rules may yet grow.
        rooms = np.where((nodes.sizes > LARGE_NODE) | self.job.greedy, np.log(MOST_COPIES), np.inf)
        while len(inner):
            left -= np.bincount(owners, minlength=len(left))
            rows, sizes = np.tile([UNBUILT, 0, 0, 0], (len(inner), 1)), nodes.sizes[inner]
            held = np.bincount(owners, sizes, len(left))
            self.most_growth = np.log((LEVEL_SHARE * copies).clip(1) / held.clip(1))
            built = np.flatnonzero((left[owners] >= 0) & (copies[owners] > 0) & (len(levels) < MAX_DEPTH))
            levels.append((rows, owners, sizes))
            copies -= held
            if not len(built):
                break
            parts = []
            if len(levels) == MAX_DEPTH:
                rooms[np.isfinite(rooms)] = -np.inf
            for first in range(0, len(built), ROWS_AT_ONCE):
                some = built[first : first + ROWS_AT_ONCE]
                own = inner[some], owners[some], sizes[some], rooms[some]
                rows[some], children, held = self._expand(nodes, *own, len(levels) == 1)
                rooms[some] -= np.log(held / sizes[some])
                parts.append(children)
            nodes = parts[0] if len(parts) == 1 else Nodes.joined(parts)
            inner, owners, rooms = nodes.inner(), np.repeat(owners, rows[:, -1]), np.repeat(rooms, rows[:, -1])
        forest, owners, sizes = map(np.concatenate, zip(*levels, strict=True))
        return forest, owners, sizes

    def _expand(
        self, nodes: Nodes, chosen: Ints, owners: Ints, sizes: Ints, rooms: Floats, at_start: bool
    ) -> tuple[Ints, Nodes, Ints]:
        """The rows of the chosen nodes, their children, and how many rules those of each hold."""
        outlook = look_ahead(self.ground.rules, nodes, chosen, self.method.slices, self.method.partition == "learned")
        outlook.context[:, PRESSURE] = self.job.pressures[owners]
        # Fine cuts of large nodes can copy rules a thousandfold, and fill the memory within one level.
        growth = np.where(outlook.allowed, outlook.features[..., GROWTH], np.inf)
        outlook.allowed[growth > np.maximum(self.most_growth[owners], growth.min(axis=1))[:, None]] = False
        # Half of the room is left for the levels below. Partitions copy nothing, so a bounded subtree always ends.
        outlook.allowed[growth > rooms[:, None] / 2] = False
        outlook.allowed[:, LAST_RESORT] |= ~outlook.allowed.any(axis=1)
        if at_start and self.ground.grouped:
            outlook.allowed[self.job.places[owners] == 0] = np.arange(len(MOVES)) == GROUP_ACTION
        temperature = np.float32(_GREEDY_TEMPERATURE if self.job.greedy else FIRST_TEMPERATURE if at_start else 1)
        scores = logits(self.weights, *outlook) / temperature
        frontier = Frontier(self.ground, nodes, chosen, outlook.allowed)
        decoding = decode(frontier, lambda _: scores, sampler(self.rng))
        actions = decoding.actions[:, 0]
        likeliest = np.where(outlook.allowed, scores, FORBIDDEN_LOGIT).argmax(axis=1)
        self.summaries.append(np.hstack([outlook.features[np.arange(len(chosen)), likeliest], outlook.context]))
        self._offer(outlook, actions, decoding.log_probabilities[:, 0], np.full(len(chosen), temperature), sizes)
        counts, children = frontier.counts, frontier.children
        return (
            rows_for(actions, counts, children.sizes),
            children,
            np.add.reduceat(children.sizes, counts.cumsum() - counts),
        )

    def _offer(self, outlook: Outlook, actions: Ints, sampled: Singles, temperatures: Singles, sizes: Ints) -> None:
        """Weighted sampling by the largest keys, keeping the features of only those nodes that may still be drawn."""
        keys = SIZE_POWER * np.log(sizes) + self.rng.gumbel(size=len(sizes))
        first, self.keys = len(self.keys), np.append(self.keys, keys)
        kept = np.flatnonzero(keys >= np.sort(self.keys)[-LEARNED_NODES:][0])
        self.candidates.append((first + kept, *(own[kept] for own in (*outlook, actions, sampled, temperatures))))


def bounded_plan(ground: Ground, method: Method) -> Ints:
    """A whole tree for any rule set, of a size that grows only with its rules."""
    job = Job(ground.root, np.zeros(1, np.int64), np.ones(1), np.array([2**40]), (0,), greedy=True)
    return _Sampler(ground, method, method.weights, job).build()[0]


def sample(ground: Ground, method: Method, weights: Arrays, job: Job) -> Sampled:
    """One subtree for each start. One that passes its limit is left unfinished, and charged for that."""
    builder = _Sampler(ground, method, weights, job)
    forest, owners, sizes = builder.build()
    built = np.flatnonzero(forest[:, ACTION] != UNBUILT)
    summaries, scales = np.concatenate(builder.summaries), typical(sizes[built])
    estimates = charge_for_unbuilt(sizes)
    estimates[built] = scales * np.exp(log_measures(weights, summaries).clip(-10, 10))
    exact, returns = (branching_returns(forest, estimates, decay) for decay in (1.0, DECAY))

    numbers, *observed = map(np.concatenate, zip(*builder.candidates, strict=True))
    drawn = np.argsort(-builder.keys[numbers])[:LEARNED_NODES]
    numbers = numbers[drawn]
    rows = built[numbers]
    pressures = job.pressures[owners[rows]]
    advantages = method.rewards(returns[rows], pressures) - method.rewards(estimates[rows], pressures)
    targets = np.log(exact[rows] / scales[numbers])
    learned = summaries[numbers], targets.astype(np.float32), advantages.astype(np.float32)
    experience = Experience._make([*(own[drawn] for own in observed), *learned])
    return Sampled(forest, owners, method.rewards(exact[: len(job.places)], job.pressures), experience)
