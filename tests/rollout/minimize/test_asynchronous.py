import json

import numpy as np
import pytest
from optloom import Optimizer, minimize
from optloom.problems import InputError
from scipy.optimize import LinearConstraint

BOX = [(-3, 4)] * 3


def bowl(x):
    return float(np.sum((x - 1) ** 2))


def keep_slots_busy(optimizer, fun=bowl, slots=8, jobs=None, stop_after=None, seed=0):
    """Returns the told points, and how many slots were busy before each."""
    rng, jobs, told, busy = np.random.default_rng(seed), [] if jobs is None else jobs, [], []
    while len(told) != stop_after:
        jobs.extend(optimizer.ask(slots - len(jobs)))
        if not jobs:
            break
        busy.append(len(jobs))
        told.append(jobs.pop(rng.integers(len(jobs))))
        optimizer.tell(told[-1], fun(told[-1]))
    return np.array(told), busy


@pytest.mark.parametrize("pipeline", [None, "bfgs", "cma", "de", "gp", "trust-region", "nelder-mead"])
def test_every_slot_is_busy_until_the_budget_is_handed_out(pipeline):
    optimizer = Optimizer(BOX, budget=120, seed=0, pipeline=pipeline)
    told, busy = keep_slots_busy(optimizer)
    result = optimizer.result
    assert busy == [8] * 113 + [7, 6, 5, 4, 3, 2, 1] and optimizer.done and result.success
    assert (result.nfev, result.fun) == (120, min(map(bowl, told))) and result.fun == bowl(result.x) < 0.3
    assert len(np.unique(told, axis=0)) >= 110
    assert sum(island.evaluations for island in result.explanation.islands) == 120


def test_a_long_search_goes_on_with_cheaper_spare_islands():
    optimizer = Optimizer([(-3, 4)] * 60, budget=6000, seed=0, pipeline="start > coordinates")
    told, busy = keep_slots_busy(optimizer, slots=40)
    assert len(told) == 6000 and set(busy[:-40]) == {40} and optimizer.result.fun == min(map(bowl, told)) < 5


@pytest.mark.parametrize("slow", [0, 3, 20])
@pytest.mark.parametrize("extra", [{}, {"bounds": [(None, None)] * 3, "x0": [3, 3, 3]}])
def test_one_job_that_takes_for_ever_holds_nothing_up(slow, extra):
    optimizer = Optimizer(**{"bounds": BOX, "budget": 100, "seed": 0} | extra)
    for number in range(100):
        [x] = optimizer.ask(1)
        if number == slow:
            late = x
        else:
            optimizer.tell(x, bowl(x))
    assert not len(optimizer.ask(1)) and not optimizer.done and optimizer.result.fun < 1e-2
    assert optimizer.ask().tolist() == [late.tolist()]
    optimizer.tell(late, bowl(late))
    assert optimizer.done and optimizer.result.nfev == 100


def test_one_point_at_a_time_is_the_search_of_minimize(rugged, assert_identical):
    optimizer = Optimizer(BOX, budget=150, seed=3)
    keep_slots_busy(optimizer, rugged, slots=1)
    assert_identical(optimizer.result, minimize(rugged, BOX, budget=150, seed=3))


def test_no_integer_point_is_handed_out_twice():
    optimizer = Optimizer([(0, 3)] * 3, integrality=True, seed=0)
    told, _ = keep_slots_busy(optimizer)
    assert (
        len(told) == len(np.unique(told, axis=0)) == 64 and optimizer.done and "Every point" in optimizer.result.message
    )


def test_linear_constraints_hold_for_every_slot():
    optimizer = Optimizer(BOX, budget=80, seed=0, constraints=LinearConstraint(np.ones(3), 6, 6))
    told, _ = keep_slots_busy(optimizer)
    assert told.sum(axis=1) == pytest.approx(6, abs=1e-9) and optimizer.result.fun == pytest.approx(3, abs=0.01)


def test_points_that_are_out_when_the_target_is_met_can_still_be_told():
    optimizer = Optimizer(BOX, budget=300, target=1e-2, seed=0)
    told, _ = keep_slots_busy(optimizer)
    assert optimizer.result.status == 0 and optimizer.result.nfev == len(told) < 300


def test_under_noise_the_slots_stay_busy_and_the_result_is_an_estimate():
    rng, optimizer = np.random.default_rng(0), Optimizer(BOX, budget=200, seed=0)
    _, busy = keep_slots_busy(optimizer, lambda x: bowl(x) + rng.normal())
    result = optimizer.result
    assert busy[:193] == [8] * 193 and abs(result.fun - bowl(result.x)) < 3 * result.standard_error < 2


@pytest.mark.parametrize("rounded", [lambda x: x.round(1), lambda x: x.astype(np.float32).astype(float)])
def test_a_rounded_point_stands_for_the_asked_one(rounded, tmp_path, assert_identical):
    settings, told = {"bounds": [(-3.1, 4.1)] * 3, "budget": 60, "seed": 0, "journal": tmp_path / "lab"}, []
    optimizer = Optimizer(**settings)
    while not optimizer.done:
        x = rounded(optimizer.ask())
        optimizer.tell(x, ((x - [1, 1, 5]) ** 2).sum(axis=1))
        told += x.tolist()
    result = optimizer.result
    assert len(told) == result.nfev == 60 and result.fun < 1.2
    assert np.column_stack([result.history[f"x{i}"] for i in range(3)]).tolist() == told
    assert_identical(result, Optimizer(**settings).result)


