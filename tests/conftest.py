import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[1]
PATIENCE = 300

os.environ.setdefault("OPTLOOM_COMPILE_PROCESSES", "1")  # The tests' own processes fill the cores.


class Processes:
    """Starts Python programs, and finds all that descend from them by a marker in the environment."""

    def __init__(self, folder, temporary):
        self.temporary = temporary
        self.folder = folder
        self.marker = uuid.uuid4().hex

    def start(self, *arguments, environment=None, **options):
        # Ray overwrites its workers' environment with their titles, unless told not to.
        marked = os.environ | {"OPTLOOM_TEST_MARKER": self.marker, "SPT_NOENV": "1", "TMPDIR": self.temporary}
        marked |= environment or {}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.folder} | options
        command = [sys.executable, *map(str, arguments)]
        return subprocess.Popen(command, env=marked, text=True, start_new_session=True, **options)

    def rollout(self, *arguments, **options):
        return self.start(ROOT / "scripts" / "rollout.py", *arguments, **options)

    def finish(self, process):
        """Its exit status, output and errors."""
        output, errors = process.communicate(timeout=PATIENCE)
        return process.returncode, output, errors

    def alive(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("OPTLOOM_TEST_MARKER") == self.marker:
                    found.append(process)
        return found

    def wait_until(self, condition, process=None, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert process is None or process.poll() is None, self.finish(process)
            assert time.monotonic() < deadline, f"still waiting, with {self.alive()} alive"
            time.sleep(0.1)
        return value

    def assert_none_left(self):
        self.wait_until(lambda: not self.alive(), seconds=90)


@pytest.fixture
def processes(tmp_path):
    # Short enough for Ray's sockets, so that what a killed driver leaves lands here.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as temporary:
        tracked = Processes(tmp_path, temporary)
        yield tracked
        for process in tracked.alive():
            with suppress(psutil.Error):
                process.kill()


@pytest.fixture
def assert_same_results():
    """Two runs agree in everything but their timings."""
    import numpy as np

    def compare(first, second):
        for name in ("status", "pipelines", "evaluations", "generations", "reward", "score", "best_x", "features"):
            np.testing.assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)
        np.testing.assert_array_equal(first.curves, second.curves)

    return compare
