import signal

import pytest

KERNELS = """
import os, pathlib, time
import numpy as np
from optloom.jit.kernels import fast_kernel
from optloom.jit.structs import VECTOR

@fast_kernel
def total(x):
    return (x * x).sum() / max(x[0], 3.0)

@fast_kernel
def spread(x):
    return np.abs(x - total(x)).sum()

def total_job():
    return total, (VECTOR,)

def spread_job():
    return spread, (VECTOR,)

def endless_job():
    if os.environ["PARENT"] != str(os.getpid()):
        pathlib.Path("helping").touch()
        time.sleep(300)
    return total_job()
"""
# No guard of `__main__`, which a helper must not need.
HEAD = """
import os, time, numpy as np, psutil
from optloom.jit.parallel import compile_ahead, compile_together
from sample import *
os.environ["PARENT"] = str(os.getpid())
"""
RESULTS = "x = np.random.default_rng(0).random(1001); print(total(x).hex(), spread(x).hex())"


@pytest.fixture
def start(processes, tmp_path):
    (tmp_path / "sample.py").write_text(KERNELS)

    def start(program, cache="cache", count=2):
        (tmp_path / "script.py").write_text(HEAD + program)
        variables = {"OPTLOOM_CACHE": str(tmp_path / cache), "OPTLOOM_COMPILE_PROCESSES": str(count)}
        return processes.start("script.py", environment=variables)

    return start


def test_a_helpers_code_gives_the_same_bits_and_an_unwritable_cache_needs_none(start, processes, tmp_path):
    waiting = "while not (total.is_ready((VECTOR,)) and spread.is_ready((VECTOR,))): time.sleep(0.05)\n"
    status, helped, errors = processes.finish(
        start(f"compile_ahead([spread_job], lambda: [total_job])\n{waiting}{RESULTS}")
    )
    assert (status, errors) == (0, "")  # It did not compile, or it would have said so.
    assert not processes.alive()

    (tmp_path / "file").touch()
    status, alone, errors = processes.finish(start(f"compile_together([total_job, spread_job])\n{RESULTS}", "file/a"))
    assert (status, alone) == (0, helped), errors
    assert not processes.alive()


def test_a_busy_helper_ends_when_its_parent_is_killed_although_a_fork_lives_on(start, processes, tmp_path):
    parent = start("compile_ahead([endless_job])\nos.fork()\ntime.sleep(300)")
    processes.wait_until((tmp_path / "helping").exists, parent)
    assert len(processes.alive()) == 3
    parent.send_signal(signal.SIGKILL)
    processes.wait_until(lambda: len(processes.alive()) == 1, seconds=30)
    [fork] = processes.alive()
    assert fork.cmdline()[-1] == "script.py"
    fork.kill()
    processes.finish(parent)


def test_one_process_means_no_helper(start, processes):
    program = "compile_ahead([total_job, spread_job]); print(psutil.Process().children())"
    assert processes.finish(start(program, count=1)) == (0, "[]\n", "")
