"""The search on one rule set: which nodes to build anew, and what is kept of the results.

A construction is a whole tree from the policy, or the best tree with some of its subtrees at one depth built anew.
Most aim at one access fewer, so they take the nodes on paths that are too long for that.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...problems.arrays import Floats, Ints
from ...problems.packets.growth import Ground, Unfinished
from ...problems.packets.nodes import RULE_BYTES, Nodes
from ...problems.packets.rules import RuleSet
from ...problems.packets.tree import Tree
from ..nn.storage import Arrays, under_prefix, with_prefix
from .choices import NODE, Best, Choices, Picked
from .forests import ACTION, BYTES, INNER, UNBUILT, levels_of, measures_of, tree_of
from .front import Front
from .hicuts import hicuts
from .options import Method
from .sampler import LARGE_NODE, Job, Sampled, bounded_plan

CONSTRUCTIONS_PER_JOB = 8
# A construction replaces at most about this many nodes on average: per rule, and then the least and the most.
WORK_PER_RULE, MIN_WORK, MAX_WORK = 0.5, 64, 700
# The share of rounds that make the best tree smaller, even where size has no weight.
SHRINKING_SHARE = 0.15
# Of a tree's nodes that split.
UNWIELDY_NODES, MAX_NODES = 40_000, 200_000
FIRST_TREE_ATTEMPTS = 5
HICUTS_BYTES = 2**26  # at which the learned builder gives up on HiCuts' tree
MOST_NUMBERS = 10**7  # in the arrays of the trees that a search returns, unless the best alone has more
SPARE_CHOICES = 20_000


class _Starts(NamedTuple):
    nodes: Nodes
    places: Ints
    pressures: Floats
    limits: Ints


class TreeSearch:
    """HiCuts' tree is the first construction. It sets the cap on size, and no result is worse.

    If it grows too large, the policy's bounded tree takes its place. That one has the policy's likeliest actions, among
    those that keep the leaves within 32 times the rules. Partitions copy no rule, so it always ends. The search starts
    from it for sets of more than 12,500 rules, and for others if five attempts finish no tree of up to 200,000 splits.

    Each tree holds all the rules, so a large set keeps only as many trees as have ten million numbers together.
    """

    def __init__(self, problem: RuleSet, method: Method) -> None:
        self.problem, self.method, self.ground = problem, method, Ground.of(problem, method.partition)
        is_learned = method.builder != "hicuts"
        first = hicuts(self.ground, HICUTS_BYTES) if is_learned else hicuts(self.ground)
        plain = hicuts(Ground.of(problem), HICUTS_BYTES) if self.ground.grouped and is_learned else first
        size = plain.least_bytes if isinstance(plain, Unfinished) else plain.measures.bytes
        self.front = Front(method, problem.dim, method.cap * max(size, 1))
        if isinstance(first, Tree):
            self.front.offer(first.measures, first)
        self.choices, self.constructions, self.rounds = Choices.empty(), 1, 0
        if is_learned and (problem.dim > LARGE_NODE or not self.front.best_cost < math.inf) and not self._is_leaf:
            self.front.offer(measures := measures_of(self._bounded), self._bounded)
            if isinstance(plain, Unfinished):
                self.front.max_bytes = method.cap * max(size, measures.bytes)
            if problem.dim > LARGE_NODE:
                self._start_from_bounded()
        self.improvements: list[tuple[int, float]] = []
        self._work = int(np.clip(WORK_PER_RULE * problem.dim, MIN_WORK, MAX_WORK))
        self._note_cost()

    @cached_property
    def _bounded(self) -> Ints:
        return bounded_plan(self.ground, self.method)

    @property
    def _is_leaf(self) -> bool:
        return not len(self.ground.root.inner())

    def _start_from_bounded(self) -> None:
        self.choices = self.choices.with_forest(self._bounded, np.zeros(1, np.int64))

    def is_done(self, budget: int) -> bool:
        return self.constructions >= budget or self.method.builder == "hicuts" or self._is_leaf

    def jobs(self, budget: int, jobs: int, seed: Sequence[int]) -> list[Job]:
        """The next round's. The first rounds are short, as the policy learns fastest then."""
        rng = np.random.default_rng([*seed, self.rounds, 0])
        wanted = min(jobs * min(2 ** (self.rounds // 2), CONSTRUCTIONS_PER_JOB), budget - self.constructions)
        if self.rounds >= FIRST_TREE_ATTEMPTS and not len(self.choices.splits):
            self._start_from_bounded()
        focus = self._focus(rng)
        starts = self._rebuilds(focus, wanted, rng) if focus else [self._first_tree()]
        self.constructions += len(starts)
        made = []
        for number in range(min(jobs, len(starts))):
            nodes, *others = zip(*starts[number::jobs], strict=True)
            places, pressures, limits = map(np.concatenate, others)
            made.append(Job(Nodes.joined(list(nodes)), places, pressures, limits, (*seed, self.rounds, 1 + number)))
        return made

    def _first_tree(self) -> _Starts:
        """With each attempt the limit rises, and so does the pressure on size, which starts higher for large sets."""
        pressure = min(self.rounds / 2 + self.problem.dim / 5000, 1)
        limit = min(16 * self.problem.dim * 2**self.rounds, MAX_NODES)
        return _Starts(self.ground.root, np.zeros(1, np.int64), np.array([pressure], float), np.array([limit]))

    def _focus(self, rng: np.random.Generator) -> Picked | None:
        best = Best(self.choices, updates=self.method.updates > self.method.size and rng.random() < 0.5)
        if not (allowances := best.allowances()):
            return None
        (cost, *_), allowance = min((self.front.rank(measures_of(best.pick(own).plan)), own) for own in allowances)
        aims_lower = cost < math.inf and rng.random() < self.method.accesses * (1 - SHRINKING_SHARE)
        return best.pick(allowance - aims_lower)

    def _rebuilds(self, focus: Picked, wanted: int, rng: np.random.Generator) -> list[_Starts]:
        levels = levels_of(self.ground, focus.plan)
        firsts = np.cumsum([0, *(len(level.boxes) for level in levels)])
        work = _splits_below(focus.plan, firsts)
        suitable = focus.late if focus.late.any() else np.ones(len(work), bool)
        totals = np.add.reduceat(work * suitable, firsts[:-1])
        chances = np.sqrt(totals.clip(max=self._work))
        chances[0] += chances.sum() * 8 / (1 + self.rounds)
        # Pressure rises as the tree nears the cap or gets too large to search, and where no access is to be saved.
        nearness = math.log(max(focus.plan[:, BYTES].sum() / self.front.max_bytes, len(work) / UNWIELDY_NODES))
        centre = np.clip(0.4 + nearness / 2, -0.6, 0.6) + (0 if focus.late.any() else 0.4)
        starts: list[_Starts] = []
        for _ in range(wanted):
            depth = int(rng.choice(len(levels), p=chances / chances.sum()))
            rows = firsts[depth] + np.flatnonzero(suitable[firsts[depth] : firsts[depth + 1]])
            rows = rows[rng.random(len(rows)) * totals[depth] < self._work]
            if not len(rows):  # Large subtrees get their turn only as often as the work allows.
                small = np.flatnonzero(suitable & (work <= max(self._work, work[suitable].min())))
                rows = rng.choice(small, 1, p=work[small] / work[small].sum())
                depth = int(np.searchsorted(firsts, rows[0], side="right")) - 1
            pressures = (centre + rng.uniform(-0.6, 0.6, len(rows))).clip(-1, 1)
            places = self.choices.splits[focus.splits[rows], NODE]
            limits = 4 * work[rows] + 4 * levels[depth].sizes[rows - firsts[depth]]
            starts.append(_Starts(levels[depth].take(rows - firsts[depth]), places, pressures, limits))
        return starts

    def absorb(self, jobs: Sequence[Job], results: Sequence[Sampled]) -> None:
        for job, result in zip(jobs, results, strict=True):
            self.choices = self.choices.with_forest(result.forest, job.places)
            for start in np.flatnonzero(job.places == 0):
                plan = result.forest[result.owners == start]
                if (plan[:, ACTION] != UNBUILT).all():
                    self.front.offer(measures_of(plan), plan)
        bests = [Best(self.choices), *([Best(self.choices, updates=True)] if self.method.updates else [])]
        used = [np.empty(0, np.int64)]
        for best in bests:
            for plan, splits, _ in map(best.pick, best.allowances()):
                self.front.offer(measures_of(plan), plan)
                used.append(splits)
        self.choices = self.choices.without_worst(bests[0], np.concatenate(used), SPARE_CHOICES)
        self.rounds += 1
        self._note_cost()

    def _note_cost(self) -> None:
        if self.front.best_cost < (self.improvements[-1][1] if self.improvements else math.inf):
            self.improvements.append((self.constructions, self.front.best_cost))

    def trees(self) -> list[Tree]:
        """The cheapest first. Each holds all the rules, so a large set gets few."""
        trees: list[Tree] = []
        left = MOST_NUMBERS
        for measures in self.front.ranked():
            numbers = self.ground.rules.size + measures.bytes // RULE_BYTES
            if numbers <= left or not trees:
                held, left = self.front.held[measures], left - numbers
                trees.append(held if isinstance(held, Tree) else tree_of(self.ground, held))
        return trees

    def state(self) -> tuple[Arrays, dict[str, Any]]:
        plans = [plan for plan in self.front.held.values() if not isinstance(plan, Tree)]
        arrays = {"choices": self.choices.splits} | with_prefix("plans", {str(n): p for n, p in enumerate(plans)})
        return arrays, {"constructions": self.constructions, "rounds": self.rounds, "improvements": self.improvements}

    def restore(self, arrays: Arrays, record: dict[str, Any]) -> None:
        self.choices = Choices(arrays["choices"])
        for plan in under_prefix("plans", arrays).values():
            self.front.offer(measures_of(plan), plan)
        self.constructions, self.rounds = record["constructions"], record["rounds"]
        self.improvements = [(mark, cost) for mark, cost in record["improvements"]]


def _splits_below(plan: Ints, firsts: Ints) -> Ints:
    """For each row, the rows of its subtree. `firsts` are where the levels begin."""
    parents = np.append(0, np.repeat(np.arange(len(plan)), plan[:, INNER]))
    below = np.ones(len(plan), np.int64)
    for depth in range(len(firsts) - 2, 0, -1):
        level = slice(firsts[depth], firsts[depth + 1])
        np.add.at(below, parents[level], below[level].copy())
    return below
