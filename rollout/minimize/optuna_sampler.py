"""`OptunaSampler`: optloom's ask and tell behind Optuna's studies, storage, pruners and dashboard."""

import math
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from ...problems.arrays import Floats
from ...problems.errors import InputError
from ...problems.space import Space
from ...problems.suites import MAX_SEED
from ...problems.variables import Choice, Integer, Real
from .arguments import read_count, read_seed
from .journal import ASKED, ROUNDED
from .optimizer import Optimizer

_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)
_FEWEST_TRIALS = 20  # that a new search plans for


class _TrialOptimizer(Optimizer):
    _estimates = False  # A study reports its luckiest trial, whatever else is known.

    def tell_for(self, asked: dict[str, Any] | None, point: dict[str, Any], values: Floats) -> None:
        """A trial stands for the point that it was given, even if fixed values or a narrower range took it far away."""
        if asked is None or asked == point:
            return self.tell(point, values[0], values[1:])
        rows = self._study.space.read_rows("a trial", [asked, point])
        ids, origins = self._pending.match(rows[:1])
        if origins is None and not self.done:
            # The log of an integer box knows its points by their first values, so those must stay.
            moved = not self._study.space.integer.all()
            self._accept(ids, rows[[int(moved)]], values[None], ROUNDED if moved else ASKED)


