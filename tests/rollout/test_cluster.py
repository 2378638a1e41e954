import os
import signal
import socket
import sys
import tempfile
import time
from ipaddress import ip_address
from pathlib import Path

import numpy as np
import optloom
import psutil
import pytest
from optloom.problems import InputError
from optloom.rollout.cluster import ATTEMPTS, available_cpus, workers_pool
from optloom.rollout.cluster.worker import Setup, TaskLost, execute
from threadpoolctl import threadpool_info


@pytest.mark.parametrize("workers", [0, 2])
def test_map_keeps_order_and_shares_values(workers):
    table = np.arange(100_000.0)
    table.flags.writeable = False
    with workers_pool(workers) as pool:
        shared = pool.share(table)
        assert pool.size == max(workers, 1)
        assert pool.map(lambda values, i: values[i] * 2, [(shared, i) for i in range(20)]) == list(range(0, 40, 2))
        assert pool.map(abs, []) == []


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_arrives_as_itself(workers):
    def refuse():
        raise InputError("one line")

    with workers_pool(workers) as pool, pytest.raises(InputError) as caught:
        pool.map(refuse, [()])
    assert str(caught.value) == "one line"


def test_only_a_window_of_calls_is_in_flight():
    taken = []
    with workers_pool(2) as pool:
        for finished, _ in enumerate(pool.as_completed(abs, (taken.append(i) or (i,) for i in range(50)))):
            assert len(taken) <= finished + pool.window
    assert len(taken) == 50


def test_abandoned_calls_end_with_the_pool(tmp_path):
    def work(hangs):
        if hangs:
            (tmp_path / str(os.getpid())).touch()
        while hangs or not any(tmp_path.iterdir()):
            time.sleep(0.1)
        raise ArithmeticError

    with pytest.raises(ArithmeticError), workers_pool(2) as pool:
        pool.map(work, [(True,), (False,)])
    [marker] = tmp_path.iterdir()
    hung = [process for process in psutil.process_iter() if process.pid == int(marker.name)]
    assert not psutil.wait_procs(hung, timeout=60)[1]


def test_workers_have_one_thread_no_torch_and_stay_warm():
    def inspect():
        return os.getppid(), {library["num_threads"] for library in threadpool_info()}, "torch" in sys.modules

    from optloom.rollout.cluster.connection import stop_private

    stop_private()  # Other tests may have had workers import torch.
    assert optloom.run("generated", count=4, budget=100, policy="untrained", workers=2).ok.all()
    answers = []
    for workers in (2, 1):
        with workers_pool(workers) as pool:
            answers += pool.map(inspect, [()] * 4)
            assert pool.size == workers
    assert answers == [(answers[0][0], {1}, False)] * 8


def test_the_private_ray_uses_loopback_only_and_leaves_the_environment_alone():
    import ray  # noqa: F401  # Its settings are read at import, which must not matter.

    with workers_pool(2) as pool:
        pool.map(abs, [(1,)] * 4)
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [found for process in family for found in process.net_connections()]
    hosts = {ip_address(end.ip) for found in sockets for end in (found.laddr, found.raddr) if end}
    assert sum(found.status == psutil.CONN_LISTEN for found in sockets) >= 3
    assert all((getattr(host, "ipv4_mapped", None) or host).is_loopback for host in hosts), hosts
    assert "RAY_AUTH_TOKEN" not in os.environ


def test_retries_of_a_dying_call_are_bounded(tmp_path):
    def die():
        (tmp_path / str(os.getpid())).touch()
        os._exit(1)

    with workers_pool(2) as pool, pytest.raises(TaskLost):
        pool.map(die, [()])
    assert len(list(tmp_path.iterdir())) == ATTEMPTS


def test_what_cannot_run_on_workers_is_refused():
    with workers_pool(2) as pool:
        with pytest.raises(InputError, match="needs 1000 CPUs"):
            pool.map(abs, [(1,)], num_cpus=1000)
        with socket.socket() as handle, pytest.raises(InputError, match="cannot be sent to the workers"):
            pool.map(lambda: handle, [()])


