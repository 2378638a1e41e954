import json
import os
import time
import uuid
from itertools import pairwise

import numpy as np
import pytest
from optloom import Real, least_squares, minimize
from optloom.problems import InputError

BOX = [(-3, 4)] * 3


def bowl():
    return lambda x: np.sum(abs(x - 1) ** 1.5, axis=-1)


@pytest.mark.parametrize(
    "extra", [{"batch": 1}, {"batch": 4, "vectorized": True}, {"batch": 3, "constraints": lambda x: -x[0]}]
)
def test_workers_change_no_result(assert_identical, extra):
    settings = {"budget": 60, "seed": 0} | extra
    assert_identical(minimize(bowl(), BOX, **settings), minimize(bowl(), BOX, workers=2, **settings))


def test_workers_alone_never_wait_for_each_other(tmp_path):
    def slow_once(p):
        (tmp_path / uuid.uuid4().hex).touch()
        while p["a"] == 0.25 and len(list(tmp_path.iterdir())) < 30:  # A batch would wait here for ever.
            time.sleep(0.01)
        return [p["a"] - 1, p["b"] - 2]

    space, seen = {"a": Real(-3, 4), "b": Real(-3, 4)}, []
    settings = {"x0": {"a": 0.25, "b": 0}, "budget": 40, "journal": tmp_path / "journal", "workers": 2}
    stopped = least_squares(
        slow_once, space, callback=lambda result: seen.append(result.nfev) or result.nfev > 32, **settings
    )
    assert "callback" in stopped.message and seen == list(range(1, 34)) and stopped.nfev == 34
    result = least_squares(slow_once, space, **settings)
    assert result.nfev == 40 and result.cost < 1e-2 and result.fun.tolist() == slow_once(result.x)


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


# The GPUs are only Ray's count of them; no call touches one.
ON_A_CLUSTER = """
import json, os, pathlib, time, uuid
import optloom, ray
from optloom.rollout.cluster.connection import NODE_OPTIONS, private_settings
from ray.cluster_utils import Cluster

def bowl(x):
    return float(x @ x)

def reporting(x, folder):
    began = time.time()
    time.sleep(0.02)
    reserved = ray.get_runtime_context().get_assigned_resources()
    report = [began, time.time(), reserved, os.environ["CUDA_VISIBLE_DEVICES"]]
    pathlib.Path(folder, f"{uuid.uuid4().hex}.json").write_text(json.dumps(report))
    return bowl(x)

settings = {"bounds": [(-3, 4)] * 3, "budget": 24, "batch": 4, "seed": 0, "pipeline": "cma"}
os.environ.pop("CUDA_VISIBLE_DEVICES", None)
with private_settings():
    cluster = Cluster()
    cluster.add_node(num_cpus=4, num_gpus=1, **NODE_OPTIONS)
    there = optloom.minimize(
        reporting, args=os.getcwd(), workers=-1, address=cluster.address, cpus_per_call=2, gpus_per_call=1, **settings
    )
    assert not ray.is_initialized()
    cluster.shutdown()
assert there.curve.tolist() == optloom.minimize(bowl, **settings).curve.tolist()
"""


def test_calls_on_a_cluster_reserve_their_cpus_and_gpus(tmp_path, processes):
    status, _, errors = processes.finish(processes.start("-c", ON_A_CLUSTER))
    assert status == 0, errors
    reports = sorted(json.loads(path.read_text()) for path in tmp_path.glob("*.json"))
    assert [report[2:] for report in reports] == [[{"CPU": 2, "GPU": 1}, "0"]] * 24
    assert all(first[1] <= second[0] for first, second in pairwise(reports)), "two calls shared the one GPU"


def test_a_private_ray_has_room_for_calls_of_several_cpus():
    def reserved(_):
        import ray

        return -ray.get_runtime_context().get_assigned_resources()["CPU"]

    assert minimize(reserved, BOX, budget=4, workers=2, cpus_per_call=1.5, batch=2).fun == -1.5