class OptunaSampler(BaseSampler):
    """`optuna.create_study(sampler=optloom.OptunaSampler(n_trials=60))`, for studies with one objective.

    It searches all parameters that any trial has had. A new one is drawn at random until a trial with it has finished.
    A failed trial ranks worst. A pruned one counts as its last report, but as no better than the median complete trial.
    `n_jobs`, enqueued trials and `trial.set_constraint` work.

    Args:
        n_trials: How many trials to plan for, which Optuna does not tell a sampler. A longer study, or one from
            storage, goes on from all finished trials.
        seed: As for `minimize`.
        options: `noisy`, `pipeline`, `policy` and `controller`, as for `minimize`.
    """

    def __init__(self, n_trials: int = 100, *, seed: int | None = None, **options: Any) -> None:
        self._n_trials, self._seed = read_count("n_trials", n_trials, 1, 10**9), read_seed(seed)
        for name in options.keys() - {"noisy", "pipeline", "policy", "controller"}:
            raise InputError(f"OptunaSampler takes noisy, pipeline, policy and controller, but not {name}")
        _TrialOptimizer([(0, 1)], **options).close()  # Refuses wrong ones before any trial.
        self._options, self._random = options, RandomSampler(self._seed % 2**32)
        self._lock = threading.Lock()
        self._search: _Search | None = None
        self._seen: _Seen | None = None

    def __getstate__(self) -> dict[str, Any]:
        """The search is made again from the study's trials."""
        return vars(self) | {"_lock": None, "_search": None, "_seen": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def reseed_rng(self) -> None:
        self._random.reseed_rng()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """Every parameter that any trial has had, over all the ranges that it has had."""
        if len(study.directions) > 1:
            raise InputError("OptunaSampler searches for one objective, but the study has several")
        with self._lock:
            space = self._look(study).space
            return {name: space[name] for name in sorted(space) if not space[name].single()}

    def _look(self, study: Study) -> "_Seen":
        if self._seen is None or self._seen.study() is not study:
            self._seen = _Seen(study)
        self._seen.add(study.get_trials(deepcopy=False, states=_FINISHED))
        return self._seen

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        with self._lock:
            seen, search = self._look(study), self._search
            trials = seen.trials
            if search and search.serves(study, search_space, seen.limits) and (params := search.next(trial, trials)):
                return params
            budget = max(self._n_trials - len(trials), _FEWEST_TRIALS if len(trials) < self._n_trials else len(trials))
            seed = (self._seed + trial.number) % MAX_SEED
            self._search = _Search(study, search_space, trials, budget=budget, seed=seed, **self._options)
            return self._search.next(trial, trials)

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """For a parameter that no finished trial has had, or whose range has just changed."""
        return self._random.sample_independent(study, trial, param_name, param_distribution)


class _Seen:
    """What a study's finished trials have had. Each is read once, or a long study would spend its time here."""

    def __init__(self, study: Study) -> None:
        self.study = weakref.ref(study)
        self.space: dict[str, BaseDistribution] = {}
        self.limits: list[str] = []
        self.trials: list[FrozenTrial] = []  # those with parameters
        self._numbers: set[int] = set()

    def add(self, finished: Sequence[FrozenTrial]) -> None:
        if len(finished) == len(self._numbers):
            return
        news = [trial for trial in finished if trial.number not in self._numbers]
        self._numbers.update(trial.number for trial in news)
        for trial in news:
            for name, distribution in trial.distributions.items():
                self.space[name] = _joined(self.space.get(name), distribution)
        news = [trial for trial in news if trial.params]
        self.trials += news
        self.limits = sorted({*self.limits, *_limits(news)})


class _Search:
    """One optimizer over one space, which starts from the finished `trials`."""

    def __init__(
        self, study: Study, space: dict[str, BaseDistribution], trials: Sequence[FrozenTrial], **options: Any
    ) -> None:
        self._name, self._space, self._limits = study.study_name, space, _limits(trials)
        self._sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        self._told = {trial.number for trial in trials}
        self._asked: dict[int, dict[str, Any]] = {}
        variables = {name: _variable(one) for name, one in space.items()}
        self._box, self._rng = Space(variables), np.random.default_rng(options["seed"])
        points, values = [self._point(trial, self._drawn()) for trial in trials], self._values(trials, trials)
        evaluated = (points, values[:, 0], values[:, 1:])
        self._optimizer = _TrialOptimizer(variables, evaluated=evaluated, **options)

    def serves(self, study: Study, space: dict[str, BaseDistribution], limits: list[str]) -> bool:
        return (study.study_name, space, limits) == (self._name, self._space, self._limits)

    def next(self, trial: FrozenTrial, trials: Sequence[FrozenTrial]) -> dict[str, Any]:
        """The parameters for a trial; none if this search has no more."""
        news = [finished for finished in trials if finished.number not in self._told]
        for finished, values in zip(news, self._values(news, trials), strict=True):
            self._told.add(finished.number)
            asked = self._asked.pop(finished.number, None)
            point = self._point(finished, asked or self._drawn())
            with suppress(InputError):  # A trial may repeat a point, or finish after the search has.
                self._optimizer.tell_for(asked, point, values)
        for point in self._optimizer.ask(1):
            self._asked[trial.number] = point
            return {name: _to_optuna(self._space[name], value) for name, value in point.items()}
        return {}

    def _point(self, trial: FrozenTrial, others: dict[str, Any]) -> dict[str, Any]:
        """With `others` for the parameters that the trial did not use."""
        used = {name: value for name, value in trial.params.items() if name in self._space}
        return others | {name: _from_optuna(self._space[name], value) for name, value in used.items()}

    def _drawn(self) -> dict[str, Any]:
        """Random values for unused parameters, which shows a model that they did not matter."""
        return dict(self._box.shown(self._box.to_box(self._rng.random(self._box.free_dim))))

    def _values(self, news: Sequence[FrozenTrial], trials: Sequence[FrozenTrial]) -> Floats:
        """A pruned trial counts as its last report, but as no better than the median complete one."""
        table = np.full((len(news), 1 + len(self._limits)), np.nan)
        others = trials if any(trial.state == TrialState.PRUNED for trial in news) else ()
        complete = [self._sign * one.values[0] for one in others if one.values and one.state == TrialState.COMPLETE]
        complete = [cost for cost in complete if math.isfinite(cost)]
        for row, trial in zip(table, news, strict=True):
            if trial.state == TrialState.COMPLETE:
                row[0] = self._sign * trial.values[0]
            elif trial.state == TrialState.PRUNED and trial.last_step is not None and complete:
                row[0] = np.clip(
                    self._sign * trial.intermediate_values[trial.last_step], np.median(complete), max(complete)
                )
            row[1:] = [-trial.constraints.get(name, 0.0) for name in self._limits]
        return table


def _limits(trials: Sequence[FrozenTrial]) -> list[str]:
    """The names of the constraints."""
    return sorted({name for trial in trials for name in trial.constraints})


def _joined(before: BaseDistribution | None, now: BaseDistribution) -> BaseDistribution:
    """A range may depend on other parameters, so the search covers all that it has been."""
    if before == now or not isinstance(before, FloatDistribution | IntDistribution):
        return now
    assert isinstance(now, FloatDistribution | IntDistribution)
    low, high = min(before.low, now.low), max(before.high, now.high)
    if isinstance(now, IntDistribution):
        return IntDistribution(
            int(low), int(high), now.log, math.gcd(now.step, int(before.step or 1), int(now.low - before.low))
        )
    on_grid = now.step and before.step == now.step and math.remainder(now.low - before.low, now.step) == 0
    return FloatDistribution(low, high, now.log, now.step if on_grid else None)


def _variable(distribution: Any) -> Real | Integer | Choice:
    """Choices and steps go by their places."""
    if isinstance(distribution, CategoricalDistribution):
        return Choice(range(len(distribution.choices)))
    if _is_stepped(distribution):
        return Integer(0, round((distribution.high - distribution.low) / distribution.step))
    kind = Integer if isinstance(distribution, IntDistribution) else Real
    return kind(distribution.low, distribution.high, log=distribution.log)


def _is_stepped(distribution: Any) -> bool:
    return distribution.step is not None and not distribution.log


def _to_optuna(distribution: Any, value: Any) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[value]
    return min(distribution.low + value * distribution.step, distribution.high) if _is_stepped(distribution) else value


def _from_optuna(distribution: Any, value: Any) -> Any:
    """An enqueued value may lie out of range."""
    if isinstance(distribution, CategoricalDistribution):
        return int(distribution.to_internal_repr(value))
    value = min(max(value, distribution.low), distribution.high)
    return round((value - distribution.low) / distribution.step) if _is_stepped(distribution) else value
