"""Evolutionary search for strong pipelines, with racing on common cases.

The elite is scored on a window of cases that slides on in each generation, so luck wears off. A child is compared with
its parent case by case, on a few cases first, and only the promising ones go on to more.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...agents.designer.decoder import Syntax
from ...agents.designer.vocabulary import presets
from ...agents.nn.storage import Arrays
from ...operators.pipeline.text import Pipeline
from ...operators.plugins.discovery import plugin_operators
from ...problems.arrays import Flags, Floats
from .cases import Cases
from .fitness import Case, Scorer
from .mutation import Mutator
from .sizes import Sizes

ELITE = 10
GENERALISTS = 2
# For each rung of a race: the share of the window that it has seen by its end, and the share of the children in it.
RUNGS = ((1 / 16, 1.0), (3 / 16, 0.4), (1 / 2, 0.17), (1.0, 0.09))
RENEWED_SHARE = 1 / 6  # of the window, in each generation
SMALLEST_NICHE = 4
INTRODUCTIONS = 6  # The first generation tries each new operator in about this many places, or more.
NEWCOMER_SHARE = 0.4  # of the children in later generations


@dataclass(frozen=True)
class Population:
    elite: tuple[Pipeline, ...]  # the generalists first
    scores: Floats  # (elite, window), the newest case first
    hall_of_fame: tuple[Pipeline, ...]  # all that were ever in the elite, the latest first
    tried: tuple[str, ...]
    # For each child with a plug-in: the cases that it lasted in its race, and its mean fitness as they foretell it.
    plugin_trials: dict[str, tuple[int, float]] = field(default_factory=dict)


def niches(cases: Sequence[Case]) -> list[Flags]:
    """Kinds of case that keep a specialist in the elite, for the designer to choose from later."""
    dims = np.array([case.problem.dim for case in cases])
    per_variable = np.array([case.budget for case in cases]) / dims
    constrained = np.array([bool(case.problem.constraints) for case in cases])
    fitted = np.array([case.problem.residuals for case in cases])
    whole = np.array([case.problem.space.integer.all() for case in cases])
    bands = [per_variable <= 25, (per_variable > 25) & (per_variable <= 200), per_variable > 200, per_variable >= 1500]
    kinds = [band & ~constrained & ~fitted for band in (*bands, (dims >= 15) & bands[2])]
    kinds += [constrained & ~whole, constrained & whole, fitted]
    return [kind for kind in kinds if kind.sum() >= SMALLEST_NICHE]


def select(scores: Floats, cases: Sequence[Case], count: int) -> list[int]:
    """The best overall, the best of each niche, then the next best. Rows that score alike everywhere count once."""
    _, distinct = np.unique((scores - scores[:, :1]).round(9), axis=0, return_inverse=True)
    by_mean = np.argsort(-scores.mean(axis=1), kind="stable").tolist()
    ranked = [row for i, row in enumerate(by_mean) if distinct[row] not in distinct[by_mean[:i]]]
    specialists = [max(ranked, key=lambda row: scores[row, kind].mean()) for kind in niches(cases)]
    return list(dict.fromkeys(ranked[:GENERALISTS] + specialists + ranked))[:count]


def _standard_error(differences: Floats) -> Floats:
    return np.asarray(differences.std(axis=-1) / np.sqrt(max(differences.shape[-1] - 1, 1)))


@dataclass(frozen=True)
class PipelineSearch:
    cases: Cases
    scorer: Scorer
    syntax: Syntax
    sizes: Sizes
    controller: Arrays | None = None
    newcomers: tuple[str, ...] = ()  # operators that the designer did not know, which get a fair trial

    @property
    def _renewed(self) -> int:
        return max(round(RENEWED_SHARE * self.sizes.window), 1)

    def _window(self, generation: int) -> list[Case]:
        return self.cases.take("search", self.sizes.window, generation * self._renewed)[::-1]

    def _extend(self, pipelines: Sequence[Pipeline], scores: Floats, cases: Sequence[Case]) -> Floats:
        """Add columns for the cases beyond those scored."""
        return np.hstack([scores, self.scorer.table(pipelines, cases[scores.shape[1] :], self.controller)])

    def open(self, starters: Sequence[Pipeline]) -> Population:
        window = self._window(0)
        first = window[: max(len(window) // 2, 2)]
        scores = self.scorer.table(starters, first, self.controller)
        rows = select(scores, first, ELITE)
        elite = [starters[row] for row in rows]
        return self._population(elite, self._extend(elite, scores[rows], window), window, (), [*map(str, starters)])

    def advance(self, population: Population, generation: int) -> Population:
        """Generations count from 1."""
        window = self._window(generation)
        fresh = self.scorer.table(population.elite, window[: self._renewed], self.controller)
        scores = np.hstack([fresh, population.scores])[:, : len(window)]
        children, parents = self._children(population, generation)
        rivals = scores[parents]
        finishers, results, standings = self._race(children, rivals, scores.mean(axis=1).max(), window)
        admitted = [
            i
            for i, child in enumerate(finishers)
            if self._is_admitted(children[child], population.elite[parents[child]], results[i] - rivals[child])
        ]
        candidates = [*population.elite, *(children[finishers[i]] for i in admitted)]
        tried = [*population.tried, *map(str, children)]
        scores = np.vstack([scores, results[admitted]])
        plugins = {declared.name for declared in plugin_operators()}
        trials = {str(child): standings[i] for i, child in enumerate(children) if plugins & {*child.operator_names()}}
        survivors = self._population(candidates, scores, window, population.hall_of_fame, tried)
        return replace(survivors, plugin_trials=population.plugin_trials | trials)

    @staticmethod
    def _population(
        candidates: list[Pipeline],
        scores: Floats,
        window: list[Case],
        hall_of_fame: Sequence[Pipeline],
        tried: list[str],
    ) -> Population:
        rows = select(scores, window, ELITE)
        elite = tuple(candidates[row] for row in rows)
        return Population(elite, scores[rows], tuple(dict.fromkeys([*elite, *hall_of_fame])), tuple(tried))

    def _children(self, population: Population, generation: int) -> tuple[list[Pipeline], list[int]]:
        """New pipelines, and each one's parent in the elite."""
        rng = np.random.default_rng([self.cases.seed, generation])
        mutator = Mutator(self.syntax, [*population.elite, *presets()], rng)
        odds = 1 / np.arange(1, len(population.elite) + 1)
        introducing = bool(self.newcomers) and generation == 1
        count = self.sizes.children
        if introducing:
            count = max(2 * count, INTRODUCTIONS * len(self.newcomers))
        # A child that lost early may have been unlucky, so only recent ones are barred.
        barred = {*population.tried[-8 * count :], *map(str, population.elite)}
        children: dict[Pipeline, int] = {}
        for attempt in range(20 * count):
            parent = int(rng.choice(len(odds), p=odds / odds.sum()))
            brings = introducing or (self.newcomers and rng.random() < NEWCOMER_SHARE)
            newcomer = self.newcomers[(generation + attempt) % len(self.newcomers)] if brings else None
            child = mutator.mutate(population.elite[parent], newcomer)
            if str(child) not in barred:
                children.setdefault(child, parent)
            if len(children) == count:
                break
        return list(children), list(children.values())

    def _race(
        self, children: list[Pipeline], rivals: Floats, best: float, window: list[Case]
    ) -> tuple[list[int], Floats, dict[int, tuple[int, float]]]:
        """The children that saw the whole window, their scores, and how every child stood when it left the race.

        `rivals` holds the scores of each one's parent.
        """
        standings = {}
        running, scores = np.arange(len(children)), np.empty((len(children), 0))
        handicaps = (best - rivals.mean(axis=1)) / 2  # Half, so that a specialist's child has a chance.
        for seen_share, kept_share in RUNGS:
            if scores.size:
                gains = scores - rivals[running, : scores.shape[1]]
                errors = _standard_error(gains)
                promise = gains.mean(axis=1) + errors / 2 - handicaps[running]
                promise[(errors < 1e-9) & (gains.mean(axis=1) < 1e-9)] = -np.inf  # The change does nothing.
                kept = np.argsort(-promise, kind="stable")[: max(round(kept_share * len(children)), 2)]
                running, scores = running[kept], scores[kept]
            seen = window[: max(round(seen_share * len(window)), 2)]
            scores = self._extend([children[i] for i in running], scores, seen)
            for child, own in zip(running.tolist(), scores, strict=True):
                standings[child] = len(seen), float(rivals[child].mean() + (own - rivals[child, : len(seen)]).mean())
        return running.tolist(), scores, standings

    def _is_admitted(self, child: Pipeline, parent: Pipeline, gains: Floats) -> bool:
        """A new operator must prove itself on the last rung's cases, which took no part in picking the child."""
        if not set(child.operator_names()).difference(parent.operator_names()).intersection(self.newcomers):
            return True
        unseen = gains[len(gains) // 2 :]
        return bool(gains.mean() > 0 and unseen.mean() > _standard_error(unseen))
