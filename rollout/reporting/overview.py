"""`Overview`: what was seen, chosen and gained in a run, on one problem or in one episode."""

import math
from collections import Counter, defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...problems.arrays import Floats
from ..storage.results import Results
from ..storage.schema import FINISHED
from ..storage.summary import pipelines_text, printable, table

if TYPE_CHECKING:
    from ..storage.explanation import Explanation

MOST_EPISODES = 2000
ATTRIBUTED_SHARE, FEWEST_ATTRIBUTED = 0.1, 8  # of the episodes; each takes a pass of the network for every feature
MOST_ISLANDS = 8  # kinds, beside the first sample; the rest are pooled
MOST_DESIGNS = 5
MOST_FEATURES = 8
MOST_FAMILIES = 60
OTHERS = "other islands"


class Explained(NamedTuple):
    problem: int
    repeat: int
    family: str
    dim: int
    budget: int
    score: float | None
    explanation: "Explanation"


def spread_out(results: Results, columns: str, most: int, condition: str = "1") -> list[Any]:
    """At most about `most` finished episodes. The multiplier scatters them over any pattern in the suite."""
    chosen = f"FROM episodes JOIN problems USING (problem) WHERE {FINISHED} AND {condition}"
    stride = max(math.ceil(results.one(f"SELECT count(*) {chosen}") / most), 1)
    query = (
        f"SELECT {columns} {chosen} AND (problem * ? + repeat) * 2654435761 % 4294967296 < ? ORDER BY problem, repeat"
    )
    return list(results.rows(query, results.shape[1], 2**32 // stride))


class Overview:
    """Episodes of one run, side by side. Islands with the same operators count as one kind, whatever their knobs."""

    def __init__(
        self, results: Results, problem: int | None = None, repeat: int | None = None, most: int = MOST_EPISODES
    ) -> None:
        self.results, self.problem = results, problem
        chosen = {"problem": problem, "repeat": repeat}
        self._chosen = " AND ".join(f"{name} = {at:d}" for name, at in chosen.items() if at is not None) or "1"
        rows = spread_out(results, ", ".join(Explained._fields[:-1]), most, f"{self._chosen} AND length(islands)")
        self.episodes = [Explained._make((*row, results.explain(*row[:2]))) for row in rows]
        self._attributed = max(ATTRIBUTED_SHARE * len(rows), FEWEST_ATTRIBUTED)

    @cached_property
    def names(self) -> list[str]:
        """The kinds of island: the first sample, then by their share of the evaluations. One episode keeps its own."""
        if len(self.episodes) == 1:
            return [island.name for island in self.episodes[0].explanation.islands]
        shares: dict[str, float] = defaultdict(float)
        for episode in self.episodes:
            for place, island in enumerate(islands := episode.explanation.islands):
                shares[island.name] += island.evaluations / sum(own.evaluations for own in islands) if place else np.inf
        names = sorted(shares, key=lambda name: -shares[name])
        return names if len(names) <= MOST_ISLANDS + 1 else [*names[:MOST_ISLANDS], OTHERS]

    def kinds(self, episode: Explained) -> Floats:
        """(island, kind): 1 at the place of each of the episode's islands among `names`."""
        names, islands = self.names, episode.explanation.islands
        places = [names.index(island.name) if island.name in names else -1 for island in islands]
        return np.eye(len(names))[places] if len(self.episodes) > 1 else np.eye(len(names))

    @cached_property
    def parts(self) -> dict[str, Floats]:
        """Measures (episode, kind of island)."""
        measures = defaultdict(list)
        for episode in self.episodes:
            islands, improvers = episode.explanation.islands, episode.explanation.improvers
            evaluations = np.array([island.evaluations for island in islands])
            own = {
                "episodes": np.ones(len(islands)),
                "evaluations": evaluations / evaluations.sum(),
                "gain": [island.gain for island in islands],
                "best": np.bincount(improvers[-1:], minlength=len(islands)),
                "improvements": [island.improvements for island in islands],
                "restarts": [len(island.restarts) for island in islands],
            }
            kinds = self.kinds(episode)
            for name, values in own.items():
                measures[name].append(np.asarray(values) @ kinds)
        return {name: np.array(rows) for name, rows in measures.items()}

    def spent(self, episode: Explained, counts: Floats) -> Floats:
        """(count, kind): the evaluations so far, interpolated between the rows that are stored."""
        rows = np.vstack([np.zeros(len(self.names)), episode.explanation.spent @ self.kinds(episode)])
        return np.column_stack([np.interp(counts, rows.sum(axis=1), column) for column in rows.T])

    def shares(self, marks: list[Floats]) -> Floats:
        """(interval, kind): the mean share of the evaluations between each episode's marks, while it runs."""
        steps = np.array([np.diff(self.spent(*pair), axis=0) for pair in zip(self.episodes, marks, strict=True)])
        shares = (steps / np.maximum(steps.sum(axis=2, keepdims=True), 1e-12)).sum(axis=0)
        return np.asarray(shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-12))

    @cached_property
    def influences(self) -> list[tuple[str, float, float]]:
        """The strongest features: the mean size of their effect, and the share of the designs that they decided."""
        some = self.episodes[:: math.ceil(len(self.episodes) / self._attributed) or 1]
        effects = defaultdict(list)
        for episode in some:
            for influence in episode.explanation.influences():
                effects[influence.feature].append((abs(influence.effect), influence.decisive))
        means: list[Any] = [(name, *np.mean(pairs, axis=0).tolist()) for name, pairs in effects.items()]
        return sorted(means, key=lambda row: -row[1])[:MOST_FEATURES]

    def island_rows(self) -> list[list[str]]:
        """Each mean is over the episodes that have such an island."""
        rows = [["island", "in episodes", "evaluations", "gain", "found the best", "improvements", "restarts"]]
        for kind, name in enumerate(self.names):
            present = self.parts["episodes"][:, kind] > 0
            mean = {measure: values[present, kind].mean() for measure, values in self.parts.items()}
            shares = (present.mean(), mean["evaluations"], mean["gain"], mean["best"])
            counts = (mean["improvements"], mean["restarts"])
            rows.append([f"{kind} {name}", *(f"{s:.0%}" for s in shares), *(f"{count:,.1f}" for count in counts)])
        return rows

    def family_gains(self) -> dict[str, Floats]:
        """Each kind of island's mean gain, for the first families."""
        families = np.array([episode.family for episode in self.episodes], object)
        first = list(dict.fromkeys(families))[:MOST_FAMILIES]
        return {printable(name, 50): self.parts["gain"][families == name].mean(axis=0) for name in sorted(first)}

    def design_rows(self) -> list[list[str]]:
        """The most used of the episodes' first designs."""
        groups = defaultdict(list)
        for episode in self.episodes:
            for design in episode.explanation.designs[:1]:
                groups[design.pipeline].append((design.probability, np.nan if episode.score is None else episode.score))
        rows = [["episodes", "probability", "score", "pipeline"]]
        for pipeline, count in Counter({text: len(pairs) for text, pairs in groups.items()}).most_common(MOST_DESIGNS):
            means = ("-" if np.isnan(mean) else f"{mean:.3f}" for mean in np.mean(groups[pipeline], axis=0))
            rows.append([f"{count:,}", *means, pipeline])
        return rows

    def feature_rows(self) -> list[list[str]]:
        rows = [[name, f"{effect:.2f}", f"{decided:.0%}"] for name, effect, decided in self.influences]
        return [["feature", "mean effect", "decided"], *rows] if rows else []

    def notes(self) -> list[str]:
        """What is left out, and why."""
        results, chosen = self.results, self._chosen
        query = f"SELECT count(*), sum({FINISHED}), sum(length(islands) > 0) FROM episodes WHERE {chosen}"
        [(stored, finished, recorded)] = ([count or 0 for count in row] for row in results.rows(query))
        notes = [] if stored else ["No such episode has run yet."]
        failures = f"SELECT status, cause FROM episodes WHERE {chosen} AND NOT {FINISHED} LIMIT 1"
        for status, cause in results.rows(failures):
            notes.append(
                f"Failed episodes, which are left out: {stored - finished:,}, such as {status}: {printable(cause)}"
            )
        if "features" not in results.kind.vectors:
            notes.append(f"{results.kind.plural.capitalize()} are built whole, so they have no designs or islands.")
        elif results.settings.get("baseline"):
            notes.append("An outside optimizer ran these episodes, so they have no designs or islands.")
        elif finished > recorded:
            notes.append(
                f"{finished - recorded:,} episodes were stored in an older format. They have their pipelines, features "
                "and improvements, but lack what each island spent and gained, the restarts, and the designer's "
                "probabilities. Run them again, into a new folder, to get those."
            )
        if len(self.episodes) < recorded:
            notes.append(f"This is from {len(self.episodes):,} of the {recorded:,} episodes, spread over them all.")
        return notes

    @property
    def title(self) -> str:
        label = printable(self.results.label, 60)
        if len(self.episodes) != 1 and self.problem is None:
            return f"{label}: {self.results.shape[0]:,} problems x {self.results.shape[1]:,} repeats"
        place = self.episodes[0].problem if self.problem is None else self.problem
        [(name, dim, budget)] = self.results.rows("SELECT name, dim, budget FROM problems WHERE problem = ?", place)
        repeat = f", repeat {self.episodes[0].repeat}" if len(self.episodes) == 1 else ""
        size = self.results.kind.sizes_text(str(dim))
        return f"{label} on {printable(name, 70)} (problem {place}{repeat}; {size}, budget {budget:,})"

    def __str__(self) -> str:
        if not self.episodes:
            parts = [pipelines_text(self.results, MOST_DESIGNS, self._chosen)]
        elif len(self.episodes) == 1:
            parts = [str(self.episodes[0].explanation)]
        else:
            designs, gains = self.design_rows(), self.family_gains()
            lines = zip(table([row[:-1] for row in designs]).splitlines(), designs, strict=True)
            by_family = [[name, *(f"{gain:.0%}" if gain else "" for gain in row[1:])] for name, row in gains.items()]
            parts = [
                table(self.island_rows()),
                table([["gain by island", *map(str, range(1, len(self.names)))], *by_family])
                * (len(gains) > 1 and len(self.names) > 2),
                "\n".join(f"{line}  {printable(row[-1], 2000)}" for line, row in lines),
                table(self.feature_rows()),
            ]
        return "\n\n".join(filter(None, [self.title, *parts, "\n".join(self.notes())]))
