import pickle

import numpy as np
import optuna
import pytest
from optloom import OptunaSampler
from optloom.problems import InputError
from optuna.trial import TrialState

optuna.logging.set_verbosity(optuna.logging.ERROR)


def tuning(trial):
    rate, depth = trial.suggest_float("rate", 1e-5, 1, log=True), trial.suggest_int("depth", 2, 20, step=2)
    share, loss = trial.suggest_float("share", 0, 1, step=0.1), trial.suggest_categorical("loss", ["l1", None, 3])
    trial.suggest_int("fixed", 3, 3)
    return np.log10(rate / 1e-3) ** 2 + abs(depth - 8) / 4 + abs(share - 0.7) + (loss is not None)


def bowl(trial):
    return sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "abc")


def new_study(n_trials=60, **options):
    return optuna.create_study(sampler=OptunaSampler(n_trials, seed=0), **options)


@pytest.mark.parametrize("sign", [1, -1])
def test_every_kind_of_parameter_in_either_direction(sign):
    study = new_study(direction="minimize" if sign > 0 else "maximize")
    study.optimize(lambda trial: sign * tuning(trial), n_trials=90)
    assert sign * study.best_value < 0.7


def test_threads_share_one_search():
    study = new_study(80)
    study.optimize(lambda trial: bowl(trial) ** 1.5, n_trials=80, n_jobs=4)  # An exact model would repeat its optimum.
    assert study.best_value < 0.05 and len({tuple(trial.params.values()) for trial in study.trials}) > 70


def test_conditional_and_changing_spaces():
    def objective(trial):
        if trial.suggest_categorical("kind", ["plain", "deep"]) == "plain":
            return 1 + trial.suggest_float("a", -1, 1) ** 2
        top = trial.suggest_int("top", 3, 9)
        return (trial.suggest_float("b", 0, top) - 2) ** 2 + (
            trial.number < 30 or trial.suggest_float("c", -1, 1) ** 2
        ) / 2

    study = new_study(100)
    study.optimize(objective, n_trials=100)
    assert study.best_value < 0.02


def test_pruned_failed_and_enqueued_trials():
    def objective(trial):
        cost = bowl(trial)
        trial.report(cost + 1, 0)
        if trial.should_prune():
            raise optuna.TrialPruned
        return 1 / 0 if trial.number % 9 == 0 else cost

    study = new_study(100)
    for part in range(4):
        study.enqueue_trial({"a": -4.0})
        study.enqueue_trial({"a": 2.0, "b": 2.0, "c": 2.0})
        study.optimize(objective, n_trials=25, catch=ZeroDivisionError)
        assert study.trials[25 * part].params["a"] == -4
    assert {trial.state for trial in study.trials} == {TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL}
    assert study.best_value < 0.3


def test_constraints_are_heeded():
    def objective(trial):
        cost = bowl(trial)
        trial.set_constraint("a", trial.params["a"])
        return cost

    study = new_study(80)
    study.optimize(objective, n_trials=80)
    assert 1 <= study.best_value < 1.05


def test_a_stored_or_pickled_study_goes_on_from_its_trials(tmp_path):
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(tmp_path / "study")))
    first = optuna.create_study(storage=storage, study_name="s", sampler=optuna.samplers.RandomSampler(0))
    first.optimize(bowl, n_trials=20)
    study = optuna.load_study(storage=storage, study_name="s", sampler=OptunaSampler(50, seed=0))
    study.optimize(bowl, n_trials=5)
    study.sampler = pickle.loads(pickle.dumps(study.sampler))
    study.optimize(bowl, n_trials=25)
    assert study.best_value < 1e-2


def test_a_small_grid_may_be_used_up():
    study = new_study()
    study.optimize(lambda trial: trial.suggest_int("a", 0, 2) + trial.suggest_int("b", 0, 2), n_trials=12)
    assert len({tuple(trial.params.values()) for trial in study.trials[:9]}) == 9


def test_what_it_cannot_do_is_refused():
    with pytest.raises(InputError, match="one objective"):
        new_study(directions=["minimize"] * 2).optimize(lambda trial: (bowl(trial), 0), n_trials=1)
    with pytest.raises(InputError, match="not budget"):
        OptunaSampler(budget=9)
    with pytest.raises(InputError, match="did you mean"):
        OptunaSampler(pipeline="cmaa")
