import os
import pickle
import subprocess
import sys

import pytest
from optloom.problems.unit_cube import map_to_box

HEAD = "from optloom.jit.kernels import kernel\n"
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

    def start(argument="10", cache="cache", first="pass"):
        return subprocess.Popen(
            [sys.executable, "-B", "-c", f"from sample.outer import total; {first}; print(total({argument}))"],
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


def test_damaged_files_are_compiled_again_and_mended(start, tmp_path):
    calls, answers = "10), total(0.25), total(True), total(1j), total(np.int8(3)", "21 1.5 3 (1+2j) 7"
    assert finish(start(calls, first="import numpy as np")) == (answers, True)
    files = sorted((tmp_path / "cache").rglob("*.kernel"))
    whole = [file.read_bytes() for file in files]
    damaged = [
        b"",
        whole[1][:-200],
        whole[2][:1024] + bytes(512) + whole[2][1536:],
        whole[3][:2000] + bytes([whole[3][2000] ^ 4]) + whole[3][2001:],
        whole[0],  # sound, but another signature's
    ]
    for file, content in zip(files, damaged, strict=True):
        file.write_bytes(content)
    assert finish(start(calls, first="import numpy as np")) == (answers, True)
    assert all(file.read_bytes() != content for file, content in zip(files, damaged, strict=True))
    assert finish(start(calls, first="import numpy as np")) == (answers, False)


def test_a_disk_that_fills_while_saving_breaks_neither_this_call_nor_the_next(start, tmp_path):
    assert finish(start(first="import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))")) == ("21", True)
    assert [file.stat().st_size for file in (tmp_path / "cache").rglob("*.kernel")] == [500]
    assert finish(start()) == ("21", True)


def test_a_forked_child_compiles_too(start):
    fork = "total(0.5); import os; os.fork() and os._exit(os.wait()[1] != 0)"
    assert finish(start(first=fork)) == ("21", True)


def test_a_kernel_is_pickled_by_name():
    assert len(data := pickle.dumps(map_to_box)) < 100
    assert pickle.loads(data) is map_to_box
