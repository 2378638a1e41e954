"""Real processes that are killed, hang, crash or run out of room."""

import os
import random
import re
import resource
import shutil
import signal
import time
from contextlib import suppress
from functools import partial

import numpy as np
import optloom
import psutil
import pytest

# Calls are slow while the file `slow` exists, so that a test has time to interfere.
PROBLEMS = """
import os, pathlib, time
import optloom
from shifts import shift

def cost(x, number, here=os.path.dirname(os.path.dirname(__file__))):
    if os.path.exists(f"{here}/slow"):
        pathlib.Path(here, f"pid-{os.getpid()}").touch()
        time.sleep(0.01)
    return float(((x - shift(number)) ** 2).sum())

problems = [optloom.Problem(cost, [(-5, 5)] * 2, name=f"p{n}", args=n, optimum=0) for n in range(60)]
"""
COMMAND = ["--problems", "code/mine.py", "--pipeline", "cma", "--budget", "40", "--repeats", "2", "--out", "run"]


@pytest.fixture
def undisturbed(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "mine.py").write_text(PROBLEMS)
    (tmp_path / "code" / "shifts.py").write_text("def shift(number):\n    return number / 20\n")
    results = optloom.run(tmp_path / "code" / "mine.py", pipeline="cma", budget=40, repeats=2, workers=0)
    assert results.ok.all()
    (tmp_path / "slow").touch()
    return results


def stored(folder):
    table = folder / "run" / "results.csv"
    return len(table.read_text().splitlines()) - 1 if table.exists() else 0


def wait_for_progress(processes, driver):
    before = stored(processes.folder)
    processes.wait_until(lambda: stored(processes.folder) > before, driver)


def busy_workers(processes):
    return [process for process in processes.alive() if (processes.folder / f"pid-{process.pid}").exists()]


def only_agents_are_left(processes):
    """Ray's two agents would spend a fixed minute on telling the dead head about it, so they are ended here."""
    for process in processes.alive():
        with suppress(psutil.Error):
            if re.search(r"^ray::\w+Agent|/agent(/main)?\.py$", "\n".join(process.cmdline()[:3]), re.MULTILINE):
                process.kill()
    return not processes.alive()


def test_a_run_survives_kills_and_ctrl_c(tmp_path, processes, undisturbed, assert_same_results):
    rng = random.Random(0)
    for workers, moment in [(0, "start"), (0, "middle"), (2, "start"), (2, "middle")]:
        driver = processes.rollout(*COMMAND, "--workers", workers)
        if moment == "middle":
            wait_for_progress(processes, driver)
        elif workers:
            processes.wait_until(lambda: len(processes.alive()) > 1, driver)
        else:
            processes.wait_until((tmp_path / "run").exists, driver)
        time.sleep(rng.random() * (1 if workers else 0.1))
        driver.kill()
        processes.finish(driver)
        processes.wait_until(lambda: only_agents_are_left(processes), seconds=90)

    long_folder = tmp_path / ("long" * 40)
    long_folder.mkdir()
    # A shell's background jobs ignore Ctrl-C, and so would their children.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    driver = processes.rollout(*COMMAND, "--workers", 2, environment={"TMPDIR": str(long_folder)}, preexec_fn=listen)
    wait_for_progress(processes, driver)
    status, _, errors = processes.finish(processes.rollout(*COMMAND))
    assert (status, errors) == (2, "optloom: another run is writing to run\n")
    os.killpg(driver.pid, signal.SIGINT)
    status, _, errors = processes.finish(driver)
    assert status == 130, errors
    assert "Traceback" not in errors
    assert errors.splitlines()[-1] == "optloom: interrupted; the same command with --out run resumes"
    processes.assert_none_left()
    assert 0 < optloom.load(tmp_path / "run").ok.sum() < undisturbed.ok.size

    driver = processes.rollout(*COMMAND, "--workers", 2)
    processes.wait_until(lambda: busy_workers(processes), driver)[0].kill()
    (tmp_path / "slow").unlink()
    status, _, errors = processes.finish(driver)
    assert status == 0, errors
    processes.assert_none_left()
    assert_same_results(optloom.load(tmp_path / "run"), undisturbed)
    assert stored(tmp_path) == undisturbed.ok.size


def test_a_full_disk_is_one_line_and_the_run_resumes(tmp_path, processes, undisturbed, assert_same_results):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    (tmp_path / "slow").unlink()
    status, _, errors = processes.finish(processes.rollout(*COMMAND, "--workers", 0, preexec_fn=limit_files))
    assert status == 2
    assert "Traceback" not in errors
    assert errors.splitlines()[-1].startswith("optloom: cannot write to run")
    assert 0 < optloom.load(tmp_path / "run").ok.sum() < undisturbed.ok.size
    assert processes.finish(processes.rollout(*COMMAND, "--workers", 0))[0] == 0
    assert_same_results(optloom.load(tmp_path / "run"), undisturbed)


