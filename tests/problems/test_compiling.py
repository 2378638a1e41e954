import os
import pickle
import subprocess
import sys

import pytest
from optloom.problems.space import map_to_box

HEAD = "from optloom.problems.compiling import kernel\n"
NOTICE = "compiling kernels"


@pytest.fixture
def start(tmp_path):
    """Starts a process that calls a kernel, whose result depends on a constant two imports away."""
    package = tmp_path / "sample"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "constants.py").write_text("FACTOR = 2\n")
    (package / "inner.py").write_text(HEAD + "from .constants import FACTOR\n@kernel\ndef scale(x): return FACTOR * x")
    (package / "outer.py").write_text(HEAD + "from .inner import scale\n@kernel\ndef total(x): return scale(x) + 1")

    def start(argument="10", cache="cache"):
        return subprocess.Popen(
            [sys.executable, "-B", "-c", f"from sample.outer import total; print(total({argument}))"],
            cwd=tmp_path,
            env=os.environ | {"OPTLOOM_CACHE": str(tmp_path / cache)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def finish(process):
    """What it printed, and whether it had to compile."""
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    return out.strip(), NOTICE in err


def test_the_cache_is_reused_until_an_imported_file_changes(start, tmp_path):
    assert finish(start()) == ("21", True)
    assert finish(start()) == ("21", False)
    (tmp_path / "sample" / "constants.py").write_text("FACTOR = 3\n")
    assert finish(start()) == ("31", True)


def test_processes_that_start_together_compile_each_signature_once(start):
    results = [finish(process) for process in [start("10"), start("0.25"), start("10"), start("0.25")]]
    assert [out for out, _ in results] == ["21", "1.5", "21", "1.5"]
    assert sum(compiled for _, compiled in results) == 2
    assert finish(start("10), total(0.25")) == ("21 1.5", False)


def test_an_unwritable_cache_still_runs(start, tmp_path):
    (tmp_path / "file").touch()  # nobody, not even root, can make a folder under a file
    assert finish(start(cache="file/cache")) == ("21", True)


def test_a_kernel_is_pickled_by_name():
    assert len(data := pickle.dumps(map_to_box)) < 100
    assert pickle.loads(data) is map_to_box