def test_a_point_picked_by_hand_counts_and_can_be_the_result():
    optimizer = Optimizer(BOX, budget=30, seed=0, noisy=False)
    asked = optimizer.ask()
    optimizer.tell([[1.25, 1, 1], [-2, 3.9, 0]], [-1, 20])
    assert optimizer.ask().tolist() == asked.tolist()
    with pytest.raises(InputError, match="told already"):
        optimizer.tell([1.25, 1, 1], -1)
    while not optimizer.done:
        optimizer.tell(x := optimizer.ask(), list(map(bowl, x)))
    assert (optimizer.result.nfev, optimizer.result.x.tolist()) == (30, [1.25, 1, 1])


def test_a_journal_resumes_with_the_same_pending_points(tmp_path, assert_identical):
    def run(journal):
        jobs, optimizer = [], Optimizer(BOX, budget=60, seed=0, journal=journal)
        optimizer.tell([0, 1, 2], 2)
        for part, count in enumerate([3, 20, 20, None]):
            if journal:
                optimizer.close()
                optimizer = Optimizer(BOX, budget=60, journal=journal)
                assert part == 0 or optimizer.ask().tolist() == np.array(jobs).tolist()
            keep_slots_busy(optimizer, jobs=jobs, stop_after=count, seed=part, slots=4) if count else None
        while jobs := [*jobs, *optimizer.ask(1)][: len(jobs) + (optimizer.result.nfev + len(jobs) < 60)]:
            optimizer.tell(x := jobs.pop(0), bowl(x))
        return optimizer.result

    assert_identical(run(tmp_path / "lab"), run(None))
    assert sum("seed" in json.loads(line) for line in (tmp_path / "lab").read_text().splitlines()) == 1


@pytest.mark.parametrize("finish", [lambda **given: minimize(bowl, **given), None])
def test_points_that_were_out_at_a_crash_are_given_again(tmp_path, finish):
    settings, lost = {"bounds": BOX, "budget": 40, "journal": tmp_path / "lab"}, []
    with Optimizer(**settings) as optimizer:
        keep_slots_busy(optimizer, jobs=lost, stop_after=10)
    if not finish:
        keep_slots_busy(optimizer := Optimizer(**settings))
    result = finish(**settings) if finish else optimizer.result
    assert result.nfev == 40 and result.success and set(np.array(lost)[:, 0]) <= set(result.history["x0"])


def random_study(seed, journal):
    """Returns the settings, the optimizer and the told points after a random mix of all that a user may do."""
    rng = np.random.default_rng(seed)
    dim, opened, noise, failing = (
        rng.integers(1, 5),
        rng.random() < 0.3,
        rng.choice([0, 0, 0.3]),
        rng.choice([0, 0, 0.3, 1]),
    )
    whole = rng.random(dim) < rng.choice([0, 0.5, 1])
    settings = {
        "bounds": [(None, None) if opened else (-3, 4)] * dim,
        "x0": [2] * dim if opened or rng.random() < 0.2 else None,
        "integrality": whole,
        "budget": int(rng.choice([1, 3, 20, 70])),
        "seed": seed,
        "batch": int(rng.choice([1, 1, 3])),
        "noisy": [None, None, bool(noise)][rng.integers(3)],
        "target": [None, None, 0.5][rng.integers(3)],
        "pipeline": [None, "de", "portfolio", "trust-region"][rng.integers(4)],
        "constraints": LinearConstraint(np.ones(dim), -9, 0) if rng.random() < 0.2 and not whole.all() else None,
        "journal": journal,
    }
    optimizer, jobs, told, slots = Optimizer(**settings), [], [], rng.choice([1, 2, 9])
    while not optimizer.done:
        jobs.extend(optimizer.ask(max(slots - len(jobs), 0)) if rng.random() < 0.9 or jobs else [])
        jobs.extend([] if jobs or optimizer.done else optimizer.ask())
        if optimizer.done and not jobs:
            break
        x = jobs.pop(rng.integers(len(jobs)))
        x = np.where(whole, x, x.round(6)) if rng.random() < 0.1 else x
        if rng.random() < 0.03 and not whole.any():
            jobs.append(x)
            x = rng.uniform(-3, 4, dim) * (9 if opened else 1)
        try:
            optimizer.tell(x, np.nan if rng.random() < failing else bowl(x - 30 * opened) + noise * rng.normal())
            told.append(x)
        except InputError as error:  # A picked point has stood in for this one, and so has its twin.
            assert "told already" in str(error)
    optimizer.close()
    return settings, optimizer, told


@pytest.mark.parametrize("seed", [*range(15), 117, 295, 579])
def test_any_mix_of_calls_is_counted_and_replays(seed, tmp_path, assert_identical):
    settings, optimizer, told = random_study(seed, tmp_path / "lab")
    result = optimizer.result
    assert result.nfev == len(told) == len(result.history["cost"]) <= settings["budget"]
    assert result.x.tolist() in np.array(told).tolist()
    with Optimizer(**settings) as again:
        assert_identical(result, again.result)