HAZARDS = """
import ctypes, os, signal, time
import numpy, optloom

HAZARDS = {
    "raises": lambda: 1 / 0,
    "sleeps": lambda: time.sleep(1000),
    "allocates": lambda: numpy.empty(10**15),
    "segfaults": lambda: ctypes.string_at(0),
    "is_killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "holds_the_gil": lambda: sum(range(10**15)),
}

def cost(x, name):
    HAZARDS.get(name, int)()
    return float(((x - 1) ** 2).sum())

names = [*map(str, range(40)), *HAZARDS, *map(str, range(40, 80))]
problems = [optloom.Problem(cost, [(-5, 5)] * 2, name=name, args=name) for name in names]
"""


def test_a_hazard_fails_its_own_episode_only(tmp_path):
    (tmp_path / "hazards.py").write_text(HAZARDS)
    problems = optloom.suite(tmp_path / "hazards.py")
    results = optloom.run(problems, pipeline="cma", budget=40, workers=2, timeout=2)
    assert results.status[40:46, 0].tolist() == ["error", "timeout", "memory", "crashed", "memory", "timeout"]
    assert "hazards.py:7" in results.causes[41, 0]
    assert "SIGSEGV" in results.causes[43, 0]
    assert "hazards.py:11" in results.causes[45, 0]
    healthy = optloom.run([*problems[:40], *problems[46:]], pipeline="cma", budget=40, workers=0)
    np.testing.assert_array_equal(np.delete(results.curves, range(40, 46), axis=0), healthy.curves)


CLUSTER = """
import os, sys
from ray.cluster_utils import Cluster
from optloom.rollout.cluster.connection import NODE_OPTIONS, private_settings

with private_settings():
    cluster = Cluster()
    cluster.add_node(num_cpus=0, **NODE_OPTIONS, _system_config={"health_check_period_ms": 1000})
    node = cluster.add_node(num_cpus=1, **NODE_OPTIONS)
    print(cluster.address, os.environ["RAY_AUTH_TOKEN"], node.all_processes["raylet"][0].process.pid, flush=True)
    for _ in sys.stdin:
        cluster.add_node(num_cpus=1, wait=False, **NODE_OPTIONS)
    cluster.shutdown()
"""
SCRIPT = """
import os, sys
import numpy as np
import optloom
from shifts import shift

os.remove(sys.modules["shifts"].__file__)

@optloom.operator("move")
def wobble(island, knobs):
    island.trial = island.x + island.rng.normal(0, 0.05, island.x.shape)

problem = optloom.Problem(lambda x: float(((x - shift(1)) ** 2).sum()), [(-5, 5)] * 2)
options = {"pipeline": "lhs | start(size=10) > wobble > clip > greedy", "budget": 300, "repeats": 2}
here = optloom.run(problem, workers=0, **options)
there = optloom.run(problem, address=sys.argv[1], **options)
assert there.ok.all(), there.causes
np.testing.assert_array_equal(here.curves, there.curves)

import ray._private.utils
ray.init(address=sys.argv[1])
assert optloom.run(problem, **options).ok.all() and ray.is_initialized()
assert ray.get_runtime_context().gcs_address == sys.argv[1]
ray.shutdown()

ray._private.utils.compute_version_info = lambda: ("1.0.0", "3.0.0")
optloom.run(problem, address=sys.argv[1], **options)
"""


def test_a_cluster_whose_nodes_come_and_go(tmp_path, processes, undisturbed, assert_same_results):
    with (tmp_path / "cluster.log").open("w") as log:
        cluster = processes.start("-c", CLUSTER, stdin=-1, stderr=log)
    announcement = cluster.stdout.readline()
    assert announcement, (tmp_path / "cluster.log").read_text()
    address, token, raylet = announcement.split()
    access = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

    driver = processes.rollout(*COMMAND, "--address", address, environment=access)
    wait_for_progress(processes, driver)
    [first] = busy_workers(processes)
    shutil.move(tmp_path / "code", tmp_path / "gone")  # as on a node that shares no files with the driver
    print(file=cluster.stdin, flush=True)
    processes.wait_until(lambda: len(busy_workers(processes)) == 2, driver)
    assert first.ppid() == int(raylet)
    first.parent().kill()
    (tmp_path / "slow").unlink()
    status, _, errors = processes.finish(driver)
    assert status == 0, errors
    assert_same_results(optloom.load(tmp_path / "run"), undisturbed)

    (tmp_path / "gone" / "script.py").write_text(SCRIPT)
    _, _, errors = processes.finish(processes.start("gone/script.py", address, environment=access))
    assert "InputError: cannot use the Ray cluster" in errors.splitlines()[-1], errors
    assert "Ray: 1.0.0" in errors.splitlines()[-1]

    assert processes.finish(cluster)[0] == 0
    processes.assert_none_left()