def test_a_worker_with_another_version_refuses():
    with pytest.raises(InputError, match=r"the driver has 0\.0\.0"):
        execute(Setup("0.0.0", None, (), None), 1, b"")


def test_workers_need_neither_tmp_nor_sigkill(tmp_path, monkeypatch):
    from optloom.rollout.cluster import connection, worker

    monkeypatch.delattr(signal, "SIGKILL")
    assert worker._explain(0xC0000005, "") == ("its process exited with status 3221225477", "crashed")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # long, as under a Windows user's profile
    monkeypatch.setattr(connection, "_SHORT_FOLDER", str(tmp_path / "absent"))
    assert Path(connection._short_temporary_folder()).parent == tmp_path


BAD_ENVIRONMENT = """
import optloom, ray
from optloom.rollout.cluster.connection import NODE_OPTIONS, private_settings
from ray.cluster_utils import Cluster

with private_settings():
    cluster = Cluster()
    cluster.add_node(num_cpus=1, **NODE_OPTIONS)
    ray.init(address=cluster.address, runtime_env={"working_dir": "file:///absent/code.zip"})
    try:
        optloom.run("generated", count=1, budget=20, pipeline="cma")
    finally:
        ray.shutdown()
        cluster.shutdown()
"""


def test_a_runtime_environment_that_fails_is_one_line(processes):
    _, _, errors = processes.finish(processes.start("-c", BAD_ENVIRONMENT))
    assert "InputError: Ray could not set up the job's runtime environment" in errors.splitlines()[-1], errors
    assert "code.zip" in errors.splitlines()[-1]


FORKS = """
import multiprocessing, os, sys, time
import optloom, pytest
from optloom.rollout.cluster import workers_pool

class Refusal(Exception):
    pass

def refuse():
    raise Refusal

def search(workers):
    return optloom.minimize(lambda x: x @ x, [(-1, 2)] * 2, budget=12, batch=2, seed=0, workers=workers).fun

def parents_workers():
    with workers_pool(2) as pool:
        return set(pool.map(os.getppid, [()] * 4))

expected, before = search(0), parents_workers()
if not os.fork():
    assert search(2) == expected
    with workers_pool(1) as pool, pytest.raises(Refusal):
        pool.map(refuse, [()])
    sys.exit(7)  # with every exit handler, unlike a child of `multiprocessing`
assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
with multiprocessing.get_context("fork").Pool(1) as children:  # It ends them with SIGTERM.
    children.apply_async(time.sleep, [60])
    time.sleep(0.2)
assert parents_workers() == before and search(2) == expected
"""


def test_a_forked_child_gets_workers_and_leaves_its_parent_s_alone(processes):
    status, _, errors = processes.finish(processes.start("-c", FORKS))
    assert (status, "Traceback" in errors) == (0, False), errors
    processes.assert_none_left()


def test_a_wrong_address_is_one_line():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match=f"^no Ray cluster answers at {address}"), workers_pool(None, address):
            pass
    with pytest.raises(InputError, match="HOST:PORT"), workers_pool(None, "no-port"):
        pass


@pytest.mark.parametrize(
    ("groups", "files", "slurm", "expected"),
    [
        ("0::/", {}, None, 64),
        ("0::/", {}, "6", 6),
        ("0::/", {"cpu.max": "max 100000"}, None, 64),
        ("0::/", {"cpu.max": "50000 100000"}, "6", 1),
        ("0::/job/step", {"job/cpu.max": "450000 100000", "job/step/cpu.max": "max 100000"}, None, 4),
        (
            "3:cpu,cpuacct:/pod",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            None,
            3,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, None, 64),
    ],
)
def test_cpu_limits_are_respected(tmp_path, monkeypatch, groups, files, slurm, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("SLURM_CPUS_ON_NODE", raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm or "")
    for name, text in (files | {"membership": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert available_cpus(tmp_path, tmp_path / "membership") == expected
