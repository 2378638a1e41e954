"""Whether a gain is shown, and a verdict on each plug-in that a training was given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import stats

from ...agents.policy import USERS, Policy
from ...operators.pipeline.text import Pipeline, Step
from ...operators.plugins.discovery import plugin_operators
from ...problems.arrays import Floats
from .fitness import Case, Scorer, Trial
from .pipeline_search import Population

# Fewer held-out problems say next to nothing of others, so the interval then speaks only of other seeds on them.
LEAST_PROBLEMS = 4

Verdict = dict[str, Any]  # as `record.json` holds it


class Gain(NamedTuple):
    """A speed-up, and its 95% interval."""

    speed_up: float
    low: float
    high: float

    @classmethod
    def of(cls, gains: Floats, cases: Sequence[Case]) -> Self:
        """From paired differences of fitness. The cases of one problem are no independent evidence, so they are pooled.

        The standard error is the cluster-robust one (Liang and Zeger, 1986), with Student's t for the clusters.
        """
        groups = np.unique([case.problem.identity for case in cases], return_inverse=True)[1]
        groups = groups if groups.max() + 1 >= LEAST_PROBLEMS else np.arange(len(cases))
        sums = np.bincount(groups, gains - gains.mean())
        error = np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(gains)
        margin = max(float(stats.t.ppf(0.975, len(sums) - 1)), 2) * float(error)
        return cls(*np.exp(gains.mean() + np.array([0, -margin, margin])).tolist())

    @property
    def shown(self) -> bool:
        return self.low > 1

    def __str__(self) -> str:
        return f"{self.speed_up:.3f} ({self.low:.3f} to {self.high:.3f})"


class Jury:
    """Judges plug-ins on one set of cases. `policy` loses each feature whose gain is not shown."""

    def __init__(self, scorer: Scorer, cases: Sequence[Case], policy: Policy) -> None:
        self.policy, self._scorer, self._cases = policy, scorer, cases

    def on_feature(self, name: str) -> Verdict:
        """The policy against itself without the feature."""
        verdict = {"plug-in": name, "kind": "feature", "cases": len(self._cases), "changed": 0, "kept": False}
        if not self.policy.designer.reads(USERS + name):
            return verdict
        blind = replace(self.policy, designer=self.policy.designer.without(USERS + name))
        ours, theirs = (self._scorer.play(policy, self._cases)[1] for policy in (self.policy, blind))
        gain = self._gain(ours, theirs)
        self.policy = self.policy if gain.shown else blind
        changed = sum(first != second for first, second in zip(ours, theirs, strict=True))
        return verdict | {"changed": changed, "kept": gain.shown} | gain._asdict()

    def on_operator(self, name: str, finalists: Sequence[Pipeline], population: Population) -> Verdict:
        """Against the best pipeline that was found without the operator. `finalists` are in order, the best first.

        Its side is the designs that use it; if none does, the best pipeline that was found with it.
        """
        trials = sorted(population.plugin_trials, key=population.plugin_trials.__getitem__, reverse=True)
        designs = self._scorer.play(self.policy, self._cases)[1]
        stages = Counter(Pipeline(own.sample, stage.islands) for own in designs for stage in own.stages)
        designed = [pipeline for pipeline, _ in stages.most_common()]
        found = dict.fromkeys([*finalists, *population.hall_of_fame, *map(Pipeline.parse, trials), *designed])
        having = [pipeline for pipeline in found if name in pipeline.operator_names()]
        lacking = [pipeline for pipeline in found if name not in pipeline.operator_names()]
        uses = sum(name in pipeline.operator_names() for pipeline in designs)
        verdict = {"plug-in": name, "kind": "operator", "cases": len(self._cases), "uses": uses, "kept": uses > 0}
        verdict |= {"tried": len(having), "in the elite": len(set(having) & set(population.hall_of_fame))}
        verdict["islands"] = sorted({_outline(island) for p in having for island in p.islands if _has(island, name)})
        if not having or not lacking:
            return verdict
        if not uses:  # Another plug-in's gain must not count as this one's loss.
            others = {declared.name for declared in plugin_operators()} - set(having[0].operator_names())
            lacking.sort(key=lambda pipeline: not others.isdisjoint(pipeline.operator_names()))
        ours = designs if uses else [having[0]] * len(designs)
        gain = self._gain(ours, [_replaced(pipeline, name, lacking[0]) for pipeline in ours])
        best = next(pipeline for pipeline in [*(designed if uses else ()), *having] if pipeline in having)
        return verdict | {"with": str(best), "without": str(lacking[0])} | gain._asdict()

    def _gain(self, ours: Sequence[Pipeline], theirs: Sequence[Pipeline]) -> Gain:
        differing = [place for place in range(len(ours)) if ours[place] != theirs[place]]
        trials = [Trial(self._cases[i], own[i], self.policy.controller) for own in (ours, theirs) for i in differing]
        gains = np.zeros(len(ours))
        gains[differing] = np.subtract(*self._scorer.fitness(trials).reshape(2, -1))
        return Gain.of(gains, self._cases)


def _replaced(pipeline: Pipeline, name: str, other: Pipeline) -> Pipeline:
    """With the other's islands in each stage that has the operator."""
    first, *later = (
        stage._replace(islands=other.islands) if any(_has(island, name) for island in stage.islands) else stage
        for stage in pipeline.stages
    )
    return Pipeline(pipeline.sample, first.islands, tuple(later))


def _has(island: Sequence[Step], name: str) -> bool:
    return any(member.name == name for step in island for member in step.members)


def _outline(island: Sequence[Step]) -> str:
    return " > ".join("/".join(member.name for member in step.members) for step in island)


def verdict_text(verdict: Verdict) -> str:
    lines = [f"The {verdict['kind']} {verdict['plug-in']} was {'kept' if verdict['kept'] else 'not kept'}."]
    gain = Gain(*(verdict[name] for name in Gain._fields)) if "speed_up" in verdict else None
    held_out = f"{verdict['cases']} held-out cases"
    if verdict["kind"] == "feature":
        lines.append("It was among the designer's inputs in every stage.")
        if gain:
            lines.append(f"It changed the design in {verdict['changed']} of {held_out}.")
            lines.append(f"The policy's speed-up over itself without the feature: {gain}.")
        else:
            lines.append("No stage that learned from it was kept, so it changes no design: a speed-up of 1.")
    elif verdict["tried"]:
        shortest = sorted(verdict["islands"], key=len)
        more = f"; and {len(shortest) - 3} more" if len(shortest) > 3 else ""
        lines.append(f"It was tried in {verdict['tried']} pipelines; {verdict['in the elite']} joined the elite.")
        lines.append(f"Its islands: {'; '.join(shortest[:3])}{more}.")
        lines.append(f"The policy uses it in {verdict['uses']} of {held_out}.")
        if gain:
            side = "the policy" if verdict["uses"] else "the best pipeline with it"
            lines.append(f"The speed-up of {side}, over the best pipeline without it in its place: {gain}.")
            lines += [f"with:    {verdict['with']}", f"without: {verdict['without']}"]
    else:
        lines.append("No pipeline tried it: only the search brings in operators, and only where the grammar has room.")
    return "\n  ".join(lines)
