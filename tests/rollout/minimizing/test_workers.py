import os
import uuid

import numpy as np
import pytest
from optloom import minimize
from optloom.problems import InputError

BOX = [(-3, 4)] * 3


def bowl():
    return lambda x: np.sum(abs(x - 1) ** 1.5, axis=-1)


@pytest.mark.parametrize("extra", [{}, {"batch": 4, "vectorized": True}, {"batch": 3, "constraints": lambda x: -x[0]}])
def test_workers_change_no_result(assert_identical, extra):
    settings = {"budget": 60, "seed": 0} | extra
    assert_identical(minimize(bowl(), BOX, **settings), minimize(bowl(), BOX, workers=2, **settings))


def test_an_error_on_a_worker_arrives_and_the_journal_resumes(tmp_path, assert_identical):
    fun, driver, calls = bowl(), os.getpid(), tmp_path / "calls"

    def fragile(x):
        assert os.getpid() != driver
        cost = fun(x) if len(list(calls.iterdir())) < 30 else 1 / 0
        (calls / uuid.uuid4().hex).touch()
        return cost

    calls.mkdir()
    settings = {"budget": 60, "batch": 4}
    with pytest.raises(ZeroDivisionError) as caught:
        minimize(fragile, BOX, workers=2, journal=tmp_path / "journal", **settings)
    assert caught.value.optloom_result.nfev == len(list(calls.iterdir())) and "in fragile" in caught.value.__notes__[0]
    resumed = minimize(fun, BOX, workers=2, journal=tmp_path / "journal", **settings)
    assert_identical(resumed, minimize(fun, BOX, seed=resumed.seed, **settings))


def test_the_time_limit_holds_on_workers():
    result = minimize(bowl(), BOX, workers=2, time_limit=1e-3)
    assert 1 <= result.nfev <= 4 and "time limit" in result.message


def test_gpus_that_are_not_there_are_refused():
    with pytest.raises(InputError, match="GPUs"):
        minimize(bowl(), BOX, workers=2, gpus_per_call=1000)
